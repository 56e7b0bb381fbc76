"""The method `best`: every listed sense is a candidate, scored by a fitted mix of its evidence."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from sensebase.analysis.sense_space.finding import find_definition_map
from sensebase.analysis.transforms import Transform
from sensebase.analysis.wsd.background import Background
from sensebase.analysis.wsd.glosses import irregular_forms, mapped_definitions, sense_passages
from sensebase.analysis.wsd.lexicon import Loaded, Sense, Training
from sensebase.analysis.wsd.nearest import Problem, Scores, Targets, blocks
from sensebase.analysis.wsd.order import trust_in_order
from sensebase.schema.arrays import Ids, Matrix, Reals, split_like, unit_rows
from sensebase.schema.passages import Passage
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
        mapped: the features that come from a definition map, if there is one.
    """

    targets: Targets
    views: Mapping[str, Matrix]
    nearest_use: Matrix
    nearest_example: Matrix
    counts: Ids
    ranks: Reals
    mapped: Mapping[str, Reals]


def features(evidence: Evidence) -> dict[str, Reals]:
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
            f"has_{name}": np.asarray(views[name].any(axis=1), np.float32)
            for name in ("centroid", "synset", "related", "examples")
        },
        "log_count": log_counts,
        "log_rank": np.log(evidence.ranks),
        **evidence.mapped,
    }


def _blend(views: Mapping[str, Matrix], names: Sequence[str]) -> Matrix:
    return unit_rows(np.sum([views[name] for name in names], axis=0))


_SENSES_AT_ONCE = 4000
# With a map, one set of weights was fitted on all of SemCor, and the other on a few labels.
_MANY_USES = 50_000
WITH_MAP, WITH_MAP_AND_CORPUS = "definition map", "definition map, wordnet and corpus"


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
    values, measured = np.zeros(evidence.nearest_use.shape), features(evidence)
    for name, weight in weights.items():
        values += weight * measured[name]
    odds = np.exp(values - values.max(axis=1, keepdims=True))
    return Scores(values, confidences=odds / odds.sum(axis=1, keepdims=True))


class _Profile(NamedTuple):
    """One sense: its unit views in the order of `_VIEWS`, and its unit uses and examples.

    With a definition map, `mapped` has its definition, and then its uses and examples.
    """

    views: Matrix
    uses: Matrix
    examples: Matrix
    mapped: Matrix

    @property
    def size(self) -> int:
        return len(self.views) + len(self.uses) + len(self.examples) + len(self.mapped)


_VIEWS = (*BLENDED, "category")
# So many vectors of senses' profiles are kept from one text to the next: 750 MB at 768 dimensions.
_VECTORS_KEPT = 250_000


class GlossScorer:
    """With `cache_profiles`, what is known of each sense stays in memory for the next text.

    Attributes:
        definition_map: None if the top layer has none.
    """

    def __init__(
        self,
        training: Training,
        spaces: Sequence[Space],
        inventory: str,
        *,
        cache_profiles: bool = False,
    ) -> None:
        self._session, self._spaces, self._inventory = training.session, spaces, inventory
        self._cache_profiles = cache_profiles
        self._background = Background(training, spaces, inventory)
        self.transform = self._background.transform
        self._irregular = irregular_forms(self._session, inventory)
        self._profiles: dict[Sense, _Profile] = {}
        self._has_many_uses = len(training.all_uses) >= _MANY_USES
        self.definition_map = find_definition_map(self._session, spaces[-1])

    def scores(
        self, problems: Sequence[Problem], vectors: Loaded | None = None
    ) -> Iterator[Scores]:
        """An only sense wins without its gloss being embedded."""
        evidence = self.evidence([problem for problem in problems if len(problem[1]) > 1], vectors)
        for targets, senses in problems:
            if len(senses) == 1:
                certain = np.ones((len(targets.vectors), 1))
                yield Scores(np.zeros_like(certain), confidences=certain)
                continue
            yield weigh(next(evidence), shipped_weights()[self._setting(senses)])

    def _setting(self, senses: Sequence[Sense]) -> str:
        has_synsets = any(sense.entry and sense.entry.synset for sense in senses)
        if self.definition_map and not self._has_many_uses:
            return WITH_MAP
        if self.definition_map and has_synsets:
            return WITH_MAP_AND_CORPUS
        has_uses = self._background.has_corpus or any(len(sense.uses) for sense in senses)
        return setting(corpus=has_uses, synsets=has_synsets)

    def evidence(self, problems: Sequence[Problem], vectors: Loaded | None) -> Iterator[Evidence]:
        """Without `vectors`, those of the senses' uses are read as they are needed."""
        sizes = np.cumsum([len(senses) for _, senses in problems]) // _SENSES_AT_ONCE
        if sum(profile.size for profile in self._profiles.values()) > _VECTORS_KEPT:
            wanted = {sense for _, senses in problems for sense in senses}
            self._profiles = {s: profile for s, profile in self._profiles.items() if s in wanted}
        for size in np.unique(sizes):
            part = [problems[row] for row in np.flatnonzero(sizes == size).tolist()]
            if not self._cache_profiles:
                self._profiles = {}
            needed = dict.fromkeys(sense for _, senses in part for sense in senses)
            if new := [sense for sense in needed if sense not in self._profiles]:
                self._add_profiles(new, vectors)
            for targets, senses in part:
                yield self._evidence(targets, senses)

    def _add_profiles(self, senses: Sequence[Sense], vectors: Loaded | None) -> None:
        if vectors is None:
            ids = np.concatenate([sense.uses for sense in senses])
            vectors = Loaded(self._session, self._spaces, self.transform, ids)
        texts = [sense_passages(s.entry, self._irregular) if s.entry else [] for s in senses]
        passages = [passage for shown in texts for passage in shown]
        layers = [space.layer for space in self._spaces]
        embedded = gloss_vectors(self._session, self._spaces[0].model, layers, passages)
        heads, means = map(self.transform, embedded)
        unit_heads, direction = unit_rows(heads), self._background.direction
        stack = np.zeros((len(_VIEWS), heads.shape[1]), np.float32)
        views = dict(zip(_VIEWS, stack, strict=True))
        stop, nothing = 0, stack[:0]
        for sense, shown, mapped in zip(senses, texts, self._mapped(senses, texts), strict=True):
            start, stop, uses = stop, stop + len(shown), nothing
            stack[:] = 0
            if len(sense.uses):
                uses = vectors[sense.uses]
                views["centroid"][:] = uses.mean(axis=0)
                uses = unit_rows(uses)
            if entry := sense.entry:
                views["headword"][:], views["gloss"][:] = heads[start], means[start]
                views["examples"][:] = heads[start + 1 : stop].sum(axis=0)
                views["synset"][:] = direction("synset", [entry.synset])
                views["related"][:] = direction("synset", entry.related)
                views["category"][:] = direction("category", [entry.category])
            # A slice would keep all the other senses' vectors in memory too.
            examples = unit_heads[start + 1 : stop].copy()
            self._profiles[sense] = _Profile(unit_rows(stack), uses, examples, mapped)

    def _mapped(self, senses: Sequence[Sense], texts: Sequence[Sequence[Passage]]) -> list[Matrix]:
        """For each sense: its definition, or zeros if it has none, and its uses and examples."""
        session, top, definition_map = self._session, self._spaces[-1], self.definition_map
        if definition_map is None:
            return [np.empty((0, 0), np.float32)] * len(senses)
        entries = [sense.entry for sense in senses if sense.entry]
        definitions = iter(mapped_definitions(session, definition_map, entries))
        examples = [passage for shown in texts for passage in shown[1:]]
        headwords, _ = gloss_vectors(session, top.model, [top.layer], examples)
        by_sense = split_like(headwords, (shown[1:] for shown in texts))
        uses = Loaded(session, [top], Transform(), np.concatenate([s.uses for s in senses]))
        undefined = np.zeros(definition_map.word_weights[:, 0].size, np.float32)
        mapped = []
        for sense, in_examples in zip(senses, by_sense, strict=True):
            known = definition_map.words(np.vstack([uses[sense.uses], in_examples]))
            mapped.append(np.vstack([next(definitions) if sense.entry else undefined, known]))
        return mapped

    def _evidence(self, targets: Targets, senses: Sequence[Sense]) -> Evidence:
        words, profiles = unit_rows(targets.vectors), [self._profiles[s] for s in senses]
        views = np.stack([profile.views for profile in profiles], axis=1)
        return Evidence(
            targets,
            dict(zip(_VIEWS, views, strict=True)),
            _nearest(words, [profile.uses for profile in profiles]),
            _nearest(words, [profile.examples for profile in profiles]),
            np.array([len(sense.uses) for sense in senses]),
            np.array([s.entry.rank if s.entry else len(senses) for s in senses], np.float64),
            self._mapped_features(targets, senses),
        )

    def _mapped_features(self, targets: Targets, senses: Sequence[Sense]) -> dict[str, Reals]:
        if self.definition_map is None:
            return {}
        words = self.definition_map.words(targets.top_layer)
        mapped = [self._profiles[sense].mapped for sense in senses]
        definitions = np.array([rows[0] for rows in mapped])
        shown = unit_rows(np.array([rows[1:].sum(axis=0) for rows in mapped]))
        ranks = [sense.entry.rank if sense.entry else len(senses) for sense in senses]
        return {
            "definition": words @ definitions.T,
            "mapped_uses": words @ shown.T,
            "mapped_blend": words @ unit_rows(definitions + shown).T,
            "has_use_or_example": shown.any(axis=1).astype(np.float32),
            "log_length": np.log([10 + len(s.entry.gloss if s.entry else "") for s in senses]),
            "order": -np.log(ranks) * self._trust_in_order,
        }

    @cached_property
    def _trust_in_order(self) -> float:
        return trust_in_order(self._session, self._inventory)


def _nearest(words: Matrix, groups: Sequence[Matrix]) -> Matrix:
    """(words, groups): the cosine to each group's nearest unit row, or 0 if it has none."""
    nearest = np.zeros((len(words), len(groups)), np.float32)
    for column, rows in enumerate(groups):
        if len(rows):
            cosines = [(block @ rows.T).max(axis=1) for block in blocks(words, len(rows))]
            nearest[:, column] = np.concatenate(cosines)
    return nearest
