"""The commands that look after a store."""

from __future__ import annotations

from typing import Annotated

from typer import Exit, Option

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
    unfinished: Annotated[
        bool, Option("--unfinished", help="Give up interrupted embeddings, keeping their vectors.")
    ] = False,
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
        unfinished=unfinished,
        dry_run=dry_run,
    )
    show(result, style, out)


def index(
    model: o.Models = None,
    layers: o.Layers = None,
    rebuild: Annotated[
        bool, Option("--rebuild", help="Start anew, not just add new rows.")
    ] = False,
    store: o.Store = o.STORE,
    style: o.Format = o.Style.table,
    out: o.Out = None,
) -> None:
    """Build the index that makes search fast, and report its recall.

    Example: sensebase index --layers 9-12
    """
    show(sensebase.open(store).index(model, layers=layers, rebuild=rebuild), style, out)


def compact(
    grace: Annotated[
        float, Option(metavar="HOURS", help="Keep unreferenced files this long, for their readers.")
    ] = 24,
    store: o.Store = o.STORE,
    style: o.Format = o.Style.table,
    out: o.Out = None,
) -> None:
    """Merge small files, and delete those that nothing refers to.

    Example: sensebase compact --grace 0
    """
    show(sensebase.open(store).compact(grace=grace), style, out)


def verify(
    set_aside: Annotated[
        bool, Option("--set-aside", help="Take damaged vector files out, for embed to recompute.")
    ] = False,
    store: o.Store = o.STORE,
    style: o.Format = o.Style.table,
    out: o.Out = None,
) -> None:
    """Check every file's checksum, rows and references. Exits with 1 if damage remains.

    Example: sensebase verify --set-aside
    """
    result = sensebase.open(store).verify(set_aside=set_aside)
    show(result, style, out)
    if not all(result["set_aside"]):
        raise Exit(1)


COMMANDS = (default, drop, index, compact, verify)
