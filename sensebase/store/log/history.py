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
from sensebase.store.log.commits import LOST, Log
from sensebase.store.log.entries import FORGET, Change, DataFile, Default, Partition, Space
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
        if (change := log.entry(version)) is None or change.is_erased:
            raise StoreError(f"Cannot read commit {version}. Check the store: {call('verify')}")
        yield version, change
        if change.operation == FORGET:
            return


def state_at(log: Log, commit: int) -> State:
    """The store as it was at a commit, read from whichever files still hold the same rows."""
    changes = dict(commits_back(log))
    if isinstance(commit, bool) or not isinstance(commit, Integral) or commit not in changes:
        erased = "" if 1 in changes else f", since {call('compact', grace=0)} erased those before"
        span = f"goes from {min(changes)} to {max(changes)}{erased}" if changes else "is empty"
        raise InputError(f"There is no commit {commit!r}. The history {span}: {call('history')}")
    # What a lost commit did is known again only from the repair that made up for it.
    marks = [n for n in changes if n <= commit and changes[n].operation in (LOST, "repair")]
    if marks and changes[max(marks)].operation == LOST:
        raise InputError(f"Commit {max(marks)} was lost to damage, so {commit} cannot be read.")
    past = State(min(changes) - 1).after([changes[n] for n in range(min(changes), commit + 1)])
    later = [changes[n] for n in range(commit + 1, max(changes) + 1)]
    return replace(_with_surviving_files(log.root, past, later), version=int(commit))


def _with_surviving_files(root: Path, state: State, later: Sequence[Change]) -> State:
    """A deleted file may live on in one that `compact` merged, or in a copy made by `restore`."""
    if not deleted_files(root, state):
        return state
    for change in later:
        if change.operation == "compact" and all(map(state.holds, change.remove)):
            state = state.after([change])
        elif change.operation == "restore":
            copies = {file.sha256: file for file in change.put if isinstance(file, DataFile)}
            lost = [file for file in deleted_files(root, state) if file.sha256 in copies]
            put = [replace(file, path=copies[file.sha256].path) for file in lost]
            state = state.after([Change("restore", put, lost)])
    return state


def refuse_deleted_text(root: Path, state: State, files: Sequence[DataFile]) -> None:
    """Vectors can be computed again, but without any other file a state would answer wrongly."""
    for file in set(deleted_files(root, state)).intersection(files):
        if file.partition.space is None:
            raise StoreError(
                f"Commit {state.version} cannot be read, since {call('compact')} has deleted some "
                f"of its {file.partition.table}. Take a later one: {call('history')}"
            )


def deleted_files(root: Path, state: State) -> list[DataFile]:
    return [file for file in state.files if not (root / file.path).exists()]


class PastLog(Log):
    """A log that ends at an earlier commit, and cannot be written."""

    def __init__(self, root: Path, commit: int) -> None:
        super().__init__(root)
        state = state_at(Log(root), commit)
        refuse_deleted_text(root, state, state.files)
        spaces = {file.partition.space for file in deleted_files(root, state)} - {None}
        deleted = [file for file in state.files if file.partition.space in spaces]
        readable = state.after([Change("compact", remove=deleted, format=state.format)])
        self._state = replace(readable, version=state.version, deleted=deleted)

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
    groups: list[list[tuple[int, Change]]] = []
    for version, change in reversed(list(commits_back(log))):
        if groups and _is_same_command(groups[-1][-1][1], change):
            groups[-1].append((version, change))
        else:
            groups.append([(version, change)])
    rows = [
        {
            "commit": group[-1][0],
            "time": group[-1][1].time.astimezone().isoformat(" ", "seconds"),
            "command": group[-1][1].command or _main_operation([change for _, change in group]),
            "summary": summary,
        }
        for group in groups
        if (summary := _summary([change for _, change in group]))
    ]
    return Report(pa.Table.from_pylist(rows, COLUMNS))


def _is_same_command(earlier: Change, change: Change) -> bool:
    if earlier.operation in _PREPARING:
        return True
    if change.command is None:
        # Where commands were not recorded, only a run of like commits tells one.
        is_alike = earlier.operation in ("request", change.operation)
        return change.operation == "finish" or (is_alike and change.operation in _CONTINUING)
    return change.command == earlier.command and change.operation in _CONTINUING


def _main_operation(changes: Sequence[Change]) -> str:
    return next(c.operation for c in changes if c.operation not in (*_PREPARING, "request"))


def _summary(changes: Sequence[Change]) -> str:
    """What the commits say of themselves, and for the others the rows that came and went."""
    rows, parts = Counter[Partition](), [change.summary for change in changes if change.summary]
    for change in (c for c in changes if not c.summary and c.operation != "compact"):
        rows.update(net_rows(change))
        if change.operation == "default":
            defaults = (entry for entry in change.put if isinstance(entry, Default))
            parts += (f"default: {Space(entry.model, entry.layer)}" for entry in defaults)
    parts += described_rows(rows)
    if not parts and changes[-1].operation in ("annotate", "drop", "repair"):
        return "changed meta" if changes[-1].operation == "annotate" else "changed no rows"
    return "; ".join(parts)


def net_rows(change: Change) -> Counter[Partition]:
    rows = Counter[Partition]()
    for sign, entries in ((1, change.put), (-1, change.remove)):
        for file in (entry for entry in entries if isinstance(entry, DataFile)):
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
