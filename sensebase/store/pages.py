"""Where a Parquet file keeps its vectors, which pyarrow does not tell.

The vector column is written plain and uncompressed, in version 2 pages. Such a page holds whole
rows, end to end, after a header in Thrift's compact encoding and the list levels.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow.parquet as pq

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
