"""Senses for running text: which words and multiwords have one, and which it is."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sensebase.analysis.uses import has_vectors
from sensebase.analysis.wsd.background import SENTENCES_EACH_SIDE
from sensebase.analysis.wsd.best import GlossScorer
from sensebase.analysis.wsd.lemmas import GRAMMATICAL_SYNSETS, Morphology
from sensebase.analysis.wsd.lexicon import Sense, Training, Word, read_lexicon
from sensebase.analysis.wsd.methods import Resources, inventory_languages, summed
from sensebase.analysis.wsd.nearest import Targets
from sensebase.schema.arrays import Matrix, split_like
from sensebase.schema.passages import Passage, Span
from sensebase.schema.quoting import literal
from sensebase.schema.report import columns
from sensebase.store.sql.session import Session
from sensebase.tagging.multiwords import Multiwords, spelt
from sensebase.tagging.readings import Candidate, Reading, ReadingClassifier, choose, readings_of
from sensebase.tagging.texts import Text, TextWord
from sensebase.tagging.typography import SentenceCase, capitals, in_addresses
from sensebase.tagging.usage import CONTENT, read_counts

COLUMNS = columns(
    "sentence: int64, char_start char_end: int32, form lemma pos sense: string,"
    " confidence: double, gloss synset supersense: string"
)
STORED_COLUMNS = COLUMNS.append(pa.field("token_id", pa.int64()))

# The first answers come soon. Later batches are larger, since each has a fixed cost.
_FIRST_BATCH, _LARGEST_BATCH = 1000, 16_000
_MOST_FORMS = 200_000


class Tag(NamedTuple):
    """The sense of the words at some `places` of a text.

    Attributes:
        lemma_confidence: the probability that these words are the sense's lemma, in any sense.
    """

    text: Text
    places: range
    sense: Sense
    confidence: float
    lemma_confidence: float

    @property
    def head(self) -> int:
        """The word that carries it: *looked* in *looked like*, and *course* in *of course*."""
        return self.places[0 if self.sense.pos == "VERB" else -1]

    def row(self) -> dict[str, Any]:
        """Its `STORED_COLUMNS`, and the `text` as it was given."""
        text, (start, end) = self.text, self.text.given_span(self.places)
        given = text.tidied.given if text.tidied else text.text
        return sense_columns(self.sense) | {
            "sentence": text.number,
            "char_start": start,
            "char_end": end,
            "form": given[start:end],
            "lemma": self.sense.headword,
            "confidence": self.confidence,
            "token_id": text.token_ids[self.head] if text.token_ids else None,
            "text": given,
        }


Tagged = tuple[Text, list[Tag]]


def sense_columns(sense: Sense) -> dict[str, Any]:
    values = {"sense": sense.name, "lemma": sense.lemma, "pos": sense.pos}
    if entry := sense.entry:
        values |= {"gloss": entry.gloss, "synset": entry.synset, "supersense": entry.category}
    return values


class _Sentence(NamedTuple):
    """A text whose readings are `chosen`. `total` is the sum of its transformed `vectors`."""

    text: Text
    vectors: Matrix
    top_layer: Matrix
    total: Matrix
    chosen: list[Candidate]

    def target(self, places: range, surroundings: Matrix) -> tuple[Matrix, ...]:
        """A row of each field of `Targets`."""
        words = self.vectors[places]
        total, size = words.sum(axis=0), max(1, int(words.any(axis=1).sum()))
        return total / size, self.total - total, surroundings, self.top_layer[places].mean(axis=0)


class Tagger:
    """It keeps what it has read of the store, so that later texts cost little but the model."""

    def __init__(self, training: Training, inventory: str, language: str | None) -> None:
        self.training, self._inventory, self._language = training, inventory, language
        self._morphology = Morphology.of_text(training.session, training.corpus, language)
        self.classifier = ReadingClassifier(training, self._morphology)
        self._scorer = GlossScorer(training, training.spaces, inventory, cache_profiles=True)
        # Where words are not spaced, any lemma may have been split into several.
        listed = training.session.query(
            f"SELECT DISTINCT lemma_key(lemma) FROM senses WHERE inventory = {literal(inventory)}"
            " AND regexp_matches(lemma, '[^a-zA-Z]')"
        )
        self._multiwords = Multiwords(listed[0].to_pylist(), self.classifier.counts)
        self._sentence_case = SentenceCase(self.classifier.counts)
        self._lemmas: dict[str, list[str]] = {}
        self._readings: dict[str, list[Reading]] = {}
        self._lock = threading.Lock()

    @property
    def description(self) -> str:
        corpus, spaces = self.training.corpus, self.training.spaces
        layers = summed(spaces) if len(spaces) > 1 else f"layer {spaces[0].layer}"
        learnt = f", learnt from {corpus}" if corpus else ""
        return f"Senses of {self._inventory}{learnt}, with {spaces[0].model} and {layers}."

    def tag(
        self, texts: Iterable[Text], min_confidence: float | None = None, *, min_words: int = 1
    ) -> Iterator[Tagged]:
        """Each text with its tags, in order. Memory does not grow with their number."""
        done: list[_Sentence] = []
        waiting: list[_Sentence] = []
        for batch in _batches(texts):
            with self._lock:
                waiting += self._read(batch, min_words) if batch else []
                # The last few sentences wait for the next batch, which is part of their context.
                ready = len(waiting) - (SENTENCES_EACH_SIDE if batch else 0)
                tags = self._senses([*done, *waiting], range(len(done), len(done) + ready))
            for sentence, in_text in zip(waiting, tags, strict=False):
                yield sentence.text, [t for t in in_text if t.confidence >= (min_confidence or 0)]
            done = [*done, *waiting[: len(tags)]][-SENTENCES_EACH_SIDE:]
            del waiting[: len(tags)]

    def vectors(self, texts: Sequence[Text]) -> tuple[list[Matrix], list[Matrix]]:
        """(words, dimension) for each text: summed over the layers, and of the top layer alone."""
        session, spaces = self.training.session, self.training.spaces
        ids = np.array([token for text in texts for token in text.token_ids], np.int64)
        if not any(text.words for text in texts):
            layers = [np.zeros((0, session.state.encoder(spaces[0].model).dimension), np.float32)]
        elif len(ids) and has_vectors(session, ids, spaces).all():
            layers = [session.vectors(space).take(ids) for space in spaces]
        else:
            passages = [
                Passage(t.text, [Span(w.start, w.end) for w in t.words]) for t in texts if t.words
            ]
            encoded = session.embedder(spaces[0].model, passages, [s.layer for s in spaces])
            layers = [np.where(encoded.found[:, None], encoded.words[s.layer], 0) for s in spaces]
        words = [text.words for text in texts]
        return split_like(sum(layers[1:], layers[0]), words), split_like(layers[-1], words)

    def candidates(self, texts: Sequence[Text], vectors: Sequence[Matrix]) -> list[list[Candidate]]:
        """For each text, every word and run of words that has a reading."""
        if len(self._lemmas) > _MOST_FORMS:
            self._lemmas.clear()
        new_forms = {word.form for text in texts for word in text.words} - self._lemmas.keys()
        self._lemmas |= self._morphology.lemmas(sorted(new_forms))
        spans = list(map(self._spans, texts))
        self._look_up(chain(*(lemmas for in_text in spans for lemmas in in_text.values())))
        candidates: list[list[Candidate]] = [[] for _ in texts]
        for text, matrix, in_text, kept in zip(texts, vectors, spans, candidates, strict=True):
            logits, capital = self.classifier.logits(matrix), capitals(text.words, self._language)
            for places, lemmas in in_text.items():
                words, has_capital = [text.words[n] for n in places], not capital.isdisjoint(places)
                if readings := self._readings_of(lemmas, words):
                    kept += [Candidate(spelt(words), readings, logits[places], has_capital, places)]
        return candidates

    def _read(self, given: Sequence[Text], min_words: int) -> Iterator[_Sentence]:
        texts = list(map(self._sentence_case, given)) if self._morphology.is_english else given
        vectors, top_layers = self.vectors(texts)
        candidates = [
            [c for c in in_text if len(c.places) >= min_words and matrix[c.places[0]].any()]
            for in_text, matrix in zip(self.candidates(texts, vectors), vectors, strict=True)
        ]
        self.classifier.weigh(c for in_text in candidates for c in in_text)
        for text, matrix, top, in_text in zip(given, vectors, top_layers, candidates, strict=True):
            # Punctuation says nothing of a sentence's topic.
            is_word = np.array([any(map(str.isalnum, word.form)) for word in text.words], bool)
            is_word &= matrix.any(axis=1)
            words = np.where(is_word[:, None], self._scorer.transform(matrix), 0)
            yield _Sentence(text, words, top, words.sum(axis=0), choose(in_text, text.words))

    def _spans(self, text: Text) -> dict[range, list[str]]:
        """The lemmas that each word, and each run of words, may have."""
        spans = {
            range(place, place + 1): [*self._lemmas[word.form], *filter(None, [word.lemma])]
            for place, word in enumerate(text.words)
        }
        spans |= self._multiwords.find(text.words, self._lemmas)
        skipped = in_addresses(text)
        return {s: lemmas for s, lemmas in spans.items() if skipped.isdisjoint((s[0], s[-1]))}

    def _look_up(self, lemmas: Iterable[str]) -> None:
        if new := sorted(set(lemmas) - self._readings.keys()):
            lexicon = read_lexicon(
                self.training, new, inventory=self._inventory, one_inventory=True
            )
            for lemma in new:
                # The corpus may be tagged from another inventory, whose senses are no answers.
                listed = [sense for sense in lexicon.senses(Word((lemma,), None)) if sense.entry]
                self._readings[lemma] = readings_of(listed)

    def _readings_of(self, lemmas: Iterable[str], words: Sequence[TextWord]) -> list[Reading]:
        """A word that came with a POS keeps it, and its lemma too if the inventory has that."""
        readings = [reading for lemma in dict.fromkeys(lemmas) for reading in self._readings[lemma]]
        if len(words) > 1:
            return [] if all(word.pos == "PROPN" for word in words) else readings
        if words[0].pos is None:
            return readings
        allowed = (words[0].pos, None) if words[0].pos in CONTENT else (words[0].pos,)
        readings = [reading for reading in readings if reading.pos in allowed]
        return [reading for reading in readings if reading.lemma == words[0].lemma] or readings

    def _senses(self, sentences: Sequence[_Sentence], wanted: range) -> list[list[Tag]]:
        """The tags of the `wanted` sentences. Words with the same readings are scored together."""
        groups, targets = defaultdict(list), defaultdict(list)
        for place in wanted:
            sentence, surroundings = sentences[place], _surroundings(sentences, place)
            for candidate in sentence.chosen:
                senses = tuple(sense for reading in candidate.readings for sense in reading.senses)
                groups[senses].append((place, candidate))
                targets[senses].append(sentence.target(candidate.places, surroundings))
        problems = [
            (Targets(*map(np.array, zip(*rows, strict=True))), senses)
            for senses, rows in targets.items()
        ]
        tags: dict[int, list[Tag]] = {place: [] for place in wanted}
        for (senses, uses), scores in zip(
            groups.items(), self._scorer.scores(problems), strict=True
        ):
            scores = self.classifier.applied(scores, senses, [candidate for _, candidate in uses])
            assert scores.confidences is not None
            for (place, candidate), shares in zip(uses, scores.confidences, strict=True):
                sense, confidence = senses[shares.argmax()], float(shares.max())
                of_lemma = float(shares[[other.lemma == sense.lemma for other in senses]].sum())
                if not sense.name.startswith(GRAMMATICAL_SYNSETS):
                    text = sentences[place].text
                    tags[place].append(Tag(text, candidate.places, sense, confidence, of_lemma))
        return [sorted(in_text, key=lambda tag: tag.head) for in_text in tags.values()]


def tagger_for(session: Session, resources: Resources) -> Tagger:
    """The session remembers its last choice, which takes several queries to make."""
    chosen = session.keep("resources", repr(resources), lambda: resources.for_tagging(session))
    return _kept_tagger(*chosen)


def multiword_tags(
    training: Training, inventory: str | None, language: str | None, texts: Iterable[Text]
) -> Iterator[Tag]:
    """The multiwords that `tag` finds, for the commands that are asked about single words.

    There are none without a corpus that shows when words belong together.
    """
    languages = inventory_languages(training.session) if read_counts(training) else {}
    if inventory is None and len(languages) == 1:
        (inventory,) = languages
    if inventory in languages and (not language or languages[inventory] in (None, language)):
        tagger = _kept_tagger(training, inventory, language or languages[inventory])
        yield from (tag for _, tags in tagger.tag(texts, min_words=2) for tag in tags)


def _kept_tagger(training: Training, inventory: str, language: str | None) -> Tagger:
    key = training.selection, tuple(training.spaces), inventory, language
    return training.session.keep("tagger", key, lambda: Tagger(training, inventory, language))


def _surroundings(sentences: Sequence[_Sentence], place: int) -> Matrix:
    """The sum of the word vectors of the nearby sentences in the same document."""
    sentence, document = sentences[place], sentences[place].text.document
    near = sentences[max(0, place - SENTENCES_EACH_SIDE) : place + SENTENCES_EACH_SIDE + 1]
    others = [s.total for s in near if s is not sentence and s.text.document == document]
    return sum([] if document is None else others, np.zeros_like(sentence.total))


def _batches(texts: Iterable[Text]) -> Iterator[list[Text]]:
    """Batches of growing size. A last, empty batch signals that the text has ended."""
    batch, words, size = list[Text](), 0, _FIRST_BATCH
    for text in texts:
        batch.append(text)
        if (words := words + len(text.words) + 1) >= size:
            yield batch
            batch, words, size = [], 0, min(4 * size, _LARGEST_BATCH)
    yield from [batch, []] if batch else [[]]
