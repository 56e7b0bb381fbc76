"""All of a log at once, damaged or not: its one line of commits, and what is wrong with it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from sensebase.errors import StoreError
from sensebase.store.log import old_stores
from sensebase.store.log.commits import (
    BACKUP,
    LOG,
    LOST,
    MARKER,
    Log,
    LogDamageError,
    Marker,
    inconsistency,
)
from sensebase.store.log.entries import FORGET, Change, DataFile, load_change
from sensebase.store.log.state import State

MISSING = "is missing"
DISAGREES = "disagrees with the entries"


class LogSurvey:
    """Reads every entry, from its backup where the log's own is missing or damaged.

    Attributes:
        line: the commit of each version, from 1, or None where there is none.
        origins: the file that each of those was read from.
        lost: the versions whose commit could not be found.
        strays: readable commits that are not in the line, with their versions and files.
        faults: what is wrong with each file of the log that is not as it should be.
    """

    def __init__(self, log: Log) -> None:
        self.log = log
        self.faults: dict[Path, str] = {}
        self.marker: Marker | None = None
        try:
            self.marker = log.marker()
        except LogDamageError:
            path = log.root / MARKER
            self.faults[path] = "is damaged" if path.exists() else MISSING
        self.line: list[Change | None] = []
        self.origins: dict[int, Path] = {}
        self.lost: list[int] = []
        self.strays: list[tuple[int, Path, Change]] = []

        has_data = (log.root / "data").exists()
        backups, listing = log.listing(BACKUP), log.listing()
        self._checkpoints = listing.checkpoints
        conflicts = defaultdict(list)
        for version, path in (*listing.conflicts, *backups.conflicts):
            conflicts[version].append(path)
        counted = (self.marker and self.marker.commits) or 0
        known = (*listing.entries, *listing.checkpoints, *backups.entries, *conflicts)
        for version in range(1, max(counted, has_data, *known) + 1):
            self._add(version, conflicts[version])
        self._doubt_the_erased()

    def _add(self, version: int, conflicts: Sequence[Path]) -> None:
        entry, backup = self.log.path(version), self.log.path(version, BACKUP)
        copies = {
            path: change for path in (entry, backup, *conflicts) if (change := self._load(path))
        }
        # A backup is only written after its commit, and format 1 may have none.
        if self.faults.get(backup) == MISSING:
            del self.faults[backup]
        self._doubt_the_last(copies.get(entry))
        before = self.line[-1] if self.line else None
        strayed = {change.digest for _, _, change in self.strays}
        chosen = None
        for path, change in copies.items():
            problem = inconsistency(change, version, before, self.marker)
            if chosen and change.digest == chosen.digest:
                if chosen.is_erased and not change.is_erased:
                    chosen, self.origins[version] = change, path
                continue
            if chosen or problem or change.previous in strayed:
                self.faults[path] = problem or "is a commit of another copy of the store"
                if change.is_sealed or not problem:
                    self.strays.append((version, path, change))
            else:
                chosen, self.origins[version] = change, path
        self.line.append(chosen)
        if chosen is None and not any(change.previous in strayed for change in copies.values()):
            self.lost.append(version)

    def _doubt_the_last(self, following: Change | None) -> None:
        last, version = self.line[-1] if self.line else None, len(self.line)
        strayed = {change.digest for _, _, change in self.strays}
        if last and following and old_stores.was_changed(last, following, strayed):
            self.faults[self.origins.pop(version)] = "has changed since it was written"
            self.line[-1] = None
            self.lost.append(version)

    def _doubt_the_erased(self) -> None:
        """A commit may be empty only if a later one of this line holds the whole state."""
        problem = "was erased, and what took its place is missing"
        for version in range(len(self.line), 0, -1):
            change, path = self.line[version - 1], self.log.path(version)
            if change and change.operation == FORGET and not change.is_erased:
                return
            if change and change.is_erased:
                self.faults |= dict.fromkeys((path, self.log.path(version, BACKUP)), problem)
                self.line[version - 1] = None
                self.lost.insert(0, version)
                del self.origins[version]
            elif change and self.origins[version] != path:
                self.faults.setdefault(path, problem)

    def _load(self, path: Path) -> Change | None:
        try:
            data = path.read_bytes()
            return load_change(data)
        except (FileNotFoundError, NotADirectoryError):
            self.faults[path] = MISSING
        except OSError as error:
            raise StoreError(f"Cannot read {path}: {error}") from error
        except ValueError as error:
            self.faults[path] = f"is damaged: {error}" if data else "is empty"
        return None

    @property
    def changes(self) -> list[Change]:
        """The line, with an empty commit wherever it has none."""
        return [change or Change(LOST) for change in self.line]

    @cached_property
    def checkpoint(self) -> State | None:
        """The latest that can be trusted. Each faulty one is added to `faults`."""
        best = None
        for version in self._checkpoints:
            path, last = self.log.path(version, checkpoint=True), self.line[version - 1]
            if (whole := self._load(path)) is None:
                # A writer deletes old checkpoints.
                if self.faults[path] == MISSING:
                    del self.faults[path]
                continue
            state = State(version - 1).after([whole])
            fills_a_gap = any(lost <= version for lost in self.lost)
            is_ours = whole.previous in (None, last.digest) if last else version in self.lost
            if is_ours and (fills_a_gap or State().after(self.changes[:version]).is_same(state)):
                best = state
                continue
            self.faults[path] = DISAGREES
            # Its checksum is right, so an entry without one must have changed.
            if is_ours and whole.is_sealed:
                best = state
        return best

    @cached_property
    def state(self) -> State:
        start = self.checkpoint or State()
        return start.after(self.changes[start.version :])

    @property
    def unknown_versions(self) -> list[int]:
        """The lost commits that no checkpoint sums up."""
        known = self.checkpoint.version if self.checkpoint else 0
        return [version for version in self.lost if version > known]

    def problems(self) -> dict[Path, str]:
        reuses_ids = self.state.reuses_ids and not self.unknown_versions
        extra = {self.log.root / LOG: "counts ids as free that are in use"} if reuses_ids else {}
        return dict(sorted((self.faults | extra).items()))

    def removals(self) -> Iterator[tuple[DataFile, Change]]:
        """Each file that was dropped or rewritten, and the commit that did so, oldest first.

        Files that were taken out as damaged or missing are not among them, in case they turn up.
        """
        for change in (c for c in self.changes if c.operation not in ("set_aside", "repair")):
            for entry in change.remove:
                if isinstance(entry, DataFile) and not self.state.holds(entry):
                    yield entry, change

    def unknown_files(self) -> list[Path]:
        """The Parquet files in `data` that are not live, and were not dropped or rewritten."""
        named = {file.path for file in self.state.files} | {f.path for f, _ in self.removals()}
        return [
            path
            for path in data_paths(self.log.root)
            if path.relative_to(self.log.root).as_posix() not in named
        ]

    def may_lack_its_end(self) -> bool:
        return bool(self.marker and old_stores.lacks_count(self.marker) and self.unknown_files())

    def branches(self) -> Iterator[tuple[list[Path], State | None, int]]:
        """The files of each other line of commits, its last state, and the version that it left.

        The state is None if the line's beginning is missing.
        """
        lines: dict[str | None, tuple[int, int, list[Change], list[Path]]] = {}
        seen: dict[str | None, list[Path]] = {}
        for version, path, change in self.strays:
            if change.digest in seen:
                seen[change.digest].append(path)
                continue
            # Commits of format 1 may not name the one before, so they go by number.
            by_number = next((key for key, line in lines.items() if line[1] == version - 1), None)
            fork, _, changes, paths = lines.pop(
                change.previous or by_number, (version - 1, 0, [], [])
            )
            paths.append(path)
            lines[change.digest] = (fork, version, [*changes, change], paths)
            seen[change.digest] = paths
        for fork, _, changes, paths in lines.values():
            shared = self.line[:fork]
            parent = shared[-1] if shared else None
            is_whole = parent and all(shared) and changes[0].previous in (None, parent.digest)
            yield paths, State().after([*self.changes[:fork], *changes]) if is_whole else None, fork


def data_paths(root: Path) -> list[Path]:
    """Names that begin with a dot are those of macOS's metadata, and of copies in progress."""
    return sorted(root.glob("data/*/[!.]*.parquet"))
