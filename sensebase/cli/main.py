"""The `sensebase` command."""

from __future__ import annotations

import logging
import sys
from typing import Annotated, Any

import typer

import sensebase
from sensebase.cli import (
    adding,
    demo,
    explore,
    geometry,
    induction,
    languages,
    querying,
    senses,
    upkeep,
)
from sensebase.cli.help_pages import CommandsByTopic, CommandWithExample
from sensebase.cli.messages import Notices, say
from sensebase.cli.start_up import own_the_process

_SECTIONS = {
    "Start": (*demo.COMMANDS, *explore.COMMANDS),
    "Add": adding.COMMANDS,
    "Query": querying.COMMANDS,
    "Senses": (*senses.COMMANDS, *induction.COMMANDS, *geometry.COMMANDS),
    "Languages and models": languages.COMMANDS,
    "Upkeep": upkeep.COMMANDS,
}


class _Command(CommandWithExample):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if ctx.resilient_parsing:
            from sensebase.cli.completion import complete_values

            complete_values(self.params)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> None:
        # Here, and no earlier, it is certain that more than help is wanted.
        if ctx.obj and ctx.obj.get("is_process"):
            own_the_process()
        super().invoke(ctx)
        # Typer ends quietly on a closed pipe, which the flush at exit would complain of.
        sys.stdout.flush()


app = typer.Typer(
    cls=CommandsByTopic,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Start with: sensebase demo. Each command's --help has an example.",
)
inventory = typer.Typer(no_args_is_help=True, help="Add a dictionary of senses.")
inventory.command("add", cls=_Command)(adding.inventory_add)
app.add_typer(inventory, name="inventory", rich_help_panel="Add")

for section, commands in _SECTIONS.items():
    for command in commands:
        app.command(cls=_Command, rich_help_panel=section)(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"sensebase {sensebase.__version__}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """A store of contextual word vectors: embed a corpus once, then query it."""


def main(arguments: list[str] | None = None) -> None:
    logger, notices = logging.getLogger("sensebase"), Notices()
    logger.addHandler(notices)
    try:
        app(arguments, prog_name="sensebase", obj={"is_process": arguments is None})
    except sensebase.SensebaseError as error:
        say(f"Error: {error}")
        sys.exit(1)
    finally:
        logger.removeHandler(notices)
