"""Searching a space: through its index where that covers it, and exactly everywhere else."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache, partial, reduce
from typing import NamedTuple

import numpy as np

from sensebase.messages import call, warn
from sensebase.schema.arrays import Ids, Matrix
from sensebase.store.files.mirror import fetch_derived
from sensebase.store.files.vectors import Vectors
from sensebase.store.index.exact import Hits, directions, top_products
from sensebase.store.index.groups import FileGroup
from sensebase.store.index.probing import Prober, RowFilter, StoredProber
from sensebase.store.index.segments import Segment, cover, folder_of, segment_names

# The commonest filters, such as `lemma = 'bank' AND pos = 'NOUN'`, are applied without SQL. DuckDB
# needs ten milliseconds or more to run one, which is ten times the search that follows it.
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


# A filter that leaves a segment no more rows than this is searched exactly.
FEW_ROWS = 20_000
_FILTERS_KEPT = 16
# A part that is searched exactly is kept in memory, if it has no more values than this.
_VALUES_KEPT = 4_000_000


class Index:
    """A space's parts. They are renewed whenever the segments on disk change."""

    def __init__(self, vectors: Vectors) -> None:
        self._vectors, self._folder = vectors, folder_of(vectors.root, vectors.space)
        self._known: tuple[list[str] | None, list[Part]] = (None, [])
        fetch_derived(vectors.root, self._folder)

    def parts(self) -> list[Part]:
        names = segment_names(self._folder)
        if names != self._known[0]:
            covered, rest = cover(self._vectors)
            parts = [Part(group, segment) for segment, group in covered.items()]
            self._known = names, [*parts, Part(FileGroup(self._vectors, rest))] if rest else parts
        return self._known[1]


class Part:
    """The files of one segment, or those that no segment covers."""

    def __init__(self, group: FileGroup, segment: Segment | None = None) -> None:
        self.group, self._segment = group, segment
        self._rows_by_value = cache(partial(rows_by_value, group))
        self.matching = lru_cache(_FILTERS_KEPT)(self._matching)

    def _matching(self, terms: Sequence[Term]) -> Candidates:
        lists = []
        for term in terms:
            rows = self._rows_by_value(term.column)
            of_values = (rows[value] for value in term.values if value in rows)
            lists.append(np.sort(np.concatenate([np.empty(0, np.int64), *of_values])))
        shared = partial(np.intersect1d, assume_unique=True)
        return Candidates(self, reduce(shared, lists) if lists else self.group.live_rows())

    @cached_property
    def prober(self) -> StoredProber | None:
        if self._segment and (prober := StoredProber(self._segment)).opens():
            return prober
        if self._segment and self._segment.path.exists():
            warn(
                f"The index of {self.group.vectors.space} is damaged, so the search is exact and "
                f"slower. Rebuild it: {call('verify')}"
            )
        return None


@dataclass(frozen=True)
class Candidates:
    """The ascending rows of a part that a search may return."""

    part: Part
    rows: Ids

    def exactly(self, queries: Matrix, k: int) -> Hits:
        group = self.part.group
        if len(self.rows) == group.size:
            group.vectors.prefetch(group.files)
            if group.size * group.vectors.dimension <= _VALUES_KEPT:
                return top_products(queries, [self._units], k, group.vectors.device)
        return group.nearest(queries, self.rows, k)

    def through_index(self, queries: Matrix, k: int) -> Hits | None:
        """None where there is no index to use, or an exact search is as quick."""
        group, count = self.part.group, len(self.rows)
        if (count <= FEW_ROWS and count < group.size) or not (prober := self.part.prober):
            return None
        tuning = prober.segment.tuning
        if k * tuning.shortlist > count:
            return None
        question = partial(Prober.shortlists, queries=queries, k=k, tuning=tuning, mask=self._mask)
        if not (shortlists := prober.ask(question)):
            return None
        # A query whose shortlist is too short is compared with every row.
        answers = [
            group.nearest(query[None], np.sort(rows) if len(rows) >= k else self.rows, k)
            for query, rows in zip(queries, shortlists, strict=True)
        ]
        scores, ids = map(np.concatenate, zip(*answers, strict=True))
        return scores, ids

    @cached_property
    def _units(self) -> tuple[Ids, Matrix]:
        return directions(*self.part.group.read(self.rows))

    @cached_property
    def _mask(self) -> RowFilter | None:
        if len(self.rows) == self.part.group.size or self.part.prober is None:
            return None
        return self.part.prober.ask(partial(Prober.mask, rows=self.rows))
