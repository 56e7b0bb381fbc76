"""Checking that a store's files are what its log says, and that their rows refer to each other."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, fields
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sensebase.errors import StoreError
from sensebase.messages import call, format_bytes
from sensebase.schema.report import Report, columns
from sensebase.schema.tables import VECTOR_TABLES, id_column
from sensebase.store.files import checks, derived, disk
from sensebase.store.files.parquet import read_file, read_ids, stated_partition
from sensebase.store.index import segments
from sensebase.store.log.commits import Log
from sensebase.store.log.entries import Change, DataFile, Partition, Request, membership, size
from sensebase.store.log.state import State
from sensebase.store.log.survey import LogSurvey

_REPORT = columns("file problem: string, set_aside: bool, corpus model: string, layer: int32")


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
    root, survey = log.root, LogSurvey(log)
    in_log = [Problem(p.relative_to(root).as_posix(), why) for p, why in survey.problems().items()]
    unknown = survey.unknown_files()
    if not in_log and survey.may_lack_its_end():
        why = "may lack its last entries: there are files that none of them names"
        in_log.append(Problem("log", why))
    problems = [*in_log, *file_problems(root, survey.state)]
    vectors = [p.file for p in problems if p.file and p.is_recomputable]
    set_aside = set_aside and not survey.problems()
    if set_aside:
        set_vectors_aside(log, vectors)
    rows = [
        {
            "file": problem.path,
            "problem": problem.problem,
            "set_aside": set_aside and problem.is_recomputable,
            **(asdict(problem.file.partition) if problem.file else {}),
        }
        for problem in problems
    ]
    notes = [f"Checked {len(survey.state.files):,} files: {len(problems) or 'no'} problems."]
    if unknown and not in_log:
        notes.append(
            f"{len(unknown):,} files ({format_bytes(total_bytes(unknown))}) are in no commit, as "
            f"after an interrupted write. {call('compact')} sets them aside."
        )
    if cleared := clear_damaged_derived(root):
        notes.append(f"{cleared} derived files were damaged, and are rebuilt when next needed.")
    if vectors and not in_log:
        first = "Now" if set_aside else f"Run {call('verify', set_aside=True)}, and then"
        notes.append(f"{first} repeat the command that made those vectors: it computes just them.")
    if len(vectors) < len(problems):
        notes.append(f"Restore the files from a copy, or rebuild what can be: {call('repair')}")
    table = pa.Table.from_pylist(rows, _REPORT)
    return Report(table, tuple(notes), hidden=("corpus", "model", "layer"))


def total_bytes(paths: Sequence[Path]) -> int:
    return sum(path.stat().st_size for path in paths if path.exists())


def file_problems(root: Path, state: State) -> list[Problem]:
    """Reads every live file whole, whether or not it has passed before."""
    is_live = cache(lambda corpus, column: membership(state.id_ranges(corpus, column)))

    def broken_reference(file: DataFile) -> str | None:
        partition, column = file.partition, id_column(file.partition.table)
        if partition.model is not None and partition.model not in state.models:
            return f"belongs to the unknown model {partition.model}"
        if column is None:
            return None
        id_columns = [column, "sentence_id"] if partition.table == "tokens" else [column]
        table = read_file(root, file, id_columns)
        for name in table.column_names:
            ids = table[name].to_numpy()
            if len(strays := ids[~is_live(partition.corpus, name)(ids)]):
                return f"has the {name} {strays[0]}, which is not in the corpus {partition.corpus}"
        if (table[column].to_numpy().min(), table[column].to_numpy().max()) != file.id_range:
            return "has other ids than the log says"
        return None

    problems = []
    for partition, files in state.partitions.items():
        sound = []
        for file in files:
            try:
                problem = checks.damage(root, file, again=True) or _misdescribed(root, file)
                problem = problem or broken_reference(file)
            except (OSError, ValueError, StoreError) as error:
                problem = f"cannot be read: {error}"
            if problem:
                problems.append(Problem(file.path, problem, file))
            else:
                sound.append(file)
        if id_column(partition.table) and partition.table != "labels":
            problems += _repeated_ids(root, sound)
    return [*problems, *_missing_text(state)]


def _misdescribed(root: Path, file: DataFile) -> str | None:
    with pq.ParquetFile(root / file.path) as parquet:
        if (rows := parquet.metadata.num_rows) != file.rows:
            return f"has {rows:,} rows, not {file.rows:,}"
        stated = stated_partition(parquet, file.partition.table)
    for name in (field.name for field in fields(Partition)):
        if getattr(stated, name) not in (None, logged := getattr(file.partition, name)):
            return f"has the {name} {getattr(stated, name)}, not {logged}"
    return None


def _repeated_ids(root: Path, files: Sequence[DataFile]) -> Iterator[Problem]:
    """Keeps just the ids that a later file's range can reach."""
    earlier = np.empty(0, np.int64)
    for file in sorted(files, key=lambda file: file.id_range):
        earlier = earlier[earlier >= file.id_range[0]]
        ids = np.sort(np.concatenate([earlier, read_ids(root, [file])]), kind="stable")
        if len(repeated := ids[1:][ids[1:] == ids[:-1]]):
            yield Problem(file.path, f"repeats the id {repeated[0]}", file)
        else:
            earlier = ids


def _missing_text(state: State) -> Iterator[Problem]:
    for corpus in state.corpora:
        for table, column in (("sentences", "sentence_id"), ("tokens", "token_id")):
            expected = size(state.id_ranges(corpus, column))
            if (rows := state.rows(Partition(table, corpus))) != expected:
                yield Problem("log", f"lists {rows:,} {table} of {corpus}, not {expected:,}")


def request_for(partition: Partition, rows: int) -> list[Request]:
    """What marks a partition of vectors as unfinished until it has so many rows."""
    if (space := partition.space) is None or partition.table not in VECTOR_TABLES:
        return []
    tokens, pools = ("none", [space.pooling]) if space.pooling else ("all", [])
    return [Request(space.model, [space.layer], tokens, pools, partition.corpus, rows=rows)]


def set_vectors_aside(log: Log, files: Sequence[DataFile]) -> None:
    """Take files out of the store, so that their rows count as missing, and keep their bytes."""

    def decide(state: State) -> Change | None:
        holes = [
            request
            for partition in dict.fromkeys(file.partition for file in files)
            if partition.model in state.models
            for request in request_for(partition, state.rows(partition))
        ]
        return Change("set_aside", holes, files) if files else None

    log.commit(decide)
    with disk.writing(log.root):
        for path in (log.root / file.path for file in files):
            if path.exists():
                disk.set_aside(log.root, path)


def clear_damaged_derived(root: Path) -> int:
    """Delete derived files that do not read back. They are rebuilt when next needed."""
    cleared = 0
    for path in (root / derived.FOLDER).rglob("[!.]*.parquet"):
        if not path.is_relative_to(root / segments.FOLDER) and not derived.is_sound(path):
            disk.discard(path)
            cleared += 1
    return cleared
