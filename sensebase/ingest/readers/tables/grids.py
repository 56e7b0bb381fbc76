"""CSV, TSV, JSON, Parquet, Arrow and workbooks, all as a header and numbered rows."""

import importlib.util
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import pyarrow as pa

from sensebase.errors import InputError
from sensebase.ingest.readers.faults import RowError
from sensebase.ingest.readers.files import InputFile, check_unpacked_size
from sensebase.ingest.readers.lines import MAX_LINE_CHARACTERS, read_head, read_lines
from sensebase.ingest.readers.tables.arrow import file_records
from sensebase.ingest.readers.tables.cells import cell_text, flattened, json_line, read_json
from sensebase.ingest.readers.tables.columns import Roles, plain_name
from sensebase.messages import option

TABLE_FORMATS = ("csv", "tsv", "jsonl", "parquet", "arrow", "xlsx")
TITLE_ROWS = 50
# Sketch Engine's text export has commas in its header, and this between the cells of its rows.
SKETCH_DELIMITER = " | "
_QUOTED = re.compile(r'"(?:[^"]|"")*+"')


def _private_csv() -> Any:
    """A copy of the `csv` module's engine, since its limit on a cell holds for a whole program."""
    spec = importlib.util.find_spec("_csv")
    assert spec is not None
    assert spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(MAX_LINE_CHARACTERS)
    return module


csv = _private_csv()


class Header(NamedTuple):
    """The line most like a header. `is_first` says that no title stands above it."""

    names: list[str]
    delimiter: str
    is_spaced: bool
    is_first: bool


def find_header(head: str, usual_delimiter: str, roles: Roles) -> Header:
    """Tries each delimiter on each early line. With no known name in any, takes the first line."""
    lines = [line[:10_000] for line in re.split(r"[\r\n]+", head.strip("\r\n"))[:TITLE_ROWS]]

    for number, line in enumerate(lines):
        rows = [row for row in lines[number + 1 :] if row.strip()]
        if line.startswith("Reference,") and rows and all(map(_is_sketch_row, rows)):
            return Header(line.strip().split(","), SKETCH_DELIMITER, False, not number)

    def split(line: str, delimiter: str) -> Header:
        names: list[str] = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
        is_spaced = line.count(f"{delimiter} ") == len(names) - 1 > 0
        return Header([name.strip() for name in names], delimiter, is_spaced, line == lines[0])

    def likeness(header: Header) -> int:
        return len(roles.find(header.names))

    delimiters = dict.fromkeys([usual_delimiter, ",", "\t", ";", "|"])
    if roles.are_numbers:
        # Prose has commas, but seldom tabs.
        frequent = (d for d in ["\t", *delimiters] if sum(d in s for s in lines) > len(lines) / 2)
        return split(lines[0], next(frequent, usual_delimiter))._replace(is_spaced=False)
    splits = (
        max((split(line, d) for d in delimiters), key=lambda h: (likeness(h), len(h.names)))
        for line in lines
    )
    return max(splits, key=likeness)


def _is_sketch_row(line: str) -> bool:
    return SKETCH_DELIMITER in line and not line.startswith('"')


def _unquoted_rows(
    file: InputFile, header: Header, encoding: str | None
) -> Iterator[tuple[int, list[str]]]:
    for number, line in read_lines(file, encoding):
        if header.delimiter != SKETCH_DELIMITER:
            yield number, [_unquoted(cell) for cell in line.split(header.delimiter)]
        elif line.strip() == ",".join(header.names):
            yield number, header.names
        else:
            yield number, line.split(SKETCH_DELIMITER, len(header.names) - 1)


def _quoted_rows(
    file: InputFile, header: Header, encoding: str | None
) -> Iterator[tuple[int, list[str]]]:
    """The line that each row starts on, and its cells."""
    _, delimiter, is_spaced, _ = header
    # Where rows end in a bare line feed, a carriage return within a cell is part of its text.
    ending = "\r\n" if "\r" in read_head(file, encoding).partition("\n")[0] else "\n"
    lines = (line + "\n" for _, line in read_lines(file, encoding, ending=ending))
    rows = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=is_spaced)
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


def _unquoted(cell: str) -> str:
    """A file that is not quoted may have some cells that are. Doubled pairs of marks show it.

    One doubled mark may be just the end of a quotation and the start of the next.
    """
    if cell[1:-1].count('""') > 1 and _QUOTED.fullmatch(cell):
        return cell[1:-1].replace('""', '"')
    return cell


def _tabs_are_quoted(file: InputFile, encoding: str | None) -> bool:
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


Grid = Callable[[], Iterable[tuple[int, Sequence[object]]]]


class Row(NamedTuple):
    """A blank row has no cells, and nor has one with a `fault`.

    `missing` counts the cells that a short line of CSV lacks.
    """

    number: int
    cells: Mapping[str, object]
    missing: int = 0
    fault: RowError | None = None


@dataclass(frozen=True)
class Table:
    """`file` names the places in it, and `sheet` is set in a workbook of several.

    It `may_be_guarded` if it is for spreadsheets, for which we put a `'` before each formula.
    """

    file: InputFile
    header: Sequence[str]
    all_rows: Callable[[], Iterator[Row]]
    sheet: str | None = None
    may_be_guarded: bool = False

    def rows(self) -> Iterator[Row]:
        """As `all_rows`, but the first that has a fault is refused."""
        for row in self.all_rows():
            if row.fault:
                raise InputError(f"{self.file.at(row.fault.line or row.number)}: {row.fault}")
            yield row


def read_tables(file: InputFile, reader: str, roles: Roles, encoding: str | None) -> list[Table]:
    """The file's table, or a workbook's sheets. `roles` tells the header from titles above it."""
    if reader == "xlsx":
        return _sheets(file, roles)
    if reader in ("parquet", "arrow"):
        file = replace(file, unit="row")
        return [_keyed(file, partial(_arrow_rows, file, reader.title()))]
    if reader == "jsonl":
        return [_keyed(file, partial(_json_rows, file, encoding))]
    header = find_header(read_head(file, encoding), "\t" if reader == "tsv" else ",", roles)
    is_quoted = header.delimiter != SKETCH_DELIMITER and (
        header.delimiter != "\t" or _tabs_are_quoted(file, encoding)
    )
    grid = partial(_quoted_rows if is_quoted else _unquoted_rows, file, header, encoding)
    return [_headed(file, grid, roles)]


def _header_row(grid: Grid, roles: Roles) -> tuple[int, list[str]]:
    """The early row with the most known names, or else the first of the widest."""
    best: tuple[int, list[str]] = (0, [])
    best_score, widest = (0, 0), 0
    for number, cells in islice(grid(), TITLE_ROWS):
        names = [cell_text(cell).strip() for cell in cells]
        columns, width = roles.find(names), sum(map(bool, names))
        # Sketch Engine's header starts so, and may be no wider than the titles above it.
        is_sketch = bool(columns) and names[0] == "Reference"
        known, is_named = len(columns), is_sketch or bool(columns.keys() & roles.mapped.keys())
        # Below a row that is just as wide, a single known name is only a cell that says "text".
        score = (known, 0) if known > 1 or is_named or (known and width > widest) else (0, width)
        if score > best_score:
            best, best_score = (number, names), score
        if known == width > 1:
            break
        widest = max(widest, width)
    return best


def _numbered_columns(grid: Grid, roles: Roles) -> tuple[int, list[str]] | None:
    """Like `_header_row`, for columns that are named by their place, from 1."""
    rows = [(n, [cell_text(cell).strip() for cell in cells]) for n, cells in islice(grid(), 200)]
    number, first = next((row for row in rows if any(row[1])), (0, []))
    chosen = set(filter(None, roles.mapped.values()))
    # pandas calls columns 0, 1, 2, and a header may have years. Text has spaces.
    if chosen <= set(first) and not any(" " in cell for cell in first):
        return None
    # The usual width, since a separator within a cell makes one row wider than the table.
    widths = Counter(len(cells) for _, cells in rows if any(cells))
    width = min(widths, key=lambda count: (-widths[count], count), default=0)
    places = map(str, range(1, width + 1))
    is_header = bool(Roles(roles.usual).find(first)) and not any(
        " " in cell or cell.isdecimal() for cell in first
    )
    # Narrower rows above the table are its titles.
    start = next((n - 1 for n, cells in rows if len(cells) >= width), 0)
    return number if is_header else start, [n if n in chosen else f"column {n}" for n in places]


def _headed(file: InputFile, grid: Grid, roles: Roles, sheet: str | None = None) -> Table:
    numbered = _numbered_columns(grid, roles) if roles.are_numbers else None
    start, names = numbered or _header_row(grid, roles)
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
                reason = f"the row has {len(cells)} cells and the table has {len(header)} columns."
                remedy = 'Put "quotes" around a cell that holds the separator.'
                yield Row(number, {}, fault=RowError(reason, remedy))
            elif any(texts):
                named = dict(zip(header, cells, strict=False))
                yield Row(number, named, max(0, width - len(cells)))
            else:
                yield Row(number, {})

    return Table(file, header, rows, sheet, may_be_guarded=True)


def _keyed(file: InputFile, rows: Callable[[], Iterator[Row]]) -> Table:
    """JSON and Parquet rows name their own cells. The first rows' names make the header."""
    header = dict.fromkeys(name for row in islice(rows(), 1000) for name in row.cells)
    table = Table(file, list(header), rows)
    if not header:
        # If no line is sound, the first one's fault says more than "it is empty" would.
        list(islice(table.rows(), 1000))
    return table


def _json_rows(file: InputFile, encoding: str | None) -> Iterator[Row]:
    if re.match(r"\s*(\[|\{[ \t]*[\r\n])", read_head(file, encoding)):
        yield from (Row(number, members) for number, members in read_json(file, encoding))
        return
    for number, line in read_lines(file, encoding):
        try:
            yield Row(number, json_line(line, number) if line.strip() else {})
        except RowError as error:
            yield Row(number, {}, fault=error)


def _arrow_rows(file: InputFile, kind: str) -> Iterator[Row]:
    try:
        for number, record in enumerate(file_records(file.path), 1):
            yield Row(number, flattened(record))
    except (pa.ArrowException, OSError, ValueError) as error:
        raise _damaged(file, kind, error) from None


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
