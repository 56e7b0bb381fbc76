"""Making new files of the rows of old ones, in the same store or in another. None is committed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from sensebase.schema.arrays import Ids
from sensebase.store.files.parquet import in_partition, opened, read_file, write_file
from sensebase.store.log.entries import DataFile, Partition

Edit = Callable[[pa.Table], pa.Table]

# Queries mostly want the targets, or one lemma; kept together, they fill few row groups.
_EMBEDDING_ORDER = [("is_target", "descending"), ("lemma", "ascending"), ("token_id", "ascending")]
# Sorting and writing a file's rows takes about three times this much memory.
_FILE_BYTES = 64_000_000


def write_sorted(root: Path, partition: Partition, rows: pa.Table) -> DataFile:
    order = _EMBEDDING_ORDER if partition.table == "embeddings" else partition.id_column
    return write_file(root, partition, rows.sort_by(order) if order else rows)


def current_rows(root: Path, files: Sequence[DataFile]) -> pa.Table:
    """The rows of some files of one partition. Of a token's labels, only the latest is kept."""
    oldest_first = [read_file(root, file) for file in sorted(files, key=lambda f: f.revision)]
    rows = pa.concat_tables(reversed(oldest_first), promote_options="default")
    if files[0].partition.is_labels:
        return rows.take(np.unique(rows["token_id"].to_numpy(), return_index=True)[1])
    return rows


def rewritten(root: Path, files: Sequence[DataFile], edit: Edit | None = None) -> DataFile:
    """One file to take the place of some of one partition, which must fit in memory."""
    rows = current_rows(root, files)
    file = write_sorted(root, files[0].partition, edit(rows) if edit else rows)
    return replace(file, revision=max(old.revision for old in files))


def read_rows(root: Path, files: Sequence[DataFile], ids: Ids | None) -> Iterator[pa.Table]:
    """The rows of a partition that have these ascending ids, a row group at a time, or all."""
    if ids is None or (column := files[0].partition.id_column) is None:
        yield current_rows(root, files)
    elif files[0].partition.is_labels:
        rows = current_rows(root, files)
        yield rows.filter(np.isin(rows[column].to_numpy(), ids))
    else:
        for file in sorted(files, key=lambda file: (file.dtype or "", file.id_range)):
            if not len(wanted := ids[file.reach(ids)]):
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
