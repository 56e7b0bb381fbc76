"""The mean vector of each sense, in each corpus."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sensebase.schema.passages import Ids
from sensebase.store.entries import Space
from sensebase.store.files import vector_column
from sensebase.store.vectors import Vectors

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


def group_sums(
    vectors: Vectors, ids: Ids, groups: Ids, count: int
) -> tuple[NDArray[np.float64], Ids]:
    """Sum the vector of each id into its group, streaming: (count, dimension) sums, and sizes."""
    from scipy.sparse import csr_array

    sums, sizes = np.zeros((count, vectors.dimension)), np.zeros(count, np.int64)
    for rows, batch in vectors.scan(ids):
        present, members = np.unique(groups[rows], return_inverse=True)
        sums[present] += csr_array((np.ones(len(rows)), (members, np.arange(len(rows))))) @ batch
        sizes[present] += np.bincount(members)
    return sums, sizes


def sense_vectors(session: Session, space: Space) -> pa.Table:
    """The columns of `SENSE_KEY`, `n` and `vector`, for the senses with a stored vector."""
    vectors = session.vectors(space)

    def compute() -> pa.Table:
        senses = session.query(_USES)
        uses = senses["token_ids"].combine_chunks()
        groups = uses.value_parent_indices().to_numpy()
        sums, sizes = group_sums(vectors, uses.flatten().to_numpy(), groups, len(senses))
        seen = sizes > 0
        means = (sums[seen] / sizes[seen, None]).astype(np.float32)
        table = senses.select(SENSE_KEY).filter(seen).append_column("n", pa.array(sizes[seen]))
        return table.append_column("vector", vector_column(means))

    return session.derived.table("sense_vectors", vectors.files, compute)
