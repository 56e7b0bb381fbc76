"""Rows that users bring for stored tokens: vectors computed elsewhere, and labels."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from numbers import Integral

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from sensebase.schema.arrays import Ids
from sensebase.schema.errors import InputError, ModelError, StoreError
from sensebase.schema.quoting import checked_name
from sensebase.schema.tables import LABELS
from sensebase.store.entries import Change, DataFile, Model, Partition, Space
from sensebase.store.files import write_file
from sensebase.store.log import Log
from sensebase.store.ranges import within
from sensebase.store.search import as_matrix
from sensebase.store.session import Session
from sensebase.store.state import State
from sensebase.store.vector_writes import checked_dtype, keep_new_rows, with_default, write_vectors
from sensebase.store.vectors import Vectors

_FILE_VALUES = 50_000_000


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
    checked_dtype(dtype)
    if not isinstance(space.layer, Integral) or space.layer < 0:
        raise InputError(f"Give the vectors' real layer number, 0 or more, not {space.layer!r}.")
    if len(ids) != len(matrix):
        raise InputError(f"There are {len(ids)} token ids but {len(matrix)} vectors.")
    space = Space(space.model, int(space.layer))
    _external_model(session.state, space, matrix.shape[1])
    new = _not_yet_stored(log, session.state, space, ids, matrix)

    pending: list[DataFile] = []
    step = max(1, _FILE_VALUES // matrix.shape[1])
    for _, rows in _by_corpus(session.state, ids, new):
        for start in range(0, len(rows), step):
            part = rows[start : start + step]
            tokens = session.query(
                "FROM tokens SEMI JOIN wanted USING (token_id) ORDER BY token_id",
                {"wanted": pa.table({"token_id": ids[part]})},
            )
            pending.append(write_vectors(log.root, space, tokens, matrix[part], dtype=dtype))

    def decide(state: State) -> Change | None:
        model = _external_model(state, space, matrix.shape[1])
        if state.spaces.get(space) != session.state.spaces.get(space):
            _not_yet_stored(log, state, space, ids, matrix)
        pending[:] = keep_new_rows(log.root, state, pending)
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
    if space in state.spaces:
        for rows, stored in Vectors(log.root, state, space).scan(ids):
            rounding = 2e-3 * np.abs(stored).max(axis=1)
            differs = np.abs(stored - matrix[rows]).max(axis=1) > rounding
            if differs.any():
                raise InputError(
                    f"Token {ids[rows[differs][0]]} already has a different vector from {space}. "
                    "Drop those vectors first, or give these another model name."
                )
            new[rows] = False
    return np.flatnonzero(new)


def save_labels(
    log: Log,
    label_set: str,
    token_ids: ArrayLike,
    labels: Sequence[str | None],
    scores: Sequence[float | None] | None = None,
) -> None:
    """Label tokens in one commit. A later label replaces an earlier one, and None retracts it."""
    checked_name("label set", label_set)
    start = log.read()
    ids = _checked_ids(start, token_ids)
    table = pa.table(
        [ids, [label_set] * len(ids), labels, [None] * len(ids) if scores is None else scores],
        schema=LABELS,
    )
    files = [
        write_file(log.root, Partition("labels", corpus, name=label_set), table.take(rows))
        for corpus, rows in _by_corpus(start, ids, np.arange(len(ids)))
    ]

    def decide(state: State) -> Change | None:
        if not within(ids, state.token_ranges).all():
            raise StoreError("Some of the text was dropped while it was being labelled.")
        revised = [replace(file, revision=state.version + 1) for file in files]
        return Change("label", revised) if files else None

    log.commit(decide)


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


def _by_corpus(state: State, ids: Ids, rows: Ids) -> Iterator[tuple[str, Ids]]:
    """Split positions in `ids` by corpus, each part in the order of its ids."""
    rows = rows[np.argsort(ids[rows])]
    for corpus in state.corpora:
        inside = within(ids[rows], state.id_ranges(corpus, "token_id"))
        if inside.any():
            yield corpus, rows[inside]
