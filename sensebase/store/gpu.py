"""FAISS's heavy arithmetic on a GPU, when `faiss-gpu` is installed and finds one."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from sensebase.schema.arrays import Ids, Matrix
from sensebase.store.faiss_loading import load_faiss

# Fewer queries do not repay copying the vectors to the GPU.
_FEWEST_QUERIES = 64
# From here, reading every vector once takes less time than probing the index for each query.
_FEWEST_FOR_A_FULL_SCAN = 1000
_LARGEST_K = 2048

# FAISS's GPU resources serve one thread at a time.
_turn = threading.Lock()


@cache
def _resources() -> Any:
    faiss = load_faiss()
    return faiss.StandardGpuResources() if faiss.get_num_gpus() else None


def outruns_index(queries: int) -> bool:
    return queries >= _FEWEST_FOR_A_FULL_SCAN and _resources() is not None


def largest_products(queries: Matrix, vectors: Matrix, k: int) -> tuple[Matrix, Ids]:
    """Each query's k largest inner products, and the rows of `vectors` that give them."""
    faiss = load_faiss()
    metric = faiss.METRIC_INNER_PRODUCT
    if len(queries) >= _FEWEST_QUERIES and k <= _LARGEST_K and _resources() is not None:
        with _turn:
            products, rows = faiss.knn_gpu(_resources(), queries, vectors, k, metric=metric)
    else:
        products, rows = faiss.knn(queries, vectors, k, metric=metric)
    return products, rows


@contextmanager
def clustering(ivf: Any) -> Iterator[None]:
    """Within this, an inverted file's k-means runs on the GPU."""
    faiss = load_faiss()
    if _resources() is None:
        yield
        return
    with _turn:
        # FAISS keeps only a pointer to it.
        assigner = faiss.GpuIndexFlatL2(_resources(), ivf.d)
        ivf.clustering_index = assigner
        try:
            yield
        finally:
            ivf.clustering_index = None
