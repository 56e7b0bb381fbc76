"""Three distances between the groups of one word's uses, and their permutation test.

With more than two groups, a distance is the mean over all pairs of groups. Every function takes
`labellings`, each use's group in each of many shuffles, so that one matrix product serves them all.

Uses in one document resemble each other, so they are no independent evidence. A shuffle therefore
moves whole documents between the groups. A document that has uses in several groups stays where it
is, and its passages are shuffled among themselves: the runs of uses that are in one group.

That alone is unfair if one group's passages are much the shorter, as they are when a few scattered
sentences make a group. So the uses of such documents are shuffled too, and the larger p counts.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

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


# A p-value or q-value below this is a finding.
SIGNIFICANT = 0.05

# A distance so many standard deviations above the shuffles' mean counts in full in a ranking.
# Chosen on DWUG EN, whose words all lie beyond it, and on random splits of SemCor.
CLEAR_DEVIATIONS = 5

_BATCH_VALUES = 4_000_000
# Without a p-value, only the shuffles' mean and spread are wanted, which a fifth of them shows.
_FEWER_WITHOUT_A_TEST = 5
# A shuffle that repeats the real grouping must count as a tie, whatever the rounding.
_TIE = 1e-10


class Shuffler:
    """Deals one word's `units` out to the groups at random, each within its stratum.

    All the arrays are (uses,). The uses of a unit have one group and one stratum.
    """

    def __init__(self, groups: Ids, units: Ids, strata: Ids | None = None) -> None:
        _, first_uses, self._units = np.unique(units, return_index=True, return_inverse=True)
        self._unit_groups, self._group_count = groups[first_uses], int(groups.max()) + 1
        unit_strata = np.zeros_like(first_uses) if strata is None else strata[first_uses]
        self._strata = [np.flatnonzero(unit_strata == each) for each in np.unique(unit_strata)]

    def can_test(self) -> bool:
        """Whether there are enough ways to deal for any result to be significant.

        Three documents against three can be dealt in 20 ways. Each has a mirror image at the same
        distance, so p is never below 0.1.
        """
        sizes = np.array(
            [np.bincount(self._unit_groups[s], minlength=self._group_count) for s in self._strata]
        )
        _, interchangeable = np.unique(sizes, axis=1, return_counts=True)
        log_ways = _log_factorials(sizes.sum(axis=1)) - _log_factorials(sizes)
        return _log_factorials(interchangeable) - log_ways < math.log(SIGNIFICANT) - _TIE

    def distances(self, distance: Distance, count: int, random: np.random.Generator) -> Floats:
        """The distance after each of `count` shuffles."""
        groups, results = self._group_count, []
        values_each = max(min(groups, DENSE_GROUPS) * len(self._units), 1000 * groups)
        batch = max(1, _BATCH_VALUES // values_each)
        for start in range(0, count, batch):
            dealt = np.tile(self._unit_groups, (min(batch, count - start), 1))
            for units in self._strata:
                dealt[:, units] = random.permuted(dealt[:, units], axis=1)
            results.append(distance(dealt[:, self._units]))
        return np.concatenate(results)


def document_shufflers(groups: Ids, documents: Ids) -> list[Shuffler]:
    """One that deals passages and, if any document has several, one that deals their uses.

    Both arrays are (uses,), in the order of the text. An undivided document is one passage.
    """
    order = np.argsort(documents, kind="stable")
    opens = (np.diff(documents[order], prepend=-1) != 0) | (np.diff(groups[order], prepend=-1) != 0)
    passages = np.cumsum(opens)[np.argsort(order)]
    is_divided = np.bincount(documents[order], opens)[documents] > 1
    strata = np.where(is_divided, documents, -1)
    shufflers = [Shuffler(groups, passages, strata)]
    if is_divided.any():
        units = np.where(is_divided, -np.arange(len(groups)), passages)
        shufflers.append(Shuffler(groups, units, strata))
    return shufflers


class Test(NamedTuple):
    """
    Attributes:
        excess: the distance less its mean over the shuffles.
        p_value: (1 + shuffles at least as far apart) / (1 + shuffles), so it is never 0.
        weight: from 0, for a distance that chance explains, to 1 for one far beyond it.
    """

    excess: float
    p_value: float | None
    weight: float


def permutation_test(
    distance: Distance,
    groups: Ids,
    documents: Ids | None,
    permutations: int,
    random: np.random.Generator,
) -> Test:
    """Without `documents`, single uses are shuffled.

    They are also shuffled if the documents are too few for a test. That still shows how much of a
    distance comes from the word's being rare, but it gives no p-value.
    """
    single_uses = [Shuffler(groups, np.arange(len(groups)))]
    shufflers = single_uses if documents is None else document_shufflers(groups, documents)
    is_testable = all(shuffler.can_test() for shuffler in shufflers)
    observed = distance(groups[None])[0]

    def as_far(shuffled: Floats) -> int:
        return int(np.count_nonzero(shuffled >= observed - _TIE))

    chosen = shufflers if is_testable else single_uses
    count = permutations if is_testable else math.ceil(permutations / _FEWER_WITHOUT_A_TEST)
    shuffled = max((each.distances(distance, count, random) for each in chosen), key=as_far)
    excess = round(float(observed - shuffled.mean()), 12)
    deviations = excess / max(float(shuffled.std()), _TIE)
    return Test(
        excess=excess,
        p_value=(1 + as_far(shuffled)) / (1 + permutations) if is_testable else None,
        weight=float(np.clip(deviations / CLEAR_DEVIATIONS, 0, 1)) ** 2,
    )


def _log_factorials(counts: Ids) -> float:
    return sum(math.lgamma(count + 1) for count in counts.ravel().tolist())
