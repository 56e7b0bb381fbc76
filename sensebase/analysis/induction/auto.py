"""Clusters without a given number: the average-linkage tree is cut, and then split at clear gaps.

In a sense space, two groups of uses are one sense if the mean cosine between them is above

    base + 0.6 × (the word's mean cosine − 0.6) − 0.03 × ln(uses / 50).

Such a space puts every word's cosines on one scale, but people still draw finer lines within a
word whose uses are all alike, and more uses bring more odd ones that are no new sense.

That height misses senses that are close to each other and yet each much tighter. So a cluster is
split again wherever there is a clear gap between large parts of it. The gap is judged by ratios
and ranks alone, so outside a sense space, where cosines have no known scale, it is all we use.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from sensebase.schema.arrays import Floats, Ids, Mask, Matrix, codes, unit_rows

_LIKE_USES = 5
# Only part of a spelling's offset is removed, since spelling can be evidence too: "glasses".
_FORM_SHARE_BEFORE_CUT, _FORM_SHARE_BEFORE_SPLITS = 0.5, 0.7


class Surface(NamedTuple):
    """What moves a word's vector without changing its sense.

    That is each use's spelling, as a number, and whether it opens its sentence or a quotation.
    """

    forms: Ids
    initial: Mask
    quoted: Mask

    @classmethod
    def of(cls, uses: pa.Table) -> Self:
        return cls(codes(uses["form"]), uses["initial"].to_numpy(), uses["quoted"].to_numpy())

    def take(self, rows: Ids) -> "Surface":
        return Surface(self.forms[rows], self.initial[rows], self.quoted[rows])


def without_offset(units: Matrix, marked: Mask, share: float = 1) -> Matrix:
    """The marked rows, less the way in which they all differ from the unmarked rows most like them.

    Comparing with those, and not with all the others, keeps what the marked uses mean: a word in
    quotation marks is often in its figurative sense.
    """
    if marked.sum() < 2 or marked.all():
        return units
    plain = units[~marked]
    nearest = np.argsort(-units[marked] @ plain.T, axis=1, kind="stable")[:, :_LIKE_USES]
    gaps = units[marked] - plain[nearest].mean(axis=1)
    moved = units.copy()
    # Among only a few, the mean gap is mostly their own meaning, so less of it is removed.
    moved[marked] = unit_rows(units[marked] - share * gaps.sum(axis=0) / (len(gaps) + 1))
    return moved


def without_inflection(units: Matrix, forms: Ids) -> Matrix:
    """Each spelling's uses, less part of their offset from the commonest spelling's."""
    sizes, moved = np.bincount(forms), units.copy()
    for form in np.flatnonzero(sizes > 1):
        rows = np.flatnonzero((forms == form) | (forms == sizes.argmax()))
        marked = forms[rows] == form
        moved[rows[marked]] = without_offset(units[rows], marked, _FORM_SHARE_BEFORE_CUT)[marked]
    return moved


def without_surface(units: Matrix, surface: Surface) -> Floats:
    """Centred, less the offsets of quoted and sentence-initial uses, and part of each spelling's.

    A rare spelling's offset is mostly its uses' own meaning, so less of it is removed.
    """
    units = without_offset(units, surface.quoted)
    points: Floats = units - units.mean(axis=0, dtype=np.float64)
    if surface.initial.sum() > 1:
        for rows in (surface.initial, ~surface.initial):
            points[rows] -= points[rows].sum(axis=0) / max(rows.sum(), 1)
    for form in np.unique(surface.forms):
        rows = surface.forms == form
        points[rows] -= _FORM_SHARE_BEFORE_SPLITS * points[rows].sum(axis=0) / (rows.sum() + 2)
    return points


_USUAL_COSINE, _USUAL_USES = 0.6, 50
# The height was chosen on words with so many uses, and is not extended beyond them.
_FEWEST_USES, _MOST_USES = 20, 200
_SMALLEST_PART, _SMALLEST_SHARE = 3, 0.04
# Keeps the ratios finite where sentences repeat. A word's whole variance is 1.
_LEAST_VARIANCE = 0.02

# A logistic model of a part's being a sense apart. It was fitted on raw bert-base-cased vectors,
# for half of SemCor's lemmas.
EVIDENCE = ("separation", "links", "spread", "share", "uses", "forms")
_WEIGHTS, _INTERCEPT = (3.54, -0.32, -0.18, -0.15, 0.13, 1.23), -2.54


@dataclass(frozen=True)
class Cut:
    """The defaults were chosen by benchmarks/induction_auto.py.

    Attributes:
        base, per_cosine, per_log_uses: the terms of the height.
        slack: a stray use joins the nearest cluster if it falls short of the height by less.
        stray_share: the uses of a cluster smaller than this share, or alone, are strays.
        gap: the estimate of the logistic model above which a cluster is split again.
    """

    base: float = 0.57
    per_cosine: float = 0.6
    per_log_uses: float = 0.03
    slack: float = 0.05
    stray_share: float = 0.02
    gap: float = 0.65

    def height(self, mean_cosine: float, uses: int) -> float:
        size = np.log(np.clip(uses, _FEWEST_USES, _MOST_USES) / _USUAL_USES)
        alike = mean_cosine - _USUAL_COSINE
        return float(self.base + self.per_cosine * alike - self.per_log_uses * size)


class Splits(NamedTuple):
    """The logistic model's estimate must exceed `first`, and then `later` to split the parts.

    The spellings of a part may differ from the rest's by `most_form_gap`, which runs from 0 to 1.
    """

    first: float
    later: float
    least_uses: int = _SMALLEST_PART
    least_share: float = _SMALLEST_SHARE
    most_form_gap: float = np.inf


# By granularity. A coarse clustering keeps close senses together, however clear the gap.
CUTS = {"coarse": Cut(base=0.50, gap=1), "medium": Cut(), "fine": Cut(base=0.61)}
SPLITS = {"coarse": Splits(0.6, 0.9), "medium": Splits(0.43, 0.8), "fine": Splits(0.3, 0.5)}


def auto(units: Matrix, surface: Surface, cut: Cut) -> Ids:
    """The cluster of each unit row of a sense space. The numbers may have gaps."""
    clusters = _cut_tree(units, surface, cut)
    # Within one cluster, a clear gap that only follows the spelling is inflection.
    splits = Splits(cut.gap, cut.gap, least_uses=5, least_share=0.25, most_form_gap=0.9)
    for number in np.flatnonzero(np.bincount(clusters) >= 2 * splits.least_uses):
        rows = np.flatnonzero(clusters == number)
        clusters[rows] = clusters.max() + 1 + clear_splits(units[rows], surface.take(rows), splits)
    return clusters


def _cut_tree(units: Matrix, surface: Surface, cut: Cut) -> Ids:
    from scipy.cluster.hierarchy import fcluster, linkage

    count = len(units)
    if count < 2:
        return np.zeros(count, np.int64)
    points = without_offset(without_offset(units, surface.quoted), surface.initial)
    cosines = (points @ points.T)[np.triu_indices(count, 1)].astype(np.float64)
    # The mean of a few cosines says little about a word, so it starts from the usual one.
    height = cut.height((cosines.sum() + 5 * _USUAL_COSINE) / (len(cosines) + 5), count)
    tree = linkage((1 - cosines).clip(0), "average")
    clusters: Ids = fcluster(tree, 1 - height, "distance").astype(np.int64)

    sizes = np.bincount(clusters)
    kept = np.flatnonzero(sizes >= min(sizes.max(), max(2, cut.stray_share * count)))
    to_kept = points @ np.array([points[clusters == number].mean(axis=0) for number in kept]).T
    joins = ~np.isin(clusters, kept) & (to_kept.max(axis=1) > height - cut.slack)
    return np.where(joins, kept[to_kept.argmax(axis=1)], clusters)


def clear_splits(units: Matrix, surface: Surface, splits: Splits) -> Ids:
    """The cluster of each unit row. All are 0 if no split is clear."""
    points = without_surface(units, surface)
    clusters = np.zeros(len(units), np.int64)
    pending = [(np.arange(len(units)), splits.first)]
    while pending:
        rows, threshold = pending.pop()
        parts, evidence = candidate_splits(points[rows], surface.forms[rows])
        estimates, sizes = 1 / (1 + np.exp(-(evidence @ _WEIGHTS + _INTERCEPT))), parts.sum(axis=1)
        is_large = sizes >= max(splits.least_uses, splits.least_share * len(rows))
        is_inflection = evidence[:, EVIDENCE.index("forms")] > splits.most_form_gap
        gains = (estimates - threshold) * sizes * (is_large & ~is_inflection)
        if gains.max(initial=0) > 0:
            part = parts[gains.argmax()]
            clusters[rows[part]] = clusters.max() + 1
            pending += [(rows[side], splits.later) for side in (part, ~part)]
    return clusters


def candidate_splits(points: Floats, forms: Ids) -> tuple[Mask, Floats]:
    """Parts that could be set apart from the rest, (parts, uses), and their (parts, EVIDENCE)."""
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
    for node, (left, right) in enumerate(merges[:, :2].astype(int).tolist(), count):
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
