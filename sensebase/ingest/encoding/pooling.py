"""Writes every wanted vector as a weighted sum over positions of the model's inputs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from sensebase.ingest.encoding.alignment import Aligned
from sensebase.ingest.encoding.template import Filled, Template
from sensebase.ingest.encoding.tokenizer import Tokenizer
from sensebase.ingest.encoding.windows import Window, cover


@dataclass(slots=True)
class Reading:
    """One input to the model. The state at `positions[i]` times `weights[i]` adds to `rows[i]`."""

    ids: tuple[int, ...]
    segment_ids: tuple[int, ...]
    passages: list[int] = field(default_factory=list)
    rows: list[int] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    weights: list[float] = field(default_factory=list)

    def add(self, row: int, positions: list[int], weight: float) -> None:
        self.rows += [row] * len(positions)
        self.positions += positions
        self.weights += [weight] * len(positions)


class Plan:
    """The inputs that some passages need. A repeated input is run once, an unread one never."""

    def __init__(self, tokenizer: Tokenizer, *, limit: int, causal: bool, subwords: str) -> None:
        self._tokenizer = tokenizer
        self._limit = limit
        self._causal = causal
        self._chosen = {"mean": slice(None), "first": slice(1), "last": slice(-1, None)}[subwords]
        self._readings: dict[tuple[tuple[int, ...], tuple[int, ...]], Reading] = {}

    @property
    def readings(self) -> list[Reading]:
        return [reading for reading in self._readings.values() if reading.rows]

    def add(
        self, number: int, passage: Aligned, *, first_row: int, pool_rows: Mapping[str, int]
    ) -> None:
        """Plan a passage: its words go to the rows from `first_row`, its pools to `pool_rows`."""
        template = self._tokenizer.single if passage.pair_start is None else self._tokenizer.pair
        if not passage.own and not template.specials:
            # With nothing to read, a placeholder stands for the sentence: zeros have no cosine.
            passage = Aligned([self._tokenizer.blank_id], None, range(1), passage.words)
            template = self._tokenizer.single
        specials = len(template.specials)
        windows = cover(
            len(passage.ids), passage.own, capacity=self._limit - specials, causal=self._causal
        )
        words = [word[self._chosen] for word in passage.words]
        for window in windows:
            filled = template.fill(_segments(passage, window.seen))
            key = (filled.ids, filled.segment_ids)
            reading = self._readings.setdefault(key, Reading(*key))
            planned = len(reading.rows)
            for row, word in enumerate(words, first_row):
                if word and word.start < window.kept.stop and word.stop > window.kept.start:
                    reading.add(row, _positions(word, window, filled), 1 / len(word))
            if "mean" in pool_rows:
                weight = 1 / (len(passage.own) + specials)
                reading.add(pool_rows["mean"], _positions(passage.own, window, filled), weight)
                reading.add(pool_rows["mean"], filled.special_positions, weight / len(windows))
            if "cls" in pool_rows:
                token = self._summary_token(template, empty=not passage.own)
                if token is None:
                    reading.add(pool_rows["cls"], _positions(passage.own[-1:], window, filled), 1)
                else:
                    position = filled.special_positions[token]
                    reading.add(pool_rows["cls"], [position], 1 / len(windows))
            if len(reading.rows) > planned:
                reading.passages.append(number)

    def _summary_token(self, template: Template, *, empty: bool) -> int | None:
        """The special token that `cls` pooling reads; None for the passage's last sub-word."""
        token = template.sentence_token(self._tokenizer.cls_id, causal=self._causal)
        if token is None and (template.slots[-1] is not None or empty):
            return len(template.specials) - 1
        return token


def _segments(passage: Aligned, seen: range) -> list[list[int]]:
    ids = passage.ids[seen.start : seen.stop]
    if passage.pair_start is None:
        return [ids]
    cut = max(0, passage.pair_start - seen.start)
    return [ids[:cut], ids[cut:]]


def _positions(subwords: range, window: Window, filled: Filled) -> list[int]:
    """Where in the input those of the sub-words lie that this window keeps."""
    start, stop = max(subwords.start, window.kept.start), min(subwords.stop, window.kept.stop)
    if start >= stop:
        return []
    return filled.text_positions[start - window.seen.start : stop - window.seen.start]
