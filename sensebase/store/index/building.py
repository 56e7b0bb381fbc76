"""Building one segment: train on a sample, add every row, tune the search and measure it.

A small addition joins a segment, since each further one adds to the time of every search.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sensebase.progress import Advance
from sensebase.schema.arrays import Floats, Ids, Matrix, codes, unit_rows
from sensebase.store.index.exact import top_cosines
from sensebase.store.index.faiss import load_faiss, train
from sensebase.store.index.groups import FileGroup
from sensebase.store.index.probing import TUNED_K, Prober
from sensebase.store.index.segments import Segment, Tuning, write_segment

_FEWEST_CLUSTERED = 10_000
# More lists would make building grow faster than the data.
_MOST_LISTS = 1280
_TRAINING_ROWS_PER_LIST, _TRAINING_ROUNDS = 40, 8
# RaBitQ keeps one bit for each dimension, which is too little for narrower vectors.
_NARROWEST_FOR_BITS = 128
_ADDED_AT_ONCE = 8192

_HELD_OUT_STRETCHES, _HELD_OUT_SHARE = 20, 0.1
_TUNING_QUERIES, _MEASURING_QUERIES = 500, 300
# The shares of true neighbours that the probed lists hold, and then that the shortlist keeps.
_IN_LISTS, _IN_SHORTLIST = 0.985, 0.995
_SHORTLISTS = (20, 30, 40, 60, 80, 120, 160, 240, 320, 640)
# This share of the held-out words count as unlike the lists, and get more probes. A longer reach
# than this found no more neighbours of function words or of differences.
_UNLIKE_SHARE, _LONGEST_REACH = 0.33, 1.5
_TIE = 1e-6
# Rows may join a segment if it finds this share of their neighbours, at one of these efforts.
_JOINING_RECALL, _JOINING_EFFORTS = 0.975, (1, 1.25)


def kind_for(rows: int, dimension: int) -> str:
    """A FAISS factory string. A small segment is one list, which a search scans whole."""
    lists = 1 if rows < _FEWEST_CLUSTERED else min(_MOST_LISTS, round(2 * math.sqrt(rows)))
    return f"IVF{lists},{'RaBitQ' if dimension >= _NARROWEST_FOR_BITS else 'SQ8'}"


def is_clustered(segment: Segment) -> bool:
    return _lists(segment.kind) > 1


def has_enough_lists(segment: Segment, rows: int) -> bool:
    """Whether it has nearly as many lists as a new segment of so many rows would get."""
    return _lists(kind_for(rows, 1)) <= 1.25 * _lists(segment.kind)


def _lists(kind: str) -> int:
    return int(kind.partition(",")[0].removeprefix("IVF"))


def build_segment(group: FileGroup, advance: Advance) -> Segment:
    """`advance` is called with each number of rows added."""
    random, kind = np.random.default_rng(0), kind_for(group.size, group.vectors.dimension)
    is_held_out = _held_out(group)
    training, held_out = np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)
    index = _trained(kind, group, training, random)

    queries = _queries(group, held_out, random)
    true_scores, true_rows = top_cosines(
        queries, _adding(index, group, training, advance), TUNED_K, group.vectors.device
    )
    tuning, recall = Tuning(_MOST_LISTS, _SHORTLISTS[-1]), None
    if len(queries) > 1 and true_rows.shape[1] == TUNED_K:
        prober = Prober(index, group.size)
        cut = len(queries) * _TUNING_QUERIES // (_TUNING_QUERIES + _MEASURING_QUERIES)
        tuning = _tuned(prober, group, queries[:cut], true_rows[:cut])
        recall = float(_recalls(prober, group, tuning, queries[cut:], true_scores[cut:]).mean())
    _add(index, group, held_out, advance)
    return write_segment(group, index, kind, tuning, recall)


def extend_segment(
    segment: Segment, host: FileGroup, added: FileGroup, advance: Advance
) -> Segment | None:
    """A copy of a segment with more rows in its lists, or None if the lists do not suit them."""
    if (mapped := segment.open()) is None:
        return None
    index = load_faiss().deserialize_index(mapped.referenced_objects[0])
    group, is_held_out = FileGroup.of(host.vectors, [*host.files, *added.files]), _held_out(added)
    known = host.size + np.flatnonzero(~is_held_out)
    held_out = host.size + np.flatnonzero(is_held_out)
    queries = _queries(added, held_out - host.size, np.random.default_rng(0))[:_MEASURING_QUERIES]
    _add(index, group, known)
    tuning, recall = segment.tuning, segment.recall
    if len(queries):
        true_scores, _ = group.nearest(queries, np.append(np.arange(host.size), known), TUNED_K)
        prober = Prober(index, group.size)
        for effort in _JOINING_EFFORTS:
            tuning = replace(
                segment.tuning,
                probes=math.ceil(effort * segment.tuning.probes),
                shortlist=math.ceil(effort * segment.tuning.shortlist),
            )
            shares = _recalls(prober, group, tuning, queries, true_scores)
            # A few unlucky queries should not slow every later search.
            if shares.mean() + shares.std() / math.sqrt(len(shares)) >= _JOINING_RECALL:
                break
        else:
            return None
        recall = recall and float(recall * host.size + shares.mean() * added.size) / group.size
    _add(index, group, held_out)
    advance(added.size)
    return write_segment(group, index, segment.kind, tuning, recall)


def _held_out(group: FileGroup) -> NDArray[np.bool_]:
    """Stretches of running text, whose words serve as queries before they are added.

    A stored word's neighbours are often in its own passage, and easier to find than a new word's.
    """
    ids = np.concatenate([group.vectors.mapped(file).ids for file in group.files])
    place = (np.argsort(np.argsort(ids)) + 0.5) * _HELD_OUT_STRETCHES / len(ids) % 1
    return (abs(place - 0.5) < _HELD_OUT_SHARE / 2) & (len(ids) > 2 * TUNED_K)


def _queries(group: FileGroup, rows: Ids, random: np.random.Generator) -> Matrix:
    """Unit vectors in random order. People ask about words, far more than about commas and "the".

    Those are a text's commonest tokens and its easiest, so a form's uses are weighted down.
    """
    weights: NDArray[np.floating] = np.ones(len(rows))
    if group.vectors.space.pooling is None:
        forms = codes(group.column("form").take(rows))
        weights = np.bincount(forms)[forms] ** -0.5
    count = min(len(rows), _TUNING_QUERIES + _MEASURING_QUERIES)
    chosen = rows[np.argsort(random.exponential(size=len(rows)) / weights)[:count]]
    queries = _units(group, np.sort(chosen))
    return random.permutation(queries[queries.any(axis=1)])


def _units(group: FileGroup, rows: Ids) -> Matrix:
    nothing = np.empty((0, group.vectors.dimension), np.float32)
    return np.concatenate([nothing, *(unit_rows(batch) for _, batch in group.batches(rows))])


def _trained(kind: str, group: FileGroup, rows: Ids, random: np.random.Generator) -> Any:
    faiss = load_faiss()
    # The rotation spreads the few outsize dimensions that transformers have over all the bits.
    dimension = group.vectors.dimension
    index = faiss.index_factory(dimension, f"RR{dimension},{kind}")
    ivf = faiss.extract_index_ivf(index)
    ivf.cp.niter, ivf.cp.min_points_per_centroid = _TRAINING_ROUNDS, 1
    ivf.cp.max_points_per_centroid = count = max(
        _FEWEST_CLUSTERED, _TRAINING_ROWS_PER_LIST * ivf.nlist
    )
    train(index, _units(group, np.sort(random.permutation(rows)[:count])), group.vectors.device)
    return index


def _add(index: Any, group: FileGroup, rows: Ids, advance: Advance = lambda _: None) -> None:
    for _ in _adding(index, group, rows, advance):
        pass


def _adding(
    index: Any, group: FileGroup, rows: Ids, advance: Advance
) -> Iterator[tuple[Ids, Matrix]]:
    """Add rows to the index, and pass them on."""
    for start in range(0, len(rows), _ADDED_AT_ONCE):
        part = rows[start : start + _ADDED_AT_ONCE]
        units = _units(group, part)
        directed = units.any(axis=1)
        index.add_with_ids(units[directed], part[directed])
        advance(len(part))
        yield part, units


def _tuned(prober: Prober, group: FileGroup, queries: Matrix, true_rows: Ids) -> Tuning:
    ranks, distances = prober.list_ranks(queries, true_rows)
    probes = int(np.quantile(ranks, _IN_LISTS, method="higher")) + 1
    reach = min(_LONGEST_REACH, float(np.quantile(distances[:, probes - 1], _UNLIKE_SHARE)))
    shortlists = prober.shortlists(queries, TUNED_K, Tuning(probes, _SHORTLISTS[-1], reach=1))
    # Neighbours are compared by score, not by row, because a store may hold equal vectors.
    positions = []
    for query, rows in zip(queries, shortlists, strict=True):
        if len(order := np.argsort(rows[: _SHORTLISTS[-1]])):
            scores = unit_rows(group.read(rows[order])[1]) @ query
            good = order[scores >= np.sort(scores)[-TUNED_K:][0] - _TIE]
            positions += np.sort(good)[:TUNED_K].tolist()
    needed = np.quantile(positions or [0], _IN_SHORTLIST, method="higher") + 1
    return Tuning(probes, next(length for length in _SHORTLISTS if length >= needed), reach)


def _recalls(
    prober: Prober, group: FileGroup, tuning: Tuning, queries: Matrix, true_scores: Matrix
) -> Floats:
    # Where too few rows come up, a search is done again exactly.
    shares = np.ones(len(queries))
    for number, rows in enumerate(prober.shortlists(queries, TUNED_K, tuning)):
        if len(rows) >= TUNED_K:
            scores, _ = group.nearest(queries[number, None], np.sort(rows), TUNED_K)
            shares[number] = np.mean(scores >= true_scores[number, -1] - _TIE)
    return shares
