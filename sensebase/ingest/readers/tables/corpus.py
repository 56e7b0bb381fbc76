"""A corpus in a table: its header gives the columns their roles, and its rows are sentences."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby

from sensebase.ingest.readers.files import InputFile, NotCorpusError
from sensebase.ingest.readers.gold import AnswerKey
from sensebase.ingest.readers.languages import named_language
from sensebase.ingest.readers.tables.columns import corpus_roles, listed, plain_name, text_languages
from sensebase.ingest.readers.tables.grids import Table, read_tables
from sensebase.ingest.readers.tables.rows import RowReader
from sensebase.ingest.readers.tidying import without_entities
from sensebase.ingest.readers.words import with_all_words
from sensebase.ingest.records import Sentence
from sensebase.messages import option

# The annotators of a word usage graph could not judge the uses in this cluster.
_NOISE = "-1"
# The columns of `occurrences` that have no role, and differ between the words of a sentence.
_OF_A_WORD = {"token_id", "position", "segment", "senses"}


def has_text(columns: dict[str, str]) -> bool:
    # One language's code alone is more likely a list of languages than a column of text.
    languages = len(text_languages(columns))
    is_parallel = languages > 1 or (languages == 1 and "parallel_id" in columns)
    return "text" in columns or is_parallel or _is_concordance(columns)


def _is_concordance(columns: dict[str, str]) -> bool:
    return "left" in columns and "right" in columns and ("kwic" in columns or "word" in columns)


def corpus_tables(file: InputFile) -> list[Table]:
    """The file's tables that hold text: one, or some sheets of a workbook."""
    roles = corpus_roles(file.options)
    tables = read_tables(file, roles)
    if with_text := [table for table in tables if has_text(roles.find(table.header))]:
        return with_text
    label, header = tables[0].file.label, tables[0].header
    if file.named:
        roles.require(header, label)
    concordance = {"left": "NAME", "kwic": "NAME", "right": "NAME"}
    raise NotCorpusError(
        f"{label} has no column of text that is known by name: its columns are {listed(header)}. "
        f"Name it with {option('columns', {'text': 'NAME'})}, even below titles, or by its place, "
        f"from 1: {option('columns', {'text': '2'})}. For a concordance, give "
        f"{option('columns', concordance)}. Translations need {option('parallel', True)}, and a "
        f"language's code as each column's name or role: {option('columns', {'de': 'NAME'})}."
    )


def table_columns(table: Table) -> dict[str, str]:
    """Role → column. The first rows show where a known name means something else in this table."""
    roles = corpus_roles(table.file.options)
    roles.require(table.header, table.file.label)
    columns, sample = roles.find(table.header), table.sample
    if _is_concordance(columns):
        # Beside a keyword, a column called `Hit` may just number the lines.
        is_numbers = all(row.text(columns.get("kwic")).isdecimal() for row in sample)
        if "word" in columns and ("kwic" not in columns or is_numbers):
            columns["kwic"] = columns["word"]
        unused = {"text", "word", "span", "start", "end", "index"}
    else:
        unused = {"left", "kwic", "right"} | (set() if "start" in columns else {"end"})
    # `id` is also Indonesian, and `no` Norwegian: sentences have spaces and ids do not.
    for code in ("id", "no") if text_languages(columns) else ():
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
    for table in tables:
        sentences = _row_sentences(table, table.sheet if len(tables) > 1 else _split(file))
        if {"token_id", "sentence_id", "char_start"} <= set(table.header):
            sentences = _rejoined(sentences)
        yield from (s for s in map(with_all_words, map(_without_entities, sentences)) if s.tokens)


def _row_sentences(table: Table, dataset: str | None) -> Iterator[Sentence]:
    """Each row's sentence, with its targets as its only tokens."""
    reader, width = RowReader(table, table_columns(table)), len(table.header)
    for name in table.header if text_languages(reader.columns) else ():
        if name not in reader.columns.values() and (code := named_language(name, rare=True)):
            remedy = option("columns", {code: name})
            table.file.warn(f"{name!r} is kept in `meta`. To read it as text, give {remedy}.")
    for position, row in enumerate(table.rows(), 1):
        if len(table.header) > width:
            reader.columns, width = table_columns(table), len(table.header)
        with reader.log.at(row.number):
            row_id = f"{dataset}:{position}" if dataset and table.sheet else str(position)
            for sentence in reader.sentences(row, row_id):
                sentence.dataset = sentence.dataset or dataset
                if not reader.log.will_refuse:
                    yield sentence
    reader.log.report()


def read_dwug(file: InputFile) -> Iterator[Sentence]:
    """A word usage graph's uses. The gold cluster 2 of plane_nn is the sense `plane_nn.2`."""
    key = AnswerKey(file)
    for sentence in read_table(file):
        for token in sentence.tokens:
            if token.instance_id and (clusters := key.answers(token.instance_id)):
                token.senses = tuple(f"{sentence.dataset}.{c}" for c in clusters if c != _NOISE)
        yield sentence
    if not file.options.skip_faulty:
        key.refuse_unasked()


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
