"""Linear centred kernel alignment (Kornblith et al. 2019), plain and debiased."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from sensebase.analysis.representations.rounding import centred
from sensebase.schema.arrays import Matrix

# Below this share of the plain statistic, the unbiased one is lost in float32's rounding.
_VANISHING = 1e-5


@dataclass(frozen=True)
class Kernel:
    """Centred vectors (n, d), and the square root of their HSIC with themselves."""

    rows: Matrix
    norm: float


def linear_kernel(vectors: Matrix) -> Kernel | None:
    """None if the vectors are constant."""
    deviations = centred(vectors)
    if deviations is None:
        return None
    rows = (deviations / np.linalg.norm(deviations)).astype(np.float32)
    return Kernel(rows, math.sqrt(_hsic(rows, rows)))


def debiased_kernel(vectors: Matrix) -> Kernel | None:
    """None if the vectors are constant, or if only one of them stands apart."""
    plain = linear_kernel(vectors)
    if plain is None:
        return None
    own = _unbiased_hsic(plain.rows, plain.rows)
    return Kernel(plain.rows, math.sqrt(own)) if own > _VANISHING * plain.norm**2 else None


def cka(a: Kernel, b: Kernel) -> tuple[float, float]:
    """‖XᵀY‖² / (‖XᵀX‖ ‖YᵀY‖), which is the same in both directions."""
    score = min(1.0, _hsic(a.rows, b.rows) / (a.norm * b.norm))
    return score, score


def debiased_cka(a: Kernel, b: Kernel) -> tuple[float, float]:
    """CKA with the unbiased HSIC of Song et al. Unrelated data scores about 0, on either side."""
    score = min(1.0, _unbiased_hsic(a.rows, b.rows) / (a.norm * b.norm))
    return score, score


def _hsic(x: Matrix, y: Matrix) -> float:
    return float(np.square(x.T @ y, dtype=np.float64).sum())


def _unbiased_hsic(x: Matrix, y: Matrix) -> float:
    """Up to a constant factor, and without the n × n kernels. Needs n ≥ 4."""
    n = len(x)
    xx, yy = (np.einsum("ij,ij->i", side, side, dtype=np.float64) for side in (x, y))
    return float(_hsic(x, y) - n / (n - 2) * (xx @ yy) + xx.sum() * yy.sum() / ((n - 1) * (n - 2)))
