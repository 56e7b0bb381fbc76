"""Drawing the shares of a word's senses in each period."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from textwrap import shorten
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sensebase.analysis.change.groups import are_numbers, in_order
from sensebase.analysis.lexicography.shares import Share
from sensebase.output.figures import colour, panel_grid, plain, set_title
from sensebase.schema.report import Report

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_TICKS, _MOST_SENSES, _TITLE_WIDTH = 24, 12, 100


class Timeline(NamedTuple):
    """One sense's share of each period, the periods being in order."""

    title: str
    colour: int
    shares: Mapping[str, Share]


def draw_change(by: str, report: Report, colours: Mapping[str | None, int]) -> Figure:
    """From the rows of `change` for one lemma: a column for each POS, model and layer.

    Stored senses have the `colours` of the word's map, and fresh clusters take theirs by size.
    """
    words = defaultdict(list)
    for row in report.table.to_pylist():
        word = row["lemma"] + (f" ({row['pos']})" if row["pos"] else "")
        title = f"{word}: {row['shares_of']}"
        if row["shares_of"] == "clusters":
            title += f" of {row['model']}, layer {row['layer']}"
        words[title].append(row)
    return draw_timelines({title: _timelines(rows, colours) for title, rows in words.items()}, by)


def _timelines(rows: list[dict[str, Any]], colours: Mapping[str | None, int]) -> list[Timeline]:
    # Each example of a sense in a period repeats their counts.
    cells = {(row["sense"], row["group"]): row for row in rows}
    totals, sizes = Counter[str](), Counter[str]()
    for (sense, period), row in cells.items():
        totals[period] += row["n"]
        sizes[sense] += row["n"]
    glosses = {row["sense"]: row["gloss"] for row in rows}
    timelines = []
    for number, (sense, _) in enumerate(sizes.most_common()):
        if rows[0]["shares_of"] == "senses":
            # A map tells senses that are numbered alike apart by their POS.
            number = colours.get(f"{sense}, {rows[0]['pos']}", colours.get(sense, number))
        counts = {period: cells.get((sense, period), {}) for period in in_order(totals)}
        shares = {
            period: Share(row.get("n", 0), totals[period], row.get("guessed") or 0)
            for period, row in counts.items()
        }
        timelines.append(Timeline(": ".join(filter(None, (sense, glosses[sense]))), number, shares))
    return timelines


def draw_timelines(words: Mapping[str, Sequence[Timeline]], by: str) -> Figure:
    """A strip for each sense, since stacked bars could not show intervals. The commonest lead."""
    height = min(max(map(len, words.values())), _MOST_SENSES)
    figure, grid = panel_grid(height * len(words), size=(7, 1.45), columns=len(words))
    figure.set_figheight(figure.get_figheight() + 0.6)
    for column, (title, timelines) in enumerate(words.items()):
        strips, drawn = grid[column :: len(words)], timelines[:height]
        for axes, timeline in zip(strips, drawn, strict=False):
            heading = shorten(timeline.title, _TITLE_WIDTH, placeholder=" …")
            set_title(axes, f"{title}\n{heading}" if title and axes is strips[0] else heading)
            _draw_bars(axes, timeline)
        for axes in strips[len(drawn) :]:
            axes.set_visible(False)
        caption = f"{plain(by)}, and the sense's uses / all uses. Lines are 95% intervals."
        if any(share.guessed for timeline in drawn for share in timeline.shares.values()):
            caption += " Hatched parts are guesses."
        if len(timelines) > height:
            caption += f"\nRarer senses that are not drawn: {len(timelines) - height}."
        strips[len(drawn) - 1].set_xlabel(caption)
    return figure


def _draw_bars(axes: Axes, timeline: Timeline) -> None:
    periods, shares = list(timeline.shares), list(timeline.shares.values())
    places, shade = period_places(periods), colour(timeline.colour)
    n, total, guessed = np.array(shares).T
    given = (n - guessed) / total
    axes.bar(places, given, 0.7, color=shade)
    axes.bar(places, guessed / total, 0.7, given, fc=(shade, 0.2), ec=shade, hatch="////", lw=0)
    low, high = np.array([share.interval for share in shares]).T
    axes.vlines(places, low, high, "#444444", lw=1)
    for left, right in pairwise(places):
        if right - left > 1.5:
            axes.text((left + right) / 2, 0.5, "⋯", ha="center", va="center", color="#777777")
    step = -(-len(periods) // _MOST_TICKS)
    counts = [f"{share.n:,}/{share.total:,}" for share in shares]
    crowded = (places[-1] + 1) / step * max(map(len, periods + counts)) > 80
    between = ": " if crowded else "\n"
    ticks = [plain(period) + between + count for period, count in zip(periods, counts, strict=True)]
    axes.set_xticks(places[::step], ticks[::step])
    for label in axes.get_xticklabels() if crowded else ():
        label.set(rotation=35, ha="right", rotation_mode="anchor")
    axes.set_yticks([0, 0.5, 1], ["0", "50%", "100%"])
    axes.set_ylim(0, 1.02)
    axes.grid(axis="y", color="#E6E6E6")


def period_places(periods: Sequence[str]) -> list[float]:
    """Where each bar stands. Years keep their distances if there is room, or else their gaps."""
    if len(periods) < 2 or not are_numbers(periods):
        return list(map(float, range(len(periods))))
    steps = np.diff(list(map(float, periods)))
    if steps.sum() < _MOST_TICKS * steps.min():
        steps = steps / steps.min()
    else:
        usual = np.quantile(steps, 0.5, method="lower")
        steps = 1.0 + (steps > max(1.5 * usual, steps.sum() / 10))
    return [0.0, *np.cumsum(steps).tolist()]
