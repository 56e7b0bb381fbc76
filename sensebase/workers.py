"""Sharing independent pieces of work among this machine's cores, or a Dask cluster's workers."""

import logging
import math
import multiprocessing
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from sensebase.errors import InputError, SensebaseError
from sensebase.messages import Message, option, warn

T = TypeVar("T")
R = TypeVar("R")

# One task to work on, and one waiting while the last result is being used.
_TASKS_PER_WORKER = 2
_CONNECT_SECONDS = 10
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def allotted_cores() -> int:
    """The cores that this process may use. Not every SLURM site enforces its allocation."""
    from joblib import cpu_count

    allocation = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE")
    return min(int(cpu_count()), int(allocation or cpu_count()))


@dataclass(frozen=True)
class Workers:
    """Those of `scheduler`, a Dask address or client. Otherwise `count` processes here.

    By default there is a process for each core, or as many as OMP_NUM_THREADS allows.
    """

    scheduler: object = None
    count: int | None = None

    def __post_init__(self) -> None:
        if self.scheduler is not None and self.count is not None:
            raise InputError(
                f"Give {option('workers')} to start a cluster or {option('scheduler')} to use "
                "one, not both."
            )

    def map(
        self, work: Callable[[T], R], items: Iterable[T], *, seconds_alone: float = 0
    ) -> Generator[R, None, None]:
        """The results in order. Items are drawn only as they are needed.

        Starting processes takes seconds, so without a scheduler this one begins the work itself,
        and starts them only after `seconds_alone`.
        """
        waiting, started = iter(items), time.monotonic()
        for item in waiting:
            is_early = time.monotonic() - started < seconds_alone
            if self.scheduler is None and (is_early or self.processes() == 1):
                yield work(item)
            else:
                yield from self._shared(work, item, waiting)

    def processes(self) -> int:
        # A pool's own workers may not have children.
        if multiprocessing.current_process().daemon:
            return 1
        limit = os.environ.get("OMP_NUM_THREADS", "")
        most = int(limit) if limit.isdecimal() and int(limit) else math.inf
        return self.count or int(min(allotted_cores(), most))

    def _shared(self, work: Callable[[T], R], first: T, rest: Iterator[T]) -> Iterator[R]:
        given: set[str] = set()

        def result(future: Future[tuple[R, list[Message]]]) -> R:
            value, warnings = future.result()
            for warning in warnings:
                if warning not in given:
                    given.add(warning)
                    warn(warning)
            return value

        with self._executor() as (executor, count):
            running = deque([executor.submit(_with_warnings, work, first)])
            for item in rest:
                running.append(executor.submit(_with_warnings, work, item))
                while len(running) >= _TASKS_PER_WORKER * count():
                    yield result(running.popleft())
            while running:
                yield result(running.popleft())

    @contextmanager
    def _executor(self) -> Iterator[tuple[Executor, Callable[[], int]]]:
        """With a function that counts its workers, since a cluster may grow."""
        with ExitStack() as cleanup:
            losses: tuple[type[BaseException], ...] = (BrokenExecutor, CancelledError)
            if self.scheduler is None:
                # Unlike the standard library's, its processes do not run the user's script again.
                from joblib.externals.loky import ProcessPoolExecutor

                one_thread = dict.fromkeys(_THREAD_VARIABLES, "1")
                executor = ProcessPoolExecutor(self.processes(), env=one_thread)
                cleanup.callback(executor.shutdown, kill_workers=True)
                count = self.processes
            else:
                client = cleanup.enter_context(dask_client(self.scheduler))
                executor = client.get_executor(pure=False)
                cleanup.callback(executor.shutdown, wait=False)
                losses += (import_dask().KilledWorker,)

                def count() -> int:
                    return max(1, sum(client.nthreads().values()))

            try:
                yield executor, count
            except losses as error:
                raise SensebaseError(
                    "A worker was lost, most likely for lack of memory. Use fewer, or give each "
                    "more."
                ) from error


def _with_warnings(work: Callable[[T], R], item: T) -> tuple[R, list[Message]]:
    """Nobody reads a worker's log, so its warnings travel back with the result."""
    logger, thread = logging.getLogger("sensebase"), threading.get_ident()
    warnings: list[Message] = []

    def divert(record: logging.LogRecord) -> bool:
        if record.thread == thread:
            warnings.append(Message(record.msg))
        return record.thread != thread

    logger.addFilter(divert)
    try:
        return work(item), warnings
    finally:
        logger.removeFilter(divert)


@contextmanager
def dask_client(scheduler: object) -> Iterator[Any]:
    """A client of that address or cluster. One that the user gave is left open."""
    distributed = import_dask()
    with ExitStack() as cleanup:
        client: Any = scheduler
        if not isinstance(scheduler, distributed.Client):
            try:
                client = cleanup.enter_context(
                    distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
                )
            except (OSError, ValueError, TypeError) as error:
                raise InputError(f"No Dask scheduler answers at {scheduler}: {error}") from None
        if not client.nthreads():
            warn("The cluster has no workers yet. Waiting for one.")
        yield client


def import_dask() -> Any:
    try:
        import cryptography  # noqa: F401  (It makes a local cluster's key.)
        import distributed
    except ImportError:
        raise InputError(
            'Clusters need Dask. In the sensebase checkout, run: pip install ".[dask]"'
        ) from None
    return distributed


_turn = threading.RLock()


@contextmanager
def single_threaded() -> Iterator[None]:
    """Callers take turns. The limit is the whole process's, so one that began while another ran
    would take one thread for the normal state, and restore that for good.
    """
    with _turn, threadpool_limits(1):
        yield
