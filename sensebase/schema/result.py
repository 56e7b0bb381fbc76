"""What every call that answers a question returns."""

from __future__ import annotations

import html
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from sensebase.schema.display import format_columns, to_text

_NOTEBOOK_ROWS = 50


@dataclass(frozen=True, repr=False)
class Result:
    """An Arrow table that shows well. `result[0]` is a row, `result["score"]` a column.

    Attributes:
        table: the rows.
        notes: what a reader of these rows must know, in sentences.
        queries: the SQL that chose them.
        hidden: columns left out of the display, though never out of the data.
    """

    table: pa.Table
    notes: tuple[str, ...] = ()
    queries: tuple[str, ...] = ()
    hidden: tuple[str, ...] = ()

    def to_arrow(self) -> pa.Table:
        return self.table

    def to_pylist(self) -> list[dict[str, Any]]:
        rows: list[dict[str, Any]] = self.table.to_pylist()
        return rows

    def to_pandas(self) -> Any:
        return self.table.to_pandas(maps_as_pydicts="lossy")

    # What DuckDB's relations, which `sql` returns, call it.
    df = to_pandas

    def __len__(self) -> int:
        return len(self.table)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self.to_pylist())

    def __getitem__(self, key: int | slice | str) -> Any:
        if isinstance(key, slice):
            return replace(self, table=self.table[key])
        if isinstance(key, str):
            if key not in self.table.column_names:
                raise KeyError(
                    f"No column {key!r}. There are: {', '.join(self.table.column_names)}"
                )
            return self.table[key].to_pylist()
        return self.table.slice(range(len(self))[key], 1).to_pylist()[0]

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.table.__arrow_c_stream__(requested_schema)

    def __repr__(self) -> str:
        shown, notes = self._preview()
        return "\n".join([to_text(shown), *notes])

    def _repr_html_(self) -> str:
        shown, notes = self._preview()
        head = "".join(f"<th>{html.escape(name)}</th>" for name in shown.column_names)
        body = "".join(
            "<tr>" + "".join(f"<td>{html.escape(cell)}</td>" for cell in row) + "</tr>"
            for row in zip(*format_columns(shown), strict=True)
        )
        paragraphs = "".join(f"<p>{html.escape(note)}</p>" for note in notes)
        return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>{paragraphs}"

    def _preview(self) -> tuple[pa.Table, tuple[str, ...]]:
        shown = self.table.drop_columns(list(self.hidden)).slice(0, _NOTEBOOK_ROWS)
        if len(shown) == len(self):
            return shown, self.notes
        return shown, (f"The first {len(shown)} of {len(self):,} rows.", *self.notes)
