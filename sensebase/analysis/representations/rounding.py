"""Telling what varies in stored vectors from what is only their rounding."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from sensebase.schema.passages import Matrix

Doubles = NDArray[np.float64]

# Standard deviations, as a share of a neuron's size. In BERT, the direction that layer
# normalisation removes keeps 1e-7 in float32 and 2e-4 in float16; the weakest real one has 2e-5.
_FLOAT32_NOISE = 1e-6
_FLOAT16_NOISE = 5e-4


def noise_floor(vectors: Matrix) -> float:
    """The relative spread below which a direction of these vectors is rounding."""
    with np.errstate(over="ignore"):
        halved = all(np.array_equal(p.astype(np.float16), p) for p in (vectors[:1], vectors))
    return _FLOAT16_NOISE if halved else _FLOAT32_NOISE


def neuron_sizes(vectors: Matrix) -> Doubles:
    """Each column's root mean square, (d,), to which its rounding is proportional. Never 0."""
    sizes = np.sqrt(np.einsum("ij,ij->j", vectors, vectors, dtype=np.float64) / len(vectors))
    return np.where(sizes, sizes, 1)


def centred(vectors: Matrix) -> Doubles | None:
    """(n, d) less each column's mean, or None if all the rows are the same but for rounding."""
    deviations: Doubles = vectors - vectors.mean(axis=0, dtype=np.float64)
    spread = np.sqrt(np.einsum("ij,ij->j", deviations, deviations) / len(vectors))
    varies = spread > noise_floor(vectors) * neuron_sizes(vectors)
    return deviations if varies.any() else None
