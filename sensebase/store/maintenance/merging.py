"""Carrying out a merge's plan.

Text, labels, meta and inventories are one commit, and vectors follow a file at a time, so a merge
that is repeated after a kill copies just the rest.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from sensebase.progress import show_progress
from sensebase.schema.report import Report
from sensebase.store.files import disk
from sensebase.store.files.parquet import with_column, write_file
from sensebase.store.labels import write_labels
from sensebase.store.log.commits import Log
from sensebase.store.log.entries import (
    Ancestor,
    Change,
    DataFile,
    Entry,
    Partition,
    membership,
    runs,
)
from sensebase.store.log.history import described_rows, net_rows, undo_advice
from sensebase.store.log.state import State
from sensebase.store.maintenance.ancestry import Base
from sensebase.store.maintenance.copying import copy_rows
from sensebase.store.maintenance.merge_plan import MergePlan
from sensebase.store.maintenance.summary import Amount, amounts, summarize, warn_if_unfinished
from sensebase.store.maintenance.verification import request_for
from sensebase.store.meta import meta_change
from sensebase.store.sql.session import Session
from sensebase.store.writes import commit_vectors, reserve_ids


class _OvertakenError(Exception):
    """Another writer changed what the merge had compared."""


def merge_store(
    log: Log,
    session_at: Callable[[State], Session],
    theirs: Session,
    find_bases: Callable[[State], Sequence[Base]],
    *,
    rename: Mapping[str, str],
    their_commit: str | None = None,
    replace: bool = False,
    dry_run: bool = False,
) -> Report:
    """`their_commit` is recorded as merged, so that the next merge starts from it."""
    warn_if_unfinished(theirs.state)
    while True:
        state = log.read()
        plan = MergePlan(session_at(state), theirs, find_bases(state), rename, take_theirs=replace)
        if dry_run:
            return summarize(_forecast(plan), [*plan.notes, "Dry run: nothing was merged."])
        try:
            files, commit = _commit_all_but_vectors(log, plan, their_commit, rename)
            break
        except _OvertakenError:
            continue
    files += _commit_vectors(log, plan)
    outcome = f"Merged. {undo_advice(commit)}" if files or plan.meta else "Nothing to add."
    return summarize(amounts(files), [outcome, *plan.notes])


def _forecast(plan: MergePlan) -> Iterator[Amount]:
    """Rows are counted exactly, and bytes in proportion."""
    yield from ((partition, len(rows), rows.nbytes) for partition, rows in plan.named_tables)
    counts = {partition: len(ids) for partition, ids in plan.missing.items()}
    counts |= {partition: len(labels) for partition, labels in plan.labels.items() if labels}
    for partition, rows in counts.items():
        stored = sum(file.bytes for file in plan.theirs.state.partitions[partition])
        share = rows / plan.theirs.state.rows(partition)
        yield plan.renamed(partition), rows, round(share * stored)


def _commit_all_but_vectors(
    log: Log, plan: MergePlan, their_commit: str | None, rename: Mapping[str, str]
) -> tuple[list[DataFile], int]:
    """Returns the files that were added, and the number of the commit."""
    text, check = plan.text, partial(_check_not_overtaken, plan)
    log.create()
    if text.new_sentences:
        text.number_from(reserve_ids(log, text.new_sentences, text.new_tokens, check))
    source_names = {}
    entries: list[Entry] = [*plan.models.values()]
    for source, record in text.sources():
        source_names[record.corpus, source.name] = record.name
        entries.append(record)

    def convert(corpus: str | None, rows: pa.Table) -> pa.Table:
        if "source" in rows.column_names:
            names = [source_names[str(corpus), name] for name in rows["source"].to_pylist()]
            rows = with_column(rows, "source", names)
        return text.renumbered(rows)

    files = [write_file(log.root, partition, rows) for partition, rows in plan.named_tables]
    for partition, ids in plan.missing.items():
        here = plan.renamed(partition)
        if partition.is_text:
            files += _copy(log, plan, partition, partial(convert, here.corpus))
        else:
            # It marks the vectors as unfinished until the last is copied.
            entries += request_for(here, plan.ours.state.rows(here) + len(ids))
    label_files: list[DataFile] = []
    merged_at = 0

    def decide(state: State) -> Change | None:
        nonlocal merged_at
        check(state)
        merged_at = state.version + 1
        changed = [entry for entry in entries if state.entries[type(entry)].get(entry.key) != entry]
        default = plan.theirs.state.default and plan.renamed(plan.theirs.state.default)
        if default and state.default is None and default.model in plan.models:
            changed.append(default)
        ancestor = Ancestor(their_commit or "", merged_at, {**rename})
        if their_commit and not state.holds(ancestor):
            changed.append(ancestor)
        with_text = State(state.version, state.after([Change("merge", changed)]).entries)
        label_files.clear()
        for partition, labels in plan.labels.items():
            ids = text.ids_here("token_id", np.fromiter(labels, np.int64)).tolist()
            renumbered = dict(zip(ids, labels.values(), strict=True))
            label_set = str(plan.renamed(partition).name)
            label_files.extend(write_labels(log.root, with_text, label_set, renumbered))
        meta = meta_change(log.root, with_text, plan.meta, replace=True)[0]
        added = Change("merge", [*files, *label_files], plan.outdated)
        summary = [*described_rows(net_rows(added)), *filter(None, [meta.summary])]
        put, remove = [*changed, *added.put, *meta.put], [*added.remove, *meta.remove]
        return Change("merge", put, remove, summary="; ".join(summary) or None) if put else None

    try:
        log.commit(decide)
    except _OvertakenError:
        for file in (*files, *label_files):
            disk.discard(log.root / file.path)
        raise
    return [*files, *label_files], merged_at


def _check_not_overtaken(plan: MergePlan, state: State) -> None:
    def compared(state: State) -> list[object]:
        corpora = (plan.rename.get(name, name) for name in plan.theirs.state.corpora)
        partitions = map(plan.renamed, plan.theirs.state.partitions)
        return [
            *map(state.corpora.get, corpora),
            *map(state.models.get, plan.models),
            *(state.partitions.get(p) for p in partitions if not (p.model and p.corpus)),
        ]

    if compared(state) != compared(plan.ours.state):
        raise _OvertakenError


def _copy(
    log: Log, plan: MergePlan, partition: Partition, convert: Callable[[pa.Table], pa.Table]
) -> Iterator[DataFile]:
    theirs, is_missing = plan.theirs, membership(runs(plan.missing[partition]))
    files = theirs.state.partitions[partition]
    return copy_rows(theirs.root, files, log.root, plan.renamed(partition), is_missing, convert)


def _commit_vectors(log: Log, plan: MergePlan) -> list[DataFile]:
    partitions, added = [partition for partition in plan.missing if partition.model], []
    total = sum(len(plan.missing[partition]) for partition in partitions)
    with show_progress("Merging", total, "vectors") as advance:
        for partition in partitions:
            model = plan.models[str(plan.renamed(partition).model)]
            for file in _copy(log, plan, partition, plan.text.renumbered):
                added += commit_vectors(log, model, [file])
                advance(file.rows)

    def decide(state: State) -> Change | None:
        met = [request for request in state.requests if request not in state.unfinished]
        return Change("finish", remove=met) if met else None

    log.commit(decide)
    return added
