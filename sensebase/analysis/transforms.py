"""Removing what all the vectors of a space share: their mean, scale or top components."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sensebase.errors import QueryError, check_choice
from sensebase.messages import warn
from sensebase.schema.arrays import Floats, Ids, Matrix
from sensebase.store.files.vectors import Vectors


class Moments:
    """Sums in float64, taken about the first row so that a large mean costs no precision.

    Without `covariance` only the mean and the variances are kept, which is much cheaper.
    """

    def __init__(self, dimension: int, *, covariance: bool = True) -> None:
        self.count = 0
        self._origin, self._sum, self._squares = np.zeros((3, dimension))
        self._products = np.zeros((dimension, dimension)) if covariance else None

    def add(self, batch: NDArray[np.floating]) -> None:
        """Take in (rows, dimension) vectors."""
        if not len(batch):
            return
        if not self.count:
            self._origin = batch[0].astype(np.float64)
        shifted = batch - self._origin
        self.count += len(batch)
        self._sum += shifted.sum(axis=0)
        self._squares += np.einsum("ij,ij->j", shifted, shifted)
        if self._products is not None:
            self._products += shifted.T @ shifted

    @property
    def mean(self) -> Floats:
        return self._origin + self._sum / self.count

    @property
    def variances(self) -> Floats:
        """(dimension,), divided by the count."""
        return np.maximum(self._squares / self.count - (self._sum / self.count) ** 2, 0)

    @property
    def covariance(self) -> Floats:
        """(dimension, dimension), divided by the count."""
        assert self._products is not None
        offset = self._sum / self.count
        return self._products / self.count - np.outer(offset, offset)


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
        check_choice("transform", name, TRANSFORMS)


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
        warn(
            f"Whitening is fitted on only {moments.count:,} vectors of {vectors.dimension:,} "
            "dimensions, which makes them all about equally far apart. Select more tokens, or use "
            "another transform."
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
