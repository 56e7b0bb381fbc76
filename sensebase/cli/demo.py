"""A tour of the real pipeline, on the sample that ships with the package."""

import shlex
from pathlib import Path

import typer

import sensebase
from sensebase.cli.generated import STORE, Store, running
from sensebase.cli.printing import continued
from sensebase.database import COMMANDS

_SAMPLE = Path(__file__).parents[1] / "sample"
_STEPS = {
    "Store a sense-tagged sample (model-labelled), with a vector for every word.": (
        "ingest sentences.tsv --corpus demo --language en"
        " --model distilbert/distilbert-base-uncased --as distilbert"
    ),
    "Add its glosses.": "inventory add glosses.tsv --name demo",
    "Look up a sense.": 'lookup "She sat on the [bank] of the river." -k 2',
    "Tag raw text with senses.": 'tag "A bat flew past the plant and startled a mouse."',
    "Find a word's senses without its labels.": "induce foot --examples 1",
    "Rank words by how they differ between genres.": "change --by genre",
    "Search from SQL.": (
        'sql "SELECT score, sense, kwic(token_id) AS context\n'
        "FROM neighbors(embed('A [crane] stood in the marsh.'), 2)\""
    ),
    "Add a second model. The text and the first model's files stay as they are.": (
        "embed --model sentence-transformers/all-MiniLM-L6-v2 --as minilm"
    ),
    "Comparing models is a query.": (
        'sql "SELECT a.model, cosine(a.vector, b.vector) AS river_to_money\n'
        "FROM sense_vectors a JOIN sense_vectors b USING (model, layer)\n"
        "WHERE a.sense = 'bank%1:17:01::' AND b.sense = 'bank%1:14:00::' ORDER BY model\""
    ),
}


def demo(ctx: typer.Context, store: Store = STORE) -> None:
    """Build a small store with two real models, and query it.

    The sample's sentences, senses and glosses are model-labelled.
    """
    with running(COMMANDS["ingest"], store):
        if corpora := set(sensebase.open(store, create=True).info()["corpus"]) - {None, "demo"}:
            raise sensebase.InputError(
                f"{store} holds your corpus {min(corpora)}, which the demo should not be mixed "
                "with. Give it a new folder: sensebase demo --store playground"
            )
    for title, line in _STEPS.items():
        print(f"\n# {title}\n{continued(f'sensebase {line}', prompt='$')}", flush=True)
        words = [str(_SAMPLE / w) if w.endswith(".tsv") else w for w in shlex.split(line)]
        command = ctx.find_root().command
        if failed := command.main([*words, "--store", store], standalone_mode=False):
            raise typer.Exit(failed)
    where = "" if store == STORE else f" --store {shlex.quote(store)}"
    print(f"\nThe store is in {store}. Try:")
    print(f"  sensebase neighbors 'a [bright] child'{where}\n  sensebase explore{where}")
    print("Give your own text another --store, or the demo's model will be its default.")
