"""Changing the `meta` of stored sentences. Their ids stay, and so do their vectors and labels."""

import dataclasses
from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from sensebase.errors import InputError, StoreError
from sensebase.messages import option
from sensebase.schema.tables import SENTENCES
from sensebase.store.files.parquet import read_rows, rewritten, with_column
from sensebase.store.log.entries import Change, DataFile, Entry, within
from sensebase.store.log.state import State

# For each sentence's id, the keys to set. None removes one.
Updates = Mapping[int, Mapping[str, str | None]]


def meta_change(root: Path, state: State, updates: Updates, *, replace: bool) -> tuple[Change, int]:
    """Write the files that hold these sentences anew. Also returns how many sentences differ.

    Without `replace`, giving a key another value than it has is refused before any write.
    """
    ids = np.array(sorted(updates), np.int64)
    if not within(ids, [ids for source in state.sources for ids in source.sentences]).all():
        raise StoreError("Some of the text was dropped while its meta was being set.")
    new_metas: dict[DataFile, dict[int, dict[str, str]]] = defaultdict(dict)
    overwritten, corrected = [], defaultdict(set)
    for file in state.table_files("sentences"):
        for row in (row for rows in read_rows(root, [file], ids) for row in rows.to_pylist()):
            sentence, old = row["sentence_id"], dict(row["meta"] or ())
            new = {k: v for k, v in {**old, **updates[sentence]}.items() if v is not None}
            if new != old:
                new_metas[file][sentence] = new
            for key in (key for key in old if new.get(key, old[key]) != old[key]):
                overwritten.append(
                    f"sentence {sentence} has the {key} {old[key]!r}, not {new[key]!r}"
                )
                corrected[file.partition.corpus, row["source"]].add(key)
    if overwritten and not replace:
        raise InputError(
            f"This would overwrite {len(overwritten):,} stored values, so nothing was changed: "
            f"{overwritten[0]}. Overwrite them with {option('replace', True)}, or choose other "
            f"sentences with {option('where')}."
        )

    put: list[Entry] = [rewritten(root, [f], partial(with_metas, m)) for f, m in new_metas.items()]
    put += (
        dataclasses.replace(source, corrected_meta=sorted({*source.corrected_meta, *keys}))
        for source in state.sources
        if (keys := corrected.get((source.corpus, source.name)))
    )
    changed = sum(map(len, new_metas.values()))
    keys_given = ", ".join(sorted({key for values in updates.values() for key in values}))
    summary = f"meta of {changed:,} sentences: {keys_given}" if changed else None
    return Change("annotate", put, list(new_metas), summary=summary), changed


def with_metas(metas: Mapping[int, Mapping[str, str]], sentences: pa.Table) -> pa.Table:
    """Rows of `sentences`, of which those with these ids have another meta."""
    pairs = zip(sentences["sentence_id"].to_pylist(), sentences["meta"].to_pylist(), strict=True)
    column = [list(metas[id_].items()) if id_ in metas else old for id_, old in pairs]
    return with_column(sentences, "meta", pa.array(column, SENTENCES.field("meta").type))
