"""Splitting a word's uses where the gap between two parts is clear, whatever the scale of cosines.

Outside a sense space this is all that `auto` can do. In one, it follows the cut of the tree.
"""

from dataclasses import dataclass

import numpy as np

from sensebase.analysis.induction.surface import Mask, Surface, without_offset
from sensebase.schema.arrays import Floats, Ids, Matrix

EVIDENCE = ("separation", "links", "spread", "share", "uses", "forms")

_SMALLEST_PART, _SMALLEST_SHARE = 3, 0.04
# Keeps the ratios finite where sentences repeat. A word's whole variance is 1.
_LEAST_VARIANCE = 0.02


def without_surface(units: Matrix, surface: Surface, form_weight: float) -> Floats:
    """Centred, less the offsets of quoted and sentence-initial uses, and part of each spelling's.

    Only part, since spelling can be evidence too: *glasses*. A rare spelling's offset is mostly
    its uses' own meaning, so it is shrunk further.
    """
    units = without_offset(units, surface.quoted)
    points: Floats = units - units.mean(axis=0, dtype=np.float64)
    if surface.initial.sum() > 1:
        for rows in (surface.initial, ~surface.initial):
            points[rows] -= points[rows].sum(axis=0) / max(rows.sum(), 1)
    for form in np.unique(surface.forms):
        rows = surface.forms == form
        points[rows] -= form_weight * points[rows].sum(axis=0) / (rows.sum() + 2)
    return points


def candidate_splits(points: Floats, forms: Ids) -> tuple[Mask, Floats]:
    """Parts that could be set apart from the rest, (parts, uses), and their (parts, EVIDENCE).

    All the evidence is in ratios and ranks, so it does not depend on a model's range of cosines.
    """
    count = len(points)
    centred = points - points.mean(axis=0)
    products = centred @ centred.T
    variance = np.trace(products) / count
    # Below this, the unit vectors differ only by the rounding of float16.
    if count < 2 * _SMALLEST_PART or variance < 1e-6:
        return np.zeros((0, count), bool), np.zeros((0, len(EVIDENCE)))
    products /= variance
    lengths = np.sqrt(np.diag(products)).clip(1e-9)
    cosines = products / np.outer(lengths, lengths)
    parts = _subtrees(cosines)
    inside = parts.astype(np.float64)
    size, rest = inside.sum(axis=1), count - inside.sum(axis=1)

    # The points sum to zero, so a part's sum has the same squared length as the rest's.
    squared_sum, squares = np.sum((inside @ products) * inside, axis=1), inside @ lengths**2
    within = np.maximum((squares - squared_sum / size) / (size - 1), _LEAST_VARIANCE)
    others = np.maximum((count - squares - squared_sum / rest) / (rest - 1), _LEAST_VARIANCE)
    between = (squares / size + (count - squares) / rest) / 2 + squared_sum / (size * rest)
    spellings = forms[:, None] == np.unique(forms)
    form_gap = (inside / size[:, None] - (1 - inside) / rest[:, None]) @ spellings
    evidence = {
        "separation": np.log(between * count / (size * within + rest * others)),
        "links": _log_cut(products, inside),
        "spread": np.log(within / others),
        "share": np.log(size / count),
        "uses": np.full(len(parts), np.log(count)),
        "forms": np.abs(form_gap).sum(axis=1) / 2,
    }
    return parts, np.column_stack([evidence[name] for name in EVIDENCE])


def _subtrees(cosines: Floats) -> Mask:
    """The branches of the average-linkage tree that are neither tiny nor over half of it."""
    from scipy.cluster.hierarchy import linkage

    count = len(cosines)
    merges = linkage((1 - cosines[np.triu_indices(count, 1)]).clip(0), "average")
    nodes = np.eye(2 * count - 1, count, dtype=bool)
    for node, (left, right) in enumerate(merges[:, :2].astype(int), count):
        nodes[node] = nodes[left] | nodes[right]
    sizes = nodes.sum(axis=1)
    parts: Mask = nodes[
        (sizes >= max(_SMALLEST_PART, _SMALLEST_SHARE * count)) & (2 * sizes <= count)
    ]
    return parts


def _log_cut(similarities: Floats, inside: Floats) -> Floats:
    """The log of the normalised cut in the graph that links each use to its √n nearest."""
    neighbours = round(len(similarities) ** 0.5)
    distances = -similarities
    np.fill_diagonal(distances, np.inf)
    links = np.zeros_like(distances)
    np.put_along_axis(links, np.argpartition(distances, neighbours)[:, :neighbours], 1, axis=1)
    links = links + links.T
    volume = inside @ links.sum(axis=1)
    # One link is added each way, since none among a few uses proves little.
    cut = 2 + volume - np.sum((inside @ links) * inside, axis=1)
    logs: Floats = np.log(cut / volume + cut / (links.sum() - volume))
    return logs


@dataclass(frozen=True)
class Settings:
    """The defaults were fitted on raw bert-base-cased vectors, for half of SemCor's lemmas.

    Attributes:
        form_weight: how much of each spelling's offset is removed.
        weights, intercept: a logistic model over `EVIDENCE`, of a part's being a sense apart.
        threshold: what that estimate must exceed for the first split.
        later_threshold: and for the splits of its parts.
        least_uses, least_share: the smallest part that is split off.
        most_form_gap: how far a part's spellings may differ from the rest's, from 0 to 1.
    """

    form_weight: float = 0.7
    weights: tuple[float, ...] = (3.54, -0.32, -0.18, -0.15, 0.13, 1.23)
    intercept: float = -2.54
    threshold: float = 0.43
    later_threshold: float = 0.8
    least_uses: int = _SMALLEST_PART
    least_share: float = _SMALLEST_SHARE
    most_form_gap: float = np.inf

    def estimate(self, evidence: Floats) -> Floats:
        estimates: Floats = 1 / (1 + np.exp(-(evidence @ self.weights + self.intercept)))
        return estimates


SETTINGS = {
    "coarse": Settings(threshold=0.6, later_threshold=0.9),
    "medium": Settings(),
    "fine": Settings(threshold=0.3, later_threshold=0.5),
}


def clear_splits(units: Matrix, surface: Surface, settings: Settings) -> Ids:
    """The cluster of each unit row. All are 0 if no split is clear."""
    points = without_surface(units, surface, settings.form_weight)
    clusters = np.zeros(len(units), np.int64)
    pending = [(np.arange(len(units)), settings.threshold)]
    while pending:
        rows, threshold = pending.pop()
        parts, evidence = candidate_splits(points[rows], surface.forms[rows])
        sizes = parts.sum(axis=1)
        is_large = sizes >= max(settings.least_uses, settings.least_share * len(rows))
        is_inflection = evidence[:, EVIDENCE.index("forms")] > settings.most_form_gap
        gains = (settings.estimate(evidence) - threshold) * sizes * (is_large & ~is_inflection)
        if gains.max(initial=0) > 0:
            part = parts[gains.argmax()]
            clusters[rows[part]] = clusters.max() + 1
            pending += [(rows[side], settings.later_threshold) for side in (part, ~part)]
    return clusters
