"""Telling what varies in stored vectors from what is only their rounding."""

from __future__ import annotations

import numpy as np

from sensebase.schema.arrays import Floats, Matrix

# Standard deviations, as a share of a neuron's size. In BERT, the direction that layer
# normalisation removes keeps 1e-7 in float32 and 2e-4 in float16; the weakest real one has 2e-5.
_FLOAT32_NOISE = 1e-6
_FLOAT16_NOISE = 5e-4
# One text, embedded in two batches, differs from itself by less than this.
_BATCH_NOISE = 1e-4


def noise_floor(vectors: Matrix) -> float:
    """The relative spread below which a direction of these vectors is rounding."""
    with np.errstate(over="ignore"):
        halved = all(np.array_equal(p.astype(np.float16), p) for p in (vectors[:1], vectors))
    return _FLOAT16_NOISE if halved else _FLOAT32_NOISE


def neuron_sizes(vectors: Matrix) -> Floats:
    """Each column's root mean square, (d,), to which its rounding is proportional. Never 0."""
    sizes = np.sqrt(np.einsum("ij,ij->j", vectors, vectors, dtype=np.float64) / len(vectors))
    return np.where(sizes, sizes, 1)


def centred(vectors: Matrix) -> Floats | None:
    """(n, d) less each column's mean, or None if all the rows are the same but for rounding."""
    deviations: Floats = vectors - vectors.mean(axis=0, dtype=np.float64)
    spread = np.sqrt(np.einsum("ij,ij->j", deviations, deviations) / len(vectors))
    varies = spread > noise_floor(vectors) * neuron_sizes(vectors)
    return deviations if varies.any() else None


def count_distinct(vectors: Matrix) -> int:
    """How many of the (n, d) rows differ by more than rounding."""
    scaled = vectors / neuron_sizes(vectors).astype(np.float32)
    # Along a random direction, the copies of a row come side by side.
    direction = np.random.default_rng(0).normal(size=vectors.shape[1])
    steps = np.diff(scaled[np.argsort(np.einsum("ij,j->i", scaled, direction))], axis=0)
    lengths = np.sqrt(np.einsum("ij,ij->i", steps, steps) / vectors.shape[1])
    return 1 + int((lengths > max(_BATCH_NOISE, noise_floor(vectors))).sum())
