"""Parallel text: each file's language, which files translate each other, and their row ids."""

import pickle
import re
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import pairwise

from sensebase.errors import InputError
from sensebase.ingest.readers.files import InputFile
from sensebase.ingest.readers.languages import (
    named_language,
    split_language,
    stated_language,
)
from sensebase.ingest.readers.lines import read_lines
from sensebase.ingest.readers.tables.cells import cell_text
from sensebase.ingest.readers.tables.corpus import corpus_tables, sample_rows, table_columns
from sensebase.ingest.readers.tables.grids import TABLE_FORMATS
from sensebase.ingest.records import ReadOptions, Sentence
from sensebase.messages import abridged, option, warn
from sensebase.schema.tags import language_code

_SIDE = re.compile(r"(^|[-_.])(src|ref|tgt|source|target)(?=$|[-_.])")


@dataclass(frozen=True)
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


def align_files(
    readers: Mapping[InputFile, str], options: ReadOptions
) -> dict[InputFile, Alignment]:
    """Each file's alignment, once it is checked that the files line up."""
    read_as = {file: replace(options, reader=reader) for file, reader in readers.items()}
    alignments = {file: _alignment(file, read_as[file]) for file in readers}
    numbered = {file: a for file, a in alignments.items() if a.numbered and a.language}
    for prefix, group in _groups(numbered).items():
        _check_lengths({file: read_as[file] for file in group})
        alignments |= {file: replace(alignments[file], prefix=prefix) for file in group}
    tables = [f for f in readers if readers[f] in TABLE_FORMATS and not alignments[f].numbered]
    if len(tables) > 1:
        _check_ids({file: _ids(file, read_as[file], alignments[file].language) for file in tables})
    return alignments


def aligned(sentences: Iterable[Sentence], alignment: Alignment, label: str) -> Iterator[Sentence]:
    """The sentences with their final ids, and with the translations of one id together."""
    if alignment.numbered:
        prefix = f"{alignment.prefix}:" if alignment.prefix else ""
        return (
            replace(s, parallel_id=f"{prefix}{s.parallel_id}", row=int(str(s.parallel_id)) - 1)
            for s in sentences
        )
    unique = _unique(sentences, label)
    return _gathered(unique) if alignment.scattered else unique


def suggest_parallel(readers: Mapping[InputFile, str]) -> None:
    """Says so if files that were not given as parallel text differ only in their language."""
    seen: dict[str, InputFile] = {}
    for file, reader in readers.items():
        language = stated_language(file.path.name)
        if language and reader in ("text", "lines", *TABLE_FORMATS):
            other = seen.setdefault(split_language(file.path.name)[0], file)
            if stated_language(other.path.name) != language:
                warn(
                    f"{other.path.name} and {file.path.name} are read as unrelated texts. If they "
                    f"are translations, {option('parallel', True)} aligns their rows."
                )
                return


def _alignment(file: InputFile, options: ReadOptions) -> Alignment:
    stem, language = split_language(file.path.name)
    language = (
        stated_language(file.path.name)
        or language
        or named_language(file.path.parent.name)
        or options.language
    )
    numbered = options.reader == "lines"
    if options.reader in TABLE_FORMATS:
        table = corpus_tables(file, options)[0]
        columns = table_columns(table, options, sample_rows(table))
        numbered = "parallel_id" not in columns
        if sum(role.startswith("text:") for role in columns) > 1:
            return Alignment(None, file.name.removesuffix(file.path.suffix), numbered)
        if "language" in columns and not numbered:
            return Alignment(language, scattered=True)
        if "language" in columns and language is None:
            raise InputError(
                f"{file.label} has a row per language, but no id that says which rows translate "
                f"each other. Name its column with {option('columns', {'parallel_id': 'NAME'})}."
            )
        language = next((r[5:] for r in columns if r.startswith("text:")), language)
    elif options.reader not in ("lines", "conllu"):
        raise InputError(
            f"{file.label} is not parallel text. Ingest it without {option('parallel', True)}."
        )
    if language is None:
        raise InputError(
            f"The language of {file.label} is unknown. Put its code in the file's name, as in "
            f"news.de{file.path.suffix}, or ingest it alone with {option('language')}."
        )
    return Alignment(language, _SIDE.sub("", stem).strip("-_."), numbered)


def _groups(alignments: Mapping[InputFile, Alignment]) -> dict[str, list[InputFile]]:
    """Files that translate each other, under the name that they share."""
    languages = [side.language for side in alignments.values()]
    prefixes = Counter(side.prefix for side in alignments.values())
    if len(set(languages)) == len(languages):
        if len(prefixes) == 1:
            return {prefix: list(alignments) for prefix in prefixes}
        if 1 in prefixes.values():
            names = abridged([file.path.name for file in alignments], 3)
            warn(
                f"{names} are read as translations of each other, "
                "although they are not named alike."
            )
            return {"": list(alignments)}
    by_name = len({(side.prefix, side.language) for side in alignments.values()}) == len(alignments)
    groups: dict[str, dict[str | None, InputFile]] = defaultdict(dict)
    for file, side in alignments.items():
        folders = [] if by_name else file.name.split("/")[:-1]
        parts = [*(part for part in folders if named_language(part) != side.language), side.prefix]
        rival = groups["/".join(filter(None, parts))].setdefault(side.language, file)
        if rival != file:
            raise InputError(
                f"{rival.label} and {file.label} are both the {side.language!r} side of the same "
                "rows. Leave one out, or ingest it as another corpus."
            )
    for group in groups.values():
        if len(group) == 1:
            raise InputError(
                f"No other file is named like {next(iter(group.values())).label}, so its "
                "translations are unknown. Name each set alike (dev.en.txt, dev.de.txt), or "
                "leave it out."
            )
    return {prefix: list(group.values()) for prefix, group in groups.items()}


def _unique(sentences: Iterable[Sentence], label: str) -> Iterator[Sentence]:
    seen = set()
    for sentence in sentences:
        key = (sentence.parallel_id, sentence.language)
        if key in seen:
            raise InputError(
                f"{label} has the id {key[0]!r} twice for the language {key[1]!r}. Name a column "
                f"that tells the rows apart with {option('columns', {'parallel_id': 'NAME'})}."
            )
        seen.add(key)
        yield sentence


def _gathered(sentences: Iterable[Sentence]) -> Iterator[Sentence]:
    """Sorts on disk by each id's first appearance, so that a limit takes whole aligned rows."""
    ranks: dict[str | None, int] = {}
    with closing(sqlite3.connect("")) as spill:
        spill.execute("CREATE TABLE spilled (rank INTEGER, sentence BLOB)")
        spill.executemany(
            "INSERT INTO spilled VALUES (?, ?)",
            ((ranks.setdefault(s.parallel_id, len(ranks)), pickle.dumps(s)) for s in sentences),
        )
        for (pickled,) in spill.execute("SELECT sentence FROM spilled ORDER BY rank, rowid"):
            yield pickle.loads(pickled)


def _filled(file: InputFile, options: ReadOptions) -> bytes:
    """For each row, 1 if it has text and 0 if it is blank."""
    if options.reader == "lines":
        return bytes(bool(line.strip()) for _, line in read_lines(file, options.encoding))
    rows = (row for table in corpus_tables(file, options) for row in table.all_rows())
    return bytes(bool(row.cells or row.fault) for row in rows)


def _check_lengths(files: Mapping[InputFile, ReadOptions]) -> None:
    """Refuses files that are matched by row number and differ in length."""
    filled = {file: _filled(file, options) for file, options in files.items()}
    lengths = {file: len(rows.rstrip(b"\0")) for file, rows in filled.items()}
    longest = max(lengths.values())
    if longest > min(map(len, filled.values())):
        by_count: dict[int, list[str]] = defaultdict(list)
        for file, length in lengths.items():
            by_count[length].append(file.label)
        counts = "; ".join(
            f"{n:,} in {abridged(labels, 3)}" for n, labels in sorted(by_count.items())
        )
        raise InputError(
            f"Parallel files must have the same number of rows, but there are {counts}. "
            "Leave a blank line where a translation is missing."
        )
    # A stray blank line looks just like a missing translation, and shifts every row after it.
    if len({rows[:longest] for rows in filled.values()}) > 1:
        gaps = [
            f"{file.label} (first at row {rows.index(0) + 1:,})"
            for file, rows in filled.items()
            if 0 in rows[:longest]
        ]
        warn(
            f"Blank rows are taken as missing translations in {abridged(gaps, 3)}. If they are "
            "not, the rows after them are out of line: remove them, and ingest with "
            f"{option('replace', True)}."
        )


def _ids(file: InputFile, options: ReadOptions, stated: str | None) -> dict[str | None, list[str]]:
    """A table's ids in each language, in order."""
    ids: dict[str | None, list[str]] = defaultdict(list)
    for table in corpus_tables(file, options):
        columns = table_columns(table, options, sample_rows(table))
        languages: list[str | None] = [role[5:] for role in columns if role.startswith("text:")]
        for row in (row for row in table.all_rows() if row.cells):
            tag, name = (
                cell_text(row.cells.get(columns.get(role, ""))).strip()
                for role in ("language", "parallel_id")
            )
            for language in languages or [language_code(tag) if tag else stated]:
                ids[language].append(name)
    return ids


def _check_ids(ids: Mapping[InputFile, Mapping[str | None, list[str]]]) -> None:
    """Refuses tables that share an id in one language, and warns if their ids' orders differ."""
    owners: dict[tuple[str | None, str], InputFile] = {}
    for file, by_language in ids.items():
        for key in ((language, n) for language, names in by_language.items() for n in names if n):
            if (other := owners.setdefault(key, file)) != file:
                raise InputError(
                    f"{other.label} and {file.label} both have the id {key[1]!r} for the language "
                    f"{key[0]!r}. Ingest them as two corpora, or have their rows numbered with "
                    f"{option('columns', {'parallel_id': ''})}."
                )
    sides = [(file, next(iter(ids[file].values()))) for file in ids if len(ids[file]) == 1]
    for (one, ours), (other, theirs) in pairwise(sides):
        if ours != theirs and not set(ours).isdisjoint(theirs):
            warn(
                f"{one.label} ({len(ours):,} rows) and {other.label} ({len(theirs):,}) do not "
                "have the same ids in the same order. Their rows meet by id, but "
                f"{option('limit')} takes each file's first."
            )
            return
