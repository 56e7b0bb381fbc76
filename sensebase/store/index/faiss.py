"""FAISS itself: importing it when first needed, and its heavy arithmetic on a GPU if it has one."""

from __future__ import annotations

import importlib
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from sensebase.schema.arrays import Ids, Matrix

_VARIABLE = "OPENBLAS_CORETYPE"
# For the kernels that NumPy's OpenBLAS chose, the nearest that an older OpenBLAS has.
_OLDER_KERNELS = {
    "Haswell": "Haswell",
    "Zen": "Haswell",
    "SkylakeX": "SkylakeX",
    "Cooperlake": "SkylakeX",
    "SapphireRapids": "SkylakeX",
}
_importing = threading.Lock()


def load_faiss() -> Any:
    """The module.

    Its wheel brings an OpenBLAS of 2021, which takes a processor that it does not know for one of
    2004 and is then five times slower. It reads the variable once, as it loads.
    """
    with _importing:
        is_open = "faiss" not in sys.modules and _VARIABLE not in os.environ
        kernels = _suitable_kernels() if is_open else None
        if kernels:
            os.environ[_VARIABLE] = kernels
        try:
            return importlib.import_module("faiss")
        finally:
            if kernels:
                del os.environ[_VARIABLE]


def _suitable_kernels() -> str | None:
    import numpy  # noqa: F401
    from threadpoolctl import threadpool_info

    chosen = (library.get("architecture") for library in threadpool_info())
    return next((_OLDER_KERNELS[name] for name in chosen if name in _OLDER_KERNELS), None)


# Fewer queries do not repay copying the vectors to the GPU.
_FEWEST_QUERIES = 64
# From here, reading every vector once takes less time than probing the index for each query.
_FEWEST_FOR_A_FULL_SCAN = 1000
_LARGEST_K = 2048

# FAISS's GPU resources serve one thread at a time.
_gpu_in_use = threading.Lock()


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
        with _gpu_in_use:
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
    with _gpu_in_use:
        # FAISS keeps only a pointer to it.
        assigner = faiss.GpuIndexFlatL2(_resources(), ivf.d)
        ivf.clustering_index = assigner
        try:
            yield
        finally:
            ivf.clustering_index = None
