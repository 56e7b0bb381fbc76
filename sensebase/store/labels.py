"""Saving labels, and taking a saving back.

A label with a score is a machine's guess, and one without is a person's. A set's files are read
in the order of their revisions: a token's latest row counts, and a null label retracts.
"""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sensebase.errors import QueryError, StoreError
from sensebase.messages import option
from sensebase.schema.arrays import Ids
from sensebase.schema.quoting import checked_name
from sensebase.schema.tables import LABELS
from sensebase.store.files import disk
from sensebase.store.files.parquet import read_file, write_file
from sensebase.store.log.commits import Log
from sensebase.store.log.entries import Change, DataFile, Partition, within
from sensebase.store.log.history import commits_back, state_at, undo_advice
from sensebase.store.log.state import State


class Label(NamedTuple):
    name: str | None = None
    score: float | None = None

    @property
    def is_guess(self) -> bool:
        return self.name is not None and self.score is not None

    @property
    def is_persons(self) -> bool:
        return self.name is not None and self.score is None


NO_LABEL = Label()
# What a person writes to take a label off.
RETRACTION = "(retract)"
# By token id.
Labels = Mapping[int, Label]


class Saved(NamedTuple):
    """What saving did. `commit` is None if no label was different.

    Attributes:
        counts: the tokens whose label was added, changed, unchanged and retracted.
        protected: how many of the unchanged keep a person's label that a guess differs from.
    """

    counts: Mapping[str, int]
    protected: int
    commit: int | None
    notes: list[str]


def read_labels(root: Path, files: Iterable[DataFile], ids: Ids | None = None) -> dict[int, Label]:
    """The latest row of each token, or each of `ids`, in one set's files. Retractions are kept."""
    labels: dict[int, Label] = {}
    for file in sorted(files, key=lambda file: file.revision):
        rows = read_file(root, file, ["token_id", "label", "score"])
        if ids is not None:
            rows = rows.filter(np.isin(rows["token_id"].to_numpy(), ids))
        token_ids, names, scores = rows.to_pydict().values()
        labels.update(zip(token_ids, map(Label, names, scores), strict=True))
    return labels


def write_labels(root: Path, state: State, label_set: str, labels: Labels) -> list[DataFile]:
    """Files for the commit that follows `state`. Labels on text that it lacks are left out."""
    ids, files = np.array(sorted(labels), np.int64), []
    for corpus in state.corpora:
        if inside := ids[within(ids, state.id_ranges(corpus, "token_id"))].tolist():
            names, scores = zip(*(labels[token] for token in inside), strict=True)
            rows = pa.table([inside, [label_set] * len(inside), names, scores], schema=LABELS)
            partition = Partition("labels", corpus, name=label_set)
            files.append(write_file(root, partition, rows, state.version + 1))
    return files


def save_guesses(
    log: Log,
    label_set: str,
    token_ids: Iterable[int],
    names: Iterable[str | None],
    scores: Iterable[float | None],
    *,
    replace: bool = False,
) -> list[str]:
    """Save an analysis's answers, and return notes. No answer retracts an earlier guess."""
    # An answer without a score would pass for a person's.
    guesses = {
        int(token): Label(name, 0.0 if score is None or np.isnan(score) else score)
        for token, name, score in zip(token_ids, names, scores, strict=True)
    }
    saved = save_labels(log, label_set, guesses, replace=replace)
    answered = sum(guess.name is not None for guess in guesses.values())
    unsaved = min(saved.protected, answered)
    return [f"Saved {answered - unsaved:,} labels in the label set {label_set}.", *saved.notes]


def save_labels(
    log: Log,
    label_set: str,
    labels: Labels,
    *,
    replace: bool = False,
    doubtful: Container[int] = (),
    seen: State | None = None,
    summary: str | None = None,
    undoes: int | None = None,
    repeat: bool = False,
) -> Saved:
    """Commit the labels that differ from the stored ones. A name of None retracts.

    Args:
        replace: lets a guess take the place of a person's label.
        doubtful: the tokens whose new label may be a guess, though it has no score.
        seen: the state that the labels follow from. They are refused if the set has changed since.
        summary: what the history says of the commit, in place of its counts.
        repeat: also writes the labels that do not differ.
    """
    checked_name("label set", label_set)
    ids, files, outcomes = np.fromiter(labels, np.int64), list[DataFile](), Counter[str]()

    def decide(state: State) -> Change | None:
        if len(unknown := ids[~within(ids, state.token_ranges)]):
            raise QueryError(f"The store has no token {unknown[0]}, so nothing was saved.")
        if seen is not None and seen.label_files(label_set) != state.label_files(label_set):
            raise StoreError(
                f"The label set {label_set} was changed meanwhile, so nothing was saved. Try again."
            )
        # After a lost race, the labels are compared again with what the rival left.
        for file in files:
            disk.discard(log.root / file.path)
        outcomes.clear()
        stored, changes = read_labels(log.root, state.label_files(label_set), ids), {}
        for token, given in labels.items():
            old, new = stored.get(token, NO_LABEL), NO_LABEL if given.name is None else given
            may_be_guess = given.score is not None or token in doubtful
            if old.is_persons and may_be_guess and not replace:
                outcomes["unchanged" if old.name == new.name else "protected"] += 1
            elif old == new and not repeat:
                outcomes["unchanged"] += 1
            else:
                changes[token] = new
                kind = "added" if old.name is None else "changed" if new.name else "retracted"
                outcomes[kind] += 1
        files[:] = write_labels(log.root, state, label_set, changes)
        kinds = (kind for kind in ("added", "changed", "retracted") if outcomes[kind])
        counted = f"labels of {label_set}: {', '.join(f'{outcomes[k]:,} {k}' for k in kinds)}"
        if not files and undoes is None:
            return None
        return Change("label", files.copy(), summary=summary or counted, undoes=undoes)

    commit, protected, notes = log.commit(decide).version, outcomes["protected"], []
    if protected:
        notes.append(
            f"Labels that a person gave, and that stay though the guesses differ: {protected:,}. "
            f"{option('replace', True)} replaces them."
        )
    if lost := outcomes["changed"] + outcomes["retracted"]:
        notes.append(f"Earlier labels replaced: {lost:,}. {undo_advice(commit, labels=label_set)}")
    outcomes["unchanged"] += protected
    counts = {kind: outcomes[kind] for kind in ("added", "changed", "unchanged", "retracted")}
    return Saved(counts, protected, commit if files else None, notes)


class LabelStep(NamedTuple):
    """A commit that saved labels, and the labels that it wrote."""

    commit: int
    command: str | None
    summary: str
    labels: Labels


def undoable_steps(log: Log, label_set: str) -> Iterator[LabelStep]:
    """The savings in a set that have not been undone, the latest first."""
    undone = set()
    for version, change in commits_back(log):
        files = [file for file in change.added_files if file.partition.name == label_set]
        if change.undoes is not None:
            undone.add(change.undoes)
        elif change.operation == "label" and files and version not in undone:
            # A `compact` of an older release may have deleted them.
            if not all((log.root / file.path).exists() for file in files):
                return
            summary = change.summary or f"saved labels in {label_set}"
            yield LabelStep(version, change.command, summary, read_labels(log.root, files))


def undo_step(log: Log, label_set: str, step: LabelStep) -> int:
    """Put back the labels that a step replaced, and count those left for having changed since."""
    state, ids = log.read(), np.fromiter(step.labels, np.int64)
    before = read_labels(log.root, state_at(log, step.commit - 1).label_files(label_set), ids)
    now = read_labels(log.root, state.label_files(label_set), ids)
    restored = {
        token: before.get(token, NO_LABEL)
        for token, label in step.labels.items()
        if now.get(token) == label
    }
    summary = f"undid commit {step.commit}: {step.summary}"
    save_labels(
        log, label_set, restored, replace=True, seen=state, summary=summary, undoes=step.commit
    )
    return len(ids) - len(restored)
