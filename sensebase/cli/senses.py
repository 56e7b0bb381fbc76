"""The commands that tell which sense a word has."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import sensebase
from sensebase.cli import options as o
from sensebase.cli.printing import show

_Method = Annotated[
    str,
    Option(
        metavar="NAME",
        help="centroid: the nearest sense vector. knn: a vote of the nearest uses. "
        "best: every sense of the inventory, by its gloss and its uses.",
    ),
]
_Neighbors = Annotated[
    int | None, Option(metavar="N", help="How many uses vote in knn; 5 by default.")
]
_Transform = Annotated[
    str | None,
    Option(metavar="NAME", help="center, standardize, abtt or whiten; fitted on training uses."),
]
_Inventory = Annotated[
    str | None, Option(metavar="NAME", help="The inventory to use, if the store has several.")
]
_MinConfidence = Annotated[
    float | None, Option(metavar="P", help="With best: no answer less likely than this, 0 to 1.")
]


def lookup(
    text: Annotated[str, Argument(help="A sentence with one word in brackets.")],
    k: Annotated[int | None, Option("-k", metavar="N", help="At most this many senses.")] = None,
    train: Annotated[
        str | None,
        Option("--train", "--corpus", metavar="CORPUS", help="The corpus whose senses to use."),
    ] = None,
    lemma: Annotated[str | None, Option(metavar="WORD", help="Only this lemma.")] = None,
    pos: o.Pos = None,
    language: Annotated[
        str | None, Option(metavar="CODE", help="The word's language, if not the corpus's.")
    ] = None,
    method: _Method = "centroid",
    neighbors: _Neighbors = None,
    transform: _Transform = None,
    inventory: _Inventory = None,
    min_confidence: _MinConfidence = None,
    model: o.Model = None,
    layers: o.Layers = None,
    where: o.Where = None,
    labels: o.Labels = None,
    exact: Annotated[
        bool, Option("--exact", help="Always so: a lookup compares every use of the word.")
    ] = False,
    show_sql: o.ShowSql = False,
    device: o.Device = None,
    trust_remote_code: o.TrustRemoteCode = False,
    store: o.Store = o.STORE,
    style: o.Format = o.Style.table,
    out: o.Out = None,
) -> None:
    """Rank the senses of a word in a sentence.

    Example: sensebase lookup "She sat on the [bank] of the river."
    """
    database = sensebase.open(store, device=device, trust_remote_code=trust_remote_code)
    result = database.lookup(
        text,
        k=k,
        train=train,
        lemma=lemma,
        pos=pos,
        language=language,
        method=method,
        neighbors=neighbors,
        transform=transform,
        inventory=inventory,
        min_confidence=min_confidence,
        where=where,
        labels=labels,
        model=model,
        layers=layers,
        exact=exact,
    )
    show(result, style, out, show_sql=show_sql)


def wsd(
    test: Annotated[str, Option(metavar="CORPUS", help="The corpus to choose senses for.")],
    train: Annotated[
        str | None, Option(metavar="CORPUS", help="The corpus to learn senses from.")
    ] = None,
    method: _Method = "centroid",
    backoff: Annotated[
        str,
        Option(metavar="none|first", help="first: with no answer, the inventory's first sense."),
    ] = "none",
    neighbors: _Neighbors = None,
    transform: _Transform = None,
    inventory: _Inventory = None,
    min_confidence: _MinConfidence = None,
    model: o.Models = None,
    layers: o.Layers = None,
    where: Annotated[
        str | None, Option(metavar="SQL", help="A condition that narrows the test tokens.")
    ] = None,
    train_where: Annotated[
        str | None, Option(metavar="SQL", help="A condition that narrows the training tokens.")
    ] = None,
    labels: o.Labels = None,
    tokens: Annotated[
        str,
        Option(metavar="targets|all", help="Which test tokens; all, if there are no targets."),
    ] = "targets",
    key_out: Annotated[
        Path | None, Option(metavar="FILE", help="Write the answers as a standard key file.")
    ] = None,
    save: Annotated[
        str | None, Option(metavar="SET", help="Keep the answers as a label set.")
    ] = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw the totals in a .png, .pdf or .svg file.")
    ] = None,
    show_sql: o.ShowSql = False,
    device: o.Device = None,
    trust_remote_code: o.TrustRemoteCode = False,
    store: o.Store = o.STORE,
    style: o.Format = o.Style.table,
    out: o.Out = None,
) -> None:
    """Choose a sense for each target of a corpus, and score the answers.

    Example: sensebase wsd --train semcor --test all --backoff first
    """
    database = sensebase.open(store, device=device, trust_remote_code=trust_remote_code)
    result = database.wsd(
        test=test,
        train=train,
        method=method,
        backoff=backoff,
        neighbors=neighbors,
        transform=transform,
        inventory=inventory,
        min_confidence=min_confidence,
        model=model,
        layers=layers,
        where=where,
        train_where=train_where,
        labels=labels,
        tokens=tokens,
        key_out=key_out,
        save=save,
        plot=plot,
    )
    show(result, style, out, show_sql=show_sql)


def score(
    predicted: Annotated[Path, Argument(help="The key file of answers.")],
    gold: Annotated[Path, Argument(help="The gold key file.")],
    store: Annotated[Path | None, Option(hidden=True)] = None,
    style: o.Format = o.Style.table,
    out: o.Out = None,
) -> None:
    """Score a key file as the standard scorer does. It needs no store.

    Example: sensebase score answers.key ALL.gold.key.txt
    """
    show(sensebase.score(predicted, gold), style, out)


COMMANDS = (lookup, wsd, score)
