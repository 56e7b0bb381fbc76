"""Whether files that are meant to translate each other line up, before any is read."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from itertools import pairwise

from sensebase.errors import InputError
from sensebase.ingest.readers.cells import cell_text
from sensebase.ingest.readers.files import InputFile
from sensebase.ingest.readers.lines import read_lines
from sensebase.ingest.readers.options import ReadOptions
from sensebase.ingest.readers.tabular import corpus_tables, sample_rows, table_columns
from sensebase.messages import abridged, option, warn
from sensebase.schema.tags import language_code


def _filled(file: InputFile, options: ReadOptions) -> bytes:
    """For each row, 1 if it has text and 0 if it is blank."""
    if options.reader == "lines":
        return bytes(bool(line.strip()) for _, line in read_lines(file, options.encoding))
    return bytes(bool(row.cells) for table in corpus_tables(file, options) for row in table.rows())


def check_lengths(files: Mapping[InputFile, ReadOptions]) -> None:
    """For files whose rows meet on their number."""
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


def _ids(file: InputFile, options: ReadOptions) -> dict[str | None, list[str]]:
    """A table's ids in each language, in order."""
    ids: dict[str | None, list[str]] = defaultdict(list)
    for table in corpus_tables(file, options):
        columns = table_columns(table, options, sample_rows(table))
        languages: list[str | None] = [role[5:] for role in columns if role.startswith("text:")]
        for row in (row for row in table.rows() if row.cells):
            tag, name = (
                cell_text(row.cells.get(columns.get(role, ""))).strip()
                for role in ("language", "parallel_id")
            )
            for language in languages or [language_code(tag) if tag else options.language]:
                ids[language].append(name)
    return ids


def check_ids(files: Mapping[InputFile, ReadOptions]) -> None:
    """For tables with ids: two may number their rows alike, or hold them in another order."""
    if len(files) < 2:
        return
    ids = {file: _ids(file, options) for file, options in files.items()}
    owners: dict[tuple[str | None, str], InputFile] = {}
    for file, by_language in ids.items():
        for key in ((language, n) for language, names in by_language.items() for n in names if n):
            if (other := owners.setdefault(key, file)) != file:
                raise InputError(
                    f"{other.label} and {file.label} both have the id {key[1]!r} for the language "
                    f"{key[0]!r}. Ingest them as two corpora, or have their rows numbered with "
                    f"{option('columns', {'parallel_id': ''})}."
                )
    sides = [(file, names) for file, own in ids.items() if len(own) == 1 for names in own.values()]
    for (one, ours), (other, theirs) in pairwise(sides):
        if ours != theirs and not set(ours).isdisjoint(theirs):
            warn(
                f"{one.label} ({len(ours):,} rows) and {other.label} ({len(theirs):,}) do not "
                "have the same ids in the same order. Their rows meet by id, but "
                f"{option('limit')} takes each file's first."
            )
            return
