"""Adding vectors and sense spaces to stored text, each as one commit."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from sensebase.errors import InputError, ModelError, StoreError, check_choice
from sensebase.schema.arrays import Ids, Mask, Matrix, batched
from sensebase.schema.choices import Dtype
from sensebase.schema.quoting import checked_name
from sensebase.schema.tables import ID_LIMIT, SENSE_SPACES, TABLES
from sensebase.store.files import disk
from sensebase.store.files.parquet import (
    read_ids,
    read_rows,
    rewritten,
    vector_column,
    write_file,
    write_sorted,
)
from sensebase.store.files.vectors import Vectors
from sensebase.store.index.exact import as_matrix
from sensebase.store.log.commits import Log
from sensebase.store.log.entries import (
    Change,
    DataFile,
    Default,
    Entry,
    Model,
    NextIds,
    Partition,
    Space,
    within,
)
from sensebase.store.log.state import State
from sensebase.store.sql.session import Session

_HALF = np.finfo(np.float16)
# A vector wholly below this would reach float16's subnormal range and lose its direction.
_HALF_FLOOR = float(_HALF.smallest_normal) * 16
_FILE_VALUES = 50_000_000
# Far beyond any model, and small enough to list all the layers up to it.
_HIGHEST_LAYER = 1_000_000


def write_vectors(
    root: Path, space: Space, rows: pa.Table, vectors: Matrix, *, dtype: str
) -> DataFile:
    """Write one file from the token or sentence rows of one corpus, and their vectors."""
    peaks = np.maximum(vectors.max(axis=1), -vectors.min(axis=1))
    if not np.isfinite(peaks).all():
        raise ModelError(f"{space} gave NaN or infinity, which is never stored.")
    fits_half = not ((peaks > _HALF.max) | ((peaks > 0) & (peaks < _HALF_FLOOR))).any()
    is_half = dtype == "float16" and fits_half and space.pooling is None
    stored, shared = vectors.astype(np.float16) if is_half else vectors, space._asdict()
    columns = {
        field.name: pa.repeat(pa.scalar(shared[field.name], field.type), len(rows))
        if field.name in shared
        else rows[field.name].cast(field.type)
        for field in list(TABLES[space.table])[:-1]
    }
    table = pa.table(columns | {"vector": vector_column(stored)})
    return write_sorted(root, Partition(space.table, rows["corpus"][0].as_py(), *space), table)


def reserve_ids(log: Log, sentences: int, tokens: int) -> NextIds:
    """Take so many ids for good, and return the first of each."""

    def decide(state: State) -> Change:
        after = NextIds(state.next_ids.sentence + sentences, state.next_ids.token + tokens)
        if max(after.sentence, after.token) > ID_LIMIT:
            raise StoreError("The store has used up its ids. Start a new store.")
        return Change("reserve", [after])

    end = log.commit(decide).next_ids
    return NextIds(end.sentence - sentences, end.token - tokens)


def stored_ids(root: Path, state: State, partition: Partition, low: int, high: int) -> Ids:
    """The ids that a partition holds between `low` and `high`, and perhaps others."""
    parts = [np.empty(0, np.int64)]
    for file in (file for file in state.partitions.get(partition, []) if file.overlaps(low, high)):
        first, last = file.id_range
        parts.append(np.arange(first, last + 1) if file.is_full else read_ids(root, [file]))
    return np.concatenate(parts)


def commit_vectors(log: Log, model: Model, files: Sequence[DataFile]) -> list[DataFile]:
    """Commit written files of a registered model, and return what was committed.

    Rows that a rival stored first, or whose text has gone meanwhile, are left out.
    """
    pending = list(files)

    def decide(state: State) -> Change | None:
        _check_not_dropped(state, model)
        pending[:] = list(_trimmed(log.root, state, pending))
        return Change("embed", with_default(state, pending)) if pending else None

    log.commit(decide)
    return pending


def _check_not_dropped(state: State, model: Model) -> None:
    current = state.models.get(model.name)
    if current is None or current.fingerprint != model.fingerprint:
        raise StoreError(f"{model.name} was dropped while this command was running.")


def _trimmed(root: Path, state: State, files: Sequence[DataFile]) -> Iterator[DataFile]:
    """Uncommitted files, cut down to the rows that the store wants and lacks."""
    for file in (file for file in files if not state.holds(file)):
        if (kept := new_rows(root, state, file)) is not file:
            disk.discard(root / file.path)
        yield from [kept] if kept else []


def new_rows(root: Path, state: State, file: DataFile) -> DataFile | None:
    """The file, less rows whose text has gone and, unless they are labels, that are stored."""
    partition, ids = file.partition, read_ids(root, [file])
    ids = ids[within(ids, state.id_ranges(partition.corpus, partition.id_column))]
    if not partition.is_labels:
        ids = ids[~np.isin(ids, stored_ids(root, state, partition, *file.id_range))]
    if len(ids) in (0, file.rows):
        return file if len(ids) else None
    return rewritten(root, [file], lambda rows: rows.filter(np.isin(rows[0].to_numpy(), ids)))


def with_default(state: State, files: Sequence[DataFile]) -> list[Entry]:
    """The files, and if they are the store's first vectors, their highest layer as its default."""
    spaces = [file.partition.space for file in files if file.partition.space]
    if state.default or not spaces:
        return list(files)
    return [*files, Default(spaces[0].model, max(space.layer for space in spaces))]


def add_vectors(
    log: Log,
    session: Session,
    token_ids: ArrayLike,
    vectors: ArrayLike,
    space: Space,
    *,
    dtype: str,
) -> int:
    """Store a vector for each token, in one commit. Returns how many were new."""
    ids, matrix = _checked_ids(session.state, token_ids), as_matrix(vectors)
    checked_name("model", space.model)
    check_choice("dtype", dtype, get_args(Dtype))
    if not isinstance(space.layer, Integral) or not 0 <= space.layer <= _HIGHEST_LAYER:
        raise InputError(
            f"Give the vectors' real layer number, 0 to {_HIGHEST_LAYER:,}, not {space.layer!r}."
        )
    if len(ids) != len(matrix):
        raise InputError(f"There are {len(ids)} token ids but {len(matrix)} vectors.")
    space = Space(space.model, int(space.layer))
    _external_model(session.state, space, matrix.shape[1])
    new = _not_yet_stored(log, session.state, space, ids, matrix)
    new, pending = new[np.argsort(ids[new])], list[DataFile]()
    for corpus in session.state.corpora:
        rows = new[within(ids[new], session.state.id_ranges(corpus, "token_id"))]
        for part in batched(rows, max(1, _FILE_VALUES // matrix.shape[1])):
            files = session.state.partitions[Partition("tokens", corpus)]
            tokens = pa.concat_tables(read_rows(log.root, files, ids[part])).sort_by("token_id")
            pending.append(write_vectors(log.root, space, tokens, matrix[part], dtype=dtype))

    def decide(state: State) -> Change | None:
        model = _external_model(state, space, matrix.shape[1])
        if state.spaces.get(space) != session.state.spaces.get(space):
            _not_yet_stored(log, state, space, ids, matrix)
        pending[:] = list(_trimmed(log.root, state, pending))
        return Change("add_vectors", [model, *with_default(state, pending)]) if pending else None

    log.commit(decide)
    return sum(file.rows for file in pending)


def _external_model(state: State, space: Space, dimension: int) -> Model:
    model = state.models.get(space.model, Model(space.model, dimension, space.layer))
    if model.fingerprint is not None:
        raise ModelError(
            f"{model.name} names a model that sensebase runs itself, and other vectors are never "
            "mixed with its own. Give yours another name."
        )
    if model.dimension != dimension:
        raise InputError(f"{model.name} has {model.dimension} dimensions; these have {dimension}.")
    return replace(model, layers=max(model.layers, space.layer))


def _not_yet_stored(log: Log, state: State, space: Space, ids: Ids, matrix: np.ndarray) -> Ids:
    """The positions of the tokens without a vector. The others must be repeats."""
    new = np.ones(len(ids), bool)
    batches = Vectors(log.root, state, space).scan(ids) if space in state.spaces else ()
    for rows, stored in batches:
        if len(differing := rows[vectors_differ(stored, matrix[rows])]):
            raise InputError(
                f"Token {ids[differing[0]]} already has a different vector from {space}. "
                "Drop those vectors first, or give these another model name."
            )
        new[rows] = False
    return np.flatnonzero(new)


def vectors_differ(stored: Matrix, given: Matrix) -> Mask:
    """For each row, whether the two differ by more than storing them as float16 would explain."""
    tolerance = 2e-3 * np.abs(stored).max(axis=1)
    differs: Mask = np.abs(stored - given).max(axis=1) > tolerance
    return differs


def sense_space_partition(space: Space) -> Partition:
    return Partition("sense_spaces", model=space.model, layer=space.layer)


def save_sense_space(log: Log, model: Model, row: Mapping[str, Any]) -> int:
    """Commit a row of `sense_spaces`, in place of the one that its model and layer had.

    Returns the commit's number.
    """
    partition = sense_space_partition(Space(model.name, row["layer"]))
    file = write_file(log.root, partition, pa.Table.from_pylist([row], SENSE_SPACES))

    def decide(state: State) -> Change:
        _check_not_dropped(state, model)
        return Change("learn", [file], state.partitions.get(partition, []))

    return log.commit(decide).version


def _checked_ids(state: State, token_ids: ArrayLike) -> Ids:
    given = np.asarray(token_ids)
    if given.ndim != 1 or (given.size and given.dtype.kind not in "iu"):
        raise InputError("Token ids must be a flat sequence of whole numbers.")
    ids = given.astype(np.int64)
    distinct, counts = np.unique(ids, return_counts=True)
    if (counts > 1).any():
        raise InputError(f"Token {distinct[counts > 1][0]} is given more than once.")
    if len(unknown := ids[~within(ids, state.token_ranges)]):
        raise InputError(f"The store has no token {unknown[0]}. Take ids from the tokens view.")
    return ids
