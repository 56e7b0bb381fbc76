"""The commands that read a store."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import sensebase
from sensebase.cli import options as o
from sensebase.cli.printing import show, show_rows


def info(store: o.Store = o.STORE, style: o.Format = o.Style.table, out: o.Out = None) -> None:
    """Show what the store holds.

    Example: sensebase info --store my-store
    """
    show(sensebase.open(store).info(), style, out)


def sql(
    query: Annotated[str, Argument(help="A DuckDB query, or - to read it from stdin.")],
    device: o.Device = None,
    trust_remote_code: o.TrustRemoteCode = False,
    store: o.Store = o.STORE,
    style: o.Format = o.Style.table,
    out: o.Out = None,
) -> None:
    """Run a query over the store's views. SHOW TABLES lists them.

    Example: sensebase sql "SELECT sense, count(*) FROM tokens WHERE lemma = 'bank' GROUP BY ALL"
    """
    from sensebase.api.querying import streamed

    database = sensebase.open(store, device=device, trust_remote_code=trust_remote_code)
    show_rows(streamed(database.sql(sys.stdin.read() if query == "-" else query)), style, out)


def export(
    query: Annotated[str, Argument(help="A DuckDB query, or - to read it from stdin.")],
    out: Annotated[
        Path,
        Option(
            metavar="FILE",
            help="A .parquet, .csv, .tsv, .json, .jsonl or .npy file.",
            callback=o.checked_out,
        ),
    ],
    device: o.Device = None,
    trust_remote_code: o.TrustRemoteCode = False,
    store: o.Store = o.STORE,
) -> None:
    """Write a query's result to a file. X.npy gets its vectors, and X.rows.parquet the rest.

    Example: sensebase export "FROM embeddings WHERE lemma = 'bank' AND layer = 12" --out bank.npy
    """
    sql(query, device, trust_remote_code, store, out=out)


def neighbors(
    text: Annotated[str | None, Argument(help="A sentence with one word in brackets.")] = None,
    token_id: Annotated[
        int | None, Option(metavar="ID", help="A stored token, in place of a sentence.")
    ] = None,
    k: Annotated[int, Option("-k", metavar="N", help="How many to show.")] = 10,
    model: o.Model = None,
    layer: o.Layer = None,
    corpus: o.Corpus = None,
    where: o.Where = None,
    labels: o.Labels = None,
    exact: Annotated[
        bool, Option("--exact", help="Compare every matching vector, without the index.")
    ] = False,
    show_sql: o.ShowSql = False,
    device: o.Device = None,
    trust_remote_code: o.TrustRemoteCode = False,
    store: o.Store = o.STORE,
    style: o.Format = o.Style.table,
    out: o.Out = None,
) -> None:
    """Find the stored words that are used most like a given one.

    Example: sensebase neighbors "a [bright] child" --where "pos = 'ADJ'"
    """
    database = sensebase.open(store, device=device, trust_remote_code=trust_remote_code)
    result = database.neighbors(
        text,
        token_id=token_id,
        k=k,
        where=where,
        model=model,
        layer=layer,
        corpus=corpus,
        labels=labels,
        exact=exact,
    )
    show(result, style, out, show_sql=show_sql)


COMMANDS = (info, sql, export, neighbors)
