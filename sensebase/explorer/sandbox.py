"""Running a user's SQL in a process of its own, which can be killed whatever it is doing.

DuckDB's own limits are not enough: it does not count all the memory that a query takes, and it
cannot interrupt a long function call.
"""

import math
import multiprocessing
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

import psutil

from sensebase.database import Database
from sensebase.errors import QueryError, SensebaseError
from sensebase.explorer.contents import Data
from sensebase.explorer.sql_worker import BEGUN, ELSEWHERE, Errand, Limits, QueryJob, serve_queries
from sensebase.messages import format_bytes
from sensebase.store.files.mirror import mirror_at

_WATCH_SECONDS = 0.01


class Sandbox:
    """For one thread, and so one query, at a time."""

    def __init__(self, db: Database, limits: Limits) -> None:
        self._db, self._limits = db, limits
        self._errands = ThreadPoolExecutor(1)
        self._process: BaseProcess | None = None

    def start(self) -> None:
        """Have a process ready."""
        if self._process is None or not self._process.is_alive():
            # A fork would copy the threads' locks and the loaded model.
            context = multiprocessing.get_context("spawn")
            self._pipe, its_end = context.Pipe()
            arguments = its_end, self._db.path, self._limits
            process = context.Process(target=serve_queries, args=arguments, daemon=True)
            process.start()
            its_end.close()
            self._process, self._usage = process, psutil.Process(process.pid)

    def close(self) -> None:
        """A query that is running fails."""
        if process := self._process:
            process.kill()
            process.join()

    def download(
        self, query: str, extension: str, result: str | None, check: Callable[[], None]
    ) -> bytes:
        """All the rows of the preview named `result`, or else the query's, as a file's content."""
        with tempfile.TemporaryDirectory(prefix="sensebase-") as folder:
            out = Path(folder) / f"result.{extension}"
            self.run(QueryJob(query, out, result), check)
            return out.read_bytes()

    def run(self, job: QueryJob, check: Callable[[], None]) -> Data:
        """`check` is called often, and stops the query by raising."""
        # Memory that was not handed back, or that an earlier result holds, would count against
        # this query.
        if not job.result and self._process and self._memory() > self._limits.memory / 2:
            self.close()
        self.start()
        try:
            answer = self._watch(job, check)
        except BaseException as error:
            self.close()
            if isinstance(error, EOFError | ConnectionError):
                raise QueryError(f"The query's process ended early. {ELSEWHERE}") from None
            raise
        if isinstance(answer, SensebaseError):
            raise answer
        return answer

    def _watch(self, job: QueryJob, check: Callable[[], None]) -> Data | SensebaseError:
        limits, deadline = self._limits, math.inf
        errand: Future[object] | None = None
        self._pipe.send(job)
        while True:
            message = self._pipe.recv() if self._pipe.poll(_WATCH_SECONDS) else None
            if isinstance(message, dict | SensebaseError):
                return message
            if isinstance(message, Errand):
                # In another thread, so that the watch goes on while a model loads or runs.
                errand = self._errands.submit(self._do, message)
            elif message == BEGUN:
                deadline = time.monotonic() + limits.seconds
            if errand is not None and errand.done():
                self._pipe.send(errand.result())
                errand = None
            check()
            if time.monotonic() > deadline:
                raise QueryError(f"The query was stopped after {limits.seconds:g} s. {ELSEWHERE}")
            if self._memory() > limits.memory:
                size = format_bytes(limits.memory)
                raise QueryError(f"The query was stopped at {size} of memory. {ELSEWHERE}")

    def _do(self, errand: Errand) -> object:
        """An error is sent back as the answer."""
        try:
            if errand.kind == "embed":
                return self._db._store.session().embedder(*errand.arguments)
            if mirror := mirror_at(self._db.path):
                mirror.fetch(*errand.arguments)
        except SensebaseError as error:
            return error
        return None

    def _memory(self) -> int:
        """Resident bytes, less mapped files such as an index, where the system tells them apart."""
        with suppress(psutil.NoSuchProcess):
            usage: Any = self._usage.memory_info()
            return int(usage.rss - getattr(usage, "shared", 0))
        return 0
