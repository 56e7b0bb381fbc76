"""What every procedure that answers a question returns: rows, and what to know about them."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from sensebase.messages import Message
from sensebase.schema.layers import format_layers

# As `str(space)` writes a model and its layer.
_SPACE = re.compile(r"([^\s(]+), layer (\d+)\b")


@dataclass(frozen=True, repr=False)
class Report:
    """
    Attributes:
        table: the rows.
        notes: what a reader of these rows must know, in sentences. Each is `said_once`.
        queries: SQL that runs as it stands. The last of an analysis's gives these same rows.
        hidden: columns left out of the display, though never out of the data.
        shorten: makes the report to display, where the rows are more than people want to read.
    """

    table: pa.Table
    notes: tuple[str, ...] = ()
    queries: tuple[str, ...] = ()
    hidden: tuple[str, ...] = ()
    shorten: Callable[[Report], Report] | None = field(default=None, kw_only=True, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "notes", said_once(self.notes))


def said_once(notes: Iterable[str]) -> tuple[Message, ...]:
    """Without repeats. Notes that differ only in their model or layer become one, which names all.

    "At bert, layer 9" and "At bert, layer 10" give "At bert, layers 9-10".
    """
    layers_by_wording: dict[tuple[str, str], dict[str, set[int]]] = {}
    for note in (Message(note).quoted for note in notes):
        if len(pieces := _SPACE.split(note)) == 4:
            before, model, layer, after = pieces
            models = layers_by_wording.setdefault((before, after), {})
            models.setdefault(model, set()).add(int(layer))
        else:
            layers_by_wording.setdefault((note, ""), {})
    return tuple(
        Message(before + " and ".join(map(_named, models.items())) + after)
        for (before, after), models in layers_by_wording.items()
    )


def _named(space: tuple[str, set[int]]) -> str:
    model, layers = space
    return f"{model}, {'layers' if len(layers) > 1 else 'layer'} {format_layers(layers)}"


@dataclass(frozen=True)
class Shapes:
    """The columns of a report, where they depend on one option. None stands for any other value."""

    option: str
    columns: Mapping[str | None, pa.Schema]


def columns(declared: str) -> pa.Schema:
    """A schema from names and Arrow's types, as in "lemma pos: string, n: int64, ids: int64[]".

    The type `map` is from strings to strings.
    """
    groups = (group.split(":") for group in declared.split(","))
    return pa.schema(
        (name, _type(kind.strip())) for names, kind in groups for name in names.split()
    )


def small_table(rows: Sequence[Mapping[str, object]], schema: pa.Schema) -> pa.Table:
    """As `from_pylist`, which imports pandas and so takes as long as all the rest of `info`."""
    from pyarrow import json as arrow_json

    if not rows:
        return pa.Table.from_batches([], schema)
    options = arrow_json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore")
    lines = "\n".join(map(json.dumps, rows)).encode()
    return arrow_json.read_json(pa.BufferReader(lines), parse_options=options)


def first_rows(
    schema: pa.Schema, batches: Iterable[pa.RecordBatch], most: int
) -> tuple[pa.Table, bool]:
    """The start of a stream that may never end, and whether it has more rows."""
    taken, count = [], 0
    for batch in batches:
        taken.append(batch)
        if (count := count + len(batch)) > most:
            break
    return pa.Table.from_batches(taken, schema).slice(0, most), count > most


def _type(name: str) -> pa.DataType:
    if name == "map":
        return pa.map_(pa.string(), pa.string())
    return pa.list_(_type(name[:-2])) if name.endswith("[]") else pa.type_for_alias(name)
