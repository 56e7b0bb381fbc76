"""Lemmas and parts of speech from a spaCy pipeline of the user's choice."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise

from sensebase.errors import InputError
from sensebase.ingest.readers.targets import as_lemma
from sensebase.ingest.records import Sentence
from sensebase.messages import option
from sensebase.schema.tags import universal_pos


class Tagger:
    """Tags our own tokens, so that offsets and targets stay as they are."""

    def __init__(self, pipeline: str) -> None:
        try:
            import spacy
        except ImportError:
            raise InputError(
                f"{option('spacy', pipeline)} needs spaCy. In the checkout, run: pip install "
                '".[spacy]"'
            ) from None
        try:
            self._pipeline = spacy.load(pipeline)
        except (OSError, ValueError):
            raise InputError(
                f"The spaCy pipeline {pipeline!r} cannot be loaded. Give its folder, or install "
                f"it: python -m spacy download {pipeline}"
            ) from None

    def tag(self, sentences: Iterable[Sentence]) -> Iterator[Sentence]:
        """Fills in only what the source left out."""
        from spacy.tokens import Doc

        def document(sentence: Sentence) -> Doc:
            spaces = [a.char_end != b.char_start for a, b in pairwise(sentence.tokens)]
            words = [token.form for token in sentence.tokens]
            return Doc(self._pipeline.vocab, words=words, spaces=[*spaces, False])

        pairs = ((document(sentence), sentence) for sentence in sentences)
        for tagged, sentence in self._pipeline.pipe(pairs, as_tuples=True, batch_size=64):
            if len(tagged) != len(sentence.tokens):
                raise InputError(
                    f"The spaCy pipeline merges or splits the words of {sentence.text[:60]!r}. "
                    "Remove the component that does so."
                )
            tokens = [
                replace(
                    token,
                    lemma=token.lemma or as_lemma(word.lemma_) or None,
                    pos=token.pos or universal_pos(word.pos_),
                )
                for token, word in zip(sentence.tokens, tagged, strict=True)
            ]
            yield replace(sentence, tokens=tokens)
