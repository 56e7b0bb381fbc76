"""What the model is shown of a sense. The first span is the headword, and the rest every word."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache

from sensebase.analysis.sense_space.definition_map import DefinitionMap
from sensebase.analysis.sense_space.finding import embedded_definitions
from sensebase.analysis.wsd.lexicon import Entry
from sensebase.errors import InputError
from sensebase.schema.arrays import Matrix
from sensebase.schema.passages import Passage, Span, parse_marked
from sensebase.schema.quoting import literal
from sensebase.store.sql.session import Session

Inflections = Mapping[str, Sequence[str]]
"""The irregular forms of each lemma, in lower case."""

_WORD = re.compile(r"[^\s!-/:-@\[-`{-~]+")
_LONGEST_ENDING = 4
_SHORTEST_STEM = 3


def irregular_forms(session: Session, inventory: str) -> Inflections:
    forms = session.query(
        "SELECT lemma, list(DISTINCT form ORDER BY form) FROM forms"
        f" WHERE inventory = {literal(inventory)} GROUP BY lemma"
    )
    return dict(zip(*(column.to_pylist() for column in forms.columns), strict=True))


def sense_passages(entry: Entry, irregular: Inflections) -> list[Passage]:
    """Its gloss, and then those of its examples that have the word."""
    examples = (example_passage(example, entry.lemma, irregular) for example in entry.examples)
    return [gloss_passage(entry.lemma, entry.synonyms, entry.gloss), *filter(None, examples)]


def mapped_definitions(
    session: Session, definition_map: DefinitionMap, entries: Sequence[Entry]
) -> Matrix:
    senses = [(entry.lemma, entry.synonyms, entry.gloss) for entry in entries]
    return definition_map.definitions(embedded_definitions(session, senses))


def gloss_passage(lemma: str, synonyms: Sequence[str], gloss: str) -> Passage:
    """As "bank - depository, banking company - a financial institution"."""
    head = lemma.replace("_", " ")
    listed = ", ".join(synonyms).replace("_", " ")
    return with_every_word(" - ".join(filter(None, (head, listed, gloss))), Span(0, len(head)))


def example_passage(example: str, lemma: str, irregular: Inflections) -> Passage | None:
    """The example about its bracketed word, or else about a form of `lemma`, if it has one."""
    example = unicodedata.normalize("NFC", example)
    if "[" in example:
        with suppress(InputError):
            marked = parse_marked(example)
            return with_every_word(marked.text, marked.spans[0])
    first, *rest = lemma.lower().split("_")
    match = _pattern(first, tuple(rest), tuple(irregular.get(first, ()))).search(example)
    return with_every_word(example, Span(*match.span())) if match else None


@lru_cache(maxsize=4096)
def _pattern(first: str, rest: tuple[str, ...], irregular: tuple[str, ...]) -> re.Pattern[str]:
    head = "|".join([_inflected(first), *map(re.escape, irregular)])
    words = "[ -]".join([f"(?:{head})", *map(_inflected, rest)])
    # Chinese and Japanese put no spaces around a word.
    if all(unicodedata.east_asian_width(letter) == "W" for letter in first):
        return re.compile(re.escape(first + "".join(rest)))
    return re.compile(rf"(?<!\w){words}(?!\w)", re.IGNORECASE)


def _inflected(word: str) -> str:
    """The word with any short ending, which may replace a last vowel: "raising" for *raise*."""
    if len(word) < _SHORTEST_STEM:
        return re.escape(word)
    stem = word[:-1] if len(word) > _SHORTEST_STEM and word[-1] in "aeiouy" else word
    return rf"{re.escape(stem)}\w{{0,{_LONGEST_ENDING}}}"


def with_every_word(text: str, head: Span) -> Passage:
    return Passage(text, [head, *(Span(*word.span()) for word in _WORD.finditer(text))])
