"""Labels from a table of token_id, label and perhaps score: a file, records or a DataFrame."""

from __future__ import annotations

import math
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sensebase.errors import InputError
from sensebase.ingest.readers.files import find_files, readable
from sensebase.ingest.readers.formats import table_format
from sensebase.ingest.readers.lines import checked_encoding
from sensebase.ingest.readers.tables.cells import GUARD, GUARDED_FORMATS, cell_text, iterate
from sensebase.ingest.readers.tables.columns import Roles, listed
from sensebase.ingest.readers.tables.grids import read_tables
from sensebase.messages import option, warn
from sensebase.schema.quoting import literal
from sensebase.schema.tables import ID_LIMIT
from sensebase.store.files.disk import scratch_folder
from sensebase.store.log.entries import within
from sensebase.store.sql.session import Session

_ROLES = {"token_id": "token_id", "label": "label", "score": "score"}
_REQUIRED = ("token_id", "label")
_ROUNDING = 1e-6
_QUOTING = ("form", "kwic", "text", "sentence_id")
_WORDS = """
SELECT token_id, sentence_id, form, concat_ws(' ', text, text_pair) AS text,
       own[:char_start] || '[' || own[char_start + 1:char_end] || ']' || own[char_end + 1:] AS kwic
FROM (SELECT *, if(segment = 0, text, text_pair) AS own FROM occurrences)
SEMI JOIN ids USING (token_id)
"""
_CHECKED_AT_ONCE = 100_000
# A word, with the brackets that mark it.
_PIECE = re.compile(r"[\w\[\]]+")
# Not 1.23457E+11: a spreadsheet that writes that has lost digits.
_WHOLE_NUMBER = re.compile(r"([0-9]{1,16})(?:[.,]0{1,2})?")


class Label(NamedTuple):
    """A `label` of None retracts. `place` is where the row stands, for messages.

    `quoted` has the row's cells that say which word it is about, by the names in `_QUOTING`.
    """

    token_id: int
    label: str | None
    score: float | None
    place: str
    quoted: Mapping[str, str]


def read_labels(
    data: object,
    session: Session,
    *,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
) -> list[Label]:
    """One label for each token that `data` names, all checked before any is returned."""
    roles = Roles(_ROLES, columns or {})
    if isinstance(data, str | os.PathLike):
        with scratch_folder() as scratch, readable():
            rows = _file_rows(Path(data), scratch, roles, checked_encoding(encoding))
            labels = _distinct(rows)
    else:
        labels = _distinct(_record_rows(data, roles))
    if not labels:
        name = data if isinstance(data, str | os.PathLike) else "The input"
        raise InputError(f"{name} has no rows. Add one for each token to label.")
    stored = within(
        np.array([label.token_id for label in labels], np.int64), session.state.token_ranges
    )
    if not stored.all():
        unknown = labels[int(stored.argmin())]
        raise InputError(
            f"{unknown.place}: the store has no token {unknown.token_id}. Ids belong to one store, "
            "and change when a source is replaced: export the rows again."
        )
    _check_words(session, [label for label in labels if label.quoted])
    if isinstance(data, str | os.PathLike) and not any(label.quoted for label in labels):
        warn(
            f"{data} has no column form, kwic or text, so nothing shows that its ids are this "
            "store's. Export one of them with the ids, and each row is checked."
        )
    return labels


def _check_words(session: Session, labels: Sequence[Label]) -> None:
    """Another store's ids exist here too, but belong to other words."""
    for start in range(0, len(labels), _CHECKED_AT_ONCE):
        some = labels[start : start + _CHECKED_AT_ONCE]
        ids = pa.table({"token_id": [label.token_id for label in some]})
        stored = {row["token_id"]: row for row in session.query(_WORDS, {"ids": ids}).to_pylist()}
        for label in some:
            row = stored[label.token_id]
            for column, cell in label.quoted.items():
                if not _agrees(column, cell, row):
                    raise InputError(
                        f"{label.place}: its {column} is {cell[:80]!r}, but token {label.token_id} "
                        f"of this store is {row['kwic'][:200]!r}. The rows may be from another "
                        "store, or their columns were sorted apart. Export them again, or merge "
                        "the store that they came from."
                    )


def _agrees(column: str, cell: str, row: Mapping[str, Any]) -> bool:
    """Allows for what spreadsheets do: other case, numbers as dates, and ? for a lost letter."""
    if column == "sentence_id":
        whole = _WHOLE_NUMBER.fullmatch(cell)
        return whole is None or int(whole[1]) == row["sentence_id"]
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


def without_stale_scores(session: Session, label_set: str, labels: list[Label]) -> list[Label]:
    """A guess that was corrected in a spreadsheet still has its score, and must lose it.

    It would pass for a guess otherwise. A spreadsheet may have rounded the score.
    """
    stored = session.query(
        "SELECT token_id, label, score FROM labels SEMI JOIN given USING (token_id)"
        f" WHERE label_set = {literal(label_set)}",
        {"given": pa.table({"token_id": [row.token_id for row in labels]})},
    )
    earlier = {old["token_id"]: old for old in stored.to_pylist()}

    def is_stale(row: Label) -> bool:
        old = earlier.get(row.token_id)
        if old is None or row.score is None or old["score"] is None:
            return False
        return bool(old["label"] != row.label and abs(old["score"] - row.score) < _ROUNDING)

    return [row._replace(score=None) if is_stale(row) else row for row in labels]


def _file_rows(path: Path, scratch: Path, roles: Roles, encoding: str | None) -> Iterator[Label]:
    [files] = find_files([path], scratch)
    tables = [
        (table, reader in GUARDED_FORMATS)
        for file in files
        if (reader := table_format(file))
        for table in read_tables(file, reader, roles, encoding)
    ]
    if not tables:
        raise InputError(f"{path} holds no table. Give one with the columns token_id and label.")
    complete = [pair for pair in tables if roles.find(pair[0].header).keys() >= {*_REQUIRED}]
    # If no sheet will do, the first one's columns explain why.
    for table, guarded in complete or tables[:1]:
        names = _column_names(table.header, roles, table.file.label)
        for row in table.rows():
            yield from _parsed(row.cells, names, table.file.at(row.number), guarded=guarded)


def _record_rows(data: object, roles: Roles) -> Iterator[Label]:
    example = '[{"token_id": 7, "label": "river"}]'
    try:
        records = iterate(data)
    except InputError as error:
        if hasattr(data, "columns"):
            raise
        raise InputError(
            f"Cannot read labels from a value of type {type(data).__name__}. Give a path, a "
            f"DataFrame, a result, or records such as {example}."
        ) from error
    known: dict[tuple[object, ...], dict[str, str]] = {}
    for number, record in enumerate(records, 1):
        place = f"Record {number}"
        if not isinstance(record, Mapping):
            raise InputError(f"{place} is {repr(record)[:60]}. Give records such as {example}.")
        if (keys := tuple(record)) not in known:
            known[keys] = _column_names([str(key) for key in keys], roles, place)
        yield from _parsed(record, known[keys], place, guarded=False)


def _column_names(header: Sequence[str], roles: Roles, place: str) -> dict[str, str]:
    names = roles.resolve(header, place)
    if absent := [role for role in _REQUIRED if role not in names]:
        raise InputError(
            f"{place} has no column {absent[0]}: its columns are {listed(header)}. Rename one, or "
            f"name it with {option('columns', {absent[0]: 'COLUMN'})}."
        )
    taken = set(names.values())
    spelt = {name.strip().lower(): name for name in header if name not in taken}
    return names | {name: spelt[name] for name in _QUOTING if name in spelt}


def _parsed(
    cells: Mapping[str, object], names: Mapping[str, str], place: str, *, guarded: bool
) -> Iterator[Label]:
    """The row's label, or nothing if the row is blank."""
    token, label, score = (
        cell_text(cells.get(names[role])).strip() if role in names else "" for role in _ROLES
    )
    if not token and not label:
        return
    whole = _WHOLE_NUMBER.fullmatch(token)
    if not whole or int(whole[1]) >= ID_LIMIT:
        raise InputError(
            f"{place}: the token_id {token[:40]!r} is not a whole number. Keep the ids as they "
            "were exported, with every digit and no separators."
        )
    if guarded:
        label = GUARD.sub("", label).strip()
    if any(unicodedata.category(character) == "Cs" for character in label):
        raise InputError(f"{place}: the label {label!r} is not valid Unicode. Type it again.")
    cited = ((n, cell_text(cells.get(names[n])).strip()) for n in _QUOTING if n in names)
    quoted = {name: cell for name, cell in cited if cell}
    yield Label(
        int(whole[1]), label or None, _score(score, place) if label else None, place, quoted
    )


def _score(text: str, place: str) -> float | None:
    if not text:
        return None
    try:
        # In much of the world, a spreadsheet writes a decimal comma.
        score = float(text.replace(",", "."))
    except ValueError:
        score = math.nan
    if not math.isfinite(score):
        raise InputError(f"{place}: the score {text[:40]!r} is not a number. Mend it or clear it.")
    return score


def _distinct(rows: Iterable[Label]) -> list[Label]:
    labels: dict[int, Label] = {}
    for row in rows:
        first = labels.setdefault(row.token_id, row)
        if first.label != row.label:
            raise InputError(
                f"{row.place}: token {row.token_id} is given {row.label or ''!r}, but "
                f"{first.label or ''!r} before ({first.place}). Keep one of the two rows."
            )
    return list(labels.values())
