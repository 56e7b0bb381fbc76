"""Keeping users' SQL from writing anything. DuckDB's own read-only mode still allows COPY."""

from __future__ import annotations

import re

import duckdb

from sensebase.errors import QueryError
from sensebase.messages import call
from sensebase.schema.quoting import check_sql_length

_REMEDY = f"To save a result, use {call('export')}; to remove data, {call('drop')}."
_EXPLAINED = re.compile(
    r"\s*explain\s+(?:analy[sz]e\s+|\([\w\s,]*\)\s*(?=\S))?(.+)", re.IGNORECASE | re.DOTALL
)
_QUERY_OPENINGS = {"select", "from", "with", "pivot", "unpivot", "describe", "summarize"}
# A WITH clause can hold COPY or one of these statements, and the whole then passes for a SELECT.
_CHANGES = {"insert", "update", "delete", "merge"}
# These take SQL in a string, where no check can see it, or change how later SQL is read or run.
_RUNS_HIDDEN_SQL = re.compile(
    r"query|json_execute_serialized_sql|json_serialize_plan"
    r"|\w+_grammar_extension|(?:create|destroy|register|deregister)_external_resource\w*"
)
_SUSPECT = re.compile(rf"copy|insert|update|delete|merge|{_RUNS_HIDDEN_SQL.pattern}", re.IGNORECASE)
# DuckDB's parser takes these for spaces, and its tokenizer takes them for letters.
_ODD_SPACE = re.compile("[\x85\xa0\u1680\u180e\u2000-\u200f\u2028-\u202f\u205f\u2060\u3000\ufeff]")
_TOKEN = re.compile(rb'"((?:[^"]|"")*)"|(\w+|.)', re.DOTALL)


def check_read_only(connection: duckdb.DuckDBPyConnection, sql: str) -> None:
    """Refuse anything but one query that only reads."""
    check_sql_length(sql)
    check_no_hidden_writes(sql)
    statements = connection.extract_statements(sql)
    if len(statements) != 1:
        raise QueryError(f"Give one SQL query at a time; this text holds {len(statements)}.")
    kind = statements[0].type.name
    # EXPLAIN ANALYZE runs its statement.
    if kind == "EXPLAIN" and (explained := _EXPLAINED.match(sql)):
        check_read_only(connection, explained[1])
    # A PIVOT is parsed as several statements, the first of which finds its columns.
    elif kind != "SELECT" and not (kind == "MULTI" and _opening(sql) in _QUERY_OPENINGS):
        raise QueryError(f"Only queries can be run, and this is a {kind} statement. {_REMEDY}")


def check_no_hidden_writes(sql: str) -> None:
    """Refuse what could write from inside a query or a condition."""
    if not _SUSPECT.search(sql):
        return
    if _ODD_SPACE.search(sql):
        # Where strings and comments end is then unsure, so every word is taken for code.
        for word in re.findall(r"\w+", sql, re.ASCII):
            if word.lower() == "copy" or _RUNS_HIDDEN_SQL.fullmatch(word.lower()):
                raise QueryError(
                    f"SQL with both the word {word} and an unusual space is not allowed. Type "
                    "plain spaces, and write others as chr(160) and so on."
                )
    words, keywords = zip(*[("", False)] * 2, *_tokens(_ODD_SPACE.sub(" ", sql)), strict=True)
    for place, word in enumerate(words):
        if keywords[place] and word == "copy":
            raise QueryError(
                f'COPY is not allowed (quote a column of that name: "copy"). {_REMEDY}'
            )
        opens_a_clause = words[place - 2 : place] in (("as", "("), ("materialized", "("))
        if keywords[place] and word in _CHANGES and opens_a_clause:
            raise QueryError(f"Only queries can be run, and this holds {word.upper()}. {_REMEDY}")
        if words[place + 1 : place + 2] == ("(",) and _RUNS_HIDDEN_SQL.fullmatch(word):
            raise QueryError(
                f"{word}() is not available, because SQL in a string could write. Write the query "
                "itself, and give any table of your own another name."
            )


def _opening(sql: str) -> str:
    return next((word for word, is_keyword in _tokens(sql) if is_keyword), "")


def _tokens(sql: str) -> list[tuple[str, bool]]:
    """Each name in lower case, or any other token's first character, and if it is a keyword."""
    encoded = sql.encode(errors="replace")
    return [
        ((match[1] or match[2] or b"").decode(errors="replace").lower(), kind.name == "keyword")
        for offset, kind in duckdb.tokenize(sql)
        if kind != duckdb.token_type.comment and (match := _TOKEN.match(encoded, offset))
    ]
