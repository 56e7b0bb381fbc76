"""Scores between layers or languages, as heat maps or as lines over the layers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sensebase.analysis.cca.compare import ROWS
from sensebase.analysis.cca.measures import find_measure
from sensebase.analysis.languages.phylogeny import upgma
from sensebase.errors import QueryError
from sensebase.output import figures
from sensebase.output.figures import FONT_SIZE, plain
from sensebase.schema.arrays import grouped
from sensebase.schema.report import Report

_MOST_NUMBERED = 14


def draw_heat_map(
    panel: Axes, pairs: Mapping[Any, float], rows: list[Any], columns: list[Any], *, label: str
) -> None:
    """Draw the score of each (row, column) in `pairs`. A cell that has none is left grey."""
    scores = np.array([[pairs.get((row, column), np.nan) for column in columns] for row in rows])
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


def _scored(report: Report) -> list[dict[str, Any]]:
    rows = [row for row in report.table.to_pylist() if row["score"] is not None]
    if not rows:
        raise QueryError("There is nothing to draw: the vectors do not vary.")
    return rows


def _chance(rows: list[dict[str, Any]]) -> str:
    return f"shuffled, about {np.median([row['baseline'] for row in rows]):.2f}"


def draw_similarity(report: Report) -> Figure:
    """A panel per model, from the result of `similarity`."""
    scored, languages = _scored(report), report.table["a"].unique().to_pylist()
    measure, models = find_measure(scored[0]["metric"]), grouped(scored, lambda row: row["model"])
    over_layers = len({(row["model"], row["layer"]) for row in scored}) > len(models)
    side = max(3.2, 1.2 + 0.15 * len(languages))
    size = (4.6, 3.2) if over_layers else (side + 0.7, side)
    figure, panels = figures.panel_grid(len(models), size=size)
    for panel, (model, rows) in zip(panels, models.items(), strict=True):
        title = f"{model}, {rows[0]['pooling']} pooling, {rows[0]['n']:,} rows"
        if over_layers:
            if panel is not panels[0]:
                panel.sharey(panels[0])
            legend = _draw_lines(panel, rows)
            panel.set(xlabel="layer", ylabel=measure.title)
        else:
            # With every pair scored, neighbours in the tree can stand side by side.
            scores, order = {(row["a"], row["b"]): row["score"] for row in rows}, languages
            if len(scores) == len(order) * (len(order) - 1):
                order = upgma(order, {p: 1 - scores[p] / measure.best for p in scores}).leaves
            draw_heat_map(panel, scores, order, order, label=measure.title)
            panel.set(ylabel="from", xlabel="to")
            title += f"\nlayer {rows[0]['layer']}; {_chance(rows)}"
        figures.set_title(panel, title)
    if over_layers:
        figures.add_legend(figure, legend)
    return figure


def _draw_lines(panel: Axes, rows: list[dict[str, Any]]) -> dict[str, Artist]:
    """Each pair is the mean of its two directions. Too many to tell apart are drawn in grey."""

    def line(chosen: list[dict[str, Any]], column: str) -> Artist:
        layers = sorted({row["layer"] for row in chosen})
        means = [np.mean([r[column] for r in chosen if r["layer"] == layer]) for layer in layers]
        return panel.plot(layers, means, color=figures.colour(0), markersize=4)[0]

    pairs = grouped(rows, lambda row: frozenset((row["a"], row["b"])))
    legend = {plain("{a}–{b}".format_map(each[0])): line(each, "score") for each in pairs.values()}
    if len(pairs) > len(figures.MARKERS):
        for drawn in legend.values():
            drawn.set(color=figures.GREY, linewidth=0.5)
        legend = {"each pair": drawn, "their mean": line(rows, "score")}
    else:
        for number, drawn in enumerate(legend.values()):
            drawn.set(color=figures.colour(number), marker=figures.MARKERS[number])
    legend["shuffled rows"] = line(rows, "baseline")
    legend["shuffled rows"].set(color="#777777", linestyle="--")
    panel.locator_params(axis="x", integer=True)
    panel.grid(axis="y", color="#E6E6E6")
    return legend


def draw_layers(report: Report) -> Figure:
    """Each layer of one model against each of another, from the result of `compare`."""
    rows = _scored(report)
    scores, shared = {(row["layer_a"], row["layer_b"]): row["score"] for row in rows}, rows[0]
    first, second = (sorted(set(layers)) for layers in zip(*scores, strict=True))
    figure, (panel,) = figures.panel_grid(1, size=(5.2, 4.5))
    draw_heat_map(panel, scores, first[::-1], second, label=find_measure(shared["metric"]).title)
    panel.set_ylabel(f"layer of {plain(shared['model_a'])}")
    panel.set_xlabel(f"layer of {plain(shared['model_b'])}")
    compared = ROWS[shared["pooling"] or shared["tokens"]]
    figures.set_title(panel, f"{shared['n']:,} {compared}; {_chance(rows)}")
    return figure
