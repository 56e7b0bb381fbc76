"""The exceptions that a user can act on. Anything else that escapes is a bug."""

from collections.abc import Collection
from numbers import Integral

from sensebase.messages import Message, option


class SensebaseError(Exception):
    """The root of all our errors. The message gives the bad value, its place and the remedy.

    Attributes:
        message: its text, worded for Python. `message.parts` has each remedy as data.
    """

    def __init__(self, text: str = "") -> None:
        self.message = Message(text)
        super().__init__(self.message)


class InputError(SensebaseError):
    """A file, record or argument cannot be used as given."""


class ModelError(SensebaseError):
    """A model cannot be found or run, or is not the one that the store knows by that name."""


class QueryError(SensebaseError):
    """A query is invalid, or asks for something that the store does not hold."""


class StoreError(SensebaseError):
    """The store cannot be opened, read or written."""


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"{option(name)} is {value!r}. Choose from: {', '.join(choices)}.")


def check_count(name: str, value: object, *, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{option(name)} is {value!r}. Give a whole number, {least} or more.")
    return int(value)
