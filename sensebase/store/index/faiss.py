"""FAISS itself: importing it when first needed, and its heavy arithmetic on a GPU if it has one."""

import importlib
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from sensebase.messages import warn
from sensebase.schema.arrays import Ids, Matrix
from sensebase.store.index.faiss_process import faiss_runs_apart

_VARIABLE = "OPENBLAS_CORETYPE"
# For the kernels that NumPy's OpenBLAS chose, the nearest that an older OpenBLAS has.
_OLDER_KERNELS = {
    "Haswell": "Haswell",
    "Zen": "Haswell",
    "SkylakeX": "SkylakeX",
    "Cooperlake": "SkylakeX",
    "SapphireRapids": "SkylakeX",
}
# Fewer queries do not repay copying the vectors to the GPU.
_FEWEST_QUERIES = 64
# From here, reading every vector once takes less time than probing the index for each query.
_FEWEST_FOR_A_FULL_SCAN = 1000
_LARGEST_K = 2048

# FAISS's GPU resources serve one thread at a time.
_importing, _gpu_in_use = threading.Lock(), threading.Lock()
# The GPUs that FAISS has failed on, which this process does not try again.
_failed: set[int] = set()


def load_faiss() -> Any:
    """The module. Where FAISS runs apart, only work that is sent to its process may call this.

    Its wheel brings an OpenBLAS of 2021, which takes a processor that it does not know for one of
    2004 and is then five times slower. It reads the variable once, as it loads.
    """
    with _importing:
        is_undecided = "faiss" not in sys.modules and _VARIABLE not in os.environ
        kernels = _suitable_kernels() if is_undecided else None
        if kernels:
            os.environ[_VARIABLE] = kernels
        try:
            return importlib.import_module("faiss")
        finally:
            if kernels:
                del os.environ[_VARIABLE]


def _suitable_kernels() -> str | None:
    from threadpoolctl import threadpool_info

    chosen = (library.get("architecture") for library in threadpool_info())
    return next((_OLDER_KERNELS[name] for name in chosen if name in _OLDER_KERNELS), None)


@cache
def _resources() -> Any:
    """None without a CUDA build of FAISS, or without a GPU."""
    faiss = load_faiss()
    has_cuda = hasattr(faiss, "GpuIndexFlatL2")
    return faiss.StandardGpuResources() if has_cuda and faiss.get_num_gpus() else None


def _gpu_number(device: str | None) -> int | None:
    """The GPU to use for a device as PyTorch names it, or None for the CPU."""
    kind, _, digits = str(device or "cuda").partition(":")
    number = int(digits) if digits.isdigit() else 0
    if kind != "cuda" or number in _failed or faiss_runs_apart():
        return None
    with _or_else_the_cpu(number):
        return None if _resources() is None else number
    return None


@contextmanager
def _or_else_the_cpu(number: int) -> Iterator[None]:
    """Swallows the GPU's failure, so that the code after the block does the work."""
    try:
        with _gpu_in_use:
            yield
    except (RuntimeError, MemoryError) as error:
        _failed.add(number)
        cause = str(error).strip().partition("\n")[0][:200]
        warn(f"FAISS failed on cuda:{number}, and goes on with the CPU: {cause}")


def outruns_index(queries: int, device: str | None = None) -> bool:
    return queries >= _FEWEST_FOR_A_FULL_SCAN and _gpu_number(device) is not None


def largest_products_on_gpu(
    queries: Matrix, vectors: Matrix, k: int, device: str | None
) -> tuple[Matrix, Ids] | None:
    """Each query's k largest inner products, and their rows. None leaves the work to the CPU."""
    is_worthwhile = len(queries) >= _FEWEST_QUERIES and k <= _LARGEST_K
    if is_worthwhile and (number := _gpu_number(device)) is not None:
        faiss = load_faiss()
        with _or_else_the_cpu(number):
            products, rows = faiss.knn_gpu(
                _resources(), queries, vectors, k, metric=faiss.METRIC_INNER_PRODUCT, device=number
            )
            return products, rows
    return None


def train(index: Any, sample: Matrix, device: str | None) -> None:
    """Train an inverted file, with its k-means on the GPU if there is one."""
    faiss = load_faiss()
    ivf = faiss.extract_index_ivf(index)
    if (number := _gpu_number(device)) is not None:
        with _or_else_the_cpu(number):
            configuration = faiss.GpuIndexFlatConfig()
            configuration.device = number
            # FAISS keeps only a pointer to it.
            assigner = faiss.GpuIndexFlatL2(_resources(), ivf.d, configuration)
            ivf.clustering_index = assigner
            try:
                index.train(sample)
                return
            finally:
                ivf.clustering_index = None
    index.train(sample)


def _after_fork() -> None:
    """A child has none of its parent's threads, and OpenMP would wait for them for ever."""
    global _importing, _gpu_in_use
    _importing, _gpu_in_use = threading.Lock(), threading.Lock()
    if set_threads := getattr(sys.modules.get("faiss"), "omp_set_num_threads", None):
        set_threads(1)
    # The user's program may have started PyTorch's, even if we have run no model through it.
    if set_threads := getattr(sys.modules.get("torch"), "set_num_threads", None):
        set_threads(1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
