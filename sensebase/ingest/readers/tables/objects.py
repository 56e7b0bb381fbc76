"""Rows that name their own cells: those of JSON, Parquet, Arrow, DataFrames and datasets."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from sensebase.errors import InputError
from sensebase.ingest.readers.files import InputFile, RowError
from sensebase.ingest.readers.tables.cells import plain_value

_BATCH_ROWS = 1024


def parse_objects(text: str, line: int = 1) -> list[dict[str, Any]]:
    """One JSON object, or an array of them. `line` is the one that the text starts on."""
    try:
        value = json.loads(text)
        objects = value if isinstance(value, list) else [value]
        if all(isinstance(item, dict) for item in objects):
            return objects
        fault = f"found {text.strip()[:30]}"
    except json.JSONDecodeError as error:
        line += error.lineno - 1
        fault = f"malformed JSON at column {error.colno}: {error.msg.removesuffix(' at')}"
    except (ValueError, RecursionError) as error:
        fault = str(error)[:80]
    remedy = "Put one object on each line or all in an array, or fetch a cut file again."
    raise RowError(f"not a valid JSON object ({fault}).", remedy, line=line)


def json_array(file: InputFile) -> list[dict[str, Any]]:
    try:
        return parse_objects(file.text())
    except RowError as error:
        raise InputError(f"{file.label}, line {error.line}: {error}") from None


def arrow_records(file: InputFile) -> Iterator[dict[str, Any]]:
    """The rows of Parquet, or of Arrow's own file or stream."""
    with file.open() as stream:
        if (magic := file.first_bytes(6)).startswith(b"PAR1"):
            parquet = pq.ParquetFile(stream)
            yield from _records(parquet.schema_arrow, parquet.iter_batches(_BATCH_ROWS))
        elif magic == b"ARROW1":
            table = pa.ipc.open_file(stream)
            yield from _records(table.schema, map(table.get_batch, range(table.num_record_batches)))
        else:
            batches = pa.ipc.open_stream(stream)
            yield from _records(batches.schema, batches)


def python_records(data: Any) -> Iterator[object]:
    """The rows of a table from any library, or the items of any other iterable."""
    library = type(data).__module__.partition(".")[0]
    is_table = hasattr(data, "columns") or hasattr(data, "schema")
    if library == "pandas" and hasattr(data, "columns"):
        # Not through Arrow, which refuses a column of mixed types.
        if len(set(names := list(data.columns))) < len(names):
            raise InputError(f"The DataFrame's columns {names} repeat a name. Rename one.")
        yield from (dict(zip(names, row, strict=True)) for row in data.itertuples(index=False))
    elif library == "datasets":
        for split, dataset in data.items() if isinstance(data, Mapping) else [(None, data)]:
            features = dataset.features.to_dict() if dataset.features else None
            for record in dataset:
                named = _with_class_names(plain_value(record), features)
                yield {"dataset": str(split), **named} if split else named
    elif is_table and hasattr(data, "__arrow_c_stream__"):
        batches = pa.RecordBatchReader.from_stream(data)
        yield from _records(batches.schema, batches)
    elif isinstance(data, Iterable) and not isinstance(data, Mapping | bytes):
        yield from data
    else:
        raise InputError(
            f"Cannot read a value of type {type(data).__name__}. Give a path, a list of paths, "
            "a DataFrame, an Arrow table, or a list with a dict for each row."
        )


def _records(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Iterator[dict[str, Any]]:
    described = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    features = described.get("info", {}).get("features")
    for batch in batches:
        # Arrow trusts a file's offsets, so a damaged one would be read out of bounds.
        batch.validate(full=True)
        for start in range(0, len(batch), _BATCH_ROWS):
            for record in batch.slice(start, _BATCH_ROWS).to_pylist():
                yield _with_class_names(record, features)


def _with_class_names(value: Any, feature: Any) -> Any:
    """Hugging Face keeps a class label as its number, and -1 for no label.

    `feature` describes the value as `datasets` does in JSON.
    """
    if isinstance(feature, list):
        feature = {"feature": feature[0]}
    if not isinstance(feature, Mapping):
        return value
    if isinstance(value, list):
        return [_with_class_names(item, feature.get("feature", feature)) for item in value]
    if isinstance(value, Mapping):
        members = feature.get("feature", feature) if "_type" in feature else feature
        return {name: _with_class_names(item, members.get(name)) for name, item in value.items()}
    if feature.get("_type") == "ClassLabel" and isinstance(value, int):
        names = feature.get("names") or ()
        return None if value < 0 else names[value] if value < len(names) else value
    return value
