"""A command for each method of `Database`: it opens the store, calls the method and prints."""

import inspect
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

import sensebase
from sensebase.cli.options import as_option, python_value
from sensebase.cli.printing import Style, Terminal, program_output
from sensebase.database.commands import COMMANDS, Command
from sensebase.database.opening import DEFAULT_STORE, STORE_VARIABLE, Database
from sensebase.database.overwriting import refuse_to_overwrite_input
from sensebase.messages import Message, SensebaseError, listening

STORE = DEFAULT_STORE
Store = Annotated[
    str, Option(envvar=STORE_VARIABLE, metavar="DIR", help="This is the store's folder or URL.")
]
Device = Annotated[
    str | None, Option(metavar="NAME", help="Run models here, as in cpu. The default is a GPU.")
]
TrustRemoteCode = Annotated[
    bool, Option("--trust-remote-code", help="Let a model run Python code that comes with it.")
]
Encoders = Annotated[
    list[str] | None,
    Option(metavar="MODULE:OBJECT", help="Import your own encoder, which made a stored model."),
]
_At = Annotated[int | None, Option(metavar="COMMIT", help="Read the store as of this commit.")]
_ShowSql = Annotated[
    bool, Option("--show-sql", help="Print the queries on stderr. The last gives the same rows.")
]
_Format = Annotated[
    Style | None, Option("--format", metavar="|".join(Style), help="Print the rows in this format.")
]
_OUT = "Write the rows to a .csv, .tsv, .json, .jsonl, .parquet or .tex file."

# A mistyped file must not be tagged as if it were a sentence.
_FILE_NAME = re.compile(r"\S*(/\S*|\.\w+)")


def as_function(command: Command) -> Callable[..., None]:
    """What Typer needs: a function with the method's options, and those of `_run` that apply."""
    parameters = dict(command.parameters)
    if "layers" in parameters:
        parameters.pop("layer", None)
    prints_rows = command.function.__annotations__["return"] not in ("int", "float", "Path")
    applies = {
        **dict.fromkeys(("device", "trust_remote_code", "encoder"), command.runs_model),
        "store": command.needs_store,
        "at": command.needs_store and not command.creates_store,
        "show_sql": bool(command.tables),
        "style": prints_rows and "format" not in parameters,
        "out": prints_rows and "out" not in parameters,
    }
    options = [as_option(command, parameter) for parameter in parameters.values()]
    options += [p for p in inspect.signature(_run).parameters.values() if applies.get(p.name)]

    def run(**given: Any) -> None:
        with running(command, given.get("store", STORE)) as terminal:
            values = {
                name: python_value(command, p, given.pop(name)) for name, p in parameters.items()
            }
            _run(command, values, terminal, **given)

    run.__signature__ = inspect.Signature(options)  # type: ignore[attr-defined]
    run.__annotations__ = {option.name: option.annotation for option in options}
    return run


@contextmanager
def running(command: Command, store: str) -> Iterator[Terminal]:
    """Warnings go to stderr, and a user's mistake ends the command with one message."""
    terminal = Terminal(command, None if store == STORE else store)
    try:
        with listening(terminal.say):
            yield terminal
        # Typer ends quietly on a closed pipe, which the flush at exit would complain of.
        sys.stdout.flush()
    except SensebaseError as error:
        terminal.say(Message("Error: ", error.message))
        raise Exit(1) from None
    except KeyboardInterrupt:
        if command.name in ("ingest", "embed", "prepare"):
            terminal.say("Stopped. What was committed is safe. Run the command again to resume.")
        raise


def _run(
    command: Command,
    values: dict[str, Any],
    terminal: Terminal,
    *,
    style: _Format = None,
    out: Annotated[Path | None, Option(metavar="FILE", help=_OUT)] = None,
    show_sql: _ShowSql = False,
    store: Store = STORE,
    at: _At = None,
    device: Device = None,
    trust_remote_code: TrustRemoteCode = False,
    encoder: Encoders = None,
) -> None:
    """`values` are the method's own options."""
    from sensebase.output.exports import checked_file
    from sensebase.schema.report import said_once

    _fill_in(command, values)
    out = out and checked_file(out)
    refuse_to_overwrite_input({"out": out} | values)
    if command.name == "sql" and out:
        command, values = COMMANDS["export"], values | {"out": out}
    if command.needs_store:
        # A new store comes into being with its first write, so that a mistake leaves no folder.
        values["self"] = db = (Database if command.creates_store else sensebase.open)(
            store, at=at, device=device, trust_remote_code=trust_remote_code, encoder=encoder
        )
        if command.creates_store:
            db._store.log.check_creatable()
    query_notes: list[Message] = []
    with listening(query_notes.append, to_notes=True):
        answer = command.function(**values)
        for query in answer.queries if show_sql else ():
            terminal.say(inspect.cleandoc(query) + ";\n")
        _show(answer, command.name, values, terminal, style, out)
    terminal.say_all(said_once(query_notes))


def _fill_in(command: Command, values: dict[str, Any]) -> None:
    """What only a shell has: stdin, stdout, and words that may be text or the names of files."""
    if values.get("query") == "-":
        values["query"] = sys.stdin.read()
    if command.name == "plot" and values["out"] is None:
        values["out"] = re.sub(r'[\x00-\x20/\\:*?"<>|]|^[.~]', "_", values["lemma"]) + ".png"
    if command.name == "tag":
        items = [values["texts"]] if isinstance(values["texts"], str) else values["texts"] or []
        if items == ["-"] or not (items or values["corpus"] or sys.stdin.isatty()):
            values["texts"] = sys.stdin.buffer
        elif any(_FILE_NAME.fullmatch(item) or os.path.exists(item) for item in items):  # noqa: PTH110
            values["texts"] = list(map(Path, items))
        only_saves = values["save"] and values["format"] is None
        if values["out"] is None and values["format"] != "table" and not only_saves:
            values["out"] = program_output()


def _show(
    answer: Any,
    name: str,
    values: dict[str, Any],
    terminal: Terminal,
    style: Style | None,
    out: Path | None,
) -> None:
    from sensebase.store.sql.session import streamed

    if name == "sql":
        terminal.show_rows(streamed(answer), style or Style.table)
    elif name == "export":
        terminal.say(f"Wrote {answer:,} rows to {values['out']}.")
    elif isinstance(answer, Path | float):
        print(answer if isinstance(answer, Path) else f"{answer:.4f}")
    elif name == "tag" and (values["out"] or values["format"] is None):
        terminal.say_all(answer.notes)
    else:
        if name == "plot" and style is None:
            terminal.say_all(answer.notes)
        else:
            terminal.show(answer, style or Style.table, out)
        if written := values.get("plot") or values.get("out"):
            terminal.say(f"Wrote {written}.")
        is_settled = {"verify": "set_aside", "repair": "mended"}
        if name in is_settled and not all(answer[is_settled[name]]):
            raise Exit(1)
