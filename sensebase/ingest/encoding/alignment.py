"""Finds each word's sub-words, by the overlap of their character offsets."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from sensebase.errors import InputError
from sensebase.ingest.encoding.composition import ComposedText
from sensebase.ingest.encoding.tokenizer import Subword, Tokenizer
from sensebase.schema.passages import Passage


@dataclass(frozen=True, slots=True)
class Aligned:
    """A passage as one run of sub-words: sentences before, text, second text, sentences after.

    Attributes:
        ids: the sub-words, without special tokens.
        pair_start: where the second segment begins in `ids`; None for a single sentence.
        own: the part of `ids` that is not context.
        words: for each span, its part of `ids`; empty for a word with no sub-word.
    """

    ids: list[int]
    pair_start: int | None
    own: range
    words: list[range]


def align(passages: Sequence[Passage], tokenizer: Tokenizer) -> list[Aligned]:
    segments = [_segments(passage) for passage in passages]
    subwords = iter(tokenizer.split([segment.text for parts in segments for segment in parts]))
    return [
        _align(passage, parts, [next(subwords) for _ in parts], tokenizer)
        for passage, parts in zip(passages, segments, strict=True)
    ]


def excerpt(text: str) -> str:
    """Enough of a sentence to find it by."""
    return repr(text if len(text) <= 80 else text[:77] + "...")


class _Segment:
    """One text joined by spaces to its neighbours, since spaces change the sub-words."""

    def __init__(self, own: str, before: Sequence[str], after: Sequence[str]) -> None:
        self.original = own
        self._composed = ComposedText(own)
        opening = "".join(ComposedText(text).text + " " for text in before)
        closing = "".join(" " + ComposedText(text).text for text in after)
        self.text = opening + self._composed.text + closing
        self.start, self.end = len(opening), len(self.text) - len(closing)

    def span(self, start: int, end: int) -> tuple[int, int]:
        start, end = self._composed.span(start, end)
        return self.start + start, self.start + end

    def own_subwords(self, subwords: Sequence[Subword]) -> range:
        first = sum(
            subword.start < self.start and subword.end <= self.start for subword in subwords
        )
        following = 0
        if self.end < len(self.text):
            following = sum(subword.start >= self.end for subword in subwords)
        return range(first, max(first, len(subwords) - following))


class _Overlaps:
    """Looks sub-words up by offset. One that is only white space never begins or ends a word."""

    def __init__(self, subwords: Sequence[Subword], first_index: int) -> None:
        visible = [(i, s) for i, s in enumerate(subwords, first_index) if s.start < s.end]
        self._indices = [index for index, _ in visible]
        # Normalisers can reorder marks, so the bounds are made monotonic for the search.
        self._starts = list(accumulate((s.start for _, s in reversed(visible)), min))[::-1]
        self._ends = list(accumulate((s.end for _, s in visible), max))

    def within(self, start: int, end: int) -> range:
        first, stop = bisect_right(self._ends, start), bisect_left(self._starts, end)
        if first >= stop:
            return range(0)
        return range(self._indices[first], self._indices[stop - 1] + 1)


def _segments(passage: Passage) -> list[_Segment]:
    if passage.text_pair is None:
        return [_Segment(passage.text, passage.before, passage.after)]
    return [
        _Segment(passage.text, passage.before, ()),
        _Segment(passage.text_pair, (), passage.after),
    ]


def _align(
    passage: Passage, segments: list[_Segment], subwords: list[list[Subword]], tokenizer: Tokenizer
) -> Aligned:
    firsts = [0, len(subwords[0])][: len(segments)]
    overlaps = [_Overlaps(part, first) for part, first in zip(subwords, firsts, strict=True)]
    own = range(
        segments[0].own_subwords(subwords[0]).start,
        firsts[-1] + segments[-1].own_subwords(subwords[-1]).stop,
    )
    words = []
    for start, end, number in passage.spans:
        if not (
            0 <= number < len(segments) and 0 <= start <= end <= len(segments[number].original)
        ):
            raise InputError(
                f"The span {start}:{end} of segment {number} lies outside the sentence "
                f"{excerpt(passage.text)}. Offsets count code points from 0."
            )
        start, end = segments[number].span(start, end)
        word = segments[number].text[start:end]
        # A deleted character can lie inside a neighbour's offsets, and must not get its vector.
        deleted = not word.strip() or (not word.isalnum() and tokenizer.ignores(word))
        words.append(range(0) if deleted else overlaps[number].within(start, end))
    ids = [subword.id for part in subwords for subword in part]
    return Aligned(ids, firsts[1] if len(segments) == 2 else None, own, words)
