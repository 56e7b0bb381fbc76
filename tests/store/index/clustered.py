"""Stores whose vectors are shaped like a transformer's: clusters around a large shared mean."""

import numpy as np

from tests.stores import cosines, token_ids

WIDTH = 128


def drawn(clusters, *, seed, width=WIDTH):
    """A vector near each cluster's centre, exact in float16."""
    centres = np.random.default_rng(0).normal(size=(40, width)) + 2
    noise = np.random.default_rng(seed).normal(size=(len(clusters), width))
    return (centres[clusters] + noise).astype(np.float16).astype(np.float32)


def add_text(db, corpus, count):
    """Sentences of ten words from w0 to w39, whose first is a target. Returns ids and words."""
    words = np.random.default_rng(list(corpus.encode())).integers(40, size=(count // 10, 10))
    records = [
        {"text": f"[w{row[0]}] " + " ".join(f"w{word}" for word in row[1:]), "pos": "NOUN"}
        for row in words
    ]
    db.ingest(records, corpus=corpus, progress=False)
    return token_ids(db, f"corpus = '{corpus}'"), words.ravel()


def add_corpus(db, corpus, count, *, files=3, width=WIDTH, seed=0, dtype="float16"):
    ids, words = add_text(db, corpus, count)
    vectors = drawn(words, seed=[seed, *corpus.encode()], width=width)
    for part in np.array_split(np.arange(count), files):
        db.add_vectors(ids[part], vectors[part], model="m", layer=1, dtype=dtype)
    return dict(zip(ids.tolist(), vectors, strict=True))


def nearest(queries, vectors, k, among=None):
    """The ids of the true top k, by brute force in float64."""
    ids = np.array(list(vectors if among is None else among))
    return ids[np.argsort(-cosines(queries, [vectors[id_] for id_ in ids]))[:, :k]]


def recall(found, true):
    return np.mean([len(set(a) & set(b)) / len(b) for a, b in zip(found, true, strict=True)])


def index_files(db, suffix):
    return sorted((db.path / "derived").glob(f"index*/*/*{suffix}"))
