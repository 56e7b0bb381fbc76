"""JSON Lines, or one JSON array of objects, as rows."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from itertools import chain

from sensebase.errors import InputError
from sensebase.ingest.readers.files import InputFile
from sensebase.ingest.readers.lines import read_lines

_BETWEEN_OBJECTS = re.compile(r"[\s,]*")
# Objects whose keys are columns in their own right; Hugging Face keeps languages in the second.
_NESTED = ("meta", "translation")


def read_json_rows(
    file: InputFile, encoding: str | None
) -> Iterator[tuple[int, dict[str, object]]]:
    """The line that each object starts on, and its members. A blank line has none."""
    lines = read_lines(file, encoding)
    for number, line in lines:
        if not line.strip():
            yield number, {}
        elif line.lstrip().startswith("[") or line.strip() == "{":
            rest = "\n".join(chain([line], (later for _, later in lines)))
            yield from _spread_objects(rest, number, file)
        else:
            value, end = _decode(line, len(line) - len(line.lstrip()), number, file)
            if line[end:].strip() not in ("", ","):
                raise InputError(
                    f"{file.at(number)}: {line[end : end + 30]!r} follows the JSON object. "
                    "Put one object on each line."
                )
            yield number, value


def flattened(record: Mapping[str, object]) -> dict[str, object]:
    cells: dict[str, object] = {}
    for name, value in record.items():
        if name in _NESTED and isinstance(value, Mapping):
            cells |= {key: item for key, item in value.items() if key not in record}
        else:
            cells[name] = value
    return cells


def _spread_objects(
    text: str, first: int, file: InputFile
) -> Iterator[tuple[int, dict[str, object]]]:
    """Objects that are not one to a line: in an array, or indented."""
    text = text.strip()
    is_array = text.startswith("[")
    at, counted, number = int(is_array), 0, first
    while True:
        gap = _BETWEEN_OBJECTS.match(text, at)
        at = gap.end() if gap else at
        if at == len(text) - is_array and (not is_array or text[at] == "]"):
            return
        number, counted = number + text.count("\n", counted, at), at
        value, at = _decode(text, at, first, file)
        yield number, value


def _decode(text: str, at: int, first: int, file: InputFile) -> tuple[dict[str, object], int]:
    try:
        value, end = json.JSONDecoder(object_pairs_hook=_without_repeats).raw_decode(text, at)
    except json.JSONDecodeError as error:
        line, fault = error.lineno, f"{error.msg.removesuffix(' at')}, column {error.colno}"
    except (ValueError, RecursionError) as error:
        line, fault = text.count("\n", 0, at) + 1, str(error)[:80]
    else:
        if isinstance(value, dict):
            return flattened(value), end
        line, fault = text.count("\n", 0, at) + 1, f"found {text[at:end][:30]}"
    raise InputError(
        f"{file.at(first + line - 1)}: not a valid JSON object ({fault}). "
        'Write each row as {"text": "…"}.'
    )


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError("a key is given twice")
    return members
