"""Takes out of prose what a printer, a web page or a corpus's makers put into it.

That is words broken at a line's end, `_italics_`, HTML's entities, and COHA's and COCA's marks.
"""

import html
import re
from html.entities import html5

from sensebase.ingest.records import Tidied
from sensebase.schema.lemmas import is_known_word

PARAGRAPH_BREAK = "\u2029"
# OCR reads Fraktur's double hyphen as =.
HYPHENS = "-‐¬⸗=\N{SOFT HYPHEN}"
# An API that escapes twice writes &amp;gt;. A post may be cut at &amp, or tokenized as & amp ;.
ENTITY = re.compile(
    r"&(?:amp;)*(?P<entity>[A-Za-z][A-Za-z\d]{1,30};|#\d{1,7};|#[xX][\dA-Fa-f]{1,6};"
    r"|(?:amp|lt|gt|quot)\b(?!=)| (?:amp|lt|gt|quot|apos) ;)"
)
# Each branch starts with a fixed character, which makes the search several times quicker.
_MARK = re.compile(
    rf"{ENTITY.pattern}|_"
    + "".join(rf"|{hyphen}(?<=\w.)(?:[ \t\r]*\n\s*| (?=\w))" for hyphen in HYPHENS)
    # COHA and COCA: removed words, a text's id, a speaker, and the mark that ends many texts.
    + r"|@(?: @){4,}|@(?<!\S.)@\d+(?!\S)|@(?<!\S.)![A-Z]\S*|q(?<!\S.)!$"
    # Their paragraphs and headings, unless the text is about "the <p> tag".
    + r"|<(?<!\bthe <)(?<!\ba <)[pPh]>|</p>|<br ?/?>|\[Illustration\b[^\[\]]*\]"
)
_ITALICS = re.compile(
    r"(?:(?<![\w@#/=])_|(?<=\d)_(?=th|st|nd|rd))(?![\s_])[^_]+(?<![^.!?]\s)_(?![^\W_]*_)"
)
_LAST_WORD, _FIRST_WORD = re.compile(r"[^\W_]*$"), re.compile(r"[^\W_]*")
_LONGEST_WORD = 40
# After these a hyphen stands for the rest of a compound: "pre- and post-war", "Ein- und Ausgang".
_CONJUNCTIONS = {"and", "or", "to", "und", "oder", "bis", "en", "of", "och", "og", "eller", "ja"}


def tidy(given: str, language: str | None, *, paragraph_break: str = " ") -> Tidied:
    """`paragraph_break` takes the place of a mark across which no sentence runs."""
    edits, italics_end = [], 0
    for mark in _MARK.finditer(given):
        start, end = mark.span()
        if mark["entity"]:
            edits.append((start, end, _character(mark)))
        elif mark[0] == "_":
            if end == italics_end:
                edits.append((start, end, ""))
            elif italics := _ITALICS.match(given, start):
                edits.append((start, end, ""))
                italics_end = italics.end()
        elif mark[0][0] in HYPHENS:
            edits.append((start, end, _hyphen(mark, language)))
        else:
            edits.append((start, end, paragraph_break))
    return _edited(given, edits)


def without_entities(given: str) -> Tidied:
    return _edited(given, [(*mark.span(), _character(mark)) for mark in ENTITY.finditer(given)])


def _character(mark: re.Match[str]) -> str:
    name = mark["entity"].strip(" ;")
    if name.startswith("#"):
        return html.unescape(f"&{name};")
    # What follows is no entity's name in "R&D;" and "R&amp;D;".
    return html5.get(f"{name};", f"&{name};")


def _hyphen(mark: re.Match[str], language: str | None) -> str:
    """What stands between the two halves: nothing in *har-bour*, a hyphen in *well-known*."""
    text, (start, end) = mark.string, mark.span()
    before = _LAST_WORD.findall(text[max(0, start - _LONGEST_WORD) : start])[0]
    after = _FIRST_WORD.findall(text[end : end + _LONGEST_WORD])[0]
    is_word = is_known_word(before + after, language)
    are_words = is_known_word(before, language) and is_known_word(after, language)
    if "\n" not in mark[0]:
        # Lines that were joined earlier leave "har- bour", but so does many a dash.
        return "" if is_word and not are_words and after.islower() else mark[0]
    if mark[0][0] == "=" and not is_word:
        return "= "
    if mark[0][0] in "¬\N{SOFT HYPHEN}":
        return ""
    if not (before.isalpha() and after.isalpha()) or (after[0].isupper() and not before.isupper()):
        return "-"
    if after in _CONJUNCTIONS and not is_word:
        return "- "
    if is_word and are_words:
        in_phrase = "-" in (text[: start - len(before)][-1:], text[end + len(after) :][:1])
        return "-" if in_phrase or is_known_word(f"{before}-{after}", language) else ""
    return "-" if are_words else ""


def _edited(given: str, edits: list[tuple[int, int, str]]) -> Tidied:
    """An edit is a span and what takes its place. They come in order, and do not overlap."""
    edits = [(start, end, new) for start, end, new in edits if new != given[start:end]]
    if not edits:
        return Tidied(given, given, range(len(given)), range(1, len(given) + 1))
    pieces: list[str] = []
    starts: list[int] = []
    ends: list[int] = []
    kept = 0
    for start, end, new in [*edits, (len(given), len(given), "")]:
        pieces += given[kept:start], new
        starts += [*range(kept, start), *[start] * len(new)]
        ends += [*range(kept + 1, start + 1), *[end] * len(new)]
        kept = end
    return Tidied("".join(pieces), given, starts, ends)
