"""Dominant sets (Pavan and Pelillo 2007), found by replicator dynamics and peeled off in turn."""

from __future__ import annotations

import numpy as np

from sensebase.schema.arrays import Floats, Ids, Matrix

# The dynamics stop when a step moves the shares by less than this, in Euclidean length.
TOLERANCE = 1e-6
# A use whose share is then above this belongs to the set.
CUTOFF = 1e-5
_MOST_STEPS = 100_000
# Testing for convergence costs more than a step, so it is done only this often.
_STEPS_A_TEST = 10
# A share this small cannot return before the dynamics stop. Dropping it shrinks the matrix.
_EXTINCT = 1e-30


def dominant_sets(units: Matrix) -> Ids:
    """The cluster of each unit row, numbered in the order that they were peeled off."""
    weights = cosine_weights(units)
    clusters = np.empty(len(units), np.int64)
    left, found = np.arange(len(units)), 0
    while weights.any():
        inside = replicate(weights) > CUTOFF
        clusters[left[inside]] = found
        left, weights, found = left[~inside], weights[np.ix_(~inside, ~inside)], found + 1
    # No edge joins the uses that remain, so each stands alone.
    clusters[left] = found + np.arange(len(left))
    return clusters


def cosine_weights(units: Matrix) -> Floats:
    """The graph: (uses, uses), with a zero diagonal. A negative cosine is no edge."""
    precise = units.astype(np.float64)
    weights: Floats = np.maximum(precise @ precise.T, 0)
    np.fill_diagonal(weights, 0)
    return weights


def replicate(weights: Floats) -> Floats:
    """Repeat x ← x ∘ Ax / xᵀAx from equal shares, towards a local maximum of xᵀAx: (uses,)."""
    result, alive = np.zeros(len(weights)), np.arange(len(weights))
    shares = np.full(len(weights), 1 / len(weights))
    for _ in range(_MOST_STEPS // _STEPS_A_TEST):
        for _ in range(_STEPS_A_TEST):
            before, payoffs = shares, weights.dot(shares)
            shares = before * payoffs
            shares /= before.dot(payoffs)
        step = shares - before
        if step.dot(step) < TOLERANCE**2:
            break
        if shares.min() < _EXTINCT:
            kept = shares >= _EXTINCT
            alive, shares, weights = alive[kept], shares[kept], weights[kept][:, kept]
    result[alive] = shares
    return result
