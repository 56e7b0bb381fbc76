"""Building one segment: train on a sample, add every row, tune the search and measure it."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from sensebase.progress import Advance
from sensebase.schema.arrays import Ids, Mask, Matrix, Reals, batched, codes, unit_rows
from sensebase.store.index.exact import directions, top_products
from sensebase.store.index.faiss import load_faiss, train
from sensebase.store.index.groups import FileGroup
from sensebase.store.index.probing import TUNED_K, Prober
from sensebase.store.index.segments import Tuning, write_segment

FEWEST_CLUSTERED = 10_000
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


def build_segment(group: FileGroup, advance: Advance) -> None:
    """`advance` is called with each number of rows added."""
    random, is_held_out = np.random.default_rng(0), _held_out(group)
    known, held_out = np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)
    kind = _kind(group)
    index = _trained(kind, group, known, random)

    def add(rows: Ids) -> Iterator[tuple[Ids, Matrix]]:
        """Passes the vectors on, so that they are read only once."""
        for part in batched(rows, _ADDED_AT_ONCE):
            directed, units = directions(part, group.read(part)[1])
            index.add_with_ids(units, directed)
            advance(len(part))
            yield directed, units

    queries = _queries(group, held_out, random)
    true_scores, true_rows = top_products(queries, add(known), TUNED_K, group.vectors.device)
    tuning, recall = Tuning(_MOST_LISTS, _SHORTLISTS[-1]), None
    if len(queries) > 1 and true_rows.shape[1] == TUNED_K:
        prober = Prober(index, group.size)
        cut = len(queries) * _TUNING_QUERIES // (_TUNING_QUERIES + _MEASURING_QUERIES)
        tuning = _tuned(prober, group, queries[:cut], true_rows[:cut])
        recall = _recall(prober, group, tuning, queries[cut:], true_scores[cut:])
    for _ in add(held_out):
        pass
    write_segment(group, index, kind, tuning, recall)


def _kind(group: FileGroup) -> str:
    """A FAISS factory string. A small segment is one list, which a search scans whole."""
    lists = min(_MOST_LISTS, round(2 * math.sqrt(group.size)))
    code = "RaBitQ" if group.vectors.dimension >= _NARROWEST_FOR_BITS else "SQ8"
    return f"IVF{lists if group.size >= FEWEST_CLUSTERED else 1},{code}"


def _held_out(group: FileGroup) -> Mask:
    """Stretches of running text, whose words serve as queries before they are added.

    A stored word's neighbours are often in its own passage, and easier to find than a new word's.
    """
    ids = np.concatenate([group.vectors.mapped(file).ids for file in group.files])
    place = np.empty(len(ids))
    place[np.argsort(ids)] = (np.arange(len(ids)) + 0.5) * _HELD_OUT_STRETCHES / len(ids) % 1
    return (abs(place - 0.5) < _HELD_OUT_SHARE / 2) & (len(ids) > 2 * TUNED_K)


def _queries(group: FileGroup, rows: Ids, random: np.random.Generator) -> Matrix:
    """Unit vectors in random order. People ask about words, far more than about commas and "the".

    Those are a text's commonest tokens and its easiest, so a form's uses are weighted down.
    """
    weights: Reals = np.ones(len(rows))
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
        FEWEST_CLUSTERED, _TRAINING_ROWS_PER_LIST * ivf.nlist
    )
    train(index, _units(group, np.sort(random.permutation(rows)[:count])), group.vectors.device)
    return index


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


def _recall(
    prober: Prober, group: FileGroup, tuning: Tuning, queries: Matrix, true_scores: Matrix
) -> float:
    # Where too few rows come up, a search is done again exactly.
    shares = np.ones(len(queries))
    for number, rows in enumerate(prober.shortlists(queries, TUNED_K, tuning)):
        if len(rows) >= TUNED_K:
            scores, _ = group.nearest(queries[number, None], np.sort(rows), TUNED_K)
            shares[number] = np.mean(scores >= true_scores[number, -1] - _TIE)
    return float(shares.mean())
