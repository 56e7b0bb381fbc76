"""Lemmas for text that comes without them."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable
from dataclasses import replace

from sensebase.ingest.records import Sentence, Token
from sensebase.schema.lemmas import (
    guess_lemma,
    is_english,
    plain_lemma,
)

_ENGLISH_SHARE = 0.8


def with_lemmas(sentence: Sentence, language: str | None) -> Sentence:
    """Every token with a lemma in NFC. With no language, a missing one is the lower-cased form."""
    tokens = [
        token
        if token.lemma is not None and unicodedata.is_normalized("NFC", token.lemma)
        else replace(token, lemma=_lemma(token, language))
        for token in sentence.tokens
    ]
    return replace(sentence, tokens=tokens)


def looks_english(sentences: Iterable[Sentence]) -> bool:
    """Whether the English dictionary has nearly all of these words."""
    forms = [token.form for s in sentences for token in s.tokens if token.form.isalpha()]
    return sum(map(is_english, forms)) >= _ENGLISH_SHARE * len(forms)


def _lemma(token: Token, language: str | None) -> str:
    if token.lemma is not None:
        return unicodedata.normalize("NFC", token.lemma)
    if language is None:
        return plain_lemma(token.form)
    if language != "en" or token.pos is None:
        return guess_lemma(token.form, language)
    # The dictionary knows no POS, and would give "Mr. Banks" a bank and "a building" a verb.
    words = token.form.split() or [token.form]
    head = len(words) - 1 if token.pos == "NOUN" else 0
    is_verb = token.pos in ("VERB", "AUX")
    inflects = is_verb or token.pos == "NOUN" or (len(words) == 1 and token.pos != "PROPN")
    if inflects and (is_verb or not words[head].lower().endswith(("ing", "ed"))):
        words[head] = guess_lemma(words[head], language)
    return plain_lemma(" ".join(words))
