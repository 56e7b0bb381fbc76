"""Plain text: running prose, or one sentence on each line."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise

import sentencex

from sensebase.ingest.readers.files import InputFile
from sensebase.ingest.readers.tidying import HYPHENS, PARAGRAPH_BREAK, tidy
from sensebase.ingest.readers.words import check_length, gap, split_words
from sensebase.ingest.records import Sentence, Span, Tidied

# COHA and COCA put it before each text, of which a file may have many.
TEXT_ID = re.compile(r"(?:@@|##)(\d+)(?!\S)")

_STOP = r"""[.!?…。！？؟۔।։።][\s"'”’»«“)\]」』_]*"""
_SENTENCE_END = re.compile(rf"{_STOP}$")
_ANY_SENTENCE_END = re.compile(rf"{_STOP}(?![a-z\d])|[.!?] ")
_BROKEN_WORD = re.compile(rf"\w[{HYPHENS}]")
# A page's number, perhaps with a running head in capitals.
_PAGE_NUMBER = re.compile(r"\W*\d{1,4}[^a-z\d]*|[^a-z\d]*\d{1,4}\W*")
_WIDEST_WRAP = 132
_LONGEST_SENTENCE_LINES = 12
_SAMPLE_LINES = _PARAGRAPH_LINES = 1000


def read_text(file: InputFile) -> Iterator[Sentence]:
    """A blank line always ends a sentence. So does a line's end, unless the file is wrapped."""
    lines = book_lines(file.lines(), file.head())
    sample = list(islice(lines, _SAMPLE_LINES))
    wrapped = _is_wrapped([line.strip() for _, line in sample])
    document, language = file.name, file.options.language
    for number, paragraph in _paragraphs(chain(sample, lines), wrapped=wrapped):
        if text_id := TEXT_ID.match(paragraph):
            document, paragraph = text_id[1], paragraph[text_id.end() :]
        yield from prose_sentences(paragraph, language, file.at(number), document)


def read_sentence_lines(file: InputFile) -> Iterator[Sentence]:
    """Each line is one sentence. In parallel text its number is its id, so blank lines count."""
    is_parallel, language = file.options.parallel, file.options.language
    for number, line in file.lines() if is_parallel else book_lines(file.lines(), file.head()):
        tidied, document = tidy(line.strip(), language), None if is_parallel else file.name
        sentence = _sentence(tidied, (0, len(tidied.text)), language, file.at(number), document)
        sentence.parallel_id = str(number) if is_parallel else None
        if sentence.tokens:
            yield sentence


def prose_sentences(
    paragraph: str, language: str | None, where: str, document: str
) -> Iterator[Sentence]:
    tidied = tidy(paragraph, language, paragraph_break=PARAGRAPH_BREAK)
    for span in sentence_spans(tidied.text, language):
        if (sentence := _sentence(tidied, span, language, where, document)).tokens:
            yield sentence


def sentence_spans(text: str, language: str | None) -> Iterator[Span]:
    """Where each sentence stands, without the spaces around it."""
    end = 0
    for paragraph in text.split(PARAGRAPH_BREAK):
        for piece in sentencex.segment(language or "en", paragraph):
            if piece := piece.strip():
                end = text.index(piece, end) + len(piece)
                yield end - len(piece), end


def _sentence(
    tidied: Tidied, span: Span, language: str | None, where: str, document: str | None
) -> Sentence:
    parts = () if tidied.text is tidied.given else (tidied.part(*span),)
    text = parts[0].text if parts else tidied.text[span[0] : span[1]]
    check_length(text, where)
    tokens = split_words(text, language)
    return Sentence(text, tokens, document=document, language=language, tidied=parts)


def _paragraphs(lines: Iterable[tuple[int, str]], *, wrapped: bool) -> Iterator[tuple[int, str]]:
    """Each with its first line's number. A line break remains only where it may split a word."""
    first, parts, after_blank = 0, list[str](), False
    for number, line in lines:
        if not (line := line.strip()):
            after_blank = True
            continue
        is_broken = parts and _BROKEN_WORD.fullmatch(parts[-1][-2:])
        # A word may be broken at the foot of a page, and scans often have a blank line after each.
        if is_broken and after_blank and _PAGE_NUMBER.fullmatch(line):
            continue
        word_goes_on = is_broken and line[0].islower()
        # A book with no blank lines is cut at some sentence's end, to keep it streaming.
        is_long = len(parts) > _PARAGRAPH_LINES and _SENTENCE_END.search(parts[-1])
        is_new = after_blank or not wrapped or is_long or TEXT_ID.match(line)
        if parts and is_new and not word_goes_on:
            yield first, "".join(parts)
            parts = []
        if parts:
            parts.append(("\n" if is_broken else gap(parts[-1], line)) + line)
        else:
            first, parts = number, [line]
        after_blank = False
    if parts:
        yield first, "".join(parts)


def _is_wrapped(lines: list[str]) -> bool:
    """Whether lines break in mid-sentence, as in e-mail and Project Gutenberg's books.

    Such a line is full, the next goes on in lower case, and the sentence soon ends. Posts and
    transcripts often have lower-case lines with no full stop, but not the other two signs.
    """
    breaks = [(at, *pair) for at, pair in enumerate(pairwise(lines)) if all(pair)]
    if not breaks:
        return False
    width = sorted(len(line) for _, line, _ in breaks)[len(breaks) * 9 // 10]
    has_capitals = any(line[:1].isupper() for line in lines)
    has_end = [bool(_ANY_SENTENCE_END.search(line)) for line in lines]
    running_on = sum(
        not _SENTENCE_END.search(line[-10:])
        and (after[0].islower() or not has_capitals)
        and len(line) + len(after[:15].split()[0]) >= 0.75 * width
        and any(has_end[at + 1 : at + _LONGEST_SENTENCE_LINES])
        for at, line, after in breaks
    )
    return width <= _WIDEST_WRAP and running_on >= len(breaks) / 3


_START = re.compile(
    r"^[ \t]*\*+ ?(START OF .*PROJECT GUTENBERG|END\W+THE SMALL PRINT)",
    re.IGNORECASE | re.MULTILINE,
)
_END = re.compile(r"[\s*]*(END OF|End of) (?i:(the |this )?(copyrighted )?Project Gutenberg)")
_CREDITS = re.compile(
    r"\s*(produced by|transcribed (from|by)|scanned (and|by)|(this )?e-?(text|book) (was )?"
    r"(prepared|produced|created)|note: project gutenberg|\[?transcriber['’]s note)",
    re.IGNORECASE,
)


def book_lines(lines: Iterable[tuple[int, str]], head: str) -> Iterator[tuple[int, str]]:
    """The numbered lines that are the book's own. Any other text keeps all of them.

    `head` is the start of the text. Books that were joined into one file are each trimmed.
    """
    lines, in_book = iter(lines), not _START.search(head)
    for number, line in lines:
        if in_book and not (line.startswith(("E", "*", " ")) and _END.match(line)):
            yield number, line
            continue
        in_book = bool(_START.match(line))
        if in_book:
            yield number, ""
            # A long title takes the marker over into the next line.
            yield from _after_credits(lines, skipping=not line.rstrip().endswith("*"))


def blank_around_book(text: str) -> str:
    """The text with spaces in place of all that is not the book, so that its offsets hold."""
    if not _START.search(text):
        return text
    lines = text.split("\n")
    book = dict(book_lines(enumerate(lines), text))
    return "\n".join(book.get(number, "").ljust(len(line)) for number, line in enumerate(lines))


def _after_credits(
    lines: Iterator[tuple[int, str]], *, skipping: bool
) -> Iterator[tuple[int, str]]:
    """Reads up to the book's first line, and yields it."""
    for number, line in lines:
        if line.strip() and not (skipping or _CREDITS.match(line)):
            yield number, line
            return
        skipping = bool(line.strip()) and not line.rstrip().endswith("***")
