"""CSV, TSV, JSON, Parquet, Arrow, workbooks and DataFrames, all as numbered rows of named cells."""

import json
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from sensebase.errors import InputError
from sensebase.ingest.readers.archives import Allowance
from sensebase.ingest.readers.files import InputFile, RowError
from sensebase.ingest.readers.tables.cells import cell_text, plain_value
from sensebase.ingest.readers.tables.columns import Roles, plain_name
from sensebase.ingest.readers.tables.delimited import delimited_lines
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
_BATCH_ROWS = 1024
# Our CSV puts a `'` before text that a spreadsheet would run. It survives saving as a workbook.
_GUARD = re.compile(r"\A'(?='*\s*[-+=@])")
# A `'` that is closed later is text, as in *'-ish' is a suffix*, unless the table is our export.
_QUOTATION = re.compile(r"'[-+=@][^']*[^\s']'(?!\w)")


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

    The `header` of JSON grows as its `rows` bring new keys.
    """

    file: InputFile
    header: list[str]
    rows: Callable[[], Iterator[Row]]
    sheet: str | None = None

    @cached_property
    def sample(self) -> list[Row]:
        return list(islice((row for row in self.rows() if row.cells), 200))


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
            rows = json_array(file)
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

    is_export = "char_start" in names or "token_id" in columns

    def unguarded(cell: object) -> object:
        if not isinstance(cell, str) or file.options.reader == "dwug":
            return cell
        return _GUARD.sub("", cell) if is_export or not _QUOTATION.match(cell) else cell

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
                named = dict(zip(header, map(unguarded, cells), strict=False)) if any(texts) else {}
                yield Row(number, named, lacks=max(0, width - len(cells)))

    return Table(file, header, rows)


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

    faulty = [row for row in islice(rows(), 1000) if row.fault]
    if faulty and not header:
        raise file.error(str(faulty[0].fault), faulty[0].number)
    return Table(file, header, rows)


def json_array(file: InputFile) -> list[Row]:
    """The objects of a file that is one JSON array, or one object."""
    try:
        value = json.loads(file.text())
    except (ValueError, RecursionError) as error:
        raise _damaged(file, error) from None
    items = value if isinstance(value, list) else [value]
    return [_object_row(number, item) for number, item in enumerate(items, 1)]


def _json_lines(file: InputFile) -> Iterator[Row]:
    for number, line in file.lines():
        try:
            value = json.loads(line) if line.strip() else {}
        except (ValueError, RecursionError) as error:
            value = getattr(error, "msg", error)
        yield _object_row(number, value)


def _object_row(number: int, value: object) -> Row:
    if isinstance(value, dict):
        return Row(number, value)
    remedy = "Put one object on each line or all in an array, or fetch a cut file again."
    return Row(number, {}, fault=RowError(f"not a valid JSON object ({value!s:.60}).", remedy))


def _arrow_rows(file: InputFile) -> Iterator[Row]:
    """The rows of Parquet, or of Arrow's own file or stream."""
    try:
        with file.open() as stream:
            if (magic := file.first_bytes(6)).startswith(b"PAR1"):
                parquet = pq.ParquetFile(stream)
                records = _records(parquet.schema_arrow, parquet.iter_batches(_BATCH_ROWS))
            elif magic == b"ARROW1":
                table = pa.ipc.open_file(stream)
                records = _records(
                    table.schema, map(table.get_batch, range(table.num_record_batches))
                )
            else:
                batches = pa.ipc.open_stream(stream)
                records = _records(batches.schema, batches)
            yield from (Row(number, record) for number, record in enumerate(records, 1))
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


def python_records(data: Any) -> Iterator[object]:
    """The rows of a table from any library, or the items of any other iterable."""
    library = type(data).__module__.partition(".")[0]
    is_table = hasattr(data, "columns") or hasattr(data, "schema")
    if library == "pandas" and hasattr(data, "columns"):
        # Not through Arrow, which refuses a column of mixed types.
        if len(set(names := list(data.columns))) < len(names):
            raise InputError(f"The DataFrame's columns {names} repeat a name. Rename one.")
        yield from (dict(zip(names, row, strict=True)) for row in data.itertuples(index=False))
    elif library == "datasets":
        for split, dataset in data.items() if isinstance(data, Mapping) else [(None, data)]:
            features = dataset.features.to_dict() if dataset.features else None
            for record in dataset:
                named = _with_class_names(plain_value(record), features)
                yield {"dataset": str(split), **named} if split else named
    elif is_table and hasattr(data, "__arrow_c_stream__"):
        batches = pa.RecordBatchReader.from_stream(data)
        yield from _records(batches.schema, batches)
    elif isinstance(data, Iterable) and not isinstance(data, Mapping | bytes):
        yield from data
    else:
        raise InputError(
            f"Cannot read a value of type {type(data).__name__}. Give a path, a list of paths, "
            "a DataFrame, an Arrow table, or a list with a dict for each row."
        )


def _records(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Iterator[dict[str, Any]]:
    described = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    features = described.get("info", {}).get("features")
    for batch in batches:
        # Arrow trusts a file's offsets, so a damaged one would be read out of bounds.
        batch.validate(full=True)
        for start in range(0, len(batch), _BATCH_ROWS):
            for record in batch.slice(start, _BATCH_ROWS).to_pylist():
                yield _with_class_names(record, features)


def _with_class_names(value: Any, feature: Any) -> Any:
    """Hugging Face keeps a class label as its number, and -1 for no label.

    `feature` describes the value as `datasets` does in JSON.
    """
    if isinstance(feature, list):
        feature = {"feature": feature[0]}
    if not isinstance(feature, Mapping):
        return value
    if isinstance(value, list):
        return [_with_class_names(item, feature.get("feature", feature)) for item in value]
    if isinstance(value, Mapping):
        members = feature.get("feature", feature) if "_type" in feature else feature
        return {name: _with_class_names(item, members.get(name)) for name, item in value.items()}
    if feature.get("_type") == "ClassLabel" and isinstance(value, int):
        names = feature.get("names") or ()
        return None if value < 0 else names[value] if value < len(names) else value
    return value
