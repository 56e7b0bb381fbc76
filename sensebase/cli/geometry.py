"""The shape of a vector space, in figures and pictures."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import sensebase
from sensebase.api.defaults import PLOTTED_USES
from sensebase.cli import options as o
from sensebase.cli.printing import say, show


def geometry(
    by: Annotated[
        str | None, Option(metavar="lemma|sense|dimension", help="Give a row about each of these.")
    ] = None,
    model: o.Models = None,
    layers: o.Layers = None,
    corpus: o.Corpus = None,
    where: o.Where = None,
    labels: o.Labels = None,
    tokens: o.Tokens = None,
    transform: o.Transform = None,
    plot: o.Plot = None,
    show_sql: o.ShowSql = False,
    store: o.Store = o.STORE,
    style: o.Format = o.Style.table,
    out: o.Out = None,
) -> None:
    """Measure norms, anisotropy, and how far apart senses lie.

    Example: sensebase geometry --corpus semcor --layers 9-12 --plot layers.png
    """
    result = sensebase.open(store).geometry(
        by=by,
        model=model,
        layers=layers,
        corpus=corpus,
        where=where,
        labels=labels,
        tokens=tokens,
        transform=transform,
        plot=plot,
    )
    show(result, style, out, show_sql=show_sql, plot=plot)


def plot(
    lemma: Annotated[str, Argument(help="The word to draw.")],
    out: Annotated[
        Path | None, Option(metavar="FILE", help="A .png, .pdf or .svg file; LEMMA.png by default.")
    ] = None,
    method: Annotated[
        str, Option(metavar="tsne|pca", help="How to reach two dimensions.")
    ] = "tsne",
    pos: o.Pos = None,
    model: o.Models = None,
    layers: o.Layers = None,
    corpus: o.Corpus = None,
    where: o.Where = None,
    labels: o.Labels = None,
    tokens: o.Tokens = None,
    transform: o.Transform = None,
    limit: Annotated[
        int, Option(metavar="N", help="Draw a random sample if there are more uses.")
    ] = PLOTTED_USES,
    seed: Annotated[int, Option(metavar="N", help="Fixes the sample and t-SNE's start.")] = 0,
    show_sql: o.ShowSql = False,
    store: o.Store = o.STORE,
    style: Annotated[
        o.Style | None,
        Option("--format", metavar=o.STYLES, help="Also print the points, in this format."),
    ] = None,
) -> None:
    """Draw the uses of a word, coloured by sense.

    Example: sensebase plot foot --layers 9,12 --out foot.png
    """
    out = out or Path(re.sub(r'[\x00-\x20/\\:*?"<>|]|^[.~]', "_", lemma) + ".png")
    result = sensebase.open(store).plot(
        lemma,
        out=out,
        method=method,
        pos=pos,
        model=model,
        layers=layers,
        corpus=corpus,
        where=where,
        labels=labels,
        tokens=tokens,
        transform=transform,
        limit=limit,
        seed=seed,
    )
    if style is None:
        for line in (*(f"{query};\n" for query in result.queries if show_sql), *result.notes):
            say(line)
    else:
        show(result, style, None, show_sql=show_sql)
    say(f"Wrote {out}.")


COMMANDS = (geometry, plot)
