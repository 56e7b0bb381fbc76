"""Adding vectors: each token or sentence gets at most one in a space, whoever else is writing."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sensebase.schema.arrays import Ids, Matrix
from sensebase.schema.errors import InputError, ModelError, StoreError
from sensebase.schema.tables import TABLES, id_column
from sensebase.store import disk
from sensebase.store.entries import Change, DataFile, Default, Entry, Model, Partition, Space
from sensebase.store.files import filter_file, read_ids, vector_column, write_file
from sensebase.store.log import Log
from sensebase.store.ranges import within
from sensebase.store.state import State

DTYPES = ("float16", "float32")

# Queries mostly want the targets, or one lemma; kept together, they fill few row groups.
EMBEDDING_ORDER = [("is_target", "descending"), ("lemma", "ascending"), ("token_id", "ascending")]

_HALF = np.finfo(np.float16)
# A vector wholly below this would reach float16's subnormal range and lose its direction.
_HALF_FLOOR = float(_HALF.smallest_normal) * 16


def checked_dtype(dtype: str) -> str:
    if dtype not in DTYPES:
        raise InputError(f"Vectors cannot be stored as {dtype!r}. Use float16 or float32.")
    return dtype


def write_vectors(
    root: Path, space: Space, rows: pa.Table, vectors: Matrix, *, dtype: str
) -> DataFile:
    """Write one file from the token or sentence rows of one corpus, and their vectors."""
    peaks = np.maximum(vectors.max(axis=1), -vectors.min(axis=1))
    if not np.isfinite(peaks).all():
        raise ModelError(f"{space} gave NaN or infinity, which is never stored.")
    fits_half = not ((peaks > _HALF.max) | ((peaks > 0) & (peaks < _HALF_FLOOR))).any()
    stored: NDArray[np.floating] = vectors
    if space.pooling is None:
        if dtype == "float16" and fits_half:
            stored = vectors.astype(np.float16)
        order = pc.sort_indices(rows, EMBEDDING_ORDER)
        rows, stored = rows.take(order), stored[order.to_numpy()]
    shared = space._asdict()
    columns = {
        field.name: pa.repeat(pa.scalar(shared[field.name], field.type), len(rows))
        if field.name in shared
        else rows[field.name].cast(field.type)
        for field in list(TABLES[space.table])[:-1]
    }
    table = pa.table(columns | {"vector": vector_column(stored)})
    return write_file(root, Partition(space.table, rows["corpus"][0].as_py(), *space), table)


def stored_ids(root: Path, state: State, partition: Partition, low: int, high: int) -> Ids:
    """The ids that a partition holds between `low` and `high`, and perhaps others."""
    return read_ids(root, (f for f in state.partitions.get(partition, []) if f.overlaps(low, high)))


def commit_vectors(log: Log, model: Model, files: Sequence[DataFile]) -> list[DataFile]:
    """Commit written files of a registered model, and return what was committed.

    Rows that a rival stored first, or whose text has gone meanwhile, are left out.
    """
    pending = list(files)

    def decide(state: State) -> Change | None:
        current = state.models.get(model.name)
        if current is None or current.fingerprint != model.fingerprint:
            raise StoreError(f"{model.name} was dropped while its vectors were being computed.")
        pending[:] = keep_new_rows(log.root, state, pending)
        return Change("embed", with_default(state, pending)) if pending else None

    log.commit(decide)
    return pending


def keep_new_rows(root: Path, state: State, files: Sequence[DataFile]) -> list[DataFile]:
    """Trim uncommitted files to the rows that the store wants and lacks."""
    kept = []
    for file in files:
        if state.holds(file):
            continue
        trimmed = _new_rows(root, state, file)
        if trimmed is not file:
            disk.discard(root / file.path)
        if trimmed:
            kept.append(trimmed)
    return kept


def _new_rows(root: Path, state: State, file: DataFile) -> DataFile | None:
    partition = file.partition
    live = state.id_ranges(partition.corpus, id_column(partition.table))

    def is_new(ids: Ids) -> NDArray[np.bool_]:
        taken = stored_ids(root, state, partition, *file.id_range)
        return within(ids, live) & ~np.isin(ids, taken)

    return filter_file(root, file, is_new)


def with_default(state: State, files: Sequence[DataFile]) -> list[Entry]:
    """The files, and if they are the store's first vectors, their highest layer as its default."""
    spaces = [file.partition.space for file in files if file.partition.space]
    if state.default or not spaces:
        return list(files)
    return [*files, Default(spaces[0].model, max(space.layer for space in spaces))]
