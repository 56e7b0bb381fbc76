"""Canonical correlation analysis: its mean, SVCCA (Raghu et al.) and PWCCA (Morcos et al.).

Each side is whitened once. The canonical correlations of a pair are then the singular values of
one product of two orthonormal bases.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sensebase.analysis.representations.rounding import centred, neuron_sizes, noise_floor
from sensebase.schema.arrays import Floats, Matrix

SVCCA_VARIANCE = 0.99

# An eigenvalue in float64 is lost below this share of the largest.
_EIGENVALUE_NOISE = 1e-14
_SMALLEST_DIVISOR = 1e-6


@dataclass(frozen=True)
class Whitened:
    """Centred vectors (n, d) of rank r, as `rows @ loadings` up to a constant factor.

    Attributes:
        rows: (n, r), with orthonormal columns.
        loadings: (r, d), the inner product of each of those columns with each centred neuron.
    """

    rows: Matrix
    loadings: Matrix


def whiten(vectors: Matrix) -> Whitened | None:
    """Whiten (n, d) vectors, cutting the null directions. None if there are no others."""
    deviations = centred(vectors)
    if deviations is None:
        return None
    # At this scale rounding is equally large in every direction, so one threshold finds it.
    sizes = neuron_sizes(vectors)
    deviations /= sizes * np.sqrt(len(vectors))
    variances, axes = np.linalg.eigh(deviations.T @ deviations)
    kept = variances > max(noise_floor(vectors) ** 2, _EIGENVALUE_NOISE * variances[-1])
    spreads, axes = np.sqrt(variances[kept]), axes[:, kept]
    loadings = (axes * spreads).T * (sizes / sizes.max())
    return Whitened((deviations @ (axes / spreads)).astype(np.float32), loadings.astype(np.float32))


def whiten_leading(vectors: Matrix) -> Whitened | None:
    """Whiten the fewest principal components that hold 99% of the variance, as SVCCA does."""
    whole = whiten(vectors)
    if whole is None:
        return None
    loadings = whole.loadings.astype(np.float64)
    variances, axes = np.linalg.eigh(loadings @ loadings.T)
    count = np.searchsorted(np.cumsum(variances[::-1]), SVCCA_VARIANCE * variances.sum()) + 1
    leading = axes[:, -count:].astype(np.float32)
    return Whitened(whole.rows @ leading, leading.T @ whole.loadings)


def mean_cca(a: Whitened, b: Whitened) -> tuple[float, float]:
    """The mean canonical correlation, which is the same in both directions."""
    cross = (a.rows.T @ b.rows).astype(np.float64)
    squares = np.linalg.eigvalsh(cross @ cross.T if len(cross) <= len(cross.T) else cross.T @ cross)
    score = float(np.sqrt(squares.clip(0, 1)).mean())
    return score, score


def pwcca(a: Whitened, b: Whitened) -> tuple[float, float]:
    """Σαᵢρᵢ / Σαᵢ with αᵢ = Σⱼ |⟨hᵢ, xⱼ⟩|: weighted by the neurons of `a`, and by those of `b`."""
    left, correlations, right = _singular_vectors((a.rows.T @ b.rows).astype(np.float64))

    def weighted(side: Whitened, directions: Floats) -> float:
        # The variates are h = rows @ directions, so their products with x need no pass over n.
        products = directions.astype(np.float32).T @ side.loadings
        weights = np.abs(products).sum(axis=1, dtype=np.float64)
        return float(weights @ correlations.clip(0, 1) / weights.sum())

    return weighted(a, left), weighted(b, right)


def _singular_vectors(cross: Floats) -> tuple[Floats, Floats, Floats]:
    """The thin SVD (U, s, V) in any order, through an eigendecomposition at half the cost."""
    if len(cross) > len(cross.T):
        right, values, left = _singular_vectors(cross.T)
        return left, values, right
    left = np.linalg.eigh(cross @ cross.T)[1]
    right = cross.T @ left
    values = np.linalg.norm(right, axis=0)
    if values.min() > _SMALLEST_DIVISOR:
        return left, values, right / values
    left, values, right = np.linalg.svd(cross, full_matrices=False)
    return left, values, right.T
