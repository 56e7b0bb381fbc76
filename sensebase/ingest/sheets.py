"""The rows of a table about stored text, as `label` and `annotate` take it: a file or records."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from sensebase.errors import InputError
from sensebase.ingest.readers.files import find_files, readable
from sensebase.ingest.readers.formats import tables_in
from sensebase.ingest.readers.lines import checked_encoding
from sensebase.ingest.readers.tables.cells import cell_text, iterate, unguarded
from sensebase.ingest.readers.tables.columns import Roles
from sensebase.store.files.disk import scratch_folder

# How R and Excel write a missing value. "N/A" is left as text, since people use it as a label.
_BLANKS = ("NA", "#N/A")


class SheetRow(NamedTuple):
    """`place` is for messages. `cells` are text, by the names in `header`, and none is blank."""

    place: str
    header: tuple[str, ...]
    cells: Mapping[str, str]


def read_sheet(
    data: object,
    roles: Roles,
    encoding: str | None,
    *,
    required: Sequence[str] = (),
    example: str,
    is_prose: bool = True,
) -> list[SheetRow]:
    """Of a workbook, the sheets count that have a column of `roles` and all that are `required`.

    In prose, a `'` in front that is closed later is a quotation mark, and not our formula guard.
    """
    if isinstance(data, str | os.PathLike):
        name, rows = str(data), list(_file_rows(Path(data), roles, encoding, required, is_prose))
    else:
        name, rows = "The input", list(_record_rows(data, example))
    if not (rows := [row for row in rows if row.cells]):
        raise InputError(f"{name} has no rows. Give some, such as {example}.")
    return rows


def _file_rows(
    path: Path, roles: Roles, encoding: str | None, required: Sequence[str], is_prose: bool
) -> Iterator[SheetRow]:
    with scratch_folder() as scratch, readable():
        [files] = find_files([path], scratch)
        tables = tables_in(files, roles, checked_encoding(encoding))
        usable = [t for t in tables if (has := roles.find(t.header)) and has.keys() >= {*required}]
        # If no sheet will do, the first one's columns explain why.
        for table in usable or tables[:1]:
            header = tuple(table.header)
            for row in table.rows():
                cells = row.cells
                if table.may_be_guarded:
                    given = {k: v for k, v in cells.items() if str(v).strip() not in _BLANKS}
                    cells = unguarded(given, keep_quotations=is_prose)
                yield SheetRow(table.file.at(row.number), header, _texts(cells))


def _record_rows(data: object, example: str) -> Iterator[SheetRow]:
    try:
        records = iterate(data)
    except InputError as error:
        if hasattr(data, "columns"):
            raise
        raise InputError(
            f"Cannot read rows from a value of type {type(data).__name__}. Give a path, a "
            f"DataFrame, a result, or records such as {example}."
        ) from error
    for number, record in enumerate(records, 1):
        place = f"Record {number}"
        if not isinstance(record, Mapping):
            raise InputError(f"{place} is {repr(record)[:60]}. Give records such as {example}.")
        yield SheetRow(place, tuple(map(str, record)), _texts(record))


def _texts(cells: Mapping[str, object]) -> dict[str, str]:
    return {str(name): text for name, cell in cells.items() if (text := cell_text(cell).strip())}
