"""Uses whose senses are known, because they were drawn around a centre for each."""

import numpy as np
import pyarrow as pa

from sensebase.schema.arrays import unit_rows

DIMENSION = 48


def planted(sizes, *, seed=0, noise=0.5, shared=1.0, dimension=DIMENSION):
    """Float32 vectors, all leaning one way as a model's do, and the sense of each."""
    random = np.random.default_rng(seed)
    senses = np.repeat(np.arange(len(sizes)), sizes)
    centres = random.normal(size=(len(sizes), dimension)) + shared * random.normal(size=dimension)
    vectors = centres[senses] + noise * random.normal(size=(len(senses), dimension))
    return vectors.astype(np.float32), senses


def planted_units(sizes, **options):
    vectors, senses = planted(sizes, **options)
    return unit_rows(vectors), senses


def plain_uses(forms):
    """What a method reads of a word's uses, none of which opens its sentence or a quotation."""
    no = np.zeros(len(forms), bool)
    return pa.table({"lemma": ["w"] * len(forms), "form": forms, "initial": no, "quoted": no})


def store_uses(db, records, vectors, *, corpus="c", model="m", layer=1):
    """Ingest a sentence with one target per record, give each its vector, and return the ids."""
    db.ingest(records, corpus=corpus)
    found = db.sql(
        "SELECT token_id FROM tokens WHERE is_target AND corpus = ? ORDER BY 1", [corpus]
    )
    ids = [row[0] for row in found.fetchall()]
    db.add_vectors(ids, vectors, model=model, layer=layer, dtype="float32")
    return ids


def uses_of(lemma, senses, *, pos="NOUN", tagged=True, **meta):
    return [
        {"text": f"Use {number} of [{lemma}] as {sense}.", "lemma": lemma, "pos": pos, **meta}
        | ({"sense": f"{lemma}%{sense}"} if tagged else {})
        for number, sense in enumerate(senses)
    ]
