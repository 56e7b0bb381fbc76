"""What readers are told, and what they produce: sources of sentences of tokens."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

Span = tuple[int, int]


@dataclass(frozen=True)
class ReadOptions:
    """The reading options of one ingest, which `Database.ingest` describes.

    `lemma` is the one word that the corpus is about, and `lemmas` several in its place.
    """

    reader: str | None = None
    parallel: bool = False
    columns: Mapping[str, str] = field(default_factory=dict)
    language: str | None = None
    lemma: str | None = None
    meta: Mapping[str, str] = field(default_factory=dict)
    encoding: str | None = None
    spacy: str | None = None
    skip_faulty: bool = False
    lemmas: Sequence[str] = ()
    only_matches: bool = False
    default_language: str | None = None

    @property
    def words(self) -> frozenset[str]:
        """The lemma or lemmas."""
        return frozenset(self.lemmas if self.lemma is None else [self.lemma])

    def given(self) -> dict[str, object]:
        """Only the options that were set, so that a new option leaves old sources equal."""
        values = vars(self).items()
        return {name: dict(v) if isinstance(v, Mapping) else v for name, v in values if v}


@dataclass(frozen=True, slots=True)
class Syntax:
    """A word's columns in CoNLL-U, other than its form, lemma and UPOS. Each `_` is None or empty.

    `id` is the file's number for the word, and `head` that of its head, or 0 for the root.
    `extra` has the further columns of CoNLL-U Plus by name, such as `PARSEME:MWE`.
    """

    id: int
    xpos: str | None = None
    feats: Mapping[str, str] = field(default_factory=dict)
    head: int | None = None
    deprel: str | None = None
    deps: str | None = None
    misc: Mapping[str, str] = field(default_factory=dict)
    extra: Mapping[str, str] = field(default_factory=dict)


# Tokens and sentences are not frozen, since that makes each several times dearer to build.
@dataclass(slots=True)
class Token:
    """One word occurrence.

    Offsets are half-open code points into the text of its segment. `form` is that slice, except
    for the words of a contraction (French *du* = *de* + *le*), which share its span.
    `pos` is a Universal POS tag, and `senses` the gold keys in the source's order.
    """

    form: str
    char_start: int
    char_end: int
    segment: int = 0
    lemma: str | None = None
    pos: str | None = None
    senses: tuple[str, ...] = ()
    is_target: bool = False
    instance_id: str | None = None
    syntax: Syntax | None = None


class Tidied(NamedTuple):
    """A `text` without the marks of the one that was `given`, and the way back to that one.

    Each character of `text` comes from the span of `given` that `starts` and `ends` have for it.
    """

    text: str
    given: str
    starts: Sequence[int]
    ends: Sequence[int]

    def given_span(self, start: int, end: int) -> Span:
        return self.starts[start], self.ends[end - 1]

    def part(self, start: int, end: int) -> Tidied:
        """A slice without the spaces around it. Its `given` keeps the marks at its edges."""
        piece = self.text[start:end]
        start, end = end - len(piece.lstrip()), start + len(piece.rstrip())
        first = self.ends[start - 1] if start else 0
        last = self.starts[end] if end < len(self.text) else len(self.given)
        starts = [at - first for at in self.starts[start:end]]
        ends = [at - first for at in self.ends[start:end]]
        return Tidied(piece.strip(), self.given[first:last], starts, ends)


@dataclass(slots=True)
class Sentence:
    """A sentence or sentence pair, with its tokens in reading order across both segments.

    Consecutive sentences with the same non-null `document` are neighbours for `context`.
    In parallel text, `row` counts from 0, gaps included, and a row's sentences come together.
    From CoNLL-U, `lines` has the sentence as it was written, with its comments, ranges and empty
    nodes, so that it can be written back. A token's line is the one with its `syntax.id`, and
    `columns` names a line's cells.
    If marks were taken out of the text, `tidied` leads back to each segment as it was given.
    """

    text: str
    tokens: Sequence[Token] = ()
    text_pair: str | None = None
    dataset: str | None = None
    document: str | None = None
    language: str | None = None
    parallel_id: str | None = None
    meta: Mapping[str, str] = field(default_factory=dict)
    row: int | None = field(default=None, compare=False)
    lines: Sequence[str] = field(default=(), compare=False)
    columns: Sequence[str] = field(default=(), compare=False)
    tidied: Sequence[Tidied] = field(default=(), compare=False)


@dataclass(frozen=True, slots=True)
class Source:
    """One file, archive member or batch of records, ready to be read.

    Attributes:
        name: its path from the argument's parent folder, with `/`. Unique within one command.
        content_hash: SHA-256 over everything that it is read from, gold keys included.
        options: the reader's name and the options that shape the rows, as JSON values.
        read: yields the sentences, in the same order each time. A caller that may stop early
            gives it a list, and then runs the checks that the reader has put there.
        origin: the absolute path that it was found at, if any.
        path: the file that `read` opens, which may have been unpacked into a scratch folder.
    """

    name: str
    content_hash: str
    options: Mapping[str, object]
    read: Callable[..., Iterator[Sentence]]
    origin: str | None
    path: Path


@dataclass(frozen=True, slots=True)
class InventorySense:
    """One sense of a dictionary. `rank` counts from 1 within its lemma and POS.

    `synset` names the meaning that it shares with its `synonyms`, `category` is a broad class
    (WordNet's lexicographer file), and `related` lists the synsets that its own points to.
    """

    sense: str
    lemma: str
    pos: str | None
    rank: int
    gloss: str
    examples: tuple[str, ...] = ()
    synonyms: tuple[str, ...] = ()
    synset: str | None = None
    category: str | None = None
    related: tuple[str, ...] = ()

    @property
    def word(self) -> tuple[str, str | None]:
        """Its lemma and POS, told apart from others as they are when senses are matched."""
        return self.lemma.lower(), {"AUX": "VERB", "PROPN": "NOUN"}.get(self.pos or "", self.pos)


def ranked(senses: Iterable[InventorySense]) -> list[InventorySense]:
    """Each word's senses are ranked in the order in which they come."""
    counts: Counter[tuple[str, str | None]] = Counter()
    in_order = []
    for sense in senses:
        counts[sense.word] += 1
        in_order.append(replace(sense, rank=counts[sense.word]))
    return in_order


@dataclass(frozen=True, slots=True)
class Inventory:
    """A dictionary's senses, and its irregular forms as (form, lemma, pos).

    A wordnet also has its `language`, `synsets` as (synset, an id that others know it by), and
    `relations` as (synset, relation, target).
    """

    senses: Sequence[InventorySense]
    forms: Sequence[tuple[str, str, str | None]] = ()
    synsets: Sequence[tuple[str, str]] = ()
    language: str | None = None
    is_princeton: bool = False
    relations: Sequence[tuple[str, str, str]] = ()
