"""Sense-tagged corpora with an element for each word: SemCor, and the XML of Raganato et al. 2017.

SemCor comes as its original SGML tagfiles or as NLTK's XML.
"""

import html
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePath
from xml.etree.ElementTree import Element

from sensebase.ingest.readers.files import InputFile
from sensebase.ingest.readers.gold import AnswerKey
from sensebase.ingest.readers.markup import line_of, read_elements, tag_attributes
from sensebase.ingest.records import Sentence, Token
from sensebase.messages import warn
from sensebase.schema.tags import key_pos, language_code, universal_pos

_WORDS = ("wf", "punc", "instance")
_XML_START = re.compile(r"""<\?xml|<context\w*\s+\w+\s*=\s*["']""")
_UNQUOTED_VALUE = re.compile(r'(?<==)(?!")([^\s"<>]*)(?=[^<>]*>)')
_ADJECTIVE_MARKER = re.compile(r"\((?:a|p|ip)\)")
_DATASETS = ("brown1", "brown2", "brownv")
_PARTS_OF_ALL = {"senseval2", "senseval3", "semeval2007", "semeval2013", "semeval2015"}
_ID = re.compile(r"""id\s*=\s*(["'])(.*?)\1""")
_NAMED_DOCUMENT = re.compile(r"(.+)\.d\d+")


def read_semcor(file: InputFile) -> Iterator[Sentence]:
    lines = file.lines()
    if not _XML_START.search(file.head()):
        # The tagfiles would be XML but for their unquoted attributes and bare `&`.
        lines = ((n, '"'.join(_UNQUOTED_VALUE.split(s)).replace("&", "&amp;")) for n, s in lines)
    # The files' own `concordance` attribute is wrong for brown2, so the folder decides.
    dataset = next((part for part in reversed(file.path.parts) if part in _DATASETS), None)
    document, language = PurePath(file.name).stem, file.options.language or "en"
    for sentence, _ in read_elements(file, {"s", *_WORDS}, lines):
        text, words = _spaced_words(sentence, file)
        for word, token in words.items():
            if word.tag == "punc":
                token.lemma, token.pos = (word.text or "").strip(), "PUNCT"
            elif word.get("lexsn") and (keys := _sense_keys(word, file)):
                token.senses, token.is_target, token.pos = keys, True, key_pos(keys[0]) or token.pos
        if words:
            yield Sentence(text, list(words.values()), None, dataset, document, language)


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


def read_raganato(file: InputFile) -> Iterator[Sentence]:
    """A part of ALL gets the dataset and the ids that it has in ALL.

    A second `<corpus>`, as in SemCor+OMSTI, has its `source` as its dataset.
    """
    key, stem, first_corpus = AnswerKey(file), file.path.stem.removesuffix(".data"), None
    # Parsing all of a large corpus would defeat a limit, so its ids are found by a pattern.
    ids = (html.unescape(id_).strip() for _, line in file.lines() for _, id_ in _ID.findall(line))
    file.final_check(lambda: key.refuse_unasked(unread=ids))
    mention_unanswered = file.final_check(key.mention_unanswered)
    for sentence, ancestors in read_elements(file, {"sentence", *_WORDS}):
        around = {ancestor.tag: ancestor.attrib for ancestor in ancestors}
        corpus, document = around.get("corpus", {}), around.get("text", {}).get("id", "")
        first_corpus = first_corpus or corpus
        language = language_code(corpus.get("lang", "")) or file.options.language
        prefix = _prefix_in_all(corpus) or ""
        document = prefix + document.removeprefix(prefix)
        named = _NAMED_DOCUMENT.fullmatch(document)
        later_source = None if corpus is first_corpus else corpus.get("source")
        dataset = named[1] if named else prefix[:-1] or later_source or stem
        text, words = _spaced_words(sentence, file)
        for word in sentence.iter("instance"):
            if not (name := word.get("id", "").strip()) or name in key.asked:
                reason = f"the instance id {name!r} is empty or used twice."
                raise file.error(f"{reason} Give each instance its own id.", line_of(word))
            words[word].senses, words[word].is_target = key.answers(name), True
            words[word].instance_id = prefix + name.removeprefix(prefix)
        if words:
            yield Sentence(text, list(words.values()), None, dataset, document or None, language)
    key.refuse_unasked()
    mention_unanswered()


def _spaced_words(sentence: Element, file: InputFile) -> tuple[str, dict[Element, Token]]:
    """The sentence's text, and the token of each of its words. Within a word, `_` is a space."""
    if sentence.tag in _WORDS:
        raise file.error("the word is in no sentence. Put it in one.", line_of(sentence))
    tokens, start = {}, 0
    for word in (word for word in sentence.iter() if word.tag in _WORDS):
        written, tag = (word.text or "").strip(), word.get("pos", "").partition("|")[0]
        if not (form := " ".join(written.replace("_", " ").split()) or written):
            raise file.error(f"<{word.tag}> holds no word. Remove it.", line_of(word))
        pos = (universal_pos(tag) or "X") if tag else None
        tokens[word] = Token(form, start, start + len(form), 0, word.get("lemma") or None, pos)
        start += len(form) + 1
    return " ".join(token.form for token in tokens.values()), tokens


def without_repeats(files: Sequence[InputFile]) -> list[InputFile]:
    """Leaves out the parts of ALL whose every instance is in a larger file, and names them."""
    instances = {file: _ids_in_all(file) for file in files if file.options.reader == "raganato"}
    kept, repeated = set[str](), []
    for file in sorted(instances, key=lambda file: -len(instances[file])):
        if instances[file] and instances[file] <= kept:
            repeated.append(file)
        kept |= instances[file]
    if names := ", ".join(sorted(file.path.name for file in repeated)):
        warn(f"{names} only repeat another file, where the column `dataset` tells them apart.")
    return [file for file in files if file not in repeated]


def _ids_in_all(file: InputFile) -> set[str]:
    corpus = re.search(r"<corpus\b([^<>]*)>", file.head())
    if not corpus or (prefix := _prefix_in_all(tag_attributes(corpus[1]))) is None:
        return set()
    instances = read_elements(file, {"instance"})
    return {prefix + instance.get("id", "").removeprefix(prefix) for instance, _ in instances}


def _prefix_in_all(corpus: Mapping[str, str]) -> str | None:
    """What ALL puts before a `<corpus>`'s ids. None if it is neither ALL nor a part of it."""
    parts = corpus.get("source", "").split("-")
    if not _PARTS_OF_ALL.issuperset(parts) or language_code(corpus.get("lang", "en")) != "en":
        return None
    return f"{parts[0]}." if len(parts) == 1 else ""
