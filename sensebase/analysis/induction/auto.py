"""Clusters without a given number: split a word's uses only where the evidence is clear."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sensebase.analysis.induction.splits import Surface, candidate_splits, without_surface
from sensebase.schema.arrays import Floats, Ids, Matrix


@dataclass(frozen=True)
class Settings:
    """The defaults were chosen by benchmarks/induction_auto.py, on half of SemCor's lemmas.

    Attributes:
        form_weight: how much of each spelling's offset is removed.
        weights, intercept: a logistic model over `EVIDENCE`, of a part's being a sense apart.
        threshold: what that estimate must exceed for the first split.
        later_threshold: and for the splits of its parts.
    """

    form_weight: float = 0.7
    weights: tuple[float, ...] = (3.54, -0.32, -0.18, -0.15, 0.13, 1.23)
    intercept: float = -2.54
    threshold: float = 0.43
    later_threshold: float = 0.8

    def estimate(self, evidence: Floats) -> Floats:
        estimates: Floats = 1 / (1 + np.exp(-(evidence @ self.weights + self.intercept)))
        return estimates


SETTINGS = Settings()


def auto(units: Matrix, surface: Surface, settings: Settings = SETTINGS) -> Ids:
    """The cluster of each unit row. All are 0 if no split is clear."""
    points = without_surface(units, surface, settings.form_weight)
    clusters = np.zeros(len(units), np.int64)
    pending = [(np.arange(len(units)), settings.threshold)]
    while pending:
        rows, threshold = pending.pop()
        parts, evidence = candidate_splits(points[rows], surface.forms[rows])
        gains = (settings.estimate(evidence) - threshold) * parts.sum(axis=1)
        if gains.max(initial=0) > 0:
            part = parts[gains.argmax()]
            clusters[rows[part]] = clusters.max() + 1
            pending += [(rows[side], settings.later_threshold) for side in (part, ~part)]
    return clusters
