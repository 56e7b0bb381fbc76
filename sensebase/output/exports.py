"""Rows as CSV, JSON, Parquet, NumPy and LaTeX files, and as a figure."""

import json
import math
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import BinaryIO, TextIO

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sensebase.errors import InputError
from sensebase.output.figures import IMAGE_EXTENSIONS, draw_comparison, save_figure
from sensebase.output.latex import to_latex
from sensebase.output.provenance import Provenance
from sensebase.schema.quoting import literal
from sensebase.store.files.destinations import checked_destination, replacing
from sensebase.store.sql.session import query_errors

_EXTENSIONS = (".csv", ".tsv", ".json", ".jsonl", ".parquet", ".npy", ".tex", *IMAGE_EXTENSIONS)

# A spreadsheet would run text that starts with an operator, and is no number or bare operator.
# Text that only looks guarded is guarded too, so that taking one `'` off always restores it.
_FORMULA = literal(r"^'*[\s\v\x1c-\x1f\x85\pZ]*[-+=@]")
_HARMLESS = literal(r"[-+]?[\d.]+|[-+=@]+")
_CSV_BYTES_AT_ONCE, _CSV_SECONDS_HELD = 32_000_000, 0.2


def checked_file(path: Path) -> Path:
    """Refuse a path that `write_file` would, before any work is done for it."""
    return checked_destination(path, _EXTENSIONS)


def write_file(rows: pa.RecordBatchReader, path: Path, provenance: Provenance | None = None) -> int:
    """Write the format of the path's extension, whole or not at all. Returns the row count.

    A format that has no place for the `provenance` gets it in a file beside it.
    """
    path = checked_file(path)
    count, extension = 0, path.suffix.lower()

    def counted() -> Iterator[pa.RecordBatch]:
        nonlocal count
        for batch in rows:
            count += len(batch)
            yield batch.rename_columns(schema.names)

    schema = _with_distinct_names(rows.schema)
    reader = pa.RecordBatchReader.from_batches(schema, counted())
    if extension in IMAGE_EXTENSIONS:
        save_figure(draw_comparison(reader.read_all()), path, provenance)
        return count
    with replacing(path) as temporary:
        if extension == ".tex":
            comments = (f"{name}: {value}" for name, value in (provenance or {}).items())
            temporary.write_text(to_latex(reader.read_all(), comments), encoding="utf-8")
        elif extension == ".npy":
            with replacing(path.with_suffix(".rows.parquet")) as beside:
                _write_matrix(reader, temporary, beside)
        elif extension == ".parquet":
            with pq.ParquetWriter(temporary, schema) as writer:
                for batch in reader:
                    writer.write_batch(batch)
                if provenance:
                    writer.add_key_value_metadata({"sensebase": json.dumps(provenance)})
        else:
            with temporary.open("w", encoding="utf-8", newline="") as stream:
                TEXT_WRITERS[extension](reader, stream)
    if provenance and extension not in (".tex", ".parquet"):
        with replacing(path.with_name(f"{path.name}.provenance.json")) as temporary:
            temporary.write_text(json.dumps(provenance, indent=2) + "\n", encoding="utf-8")
    return count


def _write_matrix(rows: pa.RecordBatchReader, path: Path, rows_path: Path) -> None:
    column = _vector_column(rows.schema)
    others = [name for name in rows.schema.names if name != column]
    described = pa.schema([("row", pa.int64())] if not others else map(rows.schema.field, others))
    count, width = 0, 0

    def write_header(stream: BinaryIO) -> None:
        """It has the same length for any shape, so it can be rewritten once that is known."""
        stream.seek(0)
        header = {"descr": "<f4", "fortran_order": False, "shape": (count, width)}
        np.lib.format.write_array_header_1_0(stream, header)

    with path.open("wb") as stream, pq.ParquetWriter(rows_path, described) as writer:
        write_header(stream)
        for batch in filter(len, rows):
            vectors = batch[column]
            width = width or len(vectors[0].values or ())
            if vectors.null_count or vectors.value_lengths().unique().to_pylist() != [width]:
                raise InputError(
                    f"The values of {column} are not all vectors of one width, so they make no "
                    "matrix. Select one model, and leave out nulls."
                )
            stream.write(vectors.flatten().to_numpy(zero_copy_only=False).astype("<f4").tobytes())
            numbers = pa.record_batch({"row": np.arange(count, count + len(batch))})
            writer.write_batch(batch.select(others) if others else numbers)
            count += len(batch)
        write_header(stream)


def _vector_column(schema: pa.Schema) -> str:
    names: list[str] = [
        field.name
        for field in schema
        if isinstance(field.type, pa.ListType | pa.FixedSizeListType)
        and pa.types.is_floating(field.type.value_type)
    ]
    if len(names) != 1:
        raise InputError(f"A .npy file takes one vector column, and the result has {len(names)}.")
    return names[0]


def _with_distinct_names(schema: pa.Schema) -> pa.Schema:
    """A query may give two columns one name, and a file or object would keep only one."""
    fields: dict[str, pa.Field] = {}
    for field in schema:
        name = field.name
        while name in fields:
            name += "_1"
        fields[name] = field.with_name(name)
    return pa.schema(fields.values())


def _write_json_lines(rows: pa.RecordBatchReader, stream: TextIO) -> None:
    stream.writelines(line + "\n" for line in _json_rows(rows))


def write_json(rows: pa.RecordBatchReader, stream: TextIO) -> None:
    """One array of row objects. NaN and infinity, which JSON lacks, become null."""
    opening = "["
    for line in _json_rows(rows):
        stream.write(f"{opening}\n{line}")
        opening = ","
    stream.write("[]\n" if opening == "[" else "\n]\n")


def write_csv(rows: pa.RecordBatchReader, stream: TextIO, *, delimiter: str = ",") -> None:
    """Lists and maps are written as JSON. Text that could be a formula gets a `'` in front."""
    names = [f"c{place}" for place in range(len(rows.schema))]
    header = ", ".join(_csv_cell(literal(name), "VARCHAR") for name in rows.schema.names)
    with tempfile.TemporaryDirectory(prefix="sensebase-") as folder, duckdb.connect() as connection:
        # DuckDB writes only to a path, so each part passes through this file.
        part = Path(folder) / "part.csv"

        def append(relation: duckdb.DuckDBPyRelation) -> None:
            with query_errors():
                relation.write_csv(str(part), sep=delimiter, header=False)
            stream.write(part.read_bytes().decode())

        append(connection.sql(f"SELECT {header}"))
        for table in _in_parts(rows):
            relation = connection.from_arrow(table.rename_columns(names))
            cells = ", ".join(map(_csv_cell, names, map(str, relation.types)))
            # A lone null would be a blank line, which readers pass over.
            append(relation.project(cells if len(names) > 1 else f"coalesce(({cells})::TEXT, '')"))


def _csv_cell(cell: str, kind: str) -> str:
    """SQL for what is written in place of `cell`, whose SQL type is `kind`."""
    if kind == "VARCHAR":
        runs = f"regexp_matches({cell}, {_FORMULA}) AND NOT regexp_full_match({cell}, {_HARMLESS})"
        return f"if({runs}, chr(39) || {cell}, {cell})"
    if kind == "BOOLEAN":
        return f"CASE {cell} WHEN true THEN 'True' WHEN false THEN 'False' END"
    # As a double, a float32 has all its digits, and reads back as the same value anywhere.
    value = f"{cell}::{kind.replace('FLOAT', 'DOUBLE')}" if kind.startswith("FLOAT") else cell
    if re.fullmatch(r"(FLOAT|DOUBLE)\[\d*\]", kind):
        value = f"list_transform({value}, lambda x: if(isfinite(x), x, NULL))"
    is_nested = kind.endswith("]") or kind.startswith(("MAP", "STRUCT"))
    return f"to_json({value})" if is_nested else value


def _in_parts(rows: pa.RecordBatchReader) -> Iterator[pa.Table]:
    """Large parts are quicker to write, but rows that come slowly must not be held back."""
    batches, size, written_at = [], 0, -math.inf
    for batch in rows:
        batches.append(batch)
        size += batch.nbytes
        if size >= _CSV_BYTES_AT_ONCE or time.monotonic() - written_at > _CSV_SECONDS_HELD:
            yield pa.Table.from_batches(batches)
            batches, size, written_at = [], 0, time.monotonic()
    if batches:
        yield pa.Table.from_batches(batches)


TEXT_WRITERS: dict[str, Callable[[pa.RecordBatchReader, TextIO], None]] = {
    ".csv": write_csv,
    ".tsv": partial(write_csv, delimiter="\t"),
    ".json": write_json,
    ".jsonl": _write_json_lines,
}


def _json_rows(rows: pa.RecordBatchReader) -> Iterator[str]:
    names = _with_distinct_names(rows.schema).names
    for batch in rows:
        for row in batch.rename_columns(names).to_pylist(maps_as_pydicts="lossy"):
            yield json.dumps(_plain(row), ensure_ascii=False, default=str)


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
