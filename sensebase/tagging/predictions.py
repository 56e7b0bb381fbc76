"""Choosing a sense for each stored instance of a test corpus."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sensebase.analysis.sense_space.finding import sense_space
from sensebase.analysis.transforms import Transform, shared_transform
from sensebase.analysis.uses import has_vectors, space_columns
from sensebase.analysis.wsd.background import Surroundings
from sensebase.analysis.wsd.best import GlossScorer
from sensebase.analysis.wsd.gold import warn_of_overlap, warn_of_unknown_senses
from sensebase.analysis.wsd.lemmas import Morphology, languages_of, stored_words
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
from sensebase.analysis.wsd.methods import Method, check_inventory, wordnet_in
from sensebase.analysis.wsd.nearest import Problem, Targets
from sensebase.errors import QueryError
from sensebase.messages import call, option, warn
from sensebase.schema.arrays import Floats, Ids, Mask
from sensebase.schema.layers import Layers, format_layers
from sensebase.schema.report import Report, columns
from sensebase.schema.spelling import spelling_key
from sensebase.schema.views import LEMMA
from sensebase.store.log.entries import Space
from sensebase.store.sql.selection import Selection
from sensebase.store.sql.session import Session
from sensebase.tagging.stored_readings import StoredReadings

COLUMNS = columns(
    "token_id: int64, predicted: string, score confidence: double, correct: bool, model: string,"
    " layer: int32"
)

_INSTANCE = (
    f"token_id, sentence_id, instance_id, dataset, form, {LEMMA} AS lemma, sense_pos(pos) AS pos,"
    " senses, is_target"
)
# Words are taken in batches of about so many values: 600 MB of vectors.
_VALUES_AT_ONCE = 150_000_000


def predictions(test: TestSet) -> Report:
    """`correct` is null for a token without gold, and false for one with gold and no answer."""
    hidden = () if test.method.is_best else ("confidence",)
    return Report(test.answers.select(COLUMNS.names), hidden=hidden)


def by_definitions(session: Session, selection: Selection, space: Space) -> Floats:
    """`best` with the inventory that is named as the corpus is, and without any labels.

    A row for each ambiguous word whose gold sense is listed: whether the answer is right, its
    confidence, whether the first sense is right, and the chance of a guess being right.
    """
    corpus = str(selection.corpus)
    method, model, layers = Method("best", inventory=corpus), space.model, space.layer
    test = TestSet(session, method, None, corpus, where=selection.where, model=model, layers=layers)
    if test.train is not None:
        return np.empty((0, 4))
    answers, rows = test.answers.select(["senses", "correct", "confidence"]).to_pylist(), []
    for group in test.groups:
        first, listed = first_sense(group.senses), {sense.name for sense in group.senses}
        for gold, correct, confidence in (answers[row].values() for row in group.rows):
            if first and confidence is not None and len(listed) > 1 and listed.intersection(gold):
                chance = len(listed.intersection(gold)) / len(listed)
                rows.append((correct, confidence, first.name in gold, chance))
    return np.array(rows, float)


@dataclass(frozen=True)
class Group:
    """The instances of one word, as rows of the test set, and its candidate senses.

    They have a `form` if they have no POS, so that their reading is still to be chosen.
    """

    rows: Ids
    senses: Sequence[Sense]
    form: str | None = None


class TestSet:
    """Test instances with their candidate senses, and the answers of each model and layer.

    Models and layers are compared on the tokens that they share, in training and in the test.

    Attributes:
        train: the tokens that are learnt from, or None if no corpus is.
        selection: the tokens that are answered. They need not have vectors.
        runs: for each set of answers, the spaces that are summed for it.
        with_gold: how many of the instances have a sense to be scored against.
    """

    def __init__(
        self,
        session: Session,
        method: Method,
        train: str | None,
        test: str,
        backoff: str = "none",
        where: str | None = None,
        train_where: str | None = None,
        labels: str | None = None,
        tokens: str = "targets",
        model: str | Sequence[str] | None = None,
        layers: Layers | None = None,
    ) -> None:
        spoken = languages_of(session, session.state.corpus(test))
        if method.inventory is None and len(spoken) == 1:
            method = replace(method, inventory=wordnet_in(session, spoken[0]))
        self.session, self.method, self._backoff = session, method, backoff == "first"
        self.uses_inventory = self._backoff or method.is_best
        sides = Selection(train, train_where, labels), Selection(test, where, labels)
        self.train, self.selection = _sides(session, method, *sides)
        learnt = self.train.corpus if self.train else None
        self.runs = method.runs(session.state, model, layers, [learnt, test])
        spaces = [space for summed in self.runs for space in summed]
        transform, self.transform_notes = shared_transform(session, spaces, method.transform)
        self.method = replace(method, transform=transform)
        self.training = Training(session, self.train, spaces)
        self._check_sources()

        self.instances = _read_instances(session, self.selection, every_token=tokens == "all")
        self.ids: Ids = self.instances["token_id"].to_numpy()
        self._gold: list[list[str]] = self.instances["senses"].to_pylist()
        self.with_gold = sum(map(bool, self._gold))
        self._embedded = has_vectors(session, self.ids, spaces)
        self._check_vectors(spaces)
        self._morphology = Morphology(session, learnt, spoken)
        words, self.lexicon = stored_words(
            session, self._morphology, self.instances, self._lexicon, corpus=test
        )
        rows, forms = defaultdict(list), self.instances["form"].to_pylist()
        for row, (word, form) in enumerate(zip(words, forms, strict=True)):
            rows[word, None if word.pos else spelling_key(form)].append(row)
        self.groups = [
            Group(np.array(word_rows), self.lexicon.senses(word), form)
            for (word, form), word_rows in rows.items()
        ]

    @cached_property
    def answers(self) -> pa.Table:
        """For each run and instance: its own columns, `COLUMNS` and what else is to be scored."""
        answers = pa.concat_tables(map(self._answers_in, range(len(self.runs))))
        if self.with_gold and self.train:
            warn_of_overlap(self.session, self.train, self.selection, self.with_gold)
        inventory = self.lexicon.inventory if self.uses_inventory else self.method.inventory
        for side in (self.train, self.selection):
            if self.with_gold and side and side.labels is None:
                warn_of_unknown_senses(self.session, side, inventory, is_used=self.uses_inventory)
        return answers

    def _without_vectors(self, *, by_uses: bool, by_rank: bool) -> NDArray[np.object_]:
        """Each instance's most frequent sense, or failing that the inventory's first, or None."""
        names = np.full(len(self.ids), None)
        for group in self.groups:
            sense = most_frequent(group.senses) if by_uses else None
            if sense := sense or (first_sense(group.senses) if by_rank else None):
                names[group.rows] = sense.name
        return names

    def _answers_in(self, run: int) -> pa.Table:
        spaces, count = self.runs[run], len(self.ids)
        names, values, confidences = self._choose(spaces)
        correct = [
            name in gold if gold else None for name, gold in zip(names, self._gold, strict=True)
        ]
        baseline = self._without_vectors(by_uses=True, by_rank=self.uses_inventory)
        is_mapped = self.method.transform == "senses"
        fitted_on = sense_space(self.session, spaces[-1]).lemmas if is_mapped else []
        return pa.table(
            {
                **dict(zip(self.instances.column_names, self.instances.columns, strict=True)),
                **space_columns(spaces[-1], count),
                "run": pa.repeat(run, count),
                "layers": pa.repeat(format_layers(space.layer for space in spaces), count),
                "predicted": pa.array(names, "string"),
                "score": pa.array(values, from_pandas=True),
                "confidence": pa.array(confidences, from_pandas=True),
                "correct": pa.array(correct, "bool"),
                "most_frequent": pa.array(baseline, "string"),
                "is_fitted_on": pc.is_in(self.instances["lemma"], pa.array(fitted_on, "string")),
            }
        )

    def _choose(self, spaces: Sequence[Space]) -> tuple[NDArray[np.object_], Floats, Floats]:
        """Each instance's sense, score and confidence. An answer by back-off has no score."""
        names = self._without_vectors(by_uses=False, by_rank=self._backoff)
        values, confidences = np.full((2, len(self.ids)), np.nan)
        scorer = self.method.scorer(self.training, spaces, self.lexicon)
        sources = self.session.state.corpora[str(self.selection.corpus)]
        is_semcor = any(source.options.get("reader") == "semcor" for source in sources)
        if is_semcor and isinstance(scorer, GlossScorer) and scorer.definition_map:
            warn("The shipped definition maps were fitted on SemCor, which flatters scores on it.")
        training = replace(self.training, spaces=spaces)
        stored = StoredReadings(training, self._morphology, self.instances)
        untagged = [
            (group.form, group.senses, group.rows[self._embedded[group.rows]])
            for group in self.groups
            if group.form is not None and group.senses
        ]
        left_alone = np.zeros(len(self.ids), bool)
        left_alone[stored.weigh(untagged)] = True
        for batch in self.batches(spaces, without=left_alone):
            batch_scores = scorer.scores(*self.load(batch, spaces, scorer.transform))
            for group, scores in zip(batch, batch_scores, strict=True):
                scores = stored.applied(scores, group.senses, group.rows)
                best = np.arange(len(group.rows)), scores.order()[:, 0]
                names[group.rows] = [group.senses[column].name for column in best[1]]
                values[group.rows] = scores.values[best]
                if scores.confidences is not None:
                    confidences[group.rows] = scores.confidences[best]
        if self.method.is_best:
            for row, name, confidence in stored.multiwords(self.lexicon.inventory):
                names[row], left_alone[row] = name, name is None
                values[row], confidences[row] = np.log(confidence), confidence
        unsure = left_alone | (confidences < (self.method.min_confidence or 0))
        names[unsure], values[unsure], confidences[unsure] = None, np.nan, np.nan
        return names, values, confidences

    def batches(
        self, spaces: Sequence[Space], without: Mask | None = None
    ) -> Iterator[list[Group]]:
        """The words that can be answered, in batches whose vectors fit in memory."""
        # Finding a narrow vector takes more memory than holding it.
        dimension = max(128, self.session.vectors(spaces[0]).dimension)
        batch: list[Group] = []
        size = 0
        answerable = self._embedded if without is None else self._embedded & ~without
        for group in self.groups:
            rows = group.rows[answerable[group.rows]]
            if len(rows) and (senses := self.method.candidates(group.senses)):
                batch.append(Group(rows, senses))
                size += 4 * len(rows) + sum(len(sense.uses) for sense in senses)
            if size * dimension >= _VALUES_AT_ONCE:
                yield batch
                batch, size = [], 0
        if batch:
            yield batch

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
        around = Surroundings(self.session, spaces, transform, self.selection.corpus, needed)
        top = Loaded(self.session, spaces[-1:], Transform(), np.concatenate(wanted[: len(batch)]))
        targets = (
            around.of(vectors[ids], top[ids], sentences[group.rows])
            for group, ids in zip(batch, wanted, strict=False)
        )
        return list(zip(targets, (group.senses for group in batch), strict=True)), vectors

    def _lexicon(self, words: Sequence[Word]) -> Lexicon:
        lemmas = sorted({lemma for word in words for lemma in word.lemmas})
        inventory, is_used = self.method.inventory, self.uses_inventory
        return read_lexicon(self.training, lemmas, inventory=inventory, one_inventory=is_used)

    def _check_sources(self) -> None:
        if self._backoff:
            check_inventory(self.session.state, option("backoff", "first"))
        if self.train is None and not self.method.is_best:
            raise QueryError(
                f"There is no corpus to learn senses from. Name one with {option('train')}, or "
                f"use an inventory's glosses with {option('method', 'best')}."
            )
        if self.train and not len(self.training.sample):
            raise QueryError(
                f"There is nothing to learn from: no selected token of {self.train.corpus} has "
                f"both a sense and a vector from {' and '.join(map(str, self.training.spaces))}."
            )

    def _check_vectors(self, spaces: Sequence[Space]) -> None:
        if self._embedded.all():
            return
        space = min(spaces, key=lambda space: self.session.vectors(space).has(self.ids).sum())
        remedy = call("embed", model=space.model, layers=space.layer, corpus=self.selection.corpus)
        if not self._embedded.any():
            raise QueryError(f"No test instance has a vector from {space}. Add them: {remedy}")
        warn(
            f"{(~self._embedded).sum():,} of the {len(self.ids):,} test instances have no vector "
            f"from {space}. They still count in recall. Add them: {remedy}"
        )


def _sides(
    session: Session, method: Method, train: Selection, test: Selection
) -> tuple[Selection | None, Selection]:
    """A label set stands in for gold in each corpus that it labels. The other keeps its gold."""
    state, labels = session.state, test.labels
    files = [] if labels is None else state.label_files(state.label_set(labels))
    labelled = {file.partition.corpus for file in files}
    corpus = method.training_corpus(session, train, test.corpus)
    if labels is not None and not labelled & {corpus, test.corpus}:
        raise QueryError(f"The label set {labels!r} labels no token of {corpus} or {test.corpus}.")
    test = test if test.corpus in labelled else replace(test, labels=None)
    if corpus is None and train.where is not None:
        raise QueryError(
            f"{option('train_where')} narrows a training corpus. Name one with {option('train')}."
        )
    train = Selection(corpus, train.where, labels if corpus in labelled else None)
    return train if corpus else None, test


def _read_instances(session: Session, test: Selection, *, every_token: bool) -> pa.Table:
    """The selection's targets, or all its tokens if it has none."""
    rows = f"SELECT {_INSTANCE} FROM ({test.sql(session.state)})"
    for narrowed in [""] if every_token else [" WHERE is_target", ""]:
        if len(table := session.query(f"{rows}{narrowed} ORDER BY token_id")):
            return table
    raise QueryError(f"No token of {test.corpus} meets {test.where or 'the selection'}.")
