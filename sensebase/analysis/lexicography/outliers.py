"""Groups of uses that are like each other, and like no known sense.

One odd use proves little, since a vector also follows its sentence. So each branch of the uses'
average-linkage tree is judged whole, by a logistic model of the share of it that no sense fits.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sensebase.analysis.transforms import Transform
from sensebase.schema.arrays import Floats, Ids, Matrix, unit_rows

Mask = NDArray[np.bool_]

# With d the distance from a branch to its nearest sense, the logarithms of:
EVIDENCE = (
    "gap",  # d, over the distance between the branch's own uses
    "rivals",  # d, over that of the uses that fit this sense best
    "apart",  # the distance to those uses, over that between the branch's own
    "closest",  # the distance to the nearest single known use, over d
    "centre",  # the distance between its mean and the nearest sense's mean, over d
    "senses",  # how many are known
    "tightness",  # the distance between its own uses, over that between any two
    "size",
    "distance",  # d itself, which means the same for every word only in a sense space
)
_NEAREST, _CLAIMED = 3, 5
_LARGE_SHARE = 0.3
# Repeated sentences are at no distance from each other, and that is no evidence.
_LEAST_DISTANCE = 0.02

# Fitted by benchmarks/lexicography.py on its development words. The last weight is the intercept.
# Raw vectors all point one way, so weights fitted on them find outliers everywhere once centred.
WEIGHTS: Mapping[str, Sequence[float]] = {
    "senses": (3.43, -0.44, -1.05, 3.04, 2.24, -0.64, 2.64, 0.47, 1.07, 3.17),
    "centred": (4.62, -0.45, -0.94, 3.53, 1.74, -0.63, 3.75, 0.38, 0.0, 1.71),
    "raw": (3.62, -0.76, -0.45, 3.85, 2.35, -0.54, 3.69, 0.48, 0.0, 2.57),
}

# Under a definition map, a cosine means much the same for every word. With the definition that
# fits a branch best:
DEFINITION_EVIDENCE = (
    "fit",  # the mean cosine of the branch's uses to it
    "centre",  # the cosine of the branch's mean to it
    "bare",  # the cosine of that mean to the bare lemma, which stands for its commonest sense
    "rivals",  # the cosine to it of the word's uses that fit it best
    "others",  # the cosine of that mean to the word's definitions, on average
    "senses",  # the logarithm of how many are defined
)
# Fitted by benchmarks/hidden_senses.py. The last weight is the intercept.
DEFINITION_WEIGHTS = (1.89, -7.06, 3.63, 0.98, -1.51, -0.56, 1.51)


def kind_of(transform: Transform) -> str:
    """Which of the `WEIGHTS` suit the vectors that it gives."""
    if transform.senses is not None:
        return "senses"
    return "raw" if transform.mean is None else "centred"


@dataclass(frozen=True, eq=False)
class KnownSense:
    """A sense, by the unit vectors of its uses, or of its headword in its gloss and examples."""

    name: str
    units: Matrix
    is_gloss: bool = False


class OutlierGroup(NamedTuple):
    """`rows` are places among the uses, and `nearest` is the sense that comes closest."""

    rows: Ids
    score: float
    nearest: str


def with_claimed_uses(units: Matrix, senses: Sequence[KnownSense]) -> tuple[list[KnownSense], Ids]:
    """Senses that are all known by uses, and the rows that none of them has claimed.

    A gloss is too unlike running text for its distance to say much, but it can tell which uses are
    nearest to it. It claims a few of those that no other sense fits better.
    """
    centres = unit_rows(np.array([sense.units.mean(axis=0) for sense in senses]))
    cosines = units @ centres.T
    owners, free = (cosines - cosines.mean(axis=0)).argmax(axis=1), np.ones(len(units), bool)
    known = list(senses)
    for place, sense in enumerate(senses):
        if sense.is_gloss:
            owned = np.flatnonzero(owners == place)
            claimed = owned[np.argsort(-cosines[owned, place], kind="stable")[:_CLAIMED]]
            known[place] = KnownSense(sense.name, np.vstack([units[claimed], sense.units]))
            free[claimed] = False
    return known, np.flatnonzero(free)


def branches(units: Matrix, least: int) -> Mask:
    """(branches, uses): those of the average-linkage tree that have `least` uses, root included."""
    from scipy.cluster.hierarchy import linkage

    count = len(units)
    if count < least:
        return np.zeros((0, count), bool)
    distances = (1 - (units @ units.T)[np.triu_indices(count, 1)].astype(np.float64)).clip(0)
    nodes = np.eye(2 * count - 1, count, dtype=bool)
    for node, (left, right) in enumerate(linkage(distances, "average")[:, :2].astype(int), count):
        nodes[node] = nodes[left] | nodes[right]
    large: Mask = nodes[nodes.sum(axis=1) >= least]
    return large


def large_branches(units: Matrix, least: int) -> Mask:
    """For smaller ones, the fit of a definition tells a missing sense no better than chance."""
    return branches(units, max(least, round(_LARGE_SHARE * len(units))))


def evidence(units: Matrix, parts: Mask, senses: Sequence[KnownSense]) -> tuple[Floats, Ids]:
    """(parts, EVIDENCE), and the place of each part's nearest sense."""
    cosines = [np.sort(units @ sense.units.T, axis=1)[:, -_NEAREST:] for sense in senses]
    misfits = 1 - np.column_stack([top.mean(axis=1, dtype=np.float64) for top in cosines])
    sizes = parts.sum(axis=1)
    means = (parts.astype(np.float32) @ units).astype(np.float64) / sizes[:, None]
    distances = parts @ misfits / sizes[:, None]
    nearest, places = distances.argmin(axis=1), np.arange(len(parts))
    fitting = np.argsort(misfits, axis=0, kind="stable")[:_NEAREST]
    rivals = np.take_along_axis(misfits, fitting, axis=0).mean(axis=0)[nearest]
    apart = 1 - (means @ units[fitting].mean(axis=0).T)[places, nearest]
    inner = (1 - np.einsum("ij,ij->i", means, means)) * sizes / (sizes - 1)
    overall = 1 - np.square(units.mean(axis=0)).sum()
    closest = parts @ (1 - np.max([top[:, -1] for top in cosines], axis=0)) / sizes
    centres = unit_rows(np.array([sense.units.mean(axis=0) for sense in senses]))
    centre = 1 - (unit_rows(means.astype(np.float32)) @ centres.T).max(axis=1)
    distance, inner, rivals, apart, closest, centre, overall = (
        np.log(np.maximum(values, 0) + _LEAST_DISTANCE)
        for values in (distances[places, nearest], inner, rivals, apart, closest, centre, overall)
    )
    inner = np.maximum(inner, distance - np.log(6))
    measured = {
        "gap": distance - inner,
        "rivals": distance - rivals,
        "apart": apart - inner,
        "closest": closest - distance,
        "centre": centre - distance,
        "senses": np.full(len(parts), np.log(len(senses))),
        "tightness": inner - overall,
        "size": np.log(sizes),
        "distance": distance,
    }
    return np.column_stack([measured[name] for name in EVIDENCE]), nearest


def outlier_groups(
    units: Matrix, senses: Sequence[KnownSense], *, kind: str, least: int, min_score: float
) -> list[OutlierGroup]:
    """Disjoint groups of the unit rows, the surest first. `senses` must not be empty."""
    senses, rows = with_claimed_uses(units, senses)
    parts = branches(units[rows], least)
    if not len(parts):
        return []
    features, nearest = evidence(units[rows], parts, senses)
    *weights, intercept = WEIGHTS[kind]
    names = [senses[place].name for place in nearest]
    return _chosen(parts, features @ weights + intercept, names, rows, min_score)


def definition_evidence(
    mapped: Matrix, parts: Mask, definitions: Matrix, lemma: Matrix
) -> tuple[Floats, Ids]:
    """(parts, DEFINITION_EVIDENCE), and the place of each part's nearest definition."""
    means = parts.astype(np.float32) @ mapped / parts.sum(axis=1, keepdims=True, dtype=np.float32)
    fits, centres = means @ definitions.T, unit_rows(means)
    nearest = fits.argmax(axis=1)
    measured = {
        "fit": fits.max(axis=1),
        "centre": (centres @ definitions.T).max(axis=1),
        "bare": centres @ lemma,
        "rivals": np.sort(mapped @ definitions.T, axis=0)[-_NEAREST:].mean(axis=0)[nearest],
        "others": (centres @ definitions.T).mean(axis=1),
        "senses": np.full(len(parts), np.log(len(definitions))),
    }
    return np.column_stack([measured[name] for name in DEFINITION_EVIDENCE]), nearest


class Defined(NamedTuple):
    """A word's senses under a definition map: their names, their definitions and the bare lemma."""

    names: Sequence[str]
    definitions: Matrix
    lemma: Matrix


def undefined_groups(
    units: Matrix, mapped: Matrix, word: Defined, *, least: int, min_score: float
) -> list[OutlierGroup]:
    """The large groups that fit no definition, which `outlier_groups` would let a gloss claim."""
    parts = large_branches(units, least)
    if not len(parts):
        return []
    features, nearest = definition_evidence(mapped, parts, word.definitions, word.lemma)
    *weights, intercept = DEFINITION_WEIGHTS
    names = [word.names[place] for place in nearest]
    return _chosen(parts, features @ weights + intercept, names, np.arange(len(units)), min_score)


def _chosen(
    parts: Mask, log_odds: Floats, nearest: Sequence[str], rows: Ids, min_score: float
) -> list[OutlierGroup]:
    """The disjoint branches that hold most unexplained uses, the surest first."""
    scores = (1 + np.tanh(log_odds / 2)) / 2
    # What is explained in a smaller branch is explained in each that holds it.
    sizes, inside = parts.sum(axis=1), parts.astype(np.float32)
    explained = (inside @ inside.T == sizes) * sizes * (1 - scores)
    scores = 1 - explained.max(axis=1) / sizes
    groups, gains = [], (scores - min_score) * sizes
    while gains.max() > 0:
        best = int(gains.argmax())
        groups.append(OutlierGroup(rows[parts[best]], float(scores[best]), nearest[best]))
        gains[parts[:, parts[best]].any(axis=1)] = 0
    return sorted(groups, key=lambda group: -group.score)
