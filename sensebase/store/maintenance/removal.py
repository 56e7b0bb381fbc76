"""Taking things out of the store. Their files stay on disk, for readers and for the history."""

from collections.abc import Sequence
from dataclasses import replace

from sensebase.errors import InputError, QueryError
from sensebase.messages import call, option
from sensebase.schema.layers import Layers, format_layers, parse_layers
from sensebase.schema.report import Report
from sensebase.schema.tables import INVENTORY_TABLES
from sensebase.store.log.commits import Log
from sensebase.store.log.entries import Change, DataFile, Default, Entry
from sensebase.store.log.history import undo_advice
from sensebase.store.log.state import State, known
from sensebase.store.maintenance.summary import amounts, summarize


def drop(
    log: Log,
    *,
    corpus: str | None,
    model: str | None,
    layers: Layers | None,
    labels: str | None,
    inventory: str | None,
    unfinished: bool,
    sense_space: bool,
    dry_run: bool,
) -> Report:
    """Drop a model's vectors, a label set, an inventory, or else a corpus and all that it has."""
    if sum(name is not None for name in (model, labels, inventory)) > 1 or (inventory and corpus):
        raise InputError("Drop one thing at a time: a corpus, a model, labels or an inventory.")
    if unfinished and (layers, labels, inventory) != (None, None, None):
        raise InputError(
            f"{option('unfinished', True)} can be narrowed by {option('model')} and "
            f"{option('corpus')} only."
        )
    if layers is not None and model is None:
        raise InputError(f"Say whose layers to drop, with {option('model')}.")
    if sense_space and (model is None or corpus is not None or unfinished):
        raise InputError(
            f"{option('sense_space', True)} needs {option('model')}, and can be narrowed by "
            f"{option('layers')} only."
        )
    change = Change("drop")

    def decide(state: State) -> Change | None:
        nonlocal change
        files = state.files
        if corpus is not None:
            files = [file for file in files if file.partition.corpus == state.corpus(corpus)]

        put: Sequence[Entry] = []
        remove: Sequence[Entry]
        if unfinished:
            remove = [
                request
                for request in state.requests
                if model in (None, request.model) and corpus in (None, request.corpus)
            ]
        elif model is not None and sense_space:
            highest = state.model(model).layers
            chosen = parse_layers("all" if layers is None else layers, model=model, highest=highest)
            learnt = [f for f in state.table_files("sense_spaces") if f.partition.model == model]
            remove = [file for file in learnt if file.partition.layer in chosen]
        elif model is not None:
            change = _drop_vectors(state, files, model, layers, corpus)
            put, remove = change.put, change.remove
        elif labels is not None:
            state.label_set(labels)
            remove = [file for file in state.label_files(labels) if file in files]
        elif inventory is not None:
            known("inventory", inventory, state.names("senses"))
            remove = inventory_files(state, inventory)
        elif corpus is not None:
            requests = [request for request in state.requests if request.corpus == corpus]
            remove = [*files, *state.corpora[state.corpus(corpus)], *requests]
        else:
            raise InputError(
                f"Say what to drop: {option('corpus')}, {option('model')}, {option('labels')} or "
                f"{option('inventory')}."
            )
        if not remove:
            raise QueryError(f"Nothing in the store matches all of that. See: {call('info')}")
        change = _with_live_default(state, Change("drop", put, remove))
        return change

    if dry_run:
        decide(log.read())
        notes = ["Dry run: nothing was dropped."]
    else:
        notes = [f"Dropped. {undo_advice(log.commit(decide).version)}"]
    dropped = [entry for entry in change.remove if isinstance(entry, DataFile)]
    if dropped and not dry_run:
        notes.append(f"To delete it for good and free its space: {call('compact', grace=0)}")
    for default in (entry for entry in change.put if isinstance(entry, Default)):
        verb = "would be" if dry_run else "is now"
        notes.insert(0, f"The default {verb} {default.model}, layer {default.layer}.")
    return summarize(amounts(dropped), notes)


def inventory_files(state: State, name: str) -> list[DataFile]:
    files = (file for table in INVENTORY_TABLES for file in state.table_files(table))
    return [file for file in files if file.partition.name == name]


def _drop_vectors(
    state: State, files: Sequence[DataFile], name: str, layers: Layers | None, corpus: str | None
) -> Change:
    model = state.model(name)
    files = [file for file in files if file.partition.model == name]
    requests = [r for r in state.requests if r.model == name and corpus in (None, r.corpus)]
    if layers is None:
        return Change("drop", remove=[*files, *requests, *([model] if corpus is None else [])])
    chosen = parse_layers(layers, model=name, highest=model.layers)
    dropped = [file for file in files if file.partition.layer in chosen]
    if not dropped:
        raise QueryError(f"{name} has no vectors at layer {format_layers(chosen)} to drop.")
    left = (replace(r, layers=sorted(set(r.layers) - set(chosen))) for r in requests)
    return Change("drop", [request for request in left if request.layers], [*dropped, *requests])


def _with_live_default(state: State, change: Change) -> Change:
    """If the default's vectors go, its model's highest layer takes over, or the oldest model's."""
    default, left = state.default, state.after([change])
    if default is None or any(space[:2] == (default.model, default.layer) for space in left.spaces):
        return change
    for model in (default.model, *left.models):
        layers = left.stored_layers(model) or [s.layer for s in left.spaces if s.model == model]
        if layers:
            return replace(change, put=[*change.put, Default(model, max(layers))])
    return replace(change, remove=[*change.remove, default])
