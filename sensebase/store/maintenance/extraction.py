"""Writing some of a store as a whole store of its own, in which every token keeps its id."""

import os
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from sensebase.errors import InputError, QueryError
from sensebase.messages import format_bytes, option
from sensebase.schema.layers import Layers, format_layers, parse_layers
from sensebase.schema.quoting import literal
from sensebase.schema.report import Report
from sensebase.store.files import disk
from sensebase.store.files.destinations import checked_url, refuse_inside_store
from sensebase.store.files.urls import as_url
from sensebase.store.log.commits import MARKER, Log
from sensebase.store.log.entries import (
    Ancestor,
    Change,
    DataFile,
    NextIds,
    StoredSource,
    runs,
    size,
)
from sensebase.store.log.state import State
from sensebase.store.maintenance.defaults import with_live_default
from sensebase.store.maintenance.publishing import push
from sensebase.store.maintenance.sharing import SharedView
from sensebase.store.maintenance.sources import sources_in, text_rows
from sensebase.store.maintenance.summary import amounts, summarize, warn_if_unfinished
from sensebase.store.sql.selection import Selection
from sensebase.store.sql.session import Store

# An extract's new ids start one to ten times this far above its origin's. That keeps them under
# twelve digits, beyond which a spreadsheet rounds a number as it saves it.
_ID_GAP = 10**9


def extract(
    store: Store,
    destination: str | os.PathLike[str],
    selection: Selection,
    model: str | Sequence[str] | None,
    layers: Layers | None,
) -> Report:
    if as_url(destination):
        url = checked_url(destination)
        with disk.scratch_folder() as scratch:
            extract(store, scratch, selection, model, layers)
            return push(Log(scratch), url)
    session, folder = store.session(), Path(destination).expanduser().absolute()
    if not disk.is_vacant(folder):
        raise InputError(f"{folder} is not empty. Give a new or empty folder.")
    refuse_inside_store(folder)
    state, view = _with_models(session.state, model, layers), SharedView(store.root, session.state)
    matching = session.query(f"SELECT token_id, sentence_id FROM ({selection.sql(session.state)})")
    chosen = matching.select(["sentence_id"])
    if selection.where is None:
        # A sentence may have no token.
        corpus = "corpus" if selection.corpus is None else literal(selection.corpus)
        chosen = session.query(f"SELECT sentence_id FROM sentences WHERE corpus = {corpus}")
    if not len(chosen):
        raise QueryError(f"No token matches, so nothing was written. Check {option('where')}.")
    for name in state.models:
        warn_if_unfinished(state, name)

    query = "SELECT token_id FROM tokens SEMI JOIN chosen USING (sentence_id)"
    words = session.query(query, {"chosen": chosen})
    tokens, sentences, all_tokens = (np.unique(t[0].to_numpy()) for t in (matching, chosen, words))
    with _new_store(folder) as log:
        files: list[DataFile] = []
        for partition, held in state.partitions.items():
            # Sentences come whole, but only the matching tokens' vectors and labels.
            ids = all_tokens if partition.is_text else tokens
            if partition.id_column == "sentence_id":
                ids = sentences
            files += view.copy(held, ids, log.root)
        # No label file is mistaken if neither the origin nor another extract gives out its ids.
        gap = _ID_GAP + secrets.randbelow(9 * _ID_GAP)
        free = NextIds(state.next_ids.sentence + gap, state.next_ids.token + gap)
        origin = str(store.log.digest(state.version))
        ancestor = Ancestor(origin, log.read().version + 1, tokens=runs(tokens))
        shared = State().edited([free, ancestor, *view.entries(state), *files])
        cut = Change("cut", list(_cut_sources(log.root, shared)), shared.sources)
        shared = shared.after([with_live_default(shared, cut)])
        log.commit(lambda empty: empty.change_to(shared, "extract"))

    notes = [
        f"Wrote {folder}: {len(sentences):,} sentences with {len(tokens):,} matching tokens, "
        f"{format_bytes(sum(file.bytes for file in files))}."
    ]
    if selection.where and any(kept.options.get("context") for kept in state.models.values()):
        notes.append("Vectors that are added there will see only the neighbours that were kept.")
    return summarize(amounts(files), notes)


def _with_models(state: State, model: str | Sequence[str] | None, layers: Layers | None) -> State:
    """Without the other models and layers. Layers without a model are the default model's."""
    names: list[str | None] = [model] if isinstance(model, str) else [*(model or ())]
    kept = list(map(state.stored_model, names or ([None] if layers is not None else state.models)))
    unwanted = [other for other in state.models.values() if other not in kept]
    files = [f for other in unwanted for f in state.files if f.partition.model == other.name]
    for each in kept:
        if layers is None or layers == "all":
            continue
        wanted = set(parse_layers(layers, model=each.name, highest=each.layers))
        stored = {space.layer for space in state.spaces if space.model == each.name}
        if absent := format_layers(wanted - stored):
            raise QueryError(
                f"{each.name} has no vectors at layer {absent}, only at "
                f"{format_layers(stored) or 'none'}."
            )
        of_model = (file for file in state.files if file.partition.model == each.name)
        files += (file for file in of_model if file.partition.layer not in {*wanted, None})
    return state.edited(remove=[*unwanted, *files])


def _cut_sources(root: Path, state: State) -> Iterator[StoredSource]:
    """The records of the sources that have text in the state's files, cut down to that text."""
    whole = {source.key: source for source in state.sources}
    sentences, tokens = (text_rows(root, state.files, table) for table in ("sentences", "tokens"))
    for text in sources_in(sentences, tokens):
        source = whole[text.key]
        empty = replace(source, sentences=(), tokens=(), targets=0, tagged=0, languages=())
        is_whole = size(text.sentences) == size(source.sentences)
        yield source if is_whole else empty.extended(text).as_part()


@contextmanager
def _new_store(folder: Path) -> Iterator[Log]:
    """A store that is made out of sight, and appears at `folder` only if the block ends well."""
    is_new = not folder.exists()
    with disk.writing(folder):
        disk.make_folder(folder.parent)
        with disk.scratch_folder(folder.parent if is_new else folder) as scratch:
            log = Log(scratch / "store")
            log.create()
            yield log
            if is_new:
                log.root.rename(folder)
            else:
                # The folder itself stays: it may be a mount point, or the working directory.
                for part in sorted(log.root.iterdir(), key=lambda path: path.name == MARKER):
                    part.rename(folder / part.name)
            disk.sync(folder.parent if is_new else folder)
