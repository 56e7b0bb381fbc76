"""Notices and errors, on stderr."""

from __future__ import annotations

import logging
import os
import re
import sys
import textwrap
from contextlib import suppress
from typing import TextIO

_PIPE_WIDTH = 100_000
# A command that ends a message, as its remedy.
_REMEDY = re.compile(r"(?<=:) (sensebase (?:(?!\. ).)*[^.])$")


def say(message: str) -> None:
    print(wrapped(escaped(message), sys.stderr), file=sys.stderr, flush=True)


class Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


def escaped(text: str) -> str:
    from sensebase.messages import printable

    return "\n".join(map(printable, text.split("\n")))


def width_of(stream: TextIO) -> int:
    """`$COLUMNS`, or the terminal's width. A pipe gets whole lines, for grep's sake."""
    with suppress(KeyError, ValueError):
        return max(int(os.environ["COLUMNS"]), 0) or _PIPE_WIDTH
    with suppress(OSError, ValueError):
        return os.get_terminal_size(stream.fileno()).columns or _PIPE_WIDTH
    return _PIPE_WIDTH


def wrapped(message: str, stream: TextIO) -> str:
    """Broken between words, except for what may be pasted: paths, a remedy, lines of SQL."""
    width = width_of(stream)
    if len(message) <= width or "\n" in message:
        return message
    prose, *remedy = _REMEDY.split(message)
    lines = textwrap.wrap(prose, width, break_long_words=False, break_on_hyphens=False)
    return "\n".join([*lines, *(f"  {command}" for command in remedy if command)])
