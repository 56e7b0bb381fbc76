"""The `sensebase` command."""

from __future__ import annotations

import logging
import sys
from typing import Annotated

import typer

from sensebase import SensebaseError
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
from sensebase.cli.printing import Notices, say
from sensebase.cli.start_up import trim_start_up

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
inventory = typer.Typer(no_args_is_help=True, help="Dictionaries of senses.")
inventory.command("add")(adding.inventory_add)
app.add_typer(inventory, name="inventory")

for topic in (demo, adding, querying, senses, geometry, induction, languages, explore, upkeep):
    for command in topic.COMMANDS:
        app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"sensebase {version('sensebase')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """A store of contextual word vectors: embed a corpus once, then query it."""


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:
        trim_start_up()
    logger, notices = logging.getLogger("sensebase"), Notices()
    logger.addHandler(notices)
    try:
        app(arguments, prog_name="sensebase")
    except SensebaseError as error:
        say(f"Error: {error}")
        sys.exit(1)
    finally:
        logger.removeHandler(notices)
