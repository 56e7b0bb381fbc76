"""A table's values as text, the same whichever format or library they came through."""

from __future__ import annotations

import ast
import contextlib
import datetime
import json
import math
import re
from collections.abc import Mapping, Sequence

_WRITTEN_LIST = re.compile(r"""\s*\[\s*["'].*["']\s*\]\s*""", re.DOTALL)
# How R, Excel and databases write a missing value.
_MISSING = {"NA", "N/A", "#N/A", "NaN", "NULL"}


def plain_value(value: object) -> object:
    """The value in JSON's types. Every kind of missing value is None, and 1900.0 is 1900."""
    if value is None or isinstance(value, str | bool | int):
        return value
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, float):
        return None if math.isnan(value) else int(value) if value.is_integer() else value
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    if isinstance(value, Mapping):
        return {str(key): plain_value(item) for key, item in value.items()}
    if isinstance(value, Sequence):
        return [plain_value(item) for item in value]
    if hasattr(value, "tolist"):
        return plain_value(value.tolist())
    return str(value)


def cell_text(value: object) -> str:
    if isinstance(value, str):
        return value
    value = plain_value(value)
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False)


def is_missing(value: object) -> bool:
    return isinstance(value, str) and value.strip() in _MISSING


def cell_list(value: object) -> list[str] | None:
    """The items of a list, also of one written in a cell as JSON or as pandas writes it."""
    for parse in (json.loads, ast.literal_eval):
        if isinstance(value, str) and _WRITTEN_LIST.fullmatch(value):
            with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError):
                value = parse(value.strip())
    return [cell_text(item) for item in value] if isinstance(value, list) else None


def cell_items(value: object) -> list[str]:
    """The items of a list that are not blank. Anything else is one item."""
    items = cell_list(value)
    return list(filter(None, map(str.strip, [cell_text(value)] if items is None else items)))
