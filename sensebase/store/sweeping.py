"""Deleting files that nothing refers to, once no reader or writer can still be using them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from sensebase.store import derived, disk
from sensebase.store.entries import Change, DataFile, Sweep
from sensebase.store.index.upkeep import unused_files
from sensebase.store.log import Log
from sensebase.store.state import State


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
