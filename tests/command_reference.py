"""Writes the reference of commands and of SQL functions: python -m tests.command_reference"""

import re
from collections import Counter
from pathlib import Path

import typer

from sensebase import database
from sensebase.cli.main import app
from sensebase.commands import REQUIRED
from sensebase.messages import sql_name

PAGE = Path(__file__).parents[1] / "docs" / "reference" / "commands.md"
_SHARED_BY = 4


def _leaves(group, prefix=""):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from _leaves(command, f"{name} ")
        else:
            yield prefix + name, command


COMMANDS = dict(_leaves(typer.main.get_command(app)))
_METHODS = {command.name: command for command in database.COMMANDS.values()}
_MARK = "<!-- Generated from --help by: python -m tests.command_reference -->\n"


def _rows(name):
    context = typer.Context(COMMANDS[name], info_name=name, help_option_names=[])
    return list(filter(None, (param.get_help_record(context) for param in COMMANDS[name].params)))


def _table(rows):
    def cell(text):
        return " ".join(text.split()).replace("|", "\\|")

    lines = (f"| `{cell(name)}` | {cell(meaning)} |" for name, meaning in rows)
    return "\n".join(["| | |", "|---|---|", *lines]) if rows else ""


def _elsewhere(name):
    """The method and the table functions of the same command."""
    if not (method := _METHODS.get(name)):
        return ""
    calls = [
        f"`FROM {table.name}({', '.join([*_required(method, table), '…'])})`"
        for table in method.tables
    ]
    owner = "db" if method.needs_store else "sensebase"
    sql = f" SQL: {', '.join(calls)}." if calls else ""
    return f"Python: `{owner}.{method.function.__name__}`.{sql}"


def _required(method, table):
    for parameter in method.sql_parameters(table):
        if parameter.default is REQUIRED:
            yield (
                parameter.name if parameter.is_positional else f"{sql_name(parameter.name)} := …"
            )


def page():
    """The introduction as it stands, and the rest anew. An option that many share is told once."""
    rows = {name: _rows(name) for name in COMMANDS}
    counts = Counter(row for own in rows.values() for row in own)
    commonest = {
        row[0].split()[0]: row for row, n in reversed(counts.most_common()) if n >= _SHARED_BY
    }
    shared = sorted(commonest.values())
    parts = [
        PAGE.read_text(encoding="utf-8").partition(_MARK)[0] + _MARK.strip(),
        " · ".join(f"[{name}](#{name.replace(' ', '-')})" for name in COMMANDS),
        "## Shared options",
        _table(shared),
    ]
    for name, command in COMMANDS.items():
        description, _, example = command.help.partition("\n\n\b\nExample:\n")
        also = [f"`{row[0].split()[0].rstrip(',')}`" for row in shared if row in rows[name]]
        parts += [
            f"## {name}",
            description,
            "```sh\n" + re.sub(r" \\\n +", " ", example.strip()) + "\n```",
            _table([row for row in rows[name] if row not in shared]),
            " ".join(filter(None, [also and f"Shared: {', '.join(also)}.", _elsewhere(name)])),
        ]
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
