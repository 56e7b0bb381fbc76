"""`compact`: merging small files, and deleting those that the log says were removed.

Removed vectors are deleted after `grace` hours. All else that was removed is small and cannot be
computed again, so it stays for the history unless `grace` is 0.
"""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyarrow as pa

from sensebase.errors import InputError, StoreError
from sensebase.messages import call, option
from sensebase.schema.arrays import grouped
from sensebase.schema.report import Report
from sensebase.store.files import derived, disk
from sensebase.store.files.checks import check_files
from sensebase.store.files.parquet import rewritten
from sensebase.store.index.maintain import outdated_spaces, unused_files, update_indexes
from sensebase.store.log.commits import BACKUP, LOG, Log
from sensebase.store.log.entries import FORGET, Change, DataFile, StoredSource, Sweep
from sensebase.store.log.history import commits, deleted_files
from sensebase.store.log.serialization import dump_change
from sensebase.store.log.state import State
from sensebase.store.log.survey import LogSurvey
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
    survey, groups, notes = LogSurvey(log), list[list[DataFile]](), []
    # Deleting comes first, and needs no write, because the disk may be full.
    deleted = _delete_removed(survey, grace)
    if survey.may_lack_its_end():
        # Any commit would declare the log whole, and a repair would then leave those files out.
        notes.append(
            "Some files are in no commit, so the log may lack its last entries. They were left in "
            "place, and nothing was merged. Let any copy finish, take them back in with "
            f"{call('repair')}, and compact again."
        )
    else:
        try:
            groups += (group for group in _groups(log.read()) if _merge(log, group))
        except disk.DiskFullError:
            notes.append("The disk is too full to merge files. Free some space, and compact again.")
        notes += update_indexes(store, outdated_spaces(log.root, log.read()))
        deleted += _delete_removed(survey := LogSurvey(log), grace)
        deleted += _delete(_untouched_for(grace, _litter(log.root, log.read())))
        disk.clear_abandoned()
        notes += _set_aside_unknown_files(survey, grace)
        notes += [_reach_of_history(log)] if grace else _erase_history(log)
    counts = {"merged": sum(map(len, groups)), "into": len(groups)}
    counts |= {"deleted": len(deleted), "bytes": sum(deleted)}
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
        # Whether a label still counts depends on all the others, so they merge at once, in order.
        for file in files if partition.is_labels else sorted(files, key=lambda f: f.id_range):
            if not partition.is_labels and sum(f.bytes for f in (*runs[-1], file)) > limit:
                runs.append([])
            runs[-1].append(file)
        yield from (run for run in runs if len(run) > 1)


def _cutoff(grace: float) -> datetime:
    return datetime.now(UTC) - timedelta(hours=grace)


def _untouched_for(grace: float, paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        with suppress(FileNotFoundError):
            if datetime.fromtimestamp(path.stat().st_mtime, UTC) <= _cutoff(grace):
                yield path


def _delete(paths: Iterable[Path]) -> list[int]:
    """Returns the size of each that could be deleted."""
    sizes = []
    for path in list(paths):
        with suppress(OSError):
            size = path.stat().st_size
            (shutil.rmtree if path.is_dir() else Path.unlink)(path)
            sizes.append(size)
    return sizes


def _delete_removed(survey: LogSurvey, grace: float) -> list[int]:
    root = survey.root
    for path, fault in survey.faults.items():
        raise StoreError(f"{path} {fault}, so nothing is deleted. First run: {call('repair')}")
    absent = deleted_files(root, survey.state)
    # A rival may have merged and deleted them since.
    state = survey.log.read()
    check_files(root, filter(state.holds, absent))
    due = {
        file: change.operation
        for file, change in survey.removals().items()
        if file.partition.space or not grace
        if change.time <= _cutoff(grace) and (root / file.path).exists()
    }
    # The old files may be the only sound copy of the rows that were merged or rewritten.
    live_on = {file.partition for file, operation in due.items() if operation != "drop"}
    check_files(root, [file for file in state.files if file.partition in live_on])
    return _delete(root / file.path for file in due)


def _set_aside_unknown_files(survey: LogSurvey, grace: float) -> Iterator[str]:
    """It goes through the log, so that a writer who was about to commit one of them is told."""
    log, root = survey.log, survey.root
    due = {p.relative_to(root).as_posix() for p in _untouched_for(grace, survey.unknown_files())}

    def announce(state: State) -> Change | None:
        since = filter(None, map(log.entry, range(len(survey.line) + 1, state.version + 1)))
        due.difference_update(f.path for c in since for f in (*c.added_files, *c.removed_files))
        return Change("sweep", [Sweep(sorted(due))]) if due else None

    sweeps = log.commit(announce).of_kind(Sweep)
    with disk.writing(root):
        for path in due:
            disk.set_aside(root, root / path)
    # Those of interrupted runs are closed too, once their files have gone.
    if done := [s for s in sweeps if not any((root / path).exists() for path in s.paths)]:
        log.commit(lambda _: Change("swept", remove=done))
    if due:
        yield (
            f"{len(due):,} files are in no commit, as after an interrupted write. They were moved "
            f"to {root / disk.DAMAGED_FOLDER}, which you may delete if you miss nothing."
        )


def _litter(root: Path, state: State) -> Iterator[Path]:
    for path in root.rglob(f"{disk.TEMPORARY_PREFIX}*.tmp"):
        # The file in a claim is a commit in progress, whatever its age.
        if not path.parent.name.startswith(disk.TEMPORARY_PREFIX):
            yield path
    yield from unused_files(root, state)
    live = {file.sha256 for file in state.files}
    yield from (p for p in (root / derived.FOLDER).glob("*.parquet") if derived.is_stale(p, live))


def _reach_of_history(log: Log) -> str:
    changes, written_at = commits(log), dict[DataFile, int]()
    vectors = others = min(changes, default=0)
    for version, change in changes.items():
        # A merged file stands in for its parts, from when the last of them was written.
        needed_until = version
        if change.operation == "compact":
            needed_until = max(written_at.get(file, version) for file in change.removed_files)
        written_at |= dict.fromkeys(change.added_files, needed_until)
        for file in change.removed_files:
            if not (log.root / file.path).exists():
                vectors = max(vectors, needed_until)
                others = others if file.partition.space else max(others, needed_until)
    return (
        f"The history of text, labels and meta reaches back to commit {others}, and that of "
        f"vectors to commit {vectors}. {option('grace', 0)} frees its space, and erases it."
    )


def _erase_history(log: Log) -> list[str]:
    """Leave no name of what was deleted, and return notes.

    A commit that holds the whole state comes first. Each before it is then emptied in place: were
    it deleted, a writer that had fallen behind could commit under its number.
    """
    removed = (entry for change in commits(log).values() for entry in change.remove)
    try:
        if any(isinstance(entry, DataFile | StoredSource) for entry in removed):
            summary = "erased the earlier history"
            log.commit(lambda state: Change(FORGET, [*state.entries.values()], summary=summary))
        first, listing = min(commits(log), default=1), log.listing()
        checkpoints = [(n, log.path(n, checkpoint=True)) for n in listing.checkpoints]
        copies = (*checkpoints, *listing.conflicts, *log.listing(BACKUP).conflicts)
        _delete(path for version, path in copies if version < first)
        with disk.writing(log.root):
            for version in range(1, first):
                if (change := log.entry(version)) and not change.erased:
                    emptied = Change(change.operation, time=change.time, previous=change.previous)
                    data = dump_change(replace(emptied, erased=change.digest))
                    # The backup goes first, since a repeated run looks only at the log's own.
                    for folder in (BACKUP, LOG):
                        disk.overwrite(log.path(version, folder), data)
    except disk.DiskFullError:
        return ["The disk is too full to erase the history. Compact again when there is room."]
    return [f"The history before commit {first} is erased."] if first > 1 else []
