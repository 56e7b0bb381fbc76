"""The ways to cluster a word's uses. Each gives every use its cluster, counted from 0.

Cosine k-means (Lloyd 1982) runs from one k-means++ start (Arthur and Vassilvitskii 2007).
Dominant sets (Pavan and Pelillo 2007) are found by replicator dynamics and peeled off in turn.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sensebase.analysis.induction.auto import (
    CUTS,
    SPLITS,
    Surface,
    auto,
    clear_splits,
    without_inflection,
)
from sensebase.analysis.induction.words import generator
from sensebase.analysis.transforms import Transform
from sensebase.errors import InputError, QueryError
from sensebase.messages import option
from sensebase.schema.arrays import Floats, Ids, Matrix, unit_rows

# auto and dominant sets compare every pair of uses, so they see a sample of a word that has more.
SAMPLE = 1000


@dataclass(frozen=True)
class Method:
    """Only kmeans reads `k`, by default a word's number of senses, and only auto `granularity`."""

    name: str = "auto"
    k: int | None = None
    granularity: str | None = None
    seed: int = 0

    @property
    def usual_transform(self) -> str:
        """The methods of the papers see raw vectors, as they did there."""
        return "auto" if self.name == "auto" else "none"

    def is_sampled(self, uses: int) -> bool:
        return self.name != "kmeans" and uses > SAMPLE

    def check_k(self, uses: pa.Table) -> None:
        """Refuse a number of clusters that one word cannot be given."""
        lemma = uses["lemma"][0].as_py()
        if self.name == "kmeans" and not self.k and not uses["sense"].drop_null():
            raise QueryError(
                f"The uses of {lemma!r} have no senses to count, so kmeans needs "
                f"{option('k', 'N')}. {option('method', 'auto')} finds the number itself."
            )
        if self.k and self.k > len(uses):
            raise QueryError(
                f"{option('k', self.k)} is more clusters than {lemma!r} has uses: {len(uses):,}."
            )

    def cluster(self, uses: pa.Table, units: Matrix, transform: Transform) -> Ids:
        """The cluster of each of one lemma's uses, the largest being 0.

        `uses` has the `USE_COLUMNS`. `units` are their vectors after `transform`, at length 1.
        """
        random = generator(self.seed, uses["lemma"][0].as_py())
        if self.name == "kmeans":
            return by_size(kmeans(units, self.k or len(uses["sense"].unique().drop_null()), random))
        rows = sample_rows(len(units), SAMPLE, random)
        sample, surface = units[rows], Surface.of(uses).take(rows)
        if self.name == "dominant-sets":
            clusters = dominant_sets(sample)
        elif transform.senses is None:
            clusters = clear_splits(sample, surface, SPLITS[self.granularity or "medium"])
        else:
            # A space learns to ignore the inflections of its labelled language, but of no other.
            if transform.senses.crossing is not None:
                sample = without_inflection(sample, surface.forms)
            clusters = auto(sample, surface, CUTS[self.granularity or "medium"])
        # The uses outside the sample join the nearest cluster.
        nearest = (units @ directions(units[rows], by_size(clusters)).T).argmax(axis=1)
        nearest[rows] = by_size(clusters)
        return by_size(nearest)


def chosen_methods(
    given: str | Sequence[str] | None, k: int | None, granularity: str | None = None, seed: int = 0
) -> list[Method]:
    """By default auto, or kmeans if there is a `k`."""
    default = "auto" if k is None else "kmeans"
    names = [given] if isinstance(given, str) else list(dict.fromkeys(given or [default]))
    if k is not None and "kmeans" not in names:
        raise InputError(f"{names[0]} finds the number of clusters. {option('k')} is for kmeans.")
    if granularity is not None and "auto" not in names:
        raise InputError(f"{option('granularity')} is for auto, and not for {names[0]}.")
    return [Method(name, k, granularity, seed) for name in names]


def sample_rows(count: int, most: int, random: np.random.Generator) -> Ids:
    """All rows, or a random `most` of them, ascending."""
    return np.arange(count) if count <= most else np.sort(random.choice(count, most, replace=False))


def by_size(clusters: Ids) -> Ids:
    """Renumbered without gaps, the largest cluster first. Ties go by the first member."""
    _, firsts, members, sizes = np.unique(
        clusters, return_index=True, return_inverse=True, return_counts=True
    )
    return np.argsort(np.lexsort((firsts, -sizes)))[members]


def directions(units: Matrix, clusters: Ids) -> Matrix:
    """Each cluster's mean at length 1: (clusters, dimension)."""
    members = clusters == np.arange(clusters.max() + 1)[:, None]
    return unit_rows(members.astype(units.dtype) @ units)


def typicality(units: Matrix, clusters: Ids) -> Matrix:
    """The cosine of each use to the mean of its own cluster: (uses,)."""
    cosines: Matrix = np.einsum("ij,ij->i", units, directions(units, clusters)[clusters])
    return cosines.clip(-1, 1)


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
        centres = directions(units, clusters)
    return clusters


def _fill_empty(clusters: Ids, cosines: Matrix) -> None:
    """An emptied cluster takes the worst-placed row that another can spare."""
    count = cosines.shape[1]
    for empty in np.flatnonzero(np.bincount(clusters, minlength=count) == 0):
        spare = np.flatnonzero(np.bincount(clusters, minlength=count)[clusters] > 1)
        clusters[spare[cosines[spare, clusters[spare]].argmin()]] = empty


# The dynamics stop when a step moves the shares by less than this, in Euclidean length.
TOLERANCE = 1e-6
# A use whose share is then above this belongs to the set.
CUTOFF = 1e-5
_MOST_STEPS = 100_000
# Testing for convergence costs more than a step, so it is done only this often.
_STEPS_A_TEST = 10
# A share this small cannot return before the dynamics stop. Dropping it shrinks the matrix.
_EXTINCT = 1e-30


def dominant_sets(units: Matrix) -> Ids:
    """The cluster of each unit row, numbered in the order that they were peeled off."""
    weights = cosine_weights(units)
    clusters = np.empty(len(units), np.int64)
    remaining, peeled = np.arange(len(units)), 0
    while weights.any():
        inside = replicate(weights) > CUTOFF
        clusters[remaining[inside]] = peeled
        remaining, weights = remaining[~inside], weights[np.ix_(~inside, ~inside)]
        peeled += 1
    # No edge joins the uses that remain, so each stands alone.
    clusters[remaining] = peeled + np.arange(len(remaining))
    return clusters


def cosine_weights(units: Matrix) -> Floats:
    """The graph: (uses, uses), with a zero diagonal. A negative cosine is no edge."""
    precise = units.astype(np.float64)
    weights: Floats = np.maximum(precise @ precise.T, 0)
    np.fill_diagonal(weights, 0)
    return weights


def replicate(weights: Floats) -> Floats:
    """Repeat x ← x ∘ Ax / xᵀAx from equal shares, towards a local maximum of xᵀAx: (uses,)."""
    result, alive = np.zeros(len(weights)), np.arange(len(weights))
    shares = np.full(len(weights), 1 / len(weights))
    for _ in range(_MOST_STEPS // _STEPS_A_TEST):
        for _ in range(_STEPS_A_TEST):
            before, payoffs = shares, weights.dot(shares)
            shares = before * payoffs
            shares /= before.dot(payoffs)
        step = shares - before
        if step.dot(step) < TOLERANCE**2:
            break
        if shares.min() < _EXTINCT:
            kept = shares >= _EXTINCT
            alive, shares, weights = alive[kept], shares[kept], weights[kept][:, kept]
    result[alive] = shares
    return result
