"""Everyday commands, start-up included: python -m benchmarks commands --store STORE

The store holds SemCor as `semcor`, the test sets as `all`, and WordNet.
"""

from pathlib import Path

import numpy as np

import sensebase
from benchmarks.processes import measure
from sensebase.store.log.commits import Log
from sensebase.store.log.entries import Change, Model, Space
from sensebase.store.writes import with_default, write_vectors

LANGUAGES, ROWS, WIDTH = [f"q{a}{b}" for a in "ab" for b in "abcdefghijklmn"], 1997, 768

# Quick commands are run several times, and their median is given.
COMMANDS = {
    "info": 5,
    "sql \"SELECT sense, count(*) FROM tokens WHERE lemma = 'bank' GROUP BY ALL\"": 3,
    "neighbors --token-id 1000": 3,
    "neighbors --token-id 1000 --exact": 3,
    'lookup "She sat on the [bank]." --train semcor': 3,
    'lookup "She sat on the [bank]." --train semcor --method best': 3,
    "wsd --train semcor --test all": 1,
    "geometry --corpus semcor": 1,
    "induce --corpus semcor --method kmeans": 1,
    "induce --corpus semcor --method dominant-sets": 1,
    "induce --corpus semcor --method auto": 1,
}


def run(store: str) -> list[dict]:
    rows = []
    for command, repeats in COMMANDS.items():
        cost = sorted(measure(command, store) for _ in range(repeats))[repeats // 2]
        rows.append({"command": command, **cost._asdict()})
    return rows


def parallel_store(path: Path) -> Path:
    """Seeded sentence vectors with a falling spectrum. The languages share half their variance."""
    db, random = sensebase.open(path, create=True), np.random.default_rng(0)
    records = [
        {"text": f"row {row}", "language": language, "parallel_id": str(row)}
        for language in LANGUAGES
        for row in range(ROWS)
    ]
    db.ingest(records, corpus="seeded", progress=False)
    rows = db.sql("FROM sentences ORDER BY language, parallel_id").to_arrow_table()
    shared = random.normal(size=(ROWS, WIDTH))
    axes = np.linalg.qr(random.normal(size=(WIDTH, WIDTH)))[0] / np.arange(1, WIDTH + 1) ** 0.6
    vectors = np.vstack([(shared + random.normal(size=shared.shape)) @ axes.T for _ in LANGUAGES])
    # `add_vectors` takes only the vectors of words.
    space = Space("seeded", 6, "cls")
    file = write_vectors(path, space, rows, vectors.astype(np.float32), dtype="float32")
    model = Model(space.model, WIDTH, space.layer)
    Log(path).commit(lambda state: Change("embed", [model, *with_default(state, [file])]))
    return path


def similarity(folder: Path) -> list[dict]:
    """All 378 pairs of the 28 languages."""
    return [{"command": "similarity", **measure("similarity", parallel_store(folder))._asdict()}]
