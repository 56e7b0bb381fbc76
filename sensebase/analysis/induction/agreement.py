"""How well a word's clusters agree with its senses. All comes from one contingency table."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sensebase.schema.arrays import Ids


class Agreement(NamedTuple):
    """
    Attributes:
        accuracy: percent of uses that are right under the best one-to-one matching.
        purity: percent of uses that have the commonest sense of their cluster.
        ari: the adjusted Rand index, 0 by chance and 1 at best.
        v_measure: the harmonic mean of homogeneity and completeness, from 0 to 1.
        clusters, senses: how many there are of each.
    """

    accuracy: float
    purity: float
    ari: float
    v_measure: float
    clusters: float
    senses: float


def agreement(senses: Ids, clusters: Ids) -> Agreement:
    """Both arrays are (uses,). scikit-learn's scores are the same, but cost more than k-means."""
    from scipy.optimize import linear_sum_assignment

    rows, columns = (np.unique(codes, return_inverse=True)[1] for codes in (senses, clusters))
    counts = np.zeros((rows.max() + 1, columns.max() + 1), np.int64)
    np.add.at(counts, (rows, columns), 1)
    matched = counts[linear_sum_assignment(counts, maximize=True)].sum()
    return Agreement(
        accuracy=float(100 * matched / len(senses)),
        purity=float(100 * counts.max(axis=0).sum() / len(senses)),
        ari=_adjusted_rand(counts),
        v_measure=_v_measure(counts),
        clusters=counts.shape[1],
        senses=counts.shape[0],
    )


def _adjusted_rand(counts: Ids) -> float:
    both, same_sense, same_cluster, pairs = (
        int(np.sum(sizes * (sizes - 1) // 2))
        for sizes in (counts, counts.sum(axis=1), counts.sum(axis=0), counts.sum())
    )
    if both == same_sense == same_cluster:
        return 1.0
    expected = same_sense * same_cluster / pairs
    return (both - expected) / ((same_sense + same_cluster) / 2 - expected)


def _v_measure(counts: Ids) -> float:
    apart = _entropy(counts.sum(axis=0)) + _entropy(counts.sum(axis=1))
    return max(0.0, 2 * (apart - _entropy(counts)) / apart) if apart else 1.0


def _entropy(counts: NDArray[np.int64]) -> float:
    shares = counts[counts > 0] / counts.sum()
    return float(-shares @ np.log(shares))
