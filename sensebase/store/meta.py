"""Changing the `meta` of stored sentences. Their ids stay, and so do their vectors and labels."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

import numpy as np
import pyarrow as pa

from sensebase.errors import StoreError
from sensebase.store.files.parquet import read_file, write_file
from sensebase.store.log.commits import Log
from sensebase.store.log.entries import Change, DataFile, within
from sensebase.store.log.state import State

# For each sentence's id, the keys to set. None removes one.
Updates = Mapping[int, Mapping[str, str | None]]


def set_meta(log: Log, updates: Updates) -> int:
    """Replace the files that hold these sentences, in one commit. Returns how many changed."""
    ids = np.array(sorted(updates), np.int64)
    # Kept across attempts, so that a lost race rewrites only the files that the rival replaced.
    rewritten: dict[DataFile, tuple[DataFile, int] | None] = {}
    state = log.commit(partial(_decide, log, updates, ids, rewritten))
    return sum(new[1] for new in rewritten.values() if new and state.holds(new[0]))


def _decide(
    log: Log,
    updates: Updates,
    ids: np.ndarray,
    rewritten: dict[DataFile, tuple[DataFile, int] | None],
    state: State,
) -> Change | None:
    live = [own for corpus in state.corpora for own in state.id_ranges(corpus, "sentence_id")]
    if not within(ids, live).all():
        raise StoreError("Some of the text was dropped while its meta was being set.")
    replaced = {}
    for file in state.table_files("sentences"):
        low, high = np.searchsorted(ids, [file.id_range[0], file.id_range[1] + 1])
        if low < high and file not in rewritten:
            rewritten[file] = _rewritten(log, file, updates)
        if new := rewritten.get(file):
            replaced[file] = new[0]
    return Change("annotate", list(replaced.values()), list(replaced)) if replaced else None


def _rewritten(log: Log, file: DataFile, updates: Updates) -> tuple[DataFile, int] | None:
    table = read_file(log.root, file)
    metas, changed = table["meta"].to_pylist(), 0
    for row, sentence in enumerate(table["sentence_id"].to_pylist()):
        old = dict(metas[row] or ())
        new = {k: v for k, v in {**old, **updates.get(sentence, {})}.items() if v is not None}
        if new != old:
            metas[row], changed = list(new.items()) or None, changed + 1
    if not changed:
        return None
    field = table.schema.field("meta")
    table = table.set_column(table.column_names.index("meta"), field, pa.array(metas, field.type))
    return write_file(log.root, file.partition, table), changed
