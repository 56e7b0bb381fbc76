"""Stores whose sentence vectors are given matrices."""

import numpy as np

from sensebase.store.log.commits import Log
from sensebase.store.log.entries import Change, Model, Space
from sensebase.store.writes import with_default, write_vectors


def add_text(db, languages, rows, corpus="c"):
    """The given row numbers in each language."""
    records = [
        {"text": f"word {row} {language}", "language": language, "parallel_id": str(row)}
        for language in languages
        for row in rows
    ]
    db.ingest(records, corpus=corpus, progress=False)


def add_sentence_vectors(db, vectors, *, model="m", layer=1, pool="cls", corpus="c", where="true"):
    """Row i of `vectors[language]` goes to that language's sentence whose parallel_id is i."""
    rows = db.sql(
        f"FROM sentences WHERE corpus = ? AND language IN ? AND {where} ORDER BY sentence_id",
        [corpus, list(vectors)],
    ).to_arrow_table()
    matrix = np.array(
        [vectors[row["language"]][int(row["parallel_id"])] for row in rows.to_pylist()], np.float32
    )
    file = write_vectors(db.path, Space(model, layer, pool), rows, matrix, dtype="float32")
    entry = Model(model, matrix.shape[1], 3)
    Log(db.path).commit(lambda state: Change("embed", [entry, *with_default(state, [file])]))


def evolved(n=200, width=8, seed=0):
    """Vectors for six languages that drifted apart along the tree FAMILY."""
    rng = np.random.default_rng(seed)

    def drift(parent):
        return (parent + 0.5 * rng.normal(size=parent.shape)).astype(np.float32)

    root = rng.normal(size=(n, width)) * np.linspace(1, 2, width)
    germanic, romance = drift(root), drift(root)
    north, west = drift(germanic), drift(germanic)
    parents = {"da": north, "sv": north, "de": west, "nl": west, "es": romance, "fr": romance}
    return {language: drift(parent) for language, parent in parents.items()}


FAMILY = "(((da,sv),(de,nl)),(es,fr));"
