"""Comparing translations, and comparing models."""

from __future__ import annotations

from typing import Annotated

from typer import Argument, Option

import sensebase
from sensebase.cli import options as o
from sensebase.cli.printing import show

_METRICS = "pwcca, cca, svcca, cka, debiased-cka or retrieval"

_Languages = Annotated[
    str | None, Option(metavar="CODES", help="Only these languages: en,de,fr. By default, all.")
]
_Pool = Annotated[
    str | None,
    Option(metavar="cls|mean", help="The sentence vectors; by default the first that is stored."),
]
_Metric = Annotated[str, Option(metavar="NAME", help=f"{_METRICS}.")]


def similarity(
    languages: _Languages = None,
    pairs: Annotated[
        str | None, Option(metavar="A-B,...", help="Only these pairs: en-de,en-fr.")
    ] = None,
    metric: _Metric = "pwcca",
    pool: _Pool = None,
    model: o.Models = None,
    layers: o.Layers = None,
    corpus: o.Corpus = None,
    where: o.Where = None,
    labels: o.Labels = None,
    plot: o.Plot = None,
    show_sql: o.ShowSql = False,
    store: o.Store = o.STORE,
    style: o.Format = o.Style.table,
    out: o.Out = None,
) -> None:
    """Score how alike the vectors of translated sentences are.

    The baseline is the same score with the rows shuffled. --plot draws lines over several layers,
    or a heat map of one.

    Example: sensebase similarity --languages en,de --layers all
    """
    result = sensebase.open(store).similarity(
        languages=languages,
        pairs=pairs,
        metric=metric,
        pool=pool,
        model=model,
        layers=layers,
        corpus=corpus,
        where=where,
        labels=labels,
        plot=plot,
    )
    show(result, style, out, show_sql=show_sql, plot=plot)


def tree(
    languages: _Languages = None,
    overlap: Annotated[
        str | None,
        Option(metavar="subword|word|char", help="Use shared vocabulary in place of vectors."),
    ] = None,
    metric: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help=f"{_METRICS}; with --overlap, jaccard or count. By default, the first.",
        ),
    ] = None,
    pool: _Pool = None,
    reference: Annotated[
        str | None, Option(metavar="FILE", help="A known tree in Newick, to score against.")
    ] = None,
    bootstrap: Annotated[
        int, Option(metavar="N", help="Give each clade's support in so many resamples of the rows.")
    ] = 0,
    model: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="A stored model or, for --overlap subword, any model. Repeat to compare.",
        ),
    ] = None,
    layers: o.Layers = None,
    corpus: o.Corpus = None,
    where: o.Where = None,
    labels: o.Labels = None,
    plot: o.Plot = None,
    show_sql: o.ShowSql = False,
    trust_remote_code: o.TrustRemoteCode = False,
    store: o.Store = o.STORE,
    style: o.Format = o.Style.table,
    out: o.Out = None,
) -> None:
    """Cluster languages into a family tree.

    quartet_distance is the share of the reference's resolved quartets that the tree gets wrong:
    0 at best, 2/3 by chance.

    Example: sensebase tree --layer 6 --reference glottolog.nwk --plot tree.png
    """
    result = sensebase.open(store, trust_remote_code=trust_remote_code).tree(
        languages=languages,
        overlap=overlap,
        metric=metric,
        pool=pool,
        reference=reference,
        bootstrap=bootstrap,
        model=model,
        layers=layers,
        corpus=corpus,
        where=where,
        labels=labels,
        plot=plot,
    )
    if out is None and style is o.Style.table:
        for drawing in result.drawings:
            print(drawing, end="\n\n")
    show(result, style, out, show_sql=show_sql, plot=plot)


def compare(
    model_a: Annotated[str, Argument(help="A stored model. PWCCA is weighted by its neurons.")],
    model_b: Annotated[str, Argument(help="Another, or the same one.")],
    metric: _Metric = "pwcca",
    pool: Annotated[
        str | None,
        Option(metavar="cls|mean", help="Compare sentences: the default, if both models have any."),
    ] = None,
    tokens: Annotated[
        str | None, Option(metavar="first|targets|all", help="Compare these words.")
    ] = None,
    sample: Annotated[
        int, Option(metavar="N", help="Of more rows than this, use a seeded random sample.")
    ] = 20_000,
    layers: o.Layers = None,
    corpus: o.Corpus = None,
    where: o.Where = None,
    labels: o.Labels = None,
    plot: o.Plot = None,
    show_sql: o.ShowSql = False,
    store: o.Store = o.STORE,
    style: o.Format = o.Style.table,
    out: o.Out = None,
) -> None:
    """Score each layer of one model against each layer of another.

    Example: sensebase compare mbert mbert-nli --tokens first --plot layers.png
    """
    result = sensebase.open(store).compare(
        model_a,
        model_b,
        metric=metric,
        pool=pool,
        tokens=tokens,
        sample=sample,
        layers=layers,
        corpus=corpus,
        where=where,
        labels=labels,
        plot=plot,
    )
    show(result, style, out, show_sql=show_sql, plot=plot)


COMMANDS = (similarity, tree, compare)
