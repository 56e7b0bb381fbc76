"""Readers that other packages add, through the entry point group `sensebase.readers`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from importlib.metadata import EntryPoint, entry_points

from sensebase.ingest.readers.files import InputFile
from sensebase.ingest.readers.words import with_all_words
from sensebase.ingest.records import Sentence
from sensebase.messages import InputError
from sensebase.schema.tags import checked_language


@cache
def installed_readers() -> dict[str, EntryPoint]:
    """By name, which is also the ending of their files. None is imported until it is used."""
    return {entry.name: entry for entry in entry_points(group="sensebase.readers")}


def read_with_plugin(file: InputFile) -> Iterator[Sentence]:
    options = file.options
    entry = installed_readers()[str(options.reader)]
    try:
        read = entry.load()
    except (ImportError, AttributeError) as error:
        reason = f"The reader {entry.name!r} cannot be loaded from {entry.value} ({error})."
        raise InputError(f"{reason} Install its package again.") from None
    for number, sentence in enumerate(read(file.path, options.encoding or "utf-8-sig"), 1):
        where = f"{file.label}, sentence {number} from the reader {entry.name!r}"
        _check(sentence, where)
        language = checked_language(sentence.language, where) if sentence.language else None
        meta = {str(key): str(value) for key, value in sentence.meta.items()}
        document, language = sentence.document or file.name, language or options.language
        sentence = replace(sentence, document=document, language=language, meta=meta)
        if (sentence := with_all_words(sentence)).tokens:
            yield sentence


def _check(sentence: object, where: str) -> None:
    """A wrong offset would silently give a word another's vector."""
    if not isinstance(sentence, Sentence):
        raise InputError(f"{where} is {repr(sentence)[:60]}. Yield a sensebase.Sentence.")
    texts, previous_end = {0: sentence.text, 1: sentence.text_pair or ""}, (0, 0)
    for token in sentence.tokens:
        written = texts.get(token.segment, "")[token.char_start : token.char_end]
        if (token.segment, token.char_start) < previous_end or not token.form == written != "":
            raise InputError(
                f"{where}: {token.form!r} is not at {token.char_start}:{token.char_end}, after the "
                "tokens before it. Give tokens in order, with offsets into their sentence."
            )
        if isinstance(token.senses, str):
            raise InputError(f"{where}: give senses as a tuple, such as ({token.senses!r},).")
        previous_end = token.segment, token.char_end
