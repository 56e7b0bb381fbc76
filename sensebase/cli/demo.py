"""A tour of the real pipeline, on the sample that ships with the package."""

import shlex
from functools import partial
from importlib.resources import as_file, files
from pathlib import Path
from typing import Any

import typer

import sensebase
from sensebase.cli.generated import STORE, Store, running
from sensebase.cli.printing import continued
from sensebase.database import COMMANDS

_CORPUS = "demo"
_FIRST_MODEL = "distilbert/distilbert-base-uncased"
_SECOND_MODEL = "sentence-transformers/all-MiniLM-L6-v2"

_RAW_TEXT = "A bat flew past the plant and startled a mouse."
_NEAREST_TO_A_BIRD = """
SELECT score, sense, kwic(token_id) AS context
FROM neighbors(embed('A [crane] stood in the marsh.'), 2)
"""
_MODELS_COMPARED = """
SELECT a.model, cosine(a.vector, b.vector) AS river_to_money
FROM sense_vectors a JOIN sense_vectors b USING (model, layer)
WHERE a.sense = 'bank%1:17:01::' AND b.sense = 'bank%1:14:00::' ORDER BY model
"""


def demo(ctx: typer.Context, store: Store = STORE) -> None:
    """Build a small store with two real models, and query it.

    The sample's sentences, senses and glosses are model-labelled.
    """
    with running(COMMANDS["ingest"], store):
        _refuse_a_store_in_use(store)
    step = partial(_step, ctx.find_root())
    with as_file(files("sensebase") / "sample" / "sentences.tsv") as sentences:
        step(
            "Store a sense-tagged sample (model-labelled), with a vector for every word.",
            *(store, "ingest", sentences, "--corpus", _CORPUS, "--language", "en"),
            *("--model", _FIRST_MODEL, "--as", "distilbert"),
        )
    with as_file(files("sensebase") / "sample" / "glosses.tsv") as glosses:
        step("Add its glosses.", store, "inventory", "add", glosses, "--name", _CORPUS)
    step("Look up a sense.", store, "lookup", "She sat on the [bank] of the river.", "-k", "2")
    step("Tag raw text with senses.", store, "tag", _RAW_TEXT)
    step("Find a word's senses without its labels.", store, "induce", "foot", "--examples", "1")
    step("Rank words by how they differ between genres.", store, "change", "--by", "genre")
    step("Search from SQL.", store, "sql", _NEAREST_TO_A_BIRD.strip())
    step(
        "Add a second model. The text and the first model's files stay as they are.",
        *(store, "embed", "--model", _SECOND_MODEL, "--as", "minilm"),
    )
    step("Comparing models is a query.", store, "sql", _MODELS_COMPARED.strip())
    where = "" if store == STORE else f" --store {shlex.quote(str(store))}"
    print(f"\nThe store is in {store}. Try:")
    print(f"  sensebase neighbors 'a [bright] child'{where}\n  sensebase explore{where}")
    print("Give your own text another --store, or the demo's model will be its default.")


def _refuse_a_store_in_use(store: Path) -> None:
    corpora = set(sensebase.open(store, create=True).info()["corpus"]) - {None, _CORPUS}
    if corpora:
        raise sensebase.InputError(
            f"{store} holds your corpus {min(corpora)}, which the demo should not be mixed with. "
            "Give it a new folder: sensebase demo --store playground"
        )


def _step(root: Any, title: str, store: Path, *arguments: str | Path) -> None:
    """Show a command, and run it as if it had been typed."""
    words = (a.name if isinstance(a, Path) else a for a in arguments)
    shown = " ".join(f'"{word}"' if " " in word else word for word in words)
    print(f"\n# {title}\n{continued(f'sensebase {shown}', prompt='$')}", flush=True)
    if failed := root.command.main(
        [*map(str, arguments), "--store", str(store)], standalone_mode=False
    ):
        raise typer.Exit(failed)
