"""Finding a word or lemma in a sentence. What is unclear is reported, never guessed."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise

from sensebase.ingest.readers import words
from sensebase.ingest.readers.files import RowError
from sensebase.ingest.records import Sentence, Span, Token
from sensebase.messages import option
from sensebase.schema.lemmas import guess_lemma
from sensebase.schema.spelling import spelling_key

# An editor's [...], [12] and [T]he are never marks.
MARK = re.compile(r"(?<!\\)\[(?![A-Za-z]\][a-z])([^\[\]]*[^\W\d][^\[\]]*)\]")
_ESCAPED = re.compile(r"\\([\[\]])")
# A lemma, and the words that it is matched by.
_Phrase = tuple[str, list[str]]


def same_word(one: str, other: str, language: str | None) -> bool:
    # Greek capitals are written without accents.
    key = _unaccented if language == "el" and (one.isupper() or other.isupper()) else spelling_key
    return key(one, language) == key(other, language)


def agrees(form: str, word: str, language: str | None) -> bool:
    """Whether `word` is that form or its lemma."""
    if same_word(form, word, language):
        return True
    tokens = words.split_words(form, language)
    return (0, len(tokens), word) in _uses(tokens, frozenset([word]), language)


def unmark(text: str, word: str, language: str | None) -> tuple[str, list[Span]]:
    """The text without its brackets, and their spans. Of several, `word` says which are marks."""
    marks = list(MARK.finditer(text))
    if len(marks) > 1:
        uses = [mark for mark in marks if word and agrees(mark[1], word, language)]
        pieces = " ".join(mark[1] for mark in marks)
        if not uses and not (word and agrees(pieces, word, language)):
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
    pieces, end = [], 0
    for token in tokens or text.split():
        start = text.find(token, end)
        if start < 0 or any(map(str.isalnum, text[end:start])):
            remedy = f"To read the tokens as the text, give {option('columns', {'text': 'tokens'})}"
            raise RowError(f"the token {token!r} is not what comes next in {text[:80]!r}.", remedy)
        pieces.append((start, end := start + len(token)))
    number = re.fullmatch(r"(\d{1,9})(?:\.0)?", index)
    if number is None or int(number[1]) >= len(pieces):
        reason = f"the token index {index!r} is not one of this text's, 0 to {len(pieces) - 1}."
        raise RowError(reason, "Count from 0, over the words that spaces separate.")
    start, end = pieces[int(number[1])]
    # The row's word may be a part of that token, or a phrase that starts with it.
    uses = lemma_spans(text, word, None) if word else []
    if len(here := [span for span in uses if start <= span[0] < end]) == 1:
        return here[0]
    letters = [at for at in range(start, end) if unicodedata.category(text[at])[0] != "P"]
    return (letters[0], letters[-1] + 1) if letters else (start, end)


def spans_from_word(text: str, word: str, language: str | None, is_word: bool) -> list[Span]:
    """A word's one occurrence, or else its one inflected use."""
    spans = (is_word and _occurrences(text, word, language)) or lemma_spans(text, word, language)
    if len(spans) != 1:
        times = {0: "is not a word of", 2: "occurs twice in"}.get(len(spans), "occurs often in")
        raise RowError(
            f"{word!r} {times} {text[:80]!r}.",
            "Put the use that is meant in [brackets], in this row alone. If that column is "
            f"something else, give {option('columns', {'word' if is_word else 'lemma': ''})}.",
        )
    return spans


def lemma_spans(text: str, lemma: str, language: str | None) -> list[Span]:
    """Where the lemma stands, as it is or in a form that the dictionary knows."""
    tokens = words.split_words(text, language)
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
            # A phrase has the syntax of the word on which its other words depend.
            phrase = {part.syntax.id: part.syntax for part in run if part.syntax}
            head = next((word for word in phrase.values() if word.head not in phrase), None)
            token = Token(text[start:end], start, end, token.segment, syntax=head)
        tokens[first:last] = [replace(token, lemma=words.as_lemma(lemma), is_target=True)]
    sentence.tokens = tokens
    return bool(uses)


def _uses(
    tokens: Sequence[Token], lemmas: frozenset[str], language: str | None
) -> Iterator[tuple[int, int, str]]:
    """Each use's range of tokens, and its lemma. A phrase never takes in a target."""
    end = 0
    for first, token in enumerate(tokens):
        for lemma, parts in _phrases_from(token.form, token.lemma, lemmas, language):
            run = tokens[first : first + len(parts)]
            is_free = len(run) == 1 or not any(
                t.is_target or t.segment != token.segment for t in run
            )
            is_use = len(run) == len(parts) and all(
                any(
                    same_word(word, part, language) for word in _readings(t.form, t.lemma, language)
                )
                for t, part in zip(run, parts, strict=True)
            )
            if first >= end and is_free and is_use:
                end = first + len(run)
                yield first, end, lemma


def _readings(form: str, lemma: str | None, language: str | None) -> list[str]:
    """A token's own lemma, or else its form and the lemma that the dictionary gives that."""
    return [lemma] if lemma else [form, guess_lemma(form, language)]


@lru_cache(maxsize=200_000)
def _phrases_from(
    form: str, lemma: str | None, lemmas: frozenset[str], language: str | None
) -> list[_Phrase]:
    """Those that may begin with this token: the longest first, then the one that it spells."""
    index, readings = _by_first_word(lemmas, language), _readings(form, lemma, language)
    phrases = (p for word in readings for p in index.get(_unaccented(word, language), ()))
    return sorted(phrases, key=lambda phrase: -len(phrase[1]))


@lru_cache(maxsize=1024)
def _by_first_word(lemmas: frozenset[str], language: str | None) -> dict[str, list[_Phrase]]:
    """Each lemma with its words, and also whole, since a corpus may have a phrase as one token."""
    index = defaultdict(list)
    for lemma in sorted(lemmas):
        parts = [token.form for token in words.split_words(lemma.replace("_", " "), language)]
        for phrase in ([lemma], parts) if len(parts) > 1 else ([lemma],):
            index[_unaccented(phrase[0], language)].append((lemma, phrase))
    return dict(index)


def _unaccented(word: str, language: str | None) -> str:
    return unicodedata.normalize("NFD", spelling_key(word, language)).replace("\u0301", "")


def trimmed(text: str, start: int, end: int, characters: str | None = None) -> Span:
    piece = text[start:end]
    return end - len(piece.lstrip(characters)), start + len(piece.rstrip(characters))


def _occurrences(text: str, word: str, language: str | None) -> list[Span]:
    """Where the word is written, in any of its spellings, and not as part of a longer one."""
    folded, offsets = _folded(text, language)
    wanted = r"[\s_]+".join(map(re.escape, re.split(r"[\s_]+", _folded(word, language)[0])))
    matches = re.finditer(f"(?=({wanted}))", folded)
    spans = [trimmed(text, offsets[match.start(1)], offsets[match.end(1)]) for match in matches]
    # Korean writes its particles onto the noun.
    starting = [(a, b) for a, b in spans if a < b and not words.inside_word(text, a)]
    return [s for s in starting if words.is_hangul(word[-1]) or not words.inside_word(text, s[1])]


def _folded(text: str, language: str | None) -> tuple[str, Sequence[int]]:
    """The text spelt as by `spelling_key`, and the offset in `text` of each of its characters."""
    if text.isascii() and spelling_key("I", language) == "i":
        return text.lower(), range(len(text) + 1)
    starts = [at for at in range(len(text)) if not at or not words.joins_previous(text[at])]
    letters = (text[start:end] for start, end in pairwise([*starts, len(text)]))
    folded = [" " if letter.isspace() else spelling_key(letter, language) for letter in letters]
    offsets = [start for start, letter in zip(starts, folded, strict=True) for _ in letter]
    return "".join(folded), [*offsets, len(text)]
