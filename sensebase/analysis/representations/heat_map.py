"""A matrix of scores as a picture."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from sensebase.analysis.figures import FONT_SIZE, plain
from sensebase.schema.arrays import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_NUMBERED = 14


def draw_heat_map(
    panel: Axes, scores: Floats, rows: Sequence[object], columns: Sequence[object], *, label: str
) -> None:
    """Draw (rows, columns) scores. NaN, for a score that does not exist, is left grey."""
    from matplotlib import colormaps

    colours = colormaps["viridis"].with_extremes(bad="#E6E6E6")
    image = panel.imshow(np.ma.masked_invalid(scores), cmap=colours)
    small = FONT_SIZE - 2
    panel.set_xticks(range(len(columns)), map(plain, columns), fontsize=small)
    panel.set_yticks(range(len(rows)), map(plain, rows), fontsize=small)
    panel.tick_params(length=0)
    panel.spines[:].set_visible(False)
    if len(columns) > _MOST_NUMBERED:
        panel.tick_params(axis="x", labelrotation=90)
    if max(scores.shape) <= _MOST_NUMBERED:
        digits = 0 if np.nanmax(scores, initial=0) >= 10 else 2
        for row, column in np.argwhere(np.isfinite(scores)):
            score = scores[row, column]
            shade = "black" if np.asarray(image.norm(score)) > 0.6 else "white"
            text = f"{score:.{digits}f}"
            panel.text(column, row, text, ha="center", va="center", color=shade, size=small - 1)
    bar = panel.figure.colorbar(image, ax=panel, shrink=0.7)
    bar.set_label(label, fontsize=FONT_SIZE)
    bar.ax.tick_params(labelsize=FONT_SIZE - 1)
    bar.ax.spines[:].set_visible(False)
