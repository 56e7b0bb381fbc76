"""Vectors for words that are not in the store, comparable with those that are."""

from __future__ import annotations

import logging
from collections.abc import Sequence

from sensebase.schema.arrays import Matrix
from sensebase.schema.errors import InputError
from sensebase.schema.passages import Embedder, Passage
from sensebase.store.entries import Space

logger = logging.getLogger(__name__)


def marked_word(passage: Passage) -> str:
    return passage.text[passage.spans[0].start : passage.spans[0].end]


def embed_marked(embedder: Embedder, space: Space, passages: Sequence[Passage]) -> Matrix:
    """Float32 (passages, dimension), for passages of one span each."""
    encoded = embedder(space.model, passages, [space.layer])
    for passage, found, unknown in zip(passages, encoded.found, encoded.unknown, strict=True):
        check_subwords(space.model, marked_word(passage), found=found, unknown=unknown)
    return encoded.words[space.layer]


def check_subwords(model: str, word: str, *, found: bool, unknown: bool) -> None:
    """`found` and `unknown` are what `Encoded` says of the word."""
    if not found:
        raise InputError(f"{model} has no sub-word for {word!r}, so it has no vector.")
    if unknown:
        logger.warning("%s does not know %r: only its context counts.", model, word)
