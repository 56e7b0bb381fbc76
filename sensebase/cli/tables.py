"""Rows on stdout: a table for people, or CSV and JSON for programs."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from pathlib import Path
from textwrap import dedent
from types import SimpleNamespace
from typing import TextIO, cast

import pyarrow as pa

from sensebase.analysis.summaries import Summarised
from sensebase.cli.messages import escaped, say, width_of, wrapped
from sensebase.cli.options import Style
from sensebase.messages import format_bytes, printable
from sensebase.output.exports import write_csv, write_file, write_json
from sensebase.schema.display import layout, to_text
from sensebase.schema.result import Result

_TABLE_ROWS = 1000


def print_result(result: Result, style: Style, out: Path | None, *, show_sql: bool = False) -> None:
    if show_sql:
        for query in result.queries:
            say(dedent(query).strip() + ";\n")
    if out is None and style is Style.table:
        result = result.summary() if isinstance(result, Summarised) else result
        table, caption = _for_people(result)
        if len(table) or not result.notes:
            _print_table([table])
        for note in (*caption, *result.notes):
            print(wrapped(printable(note), sys.stdout))
        return
    print_rows(result.table.to_reader(), style, out)
    for note in result.notes:
        say(note)


def print_rows(rows: pa.RecordBatchReader, style: Style, out: Path | None) -> None:
    if out is not None:
        say(f"Wrote {write_file(rows, out):,} rows to {out}.")
    elif style is Style.json:
        write_json(rows, _stdout())
    elif style is Style.csv:
        write_csv(rows, _stdout())
    else:
        _print_table([rows.schema.empty_table(), *_first_rows(rows)])


def _stdout() -> TextIO:
    """Exact for a program to read; with control characters escaped for a terminal."""
    escaping = SimpleNamespace(write=lambda text: sys.stdout.write(escaped(text)))
    return cast("TextIO", escaping) if sys.stdout.isatty() else sys.stdout


def _first_rows(rows: pa.RecordBatchReader) -> Iterable[pa.Table]:
    count = 0
    for batch in rows:
        yield pa.table(batch.slice(0, _TABLE_ROWS + 1 - count))
        count += len(batch)
        if count > _TABLE_ROWS:
            return


def _print_table(parts: list[pa.Table]) -> None:
    table = pa.concat_tables(parts)
    if sys.stdout.isatty():
        from rich.console import Console

        console = Console()
        console.print(layout(table.slice(0, _TABLE_ROWS), console.width))
    else:
        print(to_text(table.slice(0, _TABLE_ROWS), width_of(sys.stdout)))
    if len(table) > _TABLE_ROWS:
        say(f"Only the first {_TABLE_ROWS:,} rows are shown. For all: --format csv, or --out FILE.")


def _for_people(result: Result) -> tuple[pa.Table, list[str]]:
    """Sizes get units, and a shared model or layer moves to a caption."""
    table = result.table.drop_columns(list(result.hidden))
    if "sense" in table.column_names and 0 < len(table) == table["sense"].null_count:
        table = table.drop_columns("sense")
    if "bytes" in table.column_names:
        sizes = pa.array([format_bytes(size) for size in table["bytes"].to_pylist()], pa.string())
        table = table.set_column(table.column_names.index("bytes"), "size", sizes)
    shared = {
        name: table[name][0].as_py()
        for name in ("model", "layer")
        if name in table.column_names and len(table[name].unique()) == 1 and table.num_columns > 2
    }
    caption = ", ".join(f"{name} {value}" for name, value in shared.items() if value is not None)
    return table.drop_columns(list(shared)), [f"({caption})"] if caption else []
