"""Plain text: running prose, or one sentence on each line."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import pairwise

import sentencex

from sensebase.ingest.readers.files import InputFile
from sensebase.ingest.readers.lines import read_head, read_lines
from sensebase.ingest.readers.words import check_length, gap, split_words
from sensebase.ingest.records import ReadOptions, Sentence

_SENTENCE_END = re.compile(r"""[.!?…。！？؟۔।։።][\s"'”’»«“)\]」』]*$""")
_BROKEN_AT_HYPHEN = re.compile(r"\w-")
_WIDEST_WRAP = 132
_PARAGRAPH_LINES = 1000


def read_text(file: InputFile, options: ReadOptions) -> Iterator[Sentence]:
    """A blank line always ends a sentence. So does a line's end, unless the file is wrapped."""
    head = read_head(file, options.encoding).splitlines()
    for number, paragraph in _paragraphs(file, options.encoding, wrapped=_is_wrapped(head)):
        for piece in sentencex.segment(options.language or "en", paragraph):
            yield from _sentence(piece, file.at(number), options, document=file.name)


def read_sentence_lines(file: InputFile, options: ReadOptions) -> Iterator[Sentence]:
    """Each line is one sentence. In parallel text its number is its id, so blank lines count."""
    for number, line in read_lines(file, options.encoding):
        if options.parallel:
            yield from _sentence(line, file.at(number), options, parallel_id=str(number))
        else:
            yield from _sentence(line, file.at(number), options, document=file.name)


def _sentence(
    text: str,
    where: str,
    options: ReadOptions,
    *,
    document: str | None = None,
    parallel_id: str | None = None,
) -> Iterator[Sentence]:
    text = text.strip()
    check_length(text, where)
    if tokens := split_words(text, options.language):
        yield Sentence(
            text, tokens, document=document, language=options.language, parallel_id=parallel_id
        )


def _paragraphs(
    file: InputFile, encoding: str | None, *, wrapped: bool
) -> Iterator[tuple[int, str]]:
    first, lines = 0, list[str]()
    for number, raw in read_lines(file, encoding):
        if line := raw.strip():
            first = first if lines else number
            is_joined = not lines or _BROKEN_AT_HYPHEN.fullmatch(lines[-1][-2:])
            lines.append(line if is_joined else gap(lines[-1], line) + line)
        # A book with no blank lines is cut at some sentence's end, to keep it streaming.
        is_long = len(lines) > _PARAGRAPH_LINES and _SENTENCE_END.search(line)
        if lines and (not line or not wrapped or is_long):
            yield first, "".join(lines)
            lines = []
    if lines:
        yield first, "".join(lines)


def _is_wrapped(lines: list[str]) -> bool:
    """Whether lines break in mid-sentence, as in e-mail and Project Gutenberg's books."""
    lines = [line.strip() for line in lines]
    breaks = [(line, after) for line, after in pairwise(lines) if line and after]
    if not breaks or not any(_SENTENCE_END.search(line[-10:]) for line in lines):
        return False
    width = sorted(len(line) for line, _ in breaks)[len(breaks) * 9 // 10]
    has_capitals = any(line[:1].isupper() for line in lines)
    running_on = sum(
        not _SENTENCE_END.search(line[-10:])
        and (after[0].islower() if has_capitals else len(line) >= 0.8 * width)
        for line, after in breaks
    )
    return width <= _WIDEST_WRAP and running_on >= len(breaks) / 3
