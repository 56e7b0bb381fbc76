"""The commands that look after a store."""

from __future__ import annotations

from typing import Annotated

from typer import Option

import sensebase
from sensebase.cli import options as o
from sensebase.cli.printing import show


def default(
    model: o.Model = None,
    layer: o.Layer = None,
    store: o.Store = o.STORE,
    style: o.Format = o.Style.table,
    out: o.Out = None,
) -> None:
    """Show or change the model and layer that answer when none is named.

    Example: sensebase default --model roberta --layer 11
    """
    show(sensebase.open(store).default(model, layer=layer), style, out)


def drop(
    corpus: Annotated[
        str | None,
        Option(
            metavar="NAME", help="A corpus with all it has; with --model or --labels, only those."
        ),
    ] = None,
    model: Annotated[str | None, Option(metavar="NAME", help="A model's vectors.")] = None,
    layers: o.Layers = None,
    labels: Annotated[str | None, Option(metavar="SET", help="A label set.")] = None,
    inventory: Annotated[str | None, Option(metavar="NAME", help="An inventory.")] = None,
    dry_run: o.DryRun = False,
    store: o.Store = o.STORE,
    style: o.Format = o.Style.table,
    out: o.Out = None,
) -> None:
    """Remove a corpus, a model or some of its layers, a label set or an inventory.

    Example: sensebase drop --model roberta --layers 9-11
    """
    result = sensebase.open(store).drop(
        corpus=corpus,
        model=model,
        layers=layers,
        labels=labels,
        inventory=inventory,
        dry_run=dry_run,
    )
    show(result, style, out)


COMMANDS = (default, drop)
