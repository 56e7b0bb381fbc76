"""Parallel text: each file's language, which files translate each other, and their row ids."""

import pickle
import re
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass

from sensebase.errors import InputError
from sensebase.ingest.readers.files import InputFile
from sensebase.ingest.readers.languages import named_language, split_language, stated_language
from sensebase.ingest.readers.tables.corpus import corpus_tables, sample_rows, table_columns
from sensebase.ingest.readers.tables.grids import TABLE_FORMATS
from sensebase.ingest.records import Sentence
from sensebase.messages import abridged, option, warn

_SIDE = re.compile(r"(^|[-_.])(src|ref|tgt|source|target)(?=$|[-_.])")


@dataclass
class Alignment:
    """How one file's rows meet those of the others.

    Attributes:
        language: the file's, unless its rows or columns state their own.
        prefix: goes before its row numbers, so that train's row 1 never meets dev's.
        numbered: whether rows are matched by their place, for want of ids.
        scattered: whether one id's translations may lie far apart in it.
    """

    language: str | None
    prefix: str = ""
    numbered: bool = False
    scattered: bool = False

    def aligned(self, sentences: Iterable[Sentence]) -> Iterator[Sentence]:
        """The sentences with their rows and final ids, and with one id's translations together."""
        placed = self._placed(sentences)
        return _sorted_by_row(placed) if self.scattered else placed

    def _placed(self, sentences: Iterable[Sentence]) -> Iterator[Sentence]:
        rows: dict[str | None, int] = {}
        for sentence in sentences:
            if self.numbered and (number := sentence.parallel_id):
                sentence.parallel_id = f"{self.prefix}:{number}" if self.prefix else number
                sentence.row = int(number.split(":")[-1]) - 1
            else:
                sentence.row = rows.setdefault(sentence.parallel_id, len(rows))
            yield sentence


def align_files(files: Sequence[InputFile]) -> dict[InputFile, Alignment]:
    """Each file's alignment, once it is checked that the files line up."""
    alignments = {file: _alignment(file) for file in files}
    numbered = {file: side for file, side in alignments.items() if side.numbered and side.language}
    for prefix, group in _groups(numbered).items():
        _check_lengths(group)
        for file in group:
            alignments[file].prefix = prefix
    return alignments


def _alignment(file: InputFile) -> Alignment:
    reader, (stem, language) = file.options.reader, split_language(file.path.name)
    language = stated_language(file.path.name) or language
    language = language or named_language(file.path.parent.name) or file.options.language
    numbered = reader == "lines"
    if reader in TABLE_FORMATS:
        table = corpus_tables(file)[0]
        columns = table_columns(table, sample_rows(table))
        numbered = "parallel_id" not in columns
        codes = [role.removeprefix("text:") for role in columns if role.startswith("text:")]
        if len(codes) > 1:
            return Alignment(None, file.name.removesuffix(file.path.suffix), numbered)
        if "language" in columns and not numbered:
            return Alignment(language, scattered=True)
        if "language" in columns and language is None:
            raise file.error(
                "it has a row per language, but no id that says which rows translate each other. "
                f"Name its column with {option('columns', {'parallel_id': 'NAME'})}."
            )
        language = codes[0] if codes else language
    elif reader not in ("lines", "conllu"):
        raise file.error(f"this is not parallel text. Leave out {option('parallel', True)}.")
    if language is None:
        raise InputError(
            f"The language of {file.label} is unknown. Put its code in the file's name, as in "
            f"news.de{file.path.suffix}, or ingest it alone with {option('language')}."
        )
    return Alignment(language, _SIDE.sub("", stem).strip("-_."), numbered)


def _groups(sides: Mapping[InputFile, Alignment]) -> dict[str, list[InputFile]]:
    """Files that translate each other, under the name that they share."""
    prefixes = Counter(side.prefix for side in sides.values())
    if len({side.language for side in sides.values()}) == len(sides):
        if len(prefixes) == 1:
            return {prefix: list(sides) for prefix in prefixes}
        if 1 in prefixes.values():
            names = abridged([file.path.name for file in sides], 3)
            warn(f"{names} are read as translations of each other, although not named alike.")
            return {"": list(sides)}
    by_name = len({(side.prefix, side.language) for side in sides.values()}) == len(sides)
    groups: dict[str, dict[str | None, InputFile]] = defaultdict(dict)
    for file, side in sides.items():
        folders = [] if by_name else file.name.split("/")[:-1]
        parts = [*(part for part in folders if named_language(part) != side.language), side.prefix]
        rival = groups["/".join(filter(None, parts))].setdefault(side.language, file)
        if rival is not file:
            raise InputError(
                f"{rival.label} and {file.label} are both the {side.language!r} side of the same "
                "rows. Leave one out, or ingest it as another corpus."
            )
    for first, *others in (group.values() for group in groups.values()):
        if not others:
            remedy = "Name each set alike (dev.en.txt, dev.de.txt), or leave it out."
            raise first.error(f"no file is named like it, so it has no translations. {remedy}")
    return {prefix: list(group.values()) for prefix, group in groups.items()}


def _sorted_by_row(sentences: Iterable[Sentence]) -> Iterator[Sentence]:
    """Sorts on disk, so that a limit takes whole aligned rows."""
    rows = ((sentence.row, pickle.dumps(sentence)) for sentence in sentences)
    with closing(sqlite3.connect("")) as spill:
        spill.execute("CREATE TABLE spilled (rank INTEGER, sentence BLOB)")
        spill.executemany("INSERT INTO spilled VALUES (?, ?)", rows)
        for (pickled,) in spill.execute("SELECT sentence FROM spilled ORDER BY rank, rowid"):
            yield pickle.loads(pickled)


def _filled(file: InputFile) -> bytes:
    """For each row, 1 if it has text and 0 if it is blank."""
    if file.options.reader == "lines":
        return bytes(bool(line.strip()) for _, line in file.lines())
    rows = (row for table in corpus_tables(file) for row in table.rows())
    return bytes(bool(row.cells or row.fault) for row in rows)


def _check_lengths(files: Sequence[InputFile]) -> None:
    """Refuses files that are matched by row number and differ in length."""
    filled = {file.label: _filled(file) for file in files}
    lengths = {label: len(rows.rstrip(b"\0")) for label, rows in filled.items()}
    shortest = min(filled, key=lambda label: len(filled[label]))
    longest = max(lengths, key=lambda label: lengths[label])
    if (length := lengths[longest]) > len(filled[shortest]):
        raise InputError(
            f"Parallel files must have the same number of rows, but there are "
            f"{lengths[shortest]:,} in {shortest}; {length:,} in {longest}. Leave a blank line "
            "where a translation is missing."
        )
    # A stray blank line looks just like a missing translation, and shifts every row after it.
    if len({rows[:length] for rows in filled.values()}) > 1:
        blanks = {label: rows.find(0, 0, length) + 1 for label, rows in filled.items()}
        gaps = [f"{label} (first at row {row:,})" for label, row in blanks.items() if row]
        warn(
            f"Blank rows are taken as missing translations in {abridged(gaps, 3)}. If they are "
            "not, the rows after them are out of line: remove them, and ingest with "
            f"{option('replace', True)}."
        )
