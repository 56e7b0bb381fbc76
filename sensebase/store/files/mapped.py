"""Reading a vector file through a memory map, which pyarrow cannot do row by row.

The vector column is written plain and uncompressed, in version 2 pages. Such a page holds whole
rows, end to end, after a header in Thrift's compact encoding and the list levels.
"""

import zlib
from bisect import bisect
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from sensebase.schema.arrays import Ids
from sensebase.store.files.checks import check_files
from sensebase.store.files.parquet import reading
from sensebase.store.log.entries import DataFile

# Thrift's type codes, and the field numbers of parquet.thrift.
_TRUE, _FALSE, _I32, _I64, _BINARY, _STRUCT = 1, 2, 5, 6, 8, 12
_SIZE, _CRC, _HEADER_V2 = 3, 4, 8
_ROWS, _ENCODING, _DEFINITION_BYTES, _REPETITION_BYTES = 3, 4, 5, 6
_PLAIN = 0


class Page(NamedTuple):
    """Byte offsets in the file. `crc` covers `start` to `stop`; the rows begin at `values`."""

    start: int
    values: int
    stop: int
    rows: int
    crc: int


def vector_pages(data: memoryview, metadata: pq.FileMetaData, *, row_bytes: int) -> Iterator[Page]:
    """The pages of the last column, in row order. Any other layout is a ValueError."""
    for group in range(metadata.num_row_groups):
        column = metadata.row_group(group).column(metadata.num_columns - 1)
        position = column.data_page_offset
        end = position + column.total_compressed_size
        while position < end:
            try:
                page = _read_page(data, position)
            except (KeyError, IndexError, TypeError):
                raise ValueError(f"no page of vectors starts at byte {position}") from None
            fits = page.start <= page.values < page.stop <= min(end, len(data))
            if not fits or page.stop - page.values != page.rows * row_bytes:
                raise ValueError(f"the page at byte {position} has the wrong size")
            yield page
            position = page.stop


def _read_page(data: memoryview, position: int) -> Page:
    header, start = _read_struct(data, position)
    details = header[_HEADER_V2]
    if details[_ENCODING] != _PLAIN:
        raise ValueError(f"the page at byte {position} is not plain")
    values = start + details[_DEFINITION_BYTES] + details[_REPETITION_BYTES]
    return Page(start, values, start + header[_SIZE], details[_ROWS], header[_CRC] % 2**32)


def _read_struct(data: memoryview, position: int) -> tuple[dict[int, Any], int]:
    """Its numbers and structs by field number, and the position after it."""
    fields: dict[int, Any] = {}
    field = 0
    while tag := data[position]:
        field, kind, position = field + (tag >> 4), tag & 15, position + 1
        if kind in (_I32, _I64):
            zigzag, position = _read_varint(data, position)
            fields[field] = (zigzag >> 1) ^ -(zigzag & 1)
        elif kind == _STRUCT:
            fields[field], position = _read_struct(data, position)
        elif kind == _BINARY:
            length, position = _read_varint(data, position)
            position += length
        elif kind not in (_TRUE, _FALSE):
            raise KeyError(kind)
    return fields, position + 1


def _read_varint(data: memoryview, position: int) -> tuple[int, int]:
    number = 0
    for place in range(10):
        byte = data[position + place]
        number |= (byte & 127) << 7 * place
        if byte < 128:
            return number, position + place + 1
    raise IndexError(position)


class MappedFile:
    """Each page is checked when first read, which finds decay since the whole file was checked.

    Attributes:
        keys: the first column, which says whose vector each row is.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        with reading(path):
            # The buffer keeps the mapping alive, without holding a file descriptor.
            with pa.memory_map(str(path)) as source:
                buffer = source.read_buffer()
            parquet = pq.ParquetFile(pa.BufferReader(buffer), page_checksum_verification=True)
            first, *_, vector = parquet.schema_arrow
            keys = parquet.read([first.name], use_threads=False)[0]
            self.keys: pa.ChunkedArray = pa.chunked_array([keys.combine_chunks()])
            self._dtype = np.dtype(f"<f{vector.type.value_type.byte_width}")
            row_bytes = vector.type.list_size * self._dtype.itemsize
            self._bytes = np.frombuffer(buffer, np.uint8)
            pages = list(vector_pages(self._bytes.data, parquet.metadata, row_bytes=row_bytes))
            if sum(page.rows for page in pages) != len(self.keys):
                raise ValueError(f"it does not have {len(self.keys):,} vectors")
        self._pages, self._unchecked = pages, set(range(len(pages)))
        self._row_bytes = row_bytes
        self._first_rows = np.cumsum([0, *(page.rows for page in pages[:-1])])
        # For each page, where the file's row 0 would be if all rows lay end to end like its own.
        self._origins = np.array([page.values for page in pages]) - self._first_rows * row_bytes
        self._row_at = sliding_window_view(self._bytes, row_bytes)
        self._vector_at = self._row_at.view(self._dtype)

    @cached_property
    def ids(self) -> Ids:
        """The keys of a file of token or sentence vectors."""
        ids: Ids = self.keys.to_numpy()
        return ids

    def rows_of(self, ids: Ids) -> Ids:
        """The row of each id, or -1."""
        places = np.searchsorted(self.ids, ids, sorter=self._order).clip(max=len(self.ids) - 1)
        rows = places if self._order is None else self._order[places]
        return np.where(self.ids[rows] == ids, rows, -1)

    @cached_property
    def _order(self) -> NDArray[np.int32] | None:
        is_sorted = (self.ids[:-1] < self.ids[1:]).all()
        return None if is_sorted else np.argsort(self.ids).astype(np.int32)

    def read(self, rows: Ids) -> NDArray[np.floating]:
        """A copy of these rows' vectors, in the dtype that they are stored in."""
        pages = self._first_rows.searchsorted(rows, "right") - 1
        if self._unchecked:
            self._check(set(pages.tolist()))
        offsets = self._origins[pages] + rows.astype(np.int64) * self._row_bytes
        vectors: NDArray[np.floating] = self._row_at[offsets].view(self._dtype)
        return vectors

    def row(self, row: int) -> NDArray[np.floating]:
        """One row's vector, in place."""
        if (page := bisect(self._first_rows.data, row) - 1) in self._unchecked:
            self._check({page})
        offset = self._origins.item(page) + row * self._row_bytes
        vector: NDArray[np.floating] = self._vector_at[offset]
        return vector

    def _check(self, numbers: set[int]) -> None:
        for number in numbers & self._unchecked:
            page = self._pages[number]
            with reading(self._path):
                if zlib.crc32(self._bytes[page.start : page.stop].data) != page.crc:
                    raise ValueError(f"the page at byte {page.start} does not match its checksum")
            self._unchecked.discard(number)


def map_stored(root: Path, file: DataFile) -> MappedFile:
    """One of the log's files, which must be as the log says."""
    check_files(root, [file])
    mapped = MappedFile(root / file.path)
    with reading(root / file.path):
        if len(mapped.keys) != file.rows:
            raise ValueError(f"it does not have {file.rows:,} rows")
    return mapped
