"""Sense inventories: which kind a path holds, and the user's dictionary as a table."""

import os
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from sensebase.errors import InputError
from sensebase.ingest.readers.faults import Faults, RowError, places
from sensebase.ingest.readers.files import InputFile, find_files, readable
from sensebase.ingest.readers.formats import tables_in
from sensebase.ingest.readers.lines import checked_encoding
from sensebase.ingest.readers.princeton import SENSE_INDEX, read_wordnet
from sensebase.ingest.readers.tables.cells import cell_items, cell_text, iterate, spool
from sensebase.ingest.readers.tables.columns import DICTIONARY_ROLES, Roles, listed
from sensebase.ingest.readers.tables.grids import Row, Table
from sensebase.ingest.readers.wiktionary import is_wiktionary, read_wiktionary
from sensebase.ingest.readers.wordnets import KnownSynsets, read_other_wordnet, wordnet_format
from sensebase.ingest.readers.words import as_lemma
from sensebase.ingest.records import Inventory, InventorySense, ranked
from sensebase.messages import abridged, warn
from sensebase.schema.tags import universal_pos
from sensebase.store.files.disk import scratch_folder

_REQUIRED = ("lemma", "sense", "gloss")
_BETWEEN_EXAMPLES = re.compile(r"[|\n]")


def read_inventory(
    path: object,
    *,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    skip_faulty: bool = False,
    known_synsets: KnownSynsets = dict,
) -> Inventory:
    """Reads a wordnet, Wiktionary, or a dictionary as a table, DataFrame or records.

    Args:
        columns: role (`lemma`, `pos`, `sense`, `gloss`, `examples`) → the table's name for it.
        encoding: of a table that is not UTF-8 and has no byte order mark.
        skip_faulty: whether faulty rows are listed and left out, in place of refusing the file.
    """
    roles, encoding = Roles(DICTIONARY_ROLES, columns or {}), checked_encoding(encoding)
    with scratch_folder() as scratch, readable():
        if not isinstance(path, str | os.PathLike):
            records = spool(iterate(path), scratch)
            tables = _tables([records], roles, None, records.label)
            return _read_dictionary(tables, roles, skip_faulty)
        [files] = find_files([Path(path)], scratch)
        folders = {f.path.parent for f in files if f.path.name in (SENSE_INDEX, "data.noun")}
        if len(folders) > 1:
            raise InputError(f"{path} holds {len(folders)} copies of WordNet. Give one's folder.")
        if folders:
            return read_wordnet({f.path.name: f for f in files if f.path.parent in folders})
        wordnets = [file for file in files if wordnet_format(file)]
        if len(wordnets) > 1:
            labels = abridged([file.label for file in wordnets], 3)
            raise InputError(f"{path} holds several wordnets: {labels}. Give one at a time.")
        if wordnets:
            return read_other_wordnet(wordnets[0], encoding, known_synsets)
        if len(files) == 1 and is_wiktionary(files[0]):
            return read_wiktionary(files[0], encoding, skip_faulty=skip_faulty)
        return _read_dictionary(_tables(files, roles, encoding, str(path)), roles, skip_faulty)


def _tables(
    files: Sequence[InputFile], roles: Roles, encoding: str | None, label: str
) -> list[Table]:
    tables = tables_in(files, roles, encoding)
    if not tables:
        raise InputError(
            f"{label} holds neither WordNet's database ({SENSE_INDEX}, data.noun, …) nor a table. "
            "Give WordNet's folder or archive, or a table of lemma, pos, sense and gloss."
        )
    if complete := [table for table in tables if roles.find(table.header).keys() >= {*_REQUIRED}]:
        return complete
    best = max(tables, key=lambda table: len(roles.find(table.header)))
    columns = roles.resolve(best.header, best.file.label)
    missing = ", ".join(role for role in _REQUIRED if role not in columns)
    raise InputError(
        f"{best.file.label} has no column for {missing}: its columns are {listed(best.header)}. "
        "Name a dictionary's columns lemma, pos, sense, gloss and examples."
    )


def _read_dictionary(tables: Sequence[Table], roles: Roles, skip_faulty: bool) -> Inventory:
    senses: dict[object, InventorySense] = {}
    for table in tables:
        file, faults = table.file, Faults(table.file, skip=skip_faulty)
        columns = roles.resolve(table.header, file.label)
        unknown_tags, unglossed = set(), []
        for row in (row for row in table.all_rows() if row.cells or row.fault):
            with faults.at(row.number):
                sense = _row_sense(row, columns)
                key = sense.word, sense.sense
                senses[key] = _joined(senses[key], sense) if key in senses else sense
                if sense.pos is None:
                    unknown_tags.add(cell_text(row.cells.get(columns.get("pos", "pos"))).strip())
                if not sense.gloss:
                    unglossed.append(row.number)
        faults.report()
        if unknown_tags - {""}:
            warn(
                f"{file.label}: the tags {listed(sorted(unknown_tags))} are not Universal POS "
                "tags, so their senses have no `pos`."
            )
        if unglossed:
            reason = f"{file.label}, {places(file, unglossed)}: the gloss is empty."
            if not any(sense.gloss for sense in senses.values()):
                raise InputError(f"{reason} Give each sense its definition.")
            warn(f"{reason} Those senses are kept, but only examples can show what they mean.")
    if not senses:
        raise InputError(f"{tables[0].file.label} has a header and no senses. Add a row for each.")
    return Inventory(ranked(senses.values()))


def _joined(known: InventorySense, repeated: InventorySense) -> InventorySense:
    """A sense that is repeated adds its examples."""
    if repeated.gloss not in (known.gloss, ""):
        raise RowError(
            f"{known.lemma!r} already has a sense {known.sense!r}, {known.gloss[:40]!r}.",
            "Give this one another name, or another `pos`.",
        )
    return replace(known, examples=tuple(dict.fromkeys(known.examples + repeated.examples)))


def _row_sense(row: Row, columns: Mapping[str, str]) -> InventorySense:
    if row.fault:
        raise row.fault
    cells = {role: cell_text(row.cells.get(name)).strip() for role, name in columns.items()}
    for role in ("lemma", "sense"):
        if not cells[role]:
            raise RowError(f"the {role} is empty.", "Fill it in, or remove the row.")
    items = cell_items(row.cells.get(columns.get("examples", "examples")))
    pieces = _BETWEEN_EXAMPLES.split(items[0]) if len(items) == 1 else items
    return InventorySense(
        sense=unicodedata.normalize("NFC", cells["sense"]),
        lemma=as_lemma(cells["lemma"]),
        pos=universal_pos(cells.get("pos", "")),
        rank=0,
        gloss=cells["gloss"],
        examples=tuple(filter(None, map(str.strip, pieces))),
    )
