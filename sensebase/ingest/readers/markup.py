"""XML as a stream of whole elements, each of which knows its line."""

import re
from collections.abc import Collection, Iterable, Iterator
from html.entities import html5
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from sensebase.ingest.readers.files import InputFile
from sensebase.ingest.readers.tidying import without_entities

_ATTRIBUTE = re.compile(r"""([\w:.-]+)\s*=\s*(?:"([^"]*)"|'([^']*)'|(\S*))""")
_MAX_DEPTH = 300


def read_elements(
    file: InputFile, tags: Collection[str], lines: Iterable[tuple[int, str]] | None = None
) -> Iterator[tuple[Element, list[Element]]]:
    """Each outermost element that has one of the tags, and its ancestors from the root down.

    A root may follow another, as where files were joined (SemCor+OMSTI). Entity declarations are
    refused. `lines` are read in place of the file's own.
    """
    builder, number, has_root = TreeBuilder(), 0, False
    unclosed, ready = [builder.start("", {})], list[tuple[Element, list[Element]]]()

    def start(tag: str, attributes: dict[str, str]) -> None:
        if len(unclosed) > _MAX_DEPTH:
            raise file.error(f"elements nest over {_MAX_DEPTH} deep, which is the limit.", number)
        attributes["#line"] = str(number)
        unclosed.append(builder.start(tag.rpartition(":")[2], attributes))

    def end(_tag: str) -> None:
        element = builder.end(unclosed.pop().tag)
        is_wanted = element.tag in tags and unclosed[-1].tag not in tags
        if is_wanted and not any(ancestor.tag in tags for ancestor in unclosed):
            ready.append((element, unclosed[1:]))
            unclosed[-1].remove(element)

    def entity(name: str, _is_parameter: bool, *declaration: object) -> None:
        # Older TEI takes entities such as &eacute; from a DTD, which is never fetched.
        if declaration or f"{name};" not in html5:
            reason = f"the XML entity {name!r} is not expanded, since it can grow without bound."
            raise file.error(f"{reason} Write its text out in full.", number)
        builder.data(html5[f"{name};"])

    def new_parser() -> expat.XMLParserType:
        parser = expat.ParserCreate()
        parser.StartElementHandler, parser.EndElementHandler = start, end
        parser.CharacterDataHandler = builder.data
        parser.EntityDeclHandler = parser.SkippedEntityHandler = entity
        return parser

    parser = new_parser()
    try:
        for number, line in lines or file.lines():  # noqa: B007  (The handlers read `number`.)
            if has_root and len(unclosed) == 1 and re.match(r"\s*<(\w|\?xml|!DOCTYPE)", line):
                parser, has_root = new_parser(), False
            parser.Parse(line + "\n")
            has_root |= len(unclosed) > 1 or bool(ready)
            yield from ready
            ready.clear()
        parser.Parse("", True)
    except expat.ExpatError as error:
        reason = f"malformed XML ({expat.ErrorString(error.code)})."
        raise file.error(f"{reason} Mend it, or fetch a cut file again.", number) from None
    yield from ready


def line_of(element: Element) -> int:
    return int(element.attrib["#line"])


def tag_attributes(markup: str) -> dict[str, str]:
    """The attributes in a tag that an XML parser would refuse, such as one without quotes."""
    pairs = _ATTRIBUTE.findall(markup)
    return {name: without_entities("".join(value)).text.strip() for name, *value in pairs}
