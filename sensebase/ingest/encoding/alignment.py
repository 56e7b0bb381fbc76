"""Finds each word's sub-words by their character offsets."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from sensebase.errors import InputError
from sensebase.ingest.encoding.offsets import ComposedText, Offsets
from sensebase.ingest.encoding.tokenizer import Subwords, Tokenizer
from sensebase.schema.passages import Passage


class Joined(NamedTuple):
    """A passage as one text: the sentences before, its own one or two, and those after."""

    text: str
    body: Offsets  # The part that is not context.
    words: list[Offsets]
    pair_start: int | None  # Where a second text begins.


class Aligned(NamedTuple):
    """As `Joined`, but counted in sub-words. A word that has none gets an empty range."""

    ids: list[int]
    body: range
    words: list[range]
    pair_start: int | None


def join(passage: Passage) -> Joined:
    """By spaces. Context is tokenized with the sentence, since a space changes the sub-words."""
    texts = [passage.text] if passage.text_pair is None else [passage.text, passage.text_pair]
    first = sum(len(sentence) + 1 for sentence in passage.before)
    starts, words = (first, first + len(passage.text) + 1), []
    for start, end, segment in passage.spans:
        if not (0 <= segment < len(texts) and 0 <= start <= end <= len(texts[segment])):
            raise InputError(f"{start}:{end} lies outside the sentence {excerpt(passage.text)}.")
        words.append((starts[segment] + start, starts[segment] + end))
    whole = " ".join([*passage.before, *texts, *passage.after])
    body = first, first + len(" ".join(texts))
    return Joined(whole, body, words, starts[1] if len(texts) == 2 else None)


def excerpt(text: str) -> str:
    """Enough of a sentence to find it by."""
    return repr(text if len(text) <= 80 else text[:77] + "...")


def align(passages: Sequence[Passage], tokenizer: Tokenizer) -> list[Aligned]:
    joined = [_composed(join(passage)) for passage in passages]
    # The two texts of a pair are tokenized apart.
    firsts = tokenizer.split([text[: cut - 1] if cut else text for text, _, _, cut in joined])
    seconds = iter(tokenizer.split([text[cut:] for text, _, _, cut in joined if cut]))
    return [
        _align(passage, first, next(seconds) if passage.pair_start else ([], []), tokenizer)
        for passage, first in zip(joined, firsts, strict=True)
    ]


def _composed(joined: Joined) -> Joined:
    composed, cut = ComposedText(joined.text), joined.pair_start
    words = [composed.span(*word) for word in joined.words]
    pair_start = cut and composed.span(cut - 1, cut - 1)[0] + 1
    return Joined(composed.text, composed.span(*joined.body), words, pair_start)


def _align(joined: Joined, first: Subwords, second: Subwords, tokenizer: Tokenizer) -> Aligned:
    text, (body_start, body_end), shift = joined.text, joined.body, joined.pair_start or 0
    (first_ids, first_offsets), (second_ids, second_offsets) = first, second
    offsets = first_offsets + [(start + shift, end + shift) for start, end in second_offsets]
    before = sum(start < body_start and end <= body_start for start, end in offsets)
    after = sum(start >= body_end for start, _ in offsets) if body_end < len(text) else 0

    # A sub-word that is only white space never begins or ends a word.
    visible = [number for number, (start, end) in enumerate(offsets) if start < end]
    # Normalisers can reorder marks, so the bounds are made monotonic for the search.
    starts = list(accumulate((offsets[number][0] for number in reversed(visible)), min))[::-1]
    ends = list(accumulate((offsets[number][1] for number in visible), max))
    words = []
    for start, end in joined.words:
        word = text[start:end]
        overlapping = visible[bisect_right(ends, start) : bisect_left(starts, end)]
        # A deleted character can lie inside a neighbour's offsets, and must not get its vector.
        if not overlapping or not word.strip() or (not word.isalnum() and tokenizer.deletes(word)):
            words.append(range(0))
        else:
            words.append(range(overlapping[0], overlapping[-1] + 1))
    body = range(before, max(before, len(offsets) - after))
    return Aligned(first_ids + second_ids, body, words, len(first_ids) if shift else None)
