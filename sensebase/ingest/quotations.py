"""Checking that the rows of a table are about this store's words, by the text that they quote.

A copy of a store gives out the same new ids as the store itself, and a column that is sorted alone
parts ids from their words. An id is trusted only as far as its row agrees with it.
"""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from sensebase.errors import InputError
from sensebase.store.sql.session import Session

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
_CHECKED_AT_ONCE = 100_000
# A word, with the brackets that mark it.
_PIECE = re.compile(r"[\w\[\]]+")


class Quotation(NamedTuple):
    """A row's id, its place for messages, and its cells by the names in `QUOTING`."""

    id: int
    place: str
    cells: Mapping[str, str]


def parse_id(cell: str) -> int | None:
    """The id in a cell, or None if it holds no exact whole number."""
    if (match := _WHOLE_NUMBER.fullmatch(cell)) is None:
        return None
    return int(match[1]) if match[1] else round(float(match[2].replace(",", ".")))


def check_quotations(session: Session, key: str, quotations: Sequence[Quotation]) -> None:
    """`key` is `token_id` or `sentence_id`. An id that the store lacks is not checked."""
    quotations = [quotation for quotation in quotations if quotation.cells]
    for start in range(0, len(quotations), _CHECKED_AT_ONCE):
        some = quotations[start : start + _CHECKED_AT_ONCE]
        ids = pa.table({key: [quotation.id for quotation in some]})
        stored = {row["id"]: row for row in session.query(_STORED[key], {"ids": ids}).to_pylist()}
        for id_, place, cells in some:
            for column, cell in cells.items() if id_ in stored else ():
                # A sentence's text has no mark around any one word.
                words = cell if key == "token_id" else re.sub(r"[\[\]]", " ", cell)
                if not _agrees(column, words, stored[id_]):
                    raise InputError(
                        f"{place}: its {column} is {cell[:80]!r}, but {key.removesuffix('_id')} "
                        f"{id_} of this store is {stored[id_]['kwic'][:200]!r}. The rows may be "
                        "from another store, or their columns were sorted apart. Export them "
                        "again, or merge the store that they came from."
                    )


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
