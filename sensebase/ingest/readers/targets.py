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
from sensebase.schema.spelling import spelling_key, unstressed

# An editor's [...], [12] and [T]he are never marks.
MARK = re.compile(r"(?<!\\)\[(?![A-Za-z]\][a-z])([^\[\]]*[^\W\d][^\[\]]*)\]")
_ESCAPED = re.compile(r"\\([\[\]])")
# What stands between the pieces of *gave … up*.
GAP = re.compile(r"\s*(?:\.\.\.|…)\s*")


def same_word(one: str, other: str, language: str | None) -> bool:
    keys = {spelling_key(word, language) for word in (one, other)}
    if language == "el" and (one.isupper() or other.isupper()):
        # Greek capitals are written without accents.
        keys = set(map(unstressed, keys))
    return len(keys) == 1


def agrees(form: str, word: str, language: str | None) -> bool:
    """Whether `word` is that form or its lemma."""
    return same_word(form, word, language) or _is_use(
        words.split_words(form, language), word, language
    )


def unmark(text: str, word: str, language: str | None) -> tuple[str, list[Span]]:
    """The text without its brackets, and their spans. Of several, `word` says which are marks."""
    marks = list(MARK.finditer(text))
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
        reason = f"the token index {index!r} is not one of this text's, 0 to {len(pieces) - 1}."
        raise RowError(reason, "Count from 0, over the words that spaces separate.")
    start, end = pieces[int(numbers[1])]
    for _, later in pieces[int(numbers[1]) + 1 :]:
        if len(text[start:end].replace("_", " ").split()) >= count:
            break
        end = later
    if word and len(inner := _occurrences(text[start:end], word, None)) == 1:
        return start + inner[0][0], start + inner[0][1]
    letters = [at for at in range(start, end) if unicodedata.category(text[at])[0] != "P"]
    return (letters[0], letters[-1] + 1) if letters else (start, end)


def spans_from_word(text: str, word: str, language: str | None, is_word: bool) -> list[Span]:
    """A word's one occurrence, or else its one inflected use. *gave … up* has one for each."""
    if word not in text and GAP.search(word) and all(pieces := GAP.split(word)):
        return [spans_from_word(text, piece, language, is_word)[0] for piece in pieces]
    spans = (is_word and _occurrences(text, word, language)) or lemma_spans(text, word, language)
    # Beside the word's own spelling, a variant is another word: всё and все, Masse and Maße.
    forms = {span: text[span[0] : span[1]] for span in spans}
    if exact := [span for span in spans if _as_written(forms[span]) == _as_written(word)]:
        spans = [s for s in spans if s in exact or not same_word(forms[s], word, language)]
    if len(spans) != 1:
        times = {0: "is not a word of", 2: "occurs twice in"}.get(len(spans), "occurs often in")
        raise RowError(
            f"{word!r} {times} {text[:80]!r}.",
            "Put the use that is meant in [brackets], in this row alone. If that column is "
            f"something else, give {option('columns', {'word' if is_word else 'lemma': ''})}.",
        )
    return spans


def _as_written(word: str) -> str:
    return words.as_lemma(word).replace("\N{SOFT HYPHEN}", "").replace("İ", "i").lower()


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
        if len(parts := _lemma_words(lemma, language)) > 1:
            index[_bare(parts[0], language)].append((len(parts), lemma))
    return dict(index)


def _bare(word: str, language: str | None) -> str:
    """Equal for any two words that are the `same_word`, and for a few more."""
    return unstressed(spelling_key(word, language))


def trimmed(text: str, start: int, end: int, characters: str | None = None) -> Span:
    piece = text[start:end]
    return end - len(piece.lstrip(characters)), start + len(piece.rstrip(characters))


def _placed(tokens: Sequence[str], text: str) -> list[Span]:
    spans, end = [], 0
    for token in tokens:
        start = text.find(token, end)
        if start < 0 or any(map(str.isalnum, text[end:start])):
            remedy = f"To read the tokens as the text, give {option('columns', {'text': 'tokens'})}"
            raise RowError(f"the token {token!r} is not what comes next in {text[:80]!r}.", remedy)
        spans.append((start, end := start + len(token)))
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
    return [token.form for token in words.split_words(lemma.replace("_", " "), language)]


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
