"""The sandbox's own process. Its SQL can open the store's own files and nothing else."""

import glob
import multiprocessing
import os
import re
import signal
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import tee
from multiprocessing.connection import Connection as Pipe
from pathlib import Path
from typing import Any, Literal, NamedTuple

import duckdb
import pyarrow as pa

from sensebase.database import sql_library
from sensebase.errors import InputError, QueryError, SensebaseError
from sensebase.explorer.contents import Data
from sensebase.messages import Message, call, format_bytes, listening
from sensebase.output.exports import write_file
from sensebase.output.tables import format_columns, query_plan
from sensebase.schema.passages import Embedder, Encoded, Passage
from sensebase.schema.quoting import literal_list
from sensebase.schema.report import first_rows, said_once
from sensebase.store.files.mirror import mirror_at
from sensebase.store.log.commits import Log
from sensebase.store.log.state import State
from sensebase.store.maintenance.summary import warn_if_unfinished
from sensebase.store.sql.read_only import has_odd_spaces, refuse_words
from sensebase.store.sql.session import Connection, Session, streamed

# What reads or extends DuckDB itself, and what would run SQL that is put together out of sight.
_REFUSED = re.compile(
    r"current_setting|'?pg_settings|duckdb_\w*settings|duckdb_secrets|which_secret"
    r"|\w+_external_resource\w*|\w+_grammar_extension"
    r"|query_table|json_execute_serialized_sql|json_serialize_plan"
)
# Likely names for a column too. `histogram` takes a table's name as a string.
_REFUSED_CALLS = ("query", "histogram", "histogram_values")
# A string keeps its quote: only a view can be named by one.
_NAME = re.compile(rb"\"?('?\w+|.)")


class ConfinedSession(Session):
    """The limits hold on every connection, so also for the `condition :=` of a search."""

    def __init__(self, root: Path, state: State, embedder: Embedder, *, memory: int) -> None:
        super().__init__(root, state, embedder, sql_library(models=None))
        self._memory = memory

    def setup(self) -> list[str]:
        paths = [f"{self.root.as_posix()}/{file.path}" for file in self.state.files]
        return [
            f"SET memory_limit = '{self._memory}B'",
            # Nothing spills, so no query can fill the disk.
            "SET temp_directory = ''",
            "SET secret_directory = ''",
            "SET allow_persistent_secrets = false",
            f"SET allowed_paths = {literal_list({*paths, *map(glob.escape, paths)})}",
            "SET enable_external_access = false",
        ]

    def check(self, sql: str) -> None:
        """A second line of defence: the settings are locked, and hold nothing from outside."""
        if has_odd_spaces(sql):
            refuse_words(sql, re.compile("|".join([_REFUSED.pattern, *_REFUSED_CALLS])))
        encoded = sql.encode()
        names = [
            match[1].decode(errors="replace").lower()
            for offset, kind in duckdb.tokenize(sql)
            if kind != duckdb.token_type.comment and (match := _NAME.match(encoded, offset))
        ]
        for name, following in zip(names, [*names[1:], ""], strict=False):
            if _REFUSED.fullmatch(name) or (name in _REFUSED_CALLS and following == "("):
                shown = name.lstrip("'")
                raise QueryError(f"{shown} is not available in the explorer. Use: {call('sql')}")


ELSEWHERE = f"Narrow it, or run it without limits: {call('sql')}"
# A job's time counts from this message, so that starting up is no part of it.
BEGUN = "begun"
LONGEST_TEXT = 10_000
_LONGEST_CELL = 2000
_LONGEST_MESSAGE = 4000
_MOST_CELLS = 30_000
_PREVIEW_CHARACTERS = 2_000_000
_PASSAGES_AT_ONCE = 8
_KEPT_VARIABLES = re.compile(r"TZ|SYSTEMROOT|\w+_NUM_THREADS")

Batches = Iterator[pa.RecordBatch]


@dataclass(frozen=True)
class Limits:
    """On one query. `memory` and `download_bytes` are in bytes."""

    seconds: float = 30
    memory: int = 2_000_000_000
    shown_rows: int = 1000
    download_rows: int = 1_000_000
    download_bytes: int = 200_000_000


class QueryJob(NamedTuple):
    """A query, and the file to write all its rows to if a preview is not what is wanted.

    `result` names the preview whose rows those must be.
    """

    query: str
    out: Path | None = None
    result: str | None = None


class _Worker:
    """Keeps the rows of the latest preview, so that a download holds the same ones.

    A second run would not: ties, `LIMIT`, samples and `random()` may all come out otherwise.
    """

    def __init__(self, errands: Pipe, root: Path, limits: Limits) -> None:
        self._errands, self._log, self._limits = errands, Log(root), limits
        # Several of DuckDB's threads may have an errand at once.
        self._talking = threading.Lock()
        # The rest of the memory is for Python, and for what DuckDB does not count.
        memory = limits.memory * 3 // 4
        self._session = lru_cache(1)(
            partial(ConfinedSession, root, embedder=self._embed, memory=memory)
        )
        # At most one result, by its name. A copy of a `tee` reads from the first row again.
        self._kept: dict[str, tuple[pa.Schema, Batches]] = {}
        if mirror := mirror_at(root):
            mirror.delegate = partial(self._ask_server, "fetch")

    def answer(self, job: QueryJob) -> Data | SensebaseError:
        try:
            return self._run(job)
        except SensebaseError as error:
            return type(error)(_explained(error.message.quoted, self._limits))
        # Arrow and Python have no value for some of DuckDB's, such as an infinite date.
        except (pa.ArrowException, OverflowError, ValueError, TypeError) as error:
            return QueryError(f"The result cannot be shown: {error}. Cast it to VARCHAR.")

    def _run(self, job: QueryJob) -> Data:
        session, name = self._session(self._log.read()), job.result or uuid.uuid4().hex
        started, warnings, notes = time.perf_counter(), list[Message](), list[Message]()
        with listening(warnings.append), listening(notes.append, to_notes=True):
            warn_if_unfinished(session.state)
            if job.result is None:
                self._kept.clear()
                rows = streamed(Connection(session).relation(job.query))
                self._kept[name] = rows.schema, tee(rows, 1)[0]
            elif name not in self._kept:
                raise QueryError("These rows are no longer kept. Run the query again.")
            # It is put back only if all goes well: a stream that failed would seem to have ended.
            schema, batches = self._kept.pop(name)
            if job.out is None:
                answer = _preview(schema, copy(batches), self._limits.shown_rows)
            else:
                limited = _within(copy(batches), self._limits)
                write_file(pa.RecordBatchReader.from_batches(schema, limited), job.out)
                answer = {}
        self._kept[name] = schema, batches
        said = {"notices": warnings, "notes": said_once(notes)}
        return answer | said | {"result": name, "seconds": time.perf_counter() - started}

    def _ask_server(self, kind: Literal["embed", "fetch"], *arguments: object) -> Any:
        with self._talking:
            self._errands.send((kind, arguments))
            answer = self._errands.recv()
        if isinstance(answer, Exception):
            raise answer
        return answer

    def _embed(
        self,
        model: str,
        passages: Sequence[Passage],
        layers: Sequence[int],
        pools: Sequence[str] = (),
    ) -> Encoded:
        """Ask the server a few passages at a time, so that little is left running after a kill."""
        if any(len(passage.text) > LONGEST_TEXT for passage in passages):
            raise InputError(f"The explorer embeds at most {LONGEST_TEXT:,} characters at a time.")
        starts = range(0, len(passages), _PASSAGES_AT_ONCE)
        batches = (passages[start : start + _PASSAGES_AT_ONCE] for start in starts)
        return Encoded.joined([self._ask_server("embed", model, b, layers, pools) for b in batches])


def serve_queries(jobs: Pipe, errands: Pipe, root: Path, limits: Limits) -> None:
    _detach()
    worker = _Worker(errands, root, limits)
    with suppress(EOFError):
        while job := jobs.recv():
            jobs.send(BEGUN)
            jobs.send(worker.answer(job))


def _detach() -> None:
    """Leave Ctrl-C to the server, never outlive it, and forget its environment."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()
    # DuckDB copies some variables into its settings, a proxy's password among them.
    for name in [name for name in os.environ if not _KEPT_VARIABLES.fullmatch(name)]:
        del os.environ[name]


def _within(rows: Batches, limits: Limits) -> Batches:
    """A download is whole or refused: one that was cut short could pass for the answer."""
    count = size = 0
    for batch in rows:
        count, size = count + len(batch), size + batch.nbytes
        if count > limits.download_rows or size > limits.download_bytes:
            raise QueryError(
                f"The result is over the limit for a download, {limits.download_rows:,} rows or "
                f"{format_bytes(limits.download_bytes)}. Narrow it, or use: {call('export')}"
            )
        yield batch


def _preview(schema: pa.Schema, rows: Batches, most: int) -> Data:
    """The first rows as text, with None for null."""
    table, has_more = first_rows(schema, rows, max(1, min(most, _MOST_CELLS // len(schema))))
    columns = [
        [
            _cut(text, _LONGEST_CELL) if cell.is_valid else None
            for text, cell in zip(*pair, strict=True)
        ]
        for pair in zip(format_columns(table), table.columns, strict=True)
    ]
    shown, room = [], _PREVIEW_CHARACTERS
    for row in zip(*columns, strict=True):
        shown.append(row)
        if (room := room - sum(len(cell or "") for cell in row)) < 0:
            break
    numeric = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    return {
        "columns": [{"name": f.name, "numeric": any(n(f.type) for n in numeric)} for f in schema],
        "rows": shown,
        "more": has_more or len(shown) < len(table),
        "plan": (plan := query_plan(table)) and _cut(plan, _PREVIEW_CHARACTERS),
    }


def _cut(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[:longest] + "…"


def _explained(message: str, limits: Limits) -> str:
    """DuckDB's advice is to change settings, which cannot be done here."""
    if "Out of Memory Error" in message:
        return f"The query needs more than {format_bytes(limits.memory)} of memory. {ELSEWHERE}"
    if "Permission Error" in message:
        return f"The explorer reads only the store's own tables. For other files: {call('sql')}"
    return _cut(message, _LONGEST_MESSAGE)
