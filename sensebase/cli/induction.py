"""Senses without an inventory: clusters, labels, and change between groups."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import sensebase
from sensebase.cli import options as o
from sensebase.cli.printing import show


def induce(
    lemma: Annotated[
        str | None, Argument(help="The word to cluster. Without it, score the method on all words.")
    ] = None,
    method: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="auto (default), kmeans or dominant-sets. Repeat to compare."),
    ] = None,
    k: Annotated[int | None, Option("-k", metavar="N", help="Make N clusters, by kmeans.")] = None,
    pos: o.Pos = None,
    save: Annotated[
        str | None, Option(metavar="SET", help="Save the lemma's clusters in this label set.")
    ] = None,
    examples: Annotated[int, Option(metavar="N", help="Typical uses to show per cluster.")] = 3,
    min_uses: Annotated[
        int | None, Option(metavar="N", help="Score only words with at least N uses (default 20).")
    ] = None,
    max_uses: Annotated[
        int | None, Option(metavar="N", help="Score only words with at most N uses.")
    ] = None,
    transform: o.Transform = None,
    seed: o.Seed = 0,
    model: o.Models = None,
    layers: o.Layers = None,
    corpus: o.Corpus = None,
    where: o.Where = None,
    labels: o.Labels = None,
    tokens: o.Tokens = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw the scores in a .png, .pdf or .svg file.")
    ] = None,
    show_sql: o.ShowSql = False,
    store: o.Store = o.STORE,
    style: o.Format = o.Style.table,
    out: o.Out = None,
) -> None:
    """Cluster a word's uses into senses, or score a method against the gold senses.

    With a lemma, the table shows each cluster's size and most typical uses, while --format csv,
    --format json and --out give a row for every use.

    Example: sensebase induce bank --save clusters
    """
    result = sensebase.open(store).induce(
        lemma,
        method=method,
        k=k,
        pos=pos,
        save=save,
        examples=examples,
        min_uses=min_uses,
        max_uses=max_uses,
        transform=transform,
        seed=seed,
        model=model,
        layers=layers,
        corpus=corpus,
        where=where,
        labels=labels,
        tokens=tokens,
        plot=plot,
    )
    show(result, style, out, show_sql=show_sql, plot=plot)


def label(
    file: Annotated[Path, Argument(help="A table with token_id, label and perhaps score.")],
    save: Annotated[str, Option(metavar="SET", help="The label set to make or to correct.")],
    column: Annotated[
        list[str] | None, Option(metavar="ROLE=NAME", help="A column's role: label=corrected.")
    ] = None,
    encoding: Annotated[
        str | None, Option(metavar="NAME", help="Of a text file that is not Unicode: cp1252.")
    ] = None,
    store: o.Store = o.STORE,
    style: o.Format = o.Style.table,
    out: o.Out = None,
) -> None:
    """Put labels from a table on stored tokens. An empty label retracts; gold is never touched.

    Example: sensebase label corrected.xlsx --save mine
    """
    columns = o.pairs("--column", column)
    show(
        sensebase.open(store).label(file, save=save, columns=columns, encoding=encoding), style, out
    )


def change(
    by: Annotated[str, Option(metavar="KEY", help="What sets the groups: a meta key, or corpus.")],
    lemma: Annotated[
        str | None, Argument(help="The word to show examples of. Without it, rank all words.")
    ] = None,
    measure: Annotated[
        str, Option(metavar="apd|prt|jsd", help="The measure to test and to rank by.")
    ] = "apd",
    permutations: Annotated[int, Option(metavar="N", help="Shuffles for the p-value.")] = 999,
    min_uses: Annotated[
        int, Option(metavar="N", help="The uses that a word needs in a group to be compared there.")
    ] = 5,
    examples: Annotated[int, Option(metavar="N", help="Uses to show per group and sense.")] = 2,
    pos: o.Pos = None,
    seed: o.Seed = 0,
    model: o.Models = None,
    layers: o.Layers = None,
    corpus: o.Corpus = None,
    where: o.Where = None,
    labels: o.Labels = None,
    tokens: o.Tokens = None,
    show_sql: o.ShowSql = False,
    store: o.Store = o.STORE,
    style: o.Format = o.Style.table,
    out: o.Out = None,
) -> None:
    """Rank words by how far their use differs between periods, genres or corpora.

    Example: sensebase change --by period
    """
    result = sensebase.open(store).change(
        lemma,
        by=by,
        measure=measure,
        permutations=permutations,
        min_uses=min_uses,
        examples=examples,
        pos=pos,
        seed=seed,
        model=model,
        layers=layers,
        corpus=corpus,
        where=where,
        labels=labels,
        tokens=tokens,
    )
    show(result, style, out, show_sql=show_sql)


COMMANDS = (induce, label, change)
