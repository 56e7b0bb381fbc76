"""A corpus in a table: its header gives the columns their roles, and its rows are sentences."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, islice

from sensebase.errors import InputError
from sensebase.ingest.readers.files import InputFile
from sensebase.ingest.readers.gold import AnswerKey
from sensebase.ingest.readers.languages import named_language
from sensebase.ingest.readers.tables.columns import Header, Roles, corpus_roles, listed, plain_name
from sensebase.ingest.readers.tables.grids import Row, Table, read_tables
from sensebase.ingest.readers.tables.rows import RowReader
from sensebase.ingest.readers.tidying import without_entities
from sensebase.ingest.readers.words import with_all_words
from sensebase.ingest.records import ReadOptions, Sentence
from sensebase.messages import option

_SAMPLE_ROWS = 200
# The annotators of a word usage graph could not judge the uses in this cluster.
_NOISE = "-1"
# The columns of `occurrences` that have no role, and differ between the words of a sentence.
_OF_A_WORD = {"token_id", "position", "segment", "senses"}


class NoTextColumnError(InputError):
    """The table is not a corpus, or its text is in a column that the user must name."""


def has_text(columns: dict[str, str]) -> bool:
    # One language's code alone is more likely a list of languages than a column of text.
    languages = sum(role.startswith("text:") for role in columns)
    is_parallel = languages > 1 or (languages == 1 and "parallel_id" in columns)
    return "text" in columns or is_parallel or _is_concordance(columns)


def _is_concordance(columns: dict[str, str]) -> bool:
    return "left" in columns and "right" in columns and ("kwic" in columns or "word" in columns)


def heads_table(header: Header, delimiter: str, roles: Roles) -> bool:
    """Excel saves tables as .txt too, but a line of prose split at its commas is no header."""
    number, names, columns = header
    if not has_text(columns) or len(names) < 2:
        return False
    if "kwic" in columns or "concordanceline" in map(plain_name, names):
        return True
    if delimiter == "\t":
        return number == 1 or len(columns) > 1
    is_well_named = number == 1 and len(columns.keys() & roles.usual) > max(1, len(names) / 3)
    return is_well_named or bool(roles.mapped) or names[0] == "Reference"


def corpus_tables(file: InputFile) -> list[Table]:
    """The file's tables that hold text: one, or some sheets of a workbook."""
    roles = corpus_roles(file.options)
    tables = read_tables(file, roles)
    if with_text := [table for table in tables if has_text(roles.find(table.header))]:
        return with_text
    label, header = tables[0].file.label, tables[0].header
    if not header:
        raise NoTextColumnError(f"{label} is empty. Give a table with a header and rows.")
    if file.named:
        roles.require(header, label)
    if file.options.parallel:
        other_remedy = f"Name each language's with {option('columns', {'de': 'NAME'})}."
    elif has_text(corpus_roles(ReadOptions(parallel=True)).find(header)):
        other_remedy = f"Add {option('parallel', True)} if they are translations."
    else:
        concordance = {"left": "NAME", "kwic": "NAME", "right": "NAME"}
        other_remedy = f"For a concordance: {option('columns', concordance)}"
    raise NoTextColumnError(
        f"{label} has no column of text that is known by name: its columns are {listed(header)}. "
        f"Name it with {option('columns', {'text': 'NAME'})}, even below titles, or by its place, "
        f"from 1: {option('columns', {'text': '2'})}. {other_remedy}"
    )


def sample_rows(table: Table) -> list[Row]:
    return list(islice((row for row in table.rows() if row.cells), _SAMPLE_ROWS))


def table_columns(table: Table, sample: Sequence[Row]) -> dict[str, str]:
    """Role → column. The sample shows where a known name means something else in this table."""
    roles = corpus_roles(table.file.options)
    roles.require(table.header, table.file.label)
    columns = roles.find(table.header)
    if _is_concordance(columns):
        # Beside a keyword, a column called `Hit` may just number the lines.
        is_numbers = all(row.text(columns.get("kwic")).isdecimal() for row in sample)
        if "word" in columns and ("kwic" not in columns or is_numbers):
            columns["kwic"] = columns["word"]
        unused = {"text", "word", "span", "start", "end", "index"}
    else:
        unused = {"left", "kwic", "right"} | (set() if "start" in columns else {"end"})
    # `id` is also Indonesian, and `no` Norwegian: sentences have spaces and ids do not.
    for code in ("id", "no") if any(role.startswith("text:") for role in columns) else ():
        named_so = (name for name in columns.values() if plain_name(name) == code)
        column = next(named_so, columns.get(f"text:{code}"))
        if column and column not in roles.mapped.values():
            values = [row.text(column) for row in sample]
            is_text = any(" " in value or value.rstrip(".!?").isalpha() for value in values)
            columns = {role: name for role, name in columns.items() if name != column}
            if (role := f"text:{code}" if is_text else "parallel_id") not in roles.mapped:
                columns.setdefault(role, column)
    return {role: name for role, name in columns.items() if role not in unused}


def read_table(file: InputFile) -> Iterator[Sentence]:
    tables = corpus_tables(file)
    if tables[0].sheet:
        file.warn(f"the sheets with text are {listed([table.sheet or '' for table in tables])}.")
    for table in tables:
        sentences = _row_sentences(table, table.sheet if len(tables) > 1 else _split(file))
        if {"token_id", "sentence_id", "char_start"} <= set(table.header):
            sentences = _rejoined(sentences)
        yield from (s for s in map(with_all_words, map(_without_entities, sentences)) if s.tokens)


def read_dwug(file: InputFile) -> Iterator[Sentence]:
    """A word usage graph's uses. The gold cluster 2 of plane_nn is the sense `plane_nn.2`."""
    key = AnswerKey(file)
    if not file.options.skip_faulty:
        file.final_check(lambda: _check_key_by_ids(file, key))
    for sentence in read_table(file):
        for token in sentence.tokens:
            if token.instance_id and (clusters := key.answers(token.instance_id)):
                token.senses = tuple(f"{sentence.dataset}.{c}" for c in clusters if c != _NOISE)
        yield sentence
    if not file.options.skip_faulty:
        key.refuse_unasked()


def _check_key_by_ids(file: InputFile, key: AnswerKey) -> None:
    table = corpus_tables(file)[0]
    rows, column = list(table.rows()), table_columns(table, sample_rows(table)).get("instance_id")
    # A faulty row may hide its id.
    if not any(row.fault for row in rows):
        key.refuse_unasked(unread=(row.text(column) for row in rows))


def _split(file: InputFile) -> str | None:
    """A Hugging Face dataset's split, which names its files or, once it is saved, their folder."""
    if (file.path.parent.parent / "dataset_dict.json").is_file():
        return file.path.parent.name
    shard = re.match(r"(?!data-)(\w+)-\d{5}-of-\d{5}", file.path.name)
    return shard[1] if shard else None


def _row_sentences(table: Table, dataset: str | None) -> Iterator[Sentence]:
    """Each row's sentence, with its targets as its only tokens."""
    sample, width = sample_rows(table), len(table.header)
    reader = RowReader(table, table_columns(table, sample), sample)
    _mention_spare_columns(table, reader)
    for position, row in enumerate(table.rows(), 1):
        if len(table.header) > width:
            reader.columns, width = table_columns(table, sample), len(table.header)
        with reader.log.at(row.number):
            row_id = f"{dataset}:{position}" if dataset and table.sheet else str(position)
            for sentence in reader.sentences(row, row_id):
                sentence.dataset = sentence.dataset or dataset
                if not reader.log.will_refuse:
                    yield sentence
    reader.log.report()


def _mention_spare_columns(table: Table, reader: RowReader) -> None:
    """A column with no role may be the one that the user meant."""
    options = table.file.options
    other_texts = {*map(plain_name, corpus_roles(options).usual["text"].split())} - {"tokens"}
    for name in (name for name in table.header if name not in reader.columns.values()):
        key, role = plain_name(name), None
        if "text" not in reader.columns:
            role = named_language(name, rare=True) if options.parallel and key != "no" else None
        elif key in other_texts and "text" not in options.columns:
            role = "text"
        elif key in ("index", "idx", "position", "loc") and not reader.has_targets:
            role = "index"
        if role:
            remedy = option("columns", {role: name})
            table.file.warn(f"{name!r} is kept in `meta`. To read it, give {remedy}.")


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


def _rejoined(sentences: Iterable[Sentence]) -> Iterator[Sentence]:
    """An export of `occurrences` has a row for each word. Joins the rows of each sentence."""

    def without_word(sentence: Sentence) -> Sentence:
        meta = {key: value for key, value in sentence.meta.items() if key not in _OF_A_WORD}
        return replace(sentence, tokens=(), meta=meta)

    for shared, group in groupby(sentences, without_word):
        rows = list(group)
        targets = [token for row in rows for token in row.tokens]
        targets.sort(key=lambda token: (token.segment, token.char_start))
        edges = [(t.segment, at) for t in targets for at in (t.char_start, t.char_end)]
        are_apart = edges == sorted(edges)
        yield from [replace(shared, tokens=targets)] if rows[1:] and are_apart else rows
