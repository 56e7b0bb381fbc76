"""The rows of Parquet and Arrow, in which Hugging Face keeps a class label as its number."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

_BATCH_ROWS = 1024


def file_records(path: Path) -> Iterator[dict[str, Any]]:
    with path.open("rb") as stream:
        start = stream.read(6)
        stream.seek(0)
        if start.startswith(b"PAR1"):
            parquet = pq.ParquetFile(stream)
            yield from records(parquet.schema_arrow, parquet.iter_batches(_BATCH_ROWS))
        elif start == b"ARROW1":
            file = pa.ipc.open_file(stream)
            yield from records(file.schema, map(file.get_batch, range(file.num_record_batches)))
        else:
            batches = pa.ipc.open_stream(stream)
            yield from records(batches.schema, batches)


def records(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Iterator[dict[str, Any]]:
    described = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    features = described.get("info", {}).get("features")
    for batch in batches:
        # Arrow trusts a file's offsets, so a damaged one would be read out of bounds.
        batch.validate(full=True)
        for start in range(0, len(batch), _BATCH_ROWS):
            for record in batch.slice(start, _BATCH_ROWS).to_pylist():
                yield with_class_names(record, features)


def with_class_names(value: Any, feature: Any) -> Any:
    """`feature` describes the value as `datasets` does in JSON. The class -1 is no label."""
    if isinstance(feature, list):
        feature = {"feature": feature[0]}
    if not isinstance(feature, Mapping):
        return value
    if isinstance(value, list):
        return [with_class_names(item, feature.get("feature", feature)) for item in value]
    if isinstance(value, Mapping):
        members = feature.get("feature", feature) if "_type" in feature else feature
        return {name: with_class_names(item, members.get(name)) for name, item in value.items()}
    if feature.get("_type") == "ClassLabel" and isinstance(value, int):
        names = feature.get("names") or ()
        return None if value < 0 else names[value] if value < len(names) else value
    return value
