"""Merging small files, and deleting those that the log says were removed."""

import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa

from sensebase.errors import InputError, StoreError
from sensebase.messages import call, format_bytes, option
from sensebase.schema.report import Report
from sensebase.schema.tables import VECTOR_TABLES, id_column
from sensebase.store.files import derived, disk
from sensebase.store.files.checks import check_files
from sensebase.store.files.parquet import read_file, write_file
from sensebase.store.index.upkeep import outdated_spaces, unused_files
from sensebase.store.log.commits import Log
from sensebase.store.log.entries import Change, DataFile, Space, Sweep
from sensebase.store.log.erasing import erase_history
from sensebase.store.log.history import commits_back
from sensebase.store.log.state import State
from sensebase.store.log.survey import LogSurvey
from sensebase.store.writes import EMBEDDING_ORDER

# A merge happens in memory, where text takes about ten times its size on disk.
_MERGED_VECTOR_BYTES = 256_000_000
_MERGED_TEXT_BYTES = 24_000_000
# An ingest merges so many text files of about one size, if each has fewer rows than this.
_PEERS, _FEW_ROWS = 16, 16**4


@dataclass
class _Cleared:
    """The size of each file that was deleted, was set aside, or waits for the grace to end."""

    deleted: dict[Path, int] = field(default_factory=dict)
    set_aside: dict[Path, int] = field(default_factory=dict)
    waiting: dict[Path, int] = field(default_factory=dict)


def compact(log: Log, grace: float, reindex: Callable[[list[Space]], list[str]]) -> Report:
    """`reindex` updates the indexes of some spaces, and returns notes.

    Removed vectors are deleted after `grace` hours. All else that was removed is small and cannot
    be computed again, so it stays for the history unless `grace` is 0.
    """
    log.check_writable()
    if not 0 <= grace <= 1e6:
        raise InputError(f"{option('grace')} is a number of hours, 0 or more, not {grace}.")
    cleared, groups, notes = _Cleared(), list[list[DataFile]](), []
    # Deleting comes first, and needs no write, because the disk may be full.
    if _delete_removed(log, timedelta(hours=grace), cleared).may_lack_its_end():
        # Any commit would declare the log whole, and a repair would then leave those files out.
        note = (
            "Some files are in no commit, so the log may lack its last entries. They were left in "
            "place, and nothing was merged. Let any copy finish, take them back in with "
            f"{call('repair')}, and compact again."
        )
        return _report([], cleared, [note])
    try:
        groups += (group for group in _groups(log.read()) if _replace_group(log, group))
    except disk.DiskFullError:
        notes.append("The disk is too full to merge files. Free some space, and compact again.")
    notes += reindex(outdated_spaces(log.root, log.read()))
    survey = _delete_removed(log, timedelta(hours=grace), cleared)
    _clear_the_rest(survey, timedelta(hours=grace), cleared)
    try:
        if grace:
            notes.append(_reach_of_history(log))
        elif first := erase_history(log):
            notes.append(f"The history before commit {first} is erased.")
    except disk.DiskFullError:
        notes.append("The disk is too full to erase the history. Compact again when there is room.")

    if cleared.set_aside:
        notes.append(
            f"{_amount(cleared.set_aside)} are in no commit, as after an interrupted write. They "
            f"were moved to {log.root / disk.DAMAGED_FOLDER}, which you may delete if you miss "
            "nothing."
        )
    if cleared.waiting:
        notes.append(
            f"{_amount(cleared.waiting)} are unreferenced, and kept for readers and writers that "
            f"may still use them. {option('grace', 0)} clears them now, with all the history."
        )
    return _report(groups, cleared, notes)


def _reach_of_history(log: Log) -> str:
    commits = list(commits_back(log))[::-1]
    first = commits[0][0] if commits else 0
    written_at, reach = dict[object, int](), {"vectors": first, "others": first}
    for version, change in commits:
        removed = [entry for entry in change.remove if isinstance(entry, DataFile)]
        # A merged file stands in for its parts, from when the last of them was written.
        needed_until = version
        if change.operation == "compact":
            needed_until = max(written_at.get(file.key, version) for file in removed)
        written_at |= {e.key: needed_until for e in change.put if isinstance(e, DataFile)}
        for file in (file for file in removed if not (log.root / file.path).exists()):
            kind = "vectors" if file.partition.table in VECTOR_TABLES else "others"
            reach[kind] = max(reach[kind], needed_until)
    return (
        f"The history of text, labels and meta reaches back to commit {reach['others']}, and that "
        f"of vectors to commit {max(reach.values())}."
    )


def _report(groups: Sequence[Sequence[DataFile]], cleared: _Cleared, notes: list[str]) -> Report:
    counts = {
        "merged": sum(map(len, groups)),
        "into": len(groups),
        "deleted": len(cleared.deleted),
        "bytes": sum(cleared.deleted.values()),
    }
    return Report(pa.Table.from_pylist([counts]), tuple(notes))


def _amount(sizes: dict[Path, int]) -> str:
    return f"{len(sizes):,} files ({format_bytes(sum(sizes.values()))})"


def merge_tiny_text_files(log: Log, corpus: str) -> None:
    """Keep a corpus that grows a sentence at a time in few files, so that it stays quick to read.

    Only files of about one size are merged, so each row is written again three times at most.
    """
    tiers = defaultdict(list)
    for partition, files in log.read().partitions.items():
        if partition.corpus == corpus and partition.is_text:
            for file in (file for file in files if file.rows < _FEW_ROWS):
                tiers[partition, (file.rows.bit_length() - 1) // 4].append(file)
    # The ingest is committed, and must not fail for this.
    with suppress(StoreError):
        for group in (group for group in tiers.values() if len(group) >= _PEERS):
            _replace_group(log, group[: 4 * _PEERS])


def _replace_group(log: Log, group: list[DataFile]) -> bool:
    def is_live(state: State) -> bool:
        """A rival may have dropped or merged some of the files."""
        return all(map(state.holds, group))

    if not is_live(log.read()):
        return False
    merged = _merge(log.root, group)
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
    for partition, files in state.partitions.items():
        if not id_column(partition.table):
            continue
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
    table = in_file_order(files[0].partition.table, current_rows(root, files))
    revision = max(file.revision for file in files)
    return replace(write_file(root, files[0].partition, table), revision=revision)


def current_rows(root: Path, files: Sequence[DataFile]) -> pa.Table:
    """The rows of some files of one partition. Of a token's labels, only the latest is kept."""
    oldest_first = sorted(files, key=lambda file: file.revision)
    tables = [read_file(root, file) for file in oldest_first]
    if files[0].partition.table != "labels":
        return pa.concat_tables(tables, promote_options="default")
    table = pa.concat_tables(reversed(tables))
    return table.take(np.unique(table["token_id"].to_numpy(), return_index=True)[1])


def in_file_order(table: str, rows: pa.Table) -> pa.Table:
    order = EMBEDDING_ORDER if table == "embeddings" else id_column(table)
    return rows.sort_by(order) if order else rows


def _delete_removed(log: Log, grace: timedelta, cleared: _Cleared) -> LogSurvey:
    """Delete the files that a commit removed before any reader within the grace began."""
    root, cutoff, survey = log.root, datetime.now(UTC) - grace, LogSurvey(log)
    for path, problem in survey.problems().items():
        raise StoreError(f"{path} {problem}, so nothing is deleted. First run: {call('repair')}")
    absent = [file for file in survey.state.files if not (root / file.path).exists()]
    # A rival may have merged and deleted them since.
    check_files(root, filter(log.read().holds, absent))
    removed = {
        root / file.path: (file, change)
        for file, change in survey.removals()
        if not grace or file.partition.table in VECTOR_TABLES
    }
    sizes = {path: size for path, (size, _) in _sizes_and_times(removed).items()}
    due = [path for path in sizes if removed[path][1].time <= cutoff]
    # The old files may be the only sound copy of the rows that were merged or rewritten.
    rewritten = {removed[p][0].partition for p in due if removed[p][1].operation != "drop"}
    live = log.read().partitions
    check_files(root, [file for partition in rewritten for file in live.get(partition, [])])
    cleared.waiting = {path: sizes[path] for path in sizes.keys() - set(due)}
    _delete({path: sizes[path] for path in due}, cleared)
    return survey


def _clear_the_rest(survey: LogSurvey, grace: timedelta, cleared: _Cleared) -> None:
    """Delete stale derived files and litter, and set aside the files that no commit names."""
    log, root, cutoff = survey.log, survey.log.root, datetime.now(UTC) - grace
    litter = _sizes_and_times(_litter(root, log.read()))
    unknown = _sizes_and_times(survey.unknown_files())
    cleared.waiting |= {
        path: size for path, (size, at) in (litter | unknown).items() if at > cutoff
    }
    _delete({path: size for path, (size, at) in litter.items() if at <= cutoff}, cleared)
    disk.clear_abandoned()
    names: list[str] = []

    # Through the log, so that a writer who was about to commit one of them is told.
    def announce(state: State) -> Change | None:
        since = map(log.entry, range(len(survey.line) + 1, state.version + 1))
        named = {e.key for change in filter(None, since) for e in (*change.put, *change.remove)}
        due = (p.relative_to(root).as_posix() for p, (_, at) in unknown.items() if at <= cutoff)
        names[:] = [name for name in due if name not in named]
        return Change("sweep", [Sweep(names.copy())]) if names else None

    state = log.commit(announce)
    with disk.writing(root):
        for path in (root / name for name in names):
            with suppress(FileNotFoundError):
                disk.set_aside(root, path)
                cleared.set_aside[path] = unknown[path][0]
    # Those of interrupted runs are closed too, once their files have gone.
    done = [s for s in state.sweeps if not any((root / path).exists() for path in s.paths)]
    if done:
        log.commit(lambda _: Change("swept", remove=done))


def _delete(sizes: dict[Path, int], cleared: _Cleared) -> None:
    for path, size in sizes.items():
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        disk.discard(path)
        if not path.exists():
            cleared.deleted[path] = size


def _litter(root: Path, state: State) -> Iterator[Path]:
    # The file in a claim is a commit in progress, whatever its age.
    temporary = root.rglob(f"{disk.TEMPORARY_PREFIX}*.tmp")
    yield from (
        path for path in temporary if not path.parent.name.startswith(disk.TEMPORARY_PREFIX)
    )
    yield from unused_files(root, state)
    live = {file.sha256 for file in state.files}
    for path in (root / derived.FOLDER).glob("*.parquet"):
        if derived.is_stale(path, live):
            yield path


def _sizes_and_times(paths: Iterable[Path]) -> dict[Path, tuple[int, datetime]]:
    measured = {}
    for path in paths:
        with suppress(FileNotFoundError):
            status = path.stat()
            measured[path] = (status.st_size, datetime.fromtimestamp(status.st_mtime, UTC))
    return measured
