"""The measures by name, and one measure over many pairs with the level that chance would reach."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from sensebase.analysis.cca import formulas
from sensebase.analysis.threads import single_threaded
from sensebase.errors import QueryError, check_choice
from sensebase.messages import option, warn
from sensebase.progress import Advance
from sensebase.schema.arrays import Matrix
from sensebase.store.log.entries import Space

Side = formulas.Whitened | formulas.Kernel | formulas.Directions

_FEWEST_ROWS = 4
_AMPLE_ROWS_PER_DIMENSION = 10


@dataclass(frozen=True)
class Measure:
    """A similarity in two steps, so that a side is prepared once however many pairs it is in.

    Attributes:
        prepare: from (n, d) vectors; None where the measure is undefined for them.
        score: from two prepared sides: first to second, and second to first.
        fits_directions: whether it is a kind of CCA, and so needs more rows than dimensions.
        spectral: whether its baseline depends on more than the shapes of the two sides.
        best: the score of a side against itself.
    """

    name: str
    title: str
    prepare: Callable[[Matrix], Side | None]
    score: Callable[[Any, Any], tuple[float, float]]
    fits_directions: bool = False
    spectral: bool = False
    best: float = 1.0


_MEASURES = (
    Measure("pwcca", "PWCCA", formulas.whiten, formulas.pwcca, fits_directions=True),
    Measure("cca", "mean CCA", formulas.whiten, formulas.mean_cca, fits_directions=True),
    Measure("svcca", "SVCCA", formulas.whiten_leading, formulas.mean_cca, fits_directions=True),
    Measure("cka", "linear CKA", formulas.linear_kernel, formulas.cka, spectral=True),
    Measure(
        "debiased-cka",
        "debiased CKA",
        formulas.debiased_kernel,
        formulas.debiased_cka,
        spectral=True,
    ),
    Measure("retrieval", "retrieval (%)", formulas.directions, formulas.retrieval, best=100.0),
)


def find_measure(name: str, *, shared_axes: bool = True) -> Measure:
    """`shared_axes` says that both sides come from one model, so that cosines mean something."""
    measures = {measure.name: measure for measure in _MEASURES}
    check_choice("metric", name, measures)
    if name == "retrieval" and not shared_axes:
        return replace(measures[name], score=formulas.rotated_retrieval)
    return measures[name]


def check_rows(measure: Measure, n: int, width: int, *, notes: Sequence[str] = ()) -> None:
    """Refuse too few rows for the measure, and warn of few. `notes` may say where others went."""
    why = "".join(f" {note}" for note in notes)
    if measure.fits_directions and n <= width:
        raise QueryError(
            f"{measure.title} needs more rows than dimensions, and there are {n:,} rows for "
            f"{width:,}: any data at all would score 1. Embed or select more rows "
            f"({_AMPLE_ROWS_PER_DIMENSION * width:,} are ample), use a narrower model, or choose "
            f"{option('metric', 'debiased-cka')} or {option('metric', 'retrieval')}, which have "
            f"no such limit.{why}"
        )
    if n < _FEWEST_ROWS:
        raise QueryError(
            f"There are only {n} rows, and {measure.title} needs {_FEWEST_ROWS} or more. "
            f"Embed or select more.{why}"
        )
    if measure.fits_directions and n < _AMPLE_ROWS_PER_DIMENSION * width:
        chance = f"about {0.85 * math.sqrt(width / n):.2f} or more"
        warn(
            f"{n:,} rows are few for {width:,} dimensions: unrelated data can score "
            f"{'well above 0' if measure.name == 'svcca' else chance}. Compare scores only at the "
            f"same n, or use {option('metric', 'debiased-cka')}."
        )


K = TypeVar("K", bound=Hashable)
T = TypeVar("T")
R = TypeVar("R")

SHUFFLED_PAIRS = 8
SAMPLED_BASELINES = (
    f"Pairs of the same shape share a baseline: the mean of {SHUFFLED_PAIRS} of them, shuffled."
)


def in_parallel(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Give each of BLAS's threads an item of its own: one eigendecomposition hardly uses two."""
    blas = ThreadpoolController().select(user_api="blas")
    workers = min((library["num_threads"] for library in blas.info()), default=1)
    if workers == 1 or len(items) < workers:
        return [work(item) for item in items]
    with single_threaded(), ThreadPoolExecutor(workers) as pool:
        return list(pool.map(work, items))


def prepare_sides(
    measure: Measure, keys: Sequence[K], load: Callable[[K], Matrix]
) -> tuple[dict[K, Side], dict[K, int]]:
    """The sides for which the measure is defined, and those of them that mostly repeat.

    The second maps to a count of distinct vectors. Repeats inflate a score but not its baseline.
    """

    def prepare(key: K) -> tuple[Side | None, int | None]:
        vectors = load(key)
        n, width = vectors.shape
        distinct = formulas.count_distinct(vectors)
        repeats = distinct <= max(n // 2, width if measure.fits_directions else 0)
        return measure.prepare(vectors), distinct if repeats else None

    prepared = dict(zip(keys, in_parallel(prepare, keys), strict=True))
    sides = {key: side for key, (side, _) in prepared.items() if side is not None}
    return sides, {key: count for key, (_, count) in prepared.items() if count and key in sides}


def score_pairs(
    measure: Measure, sides: Mapping[K, Side], pairs: Sequence[tuple[K, K]], advance: Advance
) -> dict[tuple[K, K], float]:
    """Both directions of each pair that has both its sides. Advances once for each of `pairs`."""
    defined = _defined(sides, pairs)
    advance(len(pairs) - len(defined))

    def score(pair: tuple[K, K]) -> tuple[float, float]:
        scores = measure.score(sides[pair[0]], sides[pair[1]])
        advance(1)
        return scores

    return _both_ways(zip(defined, in_parallel(score, defined), strict=True))


def baselines(
    measure: Measure, sides: Mapping[K, Side], pairs: Sequence[tuple[K, K]]
) -> tuple[dict[tuple[K, K], float], bool]:
    """The same scores with one side's rows shuffled, and whether some come from a sample."""
    groups = defaultdict(list)
    for a, b in _defined(sides, pairs):
        shapes = (sides[a].rows.shape, sides[b].rows.shape)
        groups[(a, b) if measure.spectral else shapes].append((a, b))

    def shuffled(pair: tuple[K, K]) -> tuple[float, float]:
        first, second = sides[pair[0]], sides[pair[1]]
        order = np.random.default_rng(0).permutation(len(second.rows))
        return measure.score(first, replace(second, rows=second.rows[order]))

    samples = [_spread_sample(group) for group in groups.values()]
    chosen = [pair for sample in samples for pair in sample]
    levels = dict(zip(chosen, in_parallel(shuffled, chosen), strict=True))
    for group, sample in zip(groups.values(), samples, strict=True):
        if len(sample) < len(group):
            forward, backward = np.mean([levels[pair] for pair in sample], axis=0).tolist()
            levels |= dict.fromkeys(group, (forward, backward))
    return _both_ways(levels.items()), len(chosen) < len(levels)


def undefined_note(measure: Measure, space: Space, whose: str = "") -> str:
    cause = (
        "the [CLS] vector has not yet seen its sentence"
        if (space.layer, space.pooling) == (0, "cls")
        else "the vectors do not vary"
    )
    return f"{measure.title} is undefined at {space}{whose}: {cause}."


def repeats_note(space: Space, distinct: int, n: int, whose: str = "") -> str:
    return (
        f"The {n:,} rows have only {distinct:,} distinct vectors at {space}{whose}. "
        "Repeats can raise a score far above its baseline."
    )


def _defined(sides: Mapping[K, Side], pairs: Iterable[tuple[K, K]]) -> list[tuple[K, K]]:
    """Each pair once, whichever way round it first comes."""
    once: dict[frozenset[K], tuple[K, K]] = {}
    for a, b in pairs:
        if a in sides and b in sides:
            once.setdefault(frozenset((a, b)), (a, b))
    return list(once.values())


def _spread_sample(group: list[T]) -> list[T]:
    count = min(len(group), SHUFFLED_PAIRS)
    return [group[place * len(group) // count] for place in range(count)]


def _both_ways(
    scored: Iterable[tuple[tuple[K, K], tuple[float, float]]],
) -> dict[tuple[K, K], float]:
    scores = {}
    for (a, b), (forward, backward) in scored:
        scores[b, a], scores[a, b] = backward, forward
    return scores
