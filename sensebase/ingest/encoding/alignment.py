"""From words to positions in the model's inputs.

`align` finds each word's sub-words by their character offsets, `cover` cuts a long passage into
windows that fit the model, and `InputPlan` writes every wanted vector as a weighted sum over
positions of those inputs.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from sensebase.errors import InputError
from sensebase.ingest.encoding.checkpoint import EncoderOptions
from sensebase.ingest.encoding.marks import Marker
from sensebase.ingest.encoding.offsets import ComposedText
from sensebase.ingest.encoding.sentence_head import SentenceHead
from sensebase.ingest.encoding.tokenizer import (
    FilledTemplate,
    InputIds,
    Subword,
    Template,
    Tokenizer,
)
from sensebase.schema.arrays import Matrix
from sensebase.schema.passages import Encoded, Passage, Span


@dataclass(frozen=True, slots=True)
class Aligned:
    """A passage as one run of sub-words: sentences before, text, second text, sentences after.

    Attributes:
        ids: the sub-words, without special tokens.
        pair_start: where the second segment begins in `ids`; None for a single sentence.
        body: the part of `ids` that is not context.
        words: for each span, its part of `ids`; empty for a word with no sub-word.
    """

    ids: list[int]
    pair_start: int | None
    body: range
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

    def __init__(self, text: str, before: Sequence[str], after: Sequence[str]) -> None:
        self.original = text
        self._composed = ComposedText(text)
        opening = "".join(ComposedText(other).text + " " for other in before)
        closing = "".join(" " + ComposedText(other).text for other in after)
        self.text = opening + self._composed.text + closing
        self.start, self.end = len(opening), len(self.text) - len(closing)

    def span(self, start: int, end: int) -> tuple[int, int]:
        start, end = self._composed.span(start, end)
        return self.start + start, self.start + end

    def body(self, subwords: Sequence[Subword]) -> range:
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
    body = range(
        segments[0].body(subwords[0]).start,
        firsts[-1] + segments[-1].body(subwords[-1]).stop,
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
    return Aligned(ids, firsts[1] if len(segments) == 2 else None, body, words)


class Window(NamedTuple):
    """The sub-words that the model sees, and those among them whose vectors are kept."""

    seen: range
    kept: range


def cover(total: int, body: range, *, capacity: int, causal: bool) -> list[Window]:
    """Windows of at most `capacity` sub-words, whose `kept` parts hold each of `body` once.

    A passage that fits gets one window, with as much of its context as there is room for, shared
    evenly between the sides. A longer one loses its context and gets full windows that overlap by
    half, and a sub-word is kept where it is nearest the middle. A model that reads left to right
    gets context on the left only, and a sub-word is kept where it has the most before it.
    """
    room = capacity - len(body)
    if room >= 0:
        available = 0 if causal else total - body.stop
        before = min(body.start, max(room // 2, room - available))
        after = min(available, room - before)
        return [Window(range(body.start - before, body.stop + after), body)]

    last = body.stop - capacity
    starts = [*range(body.start, last, capacity // 2), last]
    windows, kept_from = [], body.start
    for start, following in zip(starts, [*starts[1:], None], strict=True):
        stop = start + capacity
        kept_to = stop if causal or following is None else (following + stop) // 2
        windows.append(Window(range(start, stop), range(kept_from, kept_to)))
        kept_from = kept_to
    return windows


@dataclass(slots=True)
class ModelInput(InputIds):
    """An input, of which the state at `positions[i]` times `weights[i]` adds to `rows[i]`."""

    passages: list[int] = field(default_factory=list)
    rows: list[int] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    weights: list[float] = field(default_factory=list)

    def add(self, row: int, positions: list[int], weight: float) -> None:
        self.rows += [row] * len(positions)
        self.positions += positions
        self.weights += [weight] * len(positions)


class InputPlan:
    """The inputs that some passages need. A repeated input is run once, an unread one never."""

    def __init__(
        self,
        tokenizer: Tokenizer,
        options: EncoderOptions,
        head: SentenceHead | None,
        *,
        limit: int,
        causal: bool,
    ) -> None:
        self._tokenizer, self._options, self._head = tokenizer, options, head
        self._limit, self._causal = limit, causal
        slices = {"mean": slice(None), "first": slice(1), "last": slice(-1, None)}
        self._chosen = slices[options.subwords]
        self._inputs: dict[tuple[tuple[int, ...], tuple[int, ...]], ModelInput] = {}
        self._head_limit = min(limit, (head and head.limit) or limit)
        if options.mark:
            # A word's sentence vector is the head's, if there is one, and so is its input.
            self._marked_head = head if options.word_vector == "sentence" else None
            self._marked_template = tokenizer.single
            if options.bos and not self._marked_head:
                self._marked_template = tokenizer.single.opened_by(tokenizer.blank_id)
            room = self._head_limit - len(self._marked_template.specials)
            capacity = min(room, options.crop or room)
            self._marker = Marker(options.mark, tokenizer, self._marked_head, capacity)

    @property
    def inputs(self) -> list[ModelInput]:
        return [model_input for model_input in self._inputs.values() if model_input.rows]

    def add(
        self,
        number: int,
        text: Passage,
        passage: Aligned,
        first_row: int,
        pool_rows: dict[str, int],
    ) -> None:
        """Plan a passage: its words go to the rows from `first_row`, its pools to `pool_rows`."""
        if self._head and self._head.pool in pool_rows:
            self._add_head_sentence(number, pool_rows.pop(self._head.pool), text, self._head)
        template = self._tokenizer.single if passage.pair_start is None else self._tokenizer.pair
        if not passage.body and not template.specials:
            # With nothing to read, a placeholder stands for the sentence: zeros have no cosine.
            passage = Aligned([self._tokenizer.blank_id], None, range(1), passage.words)
            template = self._tokenizer.single
        if self._options.bos:
            template = template.opened_by(self._tokenizer.blank_id)
        capacity, crop = self._limit - len(template.specials), self._options.crop
        words = {row: word for row, word in enumerate(passage.words, first_row) if word}
        if self._options.mark:
            for row in words:
                self._add_marked_word(number, row, text, text.spans[row - first_row])
            words = {}
        elif crop and len(passage.ids) > crop:
            # Each word gets an input of its own, so that its vector does not depend on which
            # other words were asked for.
            for row, word in words.items():
                room = min(capacity, max(crop, len(word)))
                windows = cover(len(passage.ids), word, capacity=room, causal=self._causal)
                self._read(number, passage, template, windows, {row: word}, {})
            words = {}
        windows = cover(len(passage.ids), passage.body, capacity=capacity, causal=self._causal)
        self._read(number, passage, template, windows, words, pool_rows)

    def _add_marked_word(self, number: int, row: int, passage: Passage, span: Span) -> None:
        ids, word = self._marker.ids(passage, span)
        filled = self._marked_template.fill([ids])
        if self._marked_head:
            positions = self._pooled_by(self._marked_head, filled)
        elif self._options.word_vector == "sentence":
            positions = list(range(self._options.bos, len(filled.ids)))
        else:
            positions = filled.text_positions[word][self._chosen]
        self._add_mean(number, row, filled, positions)

    def _add_head_sentence(
        self, number: int, row: int, passage: Passage, head: SentenceHead
    ) -> None:
        """As sentence-transformers reads it: after the prompt, truncated, and with no context."""
        texts, template = [head.prompt + passage.text], self._tokenizer.single
        if passage.text_pair is not None:
            texts, template = [*texts, passage.text_pair], self._tokenizer.pair
        segments = self._tokenizer.ids([head.as_read(text) for text in texts])
        while sum(map(len, segments)) + len(template.specials) > self._head_limit:
            max(segments, key=len).pop()
        if not (template.specials or any(segments)):
            segments[0] = [self._tokenizer.blank_id]
        filled = template.fill(segments)
        self._add_mean(number, row, filled, self._pooled_by(head, filled))

    def _pooled_by(self, head: SentenceHead, filled: FilledTemplate) -> list[int]:
        first, last = 0, len(filled.ids) - 1
        if head.prompt and not head.pools_prompt:
            (prompt,) = self._tokenizer.ids([head.as_read(head.prompt)])
            first = min(last, filled.text_positions[0] + len(prompt))
        positions = list(range(first, last + 1))
        return {"mean": positions, "cls": [first], "lasttoken": [last]}[head.pooling]

    def _add_mean(
        self, number: int, row: int, filled: FilledTemplate, positions: list[int]
    ) -> None:
        model_input = self._input(filled)
        model_input.add(row, positions, 1 / len(positions))
        model_input.passages.append(number)

    def _input(self, filled: FilledTemplate) -> ModelInput:
        key = (filled.ids, filled.segment_ids)
        return self._inputs.setdefault(key, ModelInput(*key))

    def _read(
        self,
        number: int,
        passage: Aligned,
        template: Template,
        windows: list[Window],
        words: Mapping[int, range],
        pool_rows: Mapping[str, int],
    ) -> None:
        """Plan to read `words`, keyed by their rows, and the pools from these windows."""
        chosen = {row: word[self._chosen] for row, word in words.items()}
        for window in windows:
            filled = template.fill(_seen_segments(passage, window.seen))
            model_input = self._input(filled)
            planned = len(model_input.rows)
            for row, word in chosen.items():
                if word.start < window.kept.stop and word.stop > window.kept.start:
                    model_input.add(row, _positions(word, window, filled), 1 / len(word))
            if "mean" in pool_rows:
                row, specials = pool_rows["mean"], filled.special_positions
                if self._options.bos and passage.body:
                    specials = specials[1:]
                weight = 1 / (len(passage.body) + len(specials))
                model_input.add(row, _positions(passage.body, window, filled), weight)
                model_input.add(row, specials, weight / len(windows))
            if "cls" in pool_rows:
                row, token = pool_rows["cls"], self._summary_token(template, empty=not passage.body)
                if token is None:
                    model_input.add(row, _positions(passage.body[-1:], window, filled), 1)
                else:
                    model_input.add(row, [filled.special_positions[token]], 1 / len(windows))
            if len(model_input.rows) > planned:
                model_input.passages.append(number)

    def _summary_token(self, template: Template, *, empty: bool) -> int | None:
        """The special token that `cls` pooling reads; None for the passage's last sub-word."""
        token = template.sentence_token(self._tokenizer.cls_id, causal=self._causal)
        if token is None and (template.slots[-1] is not None or empty):
            return len(template.specials) - 1
        return token


def _seen_segments(passage: Aligned, seen: range) -> list[list[int]]:
    ids = passage.ids[seen.start : seen.stop]
    if passage.pair_start is None:
        return [ids]
    cut = max(0, passage.pair_start - seen.start)
    return [ids[:cut], ids[cut:]]


def _positions(subwords: range, window: Window, filled: FilledTemplate) -> list[int]:
    """Where in the input those of the sub-words lie that this window keeps."""
    start, stop = max(subwords.start, window.kept.start), min(subwords.stop, window.kept.stop)
    if start >= stop:
        return []
    return filled.text_positions[start - window.seen.start : stop - window.seen.start]


@dataclass(frozen=True)
class TokenizedPassages:
    """Passages ready to run. The model adds into `vectors`, which the arrays of `encoded` view."""

    passages: Sequence[Passage]
    inputs: list[ModelInput]
    vectors: dict[int, Matrix]
    encoded: Encoded


def plan_passages(
    passages: Sequence[Passage],
    tokenizer: Tokenizer,
    options: EncoderOptions,
    *,
    layers: Sequence[int],
    pools: Sequence[str] = (),
    dimension: int,
    limit: int,
    causal: bool,
    head: SentenceHead | None = None,
) -> TokenizedPassages:
    aligned = align(passages, tokenizer)
    # Each layer's matrix holds the words, then the passages under each pooling in turn.
    first_rows = list(accumulate((len(passage.spans) for passage in passages), initial=0))
    n_words, n_passages = first_rows[-1], len(passages)
    pool_starts = {pool: n_words + i * n_passages for i, pool in enumerate(pools)}
    shape = (n_words + len(pools) * n_passages, dimension)
    vectors = {layer: np.zeros(shape, np.float32) for layer in layers}

    plan = InputPlan(tokenizer, options, head, limit=limit, causal=causal)
    for number, passage in enumerate(aligned):
        pool_rows = {pool: start + number for pool, start in pool_starts.items()}
        plan.add(number, passages[number], passage, first_rows[number], pool_rows)

    unknown_id = tokenizer.unknown_id
    words = [_ids(passage, word) for passage in aligned for word in passage.words]
    encoded = Encoded(
        words={layer: matrix[:n_words] for layer, matrix in vectors.items()},
        found=np.array([bool(ids) for ids in words], dtype=np.bool_),
        unknown=np.array([set(ids) == {unknown_id} for ids in words], dtype=np.bool_),
        sentences={
            (layer, pool): matrix[start : start + n_passages]
            for layer, matrix in vectors.items()
            for pool, start in pool_starts.items()
        },
        subwords=sum(len(passage.body) for passage in aligned),
        unknown_subwords=sum(
            id_ == unknown_id for passage in aligned for id_ in _ids(passage, passage.body)
        ),
    )
    return TokenizedPassages(passages, plan.inputs, vectors, encoded)


def _ids(passage: Aligned, part: range) -> list[int]:
    return passage.ids[part.start : part.stop]
