"""A method's signature as the definition of a command and of a SQL table function.

Nothing here imports a data library, so that help is instant.
"""

from __future__ import annotations

import inspect
import re
import shlex
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, wraps
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, Union, cast, get_args, get_origin

from sensebase.database.options import evaluated, full_signature
from sensebase.database.overwriting import refuse_to_overwrite_input
from sensebase.errors import check_choice, check_count
from sensebase.messages import Call, making, sql_name, sql_value
from sensebase.progress import progress_shown

F = TypeVar("F", bound=Callable[..., Any])

REQUIRED = inspect.Parameter.empty

# Options that only a Python program can give.
_PYTHON_ONLY = ("self", "progress", "params", "tables")
# Options that write a file or to the store, which a query never does.
_NOT_IN_SQL = ("scheduler", "save", "replace", "key_out", "plot", "out")
# Where the command line does not simply follow Python.
_COMMAND_NAMES = {"add_inventory": "inventory add", "same_sense": "same-sense"}
_FLAGS = {"k": "-k", "columns": "--column", "meta": "--set", "name": "--as"}
_ALWAYS_FLAGS = ("model", "out")


class Table(NamedTuple):
    """A table function that gives a method's rows. SQL must know their `columns` before the call.

    Where a method has two kinds of row, the options that a table `needs` and `lacks` tell which.
    """

    name: str
    columns: Callable[[], Any]
    needs: str | None = None
    lacks: Sequence[str] = ()


class Parameter:
    """An option of a command.

    Attributes:
        types: those that its value may have.
        item_types: those that the items may have, if it takes a list.
    """

    def __init__(self, declared: inspect.Parameter, annotation: object) -> None:
        self.name, self.default = declared.name, declared.default
        self.is_positional = declared.kind is declared.POSITIONAL_OR_KEYWORD
        self.types = _types(annotation)
        items = _arguments(annotation, Sequence, Iterable)
        self.item_types = {kind for item in items for kind in _types(item)}
        self.choices: list[str] = _arguments(annotation, Literal)
        self._bounds: list[int] = _arguments(annotation, Annotated)[1:]

    def checked(self, value: Any) -> Any:
        """The value to pass on. One that is none of the choices, or too small, is refused."""
        if value is None and self.default is None:
            return value
        # An iterator could not be read again for the query. Streams of text stay streams.
        if isinstance(value, Iterator) and self.item_types and not self.types & {Any, object}:
            value = list(value)
        if self.choices and self.item_types and isinstance(value, str) and "," in value:
            value = [item.strip() for item in value.split(",")]
        if self.choices:
            is_list = self.item_types and isinstance(value, Collection) and type(value) is not str
            for item in value if is_list else [value]:
                check_choice(self.name, item, self.choices)
        for least in self._bounds:
            check_count(self.name, value, least=least)
        return value


def _members(annotation: object) -> tuple[Any, ...]:
    is_union = get_origin(annotation) in (Union, UnionType)
    return get_args(annotation) if is_union else (annotation,)


def _types(annotation: object) -> set[type]:
    origins = (get_origin(member) or member for member in _members(annotation))
    return {{Literal: str, Annotated: int}.get(origin, origin) for origin in origins} - {NoneType}


def _arguments(annotation: object, *origins: object) -> list[Any]:
    """What stands in the brackets of those members of a union, without repeats."""
    members = (member for member in _members(annotation) if get_origin(member) in origins)
    return list(dict.fromkeys(argument for member in members for argument in get_args(member)))


@dataclass(frozen=True)
class Command:
    """A method of `Database`, or a function of the package, as every interface sees it."""

    function: Callable[..., Any]
    tables: Sequence[Table]
    runs_model: bool
    creates_store: bool

    @property
    def name(self) -> str:
        return _COMMAND_NAMES.get(self.function.__name__, self.function.__name__)

    @property
    def needs_store(self) -> bool:
        return "self" in inspect.signature(self.function).parameters

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        return {
            name: Parameter(declared, evaluated(declared.annotation, self.function))
            for name, declared in inspect.signature(self.function).parameters.items()
            if name not in _PYTHON_ONLY
        }

    def flag(self, name: str) -> str | None:
        """How an option is typed, or None for an argument that is given by its place."""
        parameter = self.parameters.get(name)
        if parameter and parameter.is_positional and name not in _ALWAYS_FLAGS:
            return None
        if self.name == "inventory add" and name == "name":
            return "--name"
        return _FLAGS.get(name, "--" + name.replace("_", "-"))

    def in_shell(self, name: str, value: object) -> str:
        """An option and its value, quoted for a shell."""
        flag = self.flag(name)
        if value is None or isinstance(value, bool):
            return f"--no-{name}" if value is False else flag or name.upper()
        if isinstance(value, Mapping):
            value = [f"{key}={item}" for key, item in value.items()]
        items = value if isinstance(value, list | tuple) else [value]
        return " ".join(f"{flag or ''} {_quoted(str(item))}".lstrip() for item in items)

    def sql_parameters(self, table: Table) -> list[Parameter]:
        return [p for p in self.parameters.values() if p.name not in (*_NOT_IN_SQL, *table.lacks)]

    def query(self, given: Mapping[str, object]) -> str:
        """The query that gives the same rows as a call with these arguments."""
        table = next(table for table in self.tables if table.needs in (None, *given))
        names = (p.name for p in self.sql_parameters(table) if given.get(p.name) is not None)
        arguments = (f"{sql_name(name)} := {sql_value(given[name])}" for name in names)
        return f"FROM {table.name}({', '.join(arguments)})"


# By the name that each has in Python.
COMMANDS: dict[str, Command] = {}


def command(
    *tables: Table, runs_model: bool = False, creates_store: bool = False
) -> Callable[[F], F]:
    """Make a method a command too. With `tables` it is an analysis, and SQL can call it.

    Each call's options are checked against their types from `schema/choices.py`. The option
    `progress` is obeyed here, so the method need not pass it on.
    """

    def declare(function: F) -> F:
        signature, method = full_signature(function), function.__name__

        @wraps(function)
        def declared(*arguments: Any, **keywords: Any) -> Any:
            bound, given = signature.bind(*arguments, **keywords), {}
            for name, value in bound.arguments.items():
                if parameter := COMMANDS[method].parameters.get(name):
                    value = bound.arguments[name] = parameter.checked(value)
                default = signature.parameters[name].default
                if name != "self" and not (type(value) is type(default) and value == default):
                    given[name] = value
            refuse_to_overwrite_input(given)
            bound.apply_defaults()
            with making(Call(method, given)), progress_shown(given.get("progress", True)):
                result = function(*bound.args, **bound.kwargs)
            # A query takes one string, and never a file.
            if not tables or not isinstance(given.get("text", given.get("texts", "")), str):
                return result
            return replace(result, queries=(*result.queries, COMMANDS[method].query(given)))

        declared.__signature__ = signature  # type: ignore[attr-defined]
        COMMANDS[method] = Command(declared, tables, runs_model, creates_store)
        return cast("F", declared)

    return declare


def shell_command(call: Call, store: str | None = None) -> str:
    """A call as a command that runs as pasted. `store` is needed unless it is the default one."""
    called = COMMANDS[call.method]
    place = {"store": store} if store is not None and called.needs_store else {}
    options = (called.in_shell(name, value) for name, value in {**call.arguments, **place}.items())
    return " ".join(["sensebase", called.name, *options])


def _quoted(word: str) -> str:
    """SQL is full of single quotes, and reads better between double ones where a shell allows."""
    return f'"{word}"' if "'" in word and not re.search(r'["$`\\!]', word) else shlex.quote(word)
