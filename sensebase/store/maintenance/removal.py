"""Taking things out of the store. Their files stay on disk, for readers and for the history."""

from dataclasses import replace

from sensebase.errors import InputError, QueryError
from sensebase.messages import call, option
from sensebase.schema.layers import Layers, parse_layers
from sensebase.schema.report import Report
from sensebase.schema.tables import INVENTORY_TABLES
from sensebase.store.log.commits import Log
from sensebase.store.log.entries import Change, DataFile, Default, Entry
from sensebase.store.log.history import undo_advice
from sensebase.store.log.state import State, known
from sensebase.store.maintenance.defaults import with_live_default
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
    """Each option that is given narrows what is dropped."""
    if model is None and (layers is not None or sense_space):
        raise InputError(f"Say whose layers or sense space to drop, with {option('model')}.")
    if not unfinished and all(name is None for name in (corpus, model, labels, inventory)):
        raise InputError(
            f"Say what to drop: {option('corpus')}, {option('model')}, {option('labels')} or "
            f"{option('inventory')}."
        )

    def decide(state: State) -> Change:
        files, requests, shortened = set(state.files), state.requests, list[Entry]()
        # A corpus's sources and a model's name go only with all that they have.
        records: list[Entry] = []
        if corpus is not None:
            records = [*state.corpora[state.corpus(corpus)]]
            files = {file for file in files if file.partition.corpus == corpus}
            requests = [request for request in requests if request.corpus == corpus]
        if model is not None:
            stored = state.stored_model(model)
            records = [stored] if corpus is None and layers is None else []
            files = {file for file in files if file.partition.model == model}
            requests = [request for request in requests if request.model == model]
            if layers is not None:
                chosen = set(parse_layers(layers, model=model, highest=stored.layers))
                files = {file for file in files if file.partition.layer in chosen}
                requests = [r for r in requests if chosen.intersection(r.layers)]
                left = (replace(r, layers=sorted({*r.layers} - chosen)) for r in requests)
                shortened += (request for request in left if request.layers)
        if labels is not None:
            files &= set(state.label_files(state.label_set(labels)))
        if inventory is not None:
            known("inventory", inventory, state.names("senses"))
            files &= set(inventory_files(state, inventory))
        if sense_space:
            files &= set(state.table_files("sense_spaces"))
        if sense_space or labels is not None or inventory is not None:
            records, requests, shortened = [], [], []
        remove = requests if unfinished else [*files, *records, *requests]
        if not remove:
            raise QueryError(f"Nothing in the store matches all of that. See: {call('info')}")
        return with_live_default(state, Change("drop", shortened, remove))

    if dry_run:
        change, notes = decide(log.read()), ["Dry run: nothing was dropped."]
    else:
        state = log.commit(decide)
        assert state.last is not None
        change, notes = state.last, [f"Dropped. {undo_advice(state.version)}"]
        if change.removed_files:
            notes.append(f"To delete it for good and free its space: {call('compact', grace=0)}")
    for default in (entry for entry in change.put if isinstance(entry, Default)):
        verb = "would be" if dry_run else "is now"
        notes.insert(0, f"The default {verb} {default.model}, layer {default.layer}.")
    return summarize(amounts(change.removed_files), notes)


def inventory_files(state: State, name: str) -> list[DataFile]:
    files = (file for table in INVENTORY_TABLES for file in state.table_files(table))
    return [file for file in files if file.partition.name == name]
