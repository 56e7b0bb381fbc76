"""Vectors brought down to two dimensions, for a picture."""

from __future__ import annotations

import numpy as np

from sensebase.schema.arrays import Floats, Matrix

PROJECTIONS = ("tsne", "pca")

# Below this a point has too few neighbours for t-SNE to keep.
TSNE_POINTS = 5
_PERPLEXITY = 30


def pca(vectors: Matrix) -> tuple[Floats, Floats]:
    """The (rows, 2) coordinates on the first two components, and their shares of the variance."""
    centred = vectors - vectors.mean(axis=0, dtype=np.float64)
    points, shares = np.zeros((len(vectors), 2)), np.zeros(2)
    if not np.ptp(vectors, axis=0).any():
        return points, shares
    left, singular, axes = np.linalg.svd(centred, full_matrices=False)
    for number, axis in enumerate(axes[:2]):
        # An axis has no sign of its own. Fixing one makes the picture the same everywhere.
        sign = np.sign(axis[np.abs(axis).argmax()])
        points[:, number] = sign * singular[number] * left[:, number]
        shares[number] = singular[number] ** 2 / (singular @ singular)
    return points, shares


def tsne(vectors: Matrix, *, seed: int) -> Floats:
    """(rows, 2), from cosine distances, starting at the PCA picture shaken by the seed."""
    from sklearn.manifold import TSNE
    from threadpoolctl import threadpool_limits

    start, shares = pca(vectors)
    if not shares.any():
        return start
    start = start / start[:, 0].std() + np.random.default_rng(seed).normal(0, 0.1, start.shape)
    projector = TSNE(
        metric="cosine",
        perplexity=min(_PERPLEXITY, (len(vectors) - 1) / 3),
        init=(1e-4 * start).astype(np.float32),
    )
    # Threads would add in varying order, and t-SNE magnifies any difference.
    with threadpool_limits(1):
        points: Floats = projector.fit_transform(vectors).astype(np.float64)
    return points
