"""Copying chosen rows from one store's files into another's, a bounded amount at a time."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from sensebase.schema.arrays import Ids
from sensebase.schema.tables import id_column
from sensebase.store.files.checks import check_files
from sensebase.store.files.parquet import in_partition, read_file, reading, write_file
from sensebase.store.log.entries import DataFile, Partition
from sensebase.store.maintenance.compaction import current_rows, in_file_order

Keep = Callable[[Ids], NDArray[np.bool_]]

# Sorting and writing a file's rows takes about three times this much memory.
_FILE_BYTES = 64_000_000


def copy_rows(
    origin: Path,
    files: Sequence[DataFile],
    destination: Path,
    partition: Partition,
    keep: Keep,
    convert: Callable[[pa.Table], pa.Table] = lambda rows: rows,
) -> Iterator[DataFile]:
    """Write the rows of one partition whose ids `keep` accepts. The files are not committed."""
    gathered: list[pa.Table] = []

    def flush() -> DataFile:
        rows = in_file_order(partition.table, pa.concat_tables(gathered))
        gathered.clear()
        return write_file(destination, partition, rows)

    for rows in _kept_rows(origin, files, keep):
        # float16 and float32 vectors never share a file.
        if gathered and gathered[0].schema != rows.schema:
            yield flush()
        gathered.append(in_partition(convert(rows), partition))
        if sum(table.nbytes for table in gathered) >= _FILE_BYTES:
            yield flush()
    if gathered:
        yield flush()


def _kept_rows(root: Path, files: Sequence[DataFile], keep: Keep) -> Iterator[pa.Table]:
    table = files[0].partition.table
    if (column := id_column(table)) is None:
        yield from (read_file(root, file) for file in files)
        return
    if table == "labels":
        rows = current_rows(root, files)
        yield from filter(len, [rows.filter(keep(rows[column].to_numpy()))])
        return
    for file in sorted(files, key=lambda file: (file.dtype or "", file.id_range)):
        check_files(root, [file])
        with reading(root / file.path), pq.ParquetFile(root / file.path) as parquet:
            for group in range(parquet.num_row_groups):
                kept = keep(parquet.read_row_group(group, [column])[0].to_numpy())
                if kept.any():
                    yield parquet.read_row_group(group).filter(kept)
