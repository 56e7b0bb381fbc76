"""The measures by name, and how many rows each needs."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sensebase.analysis.representations import cca, cka, retrieval
from sensebase.schema.arrays import Matrix
from sensebase.schema.errors import QueryError
from sensebase.schema.options import check_choice

logger = logging.getLogger(__name__)

Side = cca.Whitened | cka.Kernel | retrieval.Directions

_FEWEST_ROWS = 4
_AMPLE_ROWS_PER_DIMENSION = 10


@dataclass(frozen=True)
class Measure:
    """A similarity in two steps, so that a side is prepared once however many pairs it is in.

    Attributes:
        prepare: from (n, d) vectors; None where the measure is undefined for them.
        score: from two prepared sides: first to second, and second to first.
        fits_directions: whether it is a kind of CCA, and so needs more rows than dimensions.
        spectral: whether its chance level depends on more than the shapes of the two sides.
        best: the score of a side against itself.
    """

    name: str
    title: str
    prepare: Callable[[Matrix], Side | None]
    score: Callable[[Any, Any], tuple[float, float]]
    fits_directions: bool = False
    spectral: bool = False
    best: float = 1.0


_MEASURES = (
    Measure("pwcca", "PWCCA", cca.whiten, cca.pwcca, fits_directions=True),
    Measure("cca", "mean CCA", cca.whiten, cca.mean_cca, fits_directions=True),
    Measure("svcca", "SVCCA", cca.whiten_leading, cca.mean_cca, fits_directions=True),
    Measure("cka", "linear CKA", cka.linear_kernel, cka.cka, spectral=True),
    Measure("debiased-cka", "debiased CKA", cka.debiased_kernel, cka.debiased_cka, spectral=True),
    Measure("retrieval", "retrieval (%)", retrieval.directions, retrieval.retrieval, best=100.0),
)


def find_measure(name: str, *, shared_axes: bool = True) -> Measure:
    """`shared_axes` says that both sides come from one model, so that cosines mean something."""
    measures = {measure.name: measure for measure in _MEASURES}
    check_choice("--metric", name, measures)
    if name == "retrieval" and not shared_axes:
        return replace(measures[name], score=retrieval.rotated_retrieval)
    return measures[name]


def check_rows(measure: Measure, n: int, width: int, *, notes: Sequence[str] = ()) -> None:
    """Refuse too few rows for the measure, and warn of few. `notes` may say where others went."""
    why = "".join(f" {note}" for note in notes)
    if measure.fits_directions and n <= width:
        raise QueryError(
            f"{measure.title} needs more rows than dimensions, and there are {n:,} rows for "
            f"{width:,}: any data at all would score 1. Embed or select more rows "
            f"({_AMPLE_ROWS_PER_DIMENSION * width:,} are ample), use a narrower model, or choose "
            f"--metric debiased-cka or --metric retrieval, which have no such limit.{why}"
        )
    if n < _FEWEST_ROWS:
        raise QueryError(
            f"There are only {n} rows, and {measure.title} needs {_FEWEST_ROWS} or more. "
            f"Embed or select more.{why}"
        )
    if measure.fits_directions and n < _AMPLE_ROWS_PER_DIMENSION * width:
        chance = f"about {0.85 * math.sqrt(width / n):.2f} or more"
        logger.warning(
            "%s rows are few for %s dimensions: unrelated data can score %s. "
            "Compare scores only at the same n, or use --metric debiased-cka.",
            # SVCCA keeps fewer directions, and how many is not yet known.
            *(f"{n:,}", f"{width:,}", "well above 0" if measure.name == "svcca" else chance),
        )
