"""Vector files numbered as one run of rows, as a segment of an index knows them."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from sensebase.schema.arrays import Ids, Matrix, batched
from sensebase.store.files.parquet import read_file, widened
from sensebase.store.files.vectors import Vectors
from sensebase.store.index.exact import Hits, top_cosines
from sensebase.store.log.entries import DataFile

# For one query a larger batch only leaves the processor's cache, and takes twice as long a row.
_BATCH_VALUES = 200_000
_MOST_GROWTH = 32
# Reading from a file in one call costs as much as reading so many rows singly.
_ROWS_PER_CALL = 12


class FileGroup:
    """Vector files whose rows are numbered in one run.

    Attributes:
        files: the live ones.
        size: the number of rows, with those of files that have left the store.
        live: the number of rows without them.
    """

    def __init__(
        self, vectors: Vectors, files: Sequence[DataFile | None], sizes: Sequence[int] = ()
    ) -> None:
        """A file that has left is None, and `sizes` then lets the other rows keep their numbers."""
        self._files = {number: file for number, file in enumerate(files) if file}
        self.vectors, self.files = vectors, list(self._files.values())
        self._starts = np.cumsum([0, *(sizes or [file.rows for file in self.files])])
        self.size, self.live = int(self._starts[-1]), sum(file.rows for file in self.files)

    def read(self, rows: Ids) -> tuple[Ids, Matrix]:
        """The token ids and vectors of one or more live rows, which must ascend."""
        cuts = rows.searchsorted(self._starts)
        numbers = (cuts[:-1] < cuts[1:]).nonzero()[0].tolist()
        if len(rows) < _ROWS_PER_CALL * len(numbers):
            return self._read_singly(rows)
        ids, vectors = [], []
        for number in numbers:
            mapped = self.vectors.mapped(self._files[number])
            in_file = rows[cuts[number] : cuts[number + 1]] - self._starts[number]
            ids.append(mapped.ids[in_file])
            vectors.append(mapped.read(in_file))
        return np.concatenate(ids), widened(np.concatenate(vectors))

    def _read_singly(self, rows: Ids) -> tuple[Ids, Matrix]:
        numbers = self._starts.searchsorted(rows, "right") - 1
        files = [self.vectors.mapped(self._files[number]) for number in numbers.tolist()]
        places = list(zip(files, (rows - self._starts[numbers]).tolist(), strict=True))
        stored = np.concatenate([file.row(row) for file, row in places]).reshape(len(rows), -1)
        return np.array([file.ids.item(row) for file, row in places]), widened(stored)

    def batches(self, rows: Ids, *, queries: int = 1) -> Iterator[tuple[Ids, Matrix]]:
        """`read`, in pieces that suit a comparison with so many queries."""
        growth = min(_MOST_GROWTH, 1 + queries // 8)
        return map(self.read, batched(rows, 1 + growth * _BATCH_VALUES // self.vectors.dimension))

    def nearest(self, queries: Matrix, rows: Ids, k: int) -> Hits:
        """The exact top k of these rows for each unit query."""
        batches = self.batches(rows, queries=len(queries))
        return top_cosines(queries, batches, k, self.vectors.device)

    def rows_of(self, ids: Ids) -> Ids:
        """The ascending rows that hold any of these ascending ids."""
        rows = [np.empty(0, np.int64)]
        for number, file in self._files.items():
            low, high = ids.searchsorted([file.id_range[0], file.id_range[1] + 1])
            if low < high:
                is_wanted = np.isin(self.vectors.mapped(file).ids, ids[low:high])
                rows.append(self._starts[number] + np.flatnonzero(is_wanted))
        return np.concatenate(rows)

    def live_rows(self) -> Ids:
        return np.concatenate([np.arange(*self._starts[n : n + 2]) for n in self._files])

    def column(self, name: str) -> pa.ChunkedArray:
        """A token column as text, for the live rows."""
        parts = [read_file(self.vectors.root, file, [name]) for file in self.files]
        return pa.concat_tables(parts)[0].cast(pa.string())
