"""The commands that tell which sense a word has."""

from __future__ import annotations

from typing import Annotated

from typer import Argument, Option

import sensebase
from sensebase.cli import options as o
from sensebase.cli.printing import show


def lookup(
    text: Annotated[str, Argument(help="A sentence with one word in brackets.")],
    k: Annotated[int | None, Option("-k", metavar="N", help="At most this many senses.")] = None,
    train: Annotated[
        str | None,
        Option("--train", "--corpus", metavar="CORPUS", help="The corpus whose senses to use."),
    ] = None,
    lemma: Annotated[str | None, Option(metavar="WORD", help="Only this lemma.")] = None,
    pos: Annotated[str | None, Option(metavar="TAG", help="Only this POS: NOUN, VERB.")] = None,
    model: o.Model = None,
    layer: o.Layer = None,
    where: o.Where = None,
    labels: o.Labels = None,
    show_sql: o.ShowSql = False,
    device: o.Device = None,
    trust_remote_code: o.TrustRemoteCode = False,
    store: o.Store = o.STORE,
    style: o.Format = o.Style.table,
    out: o.Out = None,
) -> None:
    """Rank the stored senses of a word in a sentence.

    Example: sensebase lookup "She sat on the [bank] of the river."
    """
    database = sensebase.open(store, device=device, trust_remote_code=trust_remote_code)
    result = database.lookup(
        text,
        k=k,
        train=train,
        lemma=lemma,
        pos=pos,
        where=where,
        labels=labels,
        model=model,
        layer=layer,
    )
    show(result, style, out, show_sql=show_sql)


COMMANDS = (lookup,)
