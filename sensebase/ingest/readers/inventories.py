"""Sense inventories: which kind a path holds, and the user's dictionary as a table."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from sensebase.errors import InputError
from sensebase.ingest.readers.files import RowError, RowLog
from sensebase.ingest.readers.inputs import open_files
from sensebase.ingest.readers.princeton import SENSE_INDEX, read_wordnet
from sensebase.ingest.readers.tables.cells import cell_items
from sensebase.ingest.readers.tables.columns import CORPUS_ROLES, Roles
from sensebase.ingest.readers.tables.grids import Row, Table, tables_with
from sensebase.ingest.readers.wiktionary import is_wiktionary, read_wiktionary
from sensebase.ingest.readers.wordnets import KnownSynsets, is_wordnet, read_other_wordnet
from sensebase.ingest.readers.words import as_lemma
from sensebase.ingest.records import Inventory, InventorySense, ReadOptions, ranked
from sensebase.messages import abridged
from sensebase.schema.tags import universal_pos

_ROLES = {
    "lemma": "lemma headword word lexeme",
    "pos": CORPUS_ROLES["pos"],
    "sense": "sense sense_key sense_id key id",
    "gloss": "gloss definition meaning",
    "examples": "examples example",
}


def read_inventory(
    path: object, options: ReadOptions, known_synsets: Callable[[], KnownSynsets]
) -> Inventory:
    """Reads a wordnet, Wiktionary, or a dictionary as a table, DataFrame or records."""
    roles = Roles(_ROLES, options.columns)
    with open_files(path, options) as groups:
        files = [file for group in groups for file in group]
        databases = {f.path.parent: f for f in files if f.path.name in (SENSE_INDEX, "data.noun")}
        wordnets = [*databases.values()] or [file for file in files if is_wordnet(file)]
        if len(wordnets) > 1:
            labels = abridged([file.label for file in wordnets], 3)
            raise InputError(f"There are several wordnets here: {labels}. Give one at a time.")
        if databases:
            return read_wordnet({f.path.name: f for f in files if f.path.parent in databases})
        if wordnets:
            return read_other_wordnet(wordnets[0], known_synsets())
        if len(files) == 1 and is_wiktionary(files[0]):
            return read_wiktionary(files[0])
        return _read_dictionary(tables_with(files, roles, ("lemma", "sense", "gloss")), roles)


def _read_dictionary(tables: Sequence[Table], roles: Roles) -> Inventory:
    senses: dict[object, InventorySense] = {}
    for table in tables:
        log = RowLog(table.file)
        rows = [row for row in table.rows() if row.cells or row.fault]
        columns = roles.find(table.header)
        for row in rows:
            with log.at(row.number):
                sense = _row_sense(row, columns, log)
                first = senses.setdefault(key := (sense.word, sense.sense), sense)
                if sense.gloss not in (first.gloss, ""):
                    reason = f"{first.lemma!r} already has a sense {first.sense!r}."
                    raise RowError(reason, "Give this one another name, or another `pos`.")
                if first is not sense:
                    # A sense that is repeated adds its examples.
                    examples = dict.fromkeys(first.examples + sense.examples)
                    senses[key] = replace(first, examples=tuple(examples))
        log.report()
    if not any(sense.gloss for sense in senses.values()):
        raise tables[0].file.error("it has no senses with a gloss. Give each its definition.")
    return Inventory(ranked(senses.values()))


def _row_sense(row: Row, columns: Mapping[str, str], log: RowLog) -> InventorySense:
    if row.fault:
        raise row.fault
    lemma, tag, name, gloss, _ = (row.text(columns.get(role)) for role in _ROLES)
    if not (lemma and name):
        raise RowError(f"the {'sense' if lemma else 'lemma'} is empty.", "Fill it in.")
    if not (pos := universal_pos(tag)) and tag:
        log.note("the tag is not a Universal one, so the sense has no `pos`", repr(tag))
    if not gloss:
        log.note("the gloss is empty, so only examples can show what the sense means")
    items = cell_items(row.cells.get(columns.get("examples", "")))
    pieces = re.split(r"[|\n]", items[0]) if len(items) == 1 else items
    examples = tuple(filter(None, map(str.strip, pieces)))
    name = unicodedata.normalize("NFC", name)
    return InventorySense(name, as_lemma(lemma), pos, 0, gloss, examples)
