"""Approximate search in one segment: FAISS draws up a shortlist, and the stored vectors rank it."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from sensebase.progress import Advance
from sensebase.schema.arrays import Floats, Ids, Matrix
from sensebase.store.index.faiss import faiss_runs_apart, load_faiss, search_process
from sensebase.store.index.segments import Segment, Tuning

T = TypeVar("T")

TUNED_K = 10
# The most that a shortlist is lengthened by a filter, and in all. The best rows of a filtered or an
# unusual query are spread over more lists, and their codes tell them apart less well.
_MOST_FILTER_EFFORT, _MOST_EFFORT = 6, 12
# A query is far from a list at this many times the squared distance of the list's own vectors.
_FAR = 1.3
# Against one-bit codes, two bits of the query rank as well as FAISS's four, a fifth sooner.
_QUERY_BITS = 2
_SEGMENTS_KEPT_OPEN = 64


@dataclass(frozen=True)
class RowFilter:
    """The rows that a search may return, as FAISS's bitmap, and how many each list has."""

    bitmap: NDArray[np.uint8]
    counts: Ids


class Prober:
    """`index` is a rotation followed by an inverted file, by L2 distance between unit vectors.

    That ranks as the cosine does, and lets lists and codes ignore the vectors' large shared mean.
    Its ids are row numbers below `size`.
    """

    def __init__(self, index: Any, size: int) -> None:
        faiss = load_faiss()
        # The rotation and the lists are only pointers into the index, so it must be kept.
        self._index, self._size = index, size
        self._rotation, self._ivf = index.chain.at(0), faiss.downcast_index(index.index)
        # Threads share one query's lists. By default they would share only a batch's queries.
        self._ivf.parallel_mode = 1
        self._has_bits = isinstance(self._ivf, faiss.IndexIVFRaBitQ)

    def shortlists(
        self, queries: Matrix, k: int, tuning: Tuning, mask: RowFilter | None = None
    ) -> list[Ids]:
        """For each unit query, the rows that may be its top k, the likeliest first."""
        growth = max(1.0, k / TUNED_K)
        usual_probes = min(self._ivf.nlist, math.ceil(tuning.probes * growth**0.5))
        selector = None if mask is None else load_faiss().IDSelectorBitmap(mask.bitmap)
        shortlists = []
        for query in self._rotation.apply(queries)[:, None]:
            (distances,), (lists,) = self._ivf.quantizer.search(query, self._ivf.nlist)
            # A query unlike the stored vectors, such as a difference of two, is about equally far
            # from many lists, and its neighbours may be in any of them.
            probes = max(usual_probes, int(distances.searchsorted(distances[0] * tuning.reach)))
            effort = probes / usual_probes
            if mask is not None:
                probes, filter_effort = self._effort_under(mask, lists, probes)
                effort *= filter_effort
            length = math.ceil(tuning.shortlist * growth * min(effort, _MOST_EFFORT))
            if len(lists) == 1:
                # A single list is small, so a query that is far from it gets every row compared.
                length = self._size if distances[0] > _FAR * self._spread else 2 * length
            (rows,) = self._ivf.search(query, length, params=self._options(probes, selector))[1]
            shortlists.append(rows[rows >= 0])
        return shortlists

    def _options(self, probes: int, selector: Any) -> Any:
        faiss = load_faiss()
        if self._has_bits:
            options = faiss.IVFRaBitQSearchParameters()
            options.qb, options.centered = _QUERY_BITS, True
        else:
            options = faiss.SearchParametersIVF()
        options.nprobe, options.sel = probes, selector
        return options

    def _effort_under(self, mask: RowFilter, lists: Ids, probes: int) -> tuple[int, float]:
        """How many of `lists` hold `effort` times as many matches as `probes` of them hold rows.

        The effort rises with the share of the nearest rows that the filter rejects.
        """
        matching = np.cumsum(mask.counts[lists])
        scanned = max(1, self._list_sizes[lists[:probes]].sum())
        effort = 1 + (_MOST_FILTER_EFFORT - 1) * (1 - matching[probes - 1] / scanned)
        needed = int(matching.searchsorted(scanned * effort)) + 1
        return min(len(lists), max(probes, needed)), effort

    def mask(self, rows: Ids) -> RowFilter:
        allowed = np.zeros(self._size, bool)
        allowed[rows] = True
        lists = self._list_of_row[rows]
        counts = np.bincount(lists[lists >= 0], minlength=self._ivf.nlist)
        return RowFilter(np.packbits(allowed, bitorder="little"), counts)

    def list_ranks(self, queries: Matrix, rows: Ids) -> tuple[Ids, Floats]:
        """For each query, how many lists are nearer than that of each of its `rows`.

        Also returns its squared distances to the lists, ascending, as multiples of the first.
        """
        rotated = self._rotation.apply(queries)
        distances, lists = self._ivf.quantizer.search(rotated, self._ivf.nlist)
        ranks = np.take_along_axis(np.argsort(lists, axis=1), self._list_of_row[rows], axis=1)
        return ranks, distances / distances[:, :1].clip(1e-9)

    @cached_property
    def _spread(self) -> float:
        """The mean squared distance of the first list's unit vectors from their centroid."""
        return 1 - float(np.square(self._ivf.quantizer.reconstruct(0)).sum())

    @cached_property
    def _list_sizes(self) -> Ids:
        return np.array([self._ivf.invlists.list_size(n) for n in range(self._ivf.nlist)])

    @cached_property
    def _list_of_row(self) -> NDArray[np.int16]:
        """-1 for a zero vector, which is in no list."""
        faiss = load_faiss()
        lists = np.full(self._size, -1, np.int16)
        for number, size in enumerate(self._list_sizes.tolist()):
            if size:
                lists[faiss.rev_swig_ptr(self._ivf.invlists.get_ids(number), size)] = number
        return lists


class StoredProber:
    """The prober of a segment on disk, opened at first need in the process that runs FAISS."""

    def __init__(self, segment: Segment) -> None:
        self.segment = segment

    def ask(self, question: Callable[[Prober], T]) -> T | None:
        """None if the segment is damaged or gone. The question must be one that can be pickled."""
        if faiss_runs_apart():
            return search_process(os.getpid()).run(partial(_answer, self.segment, question))
        return self.answer_here(question)

    def opens(self) -> bool:
        return bool(self.ask(bool))

    def answer_here(self, question: Callable[[Prober], T]) -> T | None:
        return None if self._prober is None else question(self._prober)

    @cached_property
    def _prober(self) -> Prober | None:
        index = self.segment.open()
        return None if index is None else Prober(index, sum(self.segment.sizes))


_kept_open = lru_cache(_SEGMENTS_KEPT_OPEN)(StoredProber)


def _answer(segment: Segment, question: Callable[[Prober], T], _: Advance) -> T | None:
    return _kept_open(segment).answer_here(question)
