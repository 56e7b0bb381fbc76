"""TEI, the XML of edited texts, with or without tagged words. The BNC's XML is a form of it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from sensebase.ingest.readers.files import InputFile
from sensebase.ingest.readers.markup import Element, read_elements
from sensebase.ingest.readers.tagsets import tag_syntax, tagged_pos
from sensebase.ingest.readers.text import prose_sentences, sentence_spans
from sensebase.ingest.readers.tidying import HYPHENS, tidy
from sensebase.ingest.readers.words import as_lemma, gap, split_words
from sensebase.ingest.records import ReadOptions, Sentence, Token
from sensebase.schema.tags import language_code

TEI_ROOT = re.compile(r"<(\w+:)?(TEI|TEI\.2|teiCorpus|bncDoc)[\s>]")

_DOCUMENTS, _BODIES = {"TEI", "TEI.2", "bncDoc"}, {"text", "wtext", "stext"}
_BLOCKS = {
    *("p", "ab", "head", "s", "u", "sp", "lg", "item", "cell", "div", "stage", "titlePart"),
    *("byline", "dateline", "salute", "signed", "trailer", "opener", "closer", "castItem", "post"),
    *(f"div{depth}" for depth in range(8)),
} | _BODIES
_BREAKS = {"lb", "pb", "cb"}
# What the editor or the printer added to the text, or the writer struck out.
_NOT_TEXT = {
    *("note", "fw", "del", "surplus", "rdg", "desc", "figure", "speaker", "formula"),
    *("index", "spanGrp"),
}
# Of the two readings in a <choice>, these are left out for the corrected or regular one.
_UNEDITED = {"sic", "orig", "abbr", "am"}
_DATE_ATTRIBUTES = ("when", "from", "notBefore", "date")
_TAG_ATTRIBUTES = ("c5", "pos", "ana", "msd", "type")


def read_tei(file: InputFile, options: ReadOptions) -> Iterator[Sentence]:
    """Each `<TEI>` is a document. Where there is no `<s>`, a paragraph is split as plain text."""
    ancestors: list[Element] = []
    header, passage, count = _Header(file.name), _Passage(), 0
    for element in read_elements(file, options.encoding):
        tag, inside = element.tag, [ancestor.tag for ancestor in ancestors]
        is_text = not _BODIES.isdisjoint(inside) and _NOT_TEXT.isdisjoint(inside)
        is_text &= "choice" not in inside or _UNEDITED.isdisjoint(inside)
        if "teiHeader" in inside:
            header.add(element, inside)
        elif is_text:
            passage.add(element, inside)
            # In ParlaMint, a <seg> is a paragraph of a speech.
            parent = inside[-2] if element.closed else inside[-1]
            if tag in _BLOCKS or (tag, parent) == ("seg", "u"):
                where = file.at(element.line)
                yield from _sentences(passage, header, ancestors, options, where)
                passage = _Passage()
        if element.closed:
            ancestors.pop()
            continue
        ancestors.append(element)
        if tag in _DOCUMENTS:
            count += 1
            name = f"{file.name}#{count}" if inside else file.name
            header = _Header(element.attributes.get("xml:id", name))


@dataclass
class _Header:
    document: str
    meta: dict[str, str] = field(default_factory=dict)
    language: str | None = None
    _text: str = ""

    def add(self, element: Element, inside: Sequence[str]) -> None:
        tag, attributes = element.tag, element.attributes
        # A name or a title may have parts, such as <forename>.
        has_parts = "author" in inside or "title" in inside
        self._text = f"{self._text} {element.text}" if has_parts else element.text
        if not element.closed:
            self._text = "" if tag in ("author", "title") else self._text
            return
        text = " ".join(self._text.split())
        if tag == "idno":
            self._text = self._text.removesuffix(element.text)
        elif tag in ("title", "author") and "titleStmt" in inside and text:
            self.meta.setdefault(tag, text)
        elif tag == "language":
            self.language = self.language or language_code(attributes.get("ident", ""))
        elif tag in ("date", "origDate", "creation") and {"sourceDesc", "profileDesc"} & {*inside}:
            # Not the date of the digital edition: of its sources' dates, the first counts.
            date = next((attributes[name] for name in _DATE_ATTRIBUTES if name in attributes), text)
            year = re.search(r"(?<!\d)(?!0000)\d{4}(?!\d)", date)
            is_of_person = {"author", "person"} & {*inside}
            if year and not is_of_person and year[0] < self.meta.get("year", "9999"):
                self.meta |= {"date": date, "year": year[0]}


@dataclass
class _Passage:
    """The text since the last block began or ended, and its tagged words."""

    text: str = ""
    words: list[Token] = field(default_factory=list)
    _word_start: int = 0
    _is_joined: bool = False

    def add(self, element: Element, inside: Sequence[str]) -> None:
        """`inside` names the elements around the text that came before this tag."""
        tag, attributes = element.tag, element.attributes
        is_token = tag in ("w", "pc") or (tag == "c" and "c5" in attributes)
        if inside[-1] not in ("choice", "app", "subst"):
            self._append(re.sub(r"\s+", " ", element.text))
        if tag in _BREAKS and attributes.get("break") == "no":
            self.text, self._is_joined = self.text.rstrip().rstrip(HYPHENS), True
        elif tag in _BREAKS and not element.closed and "w" not in inside:
            # `tidy` decides whether a hyphen at a line's end belongs to the word.
            is_broken = self.text.rstrip().endswith(tuple(HYPHENS)) and not self.words
            self.text = self.text.rstrip() + ("\n" if is_broken else " ")
        elif tag in ("l", "gap", "space"):
            self._append(" ")
        elif is_token and "w" not in (inside[:-1] if element.closed else inside):
            # The words within a word, such as the parts of a contraction, are not marked.
            self._mark_word(element)

    def _append(self, text: str) -> None:
        text = text.lstrip() if self._is_joined or not self.text[-1:].strip() else text
        self.text, self._is_joined = self.text + text, self._is_joined and not text

    def _mark_word(self, element: Element) -> None:
        attributes, join = element.attributes, element.attributes.get("join")
        if not element.closed:
            # Many corpora leave out the spaces between words. The BNC, which has `hw`, keeps them.
            is_spaced = element.tag == "w" and not self._is_joined and "hw" not in attributes
            if join in ("left", "both"):
                self.text = self.text.rstrip()
            elif is_spaced and re.search(r"[\w,;:.!?]", self.text[-1:]):
                self.text += gap(self.text, self.text[-1])
            self._word_start = len(self.text)
            return
        if form := self.text[self._word_start :].strip():
            start = self.text.index(form, self._word_start)
            token = Token(form, start, start + len(form))
            token.lemma = as_lemma(attributes.get("lemma") or attributes.get("hw", "")) or None
            token.pos, tag = _pos_and_tag(attributes, form)
            token.pos = "PUNCT" if element.tag == "pc" else token.pos
            token.syntax = tag_syntax(0, tag, {})
            self.words.append(token)
        self._is_joined = join in ("right", "both")


def _pos_and_tag(attributes: Mapping[str, str], form: str) -> tuple[str | None, str | None]:
    tags = [
        re.sub(r"^#|^\w+:(?=[A-Z])", "", attributes[a]) for a in _TAG_ATTRIBUTES if a in attributes
    ]
    # ParlaMint has the Universal tag among its features.
    universal = re.findall(r"UPosTag=(\w+)", attributes.get("msd", ""))
    known = (tagged_pos(tag, form) for tag in [*universal, *tags] if "=" not in tag)
    return next(filter(None, known), None), next(iter(tags), None)


def _sentences(
    passage: _Passage,
    header: _Header,
    ancestors: Sequence[Element],
    options: ReadOptions,
    where: str,
) -> Iterator[Sentence]:
    """The nearest element that states a language or a speaker decides it."""
    stated = {name: value for element in ancestors for name, value in element.attributes.items()}
    stated_language = language_code(stated.get("xml:lang", stated.get("lang", "")))
    language = options.language or stated_language or header.language
    meta = header.meta | ({"speaker": stated["who"].replace("#", "")} if "who" in stated else {})
    text, is_sentence = passage.text.rstrip(), ancestors[-1].tag == "s"
    if not (passage.words or is_sentence):
        for sentence in prose_sentences(text, language, where, header.document):
            yield replace(sentence, meta=meta)
        return
    first, words = 0, passage.words
    text = text.replace("\n", " ") if words else tidy(text, language).text
    described = Sentence(text, document=header.document, language=language, meta=meta)
    for _, end in [(0, len(text))] if is_sentence else sentence_spans(text, language):
        if any(word.char_start < end < word.char_end for word in words):
            continue
        first = end - len(text[first:end].lstrip())
        tagged = [
            replace(word, char_start=word.char_start - first, char_end=word.char_end - first)
            for word in words
            if first <= word.char_start < end
        ]
        tokens = split_words(text[first:end], language, around=tagged)
        for number, token in enumerate(tokens, 1) if words else ():
            token.syntax = tag_syntax(number, token.syntax.xpos if token.syntax else None, {})
        if tokens:
            yield replace(described, text=text[first:end], tokens=tokens)
        first = end
