"""Clusters without a given number, in a sense space: the average-linkage tree, cut at one height.

Two groups of uses are one sense if the mean cosine between them is above

    base + 0.6 × (the word's mean cosine − 0.6) − 0.03 × ln(uses / 50).

A sense space puts every word's cosines on one scale, but people still draw finer lines within a
word whose uses are all alike, and more uses bring more odd ones that are no new sense.

That height looks only at the cosine between two groups. It misses senses that are close to each
other and yet each much tighter, as a model often puts those of a rare word. So a cluster is then
split again wherever there is a clear gap between large parts of it.
"""

from dataclasses import dataclass

import numpy as np

from sensebase.analysis.induction.splits import Settings, clear_splits
from sensebase.analysis.induction.surface import Surface, without_offset
from sensebase.schema.arrays import Ids, Matrix

_USUAL_COSINE, _USUAL_USES = 0.6, 50
# The settings were chosen on words with up to so many uses, and are not extended beyond.
_FEWEST_USES, _MOST_USES = 20, 200


@dataclass(frozen=True)
class Cut:
    """The defaults were chosen by benchmarks/induction_auto.py.

    Attributes:
        base, per_cosine, per_log_uses: the terms of the height.
        slack: a stray use joins the nearest cluster if it falls short of the height by less.
        stray_share: the uses of a cluster smaller than this share, or alone, are strays.
        gap: the estimate of `splits.Settings` above which a cluster is split again.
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


# A coarse clustering keeps close senses together, however clear the gap between them.
GRANULARITIES = {"coarse": Cut(base=0.50, gap=1), "medium": Cut(), "fine": Cut(base=0.61)}


def auto(units: Matrix, surface: Surface, cut: Cut) -> Ids:
    """The cluster of each unit row of a sense space. The numbers may have gaps."""
    clusters = _cut_tree(units, surface, cut)
    # Within one cluster, a clear gap that only follows the spelling is inflection.
    settings = Settings(
        threshold=cut.gap,
        later_threshold=cut.gap,
        least_uses=5,
        least_share=0.25,
        most_form_gap=0.9,
    )
    for number in np.flatnonzero(np.bincount(clusters) >= 2 * settings.least_uses):
        rows = np.flatnonzero(clusters == number)
        clusters[rows] = (
            clusters.max() + 1 + clear_splits(units[rows], surface.take(rows), settings)
        )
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
