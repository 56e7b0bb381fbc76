"""Checking that a store's files are what its log says, and that their rows refer to each other."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sensebase.errors import StoreError
from sensebase.messages import call
from sensebase.schema.report import Report
from sensebase.schema.tables import VECTOR_TABLES, id_column
from sensebase.store.files import derived, disk
from sensebase.store.files.parquet import checksum, read_file, read_ids
from sensebase.store.index import segments
from sensebase.store.log.commits import Log
from sensebase.store.log.entries import (
    Change,
    DataFile,
    Partition,
    Request,
    dump_change,
    size,
    within,
)
from sensebase.store.log.state import State

DAMAGED_FOLDER = "damaged"

_REPORT = pa.schema(
    [
        ("file", pa.string()),
        ("problem", pa.string()),
        ("set_aside", pa.bool_()),
        ("corpus", pa.string()),
        ("model", pa.string()),
        ("layer", pa.int32()),
    ]
)


@dataclass(frozen=True)
class Problem:
    """`file` is the log's entry for the path, if it is a data file."""

    path: str
    problem: str
    file: DataFile | None = None

    @property
    def is_recomputable(self) -> bool:
        tables = (*VECTOR_TABLES, "skipped")
        return self.file is not None and self.file.partition.table in tables


def verify(log: Log, *, set_aside: bool) -> Report:
    state = log.read()
    problems = _find_problems(log, state)
    vectors = [p.file for p in problems if p.file and p.is_recomputable]
    if set_aside:
        _set_aside(log, vectors)
    rows = [
        {
            "file": problem.path,
            "problem": problem.problem,
            "set_aside": set_aside and problem.is_recomputable,
            **(asdict(problem.file.partition) if problem.file else {}),
        }
        for problem in problems
    ]
    notes = [f"Checked {len(state.files):,} files: {len(problems) or 'no'} problems."]
    if cleared := _clear_damaged_derived(log.root):
        notes.append(f"{cleared} derived files were damaged, and are rebuilt when next needed.")
    if vectors:
        first = "Now" if set_aside else f"Run {call('verify', set_aside=True)}, and then"
        notes.append(f"{first} repeat the command that made those vectors: it computes just them.")
    if len(vectors) < len(problems):
        notes.append(
            "Restore the other files from a copy, or drop what they hold and add it again."
        )
    table = pa.Table.from_pylist(rows, _REPORT)
    return Report(table, tuple(notes), hidden=("corpus", "model", "layer"))


def _find_problems(log: Log, state: State) -> list[Problem]:
    problems = list(_log_problems(log, state))
    for partition, files in state.partitions.items():
        sound = []
        for file in files:
            if problem := _damage(log.root, file) or _broken_reference(log.root, state, file):
                problems.append(Problem(file.path, problem, file))
            else:
                sound.append(file)
        if id_column(partition.table) and partition.table != "labels":
            problems += _repeated_ids(log.root, sound)
    return [*problems, *_missing_text(state)]


def _log_problems(log: Log, state: State) -> Iterator[Problem]:
    """Opening a store starts from a checkpoint. Replaying every entry must end the same."""
    changes = []
    for version in range(1, state.version + 1):
        with suppress(StoreError):
            if change := log.entry(version):
                changes.append(change)
                continue
        yield Problem(f"log/{version:012}.json", "is missing or unreadable")
    if len(changes) == state.version and _listing(State().after(changes)) != _listing(state):
        yield Problem("log", "has a checkpoint that disagrees with its entries: delete it")


def _listing(state: State) -> bytes:
    return dump_change(state.as_change()).partition(b'"put"')[2]


def _damage(root: Path, file: DataFile) -> str | None:
    path = root / file.path
    try:
        if (found := path.stat().st_size) != file.bytes:
            return f"has {found:,} bytes, not {file.bytes:,}"
        if checksum(path) != file.sha256:
            return "does not match its checksum"
        if (found := pq.read_metadata(path).num_rows) != file.rows:
            return f"has {found:,} rows, not {file.rows:,}"
    except FileNotFoundError:
        return "is missing"
    except (OSError, pa.ArrowInvalid) as error:
        return f"cannot be read: {error}"
    return None


def _broken_reference(root: Path, state: State, file: DataFile) -> str | None:
    partition, column = file.partition, id_column(file.partition.table)
    if partition.model is not None and partition.model not in state.models:
        return f"belongs to the unknown model {partition.model}"
    if column is None:
        return None
    columns = [column, "sentence_id"] if partition.table == "tokens" else [column]
    table = read_file(root, file, columns)
    for name in columns:
        ids = table[name].to_numpy()
        if len(strays := ids[~within(ids, state.id_ranges(partition.corpus, name))]):
            return f"has the {name} {strays[0]}, which is not in the corpus {partition.corpus}"
    if (table[column].to_numpy().min(), table[column].to_numpy().max()) != file.id_range:
        return "has other ids than the log says"
    return None


def _repeated_ids(root: Path, files: Sequence[DataFile]) -> Iterator[Problem]:
    earlier: list[DataFile] = []
    for file in sorted(files, key=lambda file: file.id_range):
        earlier = [other for other in earlier if other.overlaps(*file.id_range)] + [file]
        ids = read_ids(root, earlier)
        distinct, counts = np.unique(ids, return_counts=True)
        if len(repeated := distinct[counts > 1]):
            yield Problem(file.path, f"repeats the id {repeated[0]}", earlier.pop())


def _missing_text(state: State) -> Iterator[Problem]:
    for corpus in state.corpora:
        for table, column in (("sentences", "sentence_id"), ("tokens", "token_id")):
            expected = size(state.id_ranges(corpus, column))
            found = sum(file.rows for file in state.partitions.get(Partition(table, corpus), []))
            if found != expected:
                yield Problem("log", f"lists {found:,} {table} of {corpus}, not {expected:,}")


def _set_aside(log: Log, files: Sequence[DataFile]) -> None:
    """Take files out of the store, so that their rows count as missing, and keep their bytes."""

    def decide(state: State) -> Change | None:
        holes = [
            Request(
                space.model,
                [space.layer],
                tokens="none" if space.pooling else "all",
                pools=[space.pooling] if space.pooling else [],
                corpus=partition.corpus,
                rows=sum(file.rows for file in state.partitions.get(partition, [])),
            )
            for partition in {file.partition for file in files}
            if (space := partition.space)
        ]
        return Change("set_aside", holes, files) if files else None

    log.commit(decide)
    with disk.writing(log.root):
        for path in (log.root / file.path for file in files):
            if path.exists():
                disk.make_folder(log.root / DAMAGED_FOLDER)
                path.replace(log.root / DAMAGED_FOLDER / path.name)


def _clear_damaged_derived(root: Path) -> int:
    """Delete derived files that do not read back. They are rebuilt when next needed."""
    cleared = 0
    for path in (root / derived.FOLDER).rglob("*.parquet"):
        if path.is_relative_to(root / segments.FOLDER):
            continue
        try:
            with pq.ParquetFile(path, page_checksum_verification=True) as parquet:
                for _ in parquet.iter_batches():
                    pass
        except (OSError, pa.ArrowInvalid):
            disk.discard(path)
            cleared += 1
    return cleared
