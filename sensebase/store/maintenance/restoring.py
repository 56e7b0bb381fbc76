"""Bringing back an earlier state, or one label set of it, as a new commit."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from sensebase.messages import call
from sensebase.schema.report import Report
from sensebase.store.files.parquet import copy_file
from sensebase.store.labels import NO_LABEL, Labels, read_labels, write_labels
from sensebase.store.log import history
from sensebase.store.log.entries import Change, NextIds, Sweep, within
from sensebase.store.log.state import State, known
from sensebase.store.maintenance.ancestry import Base
from sensebase.store.maintenance.pairing import UNPAIRED, Pairing, by_neighbours, describe_sentences
from sensebase.store.maintenance.summary import amounts, summarize
from sensebase.store.sql.session import Store
from sensebase.store.writes import new_rows


def restore(store: Store, commit: int, labels: str | None) -> Report:
    log, root, base = store.log.pinned(), store.root, Base(store, commit)
    past, change, notes = base.state, Change("restore"), list[str]()
    history.refuse_deleted_text(
        root, past, past.files if labels is None else past.label_files(labels)
    )

    def decide(state: State) -> Change | None:
        nonlocal change
        notes.clear()
        label_sets = dict.fromkeys([*past.names("labels"), *state.names("labels")])
        if labels is None:
            wanted = _all_but_labels(root, state, past, notes)
            for name in label_sets:
                wanted = _with_labels(root, wanted, name, read_labels(root, past.label_files(name)))
        else:
            earlier = _on_todays_ids(base, state, known("label set", labels, label_sets), notes)
            wanted = _with_labels(root, state, labels, earlier)
        change = state.change_to(wanted, "restore")
        # The rows of a label set include retractions, so their number would mislead.
        rows = {part: n for part, n in history.net_rows(change).items() if not part.is_labels}
        what = "; ".join(history.described_rows(rows))
        subject = "the store" if labels is None else f"the labels of {labels}"
        summary = f"{subject} as at commit {commit}" + (f": {what}" if what else "")
        change = replace(change, summary=summary)
        return change if change.put or change.remove else None

    advice = history.undo_advice(log.commit(decide).version, labels=labels)
    if not (change.put or change.remove):
        return summarize([], [*notes, f"Nothing differs from commit {commit}."])
    return summarize(amounts(change.added_files), [*notes, f"Restored {change.summary}. {advice}"])


def _all_but_labels(root: Path, state: State, past: State, notes: list[str]) -> State:
    """Ids are never given out twice, and sweeps are under way, so those stay as they are too."""
    files, incomplete = state.table_files("labels"), set()
    live = {(file.partition, file.sha256): file for file in state.files}
    for file in (file for file in past.files if not file.partition.is_labels):
        if same := live.get((file.partition, file.sha256)):
            files.append(same)
        elif (root / file.path).exists():
            # Under a new name: a `compact` that is running may be about to delete the old one.
            files.append(copy_file(root, file))
        else:
            incomplete.add(file.partition)
    wanted = replace(past, version=state.version).edited(
        put=[*files, *state.of_kind(NextIds), *state.of_kind(Sweep)],
        remove=[*past.files, *past.of_kind(Sweep)],
    )

    lacking = set()
    for partition in incomplete:
        model, present = past.models[str(partition.model)], state.models.get(str(partition.model))
        if present and model.fingerprint and present.fingerprint == model.fingerprint:
            # Deleted vectors may have been computed again since.
            for file in state.partitions.get(partition, []):
                if not wanted.holds(file) and (kept := new_rows(root, wanted, file)):
                    wanted = wanted.edited([kept])
        if wanted.rows(partition) < past.rows(partition):
            wanted = wanted.edited(partition.request(past.rows(partition)))
            lacking.add(model.name)
    notes += (
        f"Some vectors of {name} were deleted by {call('compact')}. The command that made them "
        "computes just those."
        for name in sorted(lacking)
    )
    return wanted


def _with_labels(root: Path, state: State, label_set: str, earlier: Labels) -> State:
    """Later labels are retracted and not just left out, so that a merge passes the undoing on."""
    files = state.label_files(label_set)
    present = read_labels(root, files)
    labels = {**dict.fromkeys(present, NO_LABEL), **earlier} if earlier else {}
    if labels == present and within(np.fromiter(present, np.int64), state.token_ranges).all():
        return state
    return state.edited(write_labels(root, state, label_set, labels), files)


def _on_todays_ids(past: Base, state: State, label_set: str, notes: list[str]) -> Labels:
    """Text that was replaced, or dropped and ingested again, has other ids than it had."""
    labels = read_labels(past.store.root, past.state.label_files(label_set))
    ids = np.fromiter(labels, np.int64)
    gone = ids[~within(ids, state.token_ranges)]
    if len(gone) and past.is_readable:
        rows = describe_sentences(past.session, past.state.sources)
        todays = describe_sentences(
            session := past.store.session_at(state), state.sources, like=rows
        )
        rules = ("sentence_id", *by_neighbours("source, words_hash"), "words_hash")
        twins = Pairing(session, rows, todays, rules).twin_ids("token_id", gone)
        for old, new in zip(gone.tolist(), twins.tolist(), strict=True):
            if new != UNPAIRED:
                labels[new] = labels.pop(old)
    if left_out := sum(labels.get(token, NO_LABEL).name is not None for token in gone.tolist()):
        notes.append(
            f"Labels left out, since their text is no longer stored: {left_out:,}. To have them "
            f"and the text: {call('restore', commit=past.version)}"
        )
    return labels
