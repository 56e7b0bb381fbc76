"""Merging small files, and deleting those that nothing refers to any more."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa

from sensebase.schema.tables import id_column
from sensebase.store.files import derived, disk
from sensebase.store.files.parquet import read_file, write_file
from sensebase.store.index.upkeep import unused_files
from sensebase.store.log.commits import Log
from sensebase.store.log.entries import Change, DataFile, Sweep
from sensebase.store.log.state import State
from sensebase.store.writes import EMBEDDING_ORDER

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


def sweep(log: Log, grace: timedelta) -> tuple[list[int], list[int]]:
    """Returns the sizes of the files deleted, and of those that wait for the grace to end."""
    root, cutoff = log.root, datetime.now(UTC) - grace
    on_disk = _sizes_and_times(root.glob("data/*/*.parquet"))
    names = {path: path.relative_to(root).as_posix() for path in on_disk}
    doomed: list[Path] = []

    # Through the log, so that a writer who was about to commit one of them is told.
    def announce(state: State) -> Change | None:
        needed = {file.path for file in state.files} | set(_removed_since(log, state, cutoff))
        doomed[:] = [
            path
            for path, (_, modified) in on_disk.items()
            if names[path] not in needed and modified <= cutoff
        ]
        return Change("sweep", [Sweep([names[path] for path in doomed])]) if doomed else None

    state = log.commit(announce)
    litter = _sizes_and_times(_litter(root, state))
    doomed += [path for path, (_, modified) in litter.items() if modified <= cutoff]
    for path in doomed:
        disk.discard(path)
    # Those of interrupted runs are closed too, once their files have gone.
    done = [s for s in state.sweeps if not any((root / path).exists() for path in s.paths)]
    if done:
        log.commit(lambda _: Change("swept", remove=done))

    live = {root / file.path for file in state.files}
    sizes = {path: size for path, (size, _) in (on_disk | litter).items() if path not in live}
    deleted = {path for path in doomed if not path.exists()}
    return [sizes[path] for path in deleted], [sizes[path] for path in sizes.keys() - deleted]


def _removed_since(log: Log, state: State, cutoff: datetime) -> Iterator[str]:
    """The files that a reader who started after `cutoff` may have pinned."""
    for version in range(state.version, 0, -1):
        change = log.entry(version)
        if change is None or change.time <= cutoff:
            return
        yield from (entry.path for entry in change.remove if isinstance(entry, DataFile))


def _litter(root: Path, state: State) -> Iterator[Path]:
    yield from root.rglob(f"{disk.TEMPORARY_PREFIX}*.tmp")
    yield from unused_files(root, state)
    live = {file.sha256 for file in state.files}
    for path in (root / derived.FOLDER).glob("*.parquet"):
        if derived.is_stale(path, live):
            yield path


def _sizes_and_times(paths: Iterator[Path]) -> dict[Path, tuple[int, datetime]]:
    found = {}
    for path in paths:
        with suppress(FileNotFoundError):
            status = path.stat()
            found[path] = (status.st_size, datetime.fromtimestamp(status.st_mtime, UTC))
    return found
