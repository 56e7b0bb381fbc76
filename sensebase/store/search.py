"""Exact cosine search through FAISS."""

from __future__ import annotations

from collections.abc import Iterable
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from sensebase.schema.errors import InputError
from sensebase.schema.passages import Ids, Matrix
from sensebase.store.files import read_ids
from sensebase.store.vectors import Vectors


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


def unit_rows(matrix: Matrix) -> Matrix:
    """Each row at length 1. A zero row stays zero."""
    # Squares of large float32 values overflow.
    norms = np.sqrt(np.einsum("ij,ij->i", matrix, matrix, dtype=np.float64))
    return np.ascontiguousarray(matrix / np.where(norms, norms, 1).astype(np.float32)[:, None])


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
    queries: Matrix, batches: Iterable[tuple[Ids, Matrix]], k: int
) -> tuple[Matrix, Ids]:
    """The best (scores, ids) for each unit query among batches of (ids, vectors), best first.

    Both are (queries, k), or narrower if there are fewer than k non-zero vectors.
    """
    import faiss

    scores = np.empty((len(queries), 0), np.float32)
    best = np.empty((len(queries), 0), np.int64)
    for ids, vectors in batches:
        directed = vectors.any(axis=1)
        if not directed.all():
            ids, vectors = ids[directed], vectors[directed]
        if not len(ids):
            continue
        found, rows = faiss.knn(
            queries, unit_rows(vectors), min(k, len(ids)), metric=faiss.METRIC_INNER_PRODUCT
        )
        scores, best = np.hstack([scores, found]), np.hstack([best, ids[rows]])
        order = np.lexsort((best, -scores), axis=1)[:, :k]
        scores, best = np.take_along_axis(scores, order, 1), np.take_along_axis(best, order, 1)
    return scores.clip(-1, 1), best


def search(
    vectors: Vectors, queries: ArrayLike, *, k: int, among: Ids | None = None
) -> tuple[Matrix, Ids]:
    """The k stored vectors nearest to each query, from `among` if given: (scores, ids)."""
    units, k = unit_queries(queries, vectors), checked_k(k)
    ids = np.sort(read_ids(vectors.root, vectors.files)) if among is None else among
    return top_cosines(units, ((ids[rows], batch) for rows, batch in vectors.scan(ids)), k)
