"""DuckDB over one version of the store. Later commits never show in it."""

from __future__ import annotations

import copy
import inspect
import os
import re
import tempfile
import threading
import uuid
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

import duckdb
import pyarrow as pa
from duckdb.func import FunctionNullHandling, PythonUDFType

from sensebase.errors import InputError, QueryError, SensebaseError, StoreError
from sensebase.messages import Message, call, in_sql
from sensebase.schema.arrays import Ids
from sensebase.schema.passages import Embedder
from sensebase.schema.views import DEFINITIONS
from sensebase.store.files.checks import check_files
from sensebase.store.files.derived import Derived
from sensebase.store.files.disk import scratch_prefix
from sensebase.store.files.vectors import embed_with_mixes, vectors_of
from sensebase.store.index.searcher import Index
from sensebase.store.log.commits import Log
from sensebase.store.log.state import State
from sensebase.store.sql.catalog import view_definitions
from sensebase.store.sql.inputs import check_inputs
from sensebase.store.sql.interrupts import in_function, interruptible
from sensebase.store.sql.read_only import check_no_hidden_writes, split_query

T = TypeVar("T")
Parameters = Sequence[Any] | Mapping[str, Any]

_BATCH_ROWS = 2048
# A name, any comments, and an opening bracket.
_CALLED = re.compile(r'(\w+)"?(?:\s|/\*.*?\*/|-{2}[^\n]*\n)*\(', re.DOTALL)
_LATEST_IN_CATALOG = """
SELECT max(oid) FROM (
    SELECT view_oid AS oid FROM duckdb_views() WHERE NOT internal
    UNION ALL SELECT table_oid FROM duckdb_tables()
)
"""
_UNKNOWN_COLUMN = re.compile(r'Referenced column "([^"]+)" not found')
_STORE_FILE = re.compile(r"[/\\]data[/\\]\w+[/\\][\w-]*[0-9a-f]{32}\.parquet")
# DuckDB passes on only the text of what a function raised. By that text, its message is found here.
_raised_in_functions: deque[Message] = deque(maxlen=16)


@dataclass(frozen=True)
class Function:
    """A Python function over Arrow columns, with its SQL types and the macro that users call."""

    name: str
    python: Callable[..., pa.Array]
    parameters: Sequence[str]
    returns: str
    macro: str | None = None
    # DuckDB may call a function twice for the same constants, unless it is told of side effects.
    is_costly: bool = False


# What makes the functions behind each name. They are defined when a query first calls that name,
# and those under `FOR_THE_VIEWS` as a connection opens.
Library = Mapping[str, Callable[["Session"], Iterable[Function]]]
FOR_THE_VIEWS = "(views)"


class Session:
    """All that an analysis may use: SQL, vectors by id, derived tables and an embedder.

    Attributes:
        vectors, index: those of a space. They keep its files mapped while the session lasts.
        queries: what `query` has run since `recording`, less those that joined given tables.
    """

    def __init__(
        self,
        root: Path,
        state: State,
        embedder: Embedder,
        library: Library,
        device: str | None = None,
    ) -> None:
        self.root, self.state, self.library = root, state, library
        self.embedder: Embedder = partial(embed_with_mixes, embedder)
        self.derived = Derived(root)
        self.queries: tuple[str, ...] = ()
        self._kept: dict[str, tuple[object, Any]] = {}
        self.vectors = vectors = cache(partial(vectors_of, root, state, device=device))
        self.index = cache(lambda space: Index(vectors(space)))
        # DuckDB holds a function's session where the garbage collector cannot see it, so a
        # connection that the session itself keeps must not hold it strongly.
        proxy = weakref.proxy(self)
        # It is kept by process id, since a forked child cannot use its parent's.
        self._connection = cache(lambda process: Connection(proxy))
        # Only a recording has one. Holding it keeps the shared connection's functions working.
        self._original: Session | None = None

    def recording(self) -> Session:
        """The same session, with `queries` of its own."""
        recorder = copy.copy(self)
        recorder.queries, recorder._original = (), self._original or self
        return recorder

    def keep(self, kind: str, key: object, make: Callable[[], T]) -> T:
        """The latest thing of its `kind` stays in memory, and serves again for an equal `key`."""
        kept = self._kept.get(kind)
        if kept is None or kept[0] != key:
            kept = self._kept[kind] = key, make()
        made: T = kept[1]
        return made

    def setup(self) -> list[str]:
        """Statements that each connection runs before its configuration is locked."""
        return []

    def check(self, sql: str) -> None:
        """Sees every query first, and may refuse it by raising."""

    def query(
        self, sql: str, tables: Mapping[str, pa.Table] | None = None, *, is_recorded: bool = True
    ) -> pa.Table:
        """Run a query of ours, which may join `tables`. Values go in through `schema.quoting`."""
        if is_recorded and self._original is not None and not tables and sql not in self.queries:
            self.queries += (sql,)
        # Each query has its own cursor: this is also called from threads and from SQL functions.
        connection = self._connection(os.getpid())
        with query_errors(), interruptible(connection.ready_for(sql).cursor()) as cursor:
            for name, table in (tables or {}).items():
                cursor.register(name, table)
            return cursor.sql(sql).to_arrow_table()

    def rows(self, sql: str, tables: Mapping[str, pa.Table] | None = None) -> list[tuple[Any, ...]]:
        """The rows of a query, as plain values."""
        return list(zip(*(c.to_pylist() for c in self.query(sql, tables).columns), strict=True))

    def ids(self, sql: str) -> Ids:
        """The first column of a query."""
        ids: Ids = self.query(sql)[0].to_numpy()
        return ids


@dataclass
class _FunctionHolder:
    """Keeps a connection's Python functions alive for as long as DuckDB may call them.

    DuckDB frees them with the connection object, though a reader of its rows can outlive that. It
    does hold the tables behind its views, so this object poses as an empty one.
    """

    functions: list[Callable[..., pa.Array]]

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return pa.Table.from_batches([], pa.schema({"unused": pa.int8()})).__arrow_c_stream__()


class Connection:
    """A DuckDB connection with a session's views. Its relations keep it and the session alive."""

    def __init__(self, session: Session) -> None:
        self.session, self.process = session, os.getpid()
        self._undefined, self._defining = dict(session.library), threading.Lock()
        temporary = Path(tempfile.gettempdir()) / f"{scratch_prefix()}{uuid.uuid4().hex}"
        configuration: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            # It would keep every vector file that a query has scanned in memory.
            "enable_external_file_cache": False,
            "temp_directory": str(temporary),
        }
        self._duckdb = interruptible(duckdb.connect(config=configuration))
        # In Jupyter without ipywidgets the bar is off already, and DuckDB refuses to set it.
        if self._duckdb.execute("SELECT current_setting('enable_progress_bar')").fetchall()[0][0]:
            self._duckdb.execute("SET enable_progress_bar = false")
        self._holder = _FunctionHolder([])
        self.define([FOR_THE_VIEWS])
        views = view_definitions(session.root, session.state)
        # Once locked, no query can point DuckDB's logs or profiles at a file.
        locking = "SET schema = 'main'; SET lock_configuration = true"
        try:
            with query_errors():
                self._duckdb.execute(";".join([*session.setup(), *views, DEFINITIONS]))
                self._duckdb.execute("SET schema = 'internal'")
                self._duckdb.from_arrow(self._holder).create_view("functions")
                self._catalog = self._duckdb.execute(locking + ";" + _LATEST_IN_CATALOG).fetchall()
        except SensebaseError:
            # Defining a view reads the end of its first file, so name that file if it is the cause.
            check_files(session.root, session.state.files)
            raise

    def ready_for(self, sql: str) -> duckdb.DuckDBPyConnection:
        """DuckDB's connection, once `sql` is safe, its files checked and its functions defined."""
        self.session.check(sql)
        check_no_hidden_writes(sql)
        check_inputs(self._duckdb, self.session.root, self.session.state, sql)
        self.define(name.lower() for name in _CALLED.findall(sql))
        return self._duckdb

    def define(self, names: Iterable[str]) -> None:
        """Define the library's functions of these names. Other names are passed over."""
        with self._defining:
            for name in self._undefined.keys() & names:
                for function in self._undefined[name](self.session):
                    self._register(function)
                del self._undefined[name]

    def is_reusable(self) -> bool:
        """An open reader blocks other queries, and a user's own view could hide one of ours."""
        try:
            return bool(self._duckdb.execute(_LATEST_IN_CATALOG).fetchall() == self._catalog)
        except duckdb.ResourceInUseException:
            return False

    def relation(
        self,
        sql: str,
        parameters: Parameters | None = None,
        tables: Mapping[str, object] | None = None,
    ) -> duckdb.DuckDBPyRelation:
        """A user's query, which must only read. Definitions of macros may come before it."""
        with query_errors():
            macros, query = split_query(self._duckdb, sql)
            # Macros get a connection of their own, so that they change no other query's meaning.
            connection = (Connection(self.session) if macros else self).ready_for(sql)

            def run(on: duckdb.DuckDBPyConnection) -> duckdb.DuckDBPyRelation:
                for macro in macros:
                    on.execute(macro)
                return on.sql(query, params=parameters)

            if not tables:
                return run(connection)
            # It runs at once, since a later query may give these names to other tables.
            with interruptible(connection.cursor()) as cursor:
                views = {name for (name,) in cursor.sql("SHOW TABLES").fetchall()}
                for name, rows in tables.items():
                    if name.lower() in views:
                        raise InputError(
                            f"{name} is a view of the store. Name your table otherwise."
                        )
                    cursor.register(name, _as_arrow(name, rows))
                return self._duckdb.from_arrow(run(cursor).to_arrow_table())

    def _register(self, function: Function) -> None:
        self._holder.functions.append(python := _called_by_duckdb(function))
        self._duckdb.create_function(
            function.name,
            python,
            [self._duckdb.sqltype(parameter) for parameter in function.parameters],
            self._duckdb.sqltype(function.returns),
            type=PythonUDFType.ARROW,
            null_handling=FunctionNullHandling.SPECIAL,
            side_effects=function.is_costly,
        )
        if function.macro:
            self._duckdb.execute(function.macro)


class Store:
    """A store's log, and one session for as long as no commit changes it."""

    def __init__(
        self,
        root: Path,
        embedder: Callable[[State], Embedder],
        library: Library,
        device: str | None = None,
    ) -> None:
        self.root, self.log, self.device = root, Log(root), device
        self._embedder, self._library = embedder, library
        self._latest: Session | None = None
        self._of_this_thread = threading.local()

    def session(self) -> Session:
        """At the latest commit. It records the queries that are run through it."""
        return self.session_at(self.log.read()).recording()

    def session_at(self, state: State) -> Session:
        session = self._latest
        if session is None or session.state is not state:
            session = self._latest = Session(
                self.root, state, self._embedder(state), self._library, self.device
            )
        return session

    def connection(self) -> Connection:
        """For users' queries. It is kept until the next commit, so that their relations join."""
        session = self.session_at(self.log.read())
        kept: Connection | None = getattr(self._of_this_thread, "connection", None)
        is_current = kept and kept.session is session and kept.process == os.getpid()
        if kept is None or not is_current or not kept.is_reusable():
            kept = self._of_this_thread.connection = Connection(session)
        return kept


class PinnedStore(Store):
    """For an analysis that a query calls, which must see the query's own commit."""

    def __init__(self, session: Session) -> None:
        self.root, self._pinned = session.root, session

    def session(self) -> Session:
        return self._pinned.recording()


def streamed(relation: duckdb.DuckDBPyRelation) -> pa.RecordBatchReader:
    """A relation's rows in batches. An error that only shows midway is still a QueryError."""
    with query_errors():
        reader = relation.to_arrow_reader(_BATCH_ROWS)

    def batches() -> Iterator[pa.RecordBatch]:
        with query_errors(OSError, pa.ArrowInvalid):
            yield from reader

    return pa.RecordBatchReader.from_batches(reader.schema, batches())


@contextmanager
def query_errors(*wrappers: type[Exception]) -> Iterator[None]:
    """Turn DuckDB's exceptions into ours. Arrow wraps those raised while rows stream."""
    caught: tuple[type[Exception], ...] = (duckdb.Error, RuntimeError, *wrappers)
    try:
        yield
    except caught as error:
        text = str(error).strip()
        if re.search(r"^Query interrupted|^INTERRUPT|UDF: KeyboardInterrupt", text):
            raise KeyboardInterrupt from None
        if type(error) is RuntimeError:
            raise
        for message in reversed(_raised_in_functions.copy()):
            if f"UDF: QueryError: {message.worded(in_sql)}".strip() in text:
                raise QueryError(message) from None
        if _STORE_FILE.search(text):
            cause = text.splitlines()[0]
            raise StoreError(f"{cause}\nCheck the store: {call('verify')}") from None
        if "struct_extract" in text and "constant" in text:
            text += "\nAn option that decides an analysis's columns cannot come from another table."
        if column := _UNKNOWN_COLUMN.search(text):
            text += f"\nIf it is a column of your own file, write meta['{column[1]}']."
        raise QueryError(text) from None


def _called_by_duckdb(function: Function) -> Callable[..., pa.Array]:
    def guarded(*columns: pa.ChunkedArray) -> pa.Array:
        try:
            with in_function():
                return function.python(*columns)
        except SensebaseError as error:
            _raised_in_functions.append(error.message)
            raise QueryError(error.message.worded(in_sql)) from None

    # DuckDB counts a function's parameters from its signature.
    places = range(len(function.parameters))
    named = [inspect.Parameter(f"_{place}", inspect.Parameter.POSITIONAL_ONLY) for place in places]
    guarded.__signature__ = inspect.Signature(named)  # type: ignore[attr-defined]
    return guarded


def _as_arrow(name: str, rows: object) -> pa.Table:
    try:
        table = pa.table(rows)
        # pandas adds its row numbers as a column once a frame has been filtered.
        return table.drop_columns([n for n in table.column_names if n.startswith("__index_level_")])
    except (TypeError, ValueError, pa.ArrowException) as error:
        raise InputError(
            f"Cannot use the table {name}: {error}. Give a DataFrame, an Arrow table or a result."
        ) from None
