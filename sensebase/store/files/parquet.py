"""Writing, reading and copying the store's Parquet files. Nothing here commits one."""

import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sensebase.schema.arrays import Ids, Matrix, Reals
from sensebase.schema.tables import TABLES, VECTOR_TABLES
from sensebase.store.files import disk
from sensebase.store.files.checks import check_files, remember, unusable
from sensebase.store.log.entries import DataFile, Partition

# Small groups let a reader skip most of a vector file.
VECTOR_GROUP_ROWS = 2048
# Narrower vectors get longer groups, or opening each group would cost more than reading it.
_NARROW = 128
TEXT_GROUP_ROWS = 65536

# The columns that repeat a file's partition in every row, and the field that each one repeats.
_PARTITION_COLUMNS = {name: name for name in ("corpus", "model", "layer", "pooling")}
_PARTITION_COLUMNS |= {"inventory": "name", "label_set": "name"}


def write_file(root: Path, partition: Partition, table: pa.Table, revision: int = 0) -> DataFile:
    """Write a durable new file. It is not part of the store until a commit names it.

    A file of labels states its `revision`, so that their order outlives the log.
    """
    relative = _new_path(partition)
    if partition.is_labels:
        table = table.replace_schema_metadata({"revision": str(revision)})
    with _creating(root, relative) as path:
        with path.open("xb") as stream:
            pq.write_table(table, stream, **parquet_options(table))
        disk.sync(path)
        return replace(described(root, relative, partition, table), revision=revision)


def copy_file(root: Path, file: DataFile) -> DataFile:
    """The same bytes under a new name. A link takes no space, where the filesystem has links."""
    copy = replace(file, path=_new_path(file.partition))
    source = root / file.path
    with _creating(root, copy.path) as path:
        # A link to a staged file would keep the group and permissions of the temporary folder.
        if source.is_relative_to(root / "data"):
            with suppress(OSError):
                os.link(source, path)
        if not path.exists():
            shutil.copyfile(source, path)
            disk.sync(path)
    return copy


@contextmanager
def _creating(root: Path, relative: str) -> Iterator[Path]:
    """Gives the path for a new file. Its name is made durable, or removed if the block fails."""
    path = root / relative
    with disk.writing(root):
        disk.make_folder(path.parent)
        try:
            yield path
            disk.sync(path.parent)
        except BaseException:
            disk.discard(path)
            raise


def described(root: Path, path: str, partition: Partition, table: pa.Table) -> DataFile:
    """The log's entry for a file that holds this table."""
    status, digest = (root / path).stat(), disk.checksum(root / path)
    remember(root / path, status, digest)
    column, has_vectors = partition.id_column, partition.table in VECTOR_TABLES
    ids = table[column].to_numpy() if column and len(table) else None
    return DataFile(
        path=path,
        partition=partition,
        rows=len(table),
        bytes=status.st_size,
        sha256=digest,
        min_id=None if ids is None else int(ids.min()),
        max_id=None if ids is None else int(ids.max()),
        dtype=f"float{table['vector'].type.value_type.bit_width}" if has_vectors else None,
    )


def parquet_options(table: pa.Table) -> dict[str, Any]:
    if "vector" not in table.column_names:
        options: dict[str, Any] = {
            "compression": "zstd",
            "row_group_size": TEXT_GROUP_ROWS,
            "write_page_checksum": True,
        }
        if "sentence_id" in table.column_names:
            # A word's uses lie all over the text. Small, indexed pages let a query skip the rest.
            ids = [name for name in ("token_id", "sentence_id") if name in table.column_names]
            repeating = sorted({*table.column_names} - {*ids, "text", "text_pair"})
            options |= {
                "use_dictionary": [*repeating, "meta.key_value.key", "meta.key_value.value"],
                "column_encoding": dict.fromkeys(ids, "DELTA_BINARY_PACKED"),
                "write_page_index": True,
                "data_page_size": 8192,
                "write_batch_size": 256,
            }
        return options
    # Vectors do not compress, and dictionaries and statistics over them only cost time.
    scalars = [field.name for field in table.schema if not pa.types.is_nested(field.type)]
    width = getattr(table["vector"].type, "list_size", _NARROW)
    return {
        "compression": dict.fromkeys(scalars, "zstd"),
        "use_dictionary": [name for name in scalars if name != "token_id"],
        "write_statistics": scalars,
        # Vectors are read in place, which needs this layout: see `mapped`.
        "column_encoding": {"vector.list.element": "PLAIN"},
        "data_page_version": "2.0",
        "row_group_size": VECTOR_GROUP_ROWS * min(8, max(1, _NARROW // width)),
        "write_page_checksum": True,
    }


def _new_path(partition: Partition) -> str:
    """The name begins with a hint for someone browsing the folder. Nothing reads it back."""
    layer = None if partition.layer is None else f"layer{partition.layer}"
    model = partition.model and partition.model.rstrip("/").rpartition("/")[2]
    parts = (partition.corpus, partition.name, model, layer, partition.pooling)
    hint = "-".join(re.sub(r"[^A-Za-z0-9]+", "_", part)[:32] for part in parts if part)
    return f"data/{partition.table}/{hint}-{uuid.uuid4().hex}.parquet"


def stated_partition(parquet: pq.ParquetFile, table: str) -> Partition:
    """The partition that a file's own first row gives. What no column states is None."""
    columns = [name for name in _PARTITION_COLUMNS if name in parquet.schema_arrow.names]
    first = next(parquet.iter_batches(1, columns=columns, use_threads=False), None)
    row = first.to_pylist()[0] if columns and first else {}
    return Partition(table, **{_PARTITION_COLUMNS[name]: value for name, value in row.items()})


def stated_revision(path: Path) -> int | None:
    """None for a file of labels that is older than this statement."""
    stated = (pq.read_schema(path).metadata or {}).get(b"revision", b"")
    return int(stated) if stated.isdigit() else None


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report a missing or damaged file as such."""
    try:
        yield
    except (OSError, ValueError, pa.ArrowException) as error:
        raise unusable(path, f"cannot be read ({error})") from error


@contextmanager
def opened(root: Path, file: DataFile) -> Iterator[pq.ParquetFile]:
    check_files(root, [file])
    path = root / file.path
    with reading(path), pq.ParquetFile(path, page_checksum_verification=True) as parquet:
        yield parquet


def read_file(root: Path, file: DataFile, columns: Sequence[str] | None = None) -> pa.Table:
    with opened(root, file) as parquet:
        return parquet.read(columns)


def read_ids(root: Path, files: Iterable[DataFile]) -> Ids:
    """The token or sentence ids of the files, in file order."""
    columns = [read_file(root, f, TABLES[f.partition.table].names[:1])[0].to_numpy() for f in files]
    return np.concatenate([np.empty(0, np.int64), *columns])


def in_partition(table: pa.Table, partition: Partition) -> pa.Table:
    """The rows, with the columns that repeat a partition set to this one."""
    for name, field in _PARTITION_COLUMNS.items():
        if name in table.column_names and (value := getattr(partition, field)) is not None:
            table = with_column(table, name, pa.repeat(value, len(table)))
    return table


def with_column(table: pa.Table, name: str, values: object) -> pa.Table:
    """The table with other values in a column, of the same type."""
    place, field = table.column_names.index(name), table.schema.field(name)
    return table.set_column(place, field, pa.chunked_array([values]).cast(field.type))


def vector_column(vectors: Reals) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(pa.array(vectors.reshape(-1)), vectors.shape[1])


def vector_matrix(column: pa.ChunkedArray) -> Matrix:
    """A fixed-size list column as float32 (rows, dimension)."""
    return widened(column.combine_chunks().flatten().to_numpy().reshape(-1, column.type.list_size))


def widened(stored: Reals) -> Matrix:
    """A float32 copy of finite values."""
    if stored.dtype != np.float16:
        return stored.astype(np.float32)
    # Exact, and eight times quicker than NumPy's own conversion: move the sign, exponent and
    # fraction to their new places, then mend the exponent's bias by multiplying.
    bits = stored.view(np.int16).astype(np.int32)
    bits <<= 13
    bits &= ~0x70000000
    matrix = bits.view(np.float32)
    matrix *= 2.0**112
    return matrix


Edit = Callable[[pa.Table], pa.Table]

# Queries mostly want the targets, or one lemma; kept together, they fill few row groups.
_EMBEDDING_ORDER = [("is_target", "descending"), ("lemma", "ascending"), ("token_id", "ascending")]
# Sorting and writing a file's rows takes about three times this much memory.
_FILE_BYTES = 64_000_000


def write_sorted(root: Path, partition: Partition, rows: pa.Table, revision: int = 0) -> DataFile:
    order = _EMBEDDING_ORDER if partition.table == "embeddings" else partition.id_column
    return write_file(root, partition, rows.sort_by(order) if order else rows, revision)


def current_rows(root: Path, files: Sequence[DataFile]) -> pa.Table:
    """The rows of some files of one partition. Of a token's labels, only the latest is kept."""
    oldest_first = [read_file(root, file) for file in sorted(files, key=lambda f: f.revision)]
    rows = pa.concat_tables(reversed(oldest_first), promote_options="default")
    if files[0].partition.is_labels:
        return rows.take(np.unique(rows["token_id"].to_numpy(), return_index=True)[1])
    return rows


def rewritten(root: Path, files: Sequence[DataFile], edit: Edit | None = None) -> DataFile:
    """One file to take the place of some of one partition, which must fit in memory."""
    rows, revision = current_rows(root, files), max(file.revision for file in files)
    return write_sorted(root, files[0].partition, edit(rows) if edit else rows, revision)


def read_rows(root: Path, files: Sequence[DataFile], ids: Ids | None) -> Iterator[pa.Table]:
    """The rows of a partition that have these ascending ids, a row group at a time, or all."""
    if ids is None or (column := files[0].partition.id_column) is None:
        yield current_rows(root, files)
    elif files[0].partition.is_labels:
        rows = current_rows(root, files)
        yield rows.filter(np.isin(rows[column].to_numpy(), ids))
    else:
        for file in sorted(files, key=lambda file: (file.dtype or "", file.id_range)):
            first, last = file.id_range
            if not len(wanted := ids[ids.searchsorted(first) : ids.searchsorted(last + 1)]):
                continue
            with opened(root, file) as parquet:
                for group in range(parquet.num_row_groups):
                    is_kept = np.isin(parquet.read_row_group(group, [column])[0].to_numpy(), wanted)
                    if is_kept.any():
                        yield parquet.read_row_group(group).filter(is_kept)


def copy_rows(
    destination: Path, partition: Partition, parts: Iterator[pa.Table]
) -> Iterator[DataFile]:
    """Write rows of another store into a partition of this one, a bounded amount at a time."""
    gathered: list[pa.Table] = []
    for rows in filter(len, parts):
        # float16 and float32 vectors never share a file.
        is_full = sum(table.nbytes for table in gathered) >= _FILE_BYTES
        if gathered and (is_full or gathered[0].schema != rows.schema):
            yield write_sorted(destination, partition, pa.concat_tables(gathered))
            gathered.clear()
        gathered.append(in_partition(rows, partition))
    if gathered:
        yield write_sorted(destination, partition, pa.concat_tables(gathered))
