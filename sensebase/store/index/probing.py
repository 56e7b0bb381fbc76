"""Approximate search in one segment: FAISS draws up a shortlist, and the stored vectors rank it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sensebase.schema.arrays import Ids, Matrix
from sensebase.store.index.faiss import load_faiss
from sensebase.store.index.groups import FileGroup
from sensebase.store.index.segments import Tuning

TUNED_K = 10
# Where a filter rejects the rows near a query, the best of the rest are spread over more lists,
# and their codes tell them apart less well.
_MOST_EFFORT = 6
_QUERIES_AT_ONCE = 1000
# Against one-bit codes, two bits of the query rank as well as FAISS's four, a fifth sooner.
_QUERY_BITS = 2

# One call's queries after each rotation. Segments mostly have the same one.
Rotations = dict[bytes, Matrix]


@dataclass(frozen=True)
class RowFilter:
    """The rows that a search may return, as FAISS's bitmap, and how many each list has."""

    bitmap: NDArray[np.uint8]
    counts: Ids


class Prober:
    """`index` is a rotation followed by an inverted file, by L2 distance between unit vectors.

    That ranks as the cosine does, and lets lists and codes ignore the vectors' large shared mean.
    """

    def __init__(self, index: Any, group: FileGroup) -> None:
        faiss = load_faiss()
        # The rotation and the lists are only pointers into the index, so it must be kept.
        self._owner, self._group = index, group
        self._rotation, self._ivf = index.chain.at(0), faiss.downcast_index(index.index)
        # Threads share one query's lists. By default they would share only a batch's queries.
        self._ivf.parallel_mode = 1
        self._has_bits = isinstance(self._ivf, faiss.IndexIVFRaBitQ)
        self._rotation_key = self.rotated(np.ones((1, self._ivf.d), np.float32)).tobytes()

    def rotated(self, queries: Matrix) -> Matrix:
        turned: Matrix = self._rotation.apply(queries)
        return turned

    def search(
        self,
        queries: Matrix,
        k: int,
        tuning: Tuning,
        mask: RowFilter | None = None,
        rotations: Rotations | None = None,
    ) -> list[tuple[Matrix, Ids] | None]:
        """Each query's true (scores, token ids), both (1, k), or None if too few rows came up."""
        growth = max(1.0, k / TUNED_K)
        probes = min(self._ivf.nlist, math.ceil(tuning.probes * growth**0.5))
        length = math.ceil(tuning.shortlist * growth)
        rotations, found = {} if rotations is None else rotations, []
        if self._rotation_key not in rotations:
            rotations[self._rotation_key] = self.rotated(queries)
        for start in range(0, len(queries), _QUERIES_AT_ONCE):
            some = slice(start, start + _QUERIES_AT_ONCE)
            shortlists = self.shortlists(rotations[self._rotation_key][some], probes, length, mask)
            for query, rows in zip(queries[some], shortlists, strict=True):
                best = self._group.nearest(query[None], np.sort(rows[rows >= 0]), k)
                found.append(best if best[1].shape[1] == k else None)
        return found

    def shortlists(self, rotated: Matrix, probes: int, length: int, mask: RowFilter | None) -> Ids:
        """For each query, `length` rows or more, the likeliest first, padded with -1."""
        if mask is None:
            rows: Ids = self._ivf.search(rotated, length, params=self._options(probes))[1]
            return rows
        selector = load_faiss().IDSelectorBitmap(mask.bitmap)
        rows = np.full((len(rotated), length * _MOST_EFFORT), -1)
        for number, query in enumerate(rotated[:, None]):
            wider, effort = self._effort_under(mask, query, probes)
            options, longer = self._options(wider, selector), int(length * effort)
            rows[number, :longer] = self._ivf.search(query, longer, params=options)[1]
        return rows

    def _options(self, probes: int, selector: Any = None) -> Any:
        faiss = load_faiss()
        if self._has_bits:
            options = faiss.IVFRaBitQSearchParameters()
            options.qb, options.centered = _QUERY_BITS, True
        else:
            options = faiss.SearchParametersIVF()
        options.nprobe, options.sel = probes, selector
        return options

    def _effort_under(self, mask: RowFilter, rotated: Matrix, probes: int) -> tuple[int, float]:
        """The lists to probe, which hold `effort` times the matches that no filter would scan."""
        (nearest,) = self._ivf.quantizer.search(rotated, self._ivf.nlist)[1]
        matching = np.cumsum(mask.counts[nearest])
        scanned = max(1, self._list_sizes[nearest[:probes]].sum())
        effort = _MOST_EFFORT - (_MOST_EFFORT - 1) * matching[probes - 1] / scanned
        needed = int(matching.searchsorted(scanned * effort)) + 1
        return min(len(nearest), max(probes, needed)), effort

    def mask(self, rows: Ids) -> RowFilter:
        allowed = np.zeros(self._group.size, bool)
        allowed[rows] = True
        lists = self._list_of_row[rows]
        counts = np.bincount(lists[lists >= 0], minlength=self._ivf.nlist)
        return RowFilter(np.packbits(allowed, bitorder="little"), counts)

    def places(self, queries: Matrix, rows: Ids) -> Ids:
        """How many lists come before the list of each of a query's `rows`, (queries, any)."""
        nearest = self._ivf.quantizer.search(self.rotated(queries), self._ivf.nlist)[1]
        return np.take_along_axis(np.argsort(nearest, axis=1), self._list_of_row[rows], axis=1)

    @cached_property
    def _list_sizes(self) -> Ids:
        return np.array([self._ivf.invlists.list_size(n) for n in range(self._ivf.nlist)])

    @cached_property
    def _list_of_row(self) -> NDArray[np.int16]:
        """-1 for a zero vector, which is in no list."""
        faiss = load_faiss()
        lists = np.full(self._group.size, -1, np.int16)
        for number, size in enumerate(self._list_sizes.tolist()):
            if size:
                lists[faiss.rev_swig_ptr(self._ivf.invlists.get_ids(number), size)] = number
        return lists
