"""Turning values into SQL, so that a user's text is only ever text."""

import unicodedata
from collections.abc import Iterable

import duckdb

from sensebase.errors import InputError, QueryError
from sensebase.messages import sql_value
from sensebase.schema.layers import Mix

# DuckDB's parser can take a thousand times a query's size in memory.
MAX_SQL_CHARACTERS = 1_000_000


def literal(value: str | int | None) -> str:
    return "NULL" if value is None else sql_value(value)


def literal_list(values: Iterable[str | int | None]) -> str:
    """A SQL list, for `column IN [...]`. It may be empty."""
    return "[" + ", ".join(map(literal, values)) + "]"


def check_sql_length(sql: str) -> None:
    if len(sql) > MAX_SQL_CHARACTERS:
        raise QueryError(
            f"The SQL has {len(sql):,} characters, and the limit is {MAX_SQL_CHARACTERS:,}. Put a "
            "long list of values in a table or a file, and join that."
        )


def condition(where: str | None) -> str:
    """A user's condition, checked to be one expression so that it cannot reshape our query."""
    if where is None:
        return "true"
    check_sql_length(where)
    try:
        duckdb.SQLExpression(where)
    except duckdb.Error as error:
        cause = str(error).splitlines()[0]
        raise QueryError(
            f"{where!r} is not a SQL condition such as \"pos = 'NOUN'\". {cause}"
        ) from None
    # The line break ends a trailing comment.
    return f"({where}\n)" if "--" in where else f"({where})"


def checked_name(kind: str, name: str) -> str:
    """The name of a new corpus, model, inventory or label set: any printable text."""
    if (
        not isinstance(name, str)
        or not name.strip()
        or any(unicodedata.category(character) in ("Cc", "Cs") for character in name)
    ):
        raise InputError(f"{name!r} cannot name a {kind}. Use text without control characters.")
    if kind == "model" and Mix.named(name):
        raise InputError(f"{name} means a mix of stored layers. Give the model another name.")
    return name
