"""Exact cosine search: in NumPy, or through FAISS on a GPU."""

from collections.abc import Iterable, Sequence
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from sensebase.errors import InputError
from sensebase.schema.arrays import Ids, Matrix, unit_rows
from sensebase.store.files.vectors import Vectors
from sensebase.store.index.faiss import largest_products_on_gpu

_MERGED_AT_ONCE = 8
_PRODUCTS_AT_ONCE = 4_000_000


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
    best = []
    for batch in batches:
        best.append(top_products(queries, *directions(*batch), k, device))
        if len(best) > _MERGED_AT_ONCE:
            best = [best_of(best, k)]
    return best_of(best or [_nothing(queries)], k)


def top_products(
    queries: Matrix, ids: Ids, units: Matrix, k: int, device: str | None = None
) -> tuple[Matrix, Ids]:
    """The best (scores, ids) among unit vectors, for `best_of` to put in order."""
    if not len(ids):
        return _nothing(queries)
    k = min(k, len(ids))
    on_gpu = largest_products_on_gpu(queries, units, k, device)
    scores, rows = on_gpu or _largest_products(queries, units, k)
    return np.maximum(np.minimum(scores, 1), -1), ids[rows]


def _largest_products(queries: Matrix, units: Matrix, k: int) -> tuple[Matrix, Ids]:
    """Each query's k largest inner products, in no order, and the rows that give them."""
    if len(queries) == 1:
        # For one query, a call to BLAS would spend longer on waking its threads.
        products = np.vecdot(units, queries)
        best = products.argpartition(-k)[None, -k:]
        return products[best], best
    scores, rows = np.empty((len(queries), k), np.float32), np.empty((len(queries), k), np.int64)
    step = 1 + _PRODUCTS_AT_ONCE // len(units)
    for block in (slice(start, start + step) for start in range(0, len(queries), step)):
        products = queries[block] @ units.T
        rows[block] = products.argmax(1)[:, None] if k == 1 else products.argpartition(-k)[:, -k:]
        scores[block] = np.take_along_axis(products, rows[block], axis=1)
    return scores, rows


def _nothing(queries: Matrix) -> tuple[Matrix, Ids]:
    return np.empty((len(queries), 0), np.float32), np.empty((len(queries), 0), np.int64)


def best_of(answers: Sequence[tuple[Matrix, Ids]], k: int) -> tuple[Matrix, Ids]:
    """Merge several (scores, ids) of the same queries. Among equal scores, lower ids go first."""
    scores, ids = (np.concatenate(parts, axis=1) for parts in zip(*answers, strict=True))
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
