"""The rows of several vector files, numbered end to end."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from sensebase.schema.arrays import Ids, Matrix
from sensebase.store.entries import DataFile
from sensebase.store.files import read_file, widened
from sensebase.store.search import top_cosines
from sensebase.store.vectors import Vectors

# For one query a larger batch only leaves the processor's cache, and takes twice as long a row.
_BATCH_VALUES = 200_000
_MOST_GROWTH = 32


class FileGroup:
    """A file that has left the store is None, and its rows keep their numbers.

    Attributes:
        size: the number of rows, with those that have left.
        live: the number of rows without them.
    """

    def __init__(
        self, vectors: Vectors, files: Sequence[DataFile | None], sizes: Sequence[int]
    ) -> None:
        self.vectors, self._files = vectors, files
        self._starts = np.cumsum([0, *sizes])
        self.files = [file for file in files if file]
        self.size, self.live = sum(sizes), sum(file.rows for file in self.files)

    @classmethod
    def of(cls, vectors: Vectors, files: Sequence[DataFile]) -> FileGroup:
        return cls(vectors, files, [file.rows for file in files])

    def read(self, rows: Ids) -> tuple[Ids, Matrix]:
        """The token ids and vectors of one or more live rows, which must ascend."""
        cuts = rows.searchsorted(self._starts)
        ids, vectors = [], []
        for number in (cuts[:-1] < cuts[1:]).nonzero()[0].tolist():
            mapped = self.vectors.mapped(self._files[number])
            own = rows[cuts[number] : cuts[number + 1]] - self._starts[number]
            ids.append(mapped.ids[own])
            vectors.append(mapped.read(own))
        return np.concatenate(ids), widened(np.concatenate(vectors))

    def batches(self, rows: Ids, *, queries: int = 1) -> Iterator[tuple[Ids, Matrix]]:
        """`read`, in pieces that suit a comparison with so many queries."""
        growth = min(_MOST_GROWTH, 1 + queries // 8)
        step = 1 + growth * _BATCH_VALUES // self.vectors.dimension
        for start in range(0, len(rows), step):
            yield self.read(rows[start : start + step])

    def nearest(self, queries: Matrix, rows: Ids, k: int) -> tuple[Matrix, Ids]:
        """The exact top k of these rows for each unit query: (scores, token ids)."""
        return top_cosines(queries, self.batches(rows, queries=len(queries)), k)

    def still_live(self, rows: Ids) -> Ids:
        if self.live == self.size:
            return rows
        is_live = np.array([file is not None for file in self._files])
        kept: Ids = rows[is_live[self._starts.searchsorted(rows, "right") - 1]]
        return kept

    def rows_of(self, ids: Ids) -> Ids:
        """The rows of these ascending token ids."""
        found = [np.empty(0, np.int64)]
        for file, start in zip(self._files, self._starts, strict=False):
            if file is not None:
                low, high = ids.searchsorted([file.id_range[0], file.id_range[1] + 1])
                if low < high:
                    stored = self.vectors.mapped(file).ids
                    found.append(start + np.flatnonzero(np.isin(stored, ids[low:high])))
        return np.concatenate(found)

    def column(self, name: str) -> pa.ChunkedArray:
        """A token column as text. It is null in the rows that have left."""
        return pa.chunked_array(
            [
                pa.nulls(size, pa.string())
                if file is None
                else read_file(self.vectors.root, file, [name])[0].combine_chunks().cast("string")
                for file, size in zip(self._files, np.diff(self._starts), strict=True)
            ],
            pa.string(),
        )
