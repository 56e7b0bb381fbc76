"""The commands that put things into a store."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from typer import Argument, Option

import sensebase
from sensebase.cli import options as o
from sensebase.cli.printing import say, show

_MODEL_HELP = "A Hugging Face name, a checkpoint's folder, or a model's name in the store."

_As = Annotated[
    str | None,
    Option("--as", metavar="NAME", help="Its name in the store."),
]
_Like = Annotated[
    str | None,
    Option(metavar="MODEL", help="Embed just what this stored model has."),
]
_Layers = Annotated[
    str,
    Option(
        "--layers",
        "--layer",
        metavar="LAYERS",
        help="-1, 8,12, 9-12 or all. 0 is the embedding output.",
    ),
]
_Tokens = Annotated[
    str,
    Option(metavar="all|targets|none", help="Which words get a vector."),
]
_Subwords = Annotated[
    str | None,
    Option(metavar="mean|first|last", help="A word's vector from its sub-words; mean by default."),
]
_Context = Annotated[
    int | None,
    Option(metavar="N", help="Neighbouring sentences seen on each side; 0 by default."),
]
_Fast = Annotated[
    bool | None,
    Option("--fast/--no-fast", help="Quicker arithmetic that gives nearly the same vectors."),
]
_Pool = Annotated[
    str | None,
    Option(metavar="cls,mean", help="Also store sentence vectors."),
]
_Dtype = Annotated[
    str,
    Option(metavar="float16|float32", help="How word vectors are stored."),
]
_Index = Annotated[bool, Option("--index/--no-index", help="Index the vectors, if they are many.")]
_Workers = Annotated[
    int | None, Option(metavar="N", help="Start a Dask cluster of N processes, one to a GPU.")
]
_Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Use a running Dask cluster.")]


@contextmanager
def _saying_how_to_resume() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        say("Stopped. What was committed is safe; run the same command again to resume.")
        raise


@_saying_how_to_resume()
def ingest(
    paths: Annotated[
        list[str], Argument(metavar="PATH...", help="Files, folders, archives or dataset names.")
    ],
    corpus: Annotated[str, Option(metavar="NAME", help="The name that the text goes under.")],
    reader: Annotated[
        str | None,
        Option(metavar="NAME", help="The format, if not as detected."),
    ] = None,
    parallel: Annotated[
        bool,
        Option("--parallel", help="The input is aligned translations."),
    ] = False,
    column: Annotated[
        list[str] | None,
        Option(metavar="ROLE=NAME", help="A column's role: text=Satz."),
    ] = None,
    language: Annotated[
        str | None,
        Option(metavar="CODE", help="For text that states none."),
    ] = None,
    lemma: Annotated[
        str | None,
        Option(metavar="WORD", help="Make this word's uses targets."),
    ] = None,
    meta: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Add to each sentence's meta."),
    ] = None,
    encoding: Annotated[
        str | None,
        Option(metavar="NAME", help="Of files that are not Unicode."),
    ] = None,
    spacy: Annotated[
        str | None,
        Option(metavar="PIPELINE", help="Tag lemmas and POS with spaCy."),
    ] = None,
    limit: Annotated[
        int | None,
        Option(metavar="N", help="Only the first N sentences or aligned rows."),
    ] = None,
    replace: Annotated[
        bool,
        Option("--replace", help="Store a changed file anew, dropping its vectors and labels."),
    ] = False,
    model: Annotated[str | None, Option(metavar="NAME", help=_MODEL_HELP)] = None,
    name: _As = None,
    like: _Like = None,
    layers: _Layers = "-1",
    tokens: _Tokens = "all",
    subwords: _Subwords = None,
    context: _Context = None,
    fast: _Fast = None,
    pool: _Pool = None,
    dtype: _Dtype = "float16",
    index: _Index = True,
    workers: _Workers = None,
    scheduler: _Scheduler = None,
    where: o.Where = None,
    dry_run: o.DryRun = False,
    device: o.Device = None,
    trust_remote_code: o.TrustRemoteCode = False,
    store: o.Store = o.STORE,
    style: o.Format = o.Style.table,
    out: o.Out = None,
) -> None:
    """Store text, and embed it if a model is given.

    Example: sensebase ingest novel.txt --corpus novel --model google-bert/bert-base-cased
    """
    from sensebase.api.database import open_for_adding

    database = open_for_adding(store, device=device, trust_remote_code=trust_remote_code)
    result = database.ingest(
        paths,
        corpus=corpus,
        reader=reader,
        parallel=parallel,
        columns=o.pairs("--column", column),
        language=language,
        lemma=lemma,
        meta=o.pairs("--set", meta),
        encoding=encoding,
        spacy=spacy,
        limit=limit,
        replace=replace,
        model=model,
        name=name,
        like=like,
        where=where,
        layers=layers,
        tokens=tokens,
        subwords=subwords,
        context=context,
        fast=fast,
        pool=pool,
        dtype=dtype,
        index=index,
        workers=workers,
        scheduler=scheduler,
        dry_run=dry_run,
    )
    show(result, style, out)


@_saying_how_to_resume()
def embed(
    model: Annotated[str, Option(metavar="NAME", help=_MODEL_HELP)],
    name: _As = None,
    like: _Like = None,
    layers: _Layers = "-1",
    tokens: _Tokens = "all",
    subwords: _Subwords = None,
    context: _Context = None,
    fast: _Fast = None,
    pool: _Pool = None,
    dtype: _Dtype = "float16",
    index: _Index = True,
    workers: _Workers = None,
    scheduler: _Scheduler = None,
    corpus: o.Corpus = None,
    where: o.Where = None,
    dry_run: o.DryRun = False,
    device: o.Device = None,
    trust_remote_code: o.TrustRemoteCode = False,
    store: o.Store = o.STORE,
    style: o.Format = o.Style.table,
    out: o.Out = None,
) -> None:
    """Add a model, a layer or more tokens to stored text. Computes only what is missing.

    Example: sensebase embed --model FacebookAI/roberta-base --as roberta --layers 9-12
    """
    database = sensebase.open(store, device=device, trust_remote_code=trust_remote_code)
    result = database.embed(
        model,
        name=name,
        like=like,
        corpus=corpus,
        where=where,
        layers=layers,
        tokens=tokens,
        subwords=subwords,
        context=context,
        fast=fast,
        pool=pool,
        dtype=dtype,
        index=index,
        workers=workers,
        scheduler=scheduler,
        dry_run=dry_run,
    )
    show(result, style, out)


def inventory_add(
    path: Annotated[str, Argument(help="WordNet's folder or archive, `wordnet`, or a table.")],
    name: Annotated[str | None, Option(metavar="NAME", help="Its name in the store.")] = None,
    column: Annotated[
        list[str] | None, Option(metavar="ROLE=NAME", help="A column's role: gloss=Bedeutung.")
    ] = None,
    encoding: Annotated[str | None, Option(metavar="NAME", help="If it is not Unicode.")] = None,
    replace: Annotated[bool, Option("--replace", help="Replace the one of that name.")] = False,
    store: o.Store = o.STORE,
    style: o.Format = o.Style.table,
    out: o.Out = None,
) -> None:
    """Store a dictionary of senses and their glosses.

    Example: sensebase inventory add WordNet-3.0.tar.gz
    """
    from sensebase.api.database import open_for_adding

    database = open_for_adding(store, device=None, trust_remote_code=False)
    result = database.add_inventory(
        path, name=name, columns=o.pairs("--column", column), encoding=encoding, replace=replace
    )
    show(result, style, out)


def download(
    name: Annotated[str, Argument(help="semcor, wsd-eval, wordnet, xnli-extension or ntrex.")],
    store: Annotated[str | None, Option(hidden=True)] = None,
) -> None:
    """Fetch a public dataset into the cache, and print where it is.

    Example: sensebase download semcor
    """
    print(sensebase.download(name))


COMMANDS = (download, ingest, embed)
