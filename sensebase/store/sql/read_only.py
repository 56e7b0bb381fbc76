"""Keeping users' SQL from writing anything. DuckDB's own read-only mode still allows COPY."""

from __future__ import annotations

import re

import duckdb

from sensebase.errors import QueryError
from sensebase.messages import call

_REMEDY = f"To save a result, use {call('export')}; to remove data, {call('drop')}."
_EXPLAINED = re.compile(
    r"\s*explain\s+(?:analy[sz]e\s+|\([\w\s,]*\)\s*(?=\S))?(.+)", re.IGNORECASE | re.DOTALL
)
_QUERY_OPENINGS = {"select", "from", "with", "pivot", "unpivot", "describe", "summarize"}


def check_read_only(connection: duckdb.DuckDBPyConnection, sql: str) -> None:
    statements = connection.extract_statements(sql)
    if len(statements) != 1:
        raise QueryError(f"Give one SQL query at a time; this text holds {len(statements)}.")
    kind, keywords = statements[0].type.name, _keywords(sql)
    # A WITH clause can hold a COPY, and the whole then passes for a SELECT.
    if "copy" in keywords:
        raise QueryError(f'COPY is not allowed (quote a column of that name: "copy"). {_REMEDY}')
    # EXPLAIN ANALYZE runs its statement.
    if kind == "EXPLAIN" and (explained := _EXPLAINED.match(sql)):
        check_read_only(connection, explained[1])
    # A PIVOT is parsed as several statements, the first of which finds its columns.
    elif kind != "SELECT" and not (kind == "MULTI" and keywords[0] in _QUERY_OPENINGS):
        raise QueryError(f"Only queries can be run, and this is a {kind} statement. {_REMEDY}")


def _keywords(sql: str) -> list[str]:
    encoded, word = sql.encode(), re.compile(rb"\w*")
    return [
        match[0].decode().lower()
        for offset, kind in duckdb.tokenize(sql)
        if kind == duckdb.token_type.keyword and (match := word.match(encoded, offset))
    ]
