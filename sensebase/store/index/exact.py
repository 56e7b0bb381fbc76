"""Exact cosine search: in NumPy, or through FAISS on a GPU."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from sensebase.errors import InputError
from sensebase.schema.arrays import Ids, Mask, Matrix, unit_rows
from sensebase.store.files.vectors import Vectors
from sensebase.store.index.faiss import largest_products_on_gpu

# The scores of each query's hits, and their ids. Both are (queries, hits).
Hits = tuple[Matrix, Ids]
# From some queries' numbers and a batch's ids, to which pairs of them may not be hits.
Exclusion = Callable[[Ids, Ids], Mask]

_PRODUCTS_AT_ONCE = 2_000_000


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
) -> Hits:
    """The k best of each unit query among batches of (ids, vectors), less the zero vectors."""
    return top_products(queries, (directions(*batch) for batch in batches), k, device)


def top_products(
    queries: Matrix,
    batches: Iterable[tuple[Ids, Matrix]],
    k: int,
    device: str | None = None,
    excluded: Exclusion | None = None,
) -> Hits:
    """The same among unit vectors, best first. An excluded pair scores minus infinity."""
    hits = [(np.empty((len(queries), 0), np.float32), np.empty((len(queries), 0), np.int64))]
    floors, unmerged = np.full(len(queries), -np.inf, np.float32), 0
    for ids, units in (batch for batch in batches if len(batch[0])):
        hits.append(_above_floors(queries, floors, ids, units, min(k, len(ids)), device, excluded))
        if (unmerged := unmerged + len(ids)) > 100 * k:
            hits, unmerged = [best_of(hits, k)], 0
            floors = hits[0][0][:, -1]
    scores, ids = best_of(hits, k)
    return scores.clip(-1, 1, out=scores, where=scores > -np.inf), ids


def _above_floors(
    queries: Matrix,
    floors: Matrix,
    ids: Ids,
    units: Matrix,
    k: int,
    device: str | None,
    excluded: Exclusion | None,
) -> Hits:
    """One batch's k best, in no order. A query that gains nothing from it may get none of them."""
    if excluded is None and len(queries) == 1:
        # For one query, a call to BLAS would spend longer on waking its threads.
        products = np.vecdot(units, queries)
        best = products.argpartition(-k)[None, -k:]
        return products[best], ids[best]
    if excluded is None and (on_gpu := largest_products_on_gpu(queries, units, k, device)):
        return on_gpu[0], ids[on_gpu[1]]
    scores, rows = np.full((len(queries), k), -np.inf, np.float32), np.zeros((len(queries), k), int)
    step = 1 + _PRODUCTS_AT_ONCE // len(units)
    for start in range(0, len(queries), step):
        products = queries[start : start + step] @ units.T
        # Selecting costs far more than a maximum, and few queries gain from a late batch.
        gaining = start + np.flatnonzero(products.max(axis=1) >= floors[start : start + step])
        products = products[gaining - start]
        if excluded:
            products[excluded(gaining, ids)] = -np.inf
        best = products.argmax(1)[:, None] if k == 1 else products.argpartition(-k)[:, -k:]
        scores[gaining], rows[gaining] = np.take_along_axis(products, best, axis=1), best
    return scores, ids[rows]


def best_of(answers: Sequence[Hits], k: int) -> Hits:
    """Merge several answers to the same queries. Among equal scores, lower ids go first."""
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
