"""Reading a vector file through a memory map, which pyarrow cannot do row by row.

The vector column is written plain and uncompressed, in version 2 pages. Such a page holds whole
rows, end to end, after a header in Thrift's compact encoding and the list levels.
"""

from bisect import bisect
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from sensebase.schema.arrays import Ids, Reals
from sensebase.store.files.checks import check_files, unusable
from sensebase.store.files.parquet import reading
from sensebase.store.log.entries import DataFile

# Thrift's type codes, and the field numbers of parquet.thrift.
_TRUE, _FALSE, _I32, _I64, _BINARY, _STRUCT = 1, 2, 5, 6, 8, 12
_SIZE, _HEADER_V2, _DEFINITION_BYTES, _REPETITION_BYTES = 3, 8, 5, 6


def _vector_pages(data: memoryview, metadata: pq.FileMetaData) -> Iterator[tuple[int, int]]:
    """For each page of the last column, the bytes at which its rows begin and end."""
    for group in range(metadata.num_row_groups):
        column = metadata.row_group(group).column(metadata.num_columns - 1)
        position = column.data_page_offset
        while position < column.data_page_offset + column.total_compressed_size:
            try:
                header, start = _read_struct(data, position)
                details, position = header[_HEADER_V2], start + max(0, header[_SIZE])
                yield start + details[_DEFINITION_BYTES] + details[_REPETITION_BYTES], position
            except (LookupError, TypeError):
                raise ValueError(f"no page of vectors starts at byte {position}") from None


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
    """`keys` is the first column, which says whose vector each row is."""

    def __init__(self, path: Path) -> None:
        with reading(path):
            # The buffer keeps the mapping alive, without holding a file descriptor.
            with pa.memory_map(str(path)) as source:
                buffer = source.read_buffer()
            parquet = pq.ParquetFile(pa.BufferReader(buffer), page_checksum_verification=True)
            first, *_, vector = parquet.schema_arrow
            keys = parquet.read([first.name], use_threads=False)[0]
            self.keys: pa.ChunkedArray = pa.chunked_array([keys.combine_chunks()])
            dtype = np.dtype(f"<f{vector.type.value_type.byte_width}")
            self._row_bytes = vector.type.list_size * dtype.itemsize
            data = np.frombuffer(buffer, np.uint8)
            starts, stops = np.array(list(_vector_pages(data.data, parquet.metadata))).T
            if (stops - starts).sum() != len(self.keys) * self._row_bytes:
                raise ValueError(f"it does not have {len(self.keys):,} plain vectors")
        self._first_rows = np.cumsum([0, *(stops - starts)[:-1]]) // self._row_bytes
        # For each page, where the file's row 0 would be if all rows lay end to end like its own.
        self._origins = starts - self._first_rows * self._row_bytes
        self._dtype, self._row_at = dtype, sliding_window_view(data, self._row_bytes)
        self._vector_at = self._row_at.view(dtype)

    @cached_property
    def ids(self) -> Ids:
        """The keys of a file of token or sentence vectors."""
        ids: Ids = self.keys.to_numpy()
        return ids

    def rows_of(self, ids: Ids) -> Ids:
        """The row of each id, or -1."""
        order, count = self._order, len(self.ids)
        lowest, highest = self.ids[order[[0, -1]]]
        # Where the ids are consecutive, as when all the text is embedded, no search is needed.
        is_full = highest - lowest < count
        places = ids - lowest if is_full else np.searchsorted(self.ids, ids, sorter=order)
        rows = order[places.clip(0, count - 1)].astype(np.int64)
        return np.where(self.ids[rows] == ids, rows, -1)

    @cached_property
    def _order(self) -> NDArray[np.int32]:
        return np.argsort(self.ids).astype(np.int32)

    def read(self, rows: Ids) -> Reals:
        """A copy of these rows' vectors, in the dtype that they are stored in."""
        pages = self._first_rows.searchsorted(rows, "right") - 1
        offsets = self._origins[pages] + rows.astype(np.int64) * self._row_bytes
        vectors: Reals = self._row_at[offsets].view(self._dtype)
        return vectors

    def row(self, row: int) -> Reals:
        """One row's vector, in place."""
        page = bisect(self._first_rows.data, row) - 1
        offset = self._origins.item(page) + row * self._row_bytes
        vector: Reals = self._vector_at[offset]
        return vector


def map_stored(root: Path, file: DataFile) -> MappedFile:
    """One of the log's files, which must be as the log says."""
    check_files(root, [file])
    mapped = MappedFile(root / file.path)
    if len(mapped.keys) != file.rows:
        raise unusable(root / file.path, f"does not have {file.rows:,} rows")
    return mapped
