"""A method's parameters and docstring, as a command's options and help.

A docstring is a description, then `Args:` with a line for each option, then `Example:` with one
call. An option that it does not list is described by the method named in "The other arguments are
those of `x`", or else by the docstring of `Database`.
"""

import ast
import inspect
import os
import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Annotated, Any, cast

import typer

import sensebase
from sensebase.database.commands import COMMANDS, REQUIRED, Command, Parameter, shell_command
from sensebase.messages import Call, InputError, SensebaseError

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
