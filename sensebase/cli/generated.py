"""A command for each method of `Database`: it opens the store, calls the method and prints.

Its parameters and docstring become the options and the help.
A docstring is a description, then `Args:` with a line for each option, then `Example:` with one
call. An option that it does not list is described by the method named in "The other arguments are
those of `x`", or else by the docstring of `Database`.
"""

import ast
import inspect
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Annotated, Any, cast, get_args

import typer
from typer import Exit, Option

import sensebase
from sensebase.cli.printing import Style, Terminal, program_output
from sensebase.database.commands import COMMANDS, REQUIRED, Command, Parameter, shell_command
from sensebase.database.opening import DEFAULT_STORE, STORE_VARIABLE, Database
from sensebase.database.overwriting import refuse_to_overwrite_input
from sensebase.errors import InputError, SensebaseError
from sensebase.messages import Call, Message, listening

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
    Style | None,
    Option("--format", metavar="|".join(get_args(Style)), help="Print the rows in this format."),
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
        terminal.say(f"Error: {error.message.quoted}")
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
        terminal.show_rows(streamed(answer), style or "table")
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
            terminal.show(answer, style or "table", out)
        if written := values.get("plot") or values.get("out"):
            terminal.say(f"Wrote {written}.")
        is_settled = {"verify": "set_aside", "repair": "mended"}
        if name in is_settled and not all(answer[is_settled[name]]):
            raise Exit(1)


# What help shows for an option's value, by the option's name or else by its type.
_METAVARS = {"where": "SQL", "train_where": "SQL", "labels": "SET", "save": "SET", "model": "NAME"}
_METAVARS |= {"layers": "LAYERS"}
_TYPE_METAVARS = {Mapping: "KEY=VALUE", os.PathLike: "FILE", str: "NAME", int: "N", float: "N"}
# The view and the column of `info` that list an option's values, for Tab to offer.
_NAMED_IN_STORE = {
    **dict.fromkeys(("corpus", "train", "test"), ("sentences", "corpus")),
    **dict.fromkeys(("model", "model_a", "model_b", "like"), ("embeddings", "model")),
    **dict.fromkeys(("labels", "save"), ("labels", "name")),
    "inventory": ("senses", "name"),
}


def description(function: Callable[..., object]) -> str:
    return re.split(r"\n\n(?:Args|Example):", inspect.getdoc(function) or "")[0]


def summary(function: Callable[..., object]) -> str:
    """The docstring's first sentence."""
    return re.split(r"(?<=\.)\s", description(function))[0]


def example(command: Command) -> str:
    """The docstring's, as a shell command. Under `python -OO` there are no docstrings."""
    source = (command.function.__doc__ or "").partition("Example:")[2].strip() or "nothing()"
    called = cast("ast.Call", ast.parse(source, mode="eval").body)
    given = dict(zip(command.parameters, called.args, strict=False))
    given |= {str(keyword.arg): keyword.value for keyword in called.keywords}
    values = {name: ast.literal_eval(value) for name, value in given.items()}
    return shell_command(Call(command.function.__name__, values))


@cache
def _helps(documented: object) -> dict[str, str]:
    text = inspect.getdoc(documented) or ""
    listed = text.partition("\nArgs:")[2].partition("\n\n")[0]
    entries = (entry.partition(": ") for entry in re.split(r"\n {4}(?=\S)", listed))
    referred = re.search(r"The other arguments are those of `(\w+)`", text)
    inherited = _helps(COMMANDS[referred[1]].function) if referred else {}
    return inherited | {name: " ".join(help.split()) for name, _, help in entries}


def as_option(command: Command, parameter: Parameter) -> inspect.Parameter:
    """With the annotation and the default that make it an option or an argument for Typer."""
    name, default, flag = parameter.name, parameter.default, command.flag(parameter.name)
    text = (_helps(sensebase.Database) | _helps(command.function)).get(name, "").replace('"', "")
    text = re.sub(r"`(\w+)`", lambda word: command.flag(word[1]) or word[1].upper(), text)
    kind: Any = next((t for t in (bool, int, float) if parameter.types == {t}), str)
    offer = _completion(parameter)
    if flag is None:
        kind = list[str] if str in parameter.item_types else kind
        declared = typer.Argument(metavar=name.upper(), help=text, autocompletion=offer)
    elif kind is bool:
        switch = flag if default is False else f"{flag}/--no-{flag.removeprefix('--')}"
        declared = typer.Option(switch, help=text)
    else:
        choices = "|".join(parameter.choices)
        by_type = next((m for t, m in _TYPE_METAVARS.items() if t in parameter.types), "NAME")
        declared = typer.Option(
            *([flag, "--layer"] if name == "layers" else [flag]),
            metavar=choices if 0 < len(choices) < 25 else _METAVARS.get(name, by_type),
            help=text if default in (None, REQUIRED) else f"{text}  [default: {default}]",
            autocompletion=offer,
        )
        # Typer keeps only the last of a repeated option, in silence, unless it takes a list.
        kind, default = list[kind], REQUIRED if default is REQUIRED else None
    annotation = Annotated[kind | None, declared]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation
    )


def python_value(command: Command, parameter: Parameter, typed: Any) -> Any:
    """What Typer read for an option of `as_option`, as the method takes it."""
    flag = command.flag(parameter.name)
    if typed in (None, []):
        return parameter.default
    if not isinstance(typed, list):
        return typed
    if Mapping in parameter.types:
        pairs: dict[str, str] = {}
        for item in typed:
            key, equals, value = item.partition("=")
            if not key or not equals or key in pairs:
                raise InputError(f"Cannot use {flag} {item}. Write each key once, as a=b.")
            pairs[key] = value
        return pairs
    if parameter.name == "layers":
        listed = ",".join(typed)
        return parameter.default if listed == str(parameter.default) else listed
    if len(typed) > 1 and str not in parameter.item_types:
        raise InputError(f"{flag} takes one value, and was given {len(typed)} times.")
    return typed[0] if len(typed) == 1 else typed


def _completion(parameter: Parameter) -> Callable[[typer.Context], list[str]] | None:
    """An option's choices, or the names that the store has. Otherwise the shell offers files."""

    def offer(ctx: typer.Context) -> list[str]:
        if parameter.choices:
            return parameter.choices
        view, column = _NAMED_IN_STORE[parameter.name]
        try:
            rows = sensebase.open(ctx.params.get("store")).info()
        except SensebaseError:
            return []
        return sorted({row[column] for row in rows if row["view"].endswith(view)})

    return offer if parameter.choices or parameter.name in _NAMED_IN_STORE else None
