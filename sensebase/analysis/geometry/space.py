"""Measures of a whole space, from sums over its vectors."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from sensebase.analysis.moments import Moments
from sensebase.schema.arrays import Floats, Matrix

# A variance this small beside the squared mean is rounding error in float32.
_NO_VARIANCE = 1e-12
_SMALLEST_FOR_LANCZOS = 160


@dataclass(frozen=True)
class Shape:
    """The sums that one pass leaves. A measure that is not defined is NaN.

    Attributes:
        directed: how many of the vectors are not zero, and so have a cosine.
        cosine_parts: (dimension,), what each dimension adds to the mean cosine of two tokens.
    """

    moments: Moments
    avg_norm: float
    directed: int
    cosine_parts: Floats

    @property
    def mean_vec_norm(self) -> float:
        return float(np.linalg.norm(self.moments.mean))

    @property
    def anisotropy(self) -> float:
        return float(self.cosine_parts.sum())


def measure_space(batches: Iterable[Matrix], dimension: int) -> Shape:
    moments, norm_sum, directed = Moments(dimension), 0.0, 0
    unit_sum, unit_squares = np.zeros((2, dimension))
    for batch in batches:
        moments.add(batch)
        units = batch.astype(np.float64)
        norms = normalize(units)
        norm_sum += norms.sum()
        directed += int(np.count_nonzero(norms))
        unit_sum += units.sum(axis=0)
        unit_squares += np.einsum("ij,ij->j", units, units)
    # The square of a sum holds every pair's product; the squares are the self-pairs.
    parts = (unit_sum**2 - unit_squares) / (directed * (directed - 1) or math.nan)
    return Shape(moments, float(norm_sum / moments.count), directed, parts)


def normalize(rows: Floats) -> Floats:
    """Bring each row to length 1 in place, and give the lengths it had. A zero row stays zero."""
    norms: Floats = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    rows *= 1 / np.where(norms, norms, 1)[:, None]
    return norms


def variance_shares(covariance: Floats, mean: Floats) -> Floats:
    """Each principal component's share of the variance, descending. NaN if nothing varies.

    The Gram matrix of the centred rows, over their count, serves as well as their covariance.
    """
    total = np.trace(covariance)
    if total <= _NO_VARIANCE * (mean @ mean):
        return np.full(len(covariance), math.nan)
    shares: Floats = np.maximum(np.linalg.eigvalsh(covariance)[::-1], 0) / total
    return shares


def first_share(covariance: Floats, mean: Floats) -> float:
    """The first of `variance_shares`, by Lanczos's method where that is quicker than them all."""
    from scipy.sparse.linalg import eigsh

    total = np.trace(covariance)
    if len(covariance) < _SMALLEST_FOR_LANCZOS or total <= _NO_VARIANCE * (mean @ mean):
        return float(variance_shares(covariance, mean)[0])
    start = np.random.default_rng(0).normal(size=len(covariance))
    return float(eigsh(covariance / total, 1, which="LA", v0=start, return_eigenvectors=False)[0])


def isoscore(shares: Floats) -> float:
    """From the shares of all the components: 0 if one has all the variance, 1 if all are equal.

    The steps of Rudman et al. (2022) reduce to this rescaled participation ratio.
    """
    return float((1 / (shares @ shares) - 1) / (len(shares) - 1 or math.nan))
