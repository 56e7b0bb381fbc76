"""Measures of a whole space, from one pass over its vectors. One that is not defined is NaN."""

import math
from functools import cached_property

import numpy as np
from scipy.sparse.linalg import eigsh

from sensebase.analysis.transforms import Moments
from sensebase.schema.arrays import Floats, Matrix

# The measures that `Shape.contributions` has a column for.
WITH_INTERVALS = ("avg_norm", "mean_vec_norm", "mev", "anisotropy")

# A variance this small beside the squared mean is rounding error in float32.
_NO_VARIANCE = 1e-12
_SMALLEST_FOR_LANCZOS = 160


class Shape:
    """Sums over vectors. `directed` counts those that are not zero, and so have a cosine."""

    def __init__(self, dimension: int) -> None:
        self.moments, self.directed, self._norm_sum = Moments(dimension), 0, 0.0
        self._unit_sum, self._unit_squares = np.zeros((2, dimension))

    def add(self, vectors: Matrix) -> None:
        self.moments.add(vectors)
        units, norms = units_and_norms(vectors)
        self.directed += int(np.count_nonzero(norms))
        self._norm_sum += norms.sum()
        self._unit_sum += units.sum(axis=0)
        self._unit_squares += np.einsum("ij,ij->j", units, units)

    @cached_property
    def cosine_parts(self) -> Floats:
        """(dimension,), what each dimension adds to the mean cosine of two tokens."""
        # The square of a sum holds every pair's product, and the squares are the self-pairs.
        pairs = self.directed * (self.directed - 1) or math.nan
        parts: Floats = (self._unit_sum**2 - self._unit_squares) / pairs
        return parts

    @cached_property
    def measures(self) -> dict[str, float]:
        shares = variance_shares(self.moments.covariance, self.moments.mean)
        return {
            "avg_norm": self._norm_sum / self.moments.count,
            "mean_vec_norm": math.hypot(*self.moments.mean),
            "anisotropy": self.cosine_parts.sum(),
            "mev": shares[0],
            "isoscore": isoscore(shares),
            **{f"explained_{first}": shares[:first].sum() for first in (2, 5, 10)},
        }

    @cached_property
    def _first_axis(self) -> Floats:
        return np.linalg.eigh(self.moments.covariance).eigenvectors[:, -1].copy()

    def contributions(self, vectors: Matrix, units: Floats, norms: Floats) -> Floats:
        """(rows, WITH_INTERVALS): each measure plus the vector's first-order influence on it.

        Their mean over all the vectors is the measure, and their mean over a resample is nearly
        that resample's (the infinitesimal jackknife). So no resample needs a covariance of its own.
        """
        _, mean_norm, mev, anisotropy = (self.measures[name] for name in WITH_INTERVALS)
        mean, mean_unit = self.moments.mean, self._unit_sum / max(self.directed, 1)
        centred = vectors - mean
        beyond_share = (centred @ self._first_axis) ** 2 - mev * np.vecdot(centred, centred)
        terms = [
            norms,
            mean_norm + centred @ mean / (mean_norm or math.nan),
            mev + beyond_share / (self.moments.variances.sum() or math.nan),
            anisotropy + 2 * (units @ mean_unit - mean_unit @ mean_unit) * (norms > 0),
        ]
        return np.column_stack(terms)


def units_and_norms(vectors: Matrix) -> tuple[Floats, Floats]:
    """Each row at length 1 in float64, and the length it had. A zero row stays zero."""
    units = vectors.astype(np.float64)
    norms = np.sqrt(np.vecdot(units, units))
    units *= 1 / np.where(norms, norms, 1)[:, None]
    return units, norms


def variance_shares(covariance: Floats, mean: Floats) -> Floats:
    """Each principal component's share of the variance, descending.

    The Gram matrix of the centred rows, over their count, serves as well as their covariance.
    """
    total = np.trace(covariance)
    if total <= _NO_VARIANCE * (mean @ mean):
        return np.full(len(covariance), math.nan)
    shares: Floats = np.maximum(np.linalg.eigvalsh(covariance)[::-1], 0) / total
    return shares


def first_share(covariance: Floats, mean: Floats) -> float:
    """The first of `variance_shares`, by Lanczos's method where that is quicker than them all."""
    total = np.trace(covariance)
    if len(covariance) < _SMALLEST_FOR_LANCZOS or total <= _NO_VARIANCE * (mean @ mean):
        return float(variance_shares(covariance, mean)[0])
    start = np.random.default_rng(0).normal(size=len(covariance))
    return float(eigsh(covariance / total, 1, which="LA", v0=start, return_eigenvectors=False)[0])


def mev_of(uses: Matrix) -> float:
    """The first component's share of the variance of these (rows, dimension) vectors."""
    mean = uses.mean(axis=0, dtype=np.float64)
    centred = uses - mean
    products = centred @ centred.T if len(uses) <= uses.shape[1] else centred.T @ centred
    return first_share(products / len(uses), mean)


def isoscore(shares: Floats) -> float:
    """From the shares of all the components: 0 if one has all the variance, 1 if all are equal.

    The steps of Rudman et al. (2022) reduce to this rescaled participation ratio.
    """
    return float((1 / (shares @ shares) - 1) / (len(shares) - 1 or math.nan))
