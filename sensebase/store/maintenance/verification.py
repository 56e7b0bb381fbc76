"""Checking that a store's files are what its log says, and that their rows refer to each other."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sensebase.errors import StoreError
from sensebase.messages import call
from sensebase.schema.report import Report, columns
from sensebase.store.files import checks, derived, disk
from sensebase.store.files.parquet import opened, read_ids, stated_partition
from sensebase.store.index.maintain import discard_damaged, indexed_spaces, update_indexes
from sensebase.store.log.entries import (
    Change,
    DataFile,
    Partition,
    Ranges,
    Request,
    merged,
    size,
    within,
)
from sensebase.store.log.state import State
from sensebase.store.log.survey import LogSurvey
from sensebase.store.sql.session import Store

_REPORT = columns("file problem: string, set_aside: bool, corpus model: string, layer: int32")


class Problem(NamedTuple):
    """`file` is the log's entry for the path, if it is a data file."""

    path: str
    problem: str
    file: DataFile | None = None


def verify(store: Store, set_aside: bool) -> Report:
    disk.refuse_if_remote(root := store.root)
    survey = LogSurvey(store.log)
    in_log = [Problem(p.relative_to(root).as_posix(), why) for p, why in survey.faults.items()]
    if not in_log and survey.may_lack_its_end():
        why = "may lack its last entries: there are files that none of them names"
        in_log.append(Problem("log", why))
    problems = [*in_log, *file_problems(root, survey.state)]
    vectors = [file for _, _, file in problems if file and file.partition.is_recomputable]
    moved = vectors if set_aside and not survey.faults else []
    if moved:
        store.log.commit(lambda state: Change("set_aside", requests_for(state, moved), moved))
        with disk.writing(root):
            for file in moved:
                disk.set_aside(root, root / file.path)

    notes = [f"Checked {len(survey.state.files):,} files: {len(problems) or 'no'} problems."]
    if moved:
        notes.append("Now repeat the command that made those vectors: it computes just them.")
    if len(moved) < len(problems):
        notes.append(f"Restore the files from a copy, or rebuild what can be: {call('repair')}")
    notes += () if survey.faults else mend_derived(store)
    rows = [
        {"file": path, "problem": problem, "set_aside": file in moved}
        | (asdict(file.partition) if file else {})
        for path, problem, file in problems
    ]
    table = pa.Table.from_pylist(rows, _REPORT)
    return Report(table, tuple(notes), hidden=("corpus", "model", "layer"))


def requests_for(state: State, files: Sequence[DataFile]) -> list[Request]:
    """What marks vectors as unfinished once these files of theirs have left the store."""
    partitions = dict.fromkeys(file.partition for file in files)
    known = (p for p in partitions if p.model in state.models and p.corpus in state.corpora)
    return [request for partition in known for request in partition.request(state.rows(partition))]


def file_problems(root: Path, state: State) -> Iterator[Problem]:
    """Reads every live file whole, whether or not it has passed before."""
    for partition, files in state.partitions.items():
        live = {
            c: merged(state.id_ranges(partition.corpus, c)) for c in ("token_id", "sentence_id")
        }
        earlier = np.empty(0, np.int64)
        for file in sorted(files, key=lambda file: file.id_range):
            try:
                problem = checks.damage(root, file, again=True) or _misdescribed(root, file, live)
            except StoreError as error:
                problem = f"cannot be read: {error.__cause__}"
            if not problem and partition.model and partition.model not in state.models:
                problem = f"belongs to the unknown model {partition.model}"
            if not problem and partition.id_column and not partition.is_labels:
                # Only the ids that this file's range can reach are kept.
                ids = np.sort(
                    np.append(earlier[earlier >= file.id_range[0]], read_ids(root, [file]))
                )
                if len(repeated := ids[1:][ids[1:] == ids[:-1]]):
                    problem = f"repeats the id {repeated[0]}"
                else:
                    earlier = ids
            if problem:
                yield Problem(file.path, problem, file)
    for corpus in state.corpora:
        for text in (Partition("sentences", corpus), Partition("tokens", corpus)):
            rows, expected = state.rows(text), size(state.id_ranges(corpus, text.id_column))
            if rows != expected:
                yield Problem("log", f"lists {rows:,} {text.table} of {corpus}, not {expected:,}")


def _misdescribed(root: Path, file: DataFile, live: Mapping[str, Ranges]) -> str | None:
    """`live` are the ids of the file's corpus, by column."""
    partition, column = file.partition, file.partition.id_column
    with opened(root, file) as parquet:
        if (rows := parquet.metadata.num_rows) != file.rows:
            return f"has {rows:,} rows, not {file.rows:,}"
        for name, stated in asdict(stated_partition(parquet, partition.table)).items():
            if stated not in (None, logged := getattr(partition, name)):
                return f"has the {name} {stated}, not {logged}"
        if column is None:
            return None
        table = parquet.read(list(live) if partition.table == "tokens" else [column])
    for name in table.column_names:
        ids = table[name].to_numpy()
        if len(strays := ids[~within(ids, live[name])]):
            return f"has the {name} {strays[0]}, which is not in the corpus {partition.corpus}"
        if name == column and (ids.min(), ids.max()) != file.id_range:
            return "has other ids than the log says"
    return None


def mend_derived(store: Store) -> Iterator[str]:
    """Delete derived files that do not read back, build damaged indexes again, and yield notes."""
    root = store.root
    tables = (root / derived.FOLDER).glob("[!.]*.parquet")
    if damaged := [path for path in tables if not derived.is_sound(path)]:
        yield f"{len(damaged)} derived files were damaged, and are rebuilt when next needed."
    for path in damaged:
        disk.discard(path)
    for space in indexed_spaces(root, store.log.read()):
        if discard_damaged(root, space):
            yield f"The index of {space} was damaged."
            yield from update_indexes(store, [space])
