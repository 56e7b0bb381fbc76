"""The options that several commands share."""

from __future__ import annotations

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from sensebase.api.defaults import DEFAULT_STORE, STORE_VARIABLE
from sensebase.errors import InputError


class Style(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"


def pairs(flag: str, items: list[str] | None) -> dict[str, str]:
    found: dict[str, str] = {}
    for item in items or []:
        key, equals, value = item.partition("=")
        if not key or not equals or key in found:
            raise InputError(f"Cannot use {flag} {item}. Write each key once, as a=b.")
        found[key] = value
    return found


def checked_out(path: Path | None) -> Path | None:
    if path is None:
        return None
    from sensebase.output.exports import checked_file

    return checked_file(path)


STORE = Path(DEFAULT_STORE)
STYLES = "|".join(Style)

Store = Annotated[Path, Option(envvar=STORE_VARIABLE, metavar="DIR", help="The store's folder.")]
Format = Annotated[Style, Option("--format", metavar=STYLES, help="How to print the result.")]
Out = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        help="Write the result to a .csv, .tsv, .json, .jsonl or .parquet file.",
        callback=checked_out,
    ),
]
ShowSql = Annotated[bool, Option("--show-sql", help="Print the queries that were run, on stderr.")]
DryRun = Annotated[bool, Option("--dry-run", help="Say what would happen, and change nothing.")]

Corpus = Annotated[str | None, Option(metavar="NAME", help="Only this corpus.")]
Where = Annotated[
    str | None, Option(metavar="SQL", help="A condition over token and sentence columns.")
]
Labels = Annotated[
    str | None, Option(metavar="SET", help="A label set to use in place of the gold senses.")
]
Model = Annotated[
    str | None, Option(metavar="NAME", help="A stored model, in place of the default one.")
]
Layer = Annotated[int | None, Option(metavar="N", help="A stored layer; -1 is the model's last.")]
Models = Annotated[
    list[str] | None, Option("--model", metavar="NAME", help="A stored model. Repeat to compare.")
]
Layers = Annotated[
    str | None,
    Option("--layers", "--layer", metavar="LAYERS", help="Stored layers: -1, 8,12, 9-12 or all."),
]

Device = Annotated[
    str | None,
    Option(
        metavar="NAME", help="Where the model runs: cpu, cuda:1. By default a GPU if there is one."
    ),
]
TrustRemoteCode = Annotated[
    bool, Option("--trust-remote-code", help="Let the model run Python code that comes with it.")
]

Seed = Annotated[int, Option(metavar="N", help="The same seed gives the same result.")]
Pos = Annotated[str | None, Option(metavar="TAG", help="Only this POS: NOUN, VERB.")]
Tokens = Annotated[
    str | None,
    Option(metavar="targets|all", help="By default the targets, if the selection has any."),
]
Transform = Annotated[
    str | None,
    Option(metavar="NAME", help="Apply center, standardize, abtt or whiten to the vectors first."),
]
Plot = Annotated[
    Path | None, Option(metavar="FILE", help="Also draw the result, in a .png, .pdf or .svg file.")
]
