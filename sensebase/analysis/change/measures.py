"""Three distances between the groups of one word's uses.

With more than two groups, a distance is the mean over all pairs of groups. Every function takes
`labellings`, each use's group in each of many shuffles, so that one matrix product serves them all.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from sensebase.schema.arrays import Floats, Ids, Matrix

Distance = Callable[[Ids], Floats]

# With more groups the weights of their means are nearly all 0, and a sparse product is quicker.
DENSE_GROUPS = 8


def distances(vectors: Matrix, senses: Ids) -> dict[str, Distance]:
    """Each measure as a function of `labellings`. A use whose sense is -1 is not in `jsd`."""
    from scipy.linalg.lapack import dpstrf

    points = vectors.astype(np.float64)
    if len(points) < points.shape[1]:
        # The Cholesky factor of their products has the same lengths and angles in fewer dimensions.
        factor, order, rank, _ = dpstrf(points @ points.T)
        points = np.triu(factor[: max(rank, 1)]).T[np.argsort(order)]
    indicators = senses[:, None] == np.unique(senses[senses >= 0])
    return {
        "apd": partial(apd, _unit(points)),
        "prt": partial(prt, points),
        "jsd": partial(jsd, indicators.astype(np.float64)),
    }


def apd(units: Floats, labellings: Ids) -> Floats:
    """The average cosine distance between a use of one group and a use of another."""
    return 1 - _mean_product(_group_means(units, labellings))


def prt(points: Floats, labellings: Ids) -> Floats:
    """The cosine distance between the groups' mean vectors, their prototypes."""
    return np.maximum(1 - _mean_product(_unit(_group_means(points, labellings))), 0)


def jsd(indicators: Floats, labellings: Ids) -> Floats:
    """The Jensen-Shannon divergence of the groups' sense shares, in bits: from 0 to 1."""
    shares = _group_means(indicators, labellings)
    shares /= shares.sum(axis=2, keepdims=True)
    groups, entropies = shares.shape[1], _entropy(shares)
    mixed = sum(
        _entropy((shares[:, [group]] + shares[:, group + 1 :]) / 2).sum(axis=1)
        for group in range(groups - 1)
    )
    pairs = groups * (groups - 1) / 2
    divergence: Floats = np.maximum(mixed / pairs - entropies.mean(axis=1), 0)
    return divergence


def _group_means(points: Floats, labellings: Ids) -> Floats:
    """(labellings, groups, dimension)."""
    from scipy.sparse import csr_array

    (count, uses), groups = labellings.shape, int(labellings.max()) + 1
    rows = (labellings + groups * np.arange(count)[:, None]).ravel()
    places, sizes = (rows, np.tile(np.arange(uses), count)), np.bincount(rows)
    weights: Any
    if groups > DENSE_GROUPS:
        weights = csr_array((1 / sizes[rows], places))
    else:
        weights = np.zeros((count * groups, uses))
        weights[places] = 1 / sizes[rows]
    means: Floats = (weights @ points).reshape(count, groups, -1)
    return means


def _mean_product(means: Floats) -> Floats:
    """The mean dot product over pairs of different groups, from |Σm|² = Σ|m|² + Σ m·m′."""
    groups = means.shape[1]
    total = (means.sum(axis=1) ** 2).sum(axis=1) - np.einsum("lgd,lgd->l", means, means)
    mean: Floats = total / (groups * (groups - 1))
    return mean


def _unit(points: Floats) -> Floats:
    lengths = np.linalg.norm(points, axis=-1, keepdims=True)
    units: Floats = points / np.where(lengths, lengths, 1)
    return units


def _entropy(shares: Floats) -> Floats:
    bits: Floats = -(shares * np.log2(np.where(shares, shares, 1))).sum(axis=-1)
    return bits
