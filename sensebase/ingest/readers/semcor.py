"""SemCor, as the original SGML tagfiles and as NLTK's XML."""

import re
from collections.abc import Iterator
from pathlib import PurePath

from sensebase.errors import InputError
from sensebase.ingest.readers.files import InputFile
from sensebase.ingest.readers.lines import read_head, read_lines
from sensebase.ingest.readers.markup import Element, SpacedWords, read_elements
from sensebase.ingest.records import ReadOptions, Sentence
from sensebase.schema.tags import key_pos, universal_pos

_TAG = re.compile(r"<(/?)(\w+)([^<>]*)>([^<]*)")
_ATTRIBUTE = re.compile(r'(\w+)=(?:"([^"]*)"|(\S*))')
_QUOTED = re.compile(r"""<\?xml|<context\w*\s+\w+\s*=\s*["']""")
_ADJECTIVE_MARKER = re.compile(r"\((?:a|p|ip)\)")
_DATASETS = ("brown1", "brown2", "brownv")


def read_semcor(file: InputFile, options: ReadOptions) -> Iterator[Sentence]:
    is_xml = _QUOTED.search(read_head(file, options.encoding))
    elements = (read_elements if is_xml else _read_sgml)(file, options.encoding)
    # The files' own `concordance` attribute is wrong for brown2, so the folder decides.
    dataset = next((part for part in reversed(file.path.parts) if part in _DATASETS), None)
    document, language = PurePath(file.name).stem, options.language or "en"
    words = SpacedWords(file)
    for element in (element for element in elements if element.closed):
        if element.tag == "punc":
            words.add(element, lemma=element.text.strip(), pos="PUNCT")
        elif element.tag == "wf":
            senses, lemma = _sense_keys(element, file), element.attributes.get("lemma")
            tag = element.attributes.get("pos", "").partition("|")[0]
            tagged_pos = (universal_pos(tag) or "X") if tag else None
            pos = (key_pos(senses[0]) if senses else None) or tagged_pos
            words.add(element, lemma=lemma or None, pos=pos, senses=senses)
        elif element.tag == "s" and words.tokens:
            yield Sentence(words.text, words.tokens, None, dataset, document, language)
            words = SpacedWords(file)
    if words.tokens:
        raise InputError(f"{file.label}: the last words are in no sentence. Put them in <s>…</s>.")


def _sense_keys(element: Element, file: InputFile) -> tuple[str, ...]:
    attributes = element.attributes
    if not attributes.get("lexsn"):
        return ()
    places = _ADJECTIVE_MARKER.sub("", attributes["lexsn"]).split(";")
    numbers = attributes["wnsn"].split(";") if "wnsn" in attributes else [""] * len(places)
    if len(numbers) != len(places):
        numbers = ["0" if set(numbers) == {"0"} else ""] * len(places)
    if not attributes.get("lemma"):
        raise InputError(f"{file.at(element.line)}: a word has lexsn but no lemma. Add its lemma.")
    # Sense number 0 marks a sense that this version of WordNet no longer has.
    keys = (
        f"{attributes['lemma']}%{place}"
        for number, place in zip(numbers, places, strict=True)
        if number != "0"
    )
    return tuple(dict.fromkeys(keys))


def _read_sgml(file: InputFile, encoding: str | None) -> Iterator[Element]:
    """The tagfiles have unquoted attributes and bare `&`, which no XML parser takes."""
    unclosed: list[Element] = []
    number = 0
    for number, line in read_lines(file, encoding):
        tags = _TAG.findall(line)
        if line.strip() and (len(tags) != line.count("<") or not line.lstrip().startswith("<")):
            raise InputError(
                f"{file.at(number)}: {line[:60]!r} is not SemCor markup. Mend or remove the line."
            )
        for closing, tag, attributes, text in tags:
            if not closing:
                values = {name: a or b for name, a, b in _ATTRIBUTE.findall(attributes)}
                unclosed.append(Element(tag, values, number, closed=True, text=text))
            elif unclosed and unclosed[-1].tag == tag:
                yield unclosed.pop()
            else:
                expected = f"</{unclosed[-1].tag}>" if unclosed else "no closing tag"
                raise InputError(
                    f"{file.at(number)}: found </{tag}> where {expected} belongs. Mend the tags."
                )
    if unclosed:
        raise InputError(
            f"{file.at(number)}: the file ends inside <{unclosed[-1].tag}>. "
            "Fetch it again if it was cut short."
        )
