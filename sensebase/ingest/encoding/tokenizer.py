"""Splits text into sub-words that know which characters they came from."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from sensebase.ingest.encoding import files
from sensebase.ingest.encoding.checkpoint import refuse_own_code
from sensebase.ingest.encoding.composition import ComposedText
from sensebase.ingest.encoding.hub import locate
from sensebase.ingest.encoding.quiet import first_line, quiet_transformers
from sensebase.ingest.encoding.template import Template
from sensebase.schema.errors import ModelError

_SPACE_MARK = "▁"


class Subword(NamedTuple):
    """An id and its half-open offsets, less white space: a bare space has `start == end`."""

    id: int
    start: int
    end: int


class Tokenizer:
    """A model's tokenizer. Text that spells a special token is ordinary text to it."""

    def __init__(self, folder: Path, *, source: str, trust_remote_code: bool = False) -> None:
        from transformers import AutoTokenizer

        files.require_vocabulary(folder, source)
        try:
            with quiet_transformers():
                loaded: Any = AutoTokenizer.from_pretrained(
                    folder, trust_remote_code=trust_remote_code
                )
                self.single = Template.of(loaded, pair=False)
                self.pair = Template.of(loaded, pair=True)
        except Exception as error:
            raise ModelError(
                f"Cannot load the tokenizer of {source!r}: {first_line(error)}."
            ) from error
        self._loaded = loaded
        self.unknown_id: int | None = loaded.unk_token_id
        self.cls_id: int | None = loaded.cls_token_id
        self.blank_id: int = next(
            id_
            for id_ in (loaded.pad_token_id, loaded.bos_token_id, loaded.eos_token_id, 0)
            if id_ is not None
        )
        self.stated_limit = int(loaded.model_max_length)
        self.uses_segment_ids = "token_type_ids" in loaded.model_input_names
        self._space_id = loaded.convert_tokens_to_ids(_SPACE_MARK)
        if self._space_id == self.unknown_id:
            self._space_id = None
        self.ignores = lru_cache(maxsize=4096)(self._ignores)

    def ids(self, texts: Sequence[str]) -> list[list[int]]:
        """The sub-word ids of each text as the model would see it, without special tokens."""
        composed = [ComposedText(text).text for text in texts]
        return [[subword.id for subword in subwords] for subwords in self.split(composed)]

    def token(self, id_: int) -> str:
        return str(self._loaded.convert_ids_to_tokens(id_))

    def split(self, texts: Sequence[str]) -> list[list[Subword]]:
        """The sub-words of texts that are already composed."""
        if not texts:
            return []
        batch = self._loaded(
            list(texts),
            add_special_tokens=False,
            split_special_tokens=True,
            return_offsets_mapping=True,
            return_attention_mask=False,
            return_token_type_ids=False,
            verbose=False,
        )
        return [
            [self._trim(text, id_, *offsets) for id_, offsets in zip(ids, spans, strict=True)]
            for text, ids, spans in zip(
                texts, batch["input_ids"], batch["offset_mapping"], strict=True
            )
        ]

    def _ignores(self, word: str) -> bool:
        """Whether the tokenizer deletes all of a word, as BERT's does a soft hyphen."""
        return all(subword.start == subword.end for subword in self.split([word])[0])

    def _trim(self, text: str, id_: int, start: int, end: int) -> Subword:
        covered = text[start:end]
        # SentencePiece gives a bare space mark the offsets of the character after it.
        if id_ == self._space_id and _SPACE_MARK not in covered:
            return Subword(id_, start, start)
        start += len(covered) - len(covered.lstrip())
        return Subword(id_, start, start + len(covered.strip()))


def find_tokenizer(
    name: str, *, revision: str | None = None, trust_remote_code: bool = False
) -> Tokenizer:
    """A model's tokenizer by folder or hub name. No weights are downloaded or loaded."""
    found = locate(name, revision=revision, weights=False, code=trust_remote_code)
    if not trust_remote_code:
        refuse_own_code(found)
    return Tokenizer(found.path, source=found.source, trust_remote_code=trust_remote_code)
