"""Character offsets for tokenizers that give none, such as XLM's and CTRL's."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from difflib import SequenceMatcher
from functools import lru_cache

Offsets = tuple[int, int]

_WORD = re.compile(r"\s*\S+|\s+")
_JOINERS = r"</w>$|(?<=.)@@$|^##(?=.)"


class OffsetFinder:
    """Finds where pieces came from by comparing their spelling with that of each character alone.

    The tokenizer thus tells us itself how it lowers case, strips accents or splits into bytes.
    The comparison goes word by word, so a doubtful match never spreads past white space.
    """

    def __init__(self, tokenize: Callable[[str], list[str]]) -> None:
        self._tokenize = lru_cache(maxsize=2**16)(tokenize)
        self._tokenize_text = tokenize
        marks_spaces = "▁" in "".join(tokenize("a b"))
        self._marks = re.compile(_JOINERS + ("|▁" if marks_spaces else ""))

    def split(self, text: str) -> tuple[list[str], list[Offsets]]:
        """The text's pieces, and the half-open offsets of each."""
        pieces: list[str] = []
        sources: list[Offsets] = []
        for word in _WORD.finditer(text):
            pieces += self._tokenize(word.group())
            sources += [
                (word.start() + a, word.start() + b) for a, b in self._sources(word.group())
            ]
        # A word's neighbours can change how it is cut, as Moses does with apostrophes.
        together = self._tokenize_text(text)
        if self._spell(together) == self._spell(pieces):
            pieces = together

        offsets, cursor, end = [], 0, 0
        for piece in pieces:
            length = len(self._spell([piece]))
            own = sources[cursor : cursor + length] or [(end, end)]
            cursor, end = cursor + length, max(b for _, b in own)
            offsets.append((min(a for a, _ in own), end))
        return pieces, offsets

    def _spell(self, pieces: Sequence[str]) -> str:
        return "".join(self._marks.sub("", piece) for piece in pieces)

    def _sources(self, word: str) -> list[Offsets]:
        """For each letter of the word's pieces, the characters of the word that it came from."""
        spellings = [self._spell(self._tokenize(character)) for character in word]
        origins = [index for index, spelling in enumerate(spellings) for _ in spelling]
        expected, actual = "".join(spellings), self._spell(self._tokenize(word))
        if actual == expected:
            return [(origin, origin + 1) for origin in origins]
        if not expected:
            return [(0, len(word))] * len(actual)
        return [(origins[a], origins[b - 1] + 1) for a, b in _match(expected, actual)]


def _match(expected: str, actual: str) -> list[Offsets]:
    """For each letter of `actual`, the non-empty stretch of `expected` that it stands for."""
    edits = SequenceMatcher(None, expected, actual, autojunk=False).get_opcodes()
    unmatched = [i for kind, a, b, _, _ in edits if kind != "equal" for i in range(a, b)]
    stretches: list[Offsets] = []
    for kind, start, end, first, last in edits:
        for step, letter in enumerate(actual[first:last]):
            if kind == "equal":
                at = start + step
            elif moved := [i for i in unmatched if expected[i] == letter]:
                at = moved[0]  # Moses swaps a quotation mark with the comma after it.
                unmatched.remove(at)
            elif kind == "replace":
                stretches.append((start, end))
                continue
            else:
                at = max(0, start - 1)
            stretches.append((at, at + 1))
    return stretches
