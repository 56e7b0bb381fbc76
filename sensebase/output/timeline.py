"""Drawing the shares of a word's senses in each period."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from sensebase.analysis.change.groups import are_numbers, in_order
from sensebase.output.figures import (
    FONT_SIZE,
    GREY,
    PALETTE,
    add_legend,
    colour,
    panel_grid,
    plain,
    save_figure,
)
from sensebase.schema.report import Report

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# The uses of each sense in each period.
Counts = Mapping[str, Mapping[str, int]]

_MOST_TICKS = 24


def plot_change(by: str, report: Report, path: Path) -> None:
    """From the rows of `change` for one lemma: a panel for each POS, model and layer."""
    panels: dict[str, dict[str, dict[str, int]]] = defaultdict(lambda: defaultdict(dict))
    for row in report.table.to_pylist():
        word = row["lemma"] + (f" ({row['pos']})" if row["pos"] else "")
        title = f"{word}: {row['shares_of']}"
        title += f" of {row['model']}, layer {row['layer']}" * (row["shares_of"] == "clusters")
        panels[title][row["sense"]][row["group"]] = row["n"]
    save_figure(draw_timelines(panels, by), path)


def draw_timelines(panels: Mapping[str, Counts], by: str) -> Figure:
    """Stacked bars, under one legend. Senses too many for the colours share a grey."""
    from matplotlib.patches import Patch

    sizes: dict[str, int] = defaultdict(int)
    for counts in panels.values():
        for sense, periods in counts.items():
            sizes[sense] += sum(periods.values())
    senses = sorted(sizes, key=lambda sense: -sizes[sense])
    named = senses if len(senses) <= len(PALETTE) else senses[: len(PALETTE) - 1]
    figure, grid = panel_grid(len(panels), size=(7, 3.2), columns=1)
    for axes, (title, counts) in zip(grid, panels.items(), strict=True):
        _draw_bars(axes, counts, named)
        axes.set_title(plain(title), fontsize=FONT_SIZE + 2, loc="left")
        axes.set(xlabel=plain(by), ylabel="share of the uses")
    keys = {f"{plain(s)} ({sizes[s]:,})": Patch(color=colour(n)) for n, s in enumerate(named)}
    if rare := senses[len(named) :]:
        keys[f"{len(rare)} rarer senses ({sum(map(sizes.__getitem__, rare)):,})"] = Patch(
            color=GREY
        )
    add_legend(figure, list(keys.values()), list(keys))
    return figure


def _draw_bars(axes: Axes, counts: Counts, named: Sequence[str]) -> None:
    periods = in_order({period for own in counts.values() for period in own})
    places = _places(periods)
    totals = np.array([sum(own.get(p, 0) for own in counts.values()) for p in periods])
    bottom = np.zeros(len(periods))
    for number, sense in enumerate(named):
        shares = np.array([counts.get(sense, {}).get(period, 0) for period in periods]) / totals
        axes.bar(places, shares, 0.86, bottom, color=colour(number), edgecolor="white", lw=0.4)
        bottom += shares
    axes.bar(places, (1 - bottom).clip(0), 0.86, bottom, color=GREY)
    step = -(-len(periods) // _MOST_TICKS)
    crowded = (places[-1] + 1) / step * max(map(len, periods)) > 60
    axes.set_xticks(places[::step], [plain(period) for period in periods[::step]])
    for label in axes.get_xticklabels() if crowded else ():
        label.set(rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(np.linspace(0, 1, 5), ["0", "25%", "50%", "75%", "100%"])
    axes.set_ylim(0, 1.08)
    # A share of three uses must not look as sure as one of three hundred.
    for place, total in zip(places, totals, strict=True) if step == 1 else ():
        axes.text(place, 1.015, f"{total:,}", ha="center", fontsize=FONT_SIZE - 2, color="#555555")


def _places(periods: Sequence[str]) -> list[float]:
    """Numbers keep their gaps, so that a century without uses shows, if bars then stay visible."""
    if len(periods) > 1 and are_numbers(periods):
        numbers = np.array(list(map(float, periods)))
        if (least := np.diff(numbers).min()) > 0 and numbers[-1] - numbers[0] <= 60 * least:
            spaced: list[float] = ((numbers - numbers[0]) / least).tolist()
            return spaced
    return list(map(float, range(len(periods))))
