"""Tokens and their offsets: found in running text, or laid out from a list of words."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator

from icu4py.breakers import WordBreaker

from sensebase.errors import InputError
from sensebase.ingest.readers import limits
from sensebase.ingest.records import Token

# Thai and Lao, Burmese, Khmer, and the Chinese and Japanese scripts with their punctuation.
_UNSPACED = re.compile(
    "[\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3001-\u30ff\u3400-\u9fff\uf900-\ufaff"
    "\uff01-\uff9f\U00020000-\U0003ffff]"
)
# Unicode keeps "bank's" and "l'eau" whole, which would hide the noun from a search.
_POSSESSIVE = re.compile(r"(.+)(['’]s)", re.IGNORECASE)
_ELISION = re.compile(r"((?:[cdjlmnst]|un|\w*qu|\w*ll|quest)['’])(.+)", re.IGNORECASE)
_CLITICS = {None: _POSSESSIVE, "en": _POSSESSIVE, "fr": _ELISION, "it": _ELISION, "ca": _ELISION}


def split_words(
    text: str, language: str | None, *, segment: int = 0, target: Token | None = None
) -> list[Token]:
    """The words and punctuation marks of a text in any script. `target` is kept as one token."""
    if target is None:
        return list(_words(text, 0, language, segment))
    return [
        *_words(text[: target.char_start], 0, language, segment),
        target,
        *_words(text[target.char_end :], target.char_end, language, segment),
    ]


def _words(text: str, start: int, language: str | None, segment: int) -> Iterator[Token]:
    clitic = _CLITICS.get(language)
    # ICU's own offsets count UTF-16 units, so add up the lengths of its pieces.
    for piece in WordBreaker(text, "en"):
        parts = clitic.fullmatch(piece) if clitic else None
        for part in parts.groups() if parts else (piece,):
            form = part.strip()
            if form.isalnum() or any(unicodedata.category(c) not in ("Cc", "Cf") for c in form):
                at = start + part.index(form)
                yield Token(form, at, at + len(form), segment)
            start += len(part)


def gap(before: str, after: str) -> str:
    """What stands between two pieces of a sentence that were stored apart."""
    is_spaced = before and after and not (_is_unspaced(before[-1]) and _is_unspaced(after[0]))
    return " " if is_spaced else ""


def _is_unspaced(character: str) -> bool:
    """Whether its script is written with no spaces between words."""
    return _UNSPACED.match(character) is not None


def inside_word(text: str, at: int) -> bool:
    """Whether a cut at this offset would fall in the middle of a word."""
    if not 0 < at < len(text):
        return False
    if unicodedata.category(text[at])[0] == "M":
        return True
    return all(
        unicodedata.category(c)[0] in "LMN" and not _is_unspaced(c) for c in text[at - 1 : at + 1]
    )


def check_length(text: str, where: str) -> None:
    if len(text) > limits.SENTENCE_CHARACTERS:
        raise InputError(
            f"{where}: a sentence of {len(text):,} characters is over the limit of "
            f"{limits.SENTENCE_CHARACTERS:,}. Split it into shorter ones."
        )


class SpacedWords:
    """Builds a sentence of words joined by single spaces. Within a word, `_` is a space."""

    def __init__(self) -> None:
        self.tokens: list[Token] = []

    def add(
        self,
        word: str,
        *,
        lemma: str | None,
        pos: str | None,
        senses: tuple[str, ...] = (),
        instance_id: str | None = None,
    ) -> None:
        form = " ".join(word.replace("_", " ").split()) or word.strip()
        start = self.tokens[-1].char_end + 1 if self.tokens else 0
        is_target = bool(senses or instance_id)
        self.tokens.append(
            Token(form, start, start + len(form), 0, lemma, pos, senses, is_target, instance_id)
        )

    @property
    def text(self) -> str:
        return " ".join(token.form for token in self.tokens)
