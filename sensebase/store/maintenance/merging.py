"""Carrying out a merge's plan.

Text, labels, meta and inventories are one commit, and vectors follow a file at a time, so a merge
that is repeated after a kill copies just the rest.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from sensebase.progress import show_progress
from sensebase.schema.report import Report
from sensebase.store.files import disk
from sensebase.store.files.parquet import copy_rows, read_rows, write_file
from sensebase.store.index.maintain import index_if_large
from sensebase.store.labels import write_labels
from sensebase.store.log.commits import Log
from sensebase.store.log.entries import Ancestor, Change, DataFile, Entry, Partition, size
from sensebase.store.log.history import described_rows, net_rows, undo_advice
from sensebase.store.log.state import State
from sensebase.store.maintenance.ancestry import common_bases
from sensebase.store.maintenance.merge_plan import MergePlan
from sensebase.store.maintenance.sharing import with_source_names
from sensebase.store.maintenance.sources import sources_in, text_rows
from sensebase.store.maintenance.summary import Amount, amounts, summarize, warn_if_unfinished
from sensebase.store.meta import meta_change
from sensebase.store.sql.session import Store
from sensebase.store.writes import commit_vectors


def merge(
    store: Store, other: Store, rename: Mapping[str, str], replace: bool, index: bool, dry_run: bool
) -> Report:
    log, theirs = store.log.pinned(), other.session()
    warn_if_unfinished(theirs.state)
    head = other.log.digest(theirs.state.version)
    is_our_past = log.digest(theirs.state.version) == head
    report = None
    while report is None:
        state = log.read()
        bases = common_bases(store, state, other, theirs.state, rename)
        plan = MergePlan(store.session_at(state), theirs, bases, rename, take_theirs=replace)
        if dry_run:
            return summarize(_forecast(plan), [*plan.notes, "Dry run: nothing was merged."])
        report = carry_out(log, plan, None if is_our_past else head)
    models = dict.fromkeys(report.table["model"].drop_null().to_pylist() if index else ())
    notes = [note for model in models for note in index_if_large(store, model)]
    return Report(report.table, (*report.notes, *notes), hidden=report.hidden)


def _forecast(plan: MergePlan) -> Iterator[Amount]:
    """Rows are counted exactly, and bytes in proportion."""
    yield from ((here, len(rows), rows.nbytes) for here, rows in plan.named_tables.items())
    for partition, rows in {**plan.missing, **plan.labels}.items():
        stored = sum(file.bytes for file in plan.theirs.state.partitions[partition])
        if share := len(rows) / plan.theirs.state.rows(partition):
            yield plan.here(partition), len(rows), round(share * stored)


def carry_out(log: Log, plan: MergePlan, their_commit: str | None = None) -> Report | None:
    """None if another writer has changed what the plan compared, and nothing was merged.

    `their_commit` is recorded as merged, so that the next merge starts from it.
    """
    log.create()
    plan.text.reserve_ids(log)
    added, meta = _write_all_but_vectors(log, plan)
    summary = "; ".join(filter(None, [*described_rows(net_rows(added)), meta.summary]))
    is_overtaken = False

    def decide(state: State) -> Change | None:
        nonlocal is_overtaken
        if is_overtaken := _compared(plan, state) != _compared(plan, plan.ours.state):
            return None
        put = [*added.put, *meta.put]
        put += (model for model in plan.models.values() if model != state.models.get(model.name))
        default = plan.theirs.state.default and plan.here(plan.theirs.state.default)
        if default and state.default is None and default.model in plan.models:
            put.append(default)
        ancestor = Ancestor(their_commit or "", state.version + 1, {**plan.rename})
        if their_commit and not state.holds(ancestor):
            put.append(ancestor)
        remove = [*added.remove, *meta.remove]
        return Change("merge", put, remove, summary=summary or None) if put else None

    commit = log.commit(decide).version
    if is_overtaken:
        for file in (*added.added_files, *meta.added_files):
            disk.discard(log.root / file.path)
        return None
    files = [*added.added_files, *_commit_vectors(log, plan)]
    outcome = f"Merged. {undo_advice(commit)}" if files or plan.meta else "Nothing to add."
    return summarize(amounts(files), [outcome, *plan.notes])


def _compared(plan: MergePlan, state: State) -> list[object]:
    """All of a state of this store that the plan depends on."""
    corpora = (plan.rename.get(name, name) for name in plan.theirs.state.corpora)
    partitions = map(plan.here, plan.theirs.state.partitions)
    return [
        *map(state.corpora.get, corpora),
        *map(state.models.get, plan.models),
        *(state.partitions.get(p) for p in partitions if not p.is_recomputable),
    ]


def _write_all_but_vectors(log: Log, plan: MergePlan) -> tuple[Change, Change]:
    """What is added, and what changes in the meta of the sentences that were here."""
    root, state, sources = log.root, plan.ours.state, list(plan.text.sources())
    files = [write_file(root, here, rows) for here, rows in plan.named_tables.items()]
    entries: list[Entry] = []
    for partition, ids in plan.missing.items():
        here = plan.here(partition)
        if partition.is_text:
            names = {theirs.name: old.name for theirs, old in sources if old.corpus == here.corpus}
            parts = (with_source_names(rows, names) for rows in _missing_rows(plan, partition))
            files += copy_rows(root, here, parts)
        else:
            entries += here.request(state.rows(here) + len(ids))

    new_text = sources_in(text_rows(root, files, "sentences"), text_rows(root, files, "tokens"))
    text_of = {text.key: text for text in new_text}
    for theirs, old in sources:
        record = replace(
            old.extended(text_of[old.key]),
            content_hash=theirs.content_hash,
            units=theirs.units,
            complete=theirs.complete,
            corrected_meta=sorted({*old.corrected_meta, *theirs.corrected_meta}),
        )
        # A source whose gaps were filled has all its sentences, but not in the file's order.
        is_whole = size(record.sentences) == size(theirs.sentences) and not old.is_part
        entries.append(record if is_whole else record.as_part())

    state = state.edited(entries)
    for partition, labels in plan.labels.items():
        ids = plan.text.twin_ids("token_id", np.fromiter(labels, np.int64))
        renumbered = dict(zip(ids.tolist(), labels.values(), strict=True))
        files += write_labels(root, state, str(plan.here(partition).name), renumbered)
    meta, _ = meta_change(root, state, plan.meta, replace=True)
    return Change("merge", [*entries, *files], plan.outdated), meta


def _missing_rows(plan: MergePlan, partition: Partition) -> Iterator[pa.Table]:
    files = plan.theirs.state.partitions[partition]
    return map(plan.text.renumbered, read_rows(plan.theirs.root, files, plan.missing[partition]))


def _commit_vectors(log: Log, plan: MergePlan) -> Iterator[DataFile]:
    partitions = [partition for partition in plan.missing if partition.model]
    total = sum(len(plan.missing[partition]) for partition in partitions)
    with show_progress("Merging", total, "vectors") as advance:
        for partition in partitions:
            here = plan.here(partition)
            for file in copy_rows(log.root, here, _missing_rows(plan, partition)):
                yield from commit_vectors(log, plan.models[str(here.model)], [file])
                advance(file.rows)

    def decide(state: State) -> Change | None:
        met = [request for request in state.requests if request not in state.unfinished]
        return Change("finish", remove=met) if met else None

    log.commit(decide)
