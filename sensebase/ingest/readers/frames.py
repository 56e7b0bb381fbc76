"""Records from Python: iterables of mappings, DataFrames and Arrow tables."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from sensebase.errors import InputError
from sensebase.ingest.readers.cells import plain_value
from sensebase.ingest.readers.files import InputFile, content_hash


def iterate(data: Any) -> Iterator[object]:
    """The rows of a table from any library, or the items of any other iterable."""
    if type(data).__module__.startswith("pandas") and hasattr(data, "columns"):
        # Not through Arrow, which refuses a column of mixed types.
        names = list(data.columns)
        if len(set(names)) < len(names):
            raise InputError(f"The DataFrame's columns {names} repeat a name. Rename one.")
        return (dict(zip(names, row, strict=True)) for row in data.itertuples(index=False))
    is_table = hasattr(data, "columns") or hasattr(data, "schema")
    if is_table and hasattr(data, "__arrow_c_stream__"):
        import pyarrow as pa

        batches = pa.RecordBatchReader.from_stream(data)
        return (
            record
            for batch in batches
            for start in range(0, len(batch), 1024)
            for record in batch.slice(start, 1024).to_pylist()
        )
    if isinstance(data, Mapping | bytes) or not isinstance(data, Iterable):
        raise InputError(
            f"Cannot ingest a value of type {type(data).__name__}. Give a path, a list of paths, "
            'a DataFrame, an Arrow table, or records such as [{"text": "A [bank]."}].'
        )
    return iter(data)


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
