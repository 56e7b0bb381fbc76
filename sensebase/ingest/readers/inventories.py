"""Sense inventories: the user's dictionary as a table, or WordNet's files (see wndb(5))."""

from __future__ import annotations

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sensebase.errors import InputError
from sensebase.ingest.readers.files import InputFile, find_files, readable
from sensebase.ingest.readers.formats import table_format
from sensebase.ingest.readers.lines import checked_encoding, read_lines
from sensebase.ingest.readers.tables.cells import cell_items, cell_text, iterate, spool
from sensebase.ingest.readers.tables.columns import DICTIONARY_ROLES, Roles, listed
from sensebase.ingest.readers.tables.grids import Table, read_tables
from sensebase.ingest.readers.wordnets import Lenders, read_other_wordnet, wordnet_format
from sensebase.ingest.readers.words import as_lemma
from sensebase.ingest.records import Inventory, InventorySense
from sensebase.messages import abridged, call
from sensebase.schema.tags import key_pos, universal_pos
from sensebase.store.files.disk import scratch_folder

_REQUIRED = ("lemma", "sense", "gloss")
_MATCHED_AS: dict[str | None, str] = {"AUX": "VERB", "PROPN": "NOUN"}
_BETWEEN_EXAMPLES = re.compile(r"[|\n]")


def read_inventory(
    path: object,
    *,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    lenders: Lenders = dict,
) -> Inventory:
    """Reads WordNet's database, another wordnet, or a dictionary as a table, DataFrame or records.

    Args:
        columns: role (`lemma`, `pos`, `sense`, `gloss`, `examples`) → the table's name for it.
        encoding: of a table that is not UTF-8 and has no byte order mark.
    """
    roles, encoding = Roles(DICTIONARY_ROLES, columns or {}), checked_encoding(encoding)
    with scratch_folder() as scratch, readable():
        if not isinstance(path, str | os.PathLike):
            records = spool(iterate(path), scratch)
            return _read_dictionary(_tables([records], roles, None, records.label), roles)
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
            return read_other_wordnet(wordnets[0], encoding, lenders)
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


SENSE_INDEX = "index.sense"

_FILE_ENDINGS = {"NOUN": "noun", "VERB": "verb", "ADJ": "adj", "ADV": "adv"}
_POS_OF_LETTER = {"n": "NOUN", "v": "VERB", "a": "ADJ", "s": "ADJ", "r": "ADV"}
_LETTER_OF_POS = {"NOUN": "n", "VERB": "v", "ADJ": "a", "ADV": "r"}
_ADJECTIVE_MARKER = re.compile(r"\((?:a|p|ip)\)$")
# A quotation within the definition's brackets is part of the definition.
_BRACKETS_OR_EXAMPLES = re.compile(r'\([^()]*\)|([;:,]\s*(?:e\.g\.,?\s*)?")')
_EXAMPLE = re.compile(r'"([^"]*)(?:"|$)')

Place = tuple[str, str]
"""A synset's POS and byte offset. Offsets differ between copies, so they name no synset."""


@dataclass(frozen=True, slots=True)
class _Synset:
    letter: str
    category: str
    words: tuple[str, ...]
    pointers: tuple[Place, ...]
    gloss: str
    examples: tuple[str, ...]


def read_wordnet(files: Mapping[str, InputFile]) -> Inventory:
    """Reads the files of one database folder, given by name.

    A synset is named for its first word's sense: `bank.n.01`.
    """
    needed = [SENSE_INDEX, *(f"data.{ending}" for ending in _FILE_ENDINGS.values())]
    if missing := [name for name in needed if name not in files]:
        present = next(files[name] for name in needed if name in files)
        raise InputError(
            f"WordNet is incomplete: {', '.join(missing)} should lie beside {present.label}. "
            f"Fetch all of it with {call('download', name='wordnet')}."
        )
    synsets = {
        place: synset
        for pos, ending in _FILE_ENDINGS.items()
        for place, synset in _read_synsets(files[f"data.{ending}"], pos)
    }
    entries = list(_read_index(files[SENSE_INDEX], synsets))
    names = {
        place: f"{lemma}.{synsets[place].letter}.{rank:02}"
        for _, lemma, place, rank in entries
        if lemma == synsets[place].words[0].lower()
    }
    if unindexed := len(synsets) - len(names):
        raise InputError(
            f"{files[SENSE_INDEX].label} lacks {unindexed:,} synsets of the data files. "
            "Fetch WordNet again if it was cut short."
        )
    categories = dict(row[:2] for row in _columns(files.get("lexnames")))
    related = {
        place: tuple(dict.fromkeys(names[p] for p in synset.pointers if p in names and p != place))
        for place, synset in synsets.items()
    }
    senses = [
        InventorySense(
            sense=key,
            lemma=lemma,
            pos=place[0],
            rank=rank,
            gloss=synsets[place].gloss,
            examples=synsets[place].examples,
            synonyms=tuple(word for word in synsets[place].words if word.lower() != lemma),
            synset=names[place],
            category=categories.get(synsets[place].category, synsets[place].category),
            related=related[place],
        )
        for key, lemma, place, rank in entries
    ]
    forms = dict.fromkeys(
        (form, lemma, pos)
        for pos, ending in _FILE_ENDINGS.items()
        for form, *lemmas in _columns(files.get(f"{ending}.exc"))
        for lemma in lemmas
    )
    ids = [(name, f"{at}-{_LETTER_OF_POS[pos]}") for (pos, at), name in names.items()]
    return Inventory(senses, list(forms), ids, "en", is_princeton=True)


def split_gloss(gloss: str) -> tuple[str, tuple[str, ...]]:
    """The definition, and the examples without their quotation marks and authors."""
    opening = next((m for m in _BRACKETS_OR_EXAMPLES.finditer(gloss) if m[1]), None)
    if opening is None:
        return gloss.strip(" ;"), ()
    examples = (example.strip(" ;") for example in _EXAMPLE.findall(gloss[opening.end() - 1 :]))
    return gloss[: opening.start()].strip(" ;"), tuple(filter(None, examples))


def _read_synsets(file: InputFile, pos: str) -> Iterator[tuple[Place, _Synset]]:
    for number, line in read_lines(file, None):
        # The licence at the top is indented.
        if not line or line.startswith(" "):
            continue
        try:
            structure, gloss = line.split("|", 1)
            offset, category, letter, count, *rest = structure.split()
            end = 2 * int(count, 16)
            words = tuple(_ADJECTIVE_MARKER.sub("", word) for word in rest[:end:2])
            starts = range(end + 1, end + 1 + 4 * int(rest[end]), 4)
            pointers = tuple((_POS_OF_LETTER[rest[at + 2]], rest[at + 1]) for at in starts)
        except (ValueError, LookupError):
            raise _malformed(file, number, "is not a synset") from None
        yield (pos, offset), _Synset(letter, category, words, pointers, *split_gloss(gloss))


def _read_index(
    file: InputFile, synsets: Mapping[Place, _Synset]
) -> Iterator[tuple[str, str, Place, int]]:
    """Each sense's key, lemma, synset and rank."""
    for number, line in read_lines(file, None):
        if not (fields := line.split()):
            continue
        pos, lemma = key_pos(fields[0]), fields[0].partition("%")[0]
        if pos is None or len(fields) < 3 or not fields[2].isdecimal():
            raise _malformed(file, number, "is not a sense key, an offset and a rank")
        synset = synsets.get((pos, fields[1]))
        if synset is None or lemma not in map(str.lower, synset.words):
            raise _malformed(file, number, f"puts {fields[0]} where the data files do not have it")
        yield fields[0], lemma, (pos, fields[1]), int(fields[2])


def _columns(file: InputFile | None) -> list[list[str]]:
    rows = (line.split() for _, line in read_lines(file, None)) if file else ()
    return [row for row in rows if len(row) > 1]


def _malformed(file: InputFile, line: int, fault: str) -> InputError:
    return InputError(
        f"{file.at(line)} {fault}. Take all the files from one copy of WordNet, such as "
        f"{call('download', name='wordnet')} gives."
    )
