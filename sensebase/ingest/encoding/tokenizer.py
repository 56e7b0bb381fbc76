"""Splits text into sub-words that know their characters, and adds the special tokens."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple, Self

import tokenizers
from tokenizers.models import Unigram

from sensebase.ingest.encoding import files
from sensebase.ingest.encoding.checkpoint import Checkpoint
from sensebase.ingest.encoding.offsets import ComposedText, OffsetFinder, Offsets
from sensebase.ingest.encoding.quiet import failing_as, quiet_transformers
from sensebase.messages import option, warn

_SPACE_MARK = "▁"

# A text's sub-word ids, and their half-open offsets.
Subwords = tuple[list[int], list[Offsets]]


@dataclass(slots=True)
class ModelInput:
    """One sequence for a model, and what is read from its states."""

    ids: tuple[int, ...]
    segment_ids: tuple[int, ...] = ()  # Empty when the model is to be given none.
    special_positions: Sequence[int] = ()
    # For each (row, position, weight), the state there times the weight adds to a wanted vector.
    reads: list[tuple[int, int, float]] = field(default_factory=list)


class Template(NamedTuple):
    """The slots of an input in order: a special token's id, or None where a text goes."""

    slots: list[int | None]
    segment_ids: list[int]  # One for each slot, or none.

    @classmethod
    def of(cls, tokenizer: Any, texts: Sequence[str], *, segmented: bool) -> Self:
        """Read the template off an example, which works for every kind of tokenizer."""
        lengths = [len(tokenizer(text, add_special_tokens=False)["input_ids"]) for text in texts]
        example = tokenizer(*texts, return_special_tokens_mask=True, return_token_type_ids=True)
        slots, segment_ids, position = [], [], 0
        while position < len(example["input_ids"]):
            is_special = example["special_tokens_mask"][position]
            slots.append(example["input_ids"][position] if is_special else None)
            segment_ids += [example["token_type_ids"][position]] if segmented else []
            position += 1 if is_special else lengths.pop(0)
        if lengths:
            raise ValueError("it does not show where its special tokens go")
        return cls(slots, segment_ids)

    @property
    def special_count(self) -> int:
        return len(self.slots) - self.slots.count(None)

    def opened_by(self, id_: int) -> "Template":
        """With this token in front, unless a special token is there already."""
        if self.slots[0] is not None:
            return self
        return Template([id_, *self.slots], self.segment_ids and [0, *self.segment_ids])

    def fill(self, *segments: Sequence[int]) -> ModelInput:
        ids: list[int] = []
        segment_ids, special_positions, remaining = [], [], iter(segments)
        for number, slot in enumerate(self.slots):
            part = next(remaining) if slot is None else [slot]
            special_positions += [] if slot is None else [len(ids)]
            segment_ids += self.segment_ids[number : number + 1] * len(part)
            ids += part
        return ModelInput(tuple(ids), tuple(segment_ids), special_positions)

    def sentence_token(self, cls_id: int | None, *, causal: bool) -> int | None:
        """Which of the special tokens stands for the sentence, if one does.

        An opening token does, whatever its name (XLM calls its separator `cls`), unless the
        model reads left to right and so shows it nothing. XLNet keeps its own last.
        """
        if self.slots[0] is not None and not causal:
            opening = self.slots[: self.slots.index(None)]
            return opening.index(cls_id) if cls_id in opening else 0
        return -1 if cls_id is not None and self.slots[-1] == cls_id else None


@dataclass
class Tokenizer:
    """A model's tokenizer. Text that spells a special token is ordinary text to it."""

    single: Template
    pair: Template
    special_ids: list[int]
    unknown_id: int | None
    cls_id: int | None
    blank_id: int  # A token that means nothing, for a model that cannot be given an empty input.
    space_id: int | None  # SentencePiece's bare space mark.
    backend: Any  # That of the `tokenizers` library, if it has one.
    loaded: Any = None  # That of transformers, unless it was `restored`.

    def __post_init__(self) -> None:
        self._finder = None if self.backend else OffsetFinder(self.loaded)
        model = self.backend and self.backend.model
        self._can_spell_specials = isinstance(model, Unigram)
        self.deletes = lru_cache(4096)(self._deletes_word)
        self._drops = lru_cache(4096)(self._drops_character)

    @classmethod
    def load(cls, checkpoint: Checkpoint) -> Self:
        from transformers import AutoConfig, AutoTokenizer

        failure = f"Cannot load the tokenizer of {checkpoint.source!r}"
        settings: dict[str, Any] = {"trust_remote_code": checkpoint.trust_remote_code}
        with failing_as(failure, "Check that its files are whole."), quiet_transformers():
            if checkpoint.tokenizer_path != checkpoint.path:
                settings["config"] = AutoConfig.from_pretrained(checkpoint.path, **settings)
            settings |= checkpoint.tokenizer_settings
            loaded: Any = AutoTokenizer.from_pretrained(checkpoint.tokenizer_path, **settings)
            segment_kinds = checkpoint.config.get("type_vocab_size") or 0
            offers_segments = "token_type_ids" in loaded.model_input_names and segment_kinds != 1
            # Not every tokenizer knows that its model tells the texts of a pair apart.
            has_segments = segment_kinds > 1 or checkpoint.config.get("model_type") == "xlnet"
            unknown, space = loaded.unk_token_id, loaded.convert_tokens_to_ids(_SPACE_MARK)
            blanks = (loaded.bos_token_id, loaded.eos_token_id, loaded.pad_token_id, unknown, 0)
            tokenizer = cls(
                single=Template.of(loaded, ["a"], segmented=offers_segments),
                pair=Template.of(loaded, ["a", "b"], segmented=offers_segments or has_segments),
                special_ids=[n for n, t in loaded.added_tokens_decoder.items() if t.special],
                unknown_id=unknown,
                cls_id=loaded.cls_token_id,
                blank_id=next(id_ for id_ in blanks if id_ is not None),
                space_id=None if space == unknown else space,
                backend=loaded.backend_tokenizer if loaded.is_fast else None,
                loaded=loaded,
            )
        if tokenizer.loses_case():
            xlm_setting = "do_lowercase_and_remove_accent"
            setting = xlm_setting if hasattr(loaded, xlm_setting) else "do_lower_case"
            warn(
                f"{checkpoint.source} has a cased vocabulary, but its text is being lower-cased. "
                f'Unless it was trained so, have "{setting}": false in its tokenizer_config.json, '
                f"and embed it again with {option('name', 'NEW_NAME')}."
            )
        return tokenizer

    def saved(self) -> str:
        facts = {name: getattr(self, name) for name in self.__dataclass_fields__}
        return json.dumps(facts | {"backend": self.backend.to_str(), "loaded": None})

    @classmethod
    def restored(cls, saved: str) -> Self:
        """One that can split text without importing transformers."""
        facts = json.loads(saved)
        templates = {name: Template(*facts[name]) for name in ("single", "pair")}
        backend = tokenizers.Tokenizer.from_str(facts["backend"])
        return cls(**facts | templates | {"backend": backend})

    def loses_case(self) -> bool:
        """Whether it lower-cases text although its vocabulary has capitalised words."""
        capitalised, lowered = self.ids(["The River", "the river"])
        return capitalised == lowered and files.is_cased(self.loaded.get_vocab())

    def ids(self, texts: Sequence[str]) -> list[list[int]]:
        """The sub-word ids of each text as the model would see it, without special tokens."""
        return [ids for ids, _ in self.split([ComposedText(t).text for t in texts])]

    def split(self, texts: Sequence[str]) -> list[Subwords]:
        """Of texts that are already composed. Offsets leave out white space, and may be empty."""
        located = map(self._finder.split, texts) if self._finder else self._locate(texts)
        return [
            (ids, [self._trim(text, *subword) for subword in zip(ids, spans, strict=True)])
            for text, (ids, spans) in zip(texts, located, strict=True)
        ]

    def _trim(self, text: str, id_: int, offsets: Offsets) -> Offsets:
        start, end = offsets
        covered = text[start:end]
        # SentencePiece gives a bare space mark the offsets of the character after it.
        if id_ == self.space_id and _SPACE_MARK not in covered:
            return start, start
        start += len(covered) - len(covered.lstrip())
        return start, start + len(covered.strip())

    def _locate(self, texts: Sequence[str]) -> list[Subwords]:
        """The library's offsets slip past a control character that it drops, so those go first."""
        shown, surviving = list(texts), {}
        for number, text in enumerate(texts):
            if not text.isprintable():
                kept = [i for i, c in enumerate(text) if c.isprintable() or not self._drops(c)]
                shown[number], surviving[number] = "".join(text[i] for i in kept), kept
        encodings = self._encode(shown)
        if self._can_spell_specials and any(map(self._spells_special, encodings)):
            self._hide_specials()
            encodings = self._encode(shown)
        located = [(encoding.ids, encoding.offsets) for encoding in encodings]
        for number, kept in surviving.items():
            starts, spans = [*kept, kept[-1] + 1] if kept else [0], located[number][1]
            spans[:] = [(starts[a], kept[b - 1] + 1 if b > a else starts[a]) for a, b in spans]
        return located

    def _encode(self, texts: list[str]) -> Any:
        self.backend.no_truncation()
        self.backend.no_padding()
        self.backend.encode_special_tokens = True  # That is, as ordinary text.
        return self.backend.encode_batch(texts, add_special_tokens=False)

    def _deletes_word(self, word: str) -> bool:
        """As BERT's does a soft hyphen."""
        return all(start == end for start, end in self.split([word])[0][1])

    def _drops_character(self, character: str) -> bool:
        texts = [f"{character}a", "a", f"a{character}b", "a b"]
        leading, bare, between, spaced = (encoding.ids for encoding in self._encode(texts))
        return bool(leading == bare and between != spaced)

    def _spells_special(self, encoding: Any) -> bool:
        """The unknown token's piece is the text that it stands for, which is seldom `<unk>`."""
        matched = set(encoding.ids).intersection(self.special_ids)
        return any(self.backend.id_to_token(id_) in "".join(encoding.tokens) for id_ in matched)

    def _hide_specials(self) -> None:
        """Stop their pieces from matching any text, by adding a space to them. Ids and scores stay.

        A unigram vocabulary lists `</s>` as a piece, and matches it even when told to split special
        tokens. Rebuilding a large one takes seconds, so it waits for a text that needs it.
        """
        model, special = json.loads(self.backend.to_str())["model"], set(self.special_ids)
        pieces = [
            (f"{piece} " if id_ in special and len(piece) > 1 else piece, score)
            for id_, (piece, score) in enumerate(model["vocab"])
        ]
        self.backend.model = Unigram(pieces, model["unk_id"], model["byte_fallback"])
        self._can_spell_specials = False
