"""Turns passages into a model's inputs, and each wanted vector into a weighted sum over them."""

from collections.abc import Sequence
from itertools import count, pairwise, starmap

import numpy as np

from sensebase.ingest.encoding.alignment import Aligned, align
from sensebase.ingest.encoding.encoder import EncoderOptions
from sensebase.ingest.encoding.sentence_head import SentenceHead
from sensebase.ingest.encoding.tokenizer import ModelInput, Template, Tokenizer
from sensebase.schema.arrays import Ids, Matrix
from sensebase.schema.passages import Encoded, Passage, Span

# A position in an input.
Place = tuple[ModelInput, int]
# The sub-words that the model sees, and those among them whose vectors are kept.
Window = tuple[range, range]

_CHOSEN_SUBWORDS = {"mean": slice(None), "first": slice(1), "last": slice(-1, None)}


def cover(total: int, body: range, *, capacity: int, causal: bool) -> list[Window]:
    """Windows of at most `capacity` sub-words, whose kept parts hold each of `body` once.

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
        return [(range(body.start - before, body.stop + after), body)]

    last = body.stop - capacity
    starts = [*range(body.start, last, capacity // 2), last]
    cuts = [a + capacity if causal else (a + capacity + b) // 2 for a, b in pairwise(starts)]
    kept = starmap(range, pairwise([body.start, *cuts, body.stop]))
    return list(zip((range(start, start + capacity) for start in starts), kept, strict=True))


class Plan:
    """The inputs that some passages need. A repeated input is run once, an unread one never.

    The wanted vectors are numbered in rows: all the words, then the passages under each pooling.
    """

    def __init__(
        self,
        passages: Sequence[Passage],
        pools: Sequence[str],
        tokenizer: Tokenizer,
        options: EncoderOptions,
        limit: int,
        causal: bool = False,
        head: SentenceHead | None = None,
    ) -> None:
        self._tokenizer, self._options, self._head = tokenizer, options, head
        self._pools, self._limit, self._causal = pools, limit, causal
        self._head_limit = min(limit, (head and head.limit) or limit)
        self._chosen = _CHOSEN_SUBWORDS[options.subwords]
        self._inputs: dict[object, ModelInput] = {}
        self._aligned = align(passages, tokenizer)

        word_passages = [passage for passage in passages for _ in passage.spans]
        self.row_passages = word_passages + list(passages) * len(pools)
        first_row = 0
        for number, (passage, aligned) in enumerate(zip(passages, self._aligned, strict=True)):
            pool_rows = range(len(word_passages) + number, len(self.row_passages), len(passages))
            self._add(passage, aligned, first_row, pool_rows)
            first_row += len(passage.spans)
        self.inputs = [model_input for model_input in self._inputs.values() if model_input.reads]

    def encoded(self, layers: Sequence[int], vectors: Matrix) -> Encoded:
        """`vectors` is (layers, rows, dimension): the sums of what the inputs read."""
        words = [a.ids[word.start : word.stop] for a in self._aligned for word in a.words]
        subwords = [id_ for a in self._aligned for id_ in a.ids[a.body.start : a.body.stop]]
        passages, unknown_id = len(self._aligned), self._tokenizer.unknown_id
        return Encoded(
            words=dict(zip(layers, vectors[:, : len(words)], strict=True)),
            found=np.array([bool(ids) for ids in words], np.bool_),
            unknown=np.array([set(ids) == {unknown_id} for ids in words], np.bool_),
            sentences={
                (layer, pool): matrix[len(words) + number * passages :][:passages]
                for layer, matrix in zip(layers, vectors, strict=True)
                for number, pool in enumerate(self._pools)
            },
            subwords=len(subwords),
            unknown_subwords=sum(id_ == unknown_id for id_ in subwords),
        )

    def _add(self, passage: Passage, aligned: Aligned, first_row: int, pool_rows: range) -> None:
        tokenizer, options, head = self._tokenizer, self._options, self._head
        template = tokenizer.single if aligned.pair_start is None else tokenizer.pair
        if not aligned.body and not template.special_count:
            # With nothing to read, a placeholder stands for the sentence: zeros have no cosine.
            aligned = Aligned([tokenizer.blank_id], range(1), aligned.words, None)
            template = tokenizer.single
        template = template.opened_by(tokenizer.blank_id) if options.bos else template
        subwords, specials = self._lay_out(aligned, template, aligned.body, self._limit)

        for row, span, word in zip(count(first_row), passage.spans, aligned.words):
            if word and options.mark:
                _read(row, self._marked(passage, span))
            elif word:
                places = subwords
                if 0 < options.crop < len(aligned.ids):
                    # With an input of its own, it does not depend on which other words are wanted.
                    places, _ = self._lay_out(aligned, template, word, max(options.crop, len(word)))
                _read(row, [places[number] for number in word[self._chosen]])

        for pool, row in zip(self._pools, pool_rows, strict=True):
            if head and pool == head.pool:
                _read(row, self._as_head_reads(passage, head))
            elif pool == "mean":
                # Each special token counts once, however many windows repeat it.
                opening = 1 if options.bos and subwords else 0
                pooled = [window[opening:] for window in specials]
                weight = 1 / (len(subwords) + len(pooled[0]))
                _read(row, list(subwords.values()), weight)
                _read(row, [place for window in pooled for place in window], weight / len(pooled))
            else:
                token = template.sentence_token(tokenizer.cls_id, causal=self._causal)
                if token is None and template.slots[-1] is None and subwords:
                    _read(row, [subwords[aligned.body[-1]]])
                else:
                    _read(row, [window[-1 if token is None else token] for window in specials])

    def _lay_out(
        self, aligned: Aligned, template: Template, wanted: range, most: int
    ) -> tuple[dict[int, Place], list[list[Place]]]:
        """The place of each wanted sub-word, and those of each window's special tokens."""
        capacity = min(most, self._limit - template.special_count)
        subwords: dict[int, Place] = {}
        specials = []
        for seen, kept in cover(len(aligned.ids), wanted, capacity=capacity, causal=self._causal):
            ids = aligned.ids[seen.start : seen.stop]
            cut = max(0, (aligned.pair_start or 0) - seen.start)
            segments = [ids] if aligned.pair_start is None else [ids[:cut], ids[cut:]]
            model_input = self._input(template, segments)
            text = _text_places(model_input)
            subwords |= {number: text[number - seen.start] for number in kept}
            specials.append([(model_input, n) for n in model_input.special_positions])
        return subwords, specials

    def _marked(self, passage: Passage, span: Span) -> list[Place]:
        """A word between markers in an input of its own, as XL-LEXEME's published code has it.

        The text before it, each marker, the word and the text after it are tokenized apart. A text
        that is too long keeps at most half of the spare room on each side. A pair gives one text.
        """
        tokenizer, options = self._tokenizer, self._options
        head = self._head if options.word_vector == "sentence" else None
        template = tokenizer.single
        if options.bos and not head:
            template = template.opened_by(tokenizer.blank_id)
        text = (passage.text, passage.text_pair or "")[span.segment]
        parts = [
            head.prompt if head else "",
            " ".join([*passage.before, text[: span.start]]),
            text[span.start : span.end],
            " ".join([text[span.end :], *passage.after]),
        ]
        prompt, left, word, right = tokenizer.ids([head.as_read(p) if head else p for p in parts])
        # Unlike in a corpus's text, a special token that is spelt in a marker is meant.
        markers = tokenizer.loaded(options.mark.split("{}"), add_special_tokens=False)
        opening, closing = markers["input_ids"]
        capacity = min(self._head_limit - template.special_count, options.crop or self._limit)
        room = max(1, capacity - len(prompt + opening + closing))
        if len(left + word + right) > room:
            word = word[:room]
            side = (room - len(word)) // 2
            left, right = left[max(0, len(left) - side) :], right[:side]
        before = prompt + left + opening
        model_input = self._input(template, [before + word + closing + right])
        if head:
            return self._pooled_by(head, model_input)
        if options.word_vector == "sentence":
            return [(model_input, n) for n in range(options.bos, len(model_input.ids))]
        return _text_places(model_input)[len(before) : len(before + word)][self._chosen]

    def _as_head_reads(self, passage: Passage, head: SentenceHead) -> list[Place]:
        """As sentence-transformers does: after the prompt, truncated, and with no context."""
        texts, template = [head.prompt + passage.text], self._tokenizer.single
        if passage.text_pair is not None:
            texts, template = [*texts, passage.text_pair], self._tokenizer.pair
        segments = self._tokenizer.ids([head.as_read(text) for text in texts])
        while sum(map(len, segments)) + template.special_count > self._head_limit:
            max(segments, key=len).pop()
        if not (template.special_count or any(segments)):
            segments[0] = [self._tokenizer.blank_id]
        return self._pooled_by(head, self._input(template, segments))

    def _pooled_by(self, head: SentenceHead, model_input: ModelInput) -> list[Place]:
        first, last = 0, len(model_input.ids) - 1
        if head.prompt and not head.pools_prompt:
            (prompt,) = self._tokenizer.ids([head.as_read(head.prompt)])
            first = min(last, self._tokenizer.single.slots.index(None) + len(prompt))
        positions = {"mean": range(first, last + 1), "cls": [first], "lasttoken": [last]}
        return [(model_input, n) for n in positions[head.pooling]]

    def _input(self, template: Template, segments: Sequence[Sequence[int]]) -> ModelInput:
        filled = template.fill(*segments)
        key = (filled.ids, filled.segment_ids, *filled.special_positions)
        return self._inputs.setdefault(key, filled)


def reads_of(batch: Sequence[ModelInput]) -> tuple[Ids, Ids, Matrix]:
    """The rows, positions and weights of a batch's reads. Positions run on from input to input."""
    reads, start = [], 0
    for model_input in batch:
        reads += [(row, start + position, weight) for row, position, weight in model_input.reads]
        start += len(model_input.ids)
    rows, positions, weights = zip(*reads, strict=True)
    return np.array(rows), np.array(positions), np.array(weights, np.float32)


def _text_places(model_input: ModelInput) -> list[Place]:
    special = model_input.special_positions
    return [(model_input, n) for n in range(len(model_input.ids)) if n not in special]


def _read(row: int, places: Sequence[Place], weight: float | None = None) -> None:
    """Plan to add the states at these places to a row: by default, their mean."""
    for model_input, position in places:
        model_input.reads.append((row, position, weight or 1 / len(places)))
