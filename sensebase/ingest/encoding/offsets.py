"""Character offsets: through Unicode composition, and for tokenizers that give none."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import lru_cache, partial
from typing import Any

Offsets = tuple[int, int]

_SURROGATE = re.compile("[\ud800-\udfff]")
_WORD = re.compile(r"\s*\S+|\s+")
_JOINERS = r"</w>$|(?<=.)@@$|^##(?=.)"
_compose = partial(unicodedata.normalize, "NFC")


class ComposedText:
    """`text` is the NFC form of the original, so "e" + accent and "é" look alike to a model.

    A long s becomes an s, since to BERT every word with one is the same unknown word.
    """

    def __init__(self, original: str) -> None:
        original = original.replace("ſ", "s")
        original = _SURROGATE.sub("\ufffd", original)  # Tokenizers cannot take half a character.
        self.text = _compose(original)
        # For each offset of the original, where a span that starts or ends there does so now.
        self._starts, self._ends = list(range(len(original) + 1)), list(range(len(original) + 1))
        start = moved = 0
        for cluster in _clusters(original) if self.text != original else ():
            composed, size = _compose(cluster), len(cluster)
            for n in range(size):
                before, after = (n, n + 1) if composed == cluster else (0, len(composed))
                self._starts[start + n], self._ends[start + n + 1] = moved + before, moved + after
            start, moved = start + size, moved + len(composed)
        self._starts[-1] = len(self.text)

    def span(self, start: int, end: int) -> Offsets:
        """Where a span of the original lies in `text`. Part of a character grows to all of it."""
        return self._starts[start], self._ends[end] if end > start else self._starts[start]


def _clusters(text: str) -> Iterator[str]:
    """The shortest runs of characters that compose independently of each other."""
    cluster = text[0]
    for character in text[1:]:
        is_mark = unicodedata.combining(unicodedata.normalize("NFD", character)[0])
        if not is_mark and _compose(cluster + character) == _compose(cluster) + _compose(character):
            yield cluster
            cluster = ""
        cluster += character
    yield cluster


class OffsetFinder:
    """Finds where pieces came from by comparing their spelling with that of each character alone.

    The tokenizer thus tells us itself how it lowers case, strips accents or splits into bytes.
    The comparison goes word by word, so a doubtful match never spreads past white space.
    """

    def __init__(self, tokenizer: Any) -> None:
        self._ids = tokenizer.convert_tokens_to_ids
        self._tokenize_text = partial(tokenizer.tokenize, split_special_tokens=True)
        self._tokenize = lru_cache(maxsize=2**16)(self._tokenize_text)
        marks_spaces = "▁" in "".join(self._tokenize("a b"))
        self._marks = re.compile(_JOINERS + ("|▁" if marks_spaces else ""))

    def split(self, text: str) -> tuple[list[int], list[Offsets]]:
        """The ids of the text's pieces, and the half-open offsets of each."""
        pieces: list[str] = []
        sources: list[Offsets] = []
        for word in _WORD.finditer(text):
            pieces += self._tokenize(word[0])
            sources += [(word.start() + a, word.start() + b) for a, b in self._sources(word[0])]
        # A word's neighbours can change how it is cut, as Moses does with apostrophes.
        together = self._tokenize_text(text)
        if self._spell(together) == self._spell(pieces):
            pieces = together

        offsets, cursor, end = [], 0, 0
        for piece in pieces:
            length = len(self._spell([piece]))
            letters = sources[cursor : cursor + length] or [(end, end)]
            cursor, end = cursor + length, max(b for _, b in letters)
            offsets.append((min(a for a, _ in letters), end))
        return self._ids(pieces), offsets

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
