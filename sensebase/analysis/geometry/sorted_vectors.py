"""Vectors put in the order of their words, which is not the order that they are stored in."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from sensebase.schema.arrays import Ids, Matrix
from sensebase.schema.errors import StoreError

MEMORY_BYTES = 768 * 2**20
SLICE_ROWS = 2048


@dataclass(frozen=True)
class SortedVectors:
    """`read(start, stop)` gives those rows as float32 (stop - start, dimension)."""

    dimension: int
    read: Callable[[int, int], Matrix]

    def slices(self, start: int, stop: int) -> Iterator[tuple[slice, Matrix]]:
        for low in range(start, stop, SLICE_ROWS):
            high = min(low + SLICE_ROWS, stop)
            yield slice(low, high), self.read(low, high)


@contextmanager
def sort_vectors(
    batches: Iterable[tuple[Ids, Matrix]], count: int, dimension: int
) -> Iterator[SortedVectors]:
    """Put each batch at its rows: in memory if they fit in `MEMORY_BYTES`, or else in a file.

    A word's first component needs its vectors together, and a covariance per word is too large.
    """
    row_bytes = dimension * np.dtype(np.float32).itemsize
    if count * row_bytes <= MEMORY_BYTES:
        matrix = np.empty((count, dimension), np.float32)
        for rows, batch in batches:
            matrix[rows] = batch
        yield SortedVectors(dimension, lambda start, stop: matrix[start:stop])
        return

    def read(start: int, stop: int) -> Matrix:
        file.seek(start * row_bytes)
        values = np.frombuffer(file.read((stop - start) * row_bytes), np.float32)
        return values.reshape(-1, dimension)

    try:
        with tempfile.TemporaryFile(prefix="sensebase-") as file:
            for rows, batch in batches:
                for first, run in _runs(rows, batch):
                    file.seek(first * row_bytes)
                    file.write(run.data)
            yield SortedVectors(dimension, read)
    except OSError as error:
        raise StoreError(
            f"Cannot sort {count * row_bytes / 1e9:.1f} GB of vectors in {tempfile.gettempdir()}: "
            f"{error.strerror}. Set TMPDIR to a folder with room, or select fewer tokens."
        ) from error


def _runs(rows: Ids, batch: Matrix) -> Iterator[tuple[int, Matrix]]:
    """Vectors whose rows follow one another, each run with its first row."""
    order = np.argsort(rows)
    rows, batch = rows[order], batch[order]
    starts = np.flatnonzero(np.diff(rows, prepend=-2) != 1).tolist()
    for start, stop in pairwise([*starts, len(rows)]):
        yield int(rows[start]), batch[start:stop]
