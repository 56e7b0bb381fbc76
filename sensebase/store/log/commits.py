"""The commit protocol. A store is whatever its numbered log entries say, in order.

A writer makes its files durable, then publishes entry N + 1 if that name is still free. If a
rival took it, the writer looks at the new state and decides again. Readers take no lock.
"""

from __future__ import annotations

import copy
import json
import os
import re
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from sensebase.errors import StoreError
from sensebase.messages import option
from sensebase.schema.tables import FORMAT_VERSION
from sensebase.store.files import disk
from sensebase.store.log.entries import Change, DataFile, check_format, dump_change, load_change
from sensebase.store.log.state import State

MARKER = "sensebase.json"
CHECKPOINT_EVERY = 100

_NAME = re.compile(r"(\d{12})(\.checkpoint)?\.json")


class Log:
    """The log of the store at `root`. A store that does not exist yet reads as empty."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._folder = root / "log"
        self._cached: tuple[object, State] | None = None
        self._pinned = False

    def pinned(self) -> Log:
        """A log that fails if the store is deleted or replaced, for use by a long write.

        In the new store, the ids that the write has read would belong to other words.
        """
        self.read()
        log = copy.copy(self)
        log._pinned = True
        return log

    def exists(self) -> bool:
        return self.identity() is not None

    def check_creatable(self) -> None:
        """Refuse a folder that holds anything but a store."""
        occupied = self.root.exists() and (
            not self.root.is_dir()
            or any(not path.name.startswith(disk.TEMPORARY_PREFIX) for path in self.root.iterdir())
        )
        # Asked last, because a rival may be creating the store at this moment.
        if occupied and not self.exists():
            raise StoreError(
                f"{self.root} is not a sensebase store, and is not empty. "
                "Give a new or empty folder."
            )

    def create(self) -> None:
        with disk.writing(self.root):
            if not self.exists():
                self.check_creatable()
                marker = json.dumps({"format": FORMAT_VERSION, "id": uuid.uuid4().hex})
                disk.publish(self.root / MARKER, f"{marker}\n".encode())
            # Every store gets an entry before any data, so data without a log is known as damage.
            if not self._has_data() and not self._path(1).exists():
                disk.publish(self._path(1), dump_change(Change("create")))

    def read(self) -> State:
        """The latest committed state."""
        seal, state = self._cached or (None, State())
        listed = 0
        is_cached = state.version and seal == self._seal(state.version)
        if not is_cached:
            if self._pinned and state.version:
                raise StoreError(f"The store at {self.root} was deleted or replaced meanwhile.")
            has_data = self.exists() and self._has_data()
            entries, checkpoints = self._list()
            listed = max(entries, default=int(has_data))
            state = self._from_checkpoint(checkpoints)
        changes: list[Change] = []
        while change := self.entry(state.version + len(changes) + 1):
            changes.append(change)
        if is_cached and not changes:
            return state
        state = state.after(changes)
        if state.version < listed:
            raise StoreError(
                f"The log entry {self._path(state.version + 1)} is missing. "
                "Restore it from a copy of the store."
            )
        self._cached = (self._seal(state.version), state)
        return state

    def commit(self, decide: Callable[[State], Change | None]) -> State:
        """Publish what `decide` makes of the latest state. It is asked again after a lost race."""
        while True:
            state = self.read()
            change = decide(state)
            if change is None:
                return state
            self._check_not_swept(state, change)
            self.create()
            with disk.writing(self.root):
                won = disk.publish(self._path(state.version + 1), dump_change(change))
            if won:
                state = state.after([change])
                if state.version % CHECKPOINT_EVERY == 0:
                    self._write_checkpoint(state)
                return state

    def _check_not_swept(self, state: State, change: Change) -> None:
        """Refuse to commit a file that a compaction has deleted, or has announced that it will."""
        swept = {path for sweep in state.sweeps for path in sweep.paths}
        for file in (entry for entry in change.put if isinstance(entry, DataFile)):
            if file.path in swept or not (self.root / file.path).exists():
                raise StoreError(
                    f"{file.path} was cleared by `compact` before it could be committed. Run the "
                    f"same command again, and give compact a longer {option('grace')}."
                )

    def identity(self) -> str | None:
        """Tells this store from one made later in the same folder."""
        path = self.root / MARKER
        try:
            marker = json.loads(path.read_bytes())
            check_format(marker["format"])
            return str(marker["id"])
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise StoreError(f"Cannot read {path}: {error}") from error

    def _seal(self, version: int) -> object:
        """Changes if the log up to this version is no longer the one that was read."""
        try:
            status = self._path(version).stat()
        except OSError:
            return None
        return (self.identity(), status.st_size, status.st_mtime_ns)

    def _has_data(self) -> bool:
        return (self.root / "data").exists()

    def _path(self, version: int, *, checkpoint: bool = False) -> Path:
        return self._folder / f"{version:012}{'.checkpoint' if checkpoint else ''}.json"

    def _list(self) -> tuple[list[int], list[int]]:
        # There may be many thousands, and a Path for each costs more than all else here.
        found = os.listdir(self._folder) if self._folder.is_dir() else ()  # noqa: PTH208
        names = [match for name in found if (match := _NAME.fullmatch(name))]
        return [int(m[1]) for m in names if not m[2]], sorted(int(m[1]) for m in names if m[2])

    def entry(self, version: int) -> Change | None:
        path = self._path(version)
        try:
            return load_change(path.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, ValueError) as error:
            raise StoreError(
                f"Cannot read the log entry {path} ({error}). Restore it from a copy of the store."
            ) from error

    def _from_checkpoint(self, versions: list[int]) -> State:
        for version in reversed(versions):
            # A checkpoint only saves time: the entries say the same.
            with suppress(OSError, ValueError):
                whole = load_change(self._path(version, checkpoint=True).read_bytes())
                return State(version, State().after([whole]).entries)
        return State()

    def _write_checkpoint(self, state: State) -> None:
        with suppress(OSError):
            disk.publish(self._path(state.version, checkpoint=True), dump_change(state.as_change()))
            for version in self._list()[1][:-2]:
                disk.discard(self._path(version, checkpoint=True))
