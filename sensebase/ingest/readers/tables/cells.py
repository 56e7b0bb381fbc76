"""The cells of JSON objects, DataFrames and Python records, as the same plain values."""

import ast
import contextlib
import datetime
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from sensebase.errors import InputError
from sensebase.ingest.readers.faults import RowError
from sensebase.ingest.readers.files import InputFile, content_hash
from sensebase.ingest.readers.lines import read_whole
from sensebase.ingest.readers.tables import arrow

WRITTEN_LIST = re.compile(r"""\s*\[\s*["'].*["']\s*\]\s*""", re.DOTALL)
_QUOTED_ITEM = r"""(?:"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')"""
# NumPy, and so Hugging Face's `to_csv`, puts no commas between items, and cuts a long list short.
_NUMPY_LIST = re.compile(rf"\s*\[\s*(?:(?:{_QUOTED_ITEM}|\.\.\.)(?:\s+|(?=\])))+\]\s*")
# Our CSV puts a `'` before text that a spreadsheet would run. It survives saving as a workbook.
GUARD = re.compile(r"\A'(?='*\s*[-+=@])")
_QUOTATION = re.compile(r"'[-+=@][^']*[^\s']'(?!\w)")
# How R, Excel and databases write a missing value.
_MISSING = {"NA", "N/A", "#N/A", "NaN", "NULL"}
# Well within what Python's stack can follow.
MAX_DEPTH = 300
_NEXT_VALUE = re.compile(r"[^\s,]")
# Objects whose keys are columns in their own right; Hugging Face keeps languages in the second.
_NESTED = ("meta", "translation")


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
    if hasattr(value, "tolist"):
        return plain_value(value.tolist(), depth)
    return str(value)


def cell_text(value: object) -> str:
    if isinstance(value, str):
        return value
    value = plain_value(value)
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False)


def unguarded(cells: Mapping[str, object], *, keep_quotations: bool) -> dict[str, object]:
    """With `keep_quotations`, a `'` that is closed later is text, as in *'-ish' is a suffix*."""
    return {
        name: GUARD.sub("", cell)
        if isinstance(cell, str) and not (keep_quotations and _QUOTATION.match(cell))
        else cell
        for name, cell in cells.items()
    }


def is_missing(value: object) -> bool:
    return isinstance(value, str) and value.strip() in _MISSING


def cell_list(value: object) -> list[str] | None:
    """The items of a list, also of one written in a cell as JSON or as pandas writes it."""
    if isinstance(value, str) and WRITTEN_LIST.match(value) and _NUMPY_LIST.fullmatch(value):
        if "..." in re.sub(_QUOTED_ITEM, "", value):
            raise RowError("a list was cut short with '...'.", "Save the table as Parquet or JSON.")
        value = f"[{', '.join(re.findall(_QUOTED_ITEM, value))}]"
    for parse in (json.loads, ast.literal_eval):
        if isinstance(value, str) and WRITTEN_LIST.fullmatch(value):
            with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError):
                value = parse(value.strip())
    value = [] if value == "[]" else value
    return [cell_text(item) for item in value] if isinstance(value, list) else None


def cell_items(value: object) -> list[str]:
    """The items of a list that are not blank. Anything else is one item."""
    items = cell_list(value)
    return list(filter(None, map(str.strip, [cell_text(value)] if items is None else items)))


def read_json(file: InputFile, encoding: str | None) -> Iterator[tuple[int, dict[str, object]]]:
    """Objects that are in an array or indented, each with the line that it starts on."""
    text, number, counted = read_whole(file, encoding).rstrip(), 1, 0
    is_array = text.lstrip().startswith("[")
    at = text.index("[") + 1 if is_array else 0
    while (value := _NEXT_VALUE.search(text, at)) or is_array:
        start = value.start() if value else len(text)
        if is_array and start == len(text) - 1 and text[start] == "]":
            return
        number, counted = number + text.count("\n", counted, start), start
        try:
            members, at = _json_object(text, start, number)
        except RowError as error:
            # Where the next object starts is unknown, so this fault cannot be skipped.
            raise InputError(f"{file.at(error.line or number)}: {error}") from None
        yield number, members


def json_line(line: str, number: int) -> dict[str, object]:
    members, end = _json_object(line, len(line) - len(line.lstrip()), number)
    if line[end:].strip() not in ("", ","):
        reason = f"{line[end : end + 30]!r} follows the JSON object."
        raise RowError(reason, "Put one object on each line.")
    return members


def flattened(record: Mapping[str, object]) -> dict[str, object]:
    cells: dict[str, object] = {}
    for name, value in record.items():
        if name in _NESTED and isinstance(value, Mapping):
            cells |= {key: item for key, item in value.items() if key not in record}
        else:
            cells[name] = value
    return cells


def _json_object(text: str, start: int, line: int) -> tuple[dict[str, object], int]:
    """The object that starts there, on that line, and where it ends."""
    try:
        value, end = json.JSONDecoder(object_pairs_hook=_without_repeats).raw_decode(text, start)
        if isinstance(value, dict):
            return flattened(value), end
        fault = f"found {text[start:end][:30]}"
    except json.JSONDecodeError as error:
        line += text.count("\n", start, error.pos)
        fault = f"malformed JSON at column {error.colno}: {error.msg.removesuffix(' at')}"
    except (ValueError, RecursionError) as error:
        fault = str(error)[:80]
    remedy = "Mend it there, or fetch the file again if it was cut short."
    raise RowError(f"not a valid JSON object ({fault}).", remedy, line=line)


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError("a key is given twice")
    return members


def iterate(data: Any) -> Iterator[object]:
    """The rows of a table from any library, or the items of any other iterable."""
    if type(data).__module__.startswith("pandas") and hasattr(data, "columns"):
        # Not through Arrow, which refuses a column of mixed types.
        names = list(data.columns)
        if len(set(names)) < len(names):
            raise InputError(f"The DataFrame's columns {names} repeat a name. Rename one.")
        return (dict(zip(names, row, strict=True)) for row in data.itertuples(index=False))
    if type(data).__module__.startswith("datasets."):
        return _dataset_records(data)
    is_table = hasattr(data, "columns") or hasattr(data, "schema")
    if is_table and hasattr(data, "__arrow_c_stream__"):
        batches = pa.RecordBatchReader.from_stream(data)
        return arrow.records(batches.schema, batches)
    if isinstance(data, Mapping | bytes) or not isinstance(data, Iterable):
        raise InputError(
            f"Cannot ingest a value of type {type(data).__name__}. Give a path, a list of paths, "
            'a DataFrame, an Arrow table, or records such as [{"text": "A [bank]."}].'
        )
    return iter(data)


def _dataset_records(data: Any) -> Iterator[object]:
    """A dataset of Hugging Face's `datasets`, or all the splits of one."""
    for split, dataset in data.items() if isinstance(data, Mapping) else [(None, data)]:
        features = dataset.features.to_dict() if dataset.features else None
        for record in dataset:
            named = arrow.with_class_names(plain_value(record), features)
            yield {"dataset": str(split), **named} if split else named


def spool(records: Iterable[object], scratch: Path) -> InputFile:
    """Writes records as JSON Lines, since they are read more than once and may not fit in memory.

    The file is named for its content, so the same records are the same source.
    """
    path = scratch / "records.jsonl"
    with path.open("w", encoding="ascii", newline="\n") as stream:
        for number, record in enumerate(records, 1):
            if not isinstance(record, Mapping):
                raise InputError(
                    f"Record {number} is {repr(record)[:60]}, not a mapping. "
                    'Give each as {"text": …}.'
                )
            stream.write(json.dumps(plain_value(record), sort_keys=True) + "\n")
    name = f"records-{content_hash([path])[:16]}"
    return InputFile(path, name, path, "The input", named=True, unit="record")
