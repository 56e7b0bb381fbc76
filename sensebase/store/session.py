"""A DuckDB session over one version of the store. Later commits never show in it."""

from __future__ import annotations

import copy
import re
import tempfile
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from textwrap import dedent
from typing import Any

import duckdb
import pyarrow as pa

from sensebase.schema.errors import QueryError
from sensebase.schema.passages import Embedder, Ids
from sensebase.schema.views import DEFINITIONS
from sensebase.store.catalog import view_definitions
from sensebase.store.derived import Derived
from sensebase.store.entries import Space
from sensebase.store.functions import register_functions
from sensebase.store.selection import Selection
from sensebase.store.state import State
from sensebase.store.vectors import Vectors

Parameters = Sequence[Any] | Mapping[str, Any]

_OUR_ERROR_IN_A_FUNCTION = re.compile(
    r"executing the UDF: (?:Input|Model|Query|Store)Error: (.*?)(?:\n\nAt:|\Z)", re.DOTALL
)


class Session:
    """All that an analysis may use: SQL, vectors by id, derived tables and an embedder.

    Attributes:
        queries: what `query` has run since `recording`, for `--show-sql`.
    """

    def __init__(self, root: Path, state: State, embedder: Embedder) -> None:
        self.root = root
        self.state = state
        self.embedder = embedder
        self.derived = Derived(root)
        self.queries: list[str] | None = None
        spill = Path(tempfile.gettempdir()) / f"sensebase-{uuid.uuid4().hex}"
        self._connection = duckdb.connect(
            config={
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "python_enable_replacements": False,
                "temp_directory": str(spill),
            }
        )
        register_functions(self._connection, self)
        with query_errors():
            self._connection.execute(";".join([*view_definitions(root, state), DEFINITIONS]))

    def recording(self) -> Session:
        """The same session, with a list of queries of its own."""
        recorder = copy.copy(self)
        recorder.queries = []
        return recorder

    def query(self, sql: str, tables: Mapping[str, pa.Table] | None = None) -> pa.Table:
        """Run a query of ours, which may join `tables`. Values go in through `schema.quoting`."""
        if self.queries is not None and sql not in self.queries:
            self.queries.append(sql)
        # Each query has its own cursor: this is also called from threads and from SQL functions.
        with query_errors(), self._cursor() as cursor:
            for name, table in (tables or {}).items():
                cursor.register(name, table)
            return cursor.sql(sql).to_arrow_table()

    def ids(self, sql: str) -> Ids:
        """The first column of a query."""
        ids: Ids = self.query(sql)[0].to_numpy()
        return ids

    def selected_ids(self, selection: Selection) -> Ids | None:
        """The tokens that a selection narrows a search to, or None if it takes them all."""
        if selection.corpus is None and selection.where is None:
            return None
        return self.ids(f"SELECT token_id FROM ({selection.sql(self.state)})")

    def relation(self, sql: str, parameters: Parameters | None = None) -> duckdb.DuckDBPyRelation:
        """A user's query, which must only read."""
        with query_errors():
            cursor = self._cursor()
            _check_read_only(cursor, sql)
            return cursor.sql(sql, params=parameters)

    def vectors(self, space: Space) -> Vectors:
        return Vectors(self.root, self.state, space)

    def _cursor(self) -> duckdb.DuckDBPyConnection:
        cursor = self._connection.cursor()
        cursor.execute("SET enable_progress_bar = false")
        return cursor


def _check_read_only(cursor: duckdb.DuckDBPyConnection, sql: str) -> None:
    statements = cursor.extract_statements(sql)
    if len(statements) != 1:
        raise QueryError(f"Give one SQL query at a time; this text holds {len(statements)}.")
    kind = statements[0].type.name
    if kind == "EXPLAIN":
        # EXPLAIN ANALYZE runs its statement.
        explained = re.match(r"\s*explain\s+(?:analy[sz]e\s+)?(.+)", sql, re.I | re.DOTALL)
        if explained:
            return _check_read_only(cursor, explained[1])
    # PIVOT is parsed as several statements, the first of which finds its columns.
    if kind == "SELECT" or (
        kind == "MULTI" and re.match(r"[\s(]*(pivot|select|from)\b", sql, re.I)
    ):
        return None
    raise QueryError(
        f"Only queries can be run, and this is a {kind} statement. "
        "To save a result, give --out FILE; to remove data, use sensebase drop."
    )


@contextmanager
def query_errors(*wrappers: type[Exception]) -> Iterator[None]:
    """Turn DuckDB's exceptions into ours. Arrow wraps those raised while rows stream."""
    try:
        yield
    except (duckdb.Error, *wrappers) as error:
        ours = _OUR_ERROR_IN_A_FUNCTION.search(str(error))
        raise QueryError(ours[1] if ours else dedent(str(error)).strip()) from None
