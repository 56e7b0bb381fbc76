"""The map itself, and its form as bytes."""

from __future__ import annotations

import io
import json
import zipfile
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sensebase.errors import StoreError
from sensebase.messages import call
from sensebase.schema.arrays import Matrix, unit_rows

_WEIGHTS = ("mean", "scale", "linear", "inner", "inner_bias", "outer", "outer_bias")
# The matrices are nearly all of the size, and lose nothing that shows in a score as float16.
_MATRICES = ("linear", "inner", "outer")
_BATCH_ROWS = 8192


def standardised(vectors: Matrix, mean: Matrix, scale: Matrix) -> Matrix:
    """Each dimension standardised, and then each row at the length √dimension."""
    rows: Matrix = unit_rows((vectors - mean) * scale) * np.float32(len(mean) ** 0.5)
    return rows


@dataclass(frozen=True, eq=False)
class SenseSpace:
    """With x the standardised vector, the map is x·linear + relu(x·inner + bias)·outer + bias.

    Attributes:
        mean, scale: (dimension,), of the vectors that it was learnt from.
        linear: (dimension, width).
        inner, inner_bias: (dimension, hidden) and (hidden,).
        outer, outer_bias: (hidden, width) and (width,).
        slope, midpoint: two uses have one sense with the log-odds slope × (cosine − midpoint).
        lemmas: those whose senses it was fitted on, so that a score can leave them out.
        origin: where it comes from, worded to follow "the sense space".
    """

    mean: Matrix
    scale: Matrix
    linear: Matrix
    inner: Matrix
    inner_bias: Matrix
    outer: Matrix
    outer_bias: Matrix
    slope: float = 1.0
    midpoint: float = 0.0
    lemmas: frozenset[str] = frozenset()
    origin: str = ""

    @property
    def width(self) -> int:
        return int(self.linear.shape[1])

    def __call__(self, vectors: NDArray[np.floating]) -> Matrix:
        """From raw (rows, dimension) to float32 (rows, width), each row of length 1.

        It is not affine: to average in the sense space, map first.
        """
        mapped = np.empty((len(vectors), self.width), np.float32)
        for start in range(0, len(vectors), _BATCH_ROWS):
            batch = slice(start, start + _BATCH_ROWS)
            x = standardised(np.asarray(vectors[batch], np.float32), self.mean, self.scale)
            hidden = np.maximum(x @ self.inner + self.inner_bias, 0)
            mapped[batch] = unit_rows(x @ self.linear + hidden @ self.outer + self.outer_bias)
        return mapped

    def log_odds(self, cosines: NDArray[np.floating]) -> NDArray[np.floating]:
        """That two uses have one sense, from their cosine in this space, at even prior odds."""
        return self.slope * (cosines - self.midpoint)

    def probability(self, cosines: NDArray[np.floating]) -> NDArray[np.floating]:
        # The logistic function, in a form that cannot overflow.
        chances: NDArray[np.floating] = (1 + np.tanh(self.log_odds(cosines) / 2)) / 2
        return chances

    def to_bytes(self) -> bytes:
        """A NumPy .npz file."""
        about = {name: getattr(self, name) for name in ("slope", "midpoint", "origin")}
        arrays: dict[str, Any] = {
            name: getattr(self, name).astype(np.float16 if name in _MATRICES else np.float32)
            for name in _WEIGHTS
        }
        text = json.dumps(about | {"lemmas": sorted(self.lemmas)})
        stream = io.BytesIO()
        np.savez_compressed(stream, about=np.frombuffer(text.encode(), np.uint8), **arrays)
        return stream.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> SenseSpace:
        try:
            with np.load(io.BytesIO(data)) as arrays:
                about = json.loads(arrays["about"].tobytes())
                weights = {name: arrays[name].astype(np.float32) for name in _WEIGHTS}
            return cls(**weights, **about | {"lemmas": frozenset(about["lemmas"])})
        except (KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
            raise StoreError(
                f"A sense space cannot be read ({error}). Learn it again: {call('learn')}"
            ) from error
