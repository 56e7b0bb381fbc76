"""Rows as CSV, JSON, Parquet, NumPy and LaTeX files, and as a figure."""

import csv
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sensebase.errors import InputError
from sensebase.messages import printable
from sensebase.output.figures import IMAGE_EXTENSIONS, draw_comparison, save_figure
from sensebase.output.provenance import Provenance
from sensebase.output.tables import format_columns, is_number
from sensebase.store.files.destinations import checked_destination, replacing

_EXTENSIONS = (".csv", ".tsv", ".json", ".jsonl", ".parquet", ".npy", ".tex", *IMAGE_EXTENSIONS)
_VECTOR_TYPE = r"\w*list<\w+: (halffloat|float|double)>(\[\d+\])?"

# A spreadsheet would run text that starts with an operator, and is no number or bare operator.
# Text that only looks guarded is guarded too, so that taking one `'` off always restores it.
_FORMULA = re.compile(r"(?![-+]?[0-9.]+\Z|[-+=@]+\Z)'*\s*[-+=@]")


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
    names = [f.name for f in rows.schema if re.fullmatch(_VECTOR_TYPE, str(f.type))]
    if len(names) != 1:
        raise InputError(f"A .npy file takes one vector column, and the result has {len(names)}.")
    others = rows.schema.remove(rows.schema.names.index(names[0]))
    count, width = 0, 0

    def write_header(stream: BinaryIO) -> None:
        """It has the same length for any shape, so it can be rewritten once that is known."""
        stream.seek(0)
        header = {"descr": "<f4", "fortran_order": False, "shape": (count, width)}
        np.lib.format.write_array_header_1_0(stream, header)

    numbered = pa.schema([("row", pa.int64())])
    with path.open("wb") as stream, pq.ParquetWriter(rows_path, others or numbered) as writer:
        write_header(stream)
        for batch in filter(len, rows):
            vectors = batch[names[0]]
            width = width or len(vectors[0].values or ())
            if vectors.null_count or vectors.value_lengths().unique().to_pylist() != [width]:
                raise InputError(
                    f"The values of {names[0]} are not all vectors of one width, so they make no "
                    "matrix. Select one model, and leave out nulls."
                )
            stream.write(vectors.flatten().to_numpy(zero_copy_only=False).astype("<f4").tobytes())
            numbers = pa.record_batch([np.arange(count, count + len(batch))], numbered)
            writer.write_batch(batch.drop_columns(names) if others else numbers)
            count += len(batch)
        write_header(stream)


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
    # The writer quotes a cell for \r only if its own lines end in \r\n, and ours end in \n.
    lines = SimpleNamespace(write=lambda line: stream.write(line.removesuffix("\r\n") + "\n"))
    writer = csv.writer(lines, delimiter=delimiter)
    writer.writerow(map(_guarded, rows.schema.names))
    for batch in rows:
        writer.writerows(zip(*map(_csv_cells, batch.columns), strict=True))


def _csv_cells(column: pa.Array) -> list[object]:
    values: list[Any] = column.to_pylist(maps_as_pydicts="lossy")
    if pa.types.is_nested(column.type):
        return [None if value is None else _as_json(value, (",", ":")) for value in values]
    return [_guarded(value) if isinstance(value, str) else value for value in values]


def _guarded(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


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
            yield _as_json(row)


def _as_json(value: object, separators: tuple[str, str] | None = None) -> str:
    return json.dumps(_plain(value), ensure_ascii=False, default=str, separators=separators)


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


_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        # At the start of a row, these would be read as options of the line break before it.
        "[": "{[}",
        "*": "{*}",
    }
)


def to_latex(table: pa.Table, comments: Iterable[str]) -> str:
    """A `tabular`. The columns X_low and X_high become an interval in the cells of X."""
    columns, alignments = {}, {}
    for field, cells in zip(table.schema, format_columns(table), strict=True):
        escaped = [cell.translate(_ESCAPES) for cell in cells]
        columns[field.name] = [re.sub(r"^-(?=\d)", "$-$", cell) for cell in escaped]
        alignments[field.name] = "r" if is_number(field.type) else "l"
    for name in table.column_names:
        if {name, f"{name}_low", f"{name}_high"} <= set(columns):
            bounds = columns.pop(f"{name}_low"), columns.pop(f"{name}_high")
            columns[name] = [
                rf"{value} {{\scriptsize[{low}, {high}]}}" if low else value
                for value, low, high in zip(columns[name], *bounds, strict=True)
            ]
    header = [printable(name).translate(_ESCAPES) for name in columns]
    lines = [
        *(f"% {printable(comment)}" for comment in comments),
        rf"\begin{{tabular}}{{{''.join(alignments[name] for name in columns)}}}",
        r"\toprule",
        " & ".join(header) + r" \\",
        r"\midrule",
        *(" & ".join(row) + r" \\" for row in zip(*columns.values(), strict=True)),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"
