"""Senses for running text: which words and multiwords have one, and which it is."""

import threading
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sensebase.analysis.transforms import Transform
from sensebase.analysis.uses import has_vectors
from sensebase.analysis.wsd.background import SENTENCES_EACH_SIDE
from sensebase.analysis.wsd.best import GlossScorer
from sensebase.analysis.wsd.lemmas import (
    GRAMMATICAL_SYNSETS,
    Morphology,
    TextWord,
    capitals,
    is_grammatical,
    spelt,
)
from sensebase.analysis.wsd.lexicon import Loaded, Sense, Training, Word, read_lexicon
from sensebase.analysis.wsd.methods import Method
from sensebase.analysis.wsd.nearest import Targets
from sensebase.analysis.wsd.wordnets import inventory_for, inventory_languages, model_for
from sensebase.errors import InputError, QueryError
from sensebase.ingest.records import Tidied
from sensebase.messages import call, option
from sensebase.schema.arrays import Floats, Matrix
from sensebase.schema.layers import Layers
from sensebase.schema.passages import Passage, Span
from sensebase.schema.report import columns
from sensebase.schema.spelling import spelling_key
from sensebase.store.sql.selection import Selection
from sensebase.store.sql.session import Session
from sensebase.tagging.readings import (
    LEAST_LIKELY,
    Cues,
    Reading,
    ReadingClassifier,
    contenders,
    readings_of,
)
from sensebase.tagging.typography import SentenceCase, in_addresses
from sensebase.tagging.usage import CONTENT, read_counts, split_spellings

COLUMNS = columns(
    "sentence: int64, char_start char_end: int32, form lemma pos sense: string,"
    " confidence: double, gloss synset supersense: string"
)
STORED_COLUMNS = COLUMNS.append(pa.field("token_id", pa.int64()))

# The first answers come soon. Later batches are larger, since each has a fixed cost.
_FIRST_BATCH, _LARGEST_BATCH = 1000, 16_000
_MOST_FORMS = 200_000


@dataclass(frozen=True)
class Text:
    """A sentence to tag. Consecutive ones of the same `document` are each other's context.

    Attributes:
        token_ids: those of its words, if it is stored.
        origin: whatever the caller wants back with the tags.
    """

    text: str
    words: Sequence[TextWord]
    document: Hashable = None
    token_ids: Sequence[int] = ()
    origin: object = None


class Origin(NamedTuple):
    """Where a `Text` came from: at `shift` in the sentence as it was `given`, the `number`th.

    Attributes:
        lines, columns: its lines, if it was read from CoNLL-U, and the names of their columns.
        word_ids: the number that each word has in a treebank.
        syntax: each word's CoNLL-U cells by column name, if it is a stored treebank's.
        tidied: the way back to `given`, if marks were taken out. `shift` then counts without them.
    """

    number: int
    given: str
    shift: int = 0
    lines: Sequence[str] = ()
    columns: Sequence[str] = ()
    word_ids: Sequence[int] = ()
    sent_id: str | None = None
    syntax: Sequence[Mapping[str, str | None]] = ()
    tidied: Tidied | None = None

    def given_span(self, start: int, end: int) -> tuple[int, int]:
        span = self.shift + start, self.shift + end
        return self.tidied.given_span(*span) if self.tidied else span


def given_word(form: str, start: int, end: int, lemma: str | None, pos: str | None) -> TextWord:
    """A word from a file. Its lemma is dropped if it has no POS, since the reader guessed it."""
    pos = None if pos == "X" else pos
    return TextWord(form, start, end, spelling_key(lemma) if pos and lemma else None, pos)


class Tag(NamedTuple):
    """The sense of a sentence's words from `first` to `last`, inclusive.

    Attributes:
        lemma_confidence: the probability that these words are the sense's lemma, in any sense.
    """

    first: int
    last: int
    sense: Sense
    confidence: float
    lemma_confidence: float

    @property
    def head(self) -> int:
        """The word that carries it: *looked* in *looked like*, and *course* in *of course*."""
        return self.first if self.sense.pos == "VERB" else self.last


Tagged = tuple[Text, Sequence[Tag]]


@dataclass(eq=False)
class Candidate:
    """Words that the inventory may know. `likely` has the probability of each reading."""

    first: int
    last: int
    form: str
    readings: Sequence[Reading]
    likely: Floats = field(default_factory=lambda: np.empty(0))


@dataclass
class _Read:
    """A sentence whose readings are chosen. `total` is the sum of its transformed words."""

    text: Text
    vectors: Matrix
    top_layer: Matrix
    total: Matrix
    chosen: list[Candidate]


class Tagger:
    """It keeps what it has read of the store, so that later texts cost little but the model."""

    def __init__(
        self,
        session: Session,
        train: str | None,
        labels: str | None,
        train_where: str | None,
        inventory: str | None,
        language: str | None,
        model: str | None,
        layers: Layers | None,
    ) -> None:
        if not session.state.names("senses"):
            raise QueryError(
                "Tagging needs an inventory, and the store has none. Add your own dictionary, or "
                f"for a first answer in English: {call('add_inventory', path='wordnet')}. For "
                f"the most accurate tags: {call('prepare', language='english')}"
            )
        method = Method("best", inventory=inventory)
        corpus = method.training_corpus(session, train, labels)
        if corpus is None and train_where is not None:
            raise QueryError(
                f"{option('train_where')} narrows a training corpus, and no corpus has senses."
            )
        if corpus and not (train or labels or method.learns_from(session, corpus)):
            corpus = None
        self.spaces, *others = method.runs(
            session.state, model or model_for(session, inventory, language), layers, [corpus]
        )
        if others:
            raise InputError(f"Text is tagged with one {option('model')}. Give just one.")
        self.corpus = corpus
        side = Selection(corpus, train_where, labels) if corpus else None
        self._session, self._training = session, Training(session, side, self.spaces)
        if side and not len(self._training.all_uses):
            raise QueryError(
                f"No selected token of {corpus} has both a sense and a vector from "
                f"{self.spaces[-1]}. Add them: "
                + call("embed", model=self.spaces[-1].model, corpus=corpus)
            )
        self.inventory, self.language = inventory_for(self._training, inventory, language)
        self._morphology = Morphology(session, corpus, [self.language] if self.language else None)
        self.classifier = ReadingClassifier(self._training, self.spaces, self._morphology)
        self._scorer = GlossScorer(self._training, self.spaces, self.inventory, cache_profiles=True)
        spellings = split_spellings(self.classifier.counts)
        self._multiwords = self._morphology.multiwords(self.inventory, spellings)
        self._sentence_case = SentenceCase(self.classifier.counts)
        self._lemmas: dict[str, list[str]] = {}
        self._readings: dict[str, list[Reading]] = {}
        self._lock = threading.Lock()

    def tag(
        self, texts: Iterable[Text], *, only_multiwords: bool = False
    ) -> Iterator[tuple[Text, list[Tag]]]:
        """Each text with its tags, in order. Memory does not grow with their number."""
        done: list[_Read] = []
        waiting: list[_Read] = []
        for batch in _batches(texts):
            with self._lock:
                waiting += self._read(batch, only_multiwords=only_multiwords)
                # The last few sentences wait for the next batch, which is part of their context.
                ready = len(waiting) - (SENTENCES_EACH_SIDE if batch else 0)
                tags = self._senses([*done, *waiting], range(len(done), len(done) + ready))
            yield from zip((read.text for read in waiting), tags, strict=False)
            done = [*done, *waiting[: len(tags)]][-SENTENCES_EACH_SIDE:]
            del waiting[: len(tags)]

    # Which words have a sense, and under which lemma

    def vectors(self, texts: Sequence[Text]) -> tuple[list[Matrix], list[Matrix]]:
        """(words, dimension) for each text: summed over the layers, and of the top layer alone."""
        session, spaces = self._session, self.spaces
        ids = np.array([token for text in texts for token in text.token_ids], np.int64)
        if not any(text.words for text in texts):
            layers = [np.zeros((0, session.vectors(spaces[0]).dimension), np.float32)]
        elif len(ids) and has_vectors(session, ids, spaces).all():
            layers = [Loaded(session, [space], Transform(), ids)[ids] for space in spaces]
        else:
            passages = [
                Passage(t.text, [Span(w.start, w.end) for w in t.words]) for t in texts if t.words
            ]
            encoded = session.embedder(spaces[0].model, passages, [s.layer for s in spaces])
            layers = [np.where(encoded.found[:, None], encoded.words[s.layer], 0) for s in spaces]
        ends = np.cumsum([len(text.words) for text in texts])[:-1]
        return np.split(sum(layers[1:], layers[0]), ends), np.split(layers[-1], ends)

    def candidates(self, texts: Sequence[Text]) -> list[list[Candidate]]:
        """For each text, every word and run of words that has a reading."""
        if len(self._lemmas) > _MOST_FORMS:
            self._lemmas.clear()
        new = {word.form for text in texts for word in text.words} - self._lemmas.keys()
        self._lemmas |= self._morphology.lemmas(sorted(new))
        spans = []
        for text in texts:
            by_span = {(n, n): self._lemmas_of(word) for n, word in enumerate(text.words)}
            by_span |= self._multiwords.find(text.words, self._lemmas)
            skipped = in_addresses(text.text, text.words)
            spans.append(
                {ends: lemmas for ends, lemmas in by_span.items() if skipped.isdisjoint(ends)}
            )
        self._look_up(
            {lemma for by_span in spans for lemmas in by_span.values() for lemma in lemmas}
        )
        return [
            [
                Candidate(first, last, spelt(text.words[first : last + 1]), readings)
                for (first, last), lemmas in by_span.items()
                if (readings := self._readings_of(lemmas, text.words[first : last + 1]))
            ]
            for text, by_span in zip(texts, spans, strict=True)
        ]

    def cues(
        self,
        texts: Sequence[Text],
        vectors: Sequence[Matrix],
        candidates: Sequence[Sequence[Candidate]],
    ) -> Iterator[tuple[list[Candidate], Cues]]:
        """The candidates of each form, with what is known of each."""
        groups = defaultdict(list)
        for text, matrix, in_text in zip(texts, vectors, candidates, strict=True):
            logits = self.classifier.logits(matrix)
            capital = capitals(text.words, self.language)
            for candidate in in_text:
                words = slice(candidate.first, candidate.last + 1)
                key = candidate.form, words.stop - words.start, *(r[:2] for r in candidate.readings)
                groups[key].append((candidate, logits[words], any(capital[words])))
        for rows in groups.values():
            alike, logits_of, capital_of = zip(*rows, strict=True)
            yield list(alike), Cues(alike[0].form, np.stack(logits_of), np.array(capital_of))

    def _read(self, given: Sequence[Text], *, only_multiwords: bool = False) -> list[_Read]:
        if not given:
            return []
        texts = list(map(self._recased, given)) if self._morphology.is_english else given
        vectors, top_layers = self.vectors(texts)
        candidates = self.candidates(texts)
        if only_multiwords:
            candidates = [[c for c in in_text if c.first < c.last] for in_text in candidates]
        for alike, cues in self.cues(texts, vectors, candidates):
            weighed = self.classifier.weigh(cues, alike[0].readings)
            for candidate, likely in zip(alike, weighed, strict=True):
                candidate.likely = likely
        read = []
        for text, matrix, top_layer, in_text in zip(
            given, vectors, top_layers, candidates, strict=True
        ):
            has_vector, words = np.asarray(matrix.any(axis=1)), self._scorer.transform(matrix)
            # Punctuation says nothing of a sentence's topic.
            is_word = np.array([any(map(str.isalnum, word.form)) for word in text.words], bool)
            words[~(has_vector & is_word)] = 0
            kept = [c for c in in_text if has_vector[c.first]]
            read.append(_Read(text, words, top_layer, words.sum(axis=0), choose(kept, text.words)))
        return read

    def _recased(self, text: Text) -> Text:
        string, words = self._sentence_case(text.text, text.words)
        return replace(text, text=string, words=words)

    def _lemmas_of(self, word: TextWord) -> list[str]:
        lemmas = self._lemmas[word.form]
        return lemmas if word.lemma in (None, *lemmas) else [*lemmas, str(word.lemma)]

    def _look_up(self, lemmas: set[str]) -> None:
        if new := sorted(lemmas - self._readings.keys()):
            lexicon = read_lexicon(
                self._training, new, inventory=self.inventory, one_inventory=True
            )
            for lemma in new:
                # The corpus may be tagged from another inventory, whose senses are no answers.
                listed = [sense for sense in lexicon.senses(Word((lemma,), None)) if sense.entry]
                self._readings[lemma] = readings_of(listed)

    def _readings_of(self, lemmas: Iterable[str], words: Sequence[TextWord]) -> list[Reading]:
        """A word that came with a POS keeps it, and its lemma too if the inventory has that."""
        readings = [reading for lemma in lemmas for reading in self._readings[lemma]]
        if len(words) > 1:
            return [] if all(word.pos == "PROPN" for word in words) else readings
        if words[0].pos is None:
            return readings
        allowed = (words[0].pos, None) if words[0].pos in CONTENT else (words[0].pos,)
        readings = [reading for reading in readings if reading.pos in allowed]
        return [reading for reading in readings if reading.lemma == words[0].lemma] or readings

    # Which sense

    def _senses(self, reads: Sequence[_Read], wanted: range) -> list[list[Tag]]:
        groups = defaultdict(list)
        for place in wanted:
            around = _surroundings(reads, place)
            for candidate in reads[place].chosen:
                close = contenders(candidate.likely[None])[0]
                readings = tuple(r for r, c in zip(candidate.readings, close, strict=True) if c)
                groups[readings].append((place, candidate, candidate.likely[close], around))
        problems = []
        for readings, rows in groups.items():
            word_vectors = [reads[place].vectors[c.first : c.last + 1] for place, c, _, _ in rows]
            sums = np.array([words.sum(axis=0) for words in word_vectors])
            sizes = np.array(
                [[max(1, words.any(axis=1).sum())] for words in word_vectors], np.float32
            )
            others = np.array([reads[row[0]].total for row in rows]) - sums
            around = np.array([row[3] for row in rows])
            top = [
                reads[place].top_layer[c.first : c.last + 1].mean(axis=0) for place, c, _, _ in rows
            ]
            targets = Targets(sums / sizes, others, around, np.array(top))
            problems.append((targets, [sense for r in readings for sense in r.senses]))

        tags: dict[int, list[Tag]] = {place: [] for place in wanted}
        scored = zip(groups.items(), problems, self._scorer.scores(problems), strict=True)
        for (readings, rows), (_, senses), scores in scored:
            likely = np.array([row[2] for row in rows])
            scores = self.classifier.applied(scores, senses, readings, likely)
            assert scores.confidences is not None
            for (place, c, _, _), column, confidences in zip(
                rows, scores.order()[:, 0], scores.confidences, strict=True
            ):
                best = senses[column]
                of_lemma = confidences[[sense.lemma == best.lemma for sense in senses]].sum()
                tag = Tag(c.first, c.last, best, float(confidences[column]), float(of_lemma))
                if not tag.sense.name.startswith(GRAMMATICAL_SYNSETS):
                    tags[place].append(tag)
        return [sorted(in_text, key=lambda tag: tag.first) for in_text in tags.values()]


def kept_tagger(session: Session, *options: Any) -> Tagger:
    """A `Tagger` with these options. The session reuses its last one if the options are equal."""
    return session.keep("tagger", repr(options), lambda: Tagger(session, *options))


def multiword_tags(
    training: Training, inventory: str | None, language: str | None, texts: Iterable[Text]
) -> Iterator[tuple[Text, Tag]]:
    """The multiwords that `tag` finds, for the commands that are asked about single words.

    There are none without a corpus that shows when words belong together.
    """
    session, side, spaces = training.session, training.selection, training.spaces
    if side is None or not read_counts(training):
        return
    languages = inventory_languages(session)
    if inventory is None and len(languages) == 1:
        (inventory,) = languages
    if inventory is None or (language and languages[inventory] not in (None, language)):
        return
    learnt, layers = (side.corpus, side.labels, side.where), [space.layer for space in spaces]
    tagger = kept_tagger(session, *learnt, inventory, language, spaces[0].model, layers)
    for text, tags in tagger.tag(texts, only_multiwords=True):
        yield from ((text, tag) for tag in tags)


def choose(candidates: Sequence[Candidate], words: Sequence[TextWord]) -> list[Candidate]:
    """Those to tag, which do not overlap: the longest first, and of those the likeliest.

    A word's readings lose the probability that it belongs to a multiword after all.
    """
    alone, taken, chosen = np.ones(len(words)), set[int](), []
    totals = {candidate: float(candidate.likely.sum()) for candidate in candidates}
    for c in sorted(candidates, key=lambda c: (c.first - c.last, -totals[c])):
        places = range(c.first, c.last + 1)
        if taken.intersection(places):
            continue
        kind = "word" if c.first == c.last else "multiword"
        # A POS that came with the word is trusted, so its readings share all the probability.
        if kind == "word" and words[c.first].pos and totals[c]:
            c.likely, totals[c] = c.likely / totals[c], 1
        if totals[c] < LEAST_LIKELY[kind]:
            if kind == "multiword":
                alone[places] *= 1 - totals[c]
            continue
        taken.update(places)
        if not is_grammatical(*c.readings[int(c.likely.argmax())][:2]):
            c.likely = c.likely * alone[places].min()
            chosen.append(c)
    return chosen


def _surroundings(reads: Sequence[_Read], place: int) -> Matrix:
    """The sum of the word vectors of the nearby sentences in the same document."""
    sentence = reads[place]
    near = reads[max(0, place - SENTENCES_EACH_SIDE) : place + SENTENCES_EACH_SIDE + 1]
    total = np.zeros_like(sentence.total)
    for other in near if sentence.text.document is not None else ():
        if other is not sentence and other.text.document == sentence.text.document:
            total += other.total
    return total


def _batches(texts: Iterable[Text]) -> Iterator[list[Text]]:
    """Batches of growing size. A last, empty batch signals that the text has ended."""
    batch, words, size = list[Text](), 0, _FIRST_BATCH
    for text in texts:
        batch.append(text)
        if (words := words + len(text.words) + 1) >= size:
            yield batch
            batch, words, size = [], 0, min(4 * size, _LARGEST_BATCH)
    if batch:
        yield batch
    yield []
