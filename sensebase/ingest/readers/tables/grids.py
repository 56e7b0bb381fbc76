"""CSV, TSV, JSON, Parquet and workbooks, all as a header and numbered rows."""

from __future__ import annotations

import csv
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import NamedTuple

from sensebase.errors import InputError
from sensebase.ingest.readers.files import InputFile, check_unpacked_size
from sensebase.ingest.readers.lines import MAX_LINE_CHARACTERS, read_head, read_lines
from sensebase.ingest.readers.tables.cells import cell_text, flattened, read_json_rows
from sensebase.ingest.readers.tables.columns import Roles, plain_name
from sensebase.messages import option

TITLE_ROWS = 50
_QUOTED = re.compile(r'"(?:[^"]|"")*+"')


class Header(NamedTuple):
    """The line most like a header. `is_first` says that no title stands above it."""

    names: list[str]
    delimiter: str
    is_spaced: bool
    is_first: bool


def find_header(head: str, usual_delimiter: str, roles: Roles) -> Header:
    """Tries each delimiter on each early line. With no known name in any, takes the first line."""
    lines = [line[:10_000] for line in re.split(r"[\r\n]+", head.strip("\r\n"))[:TITLE_ROWS]]

    def split(line: str, delimiter: str) -> Header:
        names = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
        is_spaced = line.count(f"{delimiter} ") == len(names) - 1 > 0
        return Header([name.strip() for name in names], delimiter, is_spaced, line == lines[0])

    def likeness(header: Header) -> int:
        return len(roles.find(header.names))

    delimiters = dict.fromkeys([usual_delimiter, ",", "\t", ";", "|"])
    splits = (
        max((split(line, d) for d in delimiters), key=lambda h: (likeness(h), len(h.names)))
        for line in lines
    )
    return max(splits, key=likeness)


def read_delimited(
    file: InputFile, header: Header, encoding: str | None, *, quoted: bool
) -> Iterator[tuple[int, list[str]]]:
    """The line that each row starts on, and its cells."""
    delimiter = header.delimiter
    if not quoted:
        yield from ((number, line.split(delimiter)) for number, line in read_lines(file, encoding))
        return
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    lines = (line + "\n" for _, line in read_lines(file, encoding))
    rows = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=header.is_spaced)
    start = 1
    try:
        for row in rows:
            yield start, row
            start = rows.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{file.at(start)}: the row's quotation marks do not pair up ({error}). Put the "
            'whole cell in "quotes", and double each quotation mark within it.'
        ) from None


def tabs_are_quoted(file: InputFile, encoding: str | None) -> bool:
    """Spreadsheets quote TSV as they do CSV, while corpora's quotation marks are part of the text.

    To read a corpus's marks as quoting would silently merge rows, so quoting must be evident.
    """
    widths: Counter[int] = Counter()
    unpaired_widths = set()
    evident = quoted_comma = bare_comma = False
    for _, line in read_lines(file, encoding):
        if not line.strip():
            continue
        cells = line.split("\t")
        if not widths and all(map(_QUOTED.fullmatch, cells)):
            return True
        for cell in cells:
            if '"' not in cell:
                bare_comma |= "," in cell
            elif _QUOTED.fullmatch(cell):
                evident |= not widths or '"' in cell[1:-1]
                quoted_comma |= "," in cell
            elif '"' in cell.replace('""', "").removeprefix('"').removesuffix('"'):
                return False
            else:
                unpaired_widths.add(len(cells))
        widths[len(cells)] += 1
    if unpaired_widths:
        # A quoted line break or tab leaves a line with too few cells or too many.
        return unpaired_widths != {widths.most_common(1)[0][0]}
    # Excel also quotes every cell that has a comma.
    return evident or (quoted_comma and not bare_comma)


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
        # Below a row that is just as wide, a single known name is only a cell that says "text".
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
    """JSON and Parquet rows name their own cells. The first rows' names make the header."""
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
