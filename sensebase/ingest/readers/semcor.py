"""SemCor, as the original SGML tagfiles and as NLTK's XML."""

import re
from collections.abc import Iterator
from pathlib import PurePath
from xml.etree.ElementTree import Element

from sensebase.ingest.readers.files import InputFile
from sensebase.ingest.readers.markup import line_of, read_elements, spaced_words
from sensebase.ingest.records import Sentence
from sensebase.schema.tags import key_pos, universal_pos

_XML_START = re.compile(r"""<\?xml|<context\w*\s+\w+\s*=\s*["']""")
_UNQUOTED_VALUE = re.compile(r'(?<==)([^\s"<>]+)(?=[^<>]*>)')
_ADJECTIVE_MARKER = re.compile(r"\((?:a|p|ip)\)")
_DATASETS = ("brown1", "brown2", "brownv")


def read_semcor(file: InputFile) -> Iterator[Sentence]:
    lines = file.lines()
    if not _XML_START.search(file.head()):
        # The tagfiles would be XML but for their unquoted attributes and bare `&`.
        lines = ((n, '"'.join(_UNQUOTED_VALUE.split(s)).replace("&", "&amp;")) for n, s in lines)
    # The files' own `concordance` attribute is wrong for brown2, so the folder decides.
    dataset = next((part for part in reversed(file.path.parts) if part in _DATASETS), None)
    document, language = PurePath(file.name).stem, file.options.language or "en"
    for sentence, _ in read_elements(file, {"s", "wf", "punc"}, lines):
        if sentence.tag != "s":
            raise file.error("the word is in no sentence. Put it in <s>…</s>.", line_of(sentence))
        words = [word for word in sentence.iter() if word.tag in ("wf", "punc")]
        text, tokens = spaced_words(file, words)
        for word, token in zip(words, tokens, strict=True):
            if word.tag == "punc":
                token.lemma, token.pos = (word.text or "").strip(), "PUNCT"
            elif tag := word.get("pos", "").partition("|")[0]:
                token.pos = universal_pos(tag) or "X"
            if word.get("lexsn") and (keys := _sense_keys(word, file)):
                token.senses, token.is_target, token.pos = keys, True, key_pos(keys[0]) or token.pos
        if tokens:
            yield Sentence(text, tokens, None, dataset, document, language)


def _sense_keys(word: Element, file: InputFile) -> tuple[str, ...]:
    if not (lemma := word.get("lemma")):
        raise file.error("a word has lexsn but no lemma. Add its lemma.", line_of(word))
    places = _ADJECTIVE_MARKER.sub("", word.attrib["lexsn"]).split(";")
    # Sense number 0 marks a sense that this version of WordNet no longer has.
    are_gone = [number == "0" for number in word.get("wnsn", "").split(";")]
    if len(are_gone) != len(places):
        are_gone = [all(are_gone)] * len(places)
    kept = (place for place, is_gone in zip(places, are_gone, strict=True) if not is_gone)
    return tuple(dict.fromkeys(f"{lemma}%{place}" for place in kept))
