"""The SQL views over one version's files."""

import glob
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pyarrow as pa

from sensebase.schema.quoting import literal, literal_list
from sensebase.schema.report import columns
from sensebase.schema.tables import TABLES, VECTOR_TABLES
from sensebase.store.log.entries import DataFile
from sensebase.store.log.state import State

_MODELS = columns(
    "model source revision fingerprint: string, dimension layers: int32, subwords: string,"
    " context: int32, fast bos: bool, crop: int32, mark word_vector module: string, head: bool"
)


def view_definitions(root: Path, state: State) -> Iterator[str]:
    yield "CREATE SCHEMA internal"
    for table in TABLES:
        if table == "labels":
            yield f"CREATE VIEW internal.label_history AS {_label_history(root, state)}"
        elif table in VECTOR_TABLES:
            yield f"CREATE VIEW {table} AS {_vectors(root, state, table)}"
        else:
            yield f"CREATE VIEW {table} AS {_select(root, table, state.table_files(table))}"
    models = []
    for model in state.models.values():
        flags = {"fast": False, "bos": False} if model.source else {}
        models.append(asdict(model) | flags | dict(model.options) | {"model": model.name})
    yield f"CREATE VIEW models AS {_constants(_MODELS, models)}"


def _select(
    root: Path, table: str, files: Sequence[DataFile], constants: Mapping[str, Any] | None = None
) -> str:
    if not files:
        return _constants(TABLES[table], [])
    fixed = constants or {}
    cells = (_cell(f, fixed[f.name]) if f.name in fixed else f'"{f.name}"' for f in TABLES[table])
    return f"SELECT {', '.join(cells)} FROM {_scan(root, files)}"


def _scan(root: Path, files: Sequence[DataFile]) -> str:
    # DuckDB would take a parent folder named `run[1]` for a pattern, and `layer=3` for a column.
    folder = glob.escape(root.as_posix())
    paths = literal_list(_absolute(folder, file.path) for file in files)
    return f"read_parquet({paths}, hive_partitioning = false)"


def _absolute(folder: str, path: str) -> str:
    """Committed paths are plain names below the folder. Staged text lies elsewhere."""
    return f"{folder}/{path}" if path.startswith("data/") else glob.escape(path)


def _vectors(root: Path, state: State, table: str) -> str:
    """One branch per space, as constants, so that a filter on them opens no other file."""
    branches = [
        _select(root, table, files, space._asdict())
        for space, files in state.spaces.items()
        if space.table == table
    ]
    return " UNION ALL ".join(branches) or _select(root, table, [])


def _label_history(root: Path, state: State) -> str:
    files = sorted(state.table_files("labels"), key=lambda file: file.revision)
    if not files:
        return f"SELECT *, 0 AS revision FROM ({_select(root, 'labels', [])})"
    # A repair may give one revision to several files of a set, and then the later file counts.
    revisions, earlier = [], Counter[object]()
    for file in files:
        revisions.append(file.revision + earlier[file.partition, file.revision] / len(files))
        earlier[file.partition, file.revision] += 1
    return f"SELECT *, {revisions}[file_index::BIGINT + 1] AS revision FROM {_scan(root, files)}"


def _constants(schema: pa.Schema, rows: Sequence[Mapping[str, Any]]) -> str:
    selects = [
        "SELECT " + ", ".join(_cell(field, row.get(field.name)) for field in schema)
        for row in rows or [{}]
    ]
    return " UNION ALL ".join(selects) + ("" if rows else " WHERE false")


def _cell(field: pa.Field, value: str | int | None) -> str:
    return f'{literal(value)}::{sql_type(field.type)} AS "{field.name}"'


def sql_type(kind: pa.DataType) -> str:
    """DuckDB knows our plain types by Arrow's names for them, such as `string` and `int32`."""
    if pa.types.is_struct(kind):
        fields = (f'"{field.name}" {sql_type(field.type)}' for field in kind)
        return f"STRUCT({', '.join(fields)})"
    if pa.types.is_map(kind):
        return f"MAP({sql_type(kind.key_type)}, {sql_type(kind.item_type)})"
    return f"{sql_type(kind.value_type)}[]" if pa.types.is_list(kind) else str(kind)
