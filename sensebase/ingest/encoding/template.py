"""Where a tokenizer puts its special tokens and segment ids around one text or a pair."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class Filled:
    """A model's input, and the positions in it of the text's sub-words and the special tokens.

    `segment_ids` is empty when the model is to be given none.
    """

    ids: tuple[int, ...]
    segment_ids: tuple[int, ...]
    text_positions: list[int]
    special_positions: list[int]


@dataclass(frozen=True, slots=True)
class Template:
    """The slots of an input in order: a special token's id, or None where a text goes."""

    slots: tuple[int | None, ...]
    segment_ids: tuple[int, ...] | None

    @classmethod
    def of(cls, tokenizer: Any, *, pair: bool, segmented: bool) -> Template:
        """Read the template off an example, which works for every kind of tokenizer."""
        texts = ["a", "b"] if pair else ["a"]
        lengths = [len(tokenizer(text, add_special_tokens=False)["input_ids"]) for text in texts]
        example = tokenizer(*texts, return_special_tokens_mask=True, return_token_type_ids=True)
        slots, starts, position = [], [], 0
        while position < len(example["input_ids"]):
            special = example["special_tokens_mask"][position]
            slots.append(example["input_ids"][position] if special else None)
            starts.append(position)
            position += 1 if special else lengths.pop(0)
        if lengths:
            raise ValueError("it does not show where its special tokens go")
        if not segmented:
            return cls(tuple(slots), None)
        return cls(tuple(slots), tuple(example["token_type_ids"][start] for start in starts))

    @property
    def specials(self) -> list[int]:
        return [slot for slot in self.slots if slot is not None]

    def fill(self, segments: Sequence[Sequence[int]]) -> Filled:
        ids: list[int] = []
        segment_ids: list[int] = []
        text_positions: list[int] = []
        special_positions: list[int] = []
        remaining = iter(segments)
        for number, slot in enumerate(self.slots):
            part = next(remaining) if slot is None else [slot]
            positions = text_positions if slot is None else special_positions
            positions += range(len(ids), len(ids) + len(part))
            ids += part
            if self.segment_ids:
                segment_ids += [self.segment_ids[number]] * len(part)
        return Filled(tuple(ids), tuple(segment_ids), text_positions, special_positions)

    def sentence_token(self, cls_id: int | None, *, causal: bool) -> int | None:
        """Which of the special tokens stands for the sentence, if one does.

        An opening token does, whatever its name (XLM calls its separator `cls`), unless the
        model reads left to right and so shows it nothing. XLNet keeps its own last.
        """
        if self.slots[0] is not None and not causal:
            opening = self.slots[: self.slots.index(None)]
            return opening.index(cls_id) if cls_id in opening else 0
        if cls_id is not None and self.slots[-1] == cls_id:
            return len(self.specials) - 1
        return None
