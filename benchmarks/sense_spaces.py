"""Refit the shipped sense spaces, or embed what that needs.

    python benchmarks/sense_spaces.py embed STORE MODEL --data DATA
    python benchmarks/sense_spaces.py ship STORE MODEL --data DATA
    python benchmarks/sense_spaces.py definitions STORE MODEL --data DATA

DATA holds the unpacked semcor3.0, ntrex, dwug_en, dwug_de, semeval2010, wic and mcl-wic. MODEL is
a name in the store, or for `embed` one on the hub. `ship` runs the code of `sensebase learn` on
SemCor without the lemmas of any test set, and writes the result into the package.
`definitions` then adds the definition map, from every embedded use of SemCor and STORE's WordNet.
"""

import argparse
import json
from dataclasses import replace
from itertools import product
from pathlib import Path

import sensebase
from sensebase.analysis.sense_space.finding import BINDINGS, SHIPPED
from sensebase.analysis.sense_space.learning import learnt, learnt_definition_map
from sensebase.analysis.sense_space.mapping import SenseSpace
from sensebase.ingest.encoding.checkpoint import EncoderOptions, find_checkpoint
from sensebase.schema.quoting import literal_list
from sensebase.store.sql.selection import Selection

MULTILINGUAL = ("FacebookAI/xlm-roberta-base", "google-bert/bert-base-multilingual-cased")
# How many of SemCor's sentences each shipped space saw. None is all of them.
SENTENCES = {"google-bert/bert-base-cased": None, "FacebookAI/xlm-roberta-base": 9000}
USUAL_SENTENCES = 6000
LANGUAGES = {
    "ar": "arb", "cs": "ces", "de": "deu", "es": "spa", "fi": "fin", "fr": "fra",
    "hi": "hin", "nl": "nld", "ru": "rus", "sv": "swe", "tr": "tur", "zh": "zho-CN",
}  # fmt: skip
SENSEVAL_WORDS = {"line", "hard", "serve", "interest"}


def untested(data, folders=("dwug_en", "dwug_de")):
    """A condition that keeps out every lemma of the sets that scores are reported on."""
    words = {
        path.name.rsplit("_", 1)[0] for name in folders for path in data.glob(f"{name}/data/*")
    }
    words |= {path.name.split(".")[0] for path in data.glob("semeval2010/test_data/*/*.xml")}
    rows = (data / "wic/test/test.data.txt").read_text("utf-8").splitlines()
    words |= {row.split("\t")[0] for row in rows}
    for path in data.glob("mcl-wic/test/*.data"):
        words |= {pair["lemma"] for pair in json.loads(path.read_text("utf-8"))}
    keys = sorted({word.lower().replace(" ", "_") for word in words | SENSEVAL_WORDS})
    return f"lemma_key(lemma) NOT IN {literal_list(keys)}"


def richest_sentences(data, count):
    """Those that teach most for their length: ambiguous words, in senses that have few uses."""
    return f"""sentence_id IN (
        WITH tagged AS (
            SELECT sentence_id, count(*) OVER (PARTITION BY sense) AS uses,
                   count(DISTINCT sense) OVER (PARTITION BY lemma, pos) AS senses
            FROM tokens WHERE corpus = 'semcor' AND sense IS NOT NULL AND pos <> 'PROPN'
                AND {untested(data, ["dwug_en"])}
        ), worth AS (
            SELECT sentence_id, sum(least(1, 6 / uses)) AS worth
            FROM tagged WHERE senses > 1 AND uses > 1 GROUP BY sentence_id
        )
        SELECT sentence_id FROM worth JOIN sentences USING (sentence_id)
        ORDER BY round(worth / (length(text) + 30), 9) DESC, sentence_id LIMIT {count}
    )"""


def translations(data):
    """Three fifths of NTREX's rows, each in English and two of the other languages."""
    files = {"en": "src.eng"} | {code: f"ref.{name}" for code, name in LANGUAGES.items()}
    for turn, (language, name) in enumerate(files.items(), -1):
        lines = (data / f"ntrex/NTREX-128/newstest2019-{name}.txt").read_bytes().decode()
        for row, text in enumerate(lines.strip().split("\n")):
            if row % 5 < 3 and (language == "en" or row % 6 == turn % 6):
                yield {"text": text.strip(), "language": language, "parallel_id": str(row)}


def embed(db, model, data):
    count = SENTENCES.get(model, USUAL_SENTENCES)
    db.ingest(data / "semcor3.0", corpus="semcor")
    where = count and richest_sentences(data, count)
    db.embed(model, corpus="semcor", where=where, tokens="targets", fast=bool(count), index=False)
    if model in MULTILINGUAL:
        db.ingest(translations(data), corpus="ntrex", model=model, index=False)


def ship(db, model, data):
    session = db._store.session()
    stored = session.state.model(model)
    space = session.state.space(model, stored.layers)
    selection = Selection("semcor", untested(data))
    parallel = "ntrex" if stored.source in MULTILINGUAL else None
    senses, row, _ = learnt(session, space, selection, parallel, 0)
    print(row, f"slope {senses.slope:.2f}, midpoint {senses.midpoint:.3f}")

    name = f"{stored.source.rpartition('/')[2]}-layer{space.layer}.npz"
    (SHIPPED / name).write_bytes(replace(senses, origin="shipped with sensebase").to_bytes())
    # A copy of the model in a folder has no revision, and is known by its fingerprint.
    checkpoint = find_checkpoint(stored.source, revision=stored.revision)
    usual = [EncoderOptions(context=c, fast=f) for c, f in product((0, 1, 2), (False, True))]
    binding = {"file": name, "source": stored.source, "revision": stored.revision}
    binding |= {"layer": space.layer, "fingerprints": list(map(checkpoint.fingerprint, usual))}
    bindings = {b["file"]: b for b in [*json.loads(BINDINGS.read_text()), binding]}
    BINDINGS.write_text(json.dumps([bindings[file] for file in sorted(bindings)], indent=2) + "\n")


def definitions(db, model, _data):
    session = db._store.session()
    stored = session.state.model(model)
    space = session.state.space(model, stored.layers)
    path = SHIPPED / f"{stored.source.rpartition('/')[2]}-layer{space.layer}.npz"
    fitted = learnt_definition_map(session, space, Selection("semcor"))
    shipped = SenseSpace.from_bytes(path.read_bytes())
    path.write_bytes(replace(shipped, definition_map=fitted).to_bytes())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("step", choices=["embed", "ship", "definitions"])
    parser.add_argument("store")
    parser.add_argument("model")
    parser.add_argument("--data", type=Path, required=True)
    given = parser.parse_args()
    step = {"embed": embed, "ship": ship, "definitions": definitions}[given.step]
    step(sensebase.open(given.store, create=step is embed), given.model, given.data)
