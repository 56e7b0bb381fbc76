"""A table's values as text, the same whichever format or library they came through."""

from __future__ import annotations

import contextlib
import datetime
import json
import math
from collections.abc import Mapping, Sequence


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


def cell_items(value: object) -> list[str]:
    """The items of a list, also of one written as JSON in a cell. Anything else is one item."""
    if isinstance(value, str) and value.lstrip().startswith('["'):
        with contextlib.suppress(ValueError):
            value = json.loads(value)
    items = value if isinstance(value, list) else [value]
    return [text for item in items if (text := cell_text(item).strip())]
