"""The `sensebase` command."""

import atexit
import gc
import inspect
import io
import logging
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import sensebase
from sensebase.cli.demo import demo
from sensebase.cli.doctor import doctor
from sensebase.cli.explore import explore
from sensebase.cli.generated import add_command, as_function, first_sentence
from sensebase.database.opening import COMMANDS, JOBS
from sensebase.store.sql.interrupts import stop_queries_at_ctrl_c


class _CommandsByJob(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        start = [(f.__name__, inspect.getdoc(f) or "") for f in (demo, explore, doctor)]
        jobs = {job: [(c.name, c.description) for c in listed] for job, listed in JOBS.items()}
        for job, commands in ({"Start here": start} | jobs).items():
            with formatter.section(job):
                formatter.write_dl(
                    [(name.ljust(13), first_sentence(text)) for name, text in commands]
                )


app = typer.Typer(
    cls=_CommandsByJob,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_inventory = typer.Typer(no_args_is_help=True, help="Add a dictionary of senses.")
app.add_typer(_inventory, name="inventory")

for _function in (demo, explore):
    _name = _function.__name__
    _example = f"sensebase {_name} --store playground"
    add_command(app, _name, _function, inspect.getdoc(_function) or "", _example)
add_command(app, "doctor", doctor, inspect.getdoc(doctor) or "", "sensebase doctor")
for _command in COMMANDS.values():
    _group, _, _name = _command.name.rpartition(" ")
    _owner = _inventory if _group else app
    add_command(_owner, _name, as_function(_command), _command.description, _command.example)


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
