"""A cell of any table as a plain value, as text, or as a list."""

import ast
import contextlib
import datetime
import json
import math
import re
from collections.abc import Mapping, Sequence

from sensebase.ingest.readers.files import RowError

_WRITTEN_LIST = re.compile(r"""\s*\[\s*["'].*["']\s*\]\s*""", re.DOTALL)
_QUOTED_ITEM = r"""(?:"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')"""
# NumPy, and so Hugging Face's `to_csv`, puts no commas between items, and cuts a long list short.
_NUMPY_LIST = re.compile(rf"\s*\[\s*(?:(?:{_QUOTED_ITEM}|\.\.\.)(?:\s+|(?=\])))+\]\s*")
# Our CSV puts a `'` before text that a spreadsheet would run. It survives saving as a workbook.
_GUARD = re.compile(r"\A'(?='*\s*[-+=@])")
_QUOTATION = re.compile(r"'[-+=@][^']*[^\s']'(?!\w)")
# Well within what Python's stack can follow.
MAX_DEPTH = 300


def plain_value(value: object, depth: int = 0) -> object:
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
    if depth > MAX_DEPTH:
        raise RowError(f"a value is nested more than {MAX_DEPTH} deep.", "Flatten or remove it.")
    if isinstance(value, Mapping):
        return {str(key): plain_value(item, depth + 1) for key, item in value.items()}
    if isinstance(value, Sequence):
        return [plain_value(item, depth + 1) for item in value]
    return plain_value(value.tolist(), depth) if hasattr(value, "tolist") else str(value)


def cell_text(value: object) -> str:
    value = plain_value(value)
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False)


def cell_list(value: object) -> list[str] | None:
    """The items of a list, also of one written in a cell as JSON, pandas or NumPy writes it."""
    if isinstance(value, str) and (written := _WRITTEN_LIST.fullmatch(value)):
        text = written[0].strip()
        if _NUMPY_LIST.fullmatch(text):
            if "..." in re.sub(_QUOTED_ITEM, "", text):
                raise RowError("a list was cut short with '...'.", "Save the table as Parquet.")
            text = f"[{', '.join(re.findall(_QUOTED_ITEM, text))}]"
        for parse in (json.loads, ast.literal_eval):
            with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError):
                return cell_list(parse(text))
    value = [] if value == "[]" else value
    return [cell_text(item) for item in value] if isinstance(value, list) else None


def cell_items(value: object) -> list[str]:
    """The items of a list that are not blank. Anything else is one item."""
    items = cell_list(value)
    return list(filter(None, map(str.strip, [cell_text(value)] if items is None else items)))


def unguarded(cell: object, *, keep_quotation: bool) -> object:
    """With `keep_quotation`, a `'` that is closed later is text, as in *'-ish' is a suffix*."""
    if not isinstance(cell, str) or (keep_quotation and _QUOTATION.match(cell)):
        return cell
    return _GUARD.sub("", cell)
