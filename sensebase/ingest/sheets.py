"""A table about stored text, as `label` and `annotate` take it, and whether it is about this store.

A copy of a store gives out the same new ids as the store itself, and a column that is sorted alone
parts ids from their words. So an id is trusted only as far as the text that its row quotes agrees.
"""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from sensebase.errors import InputError
from sensebase.ingest.readers.inputs import open_files
from sensebase.ingest.readers.tables.cells import cell_text, unguarded
from sensebase.ingest.readers.tables.columns import Roles
from sensebase.ingest.readers.tables.grids import tables_with
from sensebase.ingest.records import ReadOptions
from sensebase.store.sql.session import Session

# How R and Excel write a missing value. "N/A" is left as text, since people use it as a label.
_BLANKS = ("NA", "#N/A")
# The columns that say what a row's id is of.
QUOTING = {"token_id": ("form", "kwic", "text", "sentence_id"), "sentence_id": ("kwic", "text")}
# R writes a round number as 1e+05. But a spreadsheet that writes 1.23457E+11 has lost digits.
_WHOLE_NUMBER = re.compile(
    r"([0-9]{1,16})(?:[.,]0{1,2})?|([1-9](?:[.,][0-9]{1,2})?e\+?(?:0?[3-9]|1[0-5]))"
)

_STORED = {
    "token_id": """
        SELECT token_id AS id, sentence_id, form, concat_ws(' ', text, text_pair) AS text,
               line[:char_start] || '[' || line[char_start + 1:char_end] || ']'
                   || line[char_end + 1:] AS kwic
        FROM (SELECT *, if(segment = 0, text, text_pair) AS line FROM occurrences)
        SEMI JOIN ids USING (token_id)""",
    "sentence_id": """
        SELECT sentence_id AS id, concat_ws(' ', text, text_pair) AS text,
               concat_ws(' ', text, text_pair) AS kwic
        FROM sentences SEMI JOIN ids USING (sentence_id)""",
}
# A word, with the brackets that mark it.
_PIECE = re.compile(r"[\w\[\]]+")


class SheetRow(NamedTuple):
    """`place` is for messages. `cells` are text, by the names in `header`, and none is blank."""

    place: str
    header: Sequence[str]
    cells: dict[str, str]


def read_sheet(
    data: object, roles: Roles, encoding: str | None, required: Sequence[str] = ()
) -> list[SheetRow]:
    # In prose, a `'` in front that is closed later is a quotation mark. A label is no prose.
    is_prose = "label" not in required
    rows = []
    with open_files(data, ReadOptions(encoding=encoding)) as groups:
        tables = tables_with([file for group in groups for file in group], roles, required)
        for table, row in ((t, row) for t in tables for row in t.rows()):
            if row.fault:
                raise table.file.error(str(row.fault), row.number)
            cells = row.cells
            if table.may_be_guarded:
                filled = (name for name in cells if row.text(name) not in _BLANKS)
                cells = {name: unguarded(cells[name], keep_quotation=is_prose) for name in filled}
            if texts := {name: t for name, cell in cells.items() if (t := cell_text(cell).strip())}:
                rows.append(SheetRow(table.file.at(row.number), table.header, texts))
    if not rows:
        raise tables[0].file.error("it has no rows. Give at least one below the header.")
    return rows


def parse_id(cell: str) -> int | None:
    """The id in a cell, or None if it holds no exact whole number."""
    if (match := _WHOLE_NUMBER.fullmatch(cell)) is None:
        return None
    return int(match[1]) if match[1] else round(float(match[2].replace(",", ".")))


def check_quotations(session: Session, key: str, rows: Sequence[tuple[int, SheetRow]]) -> bool:
    """Refuses a row whose text is not that of its id, and says whether any row quotes its text.

    `key` is `token_id` or `sentence_id`. An id that the store lacks is not checked.
    """
    quotations = [
        (id_, row.place, column, cell)
        for id_, row in rows
        for name, cell in row.cells.items()
        if (column := name.strip().lower()) in QUOTING[key]
    ]
    ids = pa.table({key: pa.array([id_ for id_, *_ in quotations], pa.int64())})
    stored = {row["id"]: row for row in session.query(_STORED[key], {"ids": ids}).to_pylist()}
    for id_, place, column, cell in quotations:
        # A sentence's text has no mark around any one word.
        words = cell if key == "token_id" else re.sub(r"[\[\]]", " ", cell)
        if id_ in stored and not _agrees(column, words, stored[id_]):
            raise InputError(
                f"{place}: its {column} is {cell[:80]!r}, but {key.removesuffix('_id')} {id_} of "
                f"this store is {stored[id_]['kwic'][:200]!r}. The rows may be from another store, "
                "or their columns were sorted apart. Export them again, or merge that store."
            )
    return bool(quotations)


def _agrees(column: str, cell: str, row: Mapping[str, Any]) -> bool:
    """Allows for what spreadsheets do: other case, numbers as dates, and ? for a lost letter."""
    if column == "sentence_id":
        return parse_id(cell) in (None, row["sentence_id"])
    if not any(map(str.isalpha, cell)) or cell.startswith("#"):
        return True
    pieces = _PIECE.findall(_folded(cell))
    if column == "form" and "?" not in cell:
        return pieces == _PIECE.findall(_folded(row["form"]))
    for text in map(_folded, [row["form"]] if column == "form" else [row["kwic"], row["text"]]):
        place = 0
        if all((place := text.find(piece, place)) >= 0 for piece in pieces):
            return True
    return False


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()
