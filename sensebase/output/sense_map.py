"""Drawing the uses of a word as points, with a colour and a shape for each sense."""

from __future__ import annotations

import html
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sensebase.analysis.sense_map import Points, SenseUses
from sensebase.messages import counted
from sensebase.output import figures
from sensebase.output.figures import GREY, MARKERS, PALETTE, colour, plain
from sensebase.output.result import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# More colours and shapes than this cannot be told apart, so rarer senses share a grey.
NAMED_SENSES = 12
_LEGEND_WIDTH = 46


class _Mark(NamedTuple):
    """One entry of the legend, and the `rows` of its points. A colour's second use is hollow."""

    label: str
    rows: list[int]
    colour: str
    marker: str
    fill: str | None = None


@dataclass(frozen=True, repr=False)
class SenseMap(Points, Result):
    """The points as rows, and the matplotlib `figure`, which is what a notebook shows."""

    def _repr_html_(self) -> str:
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self.notes)
        return f'<img src="{figures.data_address(self.figure)}" style="max-width: 100%">{notes}'


def draw_sense_map(points: Points) -> Figure:
    """The same points in each panel, under one legend."""
    from matplotlib.lines import Line2D

    panels, title, marks = points.panels, points.title, _marks(points.senses)
    side = 5.2 if len(panels) == 1 else 4.0
    figure, grid = figures.panel_grid(len(panels), size=(side, side + 0.2))
    if guessed := {row for sense in points.senses for row in sense.guessed}:
        title += ". Pale points are guesses"
    figure.suptitle(plain(title), fontsize=figures.FONT_SIZE + 3, x=0.01, ha="left")
    area = float(np.clip(70 * side / np.sqrt(len(panels[0].points)), 7, 45))
    for axes, panel in zip(grid, panels, strict=True):
        # Grey goes underneath, and a rare sense on top of a frequent one.
        for _, rows, shade, marker, fill in sorted(marks, key=lambda mark: mark.colour != GREY):
            x, y = panel.points[rows].T
            dots = axes.scatter(x, y, area, fill or shade, marker=marker, ec=shade, lw=bool(fill))
            dots.set(alpha=[0.3 if row in guessed else 0.85 for row in rows])
        figures.set_title(axes, panel.title)
        axes.set(xticks=[], yticks=[], xlabel=panel.axis_labels[0], ylabel=panel.axis_labels[1])
        axes.set_aspect("equal", adjustable="datalim")
        axes.spines[:].set(visible=True, color="#CCCCCC")
    if marks[0].label:
        keys = {
            label: Line2D([], [], ls="", marker=marker, ms=8, color=shade, mfc=fill or shade)
            for label, _, shade, marker, fill in marks
        }
        figures.add_legend(figure, keys)
    return figure


def _marks(senses: Sequence[SenseUses]) -> list[_Mark]:
    named = [sense for sense in senses if sense.name is not None]
    unnamed = [row for sense in senses if sense.name is None for row in sense.rows]
    if not named:
        return [_Mark("", unnamed, colour(0), "o")]
    shown = NAMED_SENSES - any(sense.colour >= NAMED_SENSES for sense in named)
    marks = []
    for sense in named:
        if (number := sense.colour) < shown:
            marker, fill = MARKERS[number % len(MARKERS)], None if number < len(PALETTE) else "w"
            marks.append(_Mark(_label(sense), sense.rows, colour(number), marker, fill))
    if rare := [row for sense in named if sense.colour >= shown for row in sense.rows]:
        label = f"{len(named) - len(marks)} other senses ({counted(len(rare), 'use')})"
        marks.append(_Mark(label, rare, GREY, "o"))
    if unnamed:
        marks.append(_Mark(f"no sense ({counted(len(unnamed), 'use')})", unnamed, GREY, "."))
    return marks


def _label(sense: SenseUses) -> str:
    name = sense.name or ""
    if len(name) > _LEGEND_WIDTH:
        # Sense keys often differ only at the end.
        name = f"{name[: _LEGEND_WIDTH // 2]}…{name[-_LEGEND_WIDTH // 2 :]}"
    gloss = textwrap.wrap(sense.gloss or "", _LEGEND_WIDTH, max_lines=2, placeholder=" …")
    guessed = f", {len(sense.guessed):,} guessed" if sense.guessed else ""
    uses = counted(len(sense.rows), "use")
    return "\n".join(map(plain, [f"{name} ({uses}{guessed})", *gloss]))
