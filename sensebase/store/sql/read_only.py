"""Keeping users' SQL from writing anything. DuckDB's own read-only mode still allows COPY."""

import re
from itertools import takewhile

import duckdb

from sensebase.errors import QueryError
from sensebase.messages import call
from sensebase.schema.quoting import check_sql_length

_REMEDY = f"To save a result, use {call('export')}; to remove data, {call('drop')}."
_EXPLAINED = re.compile(
    r"\s*explain\s+(?:analy[sz]e\s+|\([\w\s,]*\)\s*(?=\S))?(.+)", re.IGNORECASE | re.DOTALL
)
_MACRO = re.compile(r"create (or replace )?(temp |temporary )?(macro|function) ")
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
_QUOTED = re.compile(rb"(?<!\w)(?:'[^']*')++|(?:\"[^\"]*\")++")
_ONE_STRING = re.compile(rb"\(\s*(?:'((?:[^']|'')*+)'|\$\$((?:[^$]|\$(?!\$))*+)\$\$)\s*\)")
# After these, `query(a, b)` names a table and its columns.
_BEFORE_ALIAS = {"with", "recursive", "as", ")"}


def split_query(connection: duckdb.DuckDBPyConnection, sql: str) -> tuple[list[str], str]:
    """The macros that a text defines, and its one query. Anything that could write is refused."""
    check_sql_length(sql)
    check_no_hidden_writes(sql)
    statements = connection.extract_statements(sql)
    macros = [statement.query for statement in takewhile(_defines_macro, statements)]
    queries = statements[len(macros) :]
    if macros and not queries:
        raise QueryError("A macro lasts for one query. Put that query after it, in the same text.")
    if len(queries) != 1:
        raise QueryError(f"Give one SQL query at a time; this text holds {len(queries)}.")
    kind, sql = queries[0].type.name, queries[0].query if macros else sql
    # EXPLAIN ANALYZE runs its statement.
    if kind == "EXPLAIN" and (explained := _EXPLAINED.match(sql)):
        split_query(connection, explained[1])
    # A PIVOT is parsed as several statements, the first of which finds its columns.
    elif kind != "SELECT" and not (kind == "MULTI" and _opening(sql) in _QUERY_OPENINGS):
        raise QueryError(f"Only queries can be run, and this is a {kind} statement. {_REMEDY}")
    return macros, sql


def _defines_macro(statement: duckdb.Statement) -> bool:
    if statement.type.name != "CREATE" or has_odd_spaces(statement.query):
        return False
    return bool(_MACRO.match(" ".join(word for word, _, _ in _tokens(statement.query))))


def check_no_hidden_writes(sql: str) -> None:
    """Refuse what could write from inside a query or a condition."""
    if not _SUSPECT.search(sql):
        return
    if has_odd_spaces(sql):
        refuse_words(sql, re.compile(f"copy|{_RUNS_HIDDEN_SQL.pattern}"))
        sql = _ODD_SPACE.sub(" ", sql)
    encoded = sql.encode(errors="replace")
    words, keywords, offsets = zip(*[("", False, 0)] * 2, *_tokens(sql), strict=True)
    for place, word in enumerate(words):
        if keywords[place] and word == "copy":
            raise QueryError(
                f'COPY is not allowed (quote a column of that name: "copy"). {_REMEDY}'
            )
        opens_a_clause = words[place - 2 : place] in (("as", "("), ("materialized", "("))
        if keywords[place] and word in _CHANGES and opens_a_clause:
            raise QueryError(f"Only queries can be run, and this holds {word.upper()}. {_REMEDY}")
        is_called = words[place + 1 : place + 2] == ("(",) and words[place - 1] not in _BEFORE_ALIAS
        if not is_called or not _RUNS_HIDDEN_SQL.fullmatch(word):
            continue
        if word != "query" or not (given := _ONE_STRING.match(encoded, offsets[place + 1])):
            raise QueryError(
                f"{word}() is not available, because SQL that is put together out of sight could "
                "write. Write the query itself, and give any table of your own another name."
            )
        # DuckDB sees to it that the string is one SELECT.
        check_no_hidden_writes((given[2] or (given[1] or b"").replace(b"''", b"'")).decode())


def has_odd_spaces(sql: str) -> bool:
    """Whether one stands outside quotes. Where strings and comments end is then unsure."""
    if not _ODD_SPACE.search(sql):
        return False
    encoded, code, end = sql.encode(errors="replace"), [], 0
    for offset, _ in duckdb.tokenize(sql):
        # After a letter, as in E'...', a string may follow other rules.
        if offset >= end and (quoted := _QUOTED.match(encoded, offset)):
            code.append(encoded[end:offset])
            end = quoted.end()
    return bool(_ODD_SPACE.search(b"".join([*code, encoded[end:]]).decode(errors="replace")))


def refuse_words(sql: str, refused: re.Pattern[str]) -> None:
    """For SQL with odd spaces, in which every word must be taken for code."""
    for word in re.findall(r"\w+", sql, re.ASCII):
        if refused.fullmatch(word.lower()):
            raise QueryError(
                f"SQL with both the word {word} and an unusual space is not allowed. Type plain "
                "spaces between its words."
            )


def _opening(sql: str) -> str:
    return next((word for word, is_keyword, _ in _tokens(sql) if is_keyword), "")


def _tokens(sql: str) -> list[tuple[str, bool, int]]:
    """Each lower-case name or other token's first character, if it is a keyword, and its offset."""
    encoded = sql.encode(errors="replace")
    return [
        ((m[1] or m[2] or b"").decode(errors="replace").lower(), kind.name == "keyword", offset)
        for offset, kind in duckdb.tokenize(sql)
        if kind != duckdb.token_type.comment and (m := _TOKEN.match(encoded, offset))
    ]
