"""What all our plots share. Nothing here touches pyplot or matplotlib's global settings."""

from __future__ import annotations

import base64
import io
import json
import math
import os
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
import pyarrow as pa

from sensebase.errors import InputError
from sensebase.messages import printable, warn
from sensebase.store.files.destinations import checked_destination, replacing

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def add_fallback_fonts(figure: Figure) -> list[str]:
    """Give the figure's text the installed fonts that it needs. Returns what none of them has."""
    from matplotlib import font_manager
    from matplotlib.text import Text

    def absent(characters: set[str], path: str) -> set[str]:
        try:
            font = font_manager.get_font(path)
        except (OSError, RuntimeError):
            # matplotlib's list of fonts is a cache, and outlives the files.
            return characters
        return {character for character in characters if not font.get_char_index(ord(character))}

    texts = [text for text in figure.findobj(Text) if not text.get_text().isascii()]
    lacking: set[str] = set()
    for text in texts:
        font = font_manager.findfont(text.get_fontproperties())
        lacking |= absent(set(text.get_text()) - {"\n"}, font)
    families = []
    for entry in sorted(font_manager.fontManager.ttflist, key=lambda entry: entry.name):
        if not lacking:
            break
        # The Last Resort font has a box for every character.
        regular = entry.style == "normal" and entry.weight == 400
        if not regular or "lastresort" in entry.name.lower().replace(" ", ""):
            continue
        if (rest := absent(lacking, entry.fname)) != lacking:
            families.append(entry.name)
            lacking = rest
    for text in texts:
        text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *families])))
    return sorted(lacking)


# Okabe and Ito's colours without their pale yellow, and then two of Paul Tol's.
PALETTE = (
    *("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000"),
    *("#882255", "#999933"),
)
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")
GREY = "#B4B4B4"
FONT_SIZE = 9

# Without a date in it, the same figure is the same file.
_METADATA: dict[str, dict[str, None]] = {
    ".png": {},
    ".pdf": {"CreationDate": None},
    ".svg": {"Date": None},
}
IMAGE_EXTENSIONS = tuple(_METADATA)
_DASHES = ("-", "--", ":", "-.")
# Methods that read no vector, and so score the same for every model and layer.
_BASELINES = ("mfs", "one-cluster")
# For each model and method, its row at each layer.
_Lines = dict[tuple[str, Any], dict[int, dict[str, Any]]]


def plain(text: object) -> str:
    """A user's text as matplotlib must be given it, to be drawn as it is and not as a formula."""
    return printable(str(text)).replace("$", r"\$")


def colour(number: int) -> str:
    return PALETTE[number % len(PALETTE)]


def panel_grid(
    count: int, *, size: tuple[float, float] = (3.6, 2.8), columns: int | None = None
) -> tuple[Figure, list[Axes]]:
    """A figure of `count` panels in reading order, each of about `size` inches."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    columns = columns or (count if count <= 3 else math.ceil(math.sqrt(count)))
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(size[0] * columns, size[1] * rows), dpi=150, layout="constrained")
    FigureCanvasAgg(figure)
    panels = [figure.add_subplot(rows, columns, number + 1) for number in range(count)]
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
        panel.spines[:].set_color("#777777")
        panel.tick_params(labelsize=FONT_SIZE - 1, color="#777777")
        panel.set_axisbelow(True)
        for label in (panel.xaxis.label, panel.yaxis.label):
            label.set_fontsize(FONT_SIZE)
    return figure, panels


def add_legend(figure: Figure, entries: Mapping[str, Artist]) -> None:
    """A legend beside the panels; the saved image grows to hold it. Labels are `plain` already."""
    legend = figure.legend(
        entries.values(),
        ["label"] * len(entries),
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        frameon=False,
        fontsize=FONT_SIZE,
        labelspacing=0.7,
    )
    # Set afterwards, since some versions drop a label that starts with an underscore.
    for text, label in zip(legend.get_texts(), entries, strict=True):
        text.set_text(label)


def set_title(panel: Axes, text: str) -> None:
    panel.set_title("\n".join(map(plain, text.split("\n"))), fontsize=FONT_SIZE, loc="left")


def check_figure_path(path: str | os.PathLike[str]) -> Path:
    """Refuse an image that cannot or must not be written, before any work is done for it."""
    return checked_destination(path, _METADATA)


def save_figure(
    figure: Figure, path: str | os.PathLike[str], provenance: Mapping[str, object] | None = None
) -> None:
    """Write the format of the path's extension, whole or not at all."""
    path = check_figure_path(path)
    with replacing(path) as temporary, temporary.open("wb") as stream:
        write_figure(figure, stream, path.suffix.lower(), provenance)


def write_figure(
    figure: Figure, stream: BinaryIO, extension: str, provenance: Mapping[str, object] | None = None
) -> None:
    metadata: dict[str, str | None] = {**_METADATA[extension]}
    if provenance:
        metadata["Subject" if extension == ".pdf" else "Description"] = json.dumps(provenance)
    if lacking := add_fallback_fonts(figure):
        warn(
            f"No installed font has {printable(' '.join(lacking[:5]))}, so the picture may show "
            "boxes. Install one, such as Noto."
        )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(stream, format=extension[1:], bbox_inches="tight", metadata=metadata)


def data_address(figure: Figure) -> str:
    """The figure as the `src` of an image, for a page that must be one file."""
    image = io.BytesIO()
    write_figure(figure, image, ".png")
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()


def draw_comparison(table: pa.Table, measures: Sequence[str] | None = None) -> Figure:
    """A panel per measure: a line over layers for each model, or a point if each has one layer.

    `table` has a row per `model`, `layer` and, if it has that column, `method`. Rows for single
    data sets or parts of speech are passed over. The columns MEASURE_low and MEASURE_high are
    drawn as an interval. By default the measures are all the other columns of fractions.
    """
    if not {"model", "layer"} <= set(table.column_names):
        raise InputError("A figure compares models and layers, so the rows need those two columns.")
    if measures is None:
        fractions = (field.name for field in table.schema if pa.types.is_floating(field.type))
        measures = [name for name in fractions if not name.endswith(("_low", "_high"))]
    lines: _Lines = defaultdict(dict)
    rows = [r for r in table.to_pylist() if r.get("pos", "ALL") == r.get("dataset", "ALL") == "ALL"]
    baselines = {}
    for method in _BASELINES:
        alike = [row for row in rows if row.get("method") == method]
        scores = np.array([[row[measure] for measure in measures] for row in alike], float)
        # One that differs between models or layers is drawn for each, as any other method is.
        if alike and np.allclose(scores, scores[0], equal_nan=True):
            baselines[method] = alike[0]
    for row in (row for row in rows if row.get("method") not in baselines):
        if lines[row["model"], row.get("method")].setdefault(row["layer"], row) is not row:
            raise InputError(f"There are several rows for {row['model']}, layer {row['layer']}.")
    drawn = [measure for measure in measures if table[measure].null_count < len(table)]
    if not drawn or not lines:
        raise InputError(f"There is nothing to draw: no model has {', '.join(measures)} scores.")
    figure, panels = panel_grid(len(drawn))
    legend: dict[str, Artist] = {}
    for panel, measure in zip(panels, drawn, strict=True):
        legend |= _draw_lines(panel, lines, measure)
        for method, row in baselines.items():
            if row[measure] is not None:
                legend[method] = panel.axhline(row[measure], color="#777777", ls="--", lw=1)
        set_title(panel, measure)
    add_legend(figure, legend)
    return figure


def _draw_lines(panel: Axes, lines: _Lines, measure: str) -> dict[str, Artist]:
    models, methods = (list(dict.fromkeys(part)) for part in zip(*lines, strict=True))
    over_layers = any(len(rows) > 1 for rows in lines.values())
    legend: dict[str, Artist] = {}
    for number, ((model, method), rows) in enumerate(lines.items()):
        layers, variant = sorted(rows), methods.index(method)
        places = layers if over_layers else [number]
        values, lows, highs = (
            np.array([rows[layer].get(measure + ending) for layer in layers], float)
            for ending in ("", "_low", "_high")
        )
        shade = colour(models.index(model) if len(models) > 1 else variant)
        name = model if over_layers else f"{model}, layer {layers[0]}"
        (legend[plain(name if len(methods) == 1 else f"{name}, {method}")],) = panel.plot(
            places,
            values,
            color=shade,
            linestyle=_DASHES[variant % len(_DASHES)],
            marker=MARKERS[variant % len(MARKERS)],
            markersize=4,
        )
        if len(layers) > 1:
            panel.fill_between(places, lows, highs, color=shade, alpha=0.15, lw=0)
        else:
            panel.vlines(places, lows, highs, color=shade, lw=1)
    if over_layers:
        panel.set_xlabel("layer")
        panel.locator_params(axis="x", integer=True)
    else:
        panel.set(xticks=[], xlim=(-0.5, len(lines) - 0.5))
    panel.ticklabel_format(axis="y", useOffset=False)
    panel.grid(axis="y", color="#E6E6E6")
    return legend
