"""The commit protocol. A store is whatever its numbered log entries say, in order.

A writer makes its files durable, then publishes entry N + 1 if that name is still free. If a
rival took it, the writer looks at the new state and decides again. Readers take no lock.

Against damage and partial copies, each entry has a checksum, names the entry before it, and has a
second copy in `backup`; and the marker says how many entries there are at least.
"""

from __future__ import annotations

import copy
import os
import re
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeVar

from sensebase.errors import StoreError
from sensebase.messages import call, current_call, option
from sensebase.store.files import disk
from sensebase.store.log import old_stores
from sensebase.store.log.entries import FORGET, LOST, Change, Sweep
from sensebase.store.log.local_paths import recorded_command
from sensebase.store.log.serialization import digest, dump_change, load_change, seal, unseal
from sensebase.store.log.state import State

T = TypeVar("T")

MARKER, LOG, BACKUP, RESERVE = "sensebase.json", "log", "backup", "reserve.bin"
CHECKPOINT_EVERY = 100

# Cloud drives keep both versions of a file, and add words to the name of one.
_NAME = re.compile(r"(\d{12})(\.checkpoint)?(.*)\.json")
_RESERVE_BYTES, _RESERVE_BYTES_PER_ENTRY = 256_000, 1000
_FREES_SPACE = ("drop", "sweep", "swept")


class LogDamageError(StoreError):
    """The log cannot be read as one whole history."""


def _damage(text: str) -> LogDamageError:
    return LogDamageError(
        f"{text} If the store is still being copied, let that finish. Otherwise restore it from a "
        f"copy, or rebuild what can be: {call('repair')}"
    )


class Marker(NamedTuple):
    """`id` tells a store from one made later in the same folder. Format 1 may count no commits."""

    id: str
    commits: int = 0


class Listing(NamedTuple):
    """The versions in a folder. `conflicts` are the paths of entries under a changed name."""

    entries: list[int]
    checkpoints: list[int]
    conflicts: list[tuple[int, Path]]


class Log:
    """The log of the store at `root`. A store that does not exist yet reads as empty."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._latest: tuple[State, object] = State(), None
        self._pinned = False

    def pinned(self) -> Log:
        """A log that fails if the store is deleted or replaced, for use by a long write.

        In the new store, the ids that the write has read would belong to other words.
        """
        self.check_writable()
        self.read()
        log = copy.copy(self)
        log._pinned = True
        return log

    def exists(self) -> bool:
        """Whether the folder holds a store, even a damaged one."""
        try:
            return self.marker() is not None
        except LogDamageError:
            return True

    def check_creatable(self) -> None:
        """Refuse a folder that holds anything but a store."""
        # Asked in this order, because a rival may be creating the store at this moment.
        if not disk.is_vacant(self.root) and not self.exists():
            raise StoreError(
                f"{self.root} is not a sensebase store, and is not empty. "
                "Give a new or empty folder."
            )

    def check_writable(self) -> None:
        """A log that can only be read refuses here, before any work is done."""
        disk.refuse_if_remote(self.root)

    def create(self) -> None:
        with disk.writing(self.root):
            if not self.exists():
                self.check_creatable()
                disk.publish(self.root / MARKER, seal(Marker(uuid.uuid4().hex)._asdict()))
            marker = self.marker()
            if marker and not self.least_length(marker, self.listing()):
                self.publish(1, Change("create", previous=marker.id))

    def least_length(self, marker: Marker | None, listing: Listing) -> int:
        """Every store gets an entry before any data, so data without a log is known as damage."""
        has_data = (self.root / "data").exists()
        return max(marker.commits if marker else 0, int(has_data), *listing.entries)

    def read(self) -> State:
        """The latest committed state."""
        (state, stamp), marker = self._latest, self.marker()
        expected = marker.commits if marker else 0
        if stamp is None or stamp != self._stamp(marker, state.version):
            if self._pinned and state.last and self.digest(state.version) != state.last.digest:
                raise StoreError(f"The store at {self.root} was deleted or replaced meanwhile.")
            if marker is None:
                return State()
            listing = self.listing()
            self._refuse_conflicts(listing)
            state, expected = self._from_checkpoint(listing), self.least_length(marker, listing)
        state = self._advance(state, marker)
        if state.version < expected:
            # NFS remembers that a name was absent until the folder is listed.
            self.listing()
            state = self._advance(state, marker)
        if state.version < expected:
            raise _damage(f"The log entry {self.path(state.version + 1)} is missing.")
        self._latest = state, self._stamp(marker, state.version)
        return state

    def _stamp(self, marker: Marker | None, version: int) -> object:
        """It changes if the store, or the file of that commit, is replaced."""
        with suppress(OSError):
            status = self.path(version).stat()
            return (marker and marker.id, status.st_size, status.st_mtime_ns)
        return None

    def _refuse_conflicts(self, listing: Listing) -> None:
        for version, path in listing.conflicts:
            with suppress(OSError, ValueError):
                if load_change(path.read_bytes()).digest == self.digest(version):
                    continue
            raise _damage(
                f"{path} is a second version of a log entry: two copies of the store were written "
                "apart, and then mixed."
            )

    def _from_checkpoint(self, listing: Listing) -> State:
        for version in reversed(listing.checkpoints):
            # A checkpoint only saves time: the entries say the same.
            with suppress(OSError, ValueError):
                whole = load_change(self.path(version, checkpoint=True).read_bytes())
                last = load_change(self.path(version).read_bytes())
                if whole.previous == last.digest:
                    return State(version, last).edited(whole.put)
        return State()

    def _advance(self, state: State, marker: Marker | None) -> State:
        last, changes, lacks_entries = state.last, list[Change](), False
        while change := self.entry(version := state.version + len(changes) + 1):
            if problem := inconsistency(change, version, last, marker):
                raise _damage(f"The log entry {self.path(version)} {problem}.")
            if change.erased or change.operation == FORGET:
                lacks_entries = bool(change.erased)
            changes.append(last := change)
        if lacks_entries:
            raise _damage(f"The log entry {self.path(version)} is missing.")
        state = state.after(changes)
        if changes and not changes[-1].is_sealed and state.free_ids != state.next_ids:
            raise _damage(f"The log of {self.root} counts ids as free that are in use.")
        return state

    def commit(self, decide: Callable[[State], Change | None]) -> State:
        """Publish what `decide` makes of the latest state. It is asked again after a lost race."""
        self.check_writable()
        while change := decide(state := self.read()):
            self._check_not_swept(state, change)
            if state.last is None:
                self.create()
                continue
            command = recorded_command(current_call.get())
            change = replace(change, previous=state.last.digest, command=command)
            if published := self._publish_even_if_full(state.version + 1, change):
                after = state.after([published])
                is_due = after.version % CHECKPOINT_EVERY == 0 or change.operation == FORGET
                # The first checkpoint with a checksum protects the entries that have none.
                if is_due or not state.last.is_sealed:
                    self.write_checkpoint(after)
                if change.operation not in _FREES_SPACE:
                    self._keep_reserve(after)
                return after
        return state

    def _check_not_swept(self, state: State, change: Change) -> None:
        """Refuse to commit a file that a compaction has cleared, or has announced that it will."""
        swept = {path for sweep in state.of_kind(Sweep) for path in sweep.paths}
        for file in change.added_files:
            if file.path in swept or not (self.root / file.path).exists():
                raise StoreError(
                    f"{file.path} was cleared by `compact` before it could be committed. Run the "
                    f"same command again, and give compact a longer {option('grace')}."
                )

    def _publish_even_if_full(self, version: int, change: Change) -> Change | None:
        try:
            return self.publish(version, change)
        except disk.DiskFullError:
            if change.operation not in _FREES_SPACE or self.path(version).exists():
                raise
        disk.discard(self.root / RESERVE)
        return self.publish(version, change)

    def publish(self, version: int, change: Change) -> Change | None:
        """Returns the commit with its digest, or None if a rival has taken the number."""
        data = dump_change(change)
        with disk.writing(self.root):
            if not disk.publish(self.path(version), data):
                return None
        # The commit stands without these two.
        with suppress(OSError):
            disk.overwrite(self.path(version, BACKUP), data, flush=False)
        with suppress(OSError, StoreError):
            counted = 0
            while counted < version and (marker := self.marker()):
                counted = max(version, marker.commits)
                self.write_marker(Marker(marker.id, counted))
                # This may have overwritten a rival's higher count.
                while self.path(version + 1).exists():
                    version += 1
        return replace(change, digest=digest(data)[0], is_sealed=True)

    def write_checkpoint(self, state: State) -> None:
        previous = state.last.digest if state.last else None
        whole = dump_change(Change("checkpoint", [*state.entries.values()], previous=previous))
        with suppress(OSError):
            disk.overwrite(self.path(state.version, checkpoint=True), whole)
            for version in self.listing().checkpoints[:-2]:
                disk.discard(self.path(version, checkpoint=True))

    def _keep_reserve(self, state: State) -> None:
        """Hold enough space to commit a `drop` of everything when the disk is full."""
        path, needed = self.root / RESERVE, _RESERVE_BYTES_PER_ENTRY * len(state.entries)
        with suppress(OSError):
            if state.files and (not path.exists() or path.stat().st_size < needed):
                # Random, or a filesystem that compresses would hold no space for it.
                disk.overwrite(path, os.urandom(max(_RESERVE_BYTES, 2 * needed)), flush=False)

    def marker(self) -> Marker | None:
        path = self.root / MARKER
        # On Windows and NFS, a read can fail at the moment that the file is replaced.
        with suppress(StoreError):
            if marker := _load(path, _load_marker):
                return marker
        # Asked before the second read, since a rival may be creating the store.
        text = self.root.glob(f"data/sentences/*-{'[0-9a-f]' * 32}.parquet")
        has_parts = any(self.path(1, folder).exists() for folder in (LOG, BACKUP)) or any(text)
        if (marker := _load(path, _load_marker)) is None and has_parts:
            raise _damage(f"{path} is missing.")
        return marker

    def identity(self) -> str | None:
        marker = self.marker()
        return marker.id if marker else None

    def write_marker(self, marker: Marker) -> None:
        disk.overwrite(self.root / MARKER, seal(marker._asdict()))

    def path(self, version: int, folder: str = LOG, *, checkpoint: bool = False) -> Path:
        return self.root / f"{folder}/{version:012}{'.checkpoint' if checkpoint else ''}.json"

    def listing(self, folder: str = LOG) -> Listing:
        # There may be many thousands, and a Path for each costs more than all else here.
        files = os.listdir(self.root / folder) if (self.root / folder).is_dir() else ()  # noqa: PTH208
        names = [match for name in files if (match := _NAME.fullmatch(name))]
        return Listing(
            [int(m[1]) for m in names if not m[2] and not m[3]],
            sorted(int(m[1]) for m in names if m[2] and not m[3]),
            sorted((int(m[1]), self.root / folder / m[0]) for m in names if m[3] and not m[2]),
        )

    def entry(self, version: int) -> Change | None:
        return _load(self.path(version), load_change)

    def digest(self, version: int) -> str | None:
        change = self.entry(version)
        return change.digest if change else None


def _load(path: Path, parse: Callable[[bytes], T]) -> T | None:
    try:
        return parse(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise StoreError(f"Cannot read {path}: {error}") from error
    except (ValueError, KeyError) as error:
        name = path if path.name == MARKER else f"the log entry {path}"
        raise _damage(f"Cannot read {name} ({error}).") from error


def _load_marker(data: bytes) -> Marker:
    document = unseal(data)
    return Marker(str(document["id"]), document.get("commits", 0))


def inconsistency(
    change: Change, version: int, before: Change | None, marker: Marker | None
) -> str | None:
    """What shows that a readable entry cannot stand at this place in the log, if anything."""
    if change.previous and version == 1 and marker and change.previous != marker.id:
        return f"belongs to another store than {MARKER} does"
    if change.previous and before and before.operation != LOST and change.previous != before.digest:
        return "does not follow the one before it, which was changed or is another copy's"
    if old_stores.has_wrong_revision(change, version):
        return "gives its labels a revision that is not its own number"
    return None
