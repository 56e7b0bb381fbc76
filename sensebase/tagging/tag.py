"""`tag` from end to end: strings, files or stored text in; rows, a file or a label set out."""

import dataclasses
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, cast

import pyarrow as pa

from sensebase.analysis.wsd.lemmas import TextWord
from sensebase.analysis.wsd.methods import Method, summed
from sensebase.analysis.wsd.wordnets import named_by_language
from sensebase.errors import InputError, QueryError
from sensebase.ingest.readers.gutenberg import blank_around_book
from sensebase.ingest.readers.sources import open_sources
from sensebase.ingest.readers.text import sentence_spans
from sensebase.ingest.readers.tidying import PARAGRAPH_BREAK, tidy
from sensebase.ingest.readers.words import check_length, looks_english, split_words
from sensebase.ingest.records import ReadOptions, Sentence, Token
from sensebase.messages import call, option, warn
from sensebase.progress import show_progress
from sensebase.schema.layers import Layers
from sensebase.schema.quoting import checked_name, literal
from sensebase.schema.report import Report
from sensebase.schema.tags import checked_language
from sensebase.store.files.disk import scratch_folder
from sensebase.store.labels import save_guesses
from sensebase.store.sql.selection import Selection
from sensebase.store.sql.session import Session, Store
from sensebase.tagging.formats import Output, checked_output, tag_rows, write_tags
from sensebase.tagging.stored_readings import stored_texts
from sensebase.tagging.tagger import Origin, Tagged, Tagger, Text, given_word, kept_tagger

# A longer string is shown to the model a sentence at a time.
_LONGEST_UNSPLIT = 400
_LANGUAGE_SAMPLE = 50
_BYTES_AT_ONCE, _SENTENCES_AT_ONCE = 2**20, 2000
_FILE_NAME = re.compile(r"\S+\.(txt|conllu|csv|tsv|jsonl|xml|gz|zip)")


class _Input(NamedTuple):
    """The sentences to tag, the language that they state, and each file's CoNLL-U columns."""

    texts: Iterator[Text]
    language: str | None = None
    layouts: Sequence[Sequence[str]] = ()


def tag(
    store: Store,
    session: Session,
    texts: object,
    corpus: str | None,
    where: str | None,
    save: str | None,
    replace: bool,
    out: Any,
    format: str | None,
    with_text: bool,
    min_confidence: float | None,
    language: str | None,
    reader: str | None,
    columns: Mapping[str, str] | None,
    encoding: str | None,
    train: str | None,
    train_where: str | None,
    labels: str | None,
    inventory: str | None,
    model: str | None,
    layers: Layers | None,
) -> Report:
    Method("best", min_confidence=min_confidence)
    _check_request(texts, corpus, where, save, labels)
    out, format = checked_output(out, format)
    language = checked_language(language, option("language")) if language else None
    inventory, language = named_by_language(session, inventory, language)
    with ExitStack() as cleanup:
        if corpus is not None:
            given = _stored_texts(session, Selection(corpus, where), with_syntax=format == "conllu")
        else:
            options = ReadOptions(reader, False, columns or {}, language, encoding=encoding)
            given = _given_texts(texts, options, cleanup)
        tagger = kept_tagger(
            session,
            train,
            labels,
            train_where,
            inventory,
            language or given.language,
            model,
            layers,
        )
        if corpus is not None and train is None and corpus == tagger.corpus:
            raise QueryError(
                f"{corpus} would be tagged by learning from its own senses. If that is meant, "
                f"give {option('train', corpus)}."
            )
        # A bar would come between the lines that are printed.
        visible = out is None or isinstance(out, Path)
        advance = cleanup.enter_context(show_progress("Tagging", None, "words", visible=visible))
        tagged = _tagged(tagger, given.texts, min_confidence or 0, advance)
        answers: dict[int, tuple[str | None, float | None]] = {}
        if save is not None:
            tagged = _noting(tagged, answers)
        output = Output(format, corpus is not None, with_text, given.layouts)
        rows = tag_rows(tagged if out is None else iter(()), output).read_all()
        notes = [_provenance(tagger)]
        if out is not None:
            count = write_tags(tagged, out, output)
            notes += [f"Wrote {count:,} tags to {out}."] if isinstance(out, Path) else []
    if save is not None:
        senses = [sense for sense, _ in answers.values()]
        scores = [confidence for _, confidence in answers.values()]
        notes += save_guesses(store.log, save, answers, senses, scores, replace=replace)
    return Report(rows, tuple(notes))


def _check_request(
    texts: object, corpus: str | None, where: str | None, save: str | None, labels: str | None
) -> None:
    if (texts is None) == (corpus is None):
        raise InputError(f"Give either text to tag, or a stored {option('corpus')}.")
    if corpus is None and (save is not None or where is not None):
        raise InputError(
            f"{option('where' if save is None else 'save')} is for stored text, which "
            f"{option('corpus')} names. Store it first: "
            + call("ingest", data="PATH", corpus="NAME")
        )
    if save is not None and checked_name("label set", save) == labels:
        raise InputError(
            f"{option('save', save)} would overwrite the labels that are being read. "
            "Give another name."
        )


def _provenance(tagger: Tagger) -> str:
    space = tagger.spaces[-1]
    layers = summed(tagger.spaces) if len(tagger.spaces) > 1 else f"layer {space.layer}"
    learnt = f", learnt from {tagger.corpus}" if tagger.corpus else ""
    return f"Senses of {tagger.inventory}{learnt}, with {space.model} and {layers}."


def _tagged(
    tagger: Tagger, texts: Iterable[Text], least: float, advance: Callable[[int], None]
) -> Iterator[Tagged]:
    for text, tags in tagger.tag(texts):
        advance(len(text.words))
        yield text, [tag for tag in tags if tag.confidence >= least]


# Text as it is given


def _given_texts(given: Any, options: ReadOptions, cleanup: ExitStack) -> _Input:
    if hasattr(given, "read"):
        # Readers look at a file's start before they read it, which a pipe does not allow.
        path = cleanup.enter_context(scratch_folder()) / "stdin"
        with path.open("wb") as spooled:
            while part := given.read(_BYTES_AT_ONCE):
                spooled.write(part.encode() if isinstance(part, str) else part)
        if not path.stat().st_size:
            return _Input(iter(()))
        given = path
    data: Any = given
    if not hasattr(given, "columns"):
        is_one = isinstance(given, str | bytes | os.PathLike) or not isinstance(given, Iterable)
        items = iter([given] if is_one else given)
        first = list(islice(items, 1))
        data = chain(first, items)
        is_file = first and (isinstance(first[0], os.PathLike | Mapping) or options.reader)
        if not is_file:
            return _Input(_checked_strings(data, options.language))
        data = data if isinstance(first[0], Mapping) else list(data)
    sources = cleanup.enter_context(open_sources(data, options))
    sentences = ((source.name, sentence) for source in sources for sentence in source.read())
    head = list(islice(sentences, 1))
    spoken = head[0][1].language if head else None
    # One output file has one set of columns, so every input's must be known before it starts.
    firsts = [sentence for _, sentence in head]
    firsts += [sentence for source in sources[1:] for sentence in islice(source.read(), 1)]
    layouts = [sentence.columns for sentence in firsts]
    texts = _file_texts(chain(head, sentences), None if options.language else spoken)
    return _Input(texts, spoken, layouts)


def _checked_strings(strings: Iterator[object], language: str | None) -> Iterator[Text]:
    texts = string_texts(strings, language)
    sample = list(islice(texts, _LANGUAGE_SAMPLE))
    if len(sample) == 1 and _FILE_NAME.fullmatch(sample[0].text):
        warn(f"{sample[0].text!r} is tagged as text. To tag a file, give it as a pathlib.Path.")
    words = [
        Token(word.form, 0, 0) for text in sample for word in text.words if word.form.islower()
    ]
    if language is None and len(words) > 3 and not looks_english([Sentence("", words)]):
        warn(f"The text does not look like English. If it is not, give {option('language')}.")
    yield from chain(sample, texts)


def string_texts(
    strings: Iterable[object], language: str | None, *, split: bool = True
) -> Iterator[Text]:
    """Each string is a document of its own, and keeps its number and its offsets."""
    for number, string in enumerate(strings):
        if not isinstance(string, str):
            raise InputError(
                f"Text {number} is {repr(string)[:60]}. Give only strings, or only paths."
            )
        if re.search("[\ud800-\udfff]", string):
            raise InputError(f"Text {number} is not valid Unicode: {ascii(string)[:60]}.")
        tidied = tidy(blank_around_book(string), language, paragraph_break=PARAGRAPH_BREAK)
        for shift, piece in sentence_starts(tidied.text, language) if split else [(0, tidied.text)]:
            check_length(piece, f"Text {number}")
            words = [_word(token) for token in split_words(piece, language)]
            yield Text(piece, words, number, origin=Origin(number, string, shift, tidied=tidied))


def sentence_starts(string: str, language: str | None) -> Iterator[tuple[int, str]]:
    """The parts that the model is shown, each with its offset."""
    if len(string) > _LONGEST_UNSPLIT or PARAGRAPH_BREAK in string:
        yield from ((start, string[start:end]) for start, end in sentence_spans(string, language))
    elif string.strip():
        yield len(string) - len(string.lstrip()), string.strip()


def _file_texts(sentences: Iterable[tuple[str, Sentence]], language: str | None) -> Iterator[Text]:
    """Each half of a pair counts as a sentence."""
    number = 0
    for source, sentence in sentences:
        if language and sentence.language not in (None, language):
            raise InputError(
                f"{source} has text in {sentence.language}, after text in {language}. Tag one "
                "language at a time."
            )
        for segment, text in enumerate(filter(None, (sentence.text, sentence.text_pair))):
            tokens = [token for token in sentence.tokens if token.segment == segment]
            ids = [token.syntax.id for token in tokens if token.syntax]
            document = sentence.document and (source, sentence.document)
            tidied = sentence.tidied[segment] if sentence.tidied else None
            given = tidied.given if tidied else text
            origin = Origin(number, given, 0, sentence.lines, sentence.columns, ids, tidied=tidied)
            yield Text(text, list(map(_word, tokens)), document, origin=origin)
            number += 1


def _word(token: Token) -> TextWord:
    return given_word(token.form, token.char_start, token.char_end, token.lemma, token.pos)


# Stored text


def _stored_texts(session: Session, selection: Selection, *, with_syntax: bool) -> _Input:
    """The sentences that have a selected token, and their one language."""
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
    numbered = enumerate(stored_texts(session, selected))
    texts = (
        dataclasses.replace(text, origin=Origin(number, text.text)) for number, text in numbered
    )
    language = next(iter(languages), None)
    if not with_syntax:
        return _Input(texts, language)
    extra = session.query(
        "SELECT DISTINCT unnest(map_keys(extra)) FROM syntax SEMI JOIN"
        f" (FROM tokens WHERE corpus = {literal(selection.corpus)}) USING (token_id) ORDER BY 1"
    )
    return _Input(_with_syntax(session, texts), language, [extra[0].to_pylist()])


def _with_syntax(session: Session, texts: Iterator[Text]) -> Iterator[Text]:
    """Stored sentences, with the `sent_id` and the other columns that their treebank gave them."""
    feature = "if(e.value = '', e.key, e.key || '=' || e.value)"
    joined = f"array_to_string([{feature} FOR e IN map_entries({{}})], '|')".format
    while batch := list(islice(texts, _SENTENCES_AT_ONCE)):
        # Empty nodes are not stored, so enhanced dependencies that refer to one are left out.
        rows = session.query(
            rf"""
            SELECT token_id, meta['sent_id'] AS sent_id, id, extra, lemma AS LEMMA, pos AS UPOS,
                   xpos AS XPOS, {joined("feats")} AS FEATS, head::TEXT AS HEAD, deprel AS DEPREL,
                   if(bool_or(regexp_matches(deps, '\d\.\d')) OVER (PARTITION BY sentence_id),
                      NULL, deps) AS DEPS, {joined("misc")} AS MISC
            FROM occurrences JOIN syntax USING (token_id) SEMI JOIN wanted USING (token_id)
            """,
            {"wanted": pa.table({"token_id": [id_ for text in batch for id_ in text.token_ids]})},
        )
        cells = {row.pop("token_id"): row for row in rows.to_pylist(maps_as_pydicts="strict")}
        for text in batch:
            words = [cells[id_] for id_ in text.token_ids if id_ in cells]
            if len(words) < len(text.words):
                yield text
                continue
            sent_id, *_ = [word.pop("sent_id") for word in words]
            ids = [word.pop("id") for word in words]
            syntax = [(word.pop("extra") or {}) | word for word in words]
            origin = cast("Origin", text.origin)._replace(
                word_ids=ids, sent_id=sent_id, syntax=syntax
            )
            yield dataclasses.replace(text, origin=origin)


def _noting(
    tagged: Iterable[Tagged], answers: dict[int, tuple[str | None, float | None]]
) -> Iterator[Tagged]:
    for text, tags in tagged:
        answers |= dict.fromkeys(text.token_ids, (None, None))
        answers |= {text.token_ids[tag.head]: (tag.sense.name, tag.confidence) for tag in tags}
        yield text, tags
