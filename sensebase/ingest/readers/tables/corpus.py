"""A corpus in a table: its header gives the columns their roles, and its rows are sentences."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from sensebase.errors import InputError
from sensebase.ingest.readers.files import InputFile
from sensebase.ingest.readers.languages import named_language
from sensebase.ingest.readers.tables.cells import cell_text
from sensebase.ingest.readers.tables.columns import (
    CORPUS_ROLES,
    PARALLEL_ROLES,
    Roles,
    listed,
    plain_name,
)
from sensebase.ingest.readers.tables.grids import Row, Table, read_tables
from sensebase.ingest.readers.tables.rows import RowReader
from sensebase.ingest.readers.targets import RowError, marked_words
from sensebase.ingest.records import ReadOptions, Sentence
from sensebase.messages import abridged, option, warn

_SAMPLE_ROWS = 200
_TARGET_ROLES = {"word", "lemma", "span", "start", "index", "kwic"}


class NoTextColumnError(InputError):
    """The table is not a corpus, or its text is in a column that the user must name."""


def corpus_roles(options: ReadOptions) -> Roles:
    usual = PARALLEL_ROLES if options.parallel else CORPUS_ROLES
    return Roles(usual, options.columns, languages=options.parallel)


def has_text(columns: dict[str, str]) -> bool:
    # One language's code alone is more likely a list of languages than a column of text.
    languages = sum(role.startswith("text:") for role in columns)
    is_parallel = languages > 1 or (languages == 1 and "parallel_id" in columns)
    return "text" in columns or is_parallel or _is_concordance(columns)


def _is_concordance(columns: dict[str, str]) -> bool:
    return "left" in columns and "right" in columns and ("kwic" in columns or "word" in columns)


def corpus_tables(file: InputFile, options: ReadOptions) -> list[Table]:
    """The file's tables that hold text: one, or some sheets of a workbook."""
    roles = corpus_roles(options)
    reader = "tsv" if options.reader == "dwug" else str(options.reader)
    tables = read_tables(file, reader, roles, options.encoding)
    if with_text := [table for table in tables if has_text(roles.find(table.header))]:
        return with_text
    label, header = tables[0].file.label, tables[0].header
    if not header:
        raise NoTextColumnError(f"{label} is empty. Give a table with a header and rows.")
    try:
        roles.resolve(header, label)
    except InputError as error:
        raise NoTextColumnError(error.message) from None
    if options.parallel:
        remedy = (
            f"Name it with {option('columns', {'text': 'NAME'})}, or each language's with "
            f"{option('columns', {'de': 'NAME'})}."
        )
    elif len(Roles(PARALLEL_ROLES, languages=True).find(header).keys() - PARALLEL_ROLES) > 1:
        remedy = (
            f"Add {option('parallel', True)} if they are translations, or name one with "
            f"{option('columns', {'text': 'NAME'})}."
        )
    else:
        remedy = (
            f"Name it with {option('columns', {'text': 'NAME'})}, even below titles, or add a "
            "header row. For a concordance: "
            f"{option('columns', {'left': 'NAME', 'kwic': 'NAME', 'right': 'NAME'})}"
        )
    raise NoTextColumnError(
        f"{label} has no column of text that is known by name: its columns are "
        f"{listed(header)}. {remedy}"
    )


def table_columns(table: Table, options: ReadOptions, sample: Sequence[Row]) -> dict[str, str]:
    """Role → column. The sample shows where a known name means something else in this table."""
    roles = corpus_roles(options)
    columns = roles.resolve(table.header, table.file.label)
    if _is_concordance(columns):
        # Beside a keyword, a column called `Hit` may just number the lines.
        if "kwic" not in columns or ("word" in columns and _is_numbers(sample, columns["kwic"])):
            columns["kwic"] = columns.pop("word")
        unused = {"text", "word", "span", "start", "end", "index"}
    else:
        unused = {"left", "kwic", "right"} | (set() if "start" in columns else {"end"})
    if "text" not in columns and any(role.startswith("text:") for role in columns):
        # `id` is also Indonesian, and `no` Norwegian: sentences have spaces and ids do not.
        for name in ("id", "no"):
            bare = (c for c in columns.values() if plain_name(c) == name)
            column = next(bare, columns.get(f"text:{name}"))
            if column and column not in options.columns.values():
                values = [cell_text(row.cells.get(column)).strip() for row in sample]
                is_text = any(" " in value or value.rstrip(".!?").isalpha() for value in values)
                columns = {role: c for role, c in columns.items() if c != column}
                if (role := f"text:{name}" if is_text else "parallel_id") not in options.columns:
                    columns.setdefault(role, column)
    return {role: name for role, name in columns.items() if role not in unused}


def _is_numbers(sample: Sequence[Row], column: str) -> bool:
    return all(cell_text(row.cells.get(column)).strip().isdecimal() for row in sample)


def sample_rows(table: Table) -> list[Row]:
    return list(islice((row for row in table.rows() if row.cells), _SAMPLE_ROWS))


def read_table(file: InputFile, options: ReadOptions) -> Iterator[Sentence]:
    tables = corpus_tables(file, options)
    if tables[0].sheet:
        warn(f"{file.label}: the sheets with text are {listed([t.sheet or '' for t in tables])}.")
    for table in tables:
        yield from _read_rows(table, options, table.sheet if len(tables) > 1 else None)


def _read_rows(table: Table, options: ReadOptions, dataset: str | None) -> Iterator[Sentence]:
    sample = sample_rows(table)
    columns = table_columns(table, options, sample)
    reader = RowReader(columns, options, _is_bracketed(sample, columns), dataset)
    expects_target = reader.bracketed or bool(_TARGET_ROLES & columns.keys())
    if not (expects_target or options.parallel or options.lemma):
        _suggest_targets(table, sample, columns)
    _mention_other_text(table, columns, options)
    known = set(table.header)
    faults: list[tuple[int, RowError]] = []
    empty, untargeted = [], []
    for position, row in enumerate(table.rows(), 1):
        if not row.cells:
            continue
        if not known.issuperset(row.cells):
            # JSON objects may bring a new key at any line.
            table = replace(table, header=list(dict.fromkeys([*table.header, *row.cells])))
            known, reader.columns = set(table.header), table_columns(table, options, sample)
        try:
            _check_complete(row, reader)
            row_id = f"{dataset}:{position}" if dataset else str(position)
            sentences = list(reader.sentences(row.cells, row_id, table.file.at(row.number)))
        except RowError as error:
            faults.append((row.number, error))
            continue
        if not sentences:
            empty.append(row.number)
        elif expects_target and not any(token.is_target for token in sentences[0].tokens):
            untargeted.append(row.number)
        # After a fault, read on only to report the others with it.
        if not faults:
            yield from sentences
    if faults:
        others = [number for number, _ in faults[1:]]
        also = f" There are faults at {_places(table, others)} too." if others else ""
        raise InputError(f"{table.file.at(faults[0][0])}: {faults[0][1]}{also}")
    if empty:
        warn(f"{table.file.label}: passed over {_places(table, empty)}, with no text.")
    if untargeted and not options.lemma:
        warn(f"{table.file.label}: no target is given at {_places(table, untargeted)}.")
    if reader.unknown_tags:
        warn(
            f"{table.file.label}: the tags {listed(sorted(reader.unknown_tags))} are not Universal "
            "POS tags, so they are kept in `meta` and `pos` is left empty."
        )


def _check_complete(row: Row, reader: RowReader) -> None:
    if row.missing:
        raise RowError(
            f"the row has only {len(row.cells)} of the header's {len(row.cells) + row.missing} "
            'cells. Add the rest, even if empty, and put "quotes" around text with a line break.'
        )
    name = reader.columns.get("text")
    if name and name not in row.cells and not reader.options.parallel:
        raise RowError(f"there is no {name!r}, only {listed(list(row.cells))}. Add the text.")


def _is_bracketed(sample: Sequence[Row], columns: dict[str, str]) -> bool:
    """Brackets mark targets if most rows have them. In a few rows they are just text: [sic]."""
    return _count_bracketed(sample, columns) > len(sample) / 2


def _count_bracketed(sample: Sequence[Row], columns: dict[str, str]) -> int:
    texts = [row.cells.get(columns.get("text", "")) for row in sample]
    return sum(isinstance(text, str) and bool(marked_words(text)) for text in texts)


def _mention_other_text(table: Table, columns: dict[str, str], options: ReadOptions) -> None:
    if "text" in columns and "text" not in options.columns:
        rivals = corpus_roles(options).rivals("text", table.header)
        if others := [name for name in rivals if plain_name(name) != "tokens"]:
            warn(
                f"{table.file.label}: the text is taken from {columns['text']!r}, and "
                f"{listed(others)} kept in `meta`. Choose another with "
                f"{option('columns', {'text': 'NAME'})}."
            )
    elif options.parallel and "text" not in columns:
        spare = [n for n in table.header if n not in columns.values() and n.lower() != "no"]
        if others := [name for name in spare if named_language(name, rare=True)]:
            warn(
                f"{table.file.label}: {listed(others)} kept in `meta`. To read a column as text, "
                f"give {option('columns', {'CODE': 'NAME'})}. Two varieties of one language need "
                "two corpora."
            )


def _suggest_targets(table: Table, sample: Sequence[Row], columns: dict[str, str]) -> None:
    if "sense" not in columns and (count := _count_bracketed(sample, columns)):
        warn(
            f"{table.file.label}: [brackets] are kept as text, since only {count} of the first "
            f"{len(sample)} rows have them. They mark targets when most rows do."
        )
    for name in table.header:
        if plain_name(name) in ("index", "idx", "position", "loc"):
            warn(
                f"{table.file.label}: {name!r} is kept in `meta`. If it is the target's token "
                f"index, add {option('columns', {'index': name})}."
            )


def _places(table: Table, numbers: Sequence[int]) -> str:
    plural = "s" if len(numbers) > 1 else ""
    return f"{table.file.unit}{plural} {abridged(numbers, 10)}"
