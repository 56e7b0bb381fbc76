"""Writes docs/commands.md from the commands' own help: python -m tests.command_reference"""

from collections import Counter
from pathlib import Path

import typer

from sensebase.cli.main import app

PAGE = Path(__file__).parents[1] / "docs" / "commands.md"
_SHARED_BY = 4


def _leaves(group, prefix=""):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from _leaves(command, f"{name} ")
        else:
            yield prefix + name, command


COMMANDS = dict(_leaves(typer.main.get_command(app)))
_MARK = "<!-- Generated from --help by: python -m tests.command_reference -->\n"


def _rows(name):
    context = typer.Context(COMMANDS[name], info_name=name, help_option_names=[])
    arguments, options = COMMANDS[name].help_rows(context)
    return [*arguments, *options]


def _table(rows):
    def cell(text):
        return " ".join(text.split()).replace("|", "\\|")

    lines = (f"| `{cell(name)}` | {cell(meaning)} |" for name, meaning in rows)
    return "\n".join(["| | |", "|---|---|", *lines]) if rows else ""


def page():
    """The introduction as it stands, and the rest anew. An option that many share is told once."""
    rows = {name: _rows(name) for name in COMMANDS}
    counts = Counter(row for own in rows.values() for row in own)
    shared = sorted(row for row, count in counts.items() if count >= _SHARED_BY)
    parts = [
        PAGE.read_text(encoding="utf-8").partition(_MARK)[0] + _MARK.strip(),
        " · ".join(f"[{name}](#{name.replace(' ', '-')})" for name in COMMANDS),
        "## Shared options",
        _table(shared),
    ]
    for name, command in COMMANDS.items():
        also = [f"`{row[0].split()[0].rstrip(',')}`" for row in shared if row in rows[name]]
        parts += [
            f"## {name}",
            command.description,
            f"```sh\n{command.example}\n```",
            _table([row for row in rows[name] if row not in shared]),
            f"Shared: {', '.join(also)}." if also else "",
        ]
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
