"""The method `best`: every listed sense is a candidate, scored by a fitted mix of its evidence."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np
from numpy.typing import NDArray

from sensebase.analysis.wsd.background import Background
from sensebase.analysis.wsd.glosses import example_passage, gloss_passage
from sensebase.analysis.wsd.lexicon import Loaded, Sense, Training
from sensebase.analysis.wsd.nearest import Problem, Scores, Targets, blocks
from sensebase.schema.arrays import Ids, Matrix, unit_rows
from sensebase.schema.passages import Passage
from sensebase.schema.quoting import literal
from sensebase.store.files.gloss_vectors import gloss_vectors
from sensebase.store.log.entries import Space

# Views of a sense. The category is too coarse to be blended with the others.
BLENDED = ("centroid", "synset", "related", "headword", "gloss", "examples")
TOPICAL = ("synset", "related", "gloss")


@dataclass(frozen=True)
class Evidence:
    """All that is known of one word's candidate senses. Whatever a sense lacks is zero.

    Attributes:
        views: each of `BLENDED` and "category" → unit (senses, dimension).
        nearest_use: (targets, senses), the cosine to the sense's nearest training use.
        nearest_example: the same for the inventory's examples.
        counts: (senses,) of training uses.
        ranks: (senses,) in the inventory, from 1.
    """

    targets: Targets
    views: Mapping[str, Matrix]
    nearest_use: Matrix
    nearest_example: Matrix
    counts: Ids
    ranks: NDArray[np.floating]


def features(evidence: Evidence) -> dict[str, NDArray[np.floating]]:
    """Each feature as (targets, senses), or as (senses,) if the target does not matter."""
    views, targets = evidence.views, evidence.targets
    words, log_counts = unit_rows(targets.vectors), np.log1p(evidence.counts)
    topics = _blend(views, TOPICAL)
    return {
        "blend": words @ _blend(views, BLENDED).T,
        **{name: words @ view.T for name, view in views.items()},
        "nearest_use": evidence.nearest_use,
        "nearest_use_by_log_count": evidence.nearest_use * log_counts,
        "nearest_use_or_example": np.maximum(evidence.nearest_use, evidence.nearest_example),
        "sentence": unit_rows(targets.sentences) @ topics.T,
        "surroundings": unit_rows(targets.surroundings) @ topics.T,
        **{
            f"has_{name}": views[name].any(axis=1).astype(np.float32)
            for name in ("centroid", "synset", "related", "examples")
        },
        "log_count": log_counts,
        "log_rank": np.log(evidence.ranks),
    }


def _blend(views: Mapping[str, Matrix], names: Sequence[str]) -> Matrix:
    return unit_rows(np.sum([views[name] for name in names], axis=0))


_SENSES_AT_ONCE = 4000


@cache
def shipped_weights() -> dict[str, dict[str, float]]:
    """The weight of each feature in each setting, as benchmarks/wsd_best.py fits them."""
    text = files(__package__).joinpath("weights.json").read_text(encoding="utf-8")
    weights: dict[str, dict[str, float]] = json.loads(text)
    return weights


def setting(*, corpus: bool, synsets: bool) -> str:
    return ("wordnet" if synsets else "dictionary") + (" and corpus" if corpus else " alone")


def weigh(evidence: Evidence, weights: Mapping[str, float]) -> Scores:
    """A score is the weighted sum of the features, and the confidences are their softmax."""
    values, found = np.zeros(evidence.nearest_use.shape), features(evidence)
    for name, weight in weights.items():
        values += weight * found[name]
    odds = np.exp(values - values.max(axis=1, keepdims=True))
    return Scores(values, confidences=odds / odds.sum(axis=1, keepdims=True))


class Best:
    def __init__(self, training: Training, spaces: Sequence[Space], inventory: str) -> None:
        self._session, self._spaces = training.session, spaces
        self._background = Background(training, spaces, inventory)
        self.transform = self._background.transform
        forms = self._session.query(
            "SELECT lemma, list(DISTINCT form ORDER BY form) FROM forms"
            f" WHERE inventory = {literal(inventory)} GROUP BY lemma"
        )
        self._irregular = dict(zip(*(column.to_pylist() for column in forms.columns), strict=True))

    def scores(self, problems: Sequence[Problem], vectors: Loaded) -> Iterator[Scores]:
        """An only sense wins without its gloss being embedded."""
        found = self.evidence([problem for problem in problems if len(problem[1]) > 1], vectors)
        for targets, senses in problems:
            if len(senses) == 1:
                certain = np.ones((len(targets.vectors), 1))
                yield Scores(np.zeros_like(certain), confidences=certain)
                continue
            name = setting(
                corpus=self._background.has_corpus or any(len(sense.uses) for sense in senses),
                synsets=any(sense.entry and sense.entry.synset for sense in senses),
            )
            yield weigh(next(found), shipped_weights()[name])

    def evidence(self, problems: Sequence[Problem], vectors: Loaded) -> Iterator[Evidence]:
        sizes = np.cumsum([len(senses) for _, senses in problems]) // _SENSES_AT_ONCE
        for size in np.unique(sizes):
            part = [problems[row] for row in np.flatnonzero(sizes == size).tolist()]
            texts = self._texts([sense for _, senses in part for sense in senses])
            for targets, senses in part:
                yield self._evidence(targets, senses, texts, vectors)

    def _texts(self, senses: Sequence[Sense]) -> dict[Sense, tuple[Matrix, Matrix]]:
        """For each listed sense: its headword in its gloss and examples, and its gloss's mean."""
        passages: list[Passage] = []
        places = {}
        for sense in senses:
            if (entry := sense.entry) and sense not in places:
                examples = (
                    example_passage(e, entry.lemma, self._irregular) for e in entry.examples
                )
                own = [gloss_passage(entry.lemma, entry.synonyms, entry.gloss)]
                own += filter(None, examples)
                places[sense] = slice(len(passages), len(passages) + len(own))
                passages += own
        layers = [space.layer for space in self._spaces]
        embedded = gloss_vectors(self._session, self._spaces[0].model, layers, passages)
        heads, means = map(self.transform, embedded)
        return {sense: (heads[place], means[place.start]) for sense, place in places.items()}

    def _evidence(
        self,
        targets: Targets,
        senses: Sequence[Sense],
        texts: Mapping[Sense, tuple[Matrix, Matrix]],
        vectors: Loaded,
    ) -> Evidence:
        words, direction = unit_rows(targets.vectors), self._background.direction
        names = (*BLENDED, "category")
        stack = np.zeros((len(names), len(senses), words.shape[1]), np.float32)
        views = dict(zip(names, stack, strict=True))
        to_uses, to_examples = np.zeros((2, len(words), len(senses)), np.float32)
        for column, sense in enumerate(senses):
            if len(sense.uses):
                uses = vectors[sense.uses]
                views["centroid"][column] = uses.mean(axis=0)
                to_uses[:, column] = _nearest(words, uses)
            if entry := sense.entry:
                heads, views["gloss"][column] = texts[sense]
                views["headword"][column] = heads[0]
                if len(examples := heads[1:]):
                    views["examples"][column] = examples.mean(axis=0)
                    to_examples[:, column] = _nearest(words, examples)
                views["synset"][column] = direction("synset", [entry.synset])
                views["related"][column] = direction("synset", entry.related)
                views["category"][column] = direction("category", [entry.category])
        units = unit_rows(stack.reshape(-1, words.shape[1])).reshape(stack.shape)
        return Evidence(
            targets,
            dict(zip(names, units, strict=True)),
            to_uses,
            to_examples,
            np.array([len(sense.uses) for sense in senses]),
            np.array([s.entry.rank if s.entry else len(senses) for s in senses], np.float64),
        )


def _nearest(words: Matrix, uses: Matrix) -> Matrix:
    units = unit_rows(uses)
    return np.concatenate([(block @ units.T).max(axis=1) for block in blocks(words, len(uses))])
