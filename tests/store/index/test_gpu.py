"""FAISS's GPU classes are stood in for by its CPU ones: this checks our side of the calls."""

import faiss
import numpy as np
import pytest

from sensebase.store.index import faiss as gpu
from tests.store.index.clustered import add_corpus, drawn, nearest, recall


@pytest.fixture
def used(monkeypatch):
    used = {"indexes": [], "searches": 0}

    def flat(_resources, dimension):
        used["indexes"].append(faiss.IndexFlatL2(dimension))
        return used["indexes"][-1]

    def knn_gpu(_resources, *arguments, metric):
        used["searches"] += 1
        return faiss.knn(*arguments, metric=metric)

    monkeypatch.setattr(gpu, "_resources", object)
    monkeypatch.setattr(faiss, "GpuIndexFlatL2", flat, raising=False)
    monkeypatch.setattr(faiss, "knn_gpu", knn_gpu)
    return used


def test_training_and_large_batches_go_to_the_gpu(db, used):
    vectors = add_corpus(db, "a", 2500)
    db.index(progress=False)
    assert [index.ntotal for index in used["indexes"]] == [100]

    queries, used["searches"] = drawn(np.arange(1000) % 40, seed=3), 0
    true = nearest(queries, vectors, 10)
    assert recall(db.search(queries[:50])[1], true[:50]) >= 0.96
    assert not used["searches"]
    assert recall(db.search(queries)[1], true) >= 0.999
    assert used["searches"]
