"""A corpus in a table: its header gives the columns their roles, and its rows are sentences."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, islice, pairwise

from sensebase.errors import InputError
from sensebase.ingest.readers.faults import Faults, places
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
from sensebase.ingest.readers.tidying import without_entities
from sensebase.ingest.readers.words import with_all_words
from sensebase.ingest.records import ReadOptions, Sentence
from sensebase.messages import option, warn

_SAMPLE_ROWS = 200
# The columns of `occurrences` that have no role, and differ between the words of a sentence.
_OF_A_WORD = {"token_id", "position", "segment", "senses"}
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
            f"Name it with {option('columns', {'text': 'NAME'})}, even below titles. With no "
            f"header, number the columns from 1: {option('columns', {'text': '2'})}. For a "
            "concordance: "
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
    return list(islice((row for row in table.all_rows() if row.cells), _SAMPLE_ROWS))


def read_table(file: InputFile, options: ReadOptions) -> Iterator[Sentence]:
    tables = corpus_tables(file, options)
    if tables[0].sheet:
        warn(f"{file.label}: the sheets with text are {listed([t.sheet or '' for t in tables])}.")
    for table in tables:
        sentences = _row_sentences(table, options, table.sheet if len(tables) > 1 else _split(file))
        if {"token_id", "sentence_id", "char_start"} <= set(table.header):
            sentences = _rejoined(sentences)
        for sentence in map(with_all_words, map(_without_entities, sentences)):
            if sentence.tokens:
                yield sentence


def _split(file: InputFile) -> str | None:
    """A Hugging Face dataset's split, which names its files or, once it is saved, their folder."""
    if (file.path.parent.parent / "dataset_dict.json").is_file():
        return file.path.parent.name
    shard = re.match(r"(?!data-)(\w+)-\d{5}-of-\d{5}", file.path.name)
    return shard[1] if shard else None


def _without_entities(sentence: Sentence) -> Sentence:
    """The row's offsets count the text as it was given, so its targets move with the change."""
    if "&" not in sentence.text + (sentence.text_pair or ""):
        return sentence
    tidied = [without_entities(text) for text in (sentence.text, sentence.text_pair or "")]
    targets = []
    for token in sentence.tokens:
        text, _, starts, ends = tidied[token.segment]
        start, end = bisect_right(ends, token.char_start), bisect_left(starts, token.char_end)
        if text[start:end].strip():
            targets.append(replace(token, form=text[start:end], char_start=start, char_end=end))
    text, text_pair = tidied[0].text, tidied[1].text or None
    return replace(sentence, text=text, text_pair=text_pair, tokens=targets, tidied=tidied)


def _row_sentences(table: Table, options: ReadOptions, dataset: str | None) -> Iterator[Sentence]:
    """Each row's sentence, with its targets as its only tokens."""
    sample, file = sample_rows(table), table.file
    columns = table_columns(table, options, sample)
    reader = RowReader(table, columns, sample, options)
    is_concordance_line = plain_name(columns.get("text", "")) == "concordanceline"
    names_target = reader.has_marks or is_concordance_line or bool(_TARGET_ROLES & columns.keys())
    expects_target = names_target and "is_target" not in columns
    if not (expects_target or options.parallel or options.words):
        _suggest_targets(table, reader, len(sample))
    _mention_other_text(table, columns, options)
    known, faults = set(table.header), Faults(file, skip=options.skip_faulty)
    empty, untargeted = [], []
    doubts: dict[str, list[tuple[int, str]]] = defaultdict(list)
    for position, row in enumerate(table.all_rows(), 1):
        if not (row.cells or row.fault) or _is_comment(row, columns):
            continue
        if not known.issuperset(row.cells):
            # JSON objects may bring a new key at any line.
            table = replace(table, header=list(dict.fromkeys([*table.header, *row.cells])))
            known, reader.columns = set(table.header), table_columns(table, options, sample)
        with faults.at(row.number):
            row_id = f"{dataset}:{position}" if dataset and table.sheet else str(position)
            sentences = reader.sentences(row, row_id, file.at(row.number))
            if not sentences:
                empty.append(row.number)
            elif expects_target and not sentences[0].tokens:
                untargeted.append(row.number)
            elif reader.doubt:
                # Doubts of one kind differ only in their example.
                doubts[reader.doubt.partition(" (")[0]].append((row.number, reader.doubt))
            for sentence in [] if faults.will_refuse else sentences:
                sentence.dataset = sentence.dataset or dataset
                yield sentence
    faults.report()
    if empty:
        warn(f"{file.label}: passed over {places(file, empty)}, with no text.")
    if untargeted and not options.words:
        warn(f"{file.label}: no target is given at {places(file, untargeted)}.")
    for rows in doubts.values():
        numbers, wordings = zip(*rows, strict=True)
        warn(f"{file.label}: at {places(file, numbers)} the target {wordings[0]}.")
    # Each DWUG has its own tagset, and a file for each word: the notice would come dozens of times.
    if reader.unknown_tags and options.reader != "dwug":
        warn(
            f"{file.label}: the tags {listed(sorted(reader.unknown_tags))} are not Universal "
            "POS tags, so they are kept in `meta` and `pos` is left empty."
        )


def _rejoined(sentences: Iterable[Sentence]) -> Iterator[Sentence]:
    """An export of `occurrences` has a row for each word. Joins the rows of each sentence."""

    def alone(sentence: Sentence) -> Sentence:
        meta = {k: v for k, v in sentence.meta.items() if k not in _OF_A_WORD}
        return replace(sentence, tokens=(), meta=meta)

    for shared, group in groupby(sentences, alone):
        rows = list(group)
        targets = sorted(
            (token for row in rows for token in row.tokens), key=lambda t: (t.segment, t.char_start)
        )
        overlap = any(
            a.segment == b.segment and b.char_start < a.char_end for a, b in pairwise(targets)
        )
        yield from rows if overlap or len(rows) == 1 else [replace(shared, tokens=targets)]


def _is_comment(row: Row, columns: dict[str, str]) -> bool:
    """Korp ends a concordance with lines about its query."""
    has_no_hit = "kwic" in columns and not row.cells.get(columns["kwic"])
    return has_no_hit and cell_text(next(iter(row.cells.values()), "")).startswith("##")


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


def _suggest_targets(table: Table, reader: RowReader, sampled: int) -> None:
    if "sense" not in reader.columns and reader.bracketed_rows:
        warn(
            f"{table.file.label}: [brackets] are kept as text, since only {reader.bracketed_rows} "
            f"of the first {sampled} rows have them. They mark targets when most rows do."
        )
    for name in table.header:
        if plain_name(name) in ("index", "idx", "position", "loc"):
            warn(
                f"{table.file.label}: {name!r} is kept in `meta`. If it is the target's token "
                f"index, add {option('columns', {'index': name})}."
            )
