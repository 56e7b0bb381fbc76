"""A session whose SQL can open the store's own files and nothing else."""

from __future__ import annotations

import glob
import re
from collections.abc import Mapping
from pathlib import Path

import duckdb
import pyarrow as pa

from sensebase.errors import QueryError
from sensebase.messages import call
from sensebase.schema.passages import Embedder
from sensebase.schema.quoting import literal_list
from sensebase.store.log.state import State
from sensebase.store.sql.session import Parameters, Session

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
        super().__init__(root, state, embedder)
        self._memory = memory

    def setup(self) -> list[str]:
        paths = [f"{self.root.as_posix()}/{file.path}" for file in self.state.files]
        return [
            *super().setup(),
            f"SET memory_limit = '{self._memory}B'",
            # Nothing spills, so no query can fill the disk.
            "SET temp_directory = ''",
            "SET secret_directory = ''",
            "SET allow_persistent_secrets = false",
            f"SET allowed_paths = {literal_list({*paths, *map(glob.escape, paths)})}",
            "SET enable_external_access = false",
        ]

    def query(self, sql: str, tables: Mapping[str, pa.Table] | None = None) -> pa.Table:
        _check_names(sql)
        return super().query(sql, tables)

    def relation(self, sql: str, parameters: Parameters | None = None) -> duckdb.DuckDBPyRelation:
        _check_names(sql)
        return super().relation(sql, parameters)


def _check_names(sql: str) -> None:
    """A second line of defence: the settings are locked, and hold nothing from outside."""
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
