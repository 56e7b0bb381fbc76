"""Running a user's SQL in a process of its own, which can be killed whatever it is doing.

DuckDB's own limits are not enough: it does not count all the memory that a query takes, and it
cannot interrupt a long function call.
"""

import math
import multiprocessing
import tempfile
import threading
import time
from concurrent.futures import CancelledError
from contextlib import suppress
from multiprocessing.connection import Connection as Pipe
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, Literal

import psutil

from sensebase.database import Database
from sensebase.errors import QueryError, SensebaseError
from sensebase.explorer.contents import Data
from sensebase.explorer.questions import Name, Query
from sensebase.explorer.sql_worker import BEGUN, ELSEWHERE, Limits, QueryJob, serve_queries
from sensebase.messages import format_bytes
from sensebase.progress import abandoned
from sensebase.store.files.mirror import mirror_at

_WATCH_SECONDS = 0.01


class Sandbox:
    """For one thread, and so one query, at a time."""

    def __init__(self, db: Database, limits: Limits) -> None:
        self._db, self._limits = db, limits
        self._process: BaseProcess | None = None

    def start(self) -> None:
        """Have a process ready."""
        if self._process is None or not self._process.is_alive():
            # A fork would copy the threads' locks and the loaded model.
            context = multiprocessing.get_context("spawn")
            (self._jobs, its_jobs), (errands, its_errands) = context.Pipe(), context.Pipe()
            arguments = its_jobs, its_errands, self._db.path, self._limits
            process = context.Process(target=serve_queries, args=arguments, daemon=True)
            process.start()
            its_jobs.close()
            its_errands.close()
            # In another thread, so that the watch goes on while a model loads or runs.
            threading.Thread(target=self._run_errands, args=[errands], daemon=True).start()
            self._process, self._usage = process, psutil.Process(process.pid)

    def close(self) -> None:
        """A query that is running fails."""
        if process := self._process:
            process.kill()
            process.join()

    def preview(self, query: Query) -> Data:
        return self._run(QueryJob(query))

    def download(
        self, query: Query, format: Literal["csv", "json", "parquet"], result: Name | None = None
    ) -> bytes:
        """All the rows of the preview named `result`, or else the query's, as a file's content."""
        with tempfile.TemporaryDirectory(prefix="sensebase-") as folder:
            out = Path(folder) / f"result.{format}"
            self._run(QueryJob(query, out, result))
            return out.read_bytes()

    def _run(self, job: QueryJob) -> Data:
        # Memory that was not handed back, or that an earlier result holds, would count against
        # this query.
        if not job.result and self._process and self._memory() > self._limits.memory / 2:
            self.close()
        self.start()
        try:
            answer = self._watch(job)
        except BaseException as error:
            self.close()
            if isinstance(error, EOFError | ConnectionError):
                raise QueryError(f"The query's process ended early. {ELSEWHERE}") from None
            raise
        if isinstance(answer, SensebaseError):
            raise answer
        return answer

    def _watch(self, job: QueryJob) -> Data | SensebaseError:
        limits, deadline, unwanted = self._limits, math.inf, abandoned.get()
        self._jobs.send(job)
        while True:
            message = self._jobs.recv() if self._jobs.poll(_WATCH_SECONDS) else None
            if isinstance(message, dict | SensebaseError):
                return message
            if message == BEGUN:
                deadline = time.monotonic() + limits.seconds
            if unwanted and unwanted.is_set():
                raise CancelledError
            if time.monotonic() > deadline:
                raise QueryError(f"The query was stopped after {limits.seconds:g} s. {ELSEWHERE}")
            if self._memory() > limits.memory:
                size = format_bytes(limits.memory)
                raise QueryError(f"The query was stopped at {size} of memory. {ELSEWHERE}")

    def _run_errands(self, pipe: Pipe) -> None:
        """Only this process has the loaded model, and a remote store's credentials."""
        with pipe, suppress(EOFError, OSError):
            while True:
                kind, arguments = pipe.recv()
                answer: object = None
                try:
                    if kind == "embed":
                        answer = self._db._store.session().embedder(*arguments)
                    elif mirror := mirror_at(self._db.path):
                        mirror.fetch(*arguments)
                except Exception as error:
                    answer = error
                pipe.send(answer)

    def _memory(self) -> int:
        """Resident bytes, less mapped files such as an index, where the system tells them apart."""
        with suppress(psutil.NoSuchProcess):
            usage: Any = self._usage.memory_info()
            return int(usage.rss - getattr(usage, "shared", 0))
        return 0
