"""What speaks for each sense of a word, as the features that `best` weighs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sensebase.schema.arrays import Ids, Matrix
from sensebase.store.search import unit_rows

# Views of a sense. The category is too coarse to be blended with the others.
BLENDED = ("centroid", "synset", "related", "headword", "gloss", "examples")
TOPICAL = ("synset", "related", "gloss")


@dataclass(frozen=True)
class Targets:
    """Uses of one word, each (targets, dimension). A zero row is a context that is not there.

    Attributes:
        sentences: the sum of the other words of each one's sentence.
        surroundings: the sum of the words of the sentences around it.
    """

    vectors: Matrix
    sentences: Matrix
    surroundings: Matrix

    @classmethod
    def alone(cls, vectors: Matrix) -> Targets:
        nothing = np.broadcast_to(np.float32(0), vectors.shape)
        return cls(vectors, nothing, nothing)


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
