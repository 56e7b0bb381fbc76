"""`--help`: commands by topic, and examples that can be pasted."""

from __future__ import annotations

import inspect
import re
from typing import Any

from typer.core import TyperArgument, TyperCommand, TyperGroup

_Rows = list[tuple[str, str]]

_EXAMPLE = "\nExample: "
# An option with its value, or a word. Quoted text is one word.
_WORD = r"""(?:"[^"]*"|'[^']*'|\S)+"""
_UNBROKEN = re.compile(rf"-\S+ (?!-){_WORD}|{_WORD}")


class CommandWithExample(TyperCommand):
    """A command whose docstring ends in `Example: sensebase ...`."""

    @property
    def description(self) -> str:
        return inspect.cleandoc(self.help or "").partition(_EXAMPLE)[0].strip()

    @property
    def example(self) -> str:
        return " ".join(inspect.cleandoc(self.help or "").partition(_EXAMPLE)[2].split())

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = [param for param in self.params if isinstance(param, TyperArgument)]
        return [*map(_argument_name, arguments), "[OPTIONS]"]

    def format_help_text(self, ctx: Any, formatter: Any) -> None:
        formatter.write_paragraph()
        with formatter.indentation():
            formatter.write_text(self.description)
        with formatter.section("Example"):
            formatter.write(continued(self.example, width=formatter.width) + "\n")

    def help_rows(self, ctx: Any) -> tuple[_Rows, _Rows]:
        """The arguments and the options, each as its name and its meaning."""
        arguments, options = [], []
        for param in self.get_params(ctx):
            if isinstance(param, TyperArgument):
                arguments.append((_argument_name(param), param.help or ""))
            elif record := param.get_help_record(ctx):
                options.append(record)
        return arguments, options

    def format_options(self, ctx: Any, formatter: Any) -> None:
        for title, rows in zip(("Arguments", "Options"), self.help_rows(ctx), strict=True):
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)


class CommandsByTopic(TyperGroup):
    """Lists its commands under their `rich_help_panel`, each with its whole first sentence."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        topics: dict[str, _Rows] = {}
        widest = max(map(len, self.commands))
        for name, command in self.commands.items():
            rows = topics.setdefault(getattr(command, "rich_help_panel", None) or "Commands", [])
            rows.append((name.ljust(widest), command.get_short_help_str(limit=200)))
        for topic, rows in topics.items():
            with formatter.section(topic):
                formatter.write_dl(rows)


def _argument_name(argument: TyperArgument) -> str:
    name = argument.metavar or argument.name.upper()
    return name if argument.required else f"[{name}]"


def continued(command: str, *, prompt: str = " ", width: int = 78) -> str:
    """Broken as a shell allows, and never inside quotes or between an option and its value."""
    lines = [prompt]
    for part in _UNBROKEN.findall(command):
        if len(f"{lines[-1]} {part} \\".partition("\n")[0]) > width:
            lines.append("   ")
        lines[-1] += f" {part}"
    return " \\\n".join(lines)
