"""Sets of ids, kept as ranges."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from sensebase.schema.arrays import Ids
from sensebase.store.entries import Ranges


def merged(ranges: Ranges) -> list[list[int]]:
    """The same ids in the fewest ranges, ascending."""
    result: list[list[int]] = []
    for start, stop in sorted(map(tuple, ranges)):
        if result and start <= result[-1][1]:
            result[-1][1] = max(stop, result[-1][1])
        elif start < stop:
            result.append([start, stop])
    return result


def within(ids: Ids, ranges: Ranges) -> NDArray[np.bool_]:
    edges = np.array(merged(ranges), np.int64).reshape(-1)
    inside: NDArray[np.bool_] = np.searchsorted(edges, ids, side="right") % 2 == 1
    return inside


def outside(ids: Ids, ranges: Ranges) -> NDArray[np.bool_]:
    return ~within(ids, ranges)


def size(ranges: Ranges) -> int:
    return sum(stop - start for start, stop in ranges)
