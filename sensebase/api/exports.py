"""Rows as CSV, JSON and Parquet, streamed."""

from __future__ import annotations

import csv
import json
import math
import re
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa

from sensebase.schema.errors import InputError
from sensebase.store import disk
from sensebase.store.log import MARKER

# What a spreadsheet would run as a formula.
_FORMULA = re.compile(r"[=+\-@\t\r]")
_EXTENSIONS = (".csv", ".tsv", ".json", ".jsonl", ".parquet")


def check_destination(path: Path) -> None:
    """Refuse a file that cannot or must not be written, before any work is done for it."""
    folder = path.resolve().parent
    if not folder.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")
    if any((parent / MARKER).exists() for parent in (folder, *folder.parents)):
        raise InputError(f"{path} is inside a store, whose files are its own. Write it elsewhere.")


def write_file(rows: pa.RecordBatchReader, path: Path) -> int:
    """Write the format of the path's extension, whole or not at all. Returns the row count."""
    extension = path.suffix.lower()
    if extension not in _EXTENSIONS:
        raise InputError(f"Cannot tell a format from {path}. End it in {', '.join(_EXTENSIONS)}.")
    check_destination(path)
    count = 0

    def counted() -> Iterator[pa.RecordBatch]:
        nonlocal count
        for batch in rows:
            count += len(batch)
            yield batch

    temporary = disk.temporary_beside(path)
    try:
        _write(pa.RecordBatchReader.from_batches(rows.schema, counted()), temporary, extension)
        temporary.replace(path)
    except OSError as error:
        if error.errno is None:
            raise
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        disk.discard(temporary)
    return count


def _write(rows: pa.RecordBatchReader, path: Path, extension: str) -> None:
    if extension == ".parquet":
        import pyarrow.parquet as pq

        with pq.ParquetWriter(path, rows.schema) as writer:
            for batch in rows:
                writer.write_batch(batch)
        return
    with path.open("w", encoding="utf-8", newline="") as stream:
        if extension == ".json":
            write_json(rows, stream)
        elif extension == ".jsonl":
            stream.writelines(line + "\n" for line in _json_rows(rows))
        else:
            write_csv(rows, stream, delimiter="\t" if extension == ".tsv" else ",")


def write_json(rows: pa.RecordBatchReader, stream: TextIO) -> None:
    """One array of row objects. NaN and infinity, which JSON lacks, become null."""
    opening = "["
    for line in _json_rows(rows):
        stream.write(f"{opening}\n{line}")
        opening = ","
    stream.write("[]\n" if opening == "[" else "\n]\n")


def write_csv(rows: pa.RecordBatchReader, stream: TextIO, *, delimiter: str = ",") -> None:
    """Lists and maps are written as JSON. Text that could be a formula gets a `'` in front."""
    writer = csv.writer(stream, delimiter=delimiter, lineterminator="\n")
    writer.writerow(map(_csv_cell, rows.schema.names))
    writer.writerows(map(_csv_cell, row) for row in _rows(rows))


def _rows(rows: pa.RecordBatchReader) -> Iterator[tuple[Any, ...]]:
    for batch in rows:
        yield from zip(*(c.to_pylist(maps_as_pydicts="lossy") for c in batch.columns), strict=True)


def _json_rows(rows: pa.RecordBatchReader) -> Iterator[str]:
    names: list[str] = []
    for name in rows.schema.names:
        # A query may give two columns one name, and an object would keep only the last.
        while name in names:
            name += "_1"
        names.append(name)
    for row in _rows(rows):
        yield _json(dict(zip(names, row, strict=True)))


def _json(value: object) -> str:
    return json.dumps(_plain(value), ensure_ascii=False, default=str)


def _plain(value: object) -> object:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Decimal):
        return int(value) if value == value.to_integral_value() else float(value)
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    return value


def _csv_cell(value: object) -> object:
    if isinstance(value, list | dict):
        return _json(value)
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
