"""What moves a word's vector without changing its sense, and how to take it out."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sensebase.schema.arrays import Ids, Matrix, unit_rows

Mask = NDArray[np.bool_]

_LIKE_USES = 5
# Only part, since spelling can be evidence too: "glasses".
_FORM_SHARE = 0.5


class Surface(NamedTuple):
    """Each is (uses,).

    Attributes:
        forms: a number for each spelling.
        initial: whether the use opens its sentence.
        quoted: whether it comes straight after a quotation mark.
    """

    forms: Ids
    initial: Mask
    quoted: Mask

    def take(self, rows: Ids) -> Surface:
        return Surface(*(part[rows] for part in self))  # type: ignore[arg-type]


def without_offset(units: Matrix, marked: Mask, share: float = 1) -> Matrix:
    """The marked rows, less the way in which they all differ from the unmarked rows most like them.

    Comparing with those, and not with all the others, keeps what the marked uses mean: a word in
    quotation marks is often in its figurative sense.
    """
    if marked.sum() < 2 or marked.all():
        return units
    plain = units[~marked]
    nearest = np.argsort(-units[marked] @ plain.T, axis=1, kind="stable")[:, :_LIKE_USES]
    gaps = units[marked] - plain[nearest].mean(axis=1)
    moved = units.copy()
    # Among only a few, the mean gap is mostly their own meaning, so less of it is removed.
    moved[marked] = unit_rows(units[marked] - share * gaps.sum(axis=0) / (len(gaps) + 1))
    return moved


def without_inflection(units: Matrix, forms: Ids) -> Matrix:
    """Each spelling's uses, less part of their offset from the commonest spelling's."""
    sizes, moved = np.bincount(forms), units.copy()
    for form in np.flatnonzero(sizes > 1):
        rows = np.flatnonzero((forms == form) | (forms == sizes.argmax()))
        marked = forms[rows] == form
        moved[rows[marked]] = without_offset(units[rows], marked, _FORM_SHARE)[marked]
    return moved
