"""Finding a word or lemma in a sentence. What is unclear is reported, never guessed."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

from sensebase.ingest.readers.faults import RowError
from sensebase.ingest.readers.words import (
    as_lemma,
    inside_word,
    is_hangul,
    joins_previous,
    split_words,
)
from sensebase.ingest.records import Sentence, Span, Syntax, Token
from sensebase.messages import option
from sensebase.schema.lemmas import guess_lemma
from sensebase.schema.spelling import spelling_key

# An editor's [...], [12] and [T]he are never marks.
_MARK = re.compile(r"(?<!\\)\[(?![A-Za-z]\][a-z])([^\[\]]*[^\W\d][^\[\]]*)\]")
_ESCAPED = re.compile(r"\\([\[\]])")
# What stands between the pieces of *gave … up*.
GAP = re.compile(r"\s*(?:\.\.\.|…)\s*")


def same_word(one: str, other: str, language: str | None) -> bool:
    keys = {spelling_key(word, language) for word in (one, other)}
    if language == "el" and (one.isupper() or other.isupper()):
        # Greek capitals are written without accents.
        keys = {unicodedata.normalize("NFD", key).replace("\u0301", "") for key in keys}
    return len(keys) == 1


def agrees(form: str, word: str, language: str | None) -> bool:
    """Whether `word` is that form or its lemma."""
    return same_word(form, word, language) or _is_use(split_words(form, language), word, language)


def marked_words(text: str) -> list[str]:
    return _MARK.findall(text)


def unmark(text: str, word: str, language: str | None) -> tuple[str, list[Span]]:
    """The text without its brackets, and their spans. Of several, `word` says which are marks."""
    marks = list(_MARK.finditer(text))
    if len(marks) > 1:
        uses = [mark for mark in marks if word and agrees(mark[1], word, language)]
        pieces = " ".join(mark[1] for mark in marks)
        if not uses and not (word and agrees(pieces, GAP.sub(" ", word), language)):
            raise RowError(
                f"{len(marks)} words are marked in {text[:80]!r}.",
                "Mark one, and write any other brackets as \\[ and \\]. If all are meant, give "
                "their lemma in a `lemma` column.",
            )
        marks = uses or marks
    plain, spans, end = "", [], 0
    for mark in marks:
        plain += _ESCAPED.sub(r"\1", text[end : mark.start()])
        spans.append((len(plain), len(plain) + len(mark[1])))
        plain, end = plain + mark[1], mark.end()
    plain += _ESCAPED.sub(r"\1", text[end:])
    return plain, [trimmed(plain, *span) for span in spans]


def span_from_index(text: str, index: str, word: str, tokens: Sequence[str] | None) -> Span:
    """Words are the row's `tokens`, or else what spaces separate, less their punctuation."""
    pieces = _placed(tokens, text) if tokens else [m.span() for m in re.finditer(r"\S+", text)]
    numbers = re.fullmatch(r"(\d{1,9})(?:\.0)?", index)
    count = max(1, len(word.replace("_", " ").split()))
    if numbers is None or int(numbers[1]) >= len(pieces):
        raise RowError(
            f"the token index {index!r} is not one of this text's, 0 to {len(pieces) - 1}.",
            "Count from 0, over the words that spaces separate.",
        )
    start, end = pieces[int(numbers[1])]
    for _, later in pieces[int(numbers[1]) + 1 :]:
        if len(text[start:end].replace("_", " ").split()) >= count:
            break
        end = later
    if word and len(inner := _occurrences(text[start:end], word, None)) == 1:
        return start + inner[0][0], start + inner[0][1]
    letters = [at for at in range(start, end) if unicodedata.category(text[at])[0] != "P"]
    return (letters[0], letters[-1] + 1) if letters else (start, end)


def spans_from_word(text: str, word: str, language: str | None, *, is_lemma: bool) -> list[Span]:
    """The word's one occurrence, or else its one inflected use. *gave … up* has one for each."""
    pieces = GAP.split(word)
    pieces = pieces if all(pieces) and word not in text else [word]
    return [_only_use(text, piece, language, is_lemma=is_lemma) for piece in pieces]


def _only_use(text: str, word: str, language: str | None, *, is_lemma: bool) -> Span:
    written = [] if is_lemma else _occurrences(text, word, language)
    spans = written or lemma_spans(text, word, language)
    if not spans:
        role = "lemma" if is_lemma else "word"
        raise RowError(
            f"{word!r} is not a word of {text[:80]!r}.",
            "Give it as it is written there, in a `word` column, or put it in [brackets]. If the "
            f"{role} column is something else, set it aside with {option('columns', {role: ''})}.",
        )
    # Beside the word's own spelling, a variant is another word: всё and все, Masse and Maße.
    forms = {span: text[span[0] : span[1]] for span in spans}
    if exact := [span for span in spans if _as_written(forms[span]) == _as_written(word)]:
        spans = [s for s in spans if s in exact or not same_word(forms[s], word, language)]
    if len(spans) > 1:
        times = "twice" if len(spans) == 2 else f"{len(spans)} times"
        raise RowError(
            f"{word!r} occurs {times} in {text[:80]!r}.",
            "Put the one that is meant in [brackets], or give its offsets in `start` and `end` "
            "columns. The other rows can stay as they are.",
        )
    return spans[0]


def _as_written(word: str) -> str:
    return as_lemma(word).replace("\N{SOFT HYPHEN}", "").replace("İ", "i").lower()


def lemma_spans(text: str, lemma: str, language: str | None) -> list[Span]:
    """Where the lemma stands, as it is or in a form that the dictionary knows."""
    tokens = split_words(text, language)
    uses = _uses(tokens, frozenset([lemma]), language)
    inflected = {(tokens[first].char_start, tokens[end - 1].char_end) for first, end, _ in uses}
    return sorted({*_occurrences(text, lemma, language), *inflected})


def mark_uses(
    sentence: Sentence, lemmas: frozenset[str], language: str | None, *, among_targets: bool
) -> bool:
    """Make every use of the lemmas a target, in place, and say whether there is any.

    The words of a phrase become one token. With `among_targets`, nothing is changed, and only the
    targets that the sentence has count.
    """
    tokens = list(sentence.tokens)
    uses = list(_uses(tokens, lemmas, language))
    if among_targets:
        return any(tokens[first].is_target for first, _, _ in uses)
    for first, last, lemma in reversed(uses):
        token, run = tokens[first], tokens[first:last]
        if len(run) > 1:
            text = (sentence.text_pair if token.segment else sentence.text) or ""
            start, end = token.char_start, run[-1].char_end
            token = Token(text[start:end], start, end, token.segment, syntax=_head_syntax(run))
        tokens[first:last] = [replace(token, lemma=as_lemma(lemma), is_target=True)]
    sentence.tokens = tokens
    return bool(uses)


def _uses(
    tokens: Sequence[Token], lemmas: frozenset[str], language: str | None
) -> Iterator[tuple[int, int, str]]:
    """Each use's range of tokens, and its lemma. A phrase never takes in a target."""
    end = 0
    for first, token in enumerate(tokens):
        for length, lemma in _lemmas_beginning(token.form, token.lemma, lemmas, language):
            run = tokens[first : first + length]
            is_free = length == 1 or not any(part.is_target for part in run)
            if first >= end and len(run) == length and is_free and _is_use(run, lemma, language):
                end = first + length
                yield first, end, lemma


@lru_cache(maxsize=200_000)
def _lemmas_beginning(
    form: str, lemma: str | None, lemmas: frozenset[str], language: str | None
) -> list[tuple[int, str]]:
    """The (tokens, lemma) that may begin with this token: longest first, then as it is written."""
    by_first_word = _by_first_word(lemmas, language)
    spellings = [form, guess_lemma(form, language)] if lemma is None else [lemma]
    candidates = (c for word in spellings for c in by_first_word.get(_bare(word, language), []))
    return sorted(dict.fromkeys(candidates), key=lambda candidate: -candidate[0])


@lru_cache(maxsize=64)
def _by_first_word(
    lemmas: frozenset[str], language: str | None
) -> dict[str, list[tuple[int, str]]]:
    """A phrase is there twice, since a corpus may have it as one token."""
    index = defaultdict(list)
    for lemma in sorted(lemmas):
        index[_bare(lemma, language)].append((1, lemma))
        if len(words := _lemma_words(lemma, language)) > 1:
            index[_bare(words[0], language)].append((len(words), lemma))
    return dict(index)


def _bare(word: str, language: str | None) -> str:
    """Equal for any two words that are the `same_word`, and for a few more."""
    return unicodedata.normalize("NFD", spelling_key(word, language)).replace("\u0301", "")


def trimmed(text: str, start: int, end: int, characters: str | None = None) -> Span:
    piece = text[start:end]
    return end - len(piece.lstrip(characters)), start + len(piece.rstrip(characters))


def _head_syntax(phrase: Sequence[Token]) -> Syntax | None:
    """That of the word on which the phrase's other words depend."""
    words = [token.syntax for token in phrase if token.syntax]
    return next((w for w in words if w.head not in {other.id for other in words}), None)


def _placed(tokens: Sequence[str], text: str) -> list[Span]:
    spans, end = [], 0
    for token in tokens:
        start = text.find(token, end)
        if start < 0 or any(map(str.isalnum, text[end:start])):
            raise RowError(
                f"the token {token!r} is not what comes next in {text[:80]!r}.",
                f"To read the tokens as the text, give {option('columns', {'text': 'tokens'})}.",
            )
        end = start + len(token)
        spans.append((start, end))
    return spans


def _is_use(run: Sequence[Token], lemma: str, language: str | None) -> bool:
    if not run or run[0].segment != run[-1].segment:
        return False
    wanted = [lemma] if len(run) == 1 else _lemma_words(lemma, language)
    return len(wanted) == len(run) and all(
        same_word(token.lemma, word, language)
        if token.lemma is not None
        else same_word(token.form, word, language)
        or same_word(guess_lemma(token.form, language), word, language)
        for token, word in zip(run, wanted, strict=True)
    )


@lru_cache(maxsize=1024)
def _lemma_words(lemma: str, language: str | None) -> list[str]:
    return [token.form for token in split_words(lemma.replace("_", " "), language)]


def _occurrences(text: str, word: str, language: str | None) -> list[Span]:
    """Where the word is written, in any of its spellings, and not as part of a longer one."""
    folded, offsets = _folded(text, language)
    wanted = r"[\s_]+".join(map(re.escape, re.split(r"[\s_]+", _folded(word, language)[0])))
    matches = re.finditer(f"(?=({wanted}))", folded)
    spans = [trimmed(text, offsets[match.start(1)], offsets[match.end(1)]) for match in matches]
    # Korean writes its particles onto the noun.
    may_go_on = is_hangul(word[-1])
    return [
        (start, end)
        for start, end in spans
        if start < end
        and not inside_word(text, start)
        and (may_go_on or not inside_word(text, end))
    ]


def _folded(text: str, language: str | None) -> tuple[str, Sequence[int]]:
    """The text spelt as by `spelling_key`, and the offset in `text` of each of its characters."""
    if text.isascii() and spelling_key("I", language) == "i":
        return text.lower(), range(len(text) + 1)
    starts = [at for at, character in enumerate(text) if not at or not joins_previous(character)]
    folded, offsets = [], []
    for start, end in zip(starts, [*starts[1:], len(text)], strict=False):
        letter = text[start:end]
        folded.append(" " if letter.isspace() else spelling_key(letter, language))
        offsets += [start] * len(folded[-1])
    return "".join(folded), [*offsets, len(text)]
