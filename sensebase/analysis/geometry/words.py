"""Measures of each word and sense. One that is not defined is NaN.

The cosines between two sets of vectors add up to the dot product of their sums of unit vectors,
so no pair is ever formed. A token may have several senses, so vectors are first summed by cell:
the uses of one word that have the same senses. A word or a sense is then a sum of cells.
"""

import math
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from sensebase.analysis.geometry import measures
from sensebase.analysis.induction.words import Word, with_vectors
from sensebase.analysis.intervals import as_sums
from sensebase.analysis.transforms import Moments, Transform
from sensebase.schema.arrays import Floats, add_rows
from sensebase.store.files.vectors import Vectors
from sensebase.store.sql.session import Session

# The sums of so many words are held at once.
RUN_WORDS = 1000
# A word with more uses is read a block at a time.
MOST_HELD_USES = 10_000

_CELLS = """
SELECT lemma, pos, senses, list(token_id ORDER BY token_id) AS ids,
       dense_rank() OVER (ORDER BY lemma, pos) - 1 AS word
FROM uses GROUP BY lemma, pos, senses ORDER BY word, ids[1]
"""
_WORDS = """
SELECT lemma, pos, sum(len(ids))::BIGINT AS n, list(cell ORDER BY cell) AS cells
FROM cells GROUP BY ALL ORDER BY lemma, pos
"""
_SENSES = """
SELECT lemma, pos, sense, sum(len(ids))::BIGINT AS n, list(cell ORDER BY cell) AS cells
FROM cells, unnest(list_distinct(senses)) AS listed(sense)
GROUP BY lemma, pos, sense ORDER BY min([cell, list_position(senses, sense)])
"""


class Run:
    """Some consecutive `words` and their `senses`. Each is a table of names and counts `n`."""

    def __init__(self, session: Session, cells: pa.Table) -> None:
        tables = {"cells": cells.append_column("cell", [np.arange(len(cells))])}
        words, senses = session.query(_WORDS, tables), session.query(_SENSES, tables)
        self.words, self.senses = words.drop_columns("cells"), senses.drop_columns("cells")
        self._ids = pc.list_flatten(cells["ids"]).to_numpy()
        self._cell_of_use = pc.list_parent_indices(cells["ids"]).to_numpy()
        self._word_cells = _membership(words["cells"], len(cells))
        self._sense_cells = _membership(senses["cells"], len(cells))
        self._word_senses = (self._word_cells @ self._sense_cells.T).sign()

    @classmethod
    def each_of(cls, session: Session, uses: pa.Table) -> Iterator["Run"]:
        """From a table of `token_id`, `lemma`, `pos` and `senses`."""
        cells = session.query(_CELLS, {"uses": uses})
        numbers = cells["word"].to_numpy() // RUN_WORDS
        return (cls(session, cells.filter(numbers == number)) for number in np.unique(numbers))

    def measure(
        self, vectors: Vectors, transform: Transform, shape: measures.Shape | None
    ) -> tuple[dict[str, Floats], dict[str, Floats], Floats]:
        """The words' `WordSums`, the senses' measures, and the senses' mean vectors.

        Given the `shape` of the whole space, the sums include the words' contributions to it.
        """
        cells, width = self._word_cells.shape[1], transform.width(vectors)
        raw_sums, unit_sums = np.zeros((2, cells, width))
        directed, contributions = np.zeros(cells), np.zeros((cells, len(measures.WITH_INTERVALS)))
        for rows, stored in vectors.scan(self._ids):
            block, owners = transform(stored), self._cell_of_use[rows]
            units, norms = measures.units_and_norms(block)
            add_rows(raw_sums, owners, block)
            add_rows(unit_sums, owners, units)
            directed += np.bincount(owners, norms > 0, cells)
            if shape:
                add_rows(contributions, owners, shape.contributions(block, units, norms))

        of_word, of_sense = self._word_cells, self._sense_cells
        sense_sums, sense_sizes = of_sense @ unit_sums, of_sense @ directed
        # For each sense, the cells of its word that have a sense, but not this one.
        others = (self._word_senses.T @ of_word).multiply(of_sense.sum(axis=0) > 0) - of_sense
        int_sim = _mean_cosine(sense_sums, sense_sizes)
        ext_sim = ratio(
            np.vecdot(sense_sums, others @ unit_sums), sense_sizes * (others @ directed)
        )
        means = of_sense @ raw_sums / self.senses["n"].to_numpy()[:, None]
        senses = {"int_sim": int_sim, "ext_sim": ext_sim, "paired_gap": int_sim - ext_sim}
        sums = {name: self._word_senses @ as_sums(values) for name, values in senses.items()}
        sums["self_sim"] = as_sums(_mean_cosine(of_word @ unit_sums, of_word @ directed))
        sums["senses"] = as_sums(self._word_senses.sum(axis=1))
        for name, totals in zip(measures.WITH_INTERVALS, (of_word @ contributions).T, strict=True):
            sums[name] = as_sums(totals, self.words["n"].to_numpy())
        return sums, senses | {"mean_vec_norm": np.linalg.norm(means, axis=1)}, means

    def mevs(self, vectors: Vectors, transform: Transform, least_uses: int) -> Floats:
        """For each word with so many uses, its variance's share in its own first component."""
        sizes = self.words["n"].to_numpy()
        rows, mevs = np.split(np.arange(sizes.sum()), sizes.cumsum()), np.full(len(sizes), math.nan)
        held = np.flatnonzero((least_uses <= sizes) & (sizes <= MOST_HELD_USES))
        loaded = with_vectors(vectors, self._ids, [Word("", None, rows[word]) for word in held])
        mevs[held] = [measures.mev_of(transform(stored)) for _, stored in loaded]
        for word in np.flatnonzero((least_uses <= sizes) & (sizes > MOST_HELD_USES)):
            moments = Moments(transform.width(vectors))
            for _, stored in vectors.scan(self._ids[rows[word]]):
                moments.add(transform(stored))
            mevs[word] = measures.first_share(moments.covariance, moments.mean)
        return mevs


def _membership(lists: pa.ChunkedArray, cells: int) -> csr_array:
    """A row for each list, with a 1 at each cell that it names."""
    places = pc.list_parent_indices(lists).to_numpy(), pc.list_flatten(lists).to_numpy()
    return csr_array((np.ones(len(places[0])), places), shape=(len(lists), cells))


def _mean_cosine(unit_sums: Floats, sizes: Floats) -> Floats:
    """That of two different members of each set. Each of its self-pairs adds exactly 1."""
    return ratio(np.vecdot(unit_sums, unit_sums) - sizes, sizes * (sizes - 1))


def ratio(totals: Floats, counts: Floats) -> Floats:
    return totals / np.where(counts > 0, counts, math.nan)
