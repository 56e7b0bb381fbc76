"""What users get back: a report that can be indexed, converted and shown."""

from __future__ import annotations

import html
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pyarrow as pa

from sensebase.output.exports import write_file
from sensebase.output.figures import IMAGE_EXTENSIONS, save_figure
from sensebase.output.provenance import Provenance
from sensebase.output.tables import format_columns, to_text
from sensebase.schema.report import Report

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_NOTEBOOK_ROWS = 50


@dataclass(frozen=True, repr=False)
class Result(Report):
    """An Arrow table that shows well. `result[0]` is a row, `result["score"]` a column.

    Attributes:
        table: the rows.
        notes: what a reader of these rows must know, in sentences.
        queries: SQL that runs as it stands. The last of an analysis's gives these same rows.
        hidden: columns left out of the display, though never out of the data.
        drawings: text to show above the rows, such as trees.
        provenance: the call, its seed, the models' fingerprints, the commit and our version.
        draw: makes the `figure`, if the result has one.
    """

    drawings: tuple[str, ...] = ()
    provenance: Provenance | None = field(default=None, kw_only=True, compare=False)
    draw: Callable[[], Figure] | None = field(default=None, kw_only=True, compare=False)

    @classmethod
    def of(cls, report: Report, **more: Any) -> Self:
        names = {each.name for each in fields(cls)}
        return cls(
            **{name: value for name, value in (vars(report) | more).items() if name in names}
        )

    def summary(self) -> Result:
        """What is shown: the rows themselves, or fewer that sum them up."""
        return self if self.shorten is None else Result.of(self.shorten(self), shorten=None)

    @cached_property
    def figure(self) -> Figure:
        """The matplotlib figure that `plot=` would write."""
        if self.draw is None:
            raise AttributeError("This result has no figure.")
        return self.draw()

    def save(self, path: str | os.PathLike[str]) -> int:
        """Write the rows or the figure, by the extension, with what made them. Counts the rows.

        A .tex file gets the table and notes as shown, and other files every row and column.
        """
        extension = Path(path).suffix.lower()
        if self.draw is not None and extension in IMAGE_EXTENSIONS:
            save_figure(self.figure, path, self.provenance)
            return len(self)
        rows, provenance = self.table, self.provenance
        if extension == ".tex":
            shown = self.summary()
            rows = shown.table.drop_columns(list(shown.hidden))
            # They stand in for the hidden columns, such as what the rows are tested against.
            provenance = {**(provenance or {}), "notes": " ".join(shown.notes)}
        return write_file(rows.to_reader(), Path(path), provenance)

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
        shown, notes = self.summary()._preview()
        return "\n\n".join([*self.drawings, "\n".join([to_text(shown), *notes])])

    def _repr_html_(self) -> str:
        shown, notes = self.summary()._preview()
        head = "".join(f"<th>{html.escape(name)}</th>" for name in shown.column_names)
        body = "".join(
            "<tr>" + "".join(f"<td>{html.escape(cell)}</td>" for cell in row) + "</tr>"
            for row in zip(*format_columns(shown), strict=True)
        )
        paragraphs = "".join(f"<p>{html.escape(note)}</p>" for note in notes)
        drawings = "".join(f"<pre>{html.escape(drawing)}</pre>" for drawing in self.drawings)
        grid = f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
        return drawings + grid + paragraphs

    def _preview(self) -> tuple[pa.Table, tuple[str, ...]]:
        shown = self.table.drop_columns(list(self.hidden)).slice(0, _NOTEBOOK_ROWS)
        if len(shown) == len(self):
            return shown, self.notes
        return shown, (f"The first {len(shown)} of {len(self):,} rows.", *self.notes)
