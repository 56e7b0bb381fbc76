"""What every procedure that answers a question returns: rows, and what to know about them."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from sensebase.messages import Message


@dataclass(frozen=True, repr=False)
class Report:
    """
    Attributes:
        table: the rows.
        notes: what a reader of these rows must know, in sentences.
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
        object.__setattr__(self, "notes", tuple(map(Message, self.notes)))


@dataclass(frozen=True)
class Shapes:
    """The columns of a report, where they depend on one option. None stands for any other value."""

    option: str
    columns: Mapping[str | None, pa.Schema]


def columns(declared: str) -> pa.Schema:
    """A schema from names and Arrow's types, as in "lemma pos: string, n: int64, ids: int64[]"."""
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


def _type(name: str) -> pa.DataType:
    return pa.list_(_type(name[:-2])) if name.endswith("[]") else pa.type_for_alias(name)
