"""Cosine k-means (Lloyd 1982) from one k-means++ start (Arthur and Vassilvitskii 2007)."""

from __future__ import annotations

import numpy as np

from sensebase.analysis.induction.partitions import cluster_sums
from sensebase.schema.arrays import Ids, Matrix
from sensebase.store.search import unit_rows

_MOST_ROUNDS = 300
# Below this, a cosine distance in float32 is rounding.
_SAME = 1e-6


def kmeans(units: Matrix, k: int, random: np.random.Generator) -> Ids:
    """The cluster of each unit row. There are fewer than k if fewer than k rows differ."""
    return lloyd(units, units[plus_plus(units, k, random)])


def plus_plus(units: Matrix, k: int, random: np.random.Generator) -> list[int]:
    """The rows to start from, each drawn in proportion to its distance from those before it.

    Between unit vectors the cosine distance is half the squared Euclidean one, so it is the
    weight D² of k-means++ as it stands.
    """
    chosen = [int(random.integers(len(units)))]
    distances = np.ones(len(units)) * units.any(axis=1) * 2
    while len(chosen) < k:
        distances = np.minimum(distances, 1 - units @ units[chosen[-1]])
        distances[distances < _SAME] = distances[chosen] = 0
        if not distances.any():
            break
        chosen.append(int(random.choice(len(units), p=distances / distances.sum())))
    return chosen


def lloyd(units: Matrix, centres: Matrix) -> Ids:
    """Move each row to the nearest centre, and each centre to its rows' mean, until none moves."""
    clusters = np.full(len(units), -1)
    for _ in range(_MOST_ROUNDS):
        cosines = units @ centres.T
        nearest = cosines.argmax(axis=1)
        _fill_empty(nearest, cosines)
        if np.array_equal(nearest, clusters):
            break
        clusters = nearest
        centres = unit_rows(cluster_sums(units, clusters, len(centres)))
    return clusters


def _fill_empty(clusters: Ids, cosines: Matrix) -> None:
    """An emptied cluster takes the worst-placed row that another can spare."""
    count = cosines.shape[1]
    for empty in np.flatnonzero(np.bincount(clusters, minlength=count) == 0):
        spare = np.flatnonzero(np.bincount(clusters, minlength=count)[clusters] > 1)
        clusters[spare[cosines[spare, clusters[spare]].argmin()]] = empty
