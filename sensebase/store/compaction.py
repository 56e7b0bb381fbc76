"""Merging small files. What the views show does not change."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from sensebase.schema.tables import id_column
from sensebase.store import disk
from sensebase.store.entries import Change, DataFile
from sensebase.store.files import read_file, write_file
from sensebase.store.log import Log
from sensebase.store.state import State
from sensebase.store.vector_writes import EMBEDDING_ORDER

# A merge happens in memory, where text takes about ten times its size on disk.
_MERGED_VECTOR_BYTES = 256_000_000
_MERGED_TEXT_BYTES = 24_000_000


def merge_small_files(log: Log) -> list[list[DataFile]]:
    """Commit each merge as it is made. Returns the groups of files that became one."""
    return [group for group in _groups(log.read()) if _replace_group(log, group)]


def _replace_group(log: Log, group: list[DataFile]) -> bool:
    def is_live(state: State) -> bool:
        """A rival may have dropped or merged some of the files."""
        return all(map(state.holds, group))

    if not is_live(log.read()):
        return False
    merged = _merge(log.root, group)
    state = log.commit(lambda now: Change("compact", [merged], group) if is_live(now) else None)
    if not state.holds(merged):
        disk.discard(log.root / merged.path)
    return state.holds(merged)


def _groups(state: State) -> Iterator[list[DataFile]]:
    """Runs of files with neighbouring ids and one dtype, that together stay a fair size."""
    for partition, files in state.partitions.items():
        if partition.table == "labels":
            # Whether a label still counts depends on all the others, so they merge all at once.
            yield from [files] if len(files) > 1 else []
            continue
        limit = _MERGED_VECTOR_BYTES if partition.space else _MERGED_TEXT_BYTES
        runs: dict[str | None, list[list[DataFile]]] = defaultdict(list)
        sizes: dict[str | None, int] = {}
        for file in sorted(files, key=lambda file: file.id_range):
            if sizes.get(file.dtype, limit) + file.bytes > limit:
                runs[file.dtype].append([])
                sizes[file.dtype] = 0
            runs[file.dtype][-1].append(file)
            sizes[file.dtype] += file.bytes
        yield from (run for same_dtype in runs.values() for run in same_dtype if len(run) > 1)


def _merge(root: Path, files: Sequence[DataFile]) -> DataFile:
    partition = files[0].partition
    newest_first = sorted(files, key=lambda file: -file.revision)
    table = pa.concat_tables(read_file(root, file) for file in newest_first)
    if partition.table == "labels":
        table = table.take(np.unique(table["token_id"].to_numpy(), return_index=True)[1])
    elif partition.table == "embeddings":
        table = table.sort_by(EMBEDDING_ORDER)
    else:
        table = table.sort_by(id_column(partition.table))
    return replace(write_file(root, partition, table), revision=newest_first[0].revision)
