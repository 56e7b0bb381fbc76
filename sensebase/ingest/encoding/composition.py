"""Unicode composition (NFC) that keeps track of where each character went."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator, Sequence

_SURROGATE = re.compile("[\ud800-\udfff]")


class ComposedText:
    """`text` is the NFC form of the original, so "e" + accent and "é" look alike to a model."""

    def __init__(self, original: str) -> None:
        original = _SURROGATE.sub("\ufffd", original)  # Tokenizers cannot take half a character.
        self.text = _compose(original)
        self._starts: Sequence[int] = range(len(original) + 1)
        self._ends: Sequence[int] = self._starts
        if self.text != original:
            self._starts, self._ends = _boundaries(original)

    def span(self, start: int, end: int) -> tuple[int, int]:
        """Where a span of the original lies in `text`. Part of a character grows to all of it."""
        moved = self._starts[start]
        return moved, self._ends[end] if end > start else moved


def _compose(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _boundaries(original: str) -> tuple[list[int], list[int]]:
    """For each offset of the original, its composed offset as a span's start and as its end."""
    starts: list[int] = []
    ends, offset = [0], 0
    for cluster in _clusters(original):
        composed = _compose(cluster)
        if composed == cluster:
            starts += range(offset, offset + len(cluster))
            ends += range(offset + 1, offset + len(cluster) + 1)
        else:
            starts += [offset] * len(cluster)
            ends += [offset + len(composed)] * len(cluster)
        offset += len(composed)
    return [*starts, offset], ends


def _clusters(text: str) -> Iterator[str]:
    """The shortest runs of characters that compose independently of each other."""
    start = 0
    for index, character in enumerate(text):
        if index == 0 or unicodedata.combining(unicodedata.normalize("NFD", character)[0]):
            continue
        cluster = text[start:index]
        if _compose(cluster + character) == _compose(cluster) + _compose(character):
            yield cluster
            start = index
    yield text[start:]
