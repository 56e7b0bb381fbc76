"""What goes into a model and what comes out, for the parts that need fresh text embedded."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import numpy as np
import pyarrow as pa

from sensebase.errors import InputError
from sensebase.schema.arrays import Mask, Matrix


class Span(NamedTuple):
    """A word: half-open code point offsets into segment 0 (`text`) or 1 (`text_pair`)."""

    start: int
    end: int
    segment: int = 0


@dataclass(frozen=True, slots=True)
class Passage:
    """A sentence or pair, the words wanted from it, and the sentences around it, in order."""

    text: str
    spans: Sequence[Span] = ()
    text_pair: str | None = None
    before: Sequence[str] = ()
    after: Sequence[str] = ()


@dataclass(frozen=True, slots=True)
class Encoded:
    """The vectors of some passages. Layer 0 is the embedding output.

    Word rows follow the spans of all the passages, in order.

    Attributes:
        words: layer → float32 (spans, dimension). A row means nothing where `found` is false.
        found: (spans,), false for a word that the tokenizer gave no sub-word.
        unknown: (spans,), true for a word all of whose sub-words are the unknown token.
        sentences: (layer, pooling) → float32 (passages, dimension).
        subwords: how many sub-words the passages' own text has.
        unknown_subwords: how many of those are the unknown token.
    """

    words: dict[int, Matrix]
    found: Mask
    unknown: Mask
    sentences: dict[tuple[int, str], Matrix]
    subwords: int
    unknown_subwords: int

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Of several runs of passages, in order."""
        return cls(
            {key: np.concatenate([p.words[key] for p in parts]) for key in parts[0].words},
            np.concatenate([part.found for part in parts]),
            np.concatenate([part.unknown for part in parts]),
            {key: np.concatenate([p.sentences[key] for p in parts]) for key in parts[0].sentences},
            sum(part.subwords for part in parts),
            sum(part.unknown_subwords for part in parts),
        )


class Embedder(Protocol):
    """Embeds fresh text as the stored model of that name embedded the store's."""

    def __call__(
        self,
        model: str,
        passages: Sequence[Passage],
        layers: Sequence[int],
        pools: Sequence[str] = (),
    ) -> Encoded:
        """Layers are real numbers, never negative. `pools` asks for sentence vectors too."""
        ...


# Room for the longest sentence that can be stored, with escapes.
MAX_MARKED_CHARACTERS = 200_000
_MARK = re.compile(r"\\([\[\]])|\[([^\[\]]*)\]")


def parse_marked(marked: str) -> Passage:
    r"""Read "She sat on the [bank]." as a passage with one span. `\[` is a literal bracket."""
    if len(marked) > MAX_MARKED_CHARACTERS:
        raise InputError(
            f"The text has {len(marked):,} characters, and the limit is {MAX_MARKED_CHARACTERS:,}. "
            "Give the word's sentence or paragraph."
        )
    text, spans, cursor = "", [], 0
    for match in _MARK.finditer(marked):
        text += marked[cursor : match.start()]
        cursor = match.end()
        escaped, word = match.groups()
        if word and word.strip():
            spans.append(Span(len(text + word) - len(word.lstrip()), len(text + word.rstrip())))
        text += escaped or word
    text += marked[cursor:]
    if not spans:
        raise InputError(
            f"No word is marked in {marked!r}. Put it in square brackets: 'She sat on the [bank].'"
        )
    if len(spans) > 1:
        raise InputError(
            f"{len(spans)} words are marked in {marked!r}. Mark one, and write any other "
            "brackets as \\[ and \\]."
        )
    return Passage(text, spans)


# What a cut may have left of a word. Anything longer is in a script that has no spaces.
_STUMP = r"[^\s\[\]]{0,20}"


_CUT_END = re.compile(rf"^…{_STUMP}\s+|\s+{_STUMP}…$")


def whole_words(line: str) -> str:
    """A line from `kwic`, which cuts by characters, less the broken word at each cut."""
    return _CUT_END.sub(lambda cut: "… " if cut[0].startswith("…") else " …", line)


def in_whole_words(table: pa.Table, column: str) -> pa.Table:
    lines = [line and whole_words(line) for line in table[column].to_pylist()]
    return table.set_column(table.column_names.index(column), column, pa.array(lines, pa.string()))
