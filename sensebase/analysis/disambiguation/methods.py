"""The choice of a method, and the one place where `lookup` and `wsd` apply it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral

from sensebase.analysis.disambiguation.lexicon import Sense
from sensebase.analysis.disambiguation.nearest import Scores, centroid_scores, knn_scores
from sensebase.analysis.disambiguation.training import Loaded
from sensebase.analysis.transforms import check_transform
from sensebase.schema.errors import InputError
from sensebase.schema.layers import Layers
from sensebase.schema.passages import Matrix
from sensebase.store.entries import Space
from sensebase.store.state import State

METHODS = ("centroid", "knn")
NEIGHBORS = 5


@dataclass(frozen=True)
class Method:
    """The options that decide an answer, checked against each other."""

    name: str = "centroid"
    neighbors: int | None = None
    transform: str | None = None
    inventory: str | None = None

    def __post_init__(self) -> None:
        check_choice("method", self.name, METHODS)
        check_transform(self.transform)
        if self.neighbors is not None:
            if self.name != "knn":
                raise InputError(f"--neighbors is for --method knn, not {self.name}.")
            if not isinstance(self.neighbors, Integral) or self.neighbors < 1:
                raise InputError(f"--neighbors is {self.neighbors!r}. Give 1 or more.")

    def runs(
        self,
        state: State,
        models: str | Iterable[str] | None,
        layers: Layers | None,
        corpora: Sequence[str | None],
    ) -> list[list[Space]]:
        """For each set of answers, the spaces that are summed for it."""
        return [[space] for space in state.select_spaces(models, layers)]

    def candidates(self, senses: Iterable[Sense]) -> list[Sense]:
        return [sense for sense in senses if len(sense.uses)]

    def scores(self, targets: Matrix, senses: Sequence[Sense], vectors: Loaded) -> Scores:
        if self.name == "knn":
            return knn_scores(targets, senses, vectors, self.neighbors or NEIGHBORS)
        return centroid_scores(targets, senses, vectors)


def check_choice(option: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise InputError(f"--{option} is {value!r}. Choose from: {', '.join(choices)}.")
