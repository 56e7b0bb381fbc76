"""What moves a word's vector without changing its sense, and how to take it out."""

from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sensebase.schema.arrays import Floats, Ids, Matrix, codes, unit_rows

Mask = NDArray[np.bool_]

_LIKE_USES = 5
# Only part of a spelling's offset is removed, since spelling can be evidence too: "glasses".
_FORM_SHARE_BEFORE_CUT, _FORM_SHARE_BEFORE_SPLITS = 0.5, 0.7


class Surface(NamedTuple):
    """Each use's spelling as a number, and whether it opens its sentence or a quotation."""

    forms: Ids
    initial: Mask
    quoted: Mask

    @classmethod
    def of(cls, uses: pa.Table) -> Self:
        return cls(codes(uses["form"]), uses["initial"].to_numpy(), uses["quoted"].to_numpy())

    def take(self, rows: Ids) -> "Surface":
        return Surface(self.forms[rows], self.initial[rows], self.quoted[rows])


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
        moved[rows[marked]] = without_offset(units[rows], marked, _FORM_SHARE_BEFORE_CUT)[marked]
    return moved


def without_surface(units: Matrix, surface: Surface) -> Floats:
    """Centred, less the offsets of quoted and sentence-initial uses, and part of each spelling's.

    A rare spelling's offset is mostly its uses' own meaning, so less of it is removed.
    """
    units = without_offset(units, surface.quoted)
    points: Floats = units - units.mean(axis=0, dtype=np.float64)
    if surface.initial.sum() > 1:
        for rows in (surface.initial, ~surface.initial):
            points[rows] -= points[rows].sum(axis=0) / max(rows.sum(), 1)
    for form in np.unique(surface.forms):
        rows = surface.forms == form
        points[rows] -= _FORM_SHARE_BEFORE_SPLITS * points[rows].sum(axis=0) / (rows.sum() + 2)
    return points
