"""Errors, warnings and notes that say what to do, in the words of whoever shows them.

Code names a remedy as data, inside an ordinary f-string:

    raise QueryError(f"There are no vectors. Add them: {call('embed', model=name)}")
    warn(f"Some uses are left out. {option('tokens', 'all')} takes them too.")

A `Message` made of such text reads as Python: `db.embed(model='bert')`, `tokens='all'`. The
command line, SQL and the explorer each word its `parts` in their own way.
"""

from __future__ import annotations

import json
import logging
import os
import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import asdict, dataclass
from typing import Any

# A remedy travels through an f-string as JSON between two of these. The random part keeps a
# user's own text, quoted in a message, from ever passing for one.
_FENCE = f"\ufdd0{os.urandom(8).hex()}\ufdd1"

# C0 and C1 controls, line separators, and the overrides that reorder a line.
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


@dataclass(frozen=True)
class Option:
    """A keyword of the call that the user made, and perhaps a value to give it."""

    name: str
    value: Any = None


@dataclass(frozen=True)
class Call:
    """Another call to make: a method of `Database`, or a function of the package."""

    method: str
    arguments: Mapping[str, Any]


Remedy = Option | Call
Wording = Callable[[Remedy], str]

# The call that the user made, with the arguments that are not defaults. A commit records it.
current_call: ContextVar[Call | None] = ContextVar("current_call", default=None)


@contextmanager
def making(made: Call) -> Iterator[None]:
    """Set `current_call`, unless this call is only a step of another."""
    token = current_call.set(current_call.get() or made)
    try:
        yield
    finally:
        current_call.reset(token)


def option(name: str, value: object = None) -> str:
    """An `Option`, to be put in the text of a message."""
    return _fenced(Option(name, value))


def call(method: str, **arguments: object) -> str:
    """A `Call`, to be put in the text of a message. Arguments that are None are left out."""
    return _fenced(Call(method, {k: v for k, v in arguments.items() if v is not None}))


def _fenced(remedy: Remedy) -> str:
    return _FENCE + json.dumps(asdict(remedy), default=_plain) + _FENCE


def _plain(value: Any) -> object:
    """For `json.dumps`: a path, a NumPy value, or another collection than a list."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") else list(value)


# How to get the rows and columns that a display leaves out. Each surface has its own way.
WHOLE_TABLE = option("whole_table")


def in_python(remedy: Remedy) -> str:
    if isinstance(remedy, Call):
        owner = "sensebase" if remedy.method in ("download", "open") else "db"
        arguments = ", ".join(f"{name}={value!r}" for name, value in remedy.arguments.items())
        return f"{owner}.{remedy.method}({arguments})"
    if remedy.name == "whole_table":
        return "result.table"
    # N stands for a number of the user's choosing.
    shown = "" if remedy.value is None else "N" if remedy.value == "N" else repr(remedy.value)
    return f"{remedy.name}={shown}"


def in_sql(remedy: Remedy) -> str:
    """An option as a table function takes it. SQL makes no other calls, so those stay Python."""
    if isinstance(remedy, Call):
        return in_python(remedy)
    if remedy.value is None:
        return f"`{sql_name(remedy.name)}`"
    return f"{sql_name(remedy.name)} := {'N' if remedy.value == 'N' else sql_value(remedy.value)}"


def sql_name(option: str) -> str:
    """Two options are reserved words in SQL."""
    return {"where": "condition", "limit": '"limit"'}.get(option, option)


def sql_value(value: object) -> str:
    """A value as SQL, so that a user's text is only ever text."""
    if not isinstance(value, str | int | float | list | tuple | None):
        return sql_value(_plain(value))
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(sql_value, value))}]"
    if isinstance(value, str):
        quoted = "'" + value.replace("'", "''") + "'"
        # The parser would stop at a NUL.
        return "(" + quoted.replace("\0", "' || chr(0) || '") + ")" if "\0" in value else quoted
    return json.dumps(value)


class Message(str):
    """Text worded for Python. `parts` are its pieces of prose and its remedies, in order."""

    parts: tuple[str | Remedy, ...]

    def __new__(cls, text: str) -> Message:
        parts = text.parts if isinstance(text, Message) else _parts(text)
        message = super().__new__(cls, _joined(parts, in_python))
        message.parts = parts
        return message

    def worded(self, wording: Wording) -> str:
        return _joined(self.parts, wording)

    @property
    def quoted(self) -> str:
        """The text to put inside another message, which then keeps these remedies."""
        return self.worded(_fenced)


def _parts(text: str) -> tuple[str | Remedy, ...]:
    parts: list[Any] = text.split(_FENCE)
    for place in range(1, len(parts), 2):
        fields = json.loads(parts[place])
        parts[place] = Call(**fields) if "method" in fields else Option(**fields)
    return tuple(parts)


def _joined(parts: Sequence[str | Remedy], wording: Wording) -> str:
    return "".join(part if isinstance(part, str) else wording(part) for part in parts)


def warn(text: str) -> None:
    """Tell the user of something that does not stop the work, through the logger `sensebase`."""
    logging.getLogger("sensebase").warning(Message(text))


# A query's rows have no place for the notes of an analysis that it calls, so they are logged here.
QUERY_NOTES = logging.getLogger("sensebase.notes")


@contextmanager
def listening(
    hear: Callable[[Message], None], *, to_notes: bool = False, thread_only: bool = False
) -> Iterator[None]:
    """Pass each warning to `hear` the first time that it is logged, or else each query's note."""
    heard, thread = set[str](), threading.get_ident()

    class Listener(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            text = record.msg if isinstance(record.msg, Message) else Message(record.getMessage())
            if text not in heard and (record.thread == thread or not thread_only):
                heard.add(text)
                hear(text)

    logger = QUERY_NOTES if to_notes else logging.getLogger("sensebase")
    logger.addHandler(listener := Listener(logging.INFO if to_notes else logging.WARNING))
    if to_notes:
        logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(listener)


def printable(text: str) -> str:
    """Stored text with its control characters escaped, so that it cannot drive a terminal."""
    return _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def abridged(items: Sequence[object], most: int) -> str:
    """As in "a, b, c and 4 more"."""
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + more


def counted(number: int, noun: str) -> str:
    """As in "1 use" and "1,200 uses"."""
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def format_bytes(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 1000:
            return f"{count:.0f} {unit}" if unit == "B" else f"{count:.1f} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"
