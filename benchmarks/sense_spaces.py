"""Refit the shipped sense spaces, or embed what that needs.

    python benchmarks/sense_spaces.py embed STORE MODEL --data DATA
    python benchmarks/sense_spaces.py ship STORE MODEL --data DATA

DATA holds the unpacked semcor3.0, wordnet-3.0, ntrex, dwug_en, dwug_de, semeval2010, wic and
mcl-wic. MODEL is a name in the store, or for `embed` one on the hub. `ship` runs the code of
`sensebase learn`, and writes the result into the package. The space is learnt from SemCor without
the lemmas of any test set, and the definition map from all of it.
"""

import argparse
import json
from dataclasses import replace
from itertools import product
from pathlib import Path

import sensebase
from sensebase.analysis.sense_space.finding import BINDINGS, SHIPPED
from sensebase.analysis.sense_space.learning import learnt, learnt_definition_map
from sensebase.ingest.encoding.checkpoint import EncoderOptions, find_checkpoint
from sensebase.schema.quoting import literal_list
from sensebase.store.sql.selection import Selection

MULTILINGUAL = ("FacebookAI/xlm-roberta-base", "google-bert/bert-base-multilingual-cased")
LANGUAGES = {
    "ar": "arb", "cs": "ces", "de": "deu", "es": "spa", "fi": "fin", "fr": "fra",
    "hi": "hin", "nl": "nld", "ru": "rus", "sv": "swe", "tr": "tur", "zh": "zho-CN",
}  # fmt: skip
SENSEVAL_WORDS = {"line", "hard", "serve", "interest"}


def untested(data):
    """A condition that keeps out every lemma of the sets that scores are reported on."""
    words = {path.name.rsplit("_", 1)[0] for path in data.glob("dwug_??/data/*")}
    words |= {path.name.split(".")[0] for path in data.glob("semeval2010/test_data/*/*.xml")}
    rows = (data / "wic/test/test.data.txt").read_text("utf-8").splitlines()
    words |= {row.split("\t")[0] for row in rows}
    for path in data.glob("mcl-wic/test/*.data"):
        words |= {pair["lemma"] for pair in json.loads(path.read_text("utf-8"))}
    keys = sorted({word.lower().replace(" ", "_") for word in words | SENSEVAL_WORDS})
    return f"lemma_key(lemma) NOT IN {literal_list(keys)}"


def translations(data):
    """Three fifths of NTREX's rows, each in English and two of the other languages."""
    files = {"en": "src.eng"} | {code: f"ref.{name}" for code, name in LANGUAGES.items()}
    for turn, (language, name) in enumerate(files.items(), -1):
        lines = (data / f"ntrex/NTREX-128/newstest2019-{name}.txt").read_bytes().decode()
        for row, text in enumerate(lines.strip().split("\n")):
            if row % 5 < 3 and (language == "en" or row % 6 == turn % 6):
                yield {"text": text.strip(), "language": language, "parallel_id": str(row)}


def embed(db, model, data):
    db.add_inventory(data / "wordnet-3.0", name="wordnet")
    db.ingest(data / "semcor3.0", corpus="semcor")
    db.embed(model, corpus="semcor", tokens="targets", fast=True, index=False)
    if model in MULTILINGUAL:
        db.ingest(translations(data), corpus="ntrex", model=model, fast=True, index=False)


def ship(db, model, data):
    session = db._store.session()
    stored = session.state.model(model)
    space = session.state.space(model, stored.layers)
    selection = Selection("semcor", untested(data))
    parallel = "ntrex" if stored.source in MULTILINGUAL else None
    senses, row, _ = learnt(session, space, selection, parallel, 0)
    print(row, f"slope {senses.slope:.2f}, midpoint {senses.midpoint:.3f}")

    name = f"{stored.source.rpartition('/')[2]}-layer{space.layer}.npz"
    definition_map = learnt_definition_map(session, space, Selection("semcor"))
    senses = replace(senses, origin="shipped with sensebase", definition_map=definition_map)
    (SHIPPED / name).write_bytes(senses.to_bytes())
    # A copy of the model in a folder has no revision, and is known by its fingerprint.
    checkpoint = find_checkpoint(stored.source, revision=stored.revision)
    usual = [EncoderOptions(context=c, fast=f) for c, f in product((0, 1, 2), (False, True))]
    binding = {"file": name, "source": stored.source, "revision": stored.revision}
    binding |= {"layer": space.layer, "fingerprints": list(map(checkpoint.fingerprint, usual))}
    bindings = {b["file"]: b for b in [*json.loads(BINDINGS.read_text()), binding]}
    BINDINGS.write_text(json.dumps([bindings[file] for file in sorted(bindings)], indent=2) + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("step", choices=["embed", "ship"])
    parser.add_argument("store")
    parser.add_argument("model")
    parser.add_argument("--data", type=Path, required=True)
    given = parser.parse_args()
    step = {"embed": embed, "ship": ship}[given.step]
    step(sensebase.open(given.store, create=step is embed), given.model, given.data)
