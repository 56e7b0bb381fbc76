"""Removing what all the vectors of a space share: their mean, scale or top components."""

from __future__ import annotations

import logging
from dataclasses import dataclass

import numpy as np

from sensebase.analysis.moments import Moments
from sensebase.schema.arrays import Floats, Ids, Matrix
from sensebase.schema.errors import QueryError
from sensebase.schema.options import check_choice
from sensebase.store.vectors import Vectors

logger = logging.getLogger(__name__)

TRANSFORMS = ("center", "standardize", "abtt", "whiten")

# The relative error of a stored value. In float32 it is the model's arithmetic that sets it.
_PRECISION = {"float16": 2.0**-10, "float32": 2.0**-18}


@dataclass(frozen=True, eq=False)
class Transform:
    """An affine map that keeps the dimension, so the map of a mean is the mean of the maps.

    Attributes:
        mean: (dimension,), subtracted first. Without it the map is the identity.
        scale: (dimension,), multiplies each coordinate.
        removed: (dimension, components), orthonormal directions to project out.
        mixing: (dimension, dimension), multiplies from the right.
    """

    mean: Matrix | None = None
    scale: Matrix | None = None
    removed: Matrix | None = None
    mixing: Matrix | None = None

    def __call__(self, matrix: Matrix) -> Matrix:
        """Float32 (rows, dimension). The input is never changed, but may be what is returned."""
        result = np.asarray(matrix, np.float32)
        if self.mean is None:
            return result
        result = result - self.mean
        if self.scale is not None:
            result *= self.scale
        if self.removed is not None:
            result -= (result @ self.removed) @ self.removed.T
        return result if self.mixing is None else result @ self.mixing


def check_transform(name: str | None) -> None:
    if name is not None:
        check_choice("--transform", name, TRANSFORMS)


def fit_transform(name: str | None, vectors: Vectors, ids: Ids) -> Transform:
    """Fit a transform to the vectors of `ids`, in one pass. None is the identity.

    All subtract the mean. Then `standardize` gives each dimension variance 1, `abtt` ("all but
    the top") removes one principal component per 100 dimensions, and `whiten` gives every
    direction variance 1 (ZCA).
    """
    check_transform(name)
    if name is None:
        return Transform()
    moments = Moments(vectors.dimension, covariance=name in ("abtt", "whiten"))
    for _, batch in vectors.scan(ids):
        moments.add(batch)
    if moments.count < 2:
        raise QueryError(
            f"The transform {name} needs at least 2 vectors from {vectors.space} to be fitted on, "
            f"and has {moments.count}. Select more tokens."
        )
    mean = moments.mean.astype(np.float32)
    if name == "center":
        return Transform(mean)
    if name == "standardize":
        deviations = np.sqrt(moments.variances)
        return Transform(mean, scale=(1 / np.where(deviations, deviations, 1)).astype(np.float32))

    precision = max(_PRECISION[file.dtype or "float32"] for file in vectors.files)
    variances, axes = _principal_axes(moments, precision)
    if name == "abtt":
        top = max(1, vectors.dimension // 100)
        if len(variances) <= top:
            raise QueryError(
                f"The transform abtt would leave nothing of these {moments.count:,} vectors from "
                f"{vectors.space}: it removes {top} directions, and they vary in {len(variances)}. "
                "Select more tokens."
            )
        return Transform(mean, removed=axes[:, :top].astype(np.float32))
    if moments.count <= vectors.dimension + 1:
        logger.warning(
            "Whitening is fitted on only %s vectors of %s dimensions, which makes them all about "
            "equally far apart. Select more tokens, or use another transform.",
            *(f"{moments.count:,}", f"{vectors.dimension:,}"),
        )
    return Transform(mean, mixing=((axes / np.sqrt(variances)) @ axes.T).astype(np.float32))


def _principal_axes(moments: Moments, precision: float) -> tuple[Floats, Floats]:
    """Variances (k,), descending, and their axes (dimension, k), without the null directions.

    Layer norm leaves a direction that holds only rounding error, which whitening would magnify.
    Each axis is judged by the size of its own coordinates: GPT-2's differ a thousandfold.
    """
    variances, axes = np.linalg.eigh(moments.covariance)
    rounding = precision**2 * (moments.variances + moments.mean**2) @ axes**2
    arithmetic = variances[-1] * len(variances) * np.finfo(np.float64).eps
    real = np.flatnonzero(variances > np.maximum(rounding, arithmetic))[::-1]
    return variances[real], axes[:, real]
