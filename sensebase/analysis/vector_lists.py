"""What a SQL formula is given: a list of vectors, or a list of ids whose vectors are read in place.

A list of vectors inside DuckDB costs ten times their size, so ids are the way for large groups.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa

from sensebase.errors import QueryError
from sensebase.messages import warn
from sensebase.schema.arrays import Ids, Matrix
from sensebase.store.files.vectors import Vectors

# Short lists are read together, up to this many values, since each read visits every file.
_VALUES_AT_ONCE = 12_000_000

Blocks = Iterable[tuple[Ids, Matrix]]


@dataclass(frozen=True)
class VectorList:
    """`scan` gives blocks of (places in the list, vectors). An id without a vector is in none."""

    size: int
    dimension: int
    scan: Callable[[], Blocks]

    def blocks(self) -> Iterator[Matrix]:
        return (block for _, block in self.scan())

    def whole(self) -> tuple[Ids, Matrix]:
        """The places that have a vector, ascending, and their vectors."""
        places, blocks = zip(*self.scan(), strict=True)
        order = np.argsort(np.concatenate(places))
        return np.concatenate(places)[order], np.concatenate(blocks)[order]


def given_list(name: str, vectors: pa.Array | None) -> VectorList | None:
    """A list of vectors that the formula `name` was given. None if it is null or empty."""
    if vectors is None or not len(vectors):
        return None
    if len(vectors.value_lengths().unique()) > 1:
        raise QueryError(f"{name} was given vectors of different widths. Group by model.")
    matrix = vectors.flatten().to_numpy(zero_copy_only=False).reshape(len(vectors), -1)
    if not matrix.size or not np.isfinite(matrix).all():
        raise QueryError(
            f"{name} was given a vector that is empty, or holds null, NaN or infinity."
        )
    size, dimension = matrix.shape
    return VectorList(size, dimension, lambda: [(np.arange(size), matrix)])


def stored_lists(
    name: str, vectors: Vectors, transform: Callable[[Matrix], Matrix], lists: Sequence[Ids]
) -> Iterator[VectorList | None]:
    """The vectors of each list of ids. None for a list in which no id has one."""
    ids, bounds = np.concatenate(lists), np.cumsum([0, *map(len, lists)])
    present = vectors.has(ids)
    if not present.all():
        warn(f"{name} leaves out the ids that have no vector from {vectors.space}.")

    def scan(ids: Ids) -> Blocks:
        return ((places, transform(block)) for places, block in vectors.scan(ids))

    def in_memory(places: Ids, matrix: Matrix) -> Blocks:
        return [(places, transform(matrix))]

    most = _VALUES_AT_ONCE // vectors.dimension
    loaded, loaded_until = np.empty((0, vectors.dimension), np.float32), 0
    for start, stop in pairwise(bounds):
        places = np.flatnonzero(present[start:stop])
        if not len(places):
            yield None
        elif stop - start > most:
            yield VectorList(stop - start, vectors.dimension, partial(scan, ids[start:stop]))
        else:
            if stop > loaded_until:
                loaded_until = bounds[np.searchsorted(bounds, start + most, "right") - 1]
                loaded = vectors.take(ids[start:loaded_until][present[start:loaded_until]])
            matrix, loaded = loaded[: len(places)], loaded[len(places) :]
            yield VectorList(stop - start, vectors.dimension, partial(in_memory, places, matrix))
