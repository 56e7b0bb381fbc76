"""Every table format as the same thing: a header and numbered rows."""

from __future__ import annotations

import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import NamedTuple

from sensebase.errors import InputError
from sensebase.ingest.readers.archives import check_unpacked_size
from sensebase.ingest.readers.cells import cell_text
from sensebase.ingest.readers.columns import Roles, plain_name
from sensebase.ingest.readers.delimited import (
    TITLE_ROWS,
    find_header,
    read_delimited,
    tabs_are_quoted,
)
from sensebase.ingest.readers.files import InputFile
from sensebase.ingest.readers.json_rows import flattened, read_json_rows
from sensebase.ingest.readers.lines import read_head
from sensebase.messages import option

TABLE_FORMATS = ("csv", "tsv", "jsonl", "parquet", "xlsx")

Grid = Callable[[], Iterable[tuple[int, Sequence[object]]]]


class Row(NamedTuple):
    """A blank row has no cells. `missing` counts those that a short line of CSV lacks."""

    number: int
    cells: Mapping[str, object]
    missing: int = 0


@dataclass(frozen=True)
class Table:
    """`file` names the places in it, and `sheet` is set in a workbook of several."""

    file: InputFile
    header: Sequence[str]
    rows: Callable[[], Iterator[Row]]
    sheet: str | None = None


def read_tables(file: InputFile, reader: str, roles: Roles, encoding: str | None) -> list[Table]:
    """The file's table, or a workbook's sheets. `roles` tells the header from titles above it."""
    if reader == "xlsx":
        return _sheets(file, roles)
    if reader == "parquet":
        return [_parquet(replace(file, unit="row"))]
    if reader == "jsonl":
        return [_json(file, encoding)]
    header = find_header(read_head(file, encoding), "\t" if reader == "tsv" else ",", roles)
    quoted = header.delimiter != "\t" or tabs_are_quoted(file, encoding)
    return [_headed(file, partial(read_delimited, file, header, encoding, quoted=quoted), roles)]


def _header_row(grid: Grid, roles: Roles) -> tuple[int, list[str]]:
    """The early row with the most known names, or else the first of the widest."""
    best: tuple[int, list[str]] = (0, [])
    best_score, widest = (0, 0), 0
    for number, cells in islice(grid(), TITLE_ROWS):
        names = [cell_text(cell).strip() for cell in cells]
        found, width = roles.find(names), sum(map(bool, names))
        known, is_named = len(found), bool(found.keys() & roles.mapped.keys())
        # One known name under rows as wide is a cell that happens to say "text", not a header.
        score = (known, 0) if known > 1 or is_named or (known and width > widest) else (0, width)
        if score > best_score:
            best, best_score = (number, names), score
        if known == width > 1:
            break
        widest = max(widest, width)
    return best


def _headed(file: InputFile, grid: Grid, roles: Roles, sheet: str | None = None) -> Table:
    start, names = _header_row(grid, roles)
    keys = [plain_name(name) or name for name in names]
    for role, name in roles.find(names).items():
        if keys.count(plain_name(name) or name) > 1:
            raise InputError(
                f"{file.at(start)}: two columns are named {name!r}. "
                f"Rename the one that is not the {role}."
            )
    header = [
        name if name and name not in names[:at] else f"{name or 'column'} {at + 1}"
        for at, name in enumerate(names)
    ]
    width = max((at + 1 for at, name in enumerate(names) if name), default=0)

    def rows() -> Iterator[Row]:
        for number, cells in grid():
            texts = [cell_text(cell).strip() for cell in cells]
            if number <= start or (width > 1 and texts == names):
                continue
            if any(texts[len(header) :]):
                raise InputError(
                    f"{file.at(number)}: the row has {len(cells)} cells and the header has "
                    f'{len(header)}. Put "quotes" around a cell that holds the separator.'
                )
            if any(texts):
                yield Row(
                    number, dict(zip(header, cells, strict=False)), max(0, width - len(cells))
                )
            else:
                yield Row(number, {})

    return Table(file, header, rows, sheet)


def _json(file: InputFile, encoding: str | None) -> Table:
    return _keyed(file, lambda: (Row(*row) for row in read_json_rows(file, encoding)))


def _keyed(file: InputFile, rows: Callable[[], Iterator[Row]]) -> Table:
    """Rows that name their own cells have no header, so the first ones' names stand for it."""
    header = dict.fromkeys(name for row in islice(rows(), 1000) for name in row.cells)
    return Table(file, list(header), rows)


def _parquet(file: InputFile) -> Table:
    import pyarrow as pa
    import pyarrow.parquet as pq

    def rows() -> Iterator[Row]:
        try:
            with pq.ParquetFile(file.path) as parquet:
                batches = parquet.iter_batches(1024)
                records = (record for batch in batches for record in batch.to_pylist())
                for number, record in enumerate(records, 1):
                    yield Row(number, flattened(record))
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise _damaged(file, "Parquet", error) from None

    return _keyed(file, rows)


def _sheets(file: InputFile, roles: Roles) -> list[Table]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        if zipfile.is_zipfile(file.path):
            with zipfile.ZipFile(file.path) as archive:
                size = sum(member.file_size for member in archive.infolist())
            check_unpacked_size(size, file.path.stat().st_size, file.label)
        with file.path.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as book:
            grids = {
                sheet.name: grid
                for sheet in book.sheets_metadata
                if sheet.visible == SheetVisibleEnum.Visible
                and (grid := book.get_sheet_by_name(sheet.name).to_python(skip_empty_area=False))
            }
    except (CalamineError, zipfile.BadZipFile) as error:
        raise _damaged(file, "a workbook", error) from None
    return [
        _headed(
            replace(file, label=f"{file.label}, sheet {name!r}", unit="row"),
            partial(enumerate, grid, 1),
            roles,
            name if len(grids) > 1 else None,
        )
        for name, grid in (grids or {"": []}).items()
    ]


def _damaged(file: InputFile, kind: str, error: Exception) -> InputError:
    return InputError(
        f"{file.label} cannot be read as {kind} ({str(error).strip()[:200]}). Save it again, or "
        f"name its real format with {option('reader')}."
    )
