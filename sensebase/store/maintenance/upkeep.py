"""The commands that look after a store, from their options to their reports."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa

from sensebase.schema.layers import Layers
from sensebase.schema.report import Report
from sensebase.store.files import disk
from sensebase.store.files.destinations import checked_url
from sensebase.store.files.urls import as_url
from sensebase.store.index.maintain import index_if_large, update_indexes
from sensebase.store.index.upkeep import discard_damaged, indexed_spaces
from sensebase.store.log.commits import Log, LogDamageError
from sensebase.store.log.entries import Change, Default
from sensebase.store.log.state import State
from sensebase.store.maintenance import compaction, verification
from sensebase.store.maintenance.ancestry import common_bases
from sensebase.store.maintenance.extraction import extract_store
from sensebase.store.maintenance.merging import merge_store
from sensebase.store.maintenance.publishing import push
from sensebase.store.maintenance.repair import repair_store
from sensebase.store.sql.selection import Selection
from sensebase.store.sql.session import Store


def default(store: Store, model: str | None, layer: int | None) -> Report:
    def decide(state: State) -> Change | None:
        name = state.model(model).name
        # A model may have only sentence vectors, or only those at this layer.
        kinds = sorted({s.pooling or "" for s in state.spaces if s.model == name}) or [""]
        real = layer if layer is None or layer >= 0 else layer + state.models[name].layers + 1
        kind = next((k for k in kinds if real in state.stored_layers(name, k or None)), kinds[0])
        space = state.space(name, layer, kind or None)
        space.refuse_mix("be the default")
        chosen = Default(space.model, space.layer)
        return None if chosen == state.default else Change("default", [chosen])

    state = store.log.read() if model is None and layer is None else store.log.commit(decide)
    name = state.model().name
    return Report(pa.table({"model": [name], "layer": [state.default and state.default.layer]}))


def compact(store: Store, grace: float) -> Report:
    return compaction.compact(store.log, grace, partial(update_indexes, store))


def verify(store: Store, set_aside: bool) -> Report:
    disk.refuse_if_remote(store.root)
    return _with_sound_indexes(store, verification.verify(store.log, set_aside=set_aside))


def repair(store: Store) -> Report:
    return _with_sound_indexes(store, repair_store(store))


def _with_sound_indexes(store: Store, report: Report) -> Report:
    try:
        spaces = indexed_spaces(store.root, Log(store.root).read())
    except LogDamageError:
        return report
    damaged = [space for space in spaces if discard_damaged(store.root, space)]
    notes = [f"The index of {space} was damaged." for space in damaged]
    notes += update_indexes(store, damaged) if damaged else []
    return replace(report, notes=(*report.notes, *notes))


def extract(
    store: Store,
    dest: str | os.PathLike[str],
    selection: Selection,
    model: str | Sequence[str] | None,
    layers: Layers | None,
) -> Report:
    if as_url(dest) is None:
        return extract_store(store.log, store.session(), dest, selection, model, layers)
    url = checked_url(dest)
    with disk.scratch_folder() as scratch:
        extract_store(store.log, store.session(), scratch, selection, model, layers)
        return push(Log(scratch), url)


def merge(
    store: Store,
    theirs: Store,
    rename: Mapping[str, str] | None,
    replace: bool,
    index: bool,
    dry_run: bool,
) -> Report:
    log, names, other = store.log.pinned(), rename or {}, theirs.session()
    version = other.state.version
    head = theirs.log.digest(version) if version else None
    is_our_past = 0 < version <= log.read().version and log.digest(version) == head
    report = merge_store(
        log,
        store.session_at,
        other,
        lambda state: common_bases(store, state, theirs, other.state, names),
        rename=names,
        their_commit=None if is_our_past else head,
        replace=replace,
        dry_run=dry_run,
    )
    notes = list(report.notes)
    models = dict.fromkeys(report.table["model"].drop_null().to_pylist())
    for model in models if index and not dry_run else ():
        notes += index_if_large(store, model)
    return Report(report.table, tuple(notes), hidden=report.hidden)
