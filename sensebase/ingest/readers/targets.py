"""Finding the word that a row is about. What is unclear is reported, never guessed."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

from sensebase.errors import InputError
from sensebase.ingest.readers.words import as_lemma, inside_word, split_words
from sensebase.ingest.records import Sentence, Token
from sensebase.messages import option
from sensebase.schema.lemmas import guess_lemma, plain_lemma

Span = tuple[int, int]

# An editor's [...], [12] and [T]he are never marks.
_MARK = re.compile(r"(?<!\\)\[(?![A-Za-z]\][a-z])([^\[\]]*[^\W\d][^\[\]]*)\]")
_ESCAPED = re.compile(r"\\([\[\]])")


class RowError(InputError):
    """A fault in one row. The table's reader adds the file and line to the message."""


def same_word(one: str, other: str) -> bool:
    return _folded(one) == _folded(other)


def marked_words(text: str) -> list[str]:
    return _MARK.findall(text)


def unmark(text: str, word: str, language: str | None) -> tuple[str, Span]:
    """The text without its brackets, and their span. Where there are several, `word` says which."""
    marks = list(_MARK.finditer(text))
    if len(marks) > 1 and word:
        marks = [mark for mark in marks if agrees(mark[1], word, language)] or marks
    if len(marks) > 1:
        raise RowError(
            f"{len(marks)} words are marked in {text[:80]!r}. Mark one, and write any other "
            "brackets as \\[ and \\]."
        )
    [mark] = marks
    before, after = (_ESCAPED.sub(r"\1", s) for s in (text[: mark.start()], text[mark.end() :]))
    text = before + mark[1] + after
    return text, _trimmed(text, len(before), len(before) + len(mark[1]))


def span_from_offsets(text: str, offsets: str, word: str, *, whole_words: bool) -> Span:
    numbers = re.fullmatch(
        r"[\[(]?\s*(\d{1,9})(?:\.0)?[-–:,;\s]+(\d{1,9})(?:\.0)?\s*[\])]?", offsets
    )
    rule = "Offsets count characters from 0, and the end is just past the word"
    if numbers is None:
        raise RowError(
            f"{offsets!r} is not a start and an end, such as 15:19. If that column is something "
            f"else, set it aside with {option('columns', {'span': ''})} or "
            f"{option('columns', {'start': '', 'end': ''})}."
        )
    start, end = int(numbers[1]), int(numbers[2])
    if end > len(text) or not text[start:end].strip():
        raise RowError(f"{start}:{end} is no word of a text of {len(text)} characters. {rule}.")
    start, end = _trimmed(text, start, end)
    if same_word(text[start:end], word):
        return start, end
    if whole_words and (inside_word(text, start) or inside_word(text, end)):
        raise RowError(f"{start}:{end} is {text[start:end]!r}, which is part of a word. {rule}.")
    return start, end


def span_from_index(text: str, index: str, word: str, tokens: Sequence[str] | None) -> Span:
    """Words are the row's `tokens`, or else what spaces separate, less their punctuation."""
    pieces = _placed(tokens, text) if tokens else [m.span() for m in re.finditer(r"\S+", text)]
    numbers = re.fullmatch(r"(\d{1,9})(?:\.0)?", index)
    count = max(1, len(word.replace("_", " ").split()))
    if numbers is None or int(numbers[1]) >= len(pieces):
        raise RowError(
            f"the token index {index!r} is not one of this text's, 0 to {len(pieces) - 1}. "
            "Count from 0, over the words that spaces separate."
        )
    start, end = pieces[int(numbers[1])]
    for _, later in pieces[int(numbers[1]) + 1 :]:
        if len(text[start:end].replace("_", " ").split()) >= count:
            break
        end = later
    if word and len(inner := _occurrences(text[start:end], word)) == 1:
        return start + inner[0][0], start + inner[0][1]
    letters = [at for at in range(start, end) if unicodedata.category(text[at])[0] != "P"]
    return (letters[0], letters[-1] + 1) if letters else (start, end)


def agrees(form: str, word: str, language: str | None) -> bool:
    """Whether `word` is that form or its lemma."""
    return same_word(form, word) or _is_use(split_words(form, language), word, language)


def span_from_word(text: str, word: str, language: str | None, *, is_lemma: bool) -> Span:
    """The word's one occurrence in any letter case, or else its one inflected use."""
    spans = (not is_lemma and _occurrences(text, word)) or _lemma_spans(text, word, language)
    if not spans:
        role = "lemma" if is_lemma else "word"
        raise RowError(
            f"{word!r} is not a word of {text[:80]!r}. Give it as it is written there, in a "
            f"`word` column, or put it in [brackets]. If the {role} column is something else, set "
            f"it aside with {option('columns', {role: ''})}."
        )
    if len(spans) > 1:
        times = "twice" if len(spans) == 2 else f"{len(spans)} times"
        raise RowError(
            f"{word!r} occurs {times} in {text[:80]!r}. Put the one that is meant in [brackets], "
            "or give its offsets in `start` and `end` columns. The other rows can stay as they are."
        )
    return spans[0]


def misses_lemma(text: str, span: Span, lemma: str, language: str | None) -> bool:
    """Whether the span is plainly another word, while the lemma stands elsewhere in the text.

    Both must hold, since a form that the dictionary lacks may still belong to the lemma.
    """
    if _folded(text[span[0] : span[1]])[:3] == _folded(lemma)[:3]:
        return False
    uses = _lemma_spans(text, lemma, language)
    return bool(uses) and not any(start < span[1] and span[0] < end for start, end in uses)


def with_uses_marked(sentence: Sentence, lemma: str, language: str | None) -> Sentence:
    """Every use of the lemma as a target. The words of a phrase become one token."""
    tokens = list(sentence.tokens)
    for first, last in reversed(list(_uses(tokens, lemma, language))):
        token, end = tokens[first], tokens[last - 1].char_end
        if last - first > 1:
            if any(part.is_target for part in tokens[first:last]):
                continue
            text = sentence.text_pair if token.segment else sentence.text
            token = Token(
                (text or "")[token.char_start : end], token.char_start, end, token.segment
            )
        tokens[first:last] = [replace(token, lemma=as_lemma(lemma), is_target=True)]
    return replace(sentence, tokens=tokens)


def _placed(tokens: Sequence[str], text: str) -> list[Span]:
    spans, end = [], 0
    for token in tokens:
        start = text.find(token, end)
        if start < 0 or any(map(str.isalnum, text[end:start])):
            raise RowError(
                f"the token {token!r} is not what comes next in {text[:80]!r}. To read the tokens "
                f"as the text, give {option('columns', {'text': 'tokens'})}."
            )
        end = start + len(token)
        spans.append((start, end))
    return spans


def _lemma_spans(text: str, lemma: str, language: str | None) -> list[Span]:
    tokens = split_words(text, language)
    uses = _uses(tokens, lemma, language)
    inflected = {(tokens[a].char_start, tokens[b - 1].char_end) for a, b in uses}
    return sorted({*_occurrences(text, lemma), *inflected})


def _uses(tokens: Sequence[Token], lemma: str, language: str | None) -> Iterator[Span]:
    """Where the lemma is used, as ranges of tokens."""
    longest = len(_lemma_words(lemma, language))
    first = 0
    while first < len(tokens):
        last = first + 1
        for length in sorted({1, longest}):
            run = tokens[first : first + length]
            if len(run) == length and _is_use(run, lemma, language):
                last = first + length
                yield first, last
                break
        first = last


def _is_use(run: Sequence[Token], lemma: str, language: str | None) -> bool:
    if not run or run[0].segment != run[-1].segment:
        return False
    wanted = [lemma] if len(run) == 1 else _lemma_words(lemma, language)
    return len(wanted) == len(run) and all(
        same_word(token.lemma, word)
        if token.lemma is not None
        else same_word(token.form, word) or same_word(guess_lemma(token.form, language), word)
        for token, word in zip(run, wanted, strict=True)
    )


@lru_cache(maxsize=1024)
def _lemma_words(lemma: str, language: str | None) -> list[str]:
    return [token.form for token in split_words(lemma.replace("_", " "), language)]


def _occurrences(text: str, word: str) -> list[Span]:
    spellings = {unicodedata.normalize(form, word) for form in ("NFC", "NFD")} | {word}
    pattern = "|".join(
        r"[\s_]+".join(re.sub("['’]", "['’]", re.escape(part)) for part in re.split(r"[\s_]+", s))
        for s in sorted(spellings)
    )
    matches = re.finditer(f"(?=({pattern}))", text, re.IGNORECASE)
    found = [_trimmed(text, *match.span(1)) for match in matches if match[1].strip()]
    whole = [s for s in found if not inside_word(text, s[0]) and not inside_word(text, s[1])]
    # Korean writes its particles onto the noun.
    is_korean = unicodedata.name(word[-1], "").startswith("HANGUL")
    return [s for s in found if not inside_word(text, s[0])] if is_korean else whole


def _trimmed(text: str, start: int, end: int) -> Span:
    piece = text[start:end]
    return end - len(piece.lstrip()), start + len(piece.rstrip())


@lru_cache(maxsize=100_000)
def _folded(word: str) -> str:
    return plain_lemma(word).replace("’", "'").casefold()
