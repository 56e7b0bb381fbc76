"""The map itself, and its form as bytes."""

import io
import json
import zipfile
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from sensebase.analysis.sense_space.definition_map import DefinitionMap
from sensebase.errors import StoreError
from sensebase.messages import call
from sensebase.schema.arrays import Mask, Matrix, Reals, standardised, unit_rows

_WEIGHTS = ("mean", "scale", "linear", "inner", "inner_bias", "outer", "outer_bias")
# The matrices are nearly all of the size, and lose nothing that shows in a score as float16.
_MATRICES = ("linear", "inner", "outer")
_BATCH_ROWS = 8192


class Crossing(NamedTuple):
    """What a space that was learnt with translations knows of pairs in two languages.

    Attributes:
        slope, midpoint: their curve, in place of the space's own.
        axes: (dimension, languages − 1), the directions in which standardised vectors show their
            language. Along them, a language usually lies about 1 from the training language.
    """

    slope: float
    midpoint: float
    axes: Matrix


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
        crossing: None if it is calibrated only within a language.
        definition_map: fitted on the same uses, if an inventory defines their senses.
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
    crossing: Crossing | None = None
    definition_map: DefinitionMap | None = None

    @property
    def width(self) -> int:
        return int(self.linear.shape[1])

    def __call__(self, vectors: Reals) -> Matrix:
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

    def log_odds(self, cosines: Reals, across: Mask | bool = False) -> Reals:
        """That two uses have one sense, from their cosine in this space, at even prior odds.

        `across` says which pairs are in two languages.
        """
        other = self.crossing or self
        return np.where(
            across, other.slope * (cosines - other.midpoint), self.slope * (cosines - self.midpoint)
        )

    def probability(self, cosines: Reals, across: Mask | bool = False) -> Reals:
        # The logistic function, in a form that cannot overflow.
        chances: Reals = (1 + np.tanh(self.log_odds(cosines, across) / 2)) / 2
        return chances

    def to_bytes(self) -> bytes:
        """A NumPy .npz file."""
        about = {name: getattr(self, name) for name in ("slope", "midpoint", "origin")}
        arrays: dict[str, Any] = {
            name: getattr(self, name).astype(np.float16 if name in _MATRICES else np.float32)
            for name in _WEIGHTS
        }
        if self.crossing is not None:
            about["crossing"] = self.crossing._asdict()
            arrays["axes"] = about["crossing"].pop("axes")
        if self.definition_map is not None:
            for name, array in self.definition_map._asdict().items():
                arrays[name] = array.astype(np.float16 if array.ndim > 2 else np.float32)
        text = json.dumps(about | {"lemmas": sorted(self.lemmas)})
        stream = io.BytesIO()
        np.savez_compressed(stream, about=np.frombuffer(text.encode(), np.uint8), **arrays)
        return stream.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        try:
            with np.load(io.BytesIO(data)) as arrays:
                about = json.loads(arrays["about"].tobytes())
                weights = {name: arrays[name].astype(np.float32) for name in _WEIGHTS}
                if "crossing" in about:
                    about["crossing"] = Crossing(axes=arrays["axes"], **about["crossing"])
                if "word_weights" in arrays:
                    parts = (arrays[name].astype(np.float32) for name in DefinitionMap._fields)
                    about["definition_map"] = DefinitionMap(*parts)
            return cls(**weights, **about | {"lemmas": frozenset(about["lemmas"])})
        except (KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
            raise StoreError(
                f"A sense space cannot be read ({error}). Learn it again: {call('learn')}"
            ) from error
