"""A Typer command for each method of `Database`, made from its signature and docstring."""

import inspect
import logging
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

import sensebase
from sensebase.cli.printing import Style, Terminal, continued, program_output
from sensebase.database import COMMANDS
from sensebase.database.commands import REQUIRED, Command, Parameter
from sensebase.database.opening import DEFAULT_STORE, STORE_VARIABLE, Database
from sensebase.database.overwriting import refuse_to_overwrite_input
from sensebase.errors import InputError, SensebaseError
from sensebase.messages import Message
from sensebase.store.files.urls import as_url

STORE = Path(DEFAULT_STORE)
Store = Annotated[
    Path, typer.Option(envvar=STORE_VARIABLE, metavar="DIR", help="The store's folder, or its URL.")
]
Device = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="Where models run: cpu, cuda:1. By default a GPU if there is one."
    ),
]
TrustRemoteCode = Annotated[
    bool,
    typer.Option("--trust-remote-code", help="Let a model run Python code that comes with it."),
]
Encoders = Annotated[
    list[str] | None,
    typer.Option(metavar="MODULE:OBJECT", help="Import your encoder, for a model that it made."),
]
_At = Annotated[
    int | None, typer.Option(metavar="COMMIT", help="Read the store as it was at this commit.")
]
_ShowSql = Annotated[
    bool,
    typer.Option("--show-sql", help="Print the queries on stderr. The last gives the same rows."),
]
_Format = Annotated[
    Style | None, typer.Option("--format", metavar="|".join(Style), help="How to print the rows.")
]
_Out = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="Write the rows to a .csv, .tsv, .json, .jsonl, .parquet or .tex file."
    ),
]

# A mistyped file must not be tagged as if it were a sentence.
_FILE_NAME = re.compile(r"\S*(/\S*|\.\w+)")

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


def add_command(
    app: typer.Typer, name: str, run: Callable[..., None], text: str, example: str
) -> None:
    # Click leaves a paragraph that starts with \b as it is.
    page = f"{text}\n\n\b\nExample:\n{continued(example)}"
    app.command(name, help=page, short_help=first_sentence(text))(run)


def first_sentence(text: str) -> str:
    return " ".join(text.split()).partition(". ")[0].rstrip(".") + "."


def as_function(command: Command) -> Callable[..., None]:
    """What Typer needs: a function whose signature has the command's options."""
    names = {parameter.name for parameter in command.parameters}
    options = {
        p.name: _option(command, p)
        for p in command.parameters
        if not (p.name == "layer" and "layers" in names)
    }
    if command.tables:
        options["show_sql"] = (_ShowSql, False)
    if command.runs_model:
        options |= {"device": (Device, None), "trust_remote_code": (TrustRemoteCode, False)}
        options["encoder"] = (Encoders, None)
    if command.needs_store:
        options["store"] = (Store, STORE)
    if command.needs_store and not command.creates_store:
        options["at"] = (_At, None)
    has_rows = command.function.__annotations__["return"] not in ("int", "float", "Path")
    if has_rows and "format" not in names:
        options |= {"style": (_Format, None)} | ({} if "out" in names else {"out": (_Out, None)})

    def run(**given: Any) -> None:
        with running(command, given.get("store", STORE)) as terminal:
            keywords = {
                p.name: _python_value(command, p, given.pop(p.name))
                for p in command.parameters
                if p.name in given
            }
            _run(command, terminal, keywords, **given)

    run.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=kind
            )
            for name, (kind, default) in options.items()
        ]
    )
    run.__annotations__ = {name: kind for name, (kind, _) in options.items()}
    return run


@contextmanager
def running(command: Command, store: Path) -> Iterator[Terminal]:
    """Warnings go to stderr, and a user's mistake ends the command with one message."""
    terminal, logger = (
        Terminal(command, None if store == STORE else as_url(store) or str(store)),
        logging.getLogger("sensebase"),
    )
    logger.addHandler(terminal)
    try:
        yield terminal
        # Typer ends quietly on a closed pipe, which the flush at exit would complain of.
        sys.stdout.flush()
    except SensebaseError as error:
        terminal.say(Message("Error: ", error.message))
        raise typer.Exit(1) from None
    except KeyboardInterrupt:
        if command.name in ("ingest", "embed", "prepare"):
            terminal.say(
                "Stopped. What was committed is safe; run the same command again to resume."
            )
        raise
    finally:
        logger.removeHandler(terminal)


def _run(
    command: Command,
    terminal: Terminal,
    keywords: dict[str, Any],
    store: Path = STORE,
    at: int | None = None,
    show_sql: bool = False,
    style: Style | None = None,
    out: Path | None = None,
    **models: Any,
) -> None:
    from sensebase.output.exports import checked_file
    from sensebase.output.result import Result
    from sensebase.store.log.commits import Log
    from sensebase.store.sql.session import streamed

    out = out and checked_file(out)
    if command.name == "plot" and keywords["out"] is None:
        keywords["out"] = re.sub(r'[\x00-\x20/\\:*?"<>|]|^[.~]', "_", keywords["lemma"]) + ".png"
    if command.name == "tag":
        _choose_tag_input_and_output(keywords)
    refuse_to_overwrite_input({"out": out} | keywords)
    if command.name == "sql" and out:
        command, keywords = COMMANDS["export"], keywords | {"out": out}
    if command.creates_store:
        # The store comes into being with its first write, so that a mistake leaves no folder.
        database = Database(store, **models)
        Log(database.path).check_creatable()
        answer = command.function(database, **keywords)
    elif command.needs_store:
        answer = command.function(sensebase.open(store, at=at, **models), **keywords)
    else:
        answer = command.function(**keywords)

    if isinstance(answer, Path):
        print(answer)
    elif isinstance(answer, float):
        print(f"{answer:.4f}")
    elif isinstance(answer, int):
        terminal.say(f"Wrote {answer:,} rows to {keywords['out']}.")
    elif not isinstance(answer, Result):
        terminal.show_rows(streamed(answer), style or Style.table)
    else:
        for query in answer.queries if show_sql else ():
            terminal.say(inspect.cleandoc(query) + ";\n")
        if command.name == "tag" and (keywords["out"] or keywords["format"] is None):
            for note in answer.notes:
                terminal.say(note)
            return
        if command.name == "plot" and style is None:
            for note in answer.notes:
                terminal.say(note)
        else:
            terminal.show(answer, style or Style.table, out)
        if picture := keywords.get("plot") or keywords.get("out"):
            terminal.say(f"Wrote {picture}.")
        settled = {"verify": "set_aside", "repair": "mended"}.get(command.name)
        if settled and not all(answer[settled]):
            raise typer.Exit(1)


def _choose_tag_input_and_output(keywords: dict[str, Any]) -> None:
    """What was typed is files if it names any, and otherwise text. Tags go to stdout."""
    typed = keywords["texts"]
    items = [typed] if isinstance(typed, str) else typed or []
    if items == ["-"] or not (items or keywords["corpus"] or sys.stdin.isatty()):
        keywords["texts"] = sys.stdin.buffer
    elif any(_FILE_NAME.fullmatch(item) or os.path.exists(item) for item in items):  # noqa: PTH110
        keywords["texts"] = list(map(Path, items))
    else:
        keywords["texts"] = typed or None
    only_saves = keywords["save"] and keywords["format"] is None
    if keywords["out"] is None and keywords["format"] != "table" and not only_saves:
        keywords["out"] = program_output()


def _option(command: Command, parameter: Parameter) -> tuple[Any, Any]:
    """The annotation and the default that make a parameter an option or an argument."""
    name, default, flag = parameter.name, parameter.default, command.flag(parameter.name)
    kind: Any = next((t for t in (bool, int, float) if parameter.types == {t}), str)
    text = re.sub(r"`(\w+)`", lambda m: command.flag(m[1]) or m[1], parameter.help).replace('"', "")
    if name == "query":
        text += " Give - to read it from stdin."
    if not parameter.help.startswith('"'):
        text = text[:1].upper() + text[1:]
    offer = _completion(parameter)
    if flag is None:
        kind = list[str] if _takes_several(parameter) else kind
        argument = typer.Argument(metavar=name.upper(), help=text, autocompletion=offer)
        return Annotated[kind | None, argument], default
    if kind is bool:
        switch = flag if default is False else f"{flag}/--no-{flag.removeprefix('--')}"
        return Annotated[bool | None, typer.Option(switch, help=text)], default
    choices = "|".join(parameter.choices)
    by_type = next((m for t, m in _TYPE_METAVARS.items() if t in parameter.types), "NAME")
    declared = typer.Option(
        *([flag, "--layer"] if name == "layers" else [flag]),
        metavar=choices if 0 < len(choices) < 25 else _METAVARS.get(name, by_type),
        help=text if default in (None, REQUIRED) else f"{text}  [default: {default}]",
        autocompletion=offer,
    )
    # Typer keeps only the last of a repeated option, in silence, unless it takes a list.
    return Annotated[list[kind] | None, declared], REQUIRED if default is REQUIRED else None


def _takes_several(parameter: Parameter) -> bool:
    return str in parameter.item_types


def _python_value(command: Command, parameter: Parameter, typed: Any) -> Any:
    flag = command.flag(parameter.name)
    if parameter.name == "query" and typed == "-":
        return sys.stdin.read()
    if typed is None:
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
    if len(typed) > 1 and not _takes_several(parameter):
        raise InputError(f"{flag} takes one value, and was given {len(typed)} times.")
    return typed[0] if len(typed) == 1 else typed


def _completion(parameter: Parameter) -> Callable[[typer.Context], list[str]] | None:
    """An option's choices, or the names that the store has. Otherwise the shell offers files."""

    def offer(ctx: typer.Context) -> list[str]:
        if parameter.name not in _NAMED_IN_STORE:
            return parameter.choices
        view, column = _NAMED_IN_STORE[parameter.name]
        try:
            rows = sensebase.open(ctx.params.get("store")).info()
        except SensebaseError:
            return []
        return sorted({row[column] for row in rows if row["view"].endswith(view)})

    return offer if parameter.choices or parameter.name in _NAMED_IN_STORE else None
