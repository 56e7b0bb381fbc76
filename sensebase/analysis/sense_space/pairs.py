"""How well numbers about pairs of uses agree with whether they have the same sense."""

from typing import NamedTuple

import numpy as np

from sensebase.schema.arrays import Floats, Mask

_BINS = 10


class Calibration(NamedTuple):
    """The log-odds of one sense are slope × (cosine − midpoint)."""

    slope: float
    midpoint: float


def calibrate(cosines: Floats, same: Mask | Floats) -> Calibration:
    """Logistic regression, with the two answers taken to be equally likely beforehand.

    `same` gives each pair's answer, or the probability that it is yes.
    """
    from sklearn.linear_model import LogisticRegression

    centre, spread = cosines.mean(), cosines.std() or 1
    # Each pair counts once as a yes and once as a no, and each answer has half of the weight.
    shares = np.array([same, 1.0 - same], float)
    weights = shares / shares.mean(axis=1, keepdims=True).clip(1e-9) / 2
    model = LogisticRegression().fit(
        np.tile((cosines - centre) / spread, 2)[:, None],
        np.repeat([True, False], len(cosines)),
        sample_weight=weights.ravel(),
    )
    # Cosines that say nothing give a flat curve, never one that falls.
    slope = max(float(model.coef_[0, 0]), 1e-3)
    return Calibration(float(slope / spread), float(centre - spread * model.intercept_[0] / slope))


def auc(scores: Floats, same: Mask) -> float:
    """The chance that a pair of one sense scores above a pair of two. Ties count half."""
    different = np.sort(scores[~same])
    if not same.any() or not len(different):
        return np.nan
    below = sum(np.searchsorted(different, scores[same], side) for side in ("left", "right"))
    return float(np.mean(below) / 2 / len(different))


def calibration_error(probabilities: Floats, same: Mask) -> float:
    """The mean gap between probability and frequency, over ten bins of equal width."""
    bins = np.minimum((probabilities * _BINS).astype(int), _BINS - 1)
    return float(np.abs(np.bincount(bins, probabilities - same)).sum() / len(same))
