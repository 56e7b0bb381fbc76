"""TEI, the XML of edited texts, with or without tagged words. The BNC's XML is a form of it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from xml.etree.ElementTree import Element

from sensebase.ingest.readers.files import InputFile
from sensebase.ingest.readers.markup import read_elements
from sensebase.ingest.readers.tagsets import tagged_pos
from sensebase.ingest.readers.text import prose_sentences, sentence_spans
from sensebase.ingest.readers.tidying import HYPHENS, tidy
from sensebase.ingest.readers.words import as_lemma, gap, split_words
from sensebase.ingest.records import Sentence, Syntax, Token
from sensebase.schema.tags import language_code

_BODIES = {"text", "wtext", "stext"}
_BLOCKS = {
    *("p", "ab", "head", "s", "u", "sp", "lg", "item", "cell", "div", "stage", "titlePart"),
    *("byline", "dateline", "salute", "signed", "trailer", "opener", "closer", "castItem", "post"),
    *(f"div{depth}" for depth in range(8)),
} | _BODIES
# What the editor or the printer added to the text, or the writer struck out.
_NOT_TEXT = {"note", "fw", "del", "surplus", "rdg", "desc", "figure", "speaker", "formula"}
_NOT_TEXT |= {"index", "spanGrp"}
# Of the two readings in a <choice>, these are left out for the corrected or regular one.
_UNEDITED = {"sic", "orig", "abbr", "am"}
_SPACED = re.compile(r"[\w,;:.!?]")


def read_tei(file: InputFile) -> Iterator[Sentence]:
    """Each `<TEI>` is a document. Where there is no `<s>`, a paragraph is split as plain text."""
    outermost = read_elements(file, {"TEI", "TEI.2", "bncDoc"})
    documents = ((tei, around) for outer, around in outermost for tei in outer.iter(outer.tag))
    for count, (tei, ancestors) in enumerate(documents, 1):
        name = tei.get("xml:id", f"{file.name}#{count}" if ancestors or count > 1 else file.name)
        codes = (language_code(e.get("ident", "")) for e in tei.iterfind("teiHeader//language"))
        document = _Document(file, name, _header_meta(tei), next(filter(None, codes), None))
        inherited = {key: value for e in (*ancestors, tei) for key, value in e.attrib.items()}
        for body in (part for part in tei if part.tag in _BODIES):
            yield from document.read(body, (), inherited)


def _header_meta(tei: Element) -> dict[str, str]:
    meta, dates = dict[str, str](), []
    for element in tei.iterfind("teiHeader//titleStmt/*"):
        # A name or a title may have parts, such as <forename>, but an <idno> is none.
        for idno in element.iter("idno"):
            idno.text = ""
        if element.tag in ("title", "author") and (words := " ".join(element.itertext()).split()):
            meta.setdefault(element.tag, " ".join(words))
    # Not the date of the digital edition, or of a person: of its sources' dates, the first counts.
    of_people = {e for tag in ("author", "person") for e in tei.iterfind(f"teiHeader//{tag}//*")}
    for part in ("sourceDesc", "profileDesc"):
        for element in tei.iterfind(f"teiHeader//{part}//*"):
            if element.tag in ("date", "origDate", "creation") and element not in of_people:
                stated = filter(None, map(element.get, ("when", "from", "notBefore", "date")))
                date = next(stated, " ".join((element.text or "").split()))
                if year := re.search(r"(?<!\d)(?!0000)\d{4}(?!\d)", date):
                    dates.append({"date": date, "year": year[0]})
    return meta | min(dates, key=lambda date: date["year"], default={})


@dataclass
class _Document:
    """Gathers the `text` since the last block began or ended, and its tagged `words`."""

    file: InputFile
    name: str
    meta: dict[str, str]
    language: str | None
    text: str = ""
    words: list[Token] = field(default_factory=list)
    joins_next: bool = False

    def read(
        self, element: Element, inside: tuple[str, ...], inherited: Mapping[str, str]
    ) -> Iterator[Sentence]:
        """`inside` has the tags of the element's ancestors, and `inherited` their attributes."""
        tag, attributes = element.tag, {**inherited, **element.attrib}
        if tag in _NOT_TEXT or (tag in _UNEDITED and "choice" in inside):
            return
        # In ParlaMint, a <seg> is a paragraph of a speech.
        is_block = tag in _BLOCKS or (*inside[-1:], tag) == ("u", "seg")
        # The words within a word, such as the parts of a contraction, are not marked.
        is_word = (tag in ("w", "pc") or (tag == "c" and "c5" in attributes)) and "w" not in inside
        if is_block:
            yield from self._sentences(inherited, is_one=inside[-1:] == ("s",))
        self._space_before(element, is_word=is_word, in_word="w" in inside)
        # The readings of these stand side by side, with only layout between them.
        start, has_text = len(self.text), tag not in ("choice", "app", "subst")
        self._append(element.text if has_text else "")
        for child in element:
            yield from self.read(child, (*inside, tag), attributes)
            self._append(child.tail if has_text else "")
        if is_word:
            self._mark_word(element, start)
        if is_block:
            yield from self._sentences(attributes, is_one=tag == "s")
        self._append(" " if tag == "l" else "")

    def _append(self, text: str | None) -> None:
        text = re.sub(r"\s+", " ", text or "")
        text = text.lstrip() if self.joins_next or not self.text[-1:].strip() else text
        self.text, self.joins_next = self.text + text, self.joins_next and not text

    def _space_before(self, element: Element, *, is_word: bool, in_word: bool) -> None:
        tag, before, last = element.tag, self.text.rstrip(), self.text[-1:]
        if tag in ("lb", "pb", "cb") and element.get("break") == "no":
            self.text, self.joins_next = before.rstrip(HYPHENS), True
        elif tag in ("lb", "pb", "cb") and not in_word:
            # `tidy` decides whether a hyphen at a line's end belongs to the word.
            self.text = before + ("\n" if before.endswith((*HYPHENS,)) and not self.words else " ")
        elif tag in ("l", "gap", "space"):
            self._append(" ")
        elif is_word and element.get("join") in ("left", "both"):
            self.text = before
        # Many corpora leave out the spaces between words. The BNC, which has `hw`, keeps them.
        elif is_word and tag == "w" and "hw" not in element.attrib and _SPACED.match(last):
            self._append(gap(last, last))

    def _mark_word(self, word: Element, start: int) -> None:
        self.joins_next = word.get("join") in ("right", "both")
        if not (form := self.text[start:].strip()):
            return
        given = filter(None, map(word.get, ("c5", "pos", "ana", "msd", "type")))
        tags = [re.sub(r"^#|^\w+:(?=[A-Z])", "", tag) for tag in given]
        # ParlaMint has the Universal tag among its features.
        universal = re.findall(r"UPosTag=(\w+)", word.get("msd", ""))
        known = (tagged_pos(tag, form) for tag in [*universal, *tags] if "=" not in tag)
        start = self.text.index(form, start)
        pos = "PUNCT" if word.tag == "pc" else next(filter(None, known), None)
        lemma = as_lemma(word.get("lemma") or word.get("hw", "")) or None
        syntax = Syntax(0, tags[0] if tags else None)
        self.words.append(Token(form, start, start + len(form), 0, lemma, pos, syntax=syntax))

    def _sentences(self, stated: Mapping[str, str], *, is_one: bool) -> Iterator[Sentence]:
        """Empties the text. The nearest element that has `stated` a language or speaker decides."""
        text, words = self.text.rstrip(), self.words
        self.text, self.words, self.joins_next = "", [], False
        stated_language = language_code(stated.get("xml:lang", stated.get("lang", "")))
        language = self.file.options.language or stated_language or self.language
        meta = self.meta | ({"speaker": stated["who"].replace("#", "")} if "who" in stated else {})
        if not (words or is_one):
            sentences = prose_sentences(text, language, self.file.label, self.name)
            yield from (replace(sentence, meta=meta) for sentence in sentences)
            return
        text, start = text.replace("\n", " ") if words else tidy(text, language).text, 0
        for _, end in [(0, len(text))] if is_one else sentence_spans(text, language):
            if any(word.char_start < end < word.char_end for word in words):
                continue
            start = end - len(sentence := text[start:end].lstrip())
            tagged = [
                replace(word, char_start=word.char_start - start, char_end=word.char_end - start)
                for word in words
                if start <= word.char_start < end
            ]
            tokens, start = split_words(sentence, language, around=tagged), end
            for number, token in enumerate(tokens, 1) if words else ():
                token.syntax = Syntax(number, token.syntax.xpos if token.syntax else None)
            if tokens:
                yield Sentence(sentence, tokens, document=self.name, language=language, meta=meta)
