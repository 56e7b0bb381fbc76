"""XML as a stream of events that know their line."""

import re
from collections.abc import Iterator, Mapping
from html.entities import html5
from typing import NamedTuple
from xml.parsers import expat

from sensebase.errors import InputError
from sensebase.ingest.readers.files import InputFile
from sensebase.ingest.readers.lines import checked_encoding, read_head, read_lines
from sensebase.ingest.readers.tidying import without_entities
from sensebase.ingest.records import Token

_DECLARED_ENCODING = re.compile(r"""\s*<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)""")
_ATTRIBUTE = re.compile(r"""([\w:.-]+)\s*=\s*(?:"([^"]*)"|'([^']*)'|(\S*))""")


class Element(NamedTuple):
    """An element's start or its end, with the text since the last tag."""

    tag: str
    attributes: Mapping[str, str]
    line: int
    closed: bool = False
    text: str = ""


def read_elements(file: InputFile, encoding: str | None) -> Iterator[Element]:
    """Each element as it opens and as it closes. Entity declarations are refused.

    A root may follow another, as where files were joined (SemCor+OMSTI).
    """
    events: list[Element] = []
    unclosed: list[Element] = []
    text: list[str] = []
    lines_before = 0

    def line_number() -> int:
        return lines_before + parser.CurrentLineNumber

    def start(tag: str, attributes: dict[str, str]) -> None:
        unclosed.append(Element(tag.rpartition(":")[2], attributes, line_number()))
        events.append(unclosed[-1]._replace(text="".join(text)) if text else unclosed[-1])
        text.clear()

    def end(_tag: str) -> None:
        events.append(unclosed.pop()._replace(closed=True, text="".join(text)))
        text.clear()

    def refuse_entity(name: str, *_details: object) -> None:
        raise InputError(
            f"{file.at(line_number())}: the XML entity {name!r} is not expanded, "
            "since entities can grow without bound. Write its text out in full."
        )

    def undeclared_entity(name: str, _is_parameter: bool) -> None:
        # Older TEI takes entities such as &eacute; from a DTD, which is never fetched.
        if f"{name};" not in html5:
            refuse_entity(name)
        text.append(html5[f"{name};"])

    def new_parser() -> expat.XMLParserType:
        parser = expat.ParserCreate()
        parser.StartElementHandler = start
        parser.EndElementHandler = end
        parser.CharacterDataHandler = text.append
        parser.EntityDeclHandler = refuse_entity
        parser.SkippedEntityHandler = undeclared_entity
        return parser

    parser, root_has_ended = new_parser(), False
    try:
        for number, line in read_lines(file, encoding or declared_encoding(file)):
            if root_has_ended and re.match(r"\s*<(\w|\?xml|!DOCTYPE)", line):
                parser, root_has_ended, lines_before = new_parser(), False, number - 1
            parser.Parse(line + "\n")
            root_has_ended |= bool(events) and not unclosed
            yield from events
            events.clear()
        parser.Parse("", True)
    except expat.ExpatError as error:
        raise InputError(
            f"{file.at(lines_before + error.lineno)}: malformed XML "
            f"({expat.ErrorString(error.code)}). Mend it there, or fetch the file again if it was "
            "cut short."
        ) from None
    yield from events


def tag_attributes(markup: str) -> dict[str, str]:
    """The attributes in a tag that an XML parser would refuse, such as one without quotes."""
    pairs = _ATTRIBUTE.findall(markup)
    return {name: without_entities("".join(value)).text.strip() for name, *value in pairs}


def declared_encoding(file: InputFile) -> str | None:
    declared = _DECLARED_ENCODING.match(read_head(file, None))
    # A declaration that reads as ASCII is not in UTF-16, whatever it says.
    if declared is None or declared[1].lower().startswith("utf"):
        return None
    try:
        return checked_encoding(declared[1])
    except InputError as error:
        raise InputError(f"{file.at(1)}: {error.message.quoted}") from None


class SpacedWords:
    """Builds a sentence from elements that each hold a word. Within a word, `_` is a space."""

    def __init__(self, file: InputFile) -> None:
        self._file, self.text, self.tokens = file, "", list[Token]()

    def add(
        self,
        word: Element,
        *,
        lemma: str | None,
        pos: str | None,
        senses: tuple[str, ...] = (),
        instance_id: str | None = None,
    ) -> None:
        form = " ".join(word.text.replace("_", " ").split()) or word.text.strip()
        if not form:
            raise InputError(f"{self._file.at(word.line)}: <{word.tag}> holds no word. Remove it.")
        self.text += f" {form}" if self.text else form
        end, is_target = len(self.text), bool(senses or instance_id)
        token = Token(form, end - len(form), end, 0, lemma, pos, senses, is_target, instance_id)
        self.tokens.append(token)
