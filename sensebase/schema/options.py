"""Checks of a user's options, so that every command refuses a bad value in the same words."""

from __future__ import annotations

from collections.abc import Collection
from numbers import Integral

from sensebase.schema.errors import InputError


def check_choice(option: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"{option} is {value!r}. Choose from: {', '.join(choices)}.")


def check_count(option: str, value: object, *, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{option} is {value!r}. Give a whole number, {least} or more.")
