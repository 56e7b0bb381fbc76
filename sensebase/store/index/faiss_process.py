"""Running FAISS in a process of its own, where it must not share one with PyTorch.

The macOS wheels of the two each bring their own OpenMP, and a process that loads both can crash.
`multiprocessing` is no help, because its children import the user's script, and with it PyTorch.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from functools import cache
from typing import Any, Literal, TypeVar

from sensebase.errors import StoreError
from sensebase.progress import Advance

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
