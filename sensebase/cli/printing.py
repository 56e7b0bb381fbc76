"""Results on stdout, and everything else on stderr."""

from __future__ import annotations

import logging
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path
from textwrap import dedent
from types import SimpleNamespace
from typing import TextIO, cast

import pyarrow as pa

from sensebase.api.exports import write_csv, write_file, write_json
from sensebase.cli.options import Style
from sensebase.schema.display import format_bytes, layout, printable, to_text
from sensebase.schema.result import Result

TABLE_ROWS = 1000
_PIPE_WIDTH = 100_000


def say(message: str) -> None:
    print(_escaped(message), file=sys.stderr, flush=True)


class Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


def show(result: Result, style: Style, out: Path | None, *, show_sql: bool = False) -> None:
    if show_sql:
        for query in result.queries:
            say(dedent(query).strip() + ";\n")
    if out is None and style is Style.table:
        table, caption = _for_people(result)
        if len(table) or not result.notes:
            _print_table([table])
        for note in (*caption, *result.notes):
            print(printable(note))
        return
    show_rows(result.table.to_reader(), style, out)
    for note in result.notes:
        say(note)


def show_rows(rows: pa.RecordBatchReader, style: Style, out: Path | None) -> None:
    """Stream rows, however many there are."""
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
    escaping = SimpleNamespace(write=lambda text: sys.stdout.write(_escaped(text)))
    return cast("TextIO", escaping) if sys.stdout.isatty() else sys.stdout


def _escaped(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def _first_rows(rows: pa.RecordBatchReader) -> Iterable[pa.Table]:
    count = 0
    for batch in rows:
        yield pa.table(batch.slice(0, TABLE_ROWS + 1 - count))
        count += len(batch)
        if count > TABLE_ROWS:
            return


def _print_table(parts: list[pa.Table]) -> None:
    table = pa.concat_tables(parts)
    if sys.stdout.isatty():
        from rich.console import Console

        console = Console()
        console.print(layout(table.slice(0, TABLE_ROWS), console.width))
    else:
        print(
            to_text(table.slice(0, TABLE_ROWS), shutil.get_terminal_size((_PIPE_WIDTH, 0)).columns)
        )
    if len(table) > TABLE_ROWS:
        say(f"Only the first {TABLE_ROWS:,} rows are shown. For all: --format csv, or --out FILE.")


def _for_people(result: Result) -> tuple[pa.Table, list[str]]:
    """Sizes get units, and a model or layer that every row shares moves to a caption."""
    table = result.table.drop_columns(list(result.hidden))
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
