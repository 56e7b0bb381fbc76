"""The quartet distance from a tree to a reference."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from sensebase.analysis.languages.phylogeny import Tree

_UNRESOLVED = -1


def quartet_distance(tree: Tree, reference: Tree) -> float | None:
    """Of the sets of four leaves that the reference splits two and two, the share split otherwise.

    Roots play no part, and a random tree scores 2/3. The tree must have all the reference's
    leaves. None if the reference resolves no quartet.
    """
    names = reference.leaves
    ours, theirs = _shared_clades(tree, names), _shared_clades(reference, names)
    wrong = resolved = 0
    for a, b in combinations(range(len(names) - 2), 2):
        c, d = (places + b + 1 for places in np.triu_indices(len(names) - b - 1, 1))
        truth = _splits(theirs, a, b, c, d)
        known = truth != _UNRESOLVED
        resolved += int(known.sum())
        wrong += int((known & (_splits(ours, a, b, c, d) != truth)).sum())
    return wrong / resolved if resolved else None


def _shared_clades(tree: Tree, names: Sequence[str]) -> NDArray[np.int64]:
    """For each two of the names, the number of clades that hold both."""
    members = np.array([np.isin(names, clade.leaves) for clade in tree.clades()], np.int64)
    members = members.reshape(-1, len(names))
    return members.T @ members


def _splits(
    shared: NDArray[np.int64], a: int, b: int, c: NDArray[np.intp], d: NDArray[np.intp]
) -> NDArray[np.intp]:
    """0 for ab|cd, 1 for ac|bd, 2 for ad|bc. By the four-point condition, the largest sum wins."""
    sums = np.stack(
        [shared[a, b] + shared[c, d], shared[a, c] + shared[b, d], shared[a, d] + shared[b, c]]
    )
    return np.where(sums.max(axis=0) > sums.min(axis=0), sums.argmax(axis=0), _UNRESOLVED)
