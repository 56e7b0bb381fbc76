"""Bringing back an earlier state, or one label set of it, as a new commit."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sensebase.messages import call
from sensebase.schema.report import Report
from sensebase.store.files.parquet import copy_file
from sensebase.store.labels import NO_LABEL, Label, read_labels, write_labels
from sensebase.store.log.entries import Change, DataFile, NextIds, Sweep, within
from sensebase.store.log.history import (
    deleted_files,
    described_rows,
    net_rows,
    refuse_deleted_text,
    state_at,
    undo_advice,
)
from sensebase.store.log.state import State, known
from sensebase.store.maintenance.ancestry import base_at
from sensebase.store.maintenance.pairing import UNPAIRED, Pairing, by_neighbours, describe_sentences
from sensebase.store.maintenance.summary import amounts, summarize
from sensebase.store.maintenance.verification import request_for
from sensebase.store.sql.session import Store
from sensebase.store.writes import new_rows


def restore(store: Store, commit: int, labels: str | None) -> Report:
    log = store.log.pinned()
    past, changes, notes = state_at(log, commit), list[Change](), list[str]()
    refuse_deleted_text(
        store.root, past, past.files if labels is None else past.label_files(labels)
    )

    def decide(state: State) -> Change | None:
        notes.clear()
        if labels is None:
            wanted = _whole_state(store.root, state, past, notes)
        else:
            known("label set", labels, _label_sets(past, state))
            earlier = _labels_on_todays_ids(store, state, past, labels, notes)
            wanted = _with_labels(store.root, state, state, labels, earlier)
        change = state.change_to(wanted, "restore")
        # The rows of a label set include retractions, so their number would mislead.
        rows = {part: n for part, n in net_rows(change).items() if part.table != "labels"}
        what = "; ".join(described_rows(rows))
        subject = "the store" if labels is None else f"the labels of {labels}"
        summary = f"{subject} as at commit {commit}" + (f": {what}" if what else "")
        changes[:] = [replace(change, summary=summary)] if change.put or change.remove else []
        return changes[0] if changes else None

    state = log.commit(decide)
    if not changes:
        return summarize([], [*notes, f"Nothing differs from commit {commit}."])
    notes += [f"Restored {changes[0].summary}. {undo_advice(state.version, labels=labels)}"]
    return summarize(amounts(e for e in changes[0].put if isinstance(e, DataFile)), notes)


def _label_sets(past: State, state: State) -> list[str]:
    return list(dict.fromkeys([*past.names("labels"), *state.names("labels")]))


def _whole_state(root: Path, state: State, past: State, notes: list[str]) -> State:
    """Ids are never given out twice, and sweeps are under way, so those two stay as they are."""
    today: dict[type, Any] = {
        NextIds: state.entries[NextIds],
        Sweep: state.entries[Sweep],
        DataFile: {},
    }
    wanted = State(entries={kind: today.get(kind, old) for kind, old in past.entries.items()})
    live = {(file.partition, file.sha256): file for file in state.files}
    lost = set(deleted_files(root, past))
    files, incomplete = state.table_files("labels"), set()
    for file in (file for file in past.files if file.partition.table != "labels"):
        if same := live.get((file.partition, file.sha256)):
            files.append(same)
        elif file in lost:
            incomplete.add(file.partition)
        else:
            # Under a new name: a `compact` that is running may be about to delete the old one.
            files.append(copy_file(root, file))
    wanted = wanted.after([Change("restore", files)])

    for partition in incomplete:
        model, present = past.models[str(partition.model)], state.models.get(str(partition.model))
        if present and model.fingerprint and present.fingerprint == model.fingerprint:
            for file in state.partitions.get(partition, []) if partition.corpus else ():
                kept = None if wanted.holds(file) else new_rows(root, wanted, file)
                wanted = wanted.after([Change("restore", [kept] if kept else [])])
        if wanted.rows(partition) < past.rows(partition):
            wanted = wanted.after([Change("restore", request_for(partition, past.rows(partition)))])
            note = (
                f"Some vectors of {model.name} were deleted by {call('compact')}. The command that "
                "made them computes just those."
            )
            if note not in notes:
                notes.append(note)

    for label_set in _label_sets(past, state):
        earlier = read_labels(root, past.label_files(label_set))
        wanted = _with_labels(root, state, wanted, label_set, earlier)
    return wanted


def _with_labels(
    root: Path, state: State, wanted: State, label_set: str, earlier: dict[int, Label]
) -> State:
    """Later labels are retracted and not just left out, so that a merge passes the undoing on."""
    files = state.label_files(label_set)
    present = read_labels(root, files)
    labels = dict.fromkeys(present, NO_LABEL) | earlier if earlier else {}
    if labels == present and within(np.fromiter(present, np.int64), wanted.token_ranges).all():
        return wanted
    written = write_labels(root, replace(wanted, version=state.version), label_set, labels)
    return wanted.after([Change("restore", written, files)])


def _labels_on_todays_ids(
    store: Store, state: State, past: State, label_set: str, notes: list[str]
) -> dict[int, Label]:
    """Text that was replaced, or dropped and ingested again, has other ids than it had."""
    labels = read_labels(store.root, past.label_files(label_set))
    ids = np.fromiter(labels, np.int64)
    gone = ids[~within(ids, state.token_ranges)]
    if len(gone) and (base := base_at(store, past.version)):
        session, rows = store.session_at(state), describe_sentences(base.session, past.sources)
        todays_rows = describe_sentences(session, state.sources, like=rows)
        rules = ("sentence_id", *by_neighbours("source, words_hash"), "words_hash")
        twins = Pairing(session, rows, todays_rows, rules).twin_ids("token_id", gone)
        for old, new in zip(gone.tolist(), twins.tolist(), strict=True):
            if new != UNPAIRED:
                labels[new] = labels.pop(old)
    if left_out := sum(labels.get(token, NO_LABEL).name is not None for token in gone.tolist()):
        notes.append(
            f"Labels left out, since their text is no longer stored: {left_out:,}. To have them "
            f"and the text: {call('restore', commit=past.version)}"
        )
    return labels
