"""The log as its user sees it: what each command changed, and the store as it was at a commit."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path

import pyarrow as pa

from sensebase.errors import InputError, StoreError
from sensebase.messages import abridged, call, option
from sensebase.schema.layers import format_layers
from sensebase.schema.report import Report, columns
from sensebase.store.log import old_stores
from sensebase.store.log.commits import Log
from sensebase.store.log.entries import FORGET, LOST, Change, DataFile, Model, Partition, Request
from sensebase.store.log.state import State

COLUMNS = columns("commit: int64, time command summary: string")

# One command may make many commits, and is one row of the history. These lead up to the commit
# that does its work, and those go on with it.
_PREPARING = ("create", "reserve")
_CONTINUING = ("request", "embed", "finish", "compact", "sweep", "swept")


def undo_advice(commit: int, *, labels: str | None = None) -> str:
    return f"To undo: {call('restore', commit=commit - 1, labels=labels)}"


def commits_back(log: Log) -> Iterator[tuple[int, Change]]:
    """The commits with their numbers, from the latest to the oldest that has not been erased."""
    for version in range(log.read().version, 0, -1):
        if (change := log.entry(version)) is None or change.erased:
            raise StoreError(f"Cannot read commit {version}. Check the store: {call('verify')}")
        yield version, change
        if change.operation == FORGET:
            return


def commits(log: Log) -> dict[int, Change]:
    """The same, oldest first."""
    return dict(reversed(list(commits_back(log))))


def state_at(log: Log, commit: int) -> State:
    """The store as it was at a commit, read from whichever files still hold the same rows."""
    changes = commits(log)
    if isinstance(commit, bool) or not isinstance(commit, Integral) or commit not in changes:
        erased = "" if 1 in changes else f", since {call('compact', grace=0)} erased those before"
        span = f"goes from {min(changes)} to {max(changes)}{erased}" if changes else "is empty"
        raise InputError(f"There is no commit {commit!r}. The history {span}: {call('history')}")
    # What a lost commit did is known again only from the repair that made up for it.
    marks = [n for n in changes if n <= commit and changes[n].operation in (LOST, "repair")]
    if marks and changes[marks[-1]].operation == LOST:
        raise InputError(f"Commit {marks[-1]} was lost to damage, so {commit} cannot be read.")
    past = State(min(changes) - 1).after([changes[n] for n in changes if n <= commit])
    if deleted_files(log.root, past):
        # They may live on in files that `compact` merged.
        for later in (changes[n] for n in changes if n > commit):
            if later.operation == "compact" and all(map(past.holds, later.remove)):
                past = past.edited(later.put, later.remove)
    return past


def deleted_files(root: Path, state: State) -> list[DataFile]:
    return [file for file in state.files if not (root / file.path).exists()]


def refuse_deleted_text(root: Path, state: State, files: Sequence[DataFile]) -> None:
    """Vectors can be computed again, but without any other file a state would answer wrongly."""
    for file in files:
        if file.partition.space is None and not (root / file.path).exists():
            raise StoreError(
                f"Commit {state.version} cannot be read, since {call('compact')} has deleted some "
                f"of its {file.partition.table}. Take a later one: {call('history')}"
            )


class PastLog(Log):
    """A log that ends at an earlier commit, and cannot be written."""

    def __init__(self, root: Path, commit: int) -> None:
        super().__init__(root)
        state = state_at(Log(root), commit)
        refuse_deleted_text(root, state, state.files)
        spaces = {file.partition.space for file in deleted_files(root, state)}
        deleted = [file for file in state.files if file.partition.space in spaces]
        self._state = replace(state.edited(remove=deleted), deleted=deleted)

    def read(self) -> State:
        return self._state

    def check_writable(self) -> None:
        raise InputError(
            f"The store was opened at commit {self._state.version}, and the past cannot be "
            f"changed. Leave out {option('at')}, or bring that state back: "
            f"{call('restore', commit=self._state.version)}"
        )


def history(log: Log) -> Report:
    """A row for each command that changed something, under the number of its last commit."""
    rows, group, changes = [], [], commits(log)
    for version, change in changes.items():
        group.append(change)
        if version + 1 in changes and _is_same_command(change, changes[version + 1]):
            continue
        if summary := _summary(group):
            time = change.time.astimezone().isoformat(" ", "seconds")
            command = change.command or _main_operation(group)
            rows.append({"commit": version, "time": time, "command": command, "summary": summary})
        group.clear()
    return Report(pa.Table.from_pylist(rows, COLUMNS))


def _is_same_command(earlier: Change, change: Change) -> bool:
    is_alike = change.command == earlier.command
    if change.command is None:
        is_alike = old_stores.continues_command(earlier, change)
    return earlier.operation in _PREPARING or (is_alike and change.operation in _CONTINUING)


def _main_operation(changes: Sequence[Change]) -> str:
    return next(c.operation for c in changes if c.operation not in (*_PREPARING, "request"))


def _summary(changes: Sequence[Change]) -> str:
    """What the commits say of themselves, and for the others the rows that came and went."""
    rows, parts = Counter[Partition](), [change.summary for change in changes if change.summary]
    for change in changes:
        if not change.summary and change.operation != "compact":
            rows.update(net_rows(change))
    if summary := "; ".join([*parts, *described_rows(rows)]):
        return summary
    if changes[-1].operation == "drop":
        return _dropped_without_rows(changes[-1])
    return "added no rows" if changes[-1].operation in ("annotate", "default", "repair") else ""


def _dropped_without_rows(drop: Change) -> str:
    models = [entry.name for entry in drop.remove if isinstance(entry, Model)]
    unfinished = sorted({entry.model for entry in drop.remove if isinstance(entry, Request)})
    parts = [f"dropped the model {name}" for name in models]
    parts += [f"gave up the unfinished embedding with {name}" for name in unfinished]
    return "; ".join(parts) or "removed no rows"


def net_rows(change: Change) -> Counter[Partition]:
    rows = Counter[Partition]()
    for sign, files in ((1, change.added_files), (-1, change.removed_files)):
        for file in files:
            rows[file.partition] += sign * file.rows
    return rows


def described_rows(rows: Mapping[Partition, int]) -> list[str]:
    """As in "+120 sentences of news" and "-2,400 vectors of bert, layers 9-12"."""
    totals, layers = Counter[str](), dict[str, set[int]]()
    for part, count in rows.items():
        if count and part.table in ("sentences", "senses", "labels"):
            totals[f"{part.table} of {part.name or part.corpus}"] += count
        elif count and part.layer is not None:
            what = f"{'vectors' if part.space else 'sense spaces'} of {part.model}"
            totals[what] += count
            layers.setdefault(what, set()).add(part.layer)
    parts = [
        f"{count:+,} {what}" + (f", layers {format_layers(layers[what])}" if what in layers else "")
        for what, count in totals.items()
    ]
    return parts if len(parts) <= 6 else [abridged(parts, 6)]
