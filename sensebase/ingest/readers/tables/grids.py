"""CSV, TSV, JSON, Parquet, Arrow and workbooks, all as a header and numbered rows."""

import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import pyarrow as pa

from sensebase.errors import InputError
from sensebase.ingest.readers.archives import Allowance
from sensebase.ingest.readers.files import InputFile, RowError
from sensebase.ingest.readers.tables.cells import cell_text
from sensebase.ingest.readers.tables.columns import Roles, plain_name
from sensebase.ingest.readers.tables.delimited import delimited_lines
from sensebase.ingest.readers.tables.objects import arrow_records, json_array, parse_objects
from sensebase.messages import option

# Each format, and the endings of its files.
TABLE_FORMATS = {
    "csv": (".csv",),
    "tsv": (".tsv", ".tab"),
    "jsonl": (".jsonl", ".ndjson", ".json"),
    "parquet": (".parquet", ".pq"),
    "arrow": (".arrow", ".feather"),
    "xlsx": (".xlsx", ".xlsm", ".xls", ".ods"),
}
# Objects whose keys are columns in their own right; Hugging Face keeps languages in the second.
_NESTED = ("meta", "translation")


class Row(NamedTuple):
    """A blank row has no cells, nor has one with a `fault`. A short line `lacks` some."""

    number: int
    cells: Mapping[str, object]
    lacks: int = 0
    fault: RowError | None = None

    def text(self, column: str | None) -> str:
        return cell_text(self.cells.get(column or "")).strip()


@dataclass(frozen=True)
class Table:
    """`file` names the places in it, and `sheet` is set in a workbook of several.

    The `header` of JSON grows as its `rows` bring new keys. A table `may_be_guarded` if it is for
    spreadsheets, for which we put a `'` before each formula.
    """

    file: InputFile
    header: list[str]
    rows: Callable[[], Iterator[Row]]
    sheet: str | None = None
    may_be_guarded: bool = False


def table_format(file: InputFile) -> str | None:
    """The format that a file's name or first bytes show."""
    suffix = ".parquet" if file.first_bytes(5) == b"PAR1\x15" else file.path.suffix.lower()
    return next((name for name, endings in TABLE_FORMATS.items() if suffix in endings), None)


def tables_with(files: Sequence[InputFile], roles: Roles, required: Sequence[str]) -> list[Table]:
    """For input that must be tables: those that have a known column, and all that are `required`.

    A file that the user named needs no known ending.
    """
    formats = ((file, table_format(file)) for file in files)
    readable = [file.with_reader(name or "tsv") for file, name in formats if name or file.named]
    tables = [table for file in readable for table in read_tables(file, roles)]
    if not tables:
        raise InputError("There is no table here. Give a file such as CSV, JSON or a workbook.")
    usable = [t for t in tables if (known := roles.find(t.header)) and known.keys() >= {*required}]
    # If none will do, the best one's columns explain why.
    tables = usable or [max(tables, key=lambda table: len(roles.find(table.header)))]
    for table in tables:
        roles.require(table.header, table.file.label, required)
    return tables


def read_tables(file: InputFile, roles: Roles) -> list[Table]:
    """The file's table, or a workbook's sheets. `roles` tells the header from titles above it."""
    match file.options.reader:
        case "xlsx":
            return _sheets(file, roles)
        case "parquet" | "arrow":
            return [_keyed(replace(file, unit="row"), _arrow_rows)]
        case "jsonl" if re.match(r"\s*(\[|\{ *\n)", file.head()):
            rows = [Row(number, members) for number, members in enumerate(json_array(file), 1)]
            return [_keyed(replace(file, unit="object"), lambda _: rows)]
        case "jsonl":
            return [_keyed(file, _json_lines)]
    return [_headed(file, delimited_lines(file, roles), roles)]


def _headed(
    file: InputFile, lines: Callable[[], Iterable[tuple[int, Sequence[object]]]], roles: Roles
) -> Table:
    start, names, columns = roles.find_header(lines())
    keys = list(map(plain_name, names))
    for role, name in columns.items():
        if keys.count(plain_name(name)) > 1:
            remedy = f"Rename the one that is not the {role}."
            raise file.error(f"two columns are named {name!r}. {remedy}", start)
    header = [
        name if name and name not in names[:at] else f"{name or 'column'} {at + 1}"
        for at, name in enumerate(names)
    ]
    width = max((at + 1 for at, name in enumerate(names) if name), default=0)

    def rows() -> Iterator[Row]:
        for number, cells in lines():
            texts = [cell_text(cell).strip() for cell in cells]
            if number <= start or (width > 1 and texts == names):
                continue
            if any(texts[len(header) :]):
                reason = f"the row has {len(cells)} cells and the table has {len(header)} columns."
                remedy = 'Put "quotes" around a cell that holds the separator.'
                yield Row(number, {}, fault=RowError(reason, remedy))
            else:
                named = dict(zip(header, cells, strict=False)) if any(texts) else {}
                yield Row(number, named, lacks=max(0, width - len(cells)))

    return Table(file, header, rows, may_be_guarded=True)


def _keyed(file: InputFile, read: Callable[[InputFile], Iterable[Row]]) -> Table:
    """The rows name their own cells, and those of the first thousand start the header."""
    header: list[str] = []

    def rows() -> Iterator[Row]:
        for row in read(file):
            cells: dict[str, object] = {}
            for name, value in row.cells.items():
                if name in _NESTED and isinstance(value, Mapping):
                    cells |= {key: item for key, item in value.items() if key not in row.cells}
                else:
                    cells[name] = value
            header.extend([name for name in cells if name not in header])
            yield row._replace(cells=cells)

    faults = [row.fault for row in islice(rows(), 1000) if row.fault]
    if faults and not header:
        raise file.error(str(faults[0]), faults[0].line)
    return Table(file, header, rows)


def _json_lines(file: InputFile) -> Iterator[Row]:
    for number, line in file.lines():
        try:
            objects = parse_objects(line, number) if line.strip() else [{}]
            yield from (Row(number, members) for members in objects)
        except RowError as error:
            yield Row(number, {}, fault=error)


def _arrow_rows(file: InputFile) -> Iterator[Row]:
    try:
        yield from (Row(number, record) for number, record in enumerate(arrow_records(file), 1))
    except (pa.ArrowException, OSError, ValueError) as error:
        raise _damaged(file, error) from None


def _sheets(file: InputFile, roles: Roles) -> list[Table]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        if zipfile.is_zipfile(file.path):
            with zipfile.ZipFile(file.path) as archive:
                Allowance(file).spend(sum(member.file_size for member in archive.infolist()))
        with file.open() as stream, CalamineWorkbook.from_filelike(stream) as book:
            grids = {
                sheet.name: grid
                for sheet in book.sheets_metadata
                if sheet.visible == SheetVisibleEnum.Visible
                and (grid := book.get_sheet_by_name(sheet.name).to_python(skip_empty_area=False))
            }
    except (CalamineError, zipfile.BadZipFile) as error:
        raise _damaged(file, error) from None
    tables = []
    for name, grid in (grids or {"": []}).items():
        sheet = replace(file, label=f"{file.label}, sheet {name!r}", unit="row")
        table = _headed(sheet, partial(enumerate, grid, 1), roles)
        tables.append(replace(table, sheet=name) if len(grids) > 1 else table)
    return tables


def _damaged(file: InputFile, error: Exception) -> InputError:
    return file.error(
        f"it cannot be read as {file.options.reader} ({str(error).strip()[:200]}). Save it again, "
        f"or name its real format with {option('reader')}."
    )
