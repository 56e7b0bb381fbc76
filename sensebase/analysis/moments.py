"""The mean and covariance of rows that arrive in batches."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from sensebase.schema.arrays import Floats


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
