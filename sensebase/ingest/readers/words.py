"""A sentence's words: their offsets, and the lemmas and POS that a source leaves out."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise
from typing import Any

from icu4py.breakers import WordBreaker

from sensebase.errors import InputError
from sensebase.ingest.records import Sentence, Token
from sensebase.schema.lemmas import english_lemma, guess_lemma, is_english, plain_lemma
from sensebase.schema.tags import universal_pos

MAX_SENTENCE_CHARACTERS = 100_000
_ENGLISH_SHARE = 0.8
_ENOUGH_WORDS = 20
_LONGEST_CACHED = 20

# The scripts that have no spaces between words: Thai and Lao, Burmese, Khmer, Chinese and Japanese.
_FIRST_UNSPACED = "\u0e00"
_UNSPACED = re.compile(
    "[\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3001-\u30ff\u3400-\u9fff\uf900-\ufaff"
    "\uff01-\uff9f\U00020000-\U0003ffff]"
)
# Unicode keeps "bank's" and "l'eau" whole, which would hide the noun from a search.
_POSSESSIVE = re.compile(r"(.+)(['’]s)", re.IGNORECASE)
_ELISION = re.compile(r"((?:[cdjlmnst]|un|\w*qu|\w*ll|quest)['’])(.+)", re.IGNORECASE)
# Unicode also takes the marks of _italics_ for letters.
_UNDERLINED = re.compile(r"(_+)([^_].*)|(.*[^_])(_+)")
_CLITICS = {None: _POSSESSIVE, "en": _POSSESSIVE, "fr": _ELISION, "it": _ELISION, "ca": _ELISION}


def split_words(
    text: str, language: str | None, *, around: Iterable[Token] = (), segment: int = 0
) -> list[Token]:
    """The words and punctuation marks of a text in any script.

    The tokens `around` which it is split come in reading order, and are kept as they are.
    """
    tokens: list[Token] = []
    end = 0
    for token in around:
        if (between := text[end : token.char_start]).strip():
            tokens += _words(between, end, language, segment)
        tokens.append(token)
        end = token.char_end
    return tokens + _words(text[end:], end, language, segment)


def with_all_words(sentence: Sentence) -> Sentence:
    """For a sentence whose tokens are only some of its words, such as its targets."""
    tokens = []
    for segment, text in enumerate([sentence.text, sentence.text_pair or ""]):
        given = [token for token in sentence.tokens if token.segment == segment]
        tokens += split_words(text, sentence.language, around=given, segment=segment)
    return replace(sentence, tokens=tokens)


def _words(text: str, start: int, language: str | None, segment: int) -> list[Token]:
    """No word runs across a space, so ICU is asked only about chunks that are not just letters."""
    tokens = []
    for chunk in text.split(" "):
        if chunk.isalpha() and (chunk.isascii() or max(chunk) < _FIRST_UNSPACED):
            tokens.append(Token(chunk, start, start + len(chunk), segment))
        else:
            split = _cached_forms if len(chunk) <= _LONGEST_CACHED else _forms
            for form, first, last in split(chunk, language):
                tokens.append(Token(form, start + first, start + last, segment))
        start += len(chunk) + 1
    return tokens


def _forms(chunk: str, language: str | None) -> list[tuple[str, int, int]]:
    parts = (p.strip() for piece in WordBreaker(chunk, "en") for p in _parts(piece, language))
    pieces = [p for p in parts if any(unicodedata.category(c) not in ("Cc", "Cf") for c in p)]
    forms, end = [], 0
    # ICU's own offsets count UTF-16 units, so each form is looked for after the last.
    for form in pieces:
        end = chunk.index(form, end) + len(form)
        forms.append((form, end - len(form), end))
    return forms


_cached_forms = lru_cache(maxsize=50_000)(_forms)


def _parts(piece: str, language: str | None) -> Sequence[str]:
    if piece.isalnum():
        return [piece]
    if underlined := _UNDERLINED.fullmatch(piece):
        return [part for group in underlined.groups("") for part in _parts(group, language)]
    joined = _CLITICS[language].fullmatch(piece) if language in _CLITICS else None
    return joined.groups() if joined else [piece]


def gap(before: str, after: str) -> str:
    """The space, if its script has spaces, that joins two pieces of a sentence."""
    is_spaced = before and after and not (_UNSPACED.match(before[-1]) and _UNSPACED.match(after))
    return " " if is_spaced else ""


def is_hangul(character: str) -> bool:
    return unicodedata.name(character, "").startswith("HANGUL")


def joins_previous(character: str) -> bool:
    """Whether it is an accent, or the vowel or last consonant of a decomposed Hangul syllable."""
    return bool(unicodedata.combining(character)) or "\u1160" <= character <= "\u11ff"


def inside_word(text: str, at: int) -> bool:
    """Whether a cut at this offset would fall in the middle of a word."""
    if not 0 < at < len(text):
        return False
    if unicodedata.category(text[at])[0] == "M":
        return True
    return all(
        c == "\N{SOFT HYPHEN}" or (unicodedata.category(c)[0] in "LMN" and not _UNSPACED.match(c))
        for c in text[at - 1 : at + 1]
    )


def check_length(text: str, where: str) -> None:
    if len(text) > MAX_SENTENCE_CHARACTERS:
        fault = f"a sentence of {len(text):,} characters is over {MAX_SENTENCE_CHARACTERS:,}"
        raise InputError(f"{where}: {fault}, the limit. Split it into shorter ones.")


def with_lemmas(sentence: Sentence, language: str | None) -> Sentence:
    """Gives every token a lemma in NFC, in place. With no language, it is the lower-cased form."""
    for token in sentence.tokens:
        if token.lemma is None:
            token.lemma = _lemma(token.form, token.pos, language)
        else:
            token.lemma = unicodedata.normalize("NFC", token.lemma)
    return sentence


def looks_english(sentences: Iterable[Sentence]) -> bool:
    """Whether the English dictionary has nearly all of these words."""
    forms = [token.form for s in sentences for token in s.tokens if token.form.isalpha()]
    # A title page or a list of chapters is full of names and numerals, which show no language.
    lower_case = [form for form in forms if not form[0].isupper()]
    forms = lower_case if len(lower_case) >= _ENOUGH_WORDS else [form.lower() for form in forms]
    return sum(map(is_english, forms)) >= _ENGLISH_SHARE * len(forms)


@lru_cache(maxsize=200_000)
def _lemma(form: str, pos: str | None, language: str | None) -> str:
    if language is None:
        return plain_lemma(form)
    return english_lemma(form, pos) if language == "en" and pos else guess_lemma(form, language)


def as_lemma(lemma: str) -> str:
    """A lemma that the user wrote, in NFC and with `_` between its words."""
    return "_".join(unicodedata.normalize("NFC", lemma).split())


@lru_cache(maxsize=1)
def spacy_pipeline(name: str) -> Any:
    try:
        import spacy

        return spacy.load(name)
    except ImportError:
        remedy = 'It needs spaCy. In the checkout, run: pip install ".[spacy]"'
    except (OSError, ValueError):
        remedy = f"Give its folder, or install it: python -m spacy download {name}"
    raise InputError(f"The spaCy pipeline {name!r} cannot be loaded. {remedy}")


def tagged_by_spacy(sentences: Iterable[Sentence], name: str) -> Iterator[Sentence]:
    """Fills in what the source left out. spaCy is given our tokens, so offsets and targets hold."""
    from spacy.tokens import Doc

    def document(tokens: Sequence[Token]) -> Doc:
        spaces = [a.char_end != b.char_start for a, b in pairwise(tokens)]
        return Doc(pipeline.vocab, words=[token.form for token in tokens], spaces=[*spaces, False])

    pipeline, pairs = spacy_pipeline(name), ((document(s.tokens), s) for s in sentences)
    for tagged, sentence in pipeline.pipe(pairs, as_tuples=True, batch_size=64):
        if len(tagged) != len(sentence.tokens):
            reason = f"The spaCy pipeline merges or splits the words of {sentence.text[:60]!r}."
            raise InputError(f"{reason} Remove the component that does so.")
        for token, word in zip(sentence.tokens, tagged, strict=True):
            token.lemma = token.lemma or as_lemma(word.lemma_) or None
            token.pos = token.pos or universal_pos(word.pos_)
        yield sentence
