"""Groups of uses that are like each other, and like no known sense.

One odd use proves little, since a vector also follows its sentence. So each branch of the uses'
average-linkage tree is judged whole, by a logistic model of the share of it that no sense fits.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.special import expit

from sensebase.analysis.transforms import Transform
from sensebase.schema.arrays import Floats, Ids, Mask, Matrix, unit_rows

_NEAREST, _CLAIMED = 3, 5
# Repeated sentences are at no distance from each other, and that is no evidence.
_LEAST_DISTANCE = 0.02

# For the columns of `evidence`, and last the intercept. Fitted by benchmarks/lexicography.py.
# Raw vectors all point one way, so weights fitted on them find outliers everywhere once centred.
WEIGHTS: Mapping[str, Sequence[float]] = {
    "senses": (3.43, -0.44, -1.05, 3.04, 2.24, -0.64, 2.64, 0.47, 1.07, 3.17),
    "centred": (4.62, -0.45, -0.94, 3.53, 1.74, -0.63, 3.75, 0.38, 0.0, 1.71),
    "raw": (3.62, -0.76, -0.45, 3.85, 2.35, -0.54, 3.69, 0.48, 0.0, 2.57),
}

# The same for `definition_evidence`. Fitted by benchmarks/hidden_senses.py.
DEFINITION_WEIGHTS = (-4.16, -7.42, 3.76, 4.44, 2.7, 0.5, 0.17, -1.57, 0.4, -0.19, 1.1)
# In a fit, the cosine to the headword in a sense's gloss or example counts so much.
_HEADWORD_WEIGHT = 0.25
# Neighbours weigh by a logistic curve of their cosine.
_SLOPE, _MIDPOINT = 11, 0.55


def kind_of(transform: Transform) -> str:
    """Which of the `WEIGHTS` suit the vectors that it gives."""
    if transform.senses is not None:
        return "senses"
    return "raw" if transform.mean is None else "centred"


class KnownSense(NamedTuple):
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
    count = len(units)
    if count < least:
        return np.zeros((0, count), bool)
    distances = (1 - (units @ units.T)[np.triu_indices(count, 1)].astype(np.float64)).clip(0)
    nodes = np.eye(2 * count - 1, count, dtype=bool)
    for node, (left, right) in enumerate(linkage(distances, "average")[:, :2].astype(int), count):
        nodes[node] = nodes[left] | nodes[right]
    large: Mask = nodes[nodes.sum(axis=1) >= least]
    return large


def evidence(units: Matrix, parts: Mask, senses: Sequence[KnownSense]) -> tuple[Floats, Ids]:
    """A row of logarithms for each part, and the place of its nearest sense."""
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
    # With d the distance from a part to its nearest sense:
    measured = [
        distance - inner,  # d, over the distance between the part's own uses
        distance - rivals,  # d, over that of the uses that fit this sense best
        apart - inner,  # the distance to those uses, over that between the part's own
        closest - distance,  # the distance to the nearest single known use, over d
        centre - distance,  # the distance between its mean and the nearest sense's mean, over d
        np.full(len(parts), np.log(len(senses))),
        inner - overall,  # the distance between its own uses, over that between any two
        np.log(sizes),
        distance,  # d itself, which means the same for every word only in a sense space
    ]
    return np.column_stack(measured), nearest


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
    scores, sizes = expit(features @ weights + intercept), parts.sum(axis=1)
    # What is explained in a smaller branch is explained in each that holds it.
    inside = parts.astype(np.float32)
    explained = (inside @ inside.T == sizes) * sizes * (1 - scores)
    names = [senses[place].name for place in nearest]
    return _chosen(parts, 1 - explained.max(axis=1) / sizes, names, rows, min_score)


class Defined(NamedTuple):
    """A word under a definition map: its uses, its senses' definitions, and its bare lemma."""

    uses: Matrix
    definitions: Matrix
    lemma: Matrix


def definition_evidence(
    units: Matrix, senses: Sequence[KnownSense], word: Defined
) -> tuple[Floats, Floats]:
    """A row for each use, and its fit to each sense, which means much the same for every word.

    A use's neighbours are the uses that probably have its sense.
    """
    headwords = np.column_stack([(units @ sense.units.T).max(axis=1) for sense in senses])
    fits = word.uses @ word.definitions.T + _HEADWORD_WEIGHT * headwords
    cosines = units @ units.T
    neighbours = expit(_SLOPE * (cosines - _MIDPOINT))
    shares = neighbours / neighbours.sum(axis=1, keepdims=True)
    together, centres = shares @ fits, shares @ word.uses
    rivals = np.sort(together, axis=0)[-_NEAREST:].mean(axis=0)
    measured = [
        fits.max(axis=1),
        together.max(axis=1),  # its neighbours' mean fit to the sense that suits them best
        rivals[together.argmax(axis=1)],  # the same for the uses that this sense suits best
        np.full(len(units), fits.max(axis=1).mean()),
        centres @ word.lemma,  # its neighbours' fit to the bare lemma, as to the commonest sense
        np.log(neighbours.mean(axis=1)),  # the share of the uses that are its neighbours
        np.log(neighbours.sum(axis=1)),  # their number
        np.vecdot(shares @ cosines, shares),  # the mean cosine between them
        np.linalg.norm(centres, axis=1),  # how far they agree under the map
        np.full(len(units), np.log(len(senses))),
    ]
    return np.column_stack(measured), fits


def undefined_groups(
    units: Matrix, senses: Sequence[KnownSense], word: Defined, *, least: int, min_score: float
) -> list[OutlierGroup]:
    """As `outlier_groups` in a sense space, for senses that are all known only by definitions."""
    parts = branches(units, least)
    if not len(parts):
        return []
    features, fits = definition_evidence(units, senses, word)
    *weights, intercept = DEFINITION_WEIGHTS
    scores = parts @ expit(features @ weights + intercept) / parts.sum(axis=1)
    names = [senses[place].name for place in (parts @ fits).argmax(axis=1)]
    return _chosen(parts, scores, names, np.arange(len(units)), min_score)


def _chosen(
    parts: Mask, scores: Floats, nearest: Sequence[str], rows: Ids, min_score: float
) -> list[OutlierGroup]:
    """The disjoint branches that hold most unexplained uses, the surest first."""
    groups, gains = [], (scores - min_score) * parts.sum(axis=1)
    while gains.max() > 0:
        best = int(gains.argmax())
        groups.append(OutlierGroup(rows[parts[best]], float(scores[best]), nearest[best]))
        gains[parts[:, parts[best]].any(axis=1)] = 0
    return sorted(groups, key=lambda group: -group.score)
