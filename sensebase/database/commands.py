"""Reading a method's signature and docstring as the definition of a command and a SQL function.

A docstring is a description, then `Args:` with a line for each option, then `Example:` with one
call. An option that it does not list is described by the method named in "The other arguments are
those of `x`", or else by the class.

Nothing here imports a data library, so that help is instant.
"""

from __future__ import annotations

import ast
import inspect
import re
import shlex
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import wraps
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, cast, get_args, get_origin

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


@dataclass(frozen=True)
class Table:
    """A table function that gives a method's rows. `table_columns.py` has its columns.

    Attributes:
        needs, lacks: where a method has two kinds of row, the options that tell this kind apart.
    """

    name: str
    needs: str | None = None
    lacks: Sequence[str] = ()


@dataclass(frozen=True)
class Parameter:
    name: str
    annotation: object
    default: Any
    is_positional: bool
    help: str

    @property
    def types(self) -> set[type]:
        """Those that a single value may have."""
        return _types(self.annotation)

    @property
    def item_types(self) -> set[type]:
        """Those that the items may have, if the option takes a list."""
        return {kind for items in self._items for kind in _types(items)}

    @property
    def choices(self) -> list[str]:
        literals = (m for m in _members(self.annotation) if get_origin(m) is Literal)
        return list(dict.fromkeys(choice for literal in literals for choice in get_args(literal)))

    def checked(self, value: Any) -> Any:
        """The value to pass on. One that is none of the choices, or too small, is refused."""
        if value is None and self.default is None:
            return value
        if self.choices and self.item_types and isinstance(value, str) and "," in value:
            value = [item.strip() for item in value.split(",")]
        is_list = self.item_types and isinstance(value, Collection) and not isinstance(value, str)
        for item in value if is_list else [value]:
            if self.choices:
                check_choice(self.name, item, self.choices)
        for member in _members(self.annotation):
            if get_origin(member) is Annotated:
                check_count(self.name, value, least=get_args(member)[1])
        return value

    @property
    def _items(self) -> list[object]:
        lists = (m for m in _members(self.annotation) if get_origin(m) in (Sequence, Iterable))
        return [get_args(listed)[0] for listed in lists]


def _members(annotation: object) -> tuple[Any, ...]:
    is_union = get_origin(annotation) in (Union, UnionType)
    return get_args(annotation) if is_union else (annotation,)


def _types(annotation: object) -> set[type]:
    origins = (get_origin(member) or member for member in _members(annotation))
    return {{Literal: str, Annotated: int}.get(origin, origin) for origin in origins} - {NoneType}


@dataclass(frozen=True)
class Command:
    """A method of `Database`, or a function of the package, as every surface sees it."""

    function: Callable[..., Any]
    tables: Sequence[Table]
    runs_model: bool
    creates_store: bool
    description: str = ""
    parameters: Sequence[Parameter] = ()

    @property
    def method(self) -> str:
        return self.function.__name__

    @property
    def name(self) -> str:
        return _COMMAND_NAMES.get(self.method, self.method)

    @property
    def needs_store(self) -> bool:
        return "self" in inspect.signature(self.function).parameters

    @property
    def example(self) -> str:
        """The docstring's, as a shell command."""
        source = (self.function.__doc__ or "").partition("Example:")[2].strip()
        if not source:  # Python was run with -OO, which drops docstrings.
            return ""
        called = cast("ast.Call", ast.parse(source, mode="eval").body)
        given = zip((p.name for p in self.parameters), called.args, strict=False)
        named = ((str(keyword.arg), keyword.value) for keyword in called.keywords)
        return self.line({name: ast.literal_eval(value) for name, value in (*given, *named)})

    def flag(self, name: str) -> str | None:
        """How an option is typed, or None for an argument that is given by its place."""
        if name not in _ALWAYS_FLAGS and any(
            p.is_positional for p in self.parameters if p.name == name
        ):
            return None
        if self.name == "inventory add" and name == "name":
            return "--name"
        return _FLAGS.get(name, "--" + name.replace("_", "-"))

    def words(self, name: str, value: object) -> list[str]:
        """An option and its value, quoted for a shell."""
        flag = self.flag(name)
        if value is None or isinstance(value, bool):
            return [f"--no-{name}" if value is False else flag or name.upper()]
        if isinstance(value, Mapping):
            value = [f"{key}={item}" for key, item in value.items()]
        items = value if isinstance(value, list | tuple) else [value]
        return [" ".join(filter(None, (flag, _quoted(str(item))))) for item in items]

    def line(self, arguments: Mapping[str, object]) -> str:
        """The shell command that makes this call."""
        given = (word for name, value in arguments.items() for word in self.words(name, value))
        return " ".join(["sensebase", self.name, *given])

    def sql_parameters(self, table: Table) -> list[Parameter]:
        return [
            replace(p, default=REQUIRED) if p.name == table.needs else p
            for p in self.parameters
            if p.name not in (*_NOT_IN_SQL, *table.lacks)
        ]

    def query(self, arguments: Mapping[str, object]) -> str:
        """The query that gives the same rows as a call with these arguments."""
        table = next(
            t for t in self.tables if t.needs is None or arguments.get(t.needs) is not None
        )
        given = [
            f"{sql_name(p.name)} := {sql_value(arguments[p.name])}"
            for p in self.sql_parameters(table)
            if arguments.get(p.name) is not None
        ]
        return f"FROM {table.name}({', '.join(given)})"


_DECLARED: dict[Callable[..., Any], Command] = {}


def command(
    *tables: Table, runs_model: bool = False, creates_store: bool = False
) -> Callable[[F], F]:
    """Make a method a command too. With `tables` it is an analysis, and SQL can call it.

    Each call's options are checked against their types from `schema/choices.py`. The option
    `progress` is obeyed here, so the method need not pass it on.
    """

    def declare(function: F) -> F:
        signature = inspect.signature(function)

        @wraps(function)
        def declared(*arguments: Any, **keywords: Any) -> Any:
            if tables:
                # An iterator could not be read again for the query. Streams stay streams.
                keywords = {
                    k: [*v] if isinstance(v, Iterator) and k not in ("texts", "out") else v
                    for k, v in keywords.items()
                }
            bound = signature.bind(*arguments, **keywords)
            for parameter in _DECLARED[declared].parameters:
                if parameter.name in bound.arguments:
                    value = bound.arguments[parameter.name]
                    bound.arguments[parameter.name] = parameter.checked(value)
            given = {
                name: value
                for name, value in bound.arguments.items()
                if name != "self" and not _is_default(value, signature.parameters[name].default)
            }
            refuse_to_overwrite_input(given)
            with (
                making(Call(function.__name__, given)),
                progress_shown(given.get("progress", True)),
            ):
                result = function(*bound.args, **bound.kwargs)
            # A query takes one string, and never a file.
            if not tables or not isinstance(given.get("text", given.get("texts", "")), str):
                return result
            return replace(result, queries=(*result.queries, _DECLARED[declared].query(given)))

        _DECLARED[declared] = Command(declared, tables, runs_model, creates_store)
        return cast("F", declared)

    return declare


def _is_default(value: object, default: object) -> bool:
    return type(value) is type(default) and value == default


def read_commands(database: type, area: type, *functions: Callable[..., Any]) -> list[Command]:
    """The commands of one area in order, and then these functions, each with its help."""
    methods = [method for method in vars(area).values() if inspect.isfunction(method)]
    declared = [function for function in (*methods, *functions) if function in _DECLARED]
    for function in declared:
        description = re.split(r"\n\n(?:Args|Example):", inspect.getdoc(function) or "")[0]
        referred = re.search(r"The other arguments are those of `(\w+)`", function.__doc__ or "")
        inherited = _helps(getattr(database, referred[1])) if referred else {}
        helps = _helps(database) | inherited | _helps(function)
        # Only the options' annotations are evaluated. Those of results name data libraries.
        module = inspect.unwrap(function).__globals__
        parameters = [
            Parameter(
                name,
                eval(p.annotation, module),
                p.default,
                p.kind is p.POSITIONAL_OR_KEYWORD,
                helps.get(name, ""),
            )
            for name, p in inspect.signature(function).parameters.items()
            if name not in _PYTHON_ONLY
        ]
        _DECLARED[function] = replace(
            _DECLARED[function], description=description, parameters=parameters
        )
    return [_DECLARED[function] for function in declared]


def in_shell(commands: Mapping[str, Command], store: str | None, remedy: Call) -> str:
    """A call as a command that runs as pasted. `store` is needed unless it is the default one."""
    called = commands[remedy.method]
    place = {"store": store} if store is not None and called.needs_store else {}
    return called.line({**remedy.arguments, **place})


def _helps(documented: object) -> dict[str, str]:
    listed = (inspect.getdoc(documented) or "").partition("\nArgs:")[2].partition("\n\n")[0]
    entries = (entry.partition(": ") for entry in re.split(r"\n {4}(?=\S)", listed))
    return {
        name: " ".join(text.split()) for names, _, text in entries for name in names.split(", ")
    }


def _quoted(word: str) -> str:
    """SQL is full of single quotes, and reads better between double ones where a shell allows."""
    return f'"{word}"' if "'" in word and not re.search(r'["$`\\!]', word) else shlex.quote(word)
