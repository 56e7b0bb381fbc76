"""A partition of a word's uses: an array that gives each use its cluster, counted from 0."""

from __future__ import annotations

import numpy as np

from sensebase.schema.arrays import Ids, Matrix
from sensebase.store.search import unit_rows


def by_size(clusters: Ids) -> Ids:
    """Renumbered without gaps, the largest cluster first. Ties go by the first member."""
    _, firsts, members, sizes = np.unique(
        clusters, return_index=True, return_inverse=True, return_counts=True
    )
    return np.argsort(np.lexsort((firsts, -sizes)))[members]


def cluster_sums(points: Matrix, clusters: Ids, count: int) -> Matrix:
    """The sum of each cluster's rows: (count, dimension)."""
    sums: Matrix = (clusters == np.arange(count)[:, None]).astype(points.dtype) @ points
    return sums


def directions(units: Matrix, clusters: Ids) -> Matrix:
    """Each cluster's mean at length 1: (clusters, dimension)."""
    return unit_rows(cluster_sums(units, clusters, int(clusters.max()) + 1))


def typicality(units: Matrix, clusters: Ids) -> Matrix:
    """The cosine of each use to the mean of its own cluster: (uses,)."""
    cosines: Matrix = np.einsum("ij,ij->i", units, directions(units, clusters)[clusters])
    return cosines.clip(-1, 1)


def sample_rows(count: int, most: int, random: np.random.Generator) -> Ids:
    """All rows, or a random `most` of them, ascending."""
    return np.arange(count) if count <= most else np.sort(random.choice(count, most, replace=False))


def extend(units: Matrix, sample: Ids, clusters: Ids) -> Ids:
    """From the clusters of a sample to those of all uses: the rest join the nearest by cosine."""
    if len(sample) == len(units):
        return clusters
    nearest: Ids = (units @ directions(units[sample], clusters).T).argmax(axis=1)
    nearest[sample] = clusters
    return nearest
