"""Running FAISS: loaded when first needed, on a GPU if it has one, and apart where it must be.

The macOS wheels of FAISS and PyTorch each bring their own OpenMP, and loading both can crash.
`multiprocessing` is no help, because its children import the user's script, and with it PyTorch.
"""

import importlib
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from typing import Any, Literal, TypeVar

from sensebase.errors import StoreError
from sensebase.messages import warn
from sensebase.progress import Advance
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


T = TypeVar("T")
Reply = Literal["advanced", "returned", "raised"]


def faiss_runs_apart() -> bool:
    return sys.platform == "darwin" or os.environ.get("SENSEBASE_FAISS_PROCESS") == "1"


def run_with_faiss(work: Callable[[Advance], T], advance: Advance) -> T:
    """Long work gets a new process, so that searches need not wait for it."""
    if not faiss_runs_apart():
        return work(advance)
    with closing(FaissProcess()) as process:
        return process.run(work, advance)


class FaissProcess:
    """A child that runs pickled functions. It starts at the first, and ends with its parent."""

    def __init__(self) -> None:
        self._child: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    def run(self, work: Callable[[Advance], T], advance: Advance = lambda _: None) -> T:
        with self._lock:
            try:
                kind, value = self._exchange(work, advance)
            except BaseException as error:
                # The child may yet answer, and that must not pass for the next call's answer.
                self.close()
                if isinstance(error, EOFError | BrokenPipeError):
                    raise StoreError("FAISS's process has ended, perhaps out of memory.") from None
                raise
        if kind == "raised":
            raise value
        result: T = value
        return result

    def _exchange(self, work: Callable[[Advance], object], advance: Advance) -> tuple[Reply, Any]:
        if self._child is None or self._child.poll() is not None:
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            )
        requests, replies = self._child.stdin, self._child.stdout
        assert requests is not None
        assert replies is not None
        pickle.dump(work, requests)
        requests.flush()
        while True:
            kind, value = pickle.load(replies)
            if kind != "advanced":
                return kind, value
            advance(value)

    def close(self) -> None:
        child, self._child = self._child, None
        if child is not None:
            with suppress(BrokenPipeError), child:
                child.kill()


@cache
def search_process(process_id: int) -> FaissProcess:
    """It is kept by process id, since a forked child must not use its parent's pipes."""
    return FaissProcess()


def serve() -> None:
    """The child's loop. Ctrl-C is left to the parent."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Whatever a library prints goes to stderr, and not among the replies.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)

    def reply(kind: Reply, value: object) -> None:
        replies.write(pickle.dumps((kind, value)))
        replies.flush()

    with suppress(EOFError, BrokenPipeError):
        while work := pickle.load(sys.stdin.buffer):
            try:
                reply("returned", work(lambda amount: reply("advanced", amount)))
            except Exception as error:
                reply("raised", error)
