"""A vector file mapped into memory, so that reading a row costs only that row."""

from __future__ import annotations

import zlib
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from sensebase.schema.arrays import Ids
from sensebase.store.entries import DataFile
from sensebase.store.files import reading
from sensebase.store.pages import vector_pages


class MappedFile:
    """Each page is checked against its checksum when first read.

    Attributes:
        ids: the token or sentence id of each row.
    """

    def __init__(self, root: Path, file: DataFile, *, dimension: int) -> None:
        self._path, self._dtype = root / file.path, np.dtype(file.dtype).newbyteorder("<")
        row_bytes = dimension * self._dtype.itemsize
        with reading(self._path):
            # The buffer keeps the mapping alive, without holding a file descriptor.
            with pa.memory_map(str(self._path)) as source:
                buffer = source.read_buffer()
            parquet = pq.ParquetFile(pa.BufferReader(buffer), page_checksum_verification=True)
            first_column = [parquet.schema.column(0).name]
            self.ids: Ids = parquet.read(first_column, use_threads=False)[0].to_numpy()
            self._bytes = np.frombuffer(buffer, np.uint8)
            pages = list(vector_pages(self._bytes.data, parquet.metadata, row_bytes=row_bytes))
            if not sum(page.rows for page in pages) == len(self.ids) == file.rows:
                raise ValueError(f"it does not have {file.rows:,} rows")
        self._pages, self._unchecked = pages, set(range(len(pages)))
        self._page_starts = np.array([page.start for page in pages])
        self._offsets = np.concatenate([np.arange(p.values, p.stop, row_bytes) for p in pages])
        self._row_at = sliding_window_view(self._bytes, row_bytes)

    def read(self, rows: Ids) -> NDArray[np.floating]:
        """A copy of these rows' vectors, in the dtype that they are stored in."""
        offsets = self._offsets[rows]
        if self._unchecked:
            self._check(set((self._page_starts.searchsorted(offsets, "right") - 1).tolist()))
        vectors: NDArray[np.floating] = self._row_at[offsets].view(self._dtype)
        return vectors

    def _check(self, numbers: set[int]) -> None:
        for number in numbers & self._unchecked:
            page = self._pages[number]
            with reading(self._path):
                if zlib.crc32(self._bytes[page.start : page.stop].data) != page.crc:
                    raise ValueError(f"the page at byte {page.start} does not match its checksum")
            self._unchecked.discard(number)
