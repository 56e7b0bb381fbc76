"""Choosing a sense for each stored instance of a test corpus."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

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
from sensebase.analysis.disambiguation.methods import Method
from sensebase.analysis.disambiguation.training import Loaded, Training
from sensebase.schema.errors import QueryError
from sensebase.schema.passages import Ids
from sensebase.store.entries import Space
from sensebase.store.session import Session

logger = logging.getLogger(__name__)

# Words are taken in batches of about so many values: 600 MB of vectors.
_VALUES_AT_ONCE = 150_000_000


@dataclass(frozen=True)
class Answers:
    """A sense and its score for each instance. None is no answer, or an answer by back-off."""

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
        self.training = Training(session, sides.train, spaces)
        self._check_sources()
        self.instances = read_instances(session, sides.test, every_token=every_token)
        self.ids: Ids = self.instances["token_id"].to_numpy()
        self._embedded = np.all([session.vectors(space).has(self.ids) for space in spaces], axis=0)
        self._check_vectors(spaces)
        words, lexicon = self._words(guess)
        self._groups = [
            Group(rows, lexicon.senses(word)) for word, rows in rows_by_word(words).items()
        ]

    def answers(self, spaces: Sequence[Space]) -> Answers:
        """The method's answers, from the sum of these spaces."""
        answers = Answers(self._first_senses(), [None] * len(self.ids))
        transform = self.training.transform(self.method.transform, spaces[0])
        for batch in self._batches(self.session.vectors(spaces[0]).dimension):
            wanted = [self.ids[group.rows] for group in batch]
            wanted += [sense.uses for group in batch for sense in group.senses]
            vectors = Loaded(self.session, spaces, transform, np.concatenate(wanted))
            for group in batch:
                scores = self.method.scores(vectors[self.ids[group.rows]], group.senses, vectors)
                chosen = scores.order()[:, 0]
                for row, column, values in zip(group.rows, chosen, scores.values, strict=True):
                    answers.senses[row] = group.senses[column].name
                    answers.scores[row] = float(values[column])
            del vectors
        return answers

    def baseline(self) -> list[str | None]:
        """The most frequent sense, with the same back-off. It needs no vector."""
        senses = self._first_senses()
        for group in self._groups:
            if sense := most_frequent(group.senses):
                for row in group.rows:
                    senses[row] = sense.name
        return senses

    def _first_senses(self) -> list[str | None]:
        senses: list[str | None] = [None] * len(self.ids)
        for group in self._groups if self._backoff else ():
            if sense := first_sense(group.senses):
                for row in group.rows:
                    senses[row] = sense.name
        return senses

    def _batches(self, dimension: int) -> Iterator[list[Group]]:
        batch: list[Group] = []
        size = 0
        for group in self._groups:
            rows = group.rows[self._embedded[group.rows]]
            if len(rows) and (senses := self.method.candidates(group.senses)):
                batch.append(Group(rows, senses))
                size += len(rows) + sum(len(sense.uses) for sense in senses)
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
            self.training, lemmas, inventory=self.method.inventory, one_inventory=self._backoff
        )

    def _check_sources(self) -> None:
        if self._backoff and not self.session.state.names("senses"):
            raise QueryError(
                "--backoff first needs an inventory, and the store has none. Add one: "
                "sensebase inventory add wordnet"
            )
        train = self.sides.train
        if train is None:
            raise QueryError("There is no corpus to learn senses from. Name one with --train.")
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
