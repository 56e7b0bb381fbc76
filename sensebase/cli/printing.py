"""How commands print: results on stdout, and everything else on stderr.

Arrow loads only once there are rows, so that `--help` does not wait for it.
"""

from __future__ import annotations

import io
import os
import re
import sys
import textwrap
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TextIO

from sensebase.database.commands import Command, shell_command
from sensebase.messages import WHOLE_TABLE, Call, Message, Remedy, format_bytes, in_sql, printable

if TYPE_CHECKING:
    import pyarrow as pa

    from sensebase.output.result import Result

_TABLE_ROWS = 1000
_PIPE_WIDTH = 100_000
_OPTIONS_OF_SQL_COMMAND = ("device", "trust_remote_code", "encoder", "store", "out")
# An option with its value, or a word. Quoted text is one word.
_WORD = r"""(?:"[^"]*"|'[^']*'|\S)+"""
_UNBROKEN = re.compile(rf"-\S+ (?!-){_WORD}|{_WORD}")

Style = Literal["table", "json", "csv"]


@dataclass(frozen=True)
class Terminal:
    """Prints for one run of a command, and words every remedy as what to type.

    `store` is the folder that a pasted command must name, if it is not the default one.
    """

    command: Command
    store: str | None

    def say(self, text: str, stream: TextIO | None = None) -> None:
        """Broken between words, except for what may be pasted: paths, a command, lines of SQL."""
        stream, message = stream or sys.stderr, Message(text)
        line, width = _escaped(message.worded(self._word)), _width_of(stream)
        if len(line) > width and "\n" not in line:
            last = next((part for part in reversed(message.parts) if part), "")
            pasted = _escaped(self._word(last)) if isinstance(last, Call) else ""
            prose = line.removesuffix(pasted)
            lines = textwrap.wrap(prose, width, break_long_words=False, break_on_hyphens=False)
            line = "\n".join([*lines, f"  {pasted}"] if pasted else lines)
        print(line, file=stream, flush=True)

    def say_all(self, notes: Iterable[str]) -> None:
        for note in notes:
            self.say(note)

    def _word(self, remedy: Remedy) -> str:
        if isinstance(remedy, Call):
            if remedy.method == "open" and self.command.name in ("tag", "lookup"):
                remedy = Call("add_inventory", {"path": "wordnet"})
            elif remedy.method == "open":
                remedy = Call("ingest", {"data": "PATH", "corpus": "NAME"})
            return shell_command(remedy, self.store)
        if remedy.name == "whole_table":
            return "--format csv, or --out FILE"
        # In a query, an option is one of the table function that raised the message.
        if self.command.name in ("sql", "export") and remedy.name not in _OPTIONS_OF_SQL_COMMAND:
            return in_sql(remedy)
        return self.command.in_shell(remedy.name, remedy.value)

    def show(self, result: Result, style: Style, out: Path | None) -> None:
        if out is not None:
            self.say(f"Wrote {result.save(out):,} rows to {out}.")
            self.say_all(result.notes)
        elif style != "table":
            self.show_rows(result.table.to_reader(), style)
            self.say_all(result.notes)
        else:
            for drawing in result.drawings:
                print(drawing, end="\n\n")
            table, caption = _for_people(summary := result.summary())
            if len(table) or not summary.notes:
                self.show_rows(table.to_reader(), style)
            # Stored text in a note must not start a line of its own among the rows.
            for note in (*caption, *summary.notes):
                self.say(Message(note).quoted.replace("\n", r"\n"), sys.stdout)

    def show_rows(self, rows: pa.RecordBatchReader, style: Style) -> None:
        """Stream rows, however many there are."""
        from sensebase.output.exports import write_csv, write_json
        from sensebase.output.tables import layout, to_text
        from sensebase.schema.report import first_rows

        if style != "table":
            (write_json if style == "json" else write_csv)(rows, program_output())
            return
        table, has_more = first_rows(rows.schema, rows, _TABLE_ROWS)
        if sys.stdout.isatty():
            from rich.console import Console

            console = Console()
            console.print(layout(table, console.width))
        else:
            print(to_text(table, _width_of(sys.stdout)))
        if has_more:
            self.say(f"Only the first {_TABLE_ROWS:,} rows are shown. For all: {WHOLE_TABLE}.")


class _EscapingStdout(io.StringIO):
    def write(self, text: str) -> int:
        return sys.stdout.write("\t".join(map(_escaped, text.split("\t"))))

    def isatty(self) -> bool:
        return True


def program_output() -> TextIO:
    """Exact for a program to read; with control characters, tabs aside, escaped for a terminal."""
    return _EscapingStdout() if sys.stdout.isatty() else sys.stdout


def continued(command: str, *, prompt: str = " ", width: int = 76) -> str:
    """Broken as a shell allows, and never inside quotes or between an option and its value."""
    lines = [prompt]
    for part in _UNBROKEN.findall(command):
        if len(f"{lines[-1]} {part} \\".partition("\n")[0]) > width:
            lines.append("   ")
        lines[-1] += f" {part}"
    return " \\\n".join(lines)


def _escaped(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def _width_of(stream: TextIO) -> int:
    """`$COLUMNS`, or the terminal's width. A pipe gets whole lines, for grep's sake."""
    with suppress(KeyError, ValueError):
        return max(int(os.environ["COLUMNS"]), 0) or _PIPE_WIDTH
    with suppress(OSError, ValueError):
        return os.get_terminal_size(stream.fileno()).columns or _PIPE_WIDTH
    return _PIPE_WIDTH


def _for_people(result: Result) -> tuple[pa.Table, list[str]]:
    """Sizes get units, and a shared model or layer moves to a caption."""
    from sensebase.schema.report import columns, small_table

    table = result.table.drop_columns(list(result.hidden))
    if "sense" in table.column_names and 0 < len(table) == table["sense"].null_count:
        table = table.drop_columns("sense")
    if "bytes" in table.column_names:
        sizes = [{"size": format_bytes(size)} for size in table["bytes"].to_pylist()]
        column = small_table(sizes, columns("size: string"))[0]
        table = table.set_column(table.column_names.index("bytes"), "size", column)
    shared = {
        name: table[name][0].as_py()
        for name in ("model", "layer")
        if name in table.column_names
        and len({*table[name].to_pylist()}) == 1
        and table.num_columns > 2
    }
    caption = ", ".join(f"{name} {value}" for name, value in shared.items() if value is not None)
    return table.drop_columns(list(shared)), [f"({caption})"] if caption else []
