"""Moving staged text into the store, whole, under ids reserved for it."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow.compute as pc

from sensebase.ingest.staging import StagedText, sentence_ranges
from sensebase.schema.errors import InputError, StoreError
from sensebase.schema.quoting import literal
from sensebase.schema.tables import ID_LIMIT
from sensebase.store import disk
from sensebase.store.entries import Change, DataFile, NextIds, Ranges, StoredSource
from sensebase.store.files import read_file, write_file
from sensebase.store.log import Log
from sensebase.store.ranges import within
from sensebase.store.removal import without_sources
from sensebase.store.session import Session
from sensebase.store.state import State

logger = logging.getLogger(__name__)


class OvertakenError(Exception):
    """Another writer changed the corpus since it was compared with the input."""


def refuse_repeated_instances(preview: Session, staged: StagedText) -> None:
    """The same test instance from two files would be scored, or trained on, twice."""
    repeated = preview.query(f"""
        SELECT instance_id, min(source), max(source), list(sentence_id) FROM occurrences
        WHERE corpus = {literal(staged.corpus)} AND instance_id IS NOT NULL AND dataset IS NOT NULL
        GROUP BY dataset, language, instance_id HAVING count(*) > 1 ORDER BY ALL
    """)
    outdated = sentence_ranges(staged.replaced)
    for instance, first, second, sentences in zip(*repeated.columns, strict=True):
        if (~within(sentences.values.to_numpy(), outdated)).sum() > 1:
            raise InputError(
                f"The instance {instance} is in both {first} and {second}, and would count twice "
                f"in the corpus {staged.corpus}. Leave one out, or give it another --corpus."
            )


def report_lost_labels(preview: Session, staged: StagedText) -> None:
    if not staged.replaced:
        return
    labels = preview.query("SELECT label_set, token_id FROM labels")
    outdated = [ids for source in staged.replaced for ids in source.tokens]
    lost = labels.filter(within(labels["token_id"].to_numpy(), outdated))
    for row in lost.group_by("label_set").aggregate([([], "count_all")]).to_pylist():
        logger.warning("Replacing loses %d labels of %s.", row["count_all"], row["label_set"])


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
