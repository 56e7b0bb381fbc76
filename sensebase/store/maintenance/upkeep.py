"""`default`, `drop`, `compact` and `verify`, from their options to their reports."""

from __future__ import annotations

from dataclasses import replace
from datetime import timedelta

import pyarrow as pa

from sensebase.errors import InputError
from sensebase.messages import call, format_bytes, option
from sensebase.schema.layers import Layers
from sensebase.schema.report import Report
from sensebase.store.index.maintain import update_indexes
from sensebase.store.index.upkeep import discard_damaged, indexed_spaces
from sensebase.store.log.entries import Change, DataFile, Default
from sensebase.store.log.state import State
from sensebase.store.maintenance import verification
from sensebase.store.maintenance.compaction import merge_small_files, sweep
from sensebase.store.maintenance.removal import drop_change
from sensebase.store.maintenance.summary import amounts, summarize
from sensebase.store.sql.session import Store


def default(store: Store, model: str | None, layer: int | None) -> Report:
    def decide(state: State) -> Change | None:
        name = state.model(model).name
        # A model may have only sentence vectors, or only those at this layer.
        kinds = sorted({s.pooling or "" for s in state.spaces if s.model == name}) or [""]
        real = layer if layer is None or layer >= 0 else layer + state.models[name].layers + 1
        kind = next((k for k in kinds if real in state.stored_layers(name, k or None)), kinds[0])
        chosen = Default(*state.space(name, layer, kind or None)[:2])
        return None if chosen == state.default else Change("default", [chosen])

    state = store.log.read() if model is None and layer is None else store.log.commit(decide)
    name = state.model().name
    return Report(pa.table({"model": [name], "layer": [state.default and state.default.layer]}))


def drop(
    store: Store,
    corpus: str | None,
    model: str | None,
    layers: Layers | None,
    labels: str | None,
    inventory: str | None,
    unfinished: bool,
    dry_run: bool,
) -> Report:
    changes = []

    def decide(state: State) -> Change:
        changes.append(
            drop_change(
                state,
                corpus=corpus,
                model=model,
                layers=layers,
                labels=labels,
                inventory=inventory,
                unfinished=unfinished,
            )
        )
        return changes[-1]

    if dry_run:
        decide(store.log.read())
    else:
        store.log.commit(decide)
    notes = [
        f"The default {'would be' if dry_run else 'is now'} {entry.model}, layer {entry.layer}."
        for entry in changes[-1].put
        if isinstance(entry, Default)
    ]
    files = [entry for entry in changes[-1].remove if isinstance(entry, DataFile)]
    freeing = f" To free the disk space now: {call('compact', grace=0)}" if files else ""
    notes.append("Dry run: nothing was dropped." if dry_run else f"Dropped.{freeing}")
    return summarize(amounts(files), notes)


def compact(store: Store, grace: float, progress: bool) -> Report:
    if not 0 <= grace <= 1e6:
        raise InputError(f"{option('grace')} is a number of hours, 0 or more, not {grace}.")
    groups = merge_small_files(store.log)
    merged = {group[0].partition.space for group in groups}
    outdated = merged.intersection(indexed_spaces(store.root, store.log.read()))
    notes = update_indexes(store, sorted(filter(None, outdated)), progress=progress)
    deleted, waiting = sweep(store.log, timedelta(hours=grace))
    counts = {
        "merged": sum(map(len, groups)),
        "into": len(groups),
        "deleted": len(deleted),
        "bytes": sum(deleted),
    }
    if waiting:
        notes.append(
            f"{len(waiting):,} unreferenced files ({format_bytes(sum(waiting))}) are kept for "
            f"readers that may still use them. To delete them now: {option('grace', 0)}"
        )
    return Report(pa.Table.from_pylist([counts]), tuple(notes))


def verify(store: Store, set_aside: bool, progress: bool) -> Report:
    report = verification.verify(store.log, set_aside=set_aside)
    damaged = [
        space
        for space in indexed_spaces(store.root, store.log.read())
        if discard_damaged(store.root, space, thorough=True)
    ]
    notes = [f"The index of {space} was damaged." for space in damaged]
    notes += update_indexes(store, damaged, progress=progress)
    return replace(report, notes=(*report.notes, *notes))
