"""Retrieval accuracy: how often a row's nearest neighbour on the other side is its counterpart."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sensebase.analysis.representations.rounding import centred
from sensebase.schema.arrays import Ids, Matrix
from sensebase.store.search import top_cosines, unit_rows


@dataclass(frozen=True)
class Directions:
    """Centred vectors (n, d) at length 1. Centring removes what a whole language has in common."""

    rows: Matrix


def directions(vectors: Matrix) -> Directions | None:
    """None if the vectors are constant."""
    deviations = centred(vectors)
    return None if deviations is None else Directions(unit_rows(deviations.astype(np.float32)))


def retrieval(a: Directions, b: Directions) -> tuple[float, float]:
    """The percentages of a's rows found among b's, and of b's among a's, in one shared space."""
    n = len(a.rows)
    rows = np.arange(n)
    return 100 * _hits(a.rows, b.rows, rows) / n, 100 * _hits(b.rows, a.rows, rows) / n


def rotated_retrieval(a: Directions, b: Directions) -> tuple[float, float]:
    """The same between two spaces, which share no axes and may differ in width.

    Each half of the rows is looked up through the rotation (orthogonal Procrustes) that best
    aligns the other half, so no row helps to find itself.
    """
    n = len(a.rows)
    halves = np.array_split(np.random.default_rng(1).permutation(n), 2)
    forward = backward = 0
    for fitted, sought in (halves, halves[::-1]):
        left, values, right = np.linalg.svd(a.rows[fitted].T @ b.rows[fitted], full_matrices=False)
        # Axes that the fitted rows never use could be paired in any way.
        used = values >= 1e-6 * values[0]
        x, y = a.rows @ left[:, used], b.rows @ right[used].T
        forward += _hits(unit_rows(x[sought]), y, sought)
        backward += _hits(unit_rows(y[sought]), x, sought)
    return 100 * forward / n, 100 * backward / n


def _hits(queries: Matrix, candidates: Matrix, answers: Ids) -> int:
    _, nearest = top_cosines(queries, [(np.arange(len(candidates)), candidates)], 1)
    return int((nearest == answers[:, None]).sum())
