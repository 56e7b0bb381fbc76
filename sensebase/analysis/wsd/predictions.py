"""Choosing a sense for each stored instance of a test corpus."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sensebase.analysis.transforms import Transform
from sensebase.analysis.uses import has_vectors, training_corpus
from sensebase.analysis.wsd.background import Surroundings
from sensebase.analysis.wsd.best import Problem
from sensebase.analysis.wsd.lemmas import Lemmatiser, candidate_lemmas, languages_of
from sensebase.analysis.wsd.lexicon import (
    Lexicon,
    Loaded,
    Sense,
    Training,
    Word,
    first_sense,
    most_frequent,
    read_lexicon,
)
from sensebase.analysis.wsd.methods import Method, check_inventory
from sensebase.analysis.wsd.nearest import Targets
from sensebase.errors import QueryError
from sensebase.messages import option, warn
from sensebase.schema.arrays import Ids
from sensebase.schema.quoting import literal_list
from sensebase.store.log.entries import Space
from sensebase.store.sql.selection import Selection
from sensebase.store.sql.session import Session

# Unrelated corpora share a few very short sentences ("Fine."), and that is no cause for alarm.
_STOCK_PHRASE, _CHANCE_SHARE = 20, 0.01

_COLUMNS = (
    "token_id, sentence_id, instance_id, dataset, form, lemma_key(coalesce(lemma, form)) AS lemma,"
    " sense_pos(pos) AS pos, senses"
)


@dataclass(frozen=True)
class Sides:
    """`train` is None when no corpus has senses."""

    train: Selection | None
    test: Selection

    @property
    def corpora(self) -> list[str | None]:
        return [side.corpus for side in (self.train, self.test) if side]


def choose_sides(
    session: Session,
    *,
    train: str | None,
    test: str,
    where: str | None,
    train_where: str | None,
    labels: str | None,
) -> Sides:
    """A label set stands in for gold in each corpus that it labels. The other keeps its gold."""
    state, labelled = session.state, set()
    state.corpus(test)
    if labels is not None:
        state.label_set(labels)
        files = state.table_files("labels")
        labelled = {file.partition.corpus for file in files if file.partition.name == labels}
    corpus = training_corpus(session, train, labels)
    if labels is not None and not labelled & {corpus, test}:
        raise QueryError(f"The label set {labels!r} labels no token of {corpus} or {test}.")
    if train is None and corpus == test:
        # Learning from the test corpus is never a guess that we make.
        corpus = None
    if corpus is None and train_where is not None:
        raise QueryError(
            f"{option('train_where')} narrows a training corpus. Name one with {option('train')}."
        )
    return Sides(
        Selection(corpus, train_where, labels if corpus in labelled else None) if corpus else None,
        Selection(test, where, labels if test in labelled else None),
    )


def read_instances(session: Session, test: Selection, *, every_token: bool) -> pa.Table:
    """The selection's targets, or all its tokens if it has none. They need not have vectors."""
    rows = f"SELECT {_COLUMNS} FROM ({test.sql(session.state)})"
    for narrowed in [""] if every_token else [" WHERE is_target", ""]:
        if len(table := session.query(f"{rows}{narrowed} ORDER BY token_id")):
            return table
    raise QueryError(f"No token of {test.corpus} meets {test.where or 'the selection'}.")


def rows_by_word(words: list[Word]) -> dict[Word, Ids]:
    rows = defaultdict(list)
    for row, word in enumerate(words):
        rows[word].append(row)
    return {word: np.array(own, np.int64) for word, own in rows.items()}


def warn_of_overlap(session: Session, sides: Sides, instances: int) -> None:
    """Look for gold test tokens whose lemma is tagged in the same text on the training side.

    Case, spacing and punctuation are ignored, since editions of a corpus differ in them.
    """
    if sides.train is None:
        return
    train, test = (
        f"(SELECT sentence_id, lemma_key(lemma) AS lemma FROM ({side.sql(session.state)})"
        " WHERE sense IS NOT NULL) JOIN letters USING (sentence_id)"
        for side in (sides.train, sides.test)
    )
    (found,) = session.query(f"""
        WITH letters AS (
            SELECT sentence_id, text, regexp_replace(
                lemma_key(text || coalesce(text_pair, '')), '[\\pP\\pS\\s]+', '', 'g') AS letters
            FROM sentences WHERE corpus IN {literal_list(sides.corpora)}
        )
        SELECT count(*) AS n, arg_max(text, length(letters)) AS text, max(length(letters)) AS size
        FROM (FROM {test}) SEMI JOIN (FROM {train}) USING (lemma, letters)
    """).to_pylist()
    if found["n"] and (found["size"] > _STOCK_PHRASE or found["n"] >= _CHANCE_SHARE * instances):
        warn(
            f"Training and test text overlap, which flatters the scores: {found['n']:,} of the "
            "test instances are in a sentence that is also learnt from, such as "
            f"{found['text'][:60]!r}. To keep them apart, use {option('where')} and "
            f"{option('train_where')}."
        )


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
            check_inventory(self.session.state, option("backoff", "first"))
        train = self.sides.train
        if train is None:
            if self.method.is_best:
                return
            raise QueryError(
                f"There is no corpus to learn senses from. Name one with {option('train')}, or "
                f"use an inventory's glosses with {option('method', 'best')}."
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
        warn(
            f"{(~self._embedded).sum():,} of the {len(self.ids):,} test instances have no vector "
            f"from {space}. They still count in recall. Add them: {remedy}"
        )
