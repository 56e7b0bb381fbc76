"""Choosing a sense for each stored instance of a test corpus."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from sensebase.analysis.disambiguation.best import Problem
from sensebase.analysis.disambiguation.evidence import Targets
from sensebase.analysis.disambiguation.instances import Sides, read_instances, rows_by_word
from sensebase.analysis.disambiguation.lemmas import Lemmatiser, candidate_lemmas, languages_of
from sensebase.analysis.disambiguation.lexicon import (
    Lexicon,
    Sense,
    Word,
    first_sense,
    most_frequent,
    read_lexicon,
)
from sensebase.analysis.disambiguation.methods import Method, check_inventory
from sensebase.analysis.disambiguation.surroundings import Surroundings
from sensebase.analysis.disambiguation.training import Loaded, Training
from sensebase.analysis.rows import has_vectors
from sensebase.analysis.transforms import Transform
from sensebase.schema.arrays import Ids
from sensebase.schema.errors import QueryError
from sensebase.store.entries import Space
from sensebase.store.session import Session

logger = logging.getLogger(__name__)

# Words are taken in batches of about so many values: 600 MB of vectors.
_VALUES_AT_ONCE = 150_000_000


@dataclass(frozen=True)
class Answers:
    """A sense and its score for each instance. An answer by back-off has no score."""

    senses: list[str | None]
    scores: list[float | None]


@dataclass(frozen=True)
class Group:
    """The instances of one word that have a vector, as rows of the task, and its candidates."""

    rows: Ids
    senses: Sequence[Sense]


class Task:
    """Test instances with their candidate senses, ready to be answered in any of `spaces`.

    Spaces are compared on the tokens that they share, on both sides.
    """

    def __init__(
        self,
        session: Session,
        sides: Sides,
        spaces: Sequence[Space],
        method: Method,
        guess: Lemmatiser,
        *,
        backoff: bool,
        every_token: bool,
    ) -> None:
        self.session, self.sides, self.method, self._backoff = session, sides, method, backoff
        self.uses_inventory = backoff or method.is_best
        self.training = Training(session, sides.train, spaces)
        self._check_sources()
        self.instances = read_instances(session, sides.test, every_token=every_token)
        self.ids: Ids = self.instances["token_id"].to_numpy()
        self._embedded = has_vectors(session, self.ids, spaces)
        self._check_vectors(spaces)
        words, self.lexicon = self._words(guess)
        self._groups = [
            Group(rows, self.lexicon.senses(word)) for word, rows in rows_by_word(words).items()
        ]

    def answers(self, spaces: Sequence[Space]) -> Answers:
        """The method's answers, from the sum of these spaces."""
        answers = Answers(self._first_senses(self._backoff), [None] * len(self.ids))
        scorer, least = (
            self.method.scorer(self.training, spaces, self.lexicon),
            self.method.min_confidence,
        )
        for batch in self.batches(spaces):
            found = scorer.scores(*self.load(batch, spaces, scorer.transform))
            for group, scores in zip(batch, found, strict=True):
                kept = scores.values if scores.confidences is None else scores.confidences
                for row, column, values in zip(group.rows, scores.order()[:, 0], kept, strict=True):
                    sure = least is None or values[column] >= least
                    answers.senses[row] = group.senses[column].name if sure else None
                    answers.scores[row] = float(values[column]) if sure else None
        return answers

    def load(
        self, batch: Sequence[Group], spaces: Sequence[Space], transform: Transform
    ) -> tuple[list[Problem], Loaded]:
        wanted = [self.ids[group.rows] for group in batch]
        wanted += [sense.uses for group in batch for sense in group.senses]
        vectors = Loaded(self.session, spaces, transform, np.concatenate(wanted))
        if not self.method.is_best:
            return [(Targets.alone(vectors[self.ids[g.rows]]), g.senses) for g in batch], vectors
        sentences = self.instances["sentence_id"].to_numpy()
        needed = np.unique(np.concatenate([sentences[group.rows] for group in batch]))
        around = Surroundings(self.session, spaces, transform, self.sides.test.corpus, needed)
        targets = (around.of(vectors[self.ids[g.rows]], sentences[g.rows]) for g in batch)
        return list(zip(targets, (group.senses for group in batch), strict=True)), vectors

    def baseline(self) -> list[str | None]:
        """The most frequent sense, or the first if the method may use the inventory."""
        senses = self._first_senses(self.uses_inventory)
        for group in self._groups:
            if sense := most_frequent(group.senses):
                for row in group.rows:
                    senses[row] = sense.name
        return senses

    def _first_senses(self, wanted: bool) -> list[str | None]:
        senses: list[str | None] = [None] * len(self.ids)
        for group in self._groups if wanted else ():
            if sense := first_sense(group.senses):
                for row in group.rows:
                    senses[row] = sense.name
        return senses

    def batches(self, spaces: Sequence[Space]) -> Iterator[list[Group]]:
        """The words that can be answered, in batches whose vectors fit in memory."""
        dimension = self.session.vectors(spaces[0]).dimension
        batch: list[Group] = []
        size = 0
        for group in self._groups:
            rows = group.rows[self._embedded[group.rows]]
            if len(rows) and (senses := self.method.candidates(group.senses)):
                batch.append(Group(rows, senses))
                size += 4 * len(rows) + sum(len(sense.uses) for sense in senses)
            if size * dimension >= _VALUES_AT_ONCE:
                yield batch
                batch, size = [], 0
        if batch:
            yield batch

    def _words(self, guess: Lemmatiser) -> tuple[list[Word], Lexicon]:
        """Without a POS, a lemma is a guess. If it has no senses, the form's others are tried."""
        forms, lemmas, tags = (self.instances[c].to_pylist() for c in ("form", "lemma", "pos"))
        words = [Word((lemma,), pos) for lemma, pos in zip(lemmas, tags, strict=True)]
        lexicon = self._lexicon(words)
        lost = {word for word in set(words) if word.pos is None and not lexicon.senses(word)}
        if not lost:
            return words, lexicon
        rows = [row for row, word in enumerate(words) if word in lost]
        readings = candidate_lemmas(
            self.session,
            [forms[row] for row in rows],
            guess,
            corpus=self.sides.train.corpus if self.sides.train else None,
            languages=languages_of(self.session, self.sides.test.corpus),
        )
        for row in rows:
            words[row] = Word(tuple(readings[forms[row]]), None)
        return words, self._lexicon(words)

    def _lexicon(self, words: Sequence[Word]) -> Lexicon:
        lemmas = sorted({lemma for word in words for lemma in word.lemmas})
        return read_lexicon(
            self.training,
            lemmas,
            inventory=self.method.inventory,
            one_inventory=self.uses_inventory,
        )

    def _check_sources(self) -> None:
        if self._backoff:
            check_inventory(self.session.state, "--backoff first")
        train = self.sides.train
        if train is None:
            if self.method.is_best:
                return
            raise QueryError(
                "There is no corpus to learn senses from. Name one with --train, or use an "
                "inventory's glosses with --method best."
            )
        if not len(self.training.all_uses):
            raise QueryError(
                f"There is nothing to learn from: no selected token of {train.corpus} has both a "
                f"sense and a vector from {' and '.join(map(str, self.training.spaces))}."
            )

    def _check_vectors(self, spaces: Sequence[Space]) -> None:
        if self._embedded.all():
            return
        space = min(spaces, key=lambda space: self.session.vectors(space).has(self.ids).sum())
        remedy = (
            f"sensebase embed --model {space.model} --layers {space.layer} "
            f"--corpus {self.sides.test.corpus}"
        )
        if not self._embedded.any():
            raise QueryError(f"No test instance has a vector from {space}. Add them: {remedy}")
        logger.warning(
            "%s of the %s test instances have no vector from %s. They still count in recall. "
            "Add them: %s",
            *(f"{(~self._embedded).sum():,}", f"{len(self.ids):,}", space, remedy),
        )
