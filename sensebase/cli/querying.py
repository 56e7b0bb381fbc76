"""The commands that read a store."""

from __future__ import annotations

import sys
from typing import Annotated

from typer import Argument, Option

import sensebase
from sensebase.api.querying import streamed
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
    database = sensebase.open(store, device=device, trust_remote_code=trust_remote_code)
    with streamed(database.sql(sys.stdin.read() if query == "-" else query)) as rows:
        show_rows(rows, style, out)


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
    )
    show(result, style, out, show_sql=show_sql)


COMMANDS = (info, sql, neighbors)
