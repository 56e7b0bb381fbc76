"""Reading a method's signature and docstring as the definition of a command and a SQL function.

A docstring is a description, then `Args:` with a line for each option, then `Example:` with one
call. An option that it does not list is described by the method named in "The other arguments are
those of `x`", or else by the class. Quoted words in an option's line are its choices.

Nothing here imports a data library, so that help is instant.
"""

from __future__ import annotations

import ast
import inspect
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any, TypeVar, cast

from sensebase.messages import Call, sql_name, sql_value

F = TypeVar("F", bound=Callable[..., Any])

REQUIRED = inspect.Parameter.empty

# Options that only a Python program can give.
_PYTHON_ONLY = ("self", "progress", "params", "tables")
# Options that write a file or to the store, which a query never does.
_NOT_IN_SQL = ("save", "key_out", "plot", "out")
# Where the command line does not simply follow Python.
_COMMAND_NAMES = {"add_inventory": "inventory add", "same_sense": "same-sense"}
_FLAGS = {"k": "-k", "columns": "--column", "meta": "--set", "name": "--as"}
_ALWAYS_FLAGS = ("model", "out")


@dataclass(frozen=True)
class Table:
    """A table function that gives a method's rows.

    Attributes:
        columns: where they are declared, below `sensebase.analysis`: "wsd.scores.COLUMNS".
        needs, lacks: where a method has two kinds of row, the options that tell this kind apart.
    """

    name: str
    columns: str
    needs: str | None = None
    lacks: Sequence[str] = ()


@dataclass(frozen=True)
class Parameter:
    """`kind` is its annotation as text, less any `| None`."""

    name: str
    kind: str
    default: Any
    is_positional: bool
    help: str

    @property
    def choices(self) -> list[str]:
        quoted = list(dict.fromkeys(re.findall(r'"([a-z][a-z0-9-]*)"', self.help)))
        return quoted if len(quoted) > 1 and self.kind in ("str", "Names") else []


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
    def name(self) -> str:
        return _COMMAND_NAMES.get(self.function.__name__, self.function.__name__)

    @property
    def needs_store(self) -> bool:
        return "self" in inspect.signature(self.function).parameters

    @property
    def example(self) -> str:
        """The docstring's, as a shell command."""
        source = (self.function.__doc__ or "").partition("Example:")[2].strip()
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
            if arguments.get(p.name) is not None and repr(arguments[p.name]) != repr(p.default)
        ]
        return f"FROM {table.name}({', '.join(given)})"


def command(
    *tables: Table, runs_model: bool = False, creates_store: bool = False
) -> Callable[[F], F]:
    """Make a method a command too. With `tables` it is an analysis, and SQL can call it."""

    def declare(function: F) -> F:
        declared: Any = function
        if tables:

            @wraps(function)
            def declared(*arguments: Any, **keywords: Any) -> Any:
                # An iterator could not be read again for the query. Streams stay streams.
                keywords = {
                    k: [*v] if isinstance(v, Iterator) and k not in ("texts", "out") else v
                    for k, v in keywords.items()
                }
                result = function(*arguments, **keywords)
                given = inspect.signature(function).bind(*arguments, **keywords).arguments
                # A query takes one string, and never a file.
                texts = (p.name for p in declared.command.parameters if p.kind == "Texts")
                if any(not isinstance(given.get(name), str | None) for name in texts):
                    return result
                return replace(result, queries=(*result.queries, declared.command.query(given)))

        declared.command = Command(declared, tables, runs_model, creates_store)
        return cast("F", declared)

    return declare


def read_commands(owner: type, *functions: Callable[..., Any]) -> dict[str, Command]:
    """Those of the functions and of the class, by their Python names, in order."""
    found: dict[str, Any] = {f.__name__: f for f in functions} | {
        name: getattr(owner, name)
        for name in vars(owner)
        if hasattr(getattr(owner, name), "command")
    }
    for function in found.values():
        description = re.split(r"\n\n(?:Args|Example):", inspect.getdoc(function) or "")[0]
        lent = re.search(r"The other arguments are those of `(\w+)`", function.__doc__ or "")
        helps = _helps(owner) | (_helps(found[lent[1]]) if lent else {}) | _helps(function)
        parameters = [
            Parameter(
                name,
                p.annotation.removesuffix(" | None"),
                p.default,
                p.kind is p.POSITIONAL_OR_KEYWORD,
                helps.get(name, ""),
            )
            for name, p in inspect.signature(function).parameters.items()
            if name not in _PYTHON_ONLY
        ]
        function.command = replace(function.command, description=description, parameters=parameters)
    return {name: function.command for name, function in found.items()}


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
