"""What a method is given and gives, and the two that need only tagged uses."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from sensebase.analysis.transforms import Transform
from sensebase.analysis.wsd.lexicon import Loaded, Sense
from sensebase.schema.arrays import Ids, Mask, Matrix, Reals, batched, unit_rows

_COSINES_AT_ONCE = 20_000_000


@dataclass(frozen=True)
class Scores:
    """How well each sense fits each target. All are (targets, senses), and higher is better.

    Attributes:
        tie_breaks: decide between equal `values`. After them, the earlier sense wins.
        confidences: the probability that a sense is right, from a method that has one.
        preferred: senses that go before all others, whatever their `values`.
    """

    values: Reals
    tie_breaks: Reals | None = None
    confidences: Reals | None = None
    preferred: Mask | None = None

    def order(self) -> Ids:
        """The senses of each target, best first."""
        later = () if self.tie_breaks is None else (-self.tie_breaks,)
        earlier = () if self.preferred is None else (~self.preferred,)
        return np.lexsort((*later, -self.values, *earlier), axis=1)


@dataclass(frozen=True)
class Targets:
    """Uses of one word, each (targets, dimension). A zero row is a context that is not there.

    Attributes:
        sentences: the sum of the other words of each one's sentence.
        surroundings: the sum of the words of the sentences around it.
        top_layer: each one's raw vector in the highest of the layers that are summed.
    """

    vectors: Matrix
    sentences: Matrix
    surroundings: Matrix
    top_layer: Matrix

    @classmethod
    def alone(cls, vectors: Matrix) -> Self:
        nothing = np.broadcast_to(np.float32(0), vectors.shape)
        return cls(vectors, nothing, nothing, nothing)


# The uses of one word that are to be answered, and its candidate senses.
Problem = tuple[Targets, Sequence[Sense]]


@dataclass(frozen=True)
class NearestMean:
    """A sense's score is the cosine to the mean of its uses."""

    transform: Transform

    def scores(self, problems: Sequence[Problem], vectors: Loaded) -> Iterator[Scores]:
        for targets, senses in problems:
            means = vectors.means([sense.uses for sense in senses])
            yield Scores((unit_rows(targets.vectors) @ unit_rows(means).T).clip(-1, 1))


@dataclass(frozen=True)
class NearestUses:
    """A sense's score is its share of the `k` nearest uses."""

    transform: Transform
    k: int

    def scores(self, problems: Sequence[Problem], vectors: Loaded) -> Iterator[Scores]:
        return (_votes(targets.vectors, senses, vectors, self.k) for targets, senses in problems)


def _votes(targets: Matrix, senses: Sequence[Sense], vectors: Loaded, k: int) -> Scores:
    """A tie goes to the sense with the nearest use."""
    ids = np.unique(np.concatenate([sense.uses for sense in senses]))
    members = [np.searchsorted(ids, sense.uses) for sense in senses]
    has_sense = np.zeros((len(ids), len(senses)), bool)
    for column, rows in enumerate(members):
        has_sense[rows, column] = True
    uses, shares, nearest = unit_rows(vectors[ids]), [], []
    for block in blocks(unit_rows(targets), len(ids)):
        cosines = block @ uses.T
        voters = np.argsort(-cosines, axis=1, kind="stable")[:, :k]
        shares.append(has_sense[voters].mean(axis=1))
        nearest.append(np.column_stack([cosines[:, rows].max(axis=1) for rows in members]))
    return Scores(np.vstack(shares), np.vstack(nearest))


def blocks(targets: Matrix, uses: int) -> list[Matrix]:
    """Parts of `targets` small enough to be compared with so many uses at once."""
    return batched(targets, max(1, _COSINES_AT_ONCE // max(1, uses)))


def typical_use(sense: Sense, vectors: Loaded) -> int:
    """The token nearest to the sense's mean."""
    cosines = unit_rows(vectors[sense.uses]) @ unit_rows(vectors.means([sense.uses]))[0]
    return int(sense.uses[np.argmax(cosines)])
