"""The commonest filters, such as `lemma = 'bank' AND pos = 'NOUN'`, answered without SQL.

DuckDB needs ten milliseconds or more to run one, which is ten times the search that follows it.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sensebase.schema.arrays import Ids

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


class RowLists:
    """`table` has each `value` of a column, ascending, with the ascending `rows` that hold it."""

    def __init__(self, table: pa.Table) -> None:
        self.table = table
        self._values, self._rows = (table[name].combine_chunks() for name in ("value", "rows"))

    @classmethod
    def of(cls, column: pa.ChunkedArray) -> RowLists:
        numbered = pa.table({"value": column, "row": np.arange(len(column))}).drop_null()
        # On one thread, each list keeps the order of the rows.
        lists = numbered.group_by("value", use_threads=False).aggregate([("row", "list")])
        table = pa.table({"value": lists["value"], "rows": lists["row_list"]})
        return cls(table.take(pc.sort_indices(table["value"])))

    def rows(self, values: Iterable[str]) -> Ids:
        found = [rows for value in values if len(rows := self._rows_with(value))]
        if len(found) == 1:
            return found[0]
        return np.sort(np.concatenate([np.empty(0, np.int64), *found]))

    def _rows_with(self, value: str) -> Ids:
        place = bisect_left(self._values, value, key=lambda stored: stored.as_py())
        if place == len(self._values) or self._values[place].as_py() != value:
            return np.empty(0, np.int64)
        rows: Ids = self._rows[place].values.to_numpy()
        return rows


def shared_rows(lists: Iterable[Ids]) -> Ids:
    """The rows in every one of these ascending lists, in time that the shortest decides."""
    rows, *others = sorted(lists, key=len)
    for other in others:
        rows = rows[other[other.searchsorted(rows).clip(max=len(other) - 1)] == rows]
    return rows
