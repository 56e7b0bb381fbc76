"""All of a log at once, damaged or not: its one line of commits, and what is wrong with it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from sensebase.errors import StoreError
from sensebase.store.log import old_stores
from sensebase.store.log.commits import BACKUP, LOG, MARKER, Log, LogDamageError, inconsistency
from sensebase.store.log.entries import FORGET, LOST, Change, DataFile
from sensebase.store.log.serialization import load_change
from sensebase.store.log.state import State

# These take files out as damaged or missing, and not for good: the files may yet turn up.
SETTING_ASIDE = ("set_aside", "repair")


class Stray(NamedTuple):
    """A readable commit that is not in the line."""

    version: int
    path: Path
    change: Change


class LogSurvey:
    """Reads every entry, from its backup where the log's own is missing or damaged.

    Attributes:
        line: the commit of each version, from 1. An empty one stands where there is none.
        origins: the file that each version's commit was read from.
        lost: the versions whose commit could not be found.
        unknown_versions: those of them that no checkpoint sums up.
        faults: what is wrong with each file of the log that is not as it should be.
    """

    def __init__(self, log: Log) -> None:
        self.log, self.root = log, log.root
        self.line: list[Change] = []
        self.origins: dict[int, Path] = {}
        self.lost: list[int] = []
        self.strays: list[Stray] = []
        self.faults: dict[Path, str] = {}
        try:
            self.marker = log.marker()
        except LogDamageError:
            self.marker, path = None, log.root / MARKER
            self.faults[path] = "is damaged" if path.exists() else "is missing"

        listing, backups = log.listing(), log.listing(BACKUP)
        conflicts = [*listing.conflicts, *backups.conflicts]
        named = [*listing.checkpoints, *backups.entries, *(version for version, _ in conflicts)]
        copies = [
            self._copies(version, [path for number, path in conflicts if number == version])
            for version in range(1, max([log.least_length(self.marker, listing), *named]) + 1)
        ]
        entries = {path: change for these in copies for path, change in these.items()}
        for version, these in enumerate(copies, 1):
            self._add(these, following=entries.get(log.path(version + 1)))
        self._doubt_the_erased()

        start = self._trusted_checkpoint(listing.checkpoints)
        self.state = start.after(self.line[start.version :])
        self.unknown_versions = [version for version in self.lost if version > start.version]
        if self.state.free_ids != self.state.next_ids and not self.unknown_versions:
            self.faults[log.root / LOG] = "counts ids as free that are in use"
        self.faults = dict(sorted(self.faults.items()))

    def _copies(self, version: int, conflicts: Sequence[Path]) -> dict[Path, Change]:
        # A backup is only written after its commit, and format 1 may have none.
        paths = [self.log.path(version), self.log.path(version, BACKUP), *conflicts]
        if not paths[0].exists():
            self.faults[paths[0]] = "is missing"
        return {path: change for path in paths if (change := self._load(path))}

    def _load(self, path: Path) -> Change | None:
        try:
            return load_change(data := path.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            pass
        except OSError as error:
            raise StoreError(f"Cannot read {path}: {error}") from error
        except ValueError as error:
            self.faults[path] = f"is damaged: {error}" if data else "is empty"
        return None

    def _add(self, copies: Mapping[Path, Change], following: Change | None) -> None:
        """Go on with the first of a version's copies that follows from the line so far."""
        version, before = len(self.line) + 1, self.line[-1] if self.line else None
        strayed = {stray.change.digest for stray in self.strays}
        chosen = None
        for path, change in copies.items():
            problem = inconsistency(change, version, before, self.marker)
            if not problem and old_stores.was_changed(change, copies.values(), following):
                problem = "has changed since it was written"
            if problem or change.previous in strayed or change.digest != (chosen or change).digest:
                self.faults[path] = problem or "is a commit of another copy of the store"
                if change.is_sealed or not problem:
                    self.strays.append(Stray(version, path, change))
            elif chosen is None or (chosen.erased and not change.erased):
                chosen, self.origins[version] = change, path
        self.line.append(chosen or Change(LOST))
        # Another copy's history may simply be the longer one.
        if chosen is None and not any(change.previous in strayed for change in copies.values()):
            self.lost.append(version)

    def _doubt_the_erased(self) -> None:
        """A commit may be empty only if a later one of this line holds the whole state."""
        problem = "was erased, and what took its place is missing"
        for version in range(len(self.line), 0, -1):
            change, path = self.line[version - 1], self.log.path(version)
            if change.erased:
                self.faults |= dict.fromkeys((path, self.log.path(version, BACKUP)), problem)
                self.line[version - 1] = Change(LOST)
                self.lost = sorted([*self.lost, version])
                del self.origins[version]
            elif change.operation == FORGET:
                return
            elif self.origins.get(version, path) != path:
                self.faults.setdefault(path, problem)

    def _trusted_checkpoint(self, versions: Sequence[int]) -> State:
        """The latest that can be trusted. Each faulty one is added to `faults`."""
        trusted = State()
        for version in versions:
            path, last = self.log.path(version, checkpoint=True), self.line[version - 1]
            if (whole := self._load(path)) is None:
                continue
            state = State(version, last).edited(whole.put)
            is_ours = version in self.lost or whole.previous in (None, last.digest)
            fills_a_gap = any(lost <= version for lost in self.lost)
            agrees = is_ours and (fills_a_gap or State().after(self.line[:version]).is_same(state))
            if not agrees:
                self.faults[path] = "disagrees with the entries"
            # If its checksum is right, an entry without one must have changed.
            if agrees or (is_ours and whole.is_sealed):
                trusted = state
        return trusted

    def removals(self) -> dict[DataFile, Change]:
        """Each file that was dropped or rewritten, and the last commit that did so."""
        changes = (change for change in self.line if change.operation not in SETTING_ASIDE)
        return {f: c for c in changes for f in c.removed_files if not self.state.holds(f)}

    def unknown_files(self) -> list[Path]:
        """The Parquet files in `data` that are not live, and were not dropped or rewritten."""
        named = (*self.state.files, *self.removals())
        return sorted(data_paths(self.root) - {self.root / file.path for file in named})

    @property
    def is_counted(self) -> bool:
        return bool(self.marker and self.marker.commits)

    def may_lack_its_end(self) -> bool:
        """Without a count of the commits, unknown files are the only sign of missing ones."""
        return not self.is_counted and bool(self.unknown_files())

    def branches(self) -> list[list[Stray]]:
        """Each other copy's line of commits, from where it leaves this one."""
        by_last: dict[str | None, list[Stray]] = {}
        for stray in self.strays:
            version, _, change = stray
            # Commits of format 1 may not name the one before, so they go by number.
            by_number = (last for last, line in by_last.items() if line[-1].version == version - 1)
            if change.digest not in by_last:
                earlier = by_last.pop(change.previous or next(by_number, None), [])
                by_last[change.digest] = [*earlier, stray]
        return list(by_last.values())


def data_paths(root: Path) -> set[Path]:
    """Names that begin with a dot are those of macOS's metadata, and of copies in progress."""
    return set(root.glob("data/*/[!.]*.parquet"))
