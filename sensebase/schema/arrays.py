"""The kinds of array that pass between the parts, and the few operations that all share."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence, Sized
from itertools import pairwise
from typing import Any, TypeVar, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Matrix = NDArray[np.float32]
Floats = NDArray[np.float64]
Reals = NDArray[np.floating]
Ids = NDArray[np.int64]
Mask = NDArray[np.bool_]

T = TypeVar("T")
Key = TypeVar("Key")
Sliceable = TypeVar("Sliceable", bound=Sequence[Any] | NDArray[Any])


def batched(items: Sliceable, size: int) -> list[Sliceable]:
    """Consecutive slices of that size. The last may be shorter."""
    return [cast("Sliceable", items[start : start + size]) for start in range(0, len(items), size)]


def split_like(rows: Matrix, groups: Iterable[Sized]) -> list[Matrix]:
    """Consecutive parts of the rows, each as long as one of the groups."""
    return [rows[start:stop] for start, stop in pairwise(np.cumsum([0, *map(len, groups)]))]


def grouped(items: Iterable[T], key: Callable[[T], Key | None]) -> dict[Key, list[T]]:
    """In the order in which they come. Items whose key is None are left out."""
    groups = defaultdict(list)
    for item in items:
        if (group := key(item)) is not None:
            groups[group].append(item)
    return dict(groups)


def unit_rows(matrix: Matrix) -> Matrix:
    """Each row at length 1. A zero row stays zero."""
    # Squares of large float32 values overflow.
    norms = np.sqrt(np.einsum("ij,ij->i", matrix, matrix, dtype=np.float64))
    return np.ascontiguousarray(matrix / np.where(norms, norms, 1).astype(np.float32)[:, None])


def add_rows(sums: Reals, owners: Ids, vectors: NDArray[np.floating]) -> None:
    """Add each vector to the row of `sums` that owns it."""
    from scipy.sparse import csr_array

    if len(owners):
        present, members = np.unique(owners, return_inverse=True)
        ones = np.ones(len(owners), sums.dtype)
        sums[present] += csr_array((ones, (members, np.arange(len(owners))))) @ vectors


def codes(column: pa.ChunkedArray) -> Ids:
    """A number for each distinct value, and -1 for null."""
    indices = column.combine_chunks().dictionary_encode().indices
    numbers: Ids = indices.fill_null(-1).to_numpy().astype(np.int64)
    return numbers


# A vector this many times as long as its layer's usual ones is an outlier. Those differ by 2 or so.
OUTSIZED_NORM = 5


def standardised(vectors: Matrix, mean: Matrix, scale: Matrix) -> Matrix:
    """Each dimension standardised, and then each row at the length √dimension."""
    rows: Matrix = unit_rows((vectors - mean) * scale) * np.float32(len(mean) ** 0.5)
    return rows
