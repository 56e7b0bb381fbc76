"""Three distances between the groups of one word's uses.

With more than two groups, a distance is the mean over all pairs of groups. Every function takes
`Members`, so that one matrix product gives the groups' means under many shufflings at once.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, get_args

import numpy as np

from sensebase.schema.arrays import Floats, Ids, Matrix
from sensebase.schema.choices import ChangeMeasure


class Members(NamedTuple):
    """`weights` is (labellings × groups, uses): 1/size where a use is in a group, and else 0."""

    weights: Any
    groups: int


Distance = Callable[[Members], Floats]

MEASURES = get_args(ChangeMeasure)

# With more groups the weights are nearly all 0, and a sparse product is quicker.
DENSE_GROUPS = 8


def distances(vectors: Matrix, senses: Ids) -> dict[str, Distance]:
    """Each measure as a function of `members`. A use whose sense is -1 is not in `jsd`."""
    points = vectors.astype(np.float64)
    if len(points) < points.shape[1]:
        # The same lengths and angles in fewer dimensions.
        points = np.asarray(np.linalg.qr(points.T, mode="r")).T.copy()
    indicators = senses[:, None] == np.unique(senses[senses >= 0])
    return {
        "apd": partial(apd, _unit(points)),
        "prt": partial(prt, points),
        "jsd": partial(jsd, indicators.astype(np.float64)),
    }


def apd(units: Floats, members: Members) -> Floats:
    """The average cosine distance between a use of one group and a use of another."""
    return 1 - _mean_product(_group_means(units, members))


def prt(points: Floats, members: Members) -> Floats:
    """The cosine distance between the groups' mean vectors, their prototypes."""
    return np.maximum(1 - _mean_product(_unit(_group_means(points, members))), 0)


def jsd(indicators: Floats, members: Members) -> Floats:
    """The Jensen-Shannon divergence of the groups' sense shares, in bits: from 0 to 1."""
    shares = _group_means(indicators, members)
    shares /= shares.sum(axis=2, keepdims=True)
    groups, entropies = shares.shape[1], _entropy(shares)
    mixed = sum(
        _entropy((shares[:, [group]] + shares[:, group + 1 :]) / 2).sum(axis=1)
        for group in range(groups - 1)
    )
    pairs = groups * (groups - 1) / 2
    divergence: Floats = np.maximum(mixed / pairs - entropies.mean(axis=1), 0)
    return divergence


def membership(labellings: Ids) -> Members:
    """From (labellings, uses), the group of each use counted from 0."""
    from scipy.sparse import csr_array

    (count, uses), groups = labellings.shape, int(labellings.max()) + 1
    rows = (labellings + groups * np.arange(count)[:, None]).ravel()
    places = rows, np.tile(np.arange(uses), count)
    weights = csr_array((1 / np.bincount(rows)[rows], places), (count * groups, uses))
    return Members(weights if groups > DENSE_GROUPS else weights.toarray(), groups)


def _group_means(points: Floats, members: Members) -> Floats:
    means: Floats = (members.weights @ points).reshape(-1, members.groups, points.shape[1])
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
