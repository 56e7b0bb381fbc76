"""Moving staged text into the store, whole, under ids reserved for it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow.compute as pc

from sensebase.errors import StoreError
from sensebase.ingest.staging import StagedText
from sensebase.schema.tables import ID_LIMIT
from sensebase.store.files import disk
from sensebase.store.files.parquet import read_file, write_file
from sensebase.store.log.commits import Log
from sensebase.store.log.entries import Change, DataFile, NextIds, Ranges, StoredSource
from sensebase.store.log.state import State
from sensebase.store.maintenance.removal import without_sources


class OvertakenError(Exception):
    """Another writer changed the corpus since it was compared with the input."""


def commit_text(log: Log, staged: StagedText) -> tuple[list[DataFile], list[StoredSource]]:
    """Returns the new files, and the sources' records with their final ids."""
    if not staged.changed and not staged.replaced:
        return [], list(staged.sources)
    shift = _reserve(log, staged)
    files = [_move_in(log.root, file, shift) for file in staged.files]
    first = staged.state.next_ids

    def renumbered(sources: Sequence[StoredSource]) -> list[StoredSource]:
        return [
            replace(
                source,
                sentences=_shifted(source.sentences, first.sentence, shift.sentence),
                tokens=_shifted(source.tokens, first.token, shift.token),
            )
            for source in sources
        ]

    def decide(state: State) -> Change:
        _check_not_overtaken(state, staged)
        old = without_sources(log.root, state, staged.replaced)
        return Change("ingest", [*old.put, *files, *renumbered(staged.changed)], old.remove)

    try:
        log.commit(decide)
    except OvertakenError:
        for file in files:
            disk.discard(log.root / file.path)
        raise
    return files, renumbered(staged.sources)


def _check_not_overtaken(state: State, staged: StagedText) -> None:
    if state.corpora.get(staged.corpus) != staged.state.corpora.get(staged.corpus):
        raise OvertakenError


def _reserve(log: Log, staged: StagedText) -> NextIds:
    """Reserve as many ids as the text has, and return how far they are from the provisional."""
    first, last = staged.state.next_ids, staged.next_ids

    def decide(state: State) -> Change:
        _check_not_overtaken(state, staged)
        free = state.next_ids
        after = NextIds(
            free.sentence + last.sentence - first.sentence, free.token + last.token - first.token
        )
        if max(after.sentence, after.token) > ID_LIMIT:
            raise StoreError("The store has used up its ids. Start a new store.")
        return Change("reserve", [after])

    reserved = log.commit(decide).next_ids
    return NextIds(reserved.sentence - last.sentence, reserved.token - last.token)


def _move_in(root: Path, file: DataFile, shift: NextIds) -> DataFile:
    table = read_file(root, file)
    for name, offset in (("sentence_id", shift.sentence), ("token_id", shift.token)):
        if name in table.column_names:
            column = table.column_names.index(name)
            table = table.set_column(column, name, pc.add(table[name], offset))
    return write_file(root, file.partition, table)


def _shifted(ranges: Ranges, first_new: int, offset: int) -> Ranges:
    return [
        [start + offset, stop + offset] if start >= first_new else [start, stop]
        for start, stop in ranges
        if start < stop
    ]
