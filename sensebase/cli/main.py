"""The `sensebase` command."""

import atexit
import gc
import io
import logging
import sys
from collections.abc import Callable
from itertools import chain
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import sensebase
from sensebase.cli.demo import demo
from sensebase.cli.doctor import doctor
from sensebase.cli.explore import explore
from sensebase.cli.generated import as_function, description, example, summary
from sensebase.cli.printing import continued
from sensebase.database.opening import JOBS
from sensebase.store.sql.interrupts import stop_queries_at_ctrl_c

_JOBS = {"Start here": {f.__name__: f for f in (demo, explore, doctor)}} | {
    job: {command.name: command.function for command in commands} for job, commands in JOBS.items()
}


class _CommandsByJob(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for job, functions in _JOBS.items():
            with formatter.section(job):
                formatter.write_dl([(name.ljust(13), summary(f)) for name, f in functions.items()])


app = typer.Typer(
    cls=_CommandsByJob,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_inventory = typer.Typer(no_args_is_help=True, help="Add a dictionary of senses.")
app.add_typer(_inventory, name="inventory")


def _add(name: str, run: Callable[..., None], documented: Callable[..., object], line: str) -> None:
    # Click leaves a paragraph that starts with \b as it is.
    page = f"{description(documented)}\n\n\b\nExample:\n{continued(line)}"
    group, _, name = name.rpartition(" ")
    (_inventory if group else app).command(name, help=page, short_help=summary(documented))(run)


_add("demo", demo, demo, "sensebase demo --store playground")
_add("explore", explore, explore, "sensebase explore --store playground")
_add("doctor", doctor, doctor, "sensebase doctor")
for _command in chain(*JOBS.values()):
    _add(_command.name, as_function(_command), _command.function, example(_command))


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
    """A store of contextual word vectors: embed a corpus once, then query it.

    Begin with "sensebase demo". For your own text, run "sensebase ingest" and then any command
    below. Each command's --help has an example.
    """


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:
        _own_the_process()
    app(arguments, prog_name="sensebase")


def _own_the_process() -> None:
    """What a command may do to its whole process, and a library may not."""
    # Most objects come from imports and live to the end, so the collector need seldom walk them.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    stop_queries_at_ctrl_c()
    # Libraries' warnings are for those who call them. PYTHONWARNINGS=default shows them.
    if not sys.warnoptions and logging.lastResort:
        logging.captureWarnings(True)
        logging.lastResort.setLevel(logging.ERROR)
    # Text is in any script, and a pipe's default encoding may be a local one, as on Windows.
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8")
