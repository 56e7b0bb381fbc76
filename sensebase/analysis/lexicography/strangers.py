"""Groups of uses that are like each other, and like no known sense.

One odd use proves little, since a vector also follows its sentence. So each branch of the uses'
average-linkage tree is judged whole, by a logistic model of the share of it that no sense fits.
"""

from __future__ import annotations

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
# Repeated sentences are at no distance from each other, and that is no evidence.
_LEAST_DISTANCE = 0.02

# Fitted by benchmarks/lexicography.py on its development words. The last weight is the intercept.
# Raw vectors all point one way, so weights fitted on them find strangers everywhere once centred.
WEIGHTS: Mapping[str, Sequence[float]] = {
    "senses": (3.43, -0.44, -1.05, 3.04, 2.24, -0.64, 2.64, 0.47, 1.07, 3.17),
    "centred": (4.62, -0.45, -0.94, 3.53, 1.74, -0.63, 3.75, 0.38, 0.0, 1.71),
    "raw": (3.62, -0.76, -0.45, 3.85, 2.35, -0.54, 3.69, 0.48, 0.0, 2.57),
}


def kind_of(transform: Transform) -> str:
    """Which of the `WEIGHTS` suit the vectors that it gives."""
    if transform.senses is not None:
        return "senses"
    return "raw" if transform.mean is None else "centred"


@dataclass(frozen=True, eq=False)
class Known:
    """A sense, by the unit vectors of its uses, or of its headword in its gloss and examples."""

    name: str
    units: Matrix
    is_gloss: bool = False


class Stranger(NamedTuple):
    """`rows` are places among the uses, and `nearest` is the sense that comes closest."""

    rows: Ids
    score: float
    nearest: str


def with_claimed_uses(units: Matrix, senses: Sequence[Known]) -> tuple[list[Known], Ids]:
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
            own = np.flatnonzero(owners == place)
            claimed = own[np.argsort(-cosines[own, place], kind="stable")[:_CLAIMED]]
            known[place] = Known(sense.name, np.vstack([units[claimed], sense.units]))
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


def evidence(units: Matrix, parts: Mask, senses: Sequence[Known]) -> tuple[Floats, Ids]:
    """(parts, EVIDENCE), and the place of each part's nearest sense."""
    cosines = [np.sort(units @ sense.units.T, axis=1)[:, -_NEAREST:] for sense in senses]
    misfits = 1 - np.column_stack([own.mean(axis=1, dtype=np.float64) for own in cosines])
    sizes = parts.sum(axis=1)
    means = (parts.astype(np.float32) @ units).astype(np.float64) / sizes[:, None]
    distances = parts @ misfits / sizes[:, None]
    nearest, places = distances.argmin(axis=1), np.arange(len(parts))
    fitting = np.argsort(misfits, axis=0, kind="stable")[:_NEAREST]
    rivals = np.take_along_axis(misfits, fitting, axis=0).mean(axis=0)[nearest]
    apart = 1 - (means @ units[fitting].mean(axis=0).T)[places, nearest]
    inner = (1 - np.einsum("ij,ij->i", means, means)) * sizes / (sizes - 1)
    overall = 1 - np.square(units.mean(axis=0)).sum()
    closest = parts @ (1 - np.max([own[:, -1] for own in cosines], axis=0)) / sizes
    centres = unit_rows(np.array([sense.units.mean(axis=0) for sense in senses]))
    centre = 1 - (unit_rows(means.astype(np.float32)) @ centres.T).max(axis=1)
    distance, inner, rivals, apart, closest, centre, overall = (
        np.log(np.maximum(values, 0) + _LEAST_DISTANCE)
        for values in (distances[places, nearest], inner, rivals, apart, closest, centre, overall)
    )
    inner = np.maximum(inner, distance - np.log(6))
    found = {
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
    return np.column_stack([found[name] for name in EVIDENCE]), nearest


def strangers(
    units: Matrix, senses: Sequence[Known], *, kind: str, least: int, min_score: float
) -> list[Stranger]:
    """Disjoint groups of the unit rows, the surest first. `senses` must not be empty."""
    senses, rows = with_claimed_uses(units, senses)
    parts = branches(units[rows], least)
    if not len(parts):
        return []
    features, nearest = evidence(units[rows], parts, senses)
    *weights, intercept = WEIGHTS[kind]
    scores = (1 + np.tanh((features @ weights + intercept) / 2)) / 2
    # What is explained in a smaller branch is explained in each that holds it.
    sizes, inside = parts.sum(axis=1), parts.astype(np.float32)
    explained = (inside @ inside.T == sizes) * sizes * (1 - scores)
    scores = 1 - explained.max(axis=1) / sizes
    found, gains = [], (scores - min_score) * sizes
    while gains.max() > 0:
        best = int(gains.argmax())
        found.append(Stranger(rows[parts[best]], float(scores[best]), senses[nearest[best]].name))
        gains[parts[:, parts[best]].any(axis=1)] = 0
    return sorted(found, key=lambda group: -group.score)
