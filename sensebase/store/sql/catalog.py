"""The SQL views over one version's files."""

import glob
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import pyarrow as pa

from sensebase.schema.quoting import literal, literal_list
from sensebase.schema.tables import TABLES, VECTOR_TABLES
from sensebase.store.log.entries import DataFile
from sensebase.store.log.state import State

_SQL_TYPES = {
    pa.string(): "VARCHAR",
    pa.binary(): "BLOB",
    pa.bool_(): "BOOLEAN",
    pa.int32(): "INTEGER",
    pa.int64(): "BIGINT",
    pa.float64(): "DOUBLE",
    pa.list_(pa.string()): "VARCHAR[]",
    pa.list_(pa.float32()): "FLOAT[]",
    pa.map_(pa.string(), pa.string()): "MAP(VARCHAR, VARCHAR)",
}

_MODEL_COLUMNS = {
    "model": "VARCHAR",
    "source": "VARCHAR",
    "revision": "VARCHAR",
    "fingerprint": "VARCHAR",
    "dimension": "INTEGER",
    "layers": "INTEGER",
    "subwords": "VARCHAR",
    "context": "INTEGER",
    "fast": "BOOLEAN",
    "bos": "BOOLEAN",
    "crop": "INTEGER",
    "mark": "VARCHAR",
    "word_vector": "VARCHAR",
    "module": "VARCHAR",
    "head": "BOOLEAN",
}


def view_definitions(root: Path, state: State) -> Iterator[str]:
    yield "CREATE SCHEMA internal"
    for table in TABLES:
        if table == "labels":
            yield f"CREATE VIEW internal.label_history AS {_label_history(root, state)}"
        elif table in VECTOR_TABLES:
            yield f"CREATE VIEW {table} AS {_vectors(root, state, table)}"
        else:
            yield f"CREATE VIEW {table} AS {_select(root, table, state.table_files(table))}"
    models = (
        [m.name, m.source, m.revision, m.fingerprint, m.dimension, m.layers]
        + [m.options.get(option) for option in ("subwords", "context")]
        + [m.options.get(flag, False) if m.source else None for flag in ("fast", "bos")]
        + [m.options.get(option) for option in ("crop", "mark", "word_vector", "module", "head")]
        for m in state.models.values()
    )
    yield f"CREATE VIEW models AS {_constants(_MODEL_COLUMNS, models)}"


def _select(
    root: Path, table: str, files: Sequence[DataFile], constants: Mapping[str, str] | None = None
) -> str:
    types = {field.name: _SQL_TYPES[field.type] for field in TABLES[table]}
    if not files:
        return _constants(types, [])
    fixed = constants or {}
    columns = ", ".join(
        f'{fixed[name]}::{kind} AS "{name}"' if name in fixed else f'"{name}"'
        for name, kind in types.items()
    )
    return f"SELECT {columns} FROM {_scan(root, files)}"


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
        _select(root, table, files, {k: literal(v) for k, v in space._asdict().items()})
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


def _constants(types: Mapping[str, str], rows: Iterable[Sequence[str | int | None]]) -> str:
    def select(row: Sequence[str | int | None]) -> str:
        cells = zip(row, types.items(), strict=True)
        return "SELECT " + ", ".join(f'{literal(v)}::{kind} AS "{n}"' for v, (n, kind) in cells)

    return " UNION ALL ".join(map(select, rows)) or f"{select([None] * len(types))} WHERE false"
