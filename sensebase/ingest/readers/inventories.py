"""Sense inventories: WordNet, or the user's own dictionary as a table."""

from __future__ import annotations

import os
import re
import tempfile
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from sensebase.errors import InputError
from sensebase.ingest.readers.cells import cell_items, cell_text
from sensebase.ingest.readers.columns import DICTIONARY_ROLES, Roles, listed
from sensebase.ingest.readers.files import InputFile, find_files, readable
from sensebase.ingest.readers.formats import table_format
from sensebase.ingest.readers.lines import checked_encoding
from sensebase.ingest.readers.tables import Table, read_tables
from sensebase.ingest.readers.targets import as_lemma
from sensebase.ingest.readers.wordnet import SENSE_INDEX, read_wordnet
from sensebase.ingest.records import Inventory, InventorySense
from sensebase.schema.tags import universal_pos

_REQUIRED = ("lemma", "sense", "gloss")
_MATCHED_AS: dict[str | None, str] = {"AUX": "VERB", "PROPN": "NOUN"}
_BETWEEN_EXAMPLES = re.compile(r"[|\n]")


def read_inventory(
    path: str | os.PathLike[str],
    *,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
) -> Inventory:
    """Reads WordNet's database folder or archive, or a dictionary in any table format.

    Args:
        columns: role (`lemma`, `pos`, `sense`, `gloss`, `examples`) → the table's name for it.
        encoding: of a table that is not UTF-8 and has no byte order mark.
    """
    roles, encoding = Roles(DICTIONARY_ROLES, columns or {}), checked_encoding(encoding)
    with tempfile.TemporaryDirectory(prefix="sensebase-") as scratch, readable():
        [files] = find_files([Path(path)], Path(scratch))
        folders = {f.path.parent for f in files if f.path.name in (SENSE_INDEX, "data.noun")}
        if len(folders) > 1:
            raise InputError(f"{path} holds {len(folders)} copies of WordNet. Give one's folder.")
        if folders:
            return read_wordnet({f.path.name: f for f in files if f.path.parent in folders})
        return _read_dictionary(_tables(files, roles, encoding, str(path)), roles)


def _tables(
    files: Sequence[InputFile], roles: Roles, encoding: str | None, label: str
) -> list[Table]:
    tables = [
        table
        for file in files
        if (reader := table_format(file))
        for table in read_tables(file, reader, roles, encoding)
    ]
    if not tables:
        raise InputError(
            f"{label} holds neither WordNet's database ({SENSE_INDEX}, data.noun, …) nor a table. "
            "Give WordNet's folder or archive, or a table of lemma, pos, sense and gloss."
        )
    if complete := [table for table in tables if roles.find(table.header).keys() >= {*_REQUIRED}]:
        return complete
    best = max(tables, key=lambda table: len(roles.find(table.header)))
    found = roles.resolve(best.header, best.file.label)
    raise InputError(
        f"{best.file.label} has no column for {', '.join(r for r in _REQUIRED if r not in found)}: "
        f"its columns are {listed(best.header)}. Name a dictionary's columns lemma, pos, sense, "
        "gloss and examples."
    )


def _read_dictionary(tables: Sequence[Table], roles: Roles) -> Inventory:
    """Senses are ranked in the order of their rows. A repeated row adds its examples."""
    senses: dict[tuple[str, str | None, str], InventorySense] = {}
    ranks: Counter[tuple[str, str | None]] = Counter()
    for where, entry in (row for table in tables for row in _entries(table, roles)):
        # Words are told apart as `lemma_key` and `sense_pos` do when senses are matched.
        word = entry.lemma.lower(), _MATCHED_AS.get(entry.pos, entry.pos)
        key = (*word, entry.sense)
        known = senses.get(key)
        if known is None:
            ranks[word] += 1
            senses[key] = replace(entry, rank=ranks[word])
        elif known.gloss == entry.gloss:
            examples = tuple(dict.fromkeys(known.examples + entry.examples))
            senses[key] = replace(known, examples=examples)
        else:
            raise InputError(
                f"{where}: {known.lemma!r} already has a sense {entry.sense!r}, "
                f"{known.gloss[:40]!r}. Give this one another name, or another `pos`."
            )
    if not senses:
        raise InputError(f"{tables[0].file.label} has a header and no senses. Add a row for each.")
    return Inventory(list(senses.values()))


def _entries(table: Table, roles: Roles) -> Iterator[tuple[str, InventorySense]]:
    columns = roles.resolve(table.header, table.file.label)
    for row in table.rows():
        if not row.cells:
            continue
        where = table.file.at(row.number)
        cells = {role: cell_text(row.cells.get(name)).strip() for role, name in columns.items()}
        if empty := [role for role in _REQUIRED if not cells[role]]:
            raise InputError(f"{where}: the {empty[0]} is empty. Fill it in, or remove the row.")
        pos = universal_pos(cells.get("pos", ""))
        if cells.get("pos") and pos is None:
            raise InputError(
                f"{where}: {cells['pos']!r} is not a known part of speech. Use a Universal POS "
                "tag, such as NOUN, VERB, ADJ or ADV, or leave it empty."
            )
        items = cell_items(row.cells.get(columns.get("examples", "examples")))
        pieces = _BETWEEN_EXAMPLES.split(items[0]) if len(items) == 1 else items
        examples = tuple(filter(None, map(str.strip, pieces)))
        sense, lemma = unicodedata.normalize("NFC", cells["sense"]), as_lemma(cells["lemma"])
        yield where, InventorySense(sense, lemma, pos, 0, cells["gloss"], examples)
