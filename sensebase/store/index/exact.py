"""Exact cosine search through FAISS."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from sensebase.errors import InputError
from sensebase.schema.arrays import Ids, Matrix, unit_rows
from sensebase.store.files.vectors import Vectors
from sensebase.store.index.faiss import largest_products

_MERGED_AT_ONCE = 8


def checked_k(k: int) -> int:
    if not isinstance(k, Integral) or k < 1:
        raise InputError(f"k must be a whole number of 1 or more, not {k!r}.")
    return int(k)


def as_matrix(values: ArrayLike) -> Matrix:
    """A user's vectors as finite float32 (rows, dimension). One vector is one row."""
    try:
        with np.errstate(over="ignore"):
            matrix = np.atleast_2d(np.asarray(values, np.float32))
    except (TypeError, ValueError) as error:
        raise InputError(f"The vectors are not a matrix of numbers: {error}") from None
    if matrix.ndim != 2 or not matrix.shape[1]:
        raise InputError(f"The vectors must have shape (rows, dimension), not {matrix.shape}.")
    if len(broken := np.flatnonzero(~np.isfinite(matrix).all(axis=1))):
        raise InputError(f"The vector in row {broken[0]} holds NaN or infinity.")
    return matrix


def unit_queries(values: ArrayLike, vectors: Vectors) -> Matrix:
    queries = as_matrix(values)
    if queries.shape[1] != vectors.dimension:
        raise InputError(
            f"The query has {queries.shape[1]} dimensions, and {vectors.space} has "
            f"{vectors.dimension}. Name the model that the query came from."
        )
    if len(zero := np.flatnonzero(~queries.any(axis=1))):
        raise InputError(f"The query in row {zero[0]} is all zeros, so it has no cosine.")
    return unit_rows(queries)


def top_cosines(
    queries: Matrix, batches: Iterable[tuple[Ids, Matrix]], k: int, device: str | None = None
) -> tuple[Matrix, Ids]:
    """The best (scores, ids) for each unit query among batches of (ids, vectors), best first.

    Both are (queries, k), or narrower if there are fewer than k non-zero vectors.
    """
    found = []
    for batch in batches:
        found.append(top_products(queries, *directions(*batch), k, device))
        if len(found) > _MERGED_AT_ONCE:
            found = [best_of(found, k)]
    return best_of(found or [_nothing(queries)], k)


def top_products(
    queries: Matrix, ids: Ids, units: Matrix, k: int, device: str | None = None
) -> tuple[Matrix, Ids]:
    """The best (scores, ids) among unit vectors, for `best_of` to put in order."""
    if not len(ids):
        return _nothing(queries)
    if len(queries) != 1:
        scores, rows = largest_products(queries, units, min(k, len(ids)), device)
    else:
        # For one query, a call to FAISS or BLAS would spend longer on waking its threads.
        scores = np.vecdot(units, queries)
        rows = scores.argpartition(-min(k, len(ids)))[None, -k:]
        scores = scores[rows]
    return np.maximum(np.minimum(scores, 1), -1), ids[rows]


def _nothing(queries: Matrix) -> tuple[Matrix, Ids]:
    return np.empty((len(queries), 0), np.float32), np.empty((len(queries), 0), np.int64)


def best_of(found: Sequence[tuple[Matrix, Ids]], k: int) -> tuple[Matrix, Ids]:
    """Merge several (scores, ids) of the same queries. Among equal scores, lower ids go first."""
    scores, ids = (np.concatenate(parts, axis=1) for parts in zip(*found, strict=True))
    best = np.arange(len(ids))[:, None], np.lexsort((ids, -scores), axis=1)[:, :k]
    return scores[best], ids[best]


def directions(ids: Ids, vectors: Matrix) -> tuple[Ids, Matrix]:
    """The unit rows, less the zero vectors."""
    with np.errstate(over="ignore"):
        squares = np.vecdot(vectors, vectors)
    if len(ids) and squares.min() > 1e-30 and squares.max() < 1e30:
        return ids, vectors * squares[:, None] ** -0.5
    directed = vectors.any(axis=1)
    return ids[directed], unit_rows(vectors[directed])
