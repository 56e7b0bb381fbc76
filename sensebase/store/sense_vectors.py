"""The mean vector of each sense, in each corpus."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sensebase.schema.arrays import Ids, Matrix
from sensebase.store.entries import Space
from sensebase.store.files import vector_column

if TYPE_CHECKING:
    from sensebase.store.session import Session

SENSE_KEY = ("corpus", "lemma", "pos", "sense")

_USES = """
SELECT corpus, lemma, pos, sense, list(token_id) AS token_ids
FROM (
    SELECT token_id, corpus, lemma, sense_pos(pos) AS pos, unnest(senses) AS sense
    FROM tokens WHERE sense IS NOT NULL
) GROUP BY ALL ORDER BY corpus, lemma, pos, sense
"""


def add_rows(sums: NDArray[np.floating], owners: Ids, vectors: Matrix) -> None:
    """Add each vector to the row of `sums` that owns it."""
    from scipy.sparse import csr_array

    if len(owners):
        present, members = np.unique(owners, return_inverse=True)
        ones = np.ones(len(owners), sums.dtype)
        sums[present] += csr_array((ones, (members, np.arange(len(owners))))) @ vectors


def sense_vectors(session: Session, space: Space) -> pa.Table:
    """The columns of `SENSE_KEY`, `n` and `vector`, for the senses with a stored vector."""
    vectors = session.vectors(space)

    def compute() -> pa.Table:
        senses = session.query(_USES)
        uses = senses["token_ids"].combine_chunks()
        owners = uses.value_parent_indices().to_numpy()
        sums, sizes = np.zeros((len(senses), vectors.dimension)), np.zeros(len(senses), np.int64)
        for rows, batch in vectors.scan(uses.flatten().to_numpy()):
            add_rows(sums, owners[rows], batch)
            np.add.at(sizes, owners[rows], 1)
        seen = sizes > 0
        means = (sums[seen] / sizes[seen, None]).astype(np.float32)
        table = senses.select(SENSE_KEY).filter(seen).append_column("n", pa.array(sizes[seen]))
        return table.append_column("vector", vector_column(means))

    return session.derived.table("sense_vectors", vectors.files, compute)
