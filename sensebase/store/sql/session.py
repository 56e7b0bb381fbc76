"""A DuckDB session over one version of the store. Later commits never show in it."""

from __future__ import annotations

import copy
import re
import tempfile
import uuid
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from sensebase.errors import QueryError, StoreError
from sensebase.messages import call
from sensebase.schema.arrays import Ids
from sensebase.schema.passages import Embedder
from sensebase.schema.views import DEFINITIONS
from sensebase.store.files.derived import Derived
from sensebase.store.files.vectors import Vectors
from sensebase.store.index.searcher import Index
from sensebase.store.log.state import State
from sensebase.store.sql.catalog import view_definitions
from sensebase.store.sql.functions import register_functions
from sensebase.store.sql.read_only import check_read_only

Parameters = Sequence[Any] | Mapping[str, Any]

_OUR_ERROR_IN_A_FUNCTION = re.compile(
    r"executing the UDF: (?:Input|Model|Query|Store)Error: (.*?)(?:\n\nAt:|\Z)", re.DOTALL
)
_UNKNOWN_COLUMN = re.compile(r'Referenced column "([^"]+)" not found')
_STORE_FILE = re.compile(r"[/\\]data[/\\]\w+[/\\][\w-]*[0-9a-f]{32}\.parquet")


class Session:
    """All that an analysis may use: SQL, vectors by id, derived tables and an embedder.

    Attributes:
        vectors, index: those of a space. They keep its files mapped while the session lasts.
        queries: what `query` has run since `recording`, for `--show-sql`.
    """

    def __init__(self, root: Path, state: State, embedder: Embedder) -> None:
        self.root = root
        self.state = state
        self.embedder = embedder
        self.derived = Derived(root)
        self.queries: tuple[str, ...] = ()
        self.vectors = vectors = cache(partial(Vectors, root, state))
        self.index = cache(lambda space: Index(vectors(space)))
        # A connection holds its functions' session where the garbage collector cannot see it.
        self._connection = cache(partial(_connect, weakref.proxy(self)))
        # Only a recording has one. Holding it keeps the shared connection's functions working.
        self._original: Session | None = None

    def recording(self) -> Session:
        """The same session, with `queries` of its own."""
        recorder = copy.copy(self)
        recorder.queries, recorder._original = (), self
        return recorder

    def setup(self) -> list[str]:
        """Statements that each connection runs before its configuration is locked."""
        return ["SET enable_progress_bar = false"]

    def query(self, sql: str, tables: Mapping[str, pa.Table] | None = None) -> pa.Table:
        """Run a query of ours, which may join `tables`. Values go in through `schema.quoting`."""
        if self._original is not None and sql not in self.queries:
            self.queries += (sql,)
        connection = self._connection()
        # Each query has its own cursor: this is also called from threads and from SQL functions.
        with query_errors(), connection.cursor() as cursor:
            for name, table in (tables or {}).items():
                cursor.register(name, table)
            return cursor.sql(sql).to_arrow_table()

    def ids(self, sql: str) -> Ids:
        """The first column of a query."""
        ids: Ids = self.query(sql)[0].to_numpy()
        return ids

    def relation(self, sql: str, parameters: Parameters | None = None) -> duckdb.DuckDBPyRelation:
        """A user's query, which must only read."""
        # It may outlive the session. A relation keeps a connection's functions alive, but a
        # cursor's relation does not.
        connection = _connect(self)
        with query_errors():
            check_read_only(connection, sql)
            return connection.sql(sql, params=parameters)


def _connect(session: Session) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            # It would keep every vector file that a query has scanned in memory.
            "enable_external_file_cache": False,
            "temp_directory": str(Path(tempfile.gettempdir()) / f"sensebase-{uuid.uuid4().hex}"),
        }
    )
    register_functions(connection, session)
    views = view_definitions(session.root, session.state)
    # Once locked, no query can point DuckDB's logs or profiles at a file.
    settings = [*session.setup(), "SET lock_configuration = true"]
    with query_errors():
        connection.execute(";".join([*settings, *views, DEFINITIONS]))
    return connection


@contextmanager
def query_errors(*wrappers: type[Exception]) -> Iterator[None]:
    """Turn DuckDB's exceptions into ours. Arrow wraps those raised while rows stream."""
    caught: tuple[type[Exception], ...] = (duckdb.Error, RuntimeError, *wrappers)
    try:
        yield
    except caught as error:
        message = str(error).strip()
        if re.search(r"^Query interrupted|^INTERRUPT|UDF: KeyboardInterrupt", message):
            raise KeyboardInterrupt from None
        if type(error) is RuntimeError:
            raise
        if ours := _OUR_ERROR_IN_A_FUNCTION.search(message):
            raise QueryError(ours[1]) from None
        if _STORE_FILE.search(message):
            cause = message.splitlines()[0]
            raise StoreError(f"{cause}\nCheck the store: {call('verify')}") from None
        if column := _UNKNOWN_COLUMN.search(message):
            message += f"\nIf it is a column of your own file, write meta['{column[1]}']."
        raise QueryError(message) from None
