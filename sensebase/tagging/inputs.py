"""What `tag` is given, as sentences: strings, files, streams, tables or a stored corpus."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import chain, count, islice
from typing import Any, NamedTuple

from sensebase.errors import InputError, QueryError
from sensebase.ingest.readers.sources import open_sources
from sensebase.ingest.readers.text import blank_around_book, sentence_spans
from sensebase.ingest.readers.tidying import PARAGRAPH_BREAK, tidy
from sensebase.ingest.readers.words import check_length, looks_english, split_words
from sensebase.ingest.records import ReadOptions, Sentence, Source, Token
from sensebase.messages import option, warn
from sensebase.schema.quoting import literal
from sensebase.store.files.disk import scratch_folder
from sensebase.store.sql.selection import Selection
from sensebase.store.sql.session import Session
from sensebase.tagging.texts import Text, TextWord, checked_string, given_word, stored_texts

# A longer string is shown to the model a sentence at a time.
_LONGEST_UNSPLIT = 400
_LANGUAGE_SAMPLE = 50
_BYTES_AT_ONCE = 2**20
_FILE_ENDINGS = (".txt", ".conllu", ".csv", ".tsv", ".jsonl", ".xml", ".gz", ".zip")


class Input(NamedTuple):
    """The sentences to tag, the language that they state, and each file's CoNLL-U columns."""

    texts: Iterator[Text]
    language: str | None = None
    layouts: Sequence[Sequence[str]] = ()
    is_stored: bool = False


def given_input(given: Any, options: ReadOptions, cleanup: ExitStack) -> Input:
    """Files stay open until the `cleanup`."""
    if hasattr(given, "read"):
        # Readers look at a file's start before they read it, which a pipe does not allow.
        path = cleanup.enter_context(scratch_folder()) / "stdin"
        with path.open("wb") as spooled:
            while part := given.read(_BYTES_AT_ONCE):
                spooled.write(part.encode() if isinstance(part, str) else part)
        given = [path] if path.stat().st_size else []
    if not hasattr(given, "columns"):
        is_one = isinstance(given, str | bytes | os.PathLike) or not isinstance(given, Iterable)
        items = iter([given] if is_one else given)
        first = list(islice(items, 1))
        given = chain(first, items)
        if not (first and (isinstance(first[0], os.PathLike | Mapping) or options.reader)):
            language = options.language or options.default_language
            return Input(_with_warnings(string_texts(given, language), language), language)
        given = given if isinstance(first[0], Mapping) else list(given)
    sources = cleanup.enter_context(open_sources(given, options))
    # The output has one set of columns, so those of every file must be known before it starts.
    firsts = [sentence for source in sources for sentence in islice(source.read(), 1)]
    language = firsts[0].language if firsts else None
    texts = _file_texts(sources, None if options.language else language)
    return Input(texts, language, [sentence.columns for sentence in firsts])


def corpus_input(session: Session, selection: Selection, with_syntax: bool) -> Input:
    """The sentences that have a selected token."""
    selected = session.query(
        f"SELECT DISTINCT sentence_id, language FROM ({selection.sql(session.state)}) ORDER BY 1"
    )
    if not len(selected):
        raise QueryError(f"No token of {selection.corpus} meets {selection.where}.")
    languages = sorted(selected["language"].drop_null().unique().to_pylist())
    if len(languages) > 1:
        condition = option("where", f"language = '{languages[0]}'")
        raise QueryError(
            f"{selection.corpus} has text in {', '.join(languages)}. Tag one language at a time, "
            f"as with {condition}."
        )
    extra_columns = (
        "SELECT DISTINCT unnest(map_keys(extra)) FROM syntax SEMI JOIN"
        f" (FROM tokens WHERE corpus = {literal(selection.corpus)}) USING (token_id) ORDER BY 1"
    )
    layouts = [session.query(extra_columns)[0].to_pylist()] if with_syntax else []
    texts = stored_texts(session, selected["sentence_id"].to_numpy(), with_syntax=with_syntax)
    return Input(texts, next(iter(languages), None), layouts, is_stored=True)


def string_texts(
    strings: Iterable[object], language: str | None, *, split: bool = True
) -> Iterator[Text]:
    """Each string is a document of its own, and keeps its number and its offsets."""
    for number, given in enumerate(strings):
        string = checked_string(given, number)
        tidied = tidy(blank_around_book(string), language, paragraph_break=PARAGRAPH_BREAK)
        for shift, piece in sentence_starts(tidied.text, language) if split else [(0, tidied.text)]:
            check_length(piece, f"Text {number}")
            words = _words(split_words(piece, language))
            yield Text(piece, words, number, number, tidied._replace(given=string), shift)


def sentence_starts(string: str, language: str | None) -> Iterator[tuple[int, str]]:
    """The parts that the model is shown, each with its offset."""
    if len(string) > _LONGEST_UNSPLIT or PARAGRAPH_BREAK in string:
        yield from ((start, string[start:end]) for start, end in sentence_spans(string, language))
    elif string.strip():
        yield len(string) - len(string.lstrip()), string.strip()


def _with_warnings(texts: Iterator[Text], language: str | None) -> Iterator[Text]:
    sample = list(islice(texts, _LANGUAGE_SAMPLE))
    if len(sample) == 1 and " " not in sample[0].text and sample[0].text.endswith(_FILE_ENDINGS):
        warn(f"{sample[0].text!r} is tagged as text. To tag a file, give it as a pathlib.Path.")
    words = [Token(w.form, 0, 0) for text in sample for w in text.words if w.form.islower()]
    if language is None and len(words) > 3 and not looks_english([Sentence("", words)]):
        warn(f"The text does not look like English. If it is not, give {option('language')}.")
    yield from chain(sample, texts)


def _file_texts(sources: Iterable[Source], language: str | None) -> Iterator[Text]:
    """Each half of a pair counts as a sentence."""
    numbers = count()
    for name, sentence in ((source.name, s) for source in sources for s in source.read()):
        if language and sentence.language not in (None, language):
            raise InputError(
                f"{name} has text in {sentence.language}, after text in {language}. Tag one "
                "language at a time."
            )
        document = sentence.document and (name, sentence.document)
        conllu = sentence if sentence.lines else None
        for segment, text in enumerate(filter(None, (sentence.text, sentence.text_pair))):
            words = _words(token for token in sentence.tokens if token.segment == segment)
            tidied = sentence.tidied[segment] if sentence.tidied else None
            yield Text(text, words, document, next(numbers), tidied, conllu=conllu)


def _words(tokens: Iterable[Token]) -> list[TextWord]:
    return [given_word(t.form, t.char_start, t.char_end, t.lemma, t.pos) for t in tokens]
