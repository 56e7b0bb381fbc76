"""Merging small files, and then clearing away what the store no longer needs."""

from collections.abc import Iterator
from contextlib import suppress

import pyarrow as pa

from sensebase.messages import InputError, StoreError, option
from sensebase.schema.report import Report
from sensebase.store.files import disk
from sensebase.store.files.copying import rewritten
from sensebase.store.index.maintain import update_indexes
from sensebase.store.index.upkeep import outdated_spaces
from sensebase.store.log.commits import Log
from sensebase.store.log.entries import Change, DataFile
from sensebase.store.log.state import State, grouped
from sensebase.store.maintenance.clearing import Clearing
from sensebase.store.sql.session import Store

# A merge happens in memory, where text takes about ten times its size on disk.
_MERGED_VECTOR_BYTES = 256_000_000
_MERGED_TEXT_BYTES = 24_000_000
# An ingest merges so many text files of about one size, if each has fewer rows than this.
_PEERS, _FEW_ROWS = 16, 16**4


def compact(store: Store, grace: float) -> Report:
    log = store.log
    log.check_writable()
    if not 0 <= grace <= 1e6:
        raise InputError(f"{option('grace')} is a number of hours, 0 or more, not {grace}.")
    clearing, groups, notes = Clearing(log, grace), list[list[DataFile]](), []
    # Deleting comes first, and needs no write, because the disk may be full.
    if obstacle := clearing.begin():
        notes.append(obstacle)
    else:
        try:
            groups += (group for group in _groups(log.read()) if _merge(log, group))
        except disk.DiskFullError:
            notes.append("The disk is too full to merge files. Free some space, and compact again.")
        notes += update_indexes(store, outdated_spaces(log.root, log.read()))
        notes += clearing.finish()
    counts = {"merged": sum(map(len, groups)), "into": len(groups)}
    counts |= {"deleted": len(clearing.deleted), "bytes": sum(clearing.deleted.values())}
    return Report(pa.Table.from_pylist([counts]), tuple(notes))


def merge_tiny_text_files(log: Log, corpus: str) -> None:
    """Keep a corpus that grows a sentence at a time in few files, so that it stays quick to read.

    Only files of about one size are merged, so each row is written again three times at most.
    """
    text = (f for f in log.read().files if f.partition.corpus == corpus and f.partition.is_text)
    tiny = (file for file in text if file.rows < _FEW_ROWS)
    tiers = grouped(tiny, lambda file: (file.partition, (file.rows.bit_length() - 1) // 4))
    # The ingest is committed, and must not fail for this.
    with suppress(StoreError):
        for group in (group for group in tiers.values() if len(group) >= _PEERS):
            _merge(log, group[: 4 * _PEERS])


def _merge(log: Log, group: list[DataFile]) -> bool:
    def is_live(state: State) -> bool:
        """A rival may have dropped or merged some of the files."""
        return all(map(state.holds, group))

    if not is_live(log.read()):
        return False
    merged = rewritten(log.root, group)
    try:
        state = log.commit(lambda now: Change("compact", [merged], group) if is_live(now) else None)
    except disk.DiskFullError:
        # The commit may stand even so, and if it does not, the space is needed.
        if is_live(log.read()):
            disk.discard(log.root / merged.path)
        raise
    if not state.holds(merged):
        disk.discard(log.root / merged.path)
    return state.holds(merged)


def _groups(state: State) -> Iterator[list[DataFile]]:
    """Runs of files with neighbouring ids and one dtype, that together stay a fair size."""
    with_ids = (file for file in state.files if file.partition.id_column)
    for (partition, _), files in grouped(with_ids, lambda f: (f.partition, f.dtype)).items():
        limit = _MERGED_VECTOR_BYTES if partition.space else _MERGED_TEXT_BYTES
        runs: list[list[DataFile]] = [[]]
        for file in sorted(files, key=lambda file: file.id_range):
            # Whether a label still counts depends on all the others, so they merge all at once.
            if not partition.is_labels and sum(f.bytes for f in (*runs[-1], file)) > limit:
                runs.append([])
            runs[-1].append(file)
        yield from (run for run in runs if len(run) > 1)
