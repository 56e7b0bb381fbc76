"""The measures by name, and one measure over many pairs with the level that chance would reach."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from sensebase.analysis.cca import formulas
from sensebase.analysis.cca.formulas import Side
from sensebase.errors import QueryError, check_choice
from sensebase.messages import option, warn
from sensebase.progress import Advance
from sensebase.schema.arrays import Matrix, grouped
from sensebase.store.log.entries import Space
from sensebase.workers import single_threaded

K = TypeVar("K", bound=Hashable)
R = TypeVar("R")

_FEWEST_ROWS = 4
_AMPLE_ROWS_PER_DIMENSION = 10
# Of many pairs that must have the same baseline, only so many are shuffled.
_SHUFFLED_PAIRS = 8


class Measure(NamedTuple):
    """A similarity in two steps, so that a side is prepared once however many pairs it is in.

    Attributes:
        score: from two prepared sides: first to second, and second to first.
        best: the score of a side against itself.
    """

    title: str
    prepare: Callable[[Matrix], Side | None]
    score: Callable[[Side, Side], tuple[float, float]]
    best: float = 1.0

    @property
    def is_cca(self) -> bool:
        """Those fit directions, and so need more rows than dimensions."""
        return self.score in (formulas.pwcca, formulas.mean_cca)


_MEASURES = {
    "pwcca": Measure("PWCCA", formulas.whiten, formulas.pwcca),
    "cca": Measure("mean CCA", formulas.whiten, formulas.mean_cca),
    "svcca": Measure("SVCCA", formulas.whiten_leading, formulas.mean_cca),
    "cka": Measure("linear CKA", formulas.linear_kernel, formulas.cka),
    "debiased-cka": Measure("debiased CKA", formulas.debiased_kernel, formulas.debiased_cka),
    "retrieval": Measure("retrieval (%)", formulas.directions, formulas.retrieval, best=100.0),
}


def find_measure(name: str, *, shared_axes: bool = True) -> Measure:
    """`shared_axes` says that both sides come from one model, so that cosines mean something."""
    check_choice("metric", name, _MEASURES)
    if name == "retrieval" and not shared_axes:
        return _MEASURES[name]._replace(score=formulas.rotated_retrieval)
    return _MEASURES[name]


def check_rows(measure: Measure, n: int, width: int, *, notes: Sequence[str] = ()) -> None:
    """Refuse too few rows for the measure, and warn of few. `notes` may say where others went."""
    why, other = "".join(f" {note}" for note in notes), option("metric", "debiased-cka")
    if measure.is_cca and n <= width:
        raise QueryError(
            f"{measure.title} needs more rows than dimensions, and there are {n:,} rows for "
            f"{width:,}: any data at all would score 1. Embed or select more rows "
            f"({_AMPLE_ROWS_PER_DIMENSION * width:,} are ample), or use {other}.{why}"
        )
    if n < _FEWEST_ROWS:
        raise QueryError(f"There are only {n} rows, and {measure.title} needs {_FEWEST_ROWS}.{why}")
    if measure.is_cca and n < _AMPLE_ROWS_PER_DIMENSION * width:
        chance = f"about {0.85 * math.sqrt(width / n):.2f} or more"
        warn(
            f"{n:,} rows are few for {width:,} dimensions: unrelated data can score "
            f"{'well above 0' if measure == _MEASURES['svcca'] else chance}. Compare scores only "
            f"at the same n, or use {other}."
        )


def in_parallel(work: Callable[[K], R], items: Sequence[K]) -> list[R]:
    """Give each of BLAS's threads an item of its own: one eigendecomposition hardly uses two."""
    blas = ThreadpoolController().select(user_api="blas")
    workers = min((library["num_threads"] for library in blas.info()), default=1)
    if workers == 1 or len(items) < workers:
        return [work(item) for item in items]
    with single_threaded(), ThreadPoolExecutor(workers) as pool:
        return list(pool.map(work, items))


class Sides(Generic[K]):
    """Several sets of vectors for the same rows, to be scored in pairs.

    Attributes:
        prepared: those for which the measure is defined.
        repeating: those whose vectors mostly repeat, which inflates a score but not its baseline.
    """

    def __init__(self, measure: Measure, keys: Sequence[K], load: Callable[[K], Matrix]) -> None:
        self._measure, self.prepared, self.repeating = measure, dict[K, Side](), set[K]()

        def prepare(key: K) -> None:
            vectors = load(key)
            if formulas.varies(vectors) and (side := measure.prepare(vectors)):
                self.prepared[key], (n, width) = side, vectors.shape
                if formulas.count_distinct(vectors) <= max(n // 2, width * measure.is_cca):
                    self.repeating.add(key)

        in_parallel(prepare, keys)

    def scores(self, pairs: Sequence[tuple[K, K]], advance: Advance) -> dict[tuple[K, K], float]:
        """Both directions of each pair that has both its sides. Advances once for each pair."""
        defined, scores = self._defined(pairs), {}
        advance(len(pairs) - len(defined))

        def score(pair: tuple[K, K]) -> None:
            a, b = pair
            scores[a, b], scores[b, a] = self._measure.score(self.prepared[a], self.prepared[b])
            advance(1)

        in_parallel(score, defined)
        return scores

    def baselines(self, pairs: Sequence[tuple[K, K]]) -> dict[tuple[K, K], float]:
        """The scores with one side's rows shuffled. Except in CKA, only the shapes set them."""
        is_cka, baselines = self._measure.score in (formulas.cka, formulas.debiased_cka), {}
        kinds = {key: key if is_cka else side.rows.shape for key, side in self.prepared.items()}
        alike = grouped(self._defined(pairs), lambda pair: (kinds[pair[0]], kinds[pair[1]]))

        def shuffled(pair: tuple[K, K]) -> tuple[float, float]:
            first, second = self.prepared[pair[0]], self.prepared[pair[1]]
            order = np.random.default_rng(0).permutation(len(second.rows))
            return self._measure.score(first, second._replace(rows=second.rows[order]))

        for group in alike.values():
            count = min(len(group), _SHUFFLED_PAIRS)
            levels = in_parallel(shuffled, [group[n * len(group) // count] for n in range(count)])
            if count < len(group):
                levels = [np.mean(levels, axis=0).tolist()] * len(group)
            for (a, b), (forward, backward) in zip(group, levels, strict=True):
                baselines[b, a], baselines[a, b] = backward, forward
        return baselines

    def notes(self, keys: Sequence[K], space: Space) -> Iterator[str]:
        """On what is amiss with the sides of one space."""
        if constant := [str(key) for key in keys if key not in self.prepared]:
            whose = f" for {', '.join(constant)}" if len(constant) < len(keys) else ""
            yield f"{self._measure.title} is undefined at {space}{whose}: the vectors do not vary."
        if self.repeating.intersection(keys):
            yield f"Most vectors repeat at {space}, which can raise a score far above its baseline."

    def _defined(self, pairs: Sequence[tuple[K, K]]) -> list[tuple[K, K]]:
        """Each pair once, whichever way round it first comes."""
        defined = (pair for pair in pairs if self.prepared.keys() >= {*pair})
        return [first for first, *_ in grouped(defined, frozenset).values()]
