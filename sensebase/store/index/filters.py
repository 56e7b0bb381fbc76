"""The commonest filters of a search, such as `lemma = 'bank' AND pos = 'NOUN'`, without SQL.

DuckDB needs ten milliseconds or more to run one, which is ten times the search that follows it.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from sensebase.schema.arrays import Ids
from sensebase.store.index.groups import FileGroup

_COLUMN = "lemma|form|pos|sense|language|corpus"
_TEXT = re.compile(r"'((?:[^'\0\ud800-\udfff]|'')*+)'")
_LIST = rf"\(\ *{_TEXT.pattern}(?:\ *,\ *{_TEXT.pattern})*\ *\)"
_TERM = re.compile(
    rf"""\ *(?: is_target | (?P<column>{_COLUMN}) (?:\ *=\ *{_TEXT.pattern} | \ +IN\ *{_LIST}) )
        (?:\ +AND\ +(?=\S) | \ *\Z)""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)


class Term(NamedTuple):
    """A token column has one of these values."""

    column: str
    values: frozenset[str]


def plain_terms(where: str) -> tuple[Term, ...] | None:
    """The terms that a condition joins with AND, or None if it holds any other SQL."""
    terms, position = [], 0
    while match := _TERM.match(where, position):
        values = [text.replace("''", "'") for text in _TEXT.findall(match[0])] or ["true"]
        terms.append(Term((match["column"] or "is_target").lower(), frozenset(values)))
        position = match.end()
    return tuple(terms) if terms and position == len(where) else None


def rows_by_value(group: FileGroup, column: str) -> dict[str, Ids]:
    """The ascending live rows that have each value of a token column."""
    coded = group.column(column).combine_chunks().dictionary_encode(null_encoding="encode")
    codes = coded.indices.to_numpy()
    rows = group.live_rows()[np.argsort(codes, kind="stable")]
    lists = np.split(rows, np.cumsum(np.bincount(codes)))
    return dict(zip(coded.dictionary.to_pylist(), lists, strict=False))


def shared_rows(lists: Iterable[Ids]) -> Ids:
    """The rows in every one of these ascending lists, in time that the shortest decides."""
    rows, *others = sorted(lists, key=len)
    for other in others:
        rows = rows[other[other.searchsorted(rows).clip(max=len(other) - 1)] == rows]
    return rows
