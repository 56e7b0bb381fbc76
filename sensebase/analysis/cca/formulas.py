"""How alike two sets of vectors are when they describe the same rows.

Canonical correlation gives mean CCA, SVCCA (Raghu et al. 2017) and PWCCA (Morcos et al. 2018).
Each side is whitened once. The canonical correlations of a pair are then the singular values of
one product of two orthonormal bases. Linear CKA (Kornblith et al. 2019) comes plain and debiased.
Retrieval is how often a row's nearest neighbour on the other side is its counterpart.
"""

import math
from dataclasses import dataclass

import numpy as np

from sensebase.schema.arrays import Floats, Ids, Matrix, unit_rows
from sensebase.store.index.exact import top_cosines

# Standard deviations, as a share of a neuron's size. In BERT, the direction that layer
# normalisation removes keeps 1e-7 in float32 and 2e-4 in float16; the weakest real one has 2e-5.
_FLOAT32_NOISE = 1e-6
_FLOAT16_NOISE = 5e-4
# One text, embedded in two batches, differs from itself by less than this.
_BATCH_NOISE = 1e-4


def noise_floor(vectors: Matrix) -> float:
    """The relative spread below which a direction of these vectors is rounding."""
    with np.errstate(over="ignore"):
        is_float16 = all(np.array_equal(p.astype(np.float16), p) for p in (vectors[:1], vectors))
    return _FLOAT16_NOISE if is_float16 else _FLOAT32_NOISE


def neuron_sizes(vectors: Matrix) -> Floats:
    """Each column's root mean square, (d,), to which its rounding is proportional. Never 0."""
    sizes = np.sqrt(np.einsum("ij,ij->j", vectors, vectors, dtype=np.float64) / len(vectors))
    return np.where(sizes, sizes, 1)


def centred(vectors: Matrix) -> Floats | None:
    """(n, d) less each column's mean, or None if all the rows are the same but for rounding."""
    deviations: Floats = vectors - vectors.mean(axis=0, dtype=np.float64)
    spread = np.sqrt(np.einsum("ij,ij->j", deviations, deviations) / len(vectors))
    varies = spread > noise_floor(vectors) * neuron_sizes(vectors)
    return deviations if varies.any() else None


def count_distinct(vectors: Matrix) -> int:
    """How many of the (n, d) rows differ by more than rounding."""
    scaled = vectors / neuron_sizes(vectors).astype(np.float32)
    # Along a random direction, the copies of a row come side by side.
    direction = np.random.default_rng(0).normal(size=vectors.shape[1])
    steps = np.diff(scaled[np.argsort(np.einsum("ij,j->i", scaled, direction))], axis=0)
    lengths = np.sqrt(np.einsum("ij,ij->i", steps, steps) / vectors.shape[1])
    return 1 + int((lengths > max(_BATCH_NOISE, noise_floor(vectors))).sum())


SVCCA_VARIANCE = 0.99

# An eigenvalue in float64 is lost below this share of the largest.
_EIGENVALUE_NOISE = 1e-14
_SMALLEST_DIVISOR = 1e-7
_WEAK_CORRELATION = 0.02
# Over this many directions, the errors of float32 mostly cancel. With fewer it saves no time.
_NARROWEST_FOR_FLOAT32 = 256


@dataclass(frozen=True)
class Whitened:
    """Centred vectors (n, d) of rank r, as `rows @ loadings` up to a constant factor.

    Attributes:
        rows: (n, r), with orthonormal columns.
        loadings: (r, d), the inner product of each of those columns with each centred neuron.
    """

    rows: Matrix
    loadings: Matrix


def whiten(vectors: Matrix) -> Whitened | None:
    """Whiten (n, d) vectors, cutting the null directions. None if there are no others."""
    deviations = centred(vectors)
    if deviations is None:
        return None
    # At this scale rounding is equally large in every direction, so one threshold finds it.
    sizes = neuron_sizes(vectors)
    deviations /= sizes * np.sqrt(len(vectors))
    variances, axes = np.linalg.eigh(deviations.T @ deviations)
    kept = variances > max(noise_floor(vectors) ** 2, _EIGENVALUE_NOISE * variances[-1])
    spreads, axes = np.sqrt(variances[kept]), axes[:, kept]
    loadings = (axes * spreads).T * (sizes / sizes.max())
    return Whitened((deviations @ (axes / spreads)).astype(np.float32), loadings.astype(np.float32))


def whiten_leading(vectors: Matrix) -> Whitened | None:
    """Whiten the fewest principal components that hold 99% of the variance, as SVCCA does."""
    whole = whiten(vectors)
    if whole is None:
        return None
    loadings = whole.loadings.astype(np.float64)
    variances, axes = np.linalg.eigh(loadings @ loadings.T)
    count = np.searchsorted(np.cumsum(variances[::-1]), SVCCA_VARIANCE * variances.sum()) + 1
    leading = axes[:, -count:].astype(np.float32)
    return Whitened(whole.rows @ leading, leading.T @ whole.loadings)


def mean_cca(a: Whitened, b: Whitened) -> tuple[float, float]:
    """The mean canonical correlation, which is the same in both directions."""
    cross = (a.rows.T @ b.rows).astype(np.float64)
    squares = np.linalg.eigvalsh(cross @ cross.T if len(cross) <= len(cross.T) else cross.T @ cross)
    score = float(np.sqrt(squares.clip(0, 1)).mean())
    return score, score


def pwcca(a: Whitened, b: Whitened) -> tuple[float, float]:
    """Σαᵢρᵢ / Σαᵢ with αᵢ = Σⱼ |⟨hᵢ, xⱼ⟩|: weighted by the neurons of `a`, and by those of `b`."""
    left, correlations, right = _singular_vectors(a.rows.T @ b.rows)

    def weighted(side: Whitened, directions: Matrix) -> float:
        # The variates are h = rows @ directions, so their products with x need no pass over n.
        products = directions @ side.loadings
        weights = np.abs(products, out=products).sum(axis=1).astype(np.float64)
        return float(weights @ correlations.clip(0, 1) / weights.sum())

    return weighted(a, left), weighted(b, right)


def _singular_vectors(cross: Matrix) -> tuple[Matrix, Matrix, Matrix]:
    """The thin SVD (Uᵀ, s, Vᵀ) in any order, by an eigendecomposition at half the cost."""
    if len(cross) > len(cross.T):
        right, values, left = _singular_vectors(cross.T)
        return left, values, right
    cross = cross if len(cross) >= _NARROWEST_FOR_FLOAT32 else cross.astype(np.float64)
    # SciPy's eigh is quicker in float32, but it holds the GIL, and pairs are scored on threads.
    squares, axes = np.linalg.eigh(cross @ cross.T)
    left = axes.T
    right = left @ cross
    values = np.sqrt(np.vecdot(right, right))
    weak = int(squares.searchsorted(_WEAK_CORRELATION**2))
    right[weak:] /= values[weak:, None]
    if weak:
        # Squaring has cost the weakest their precision, so they are decomposed among themselves.
        rest = right[:weak] - right[:weak] @ right[weak:].T @ right[weak:]
        turn, values[:weak], right[:weak] = np.linalg.svd(rest, full_matrices=False)
        left[:weak] = turn.T @ left[:weak]
    if values.min() > _SMALLEST_DIVISOR:
        return left, values, right
    left, values, right = np.linalg.svd(cross, full_matrices=False)
    return left.T, values, right


# Below this share of the plain statistic, the unbiased one is lost in float32's rounding.
_VANISHING = 1e-5


@dataclass(frozen=True)
class Kernel:
    """Centred vectors (n, d), and the square root of their HSIC with themselves."""

    rows: Matrix
    norm: float


def linear_kernel(vectors: Matrix) -> Kernel | None:
    """None if the vectors are constant."""
    deviations = centred(vectors)
    if deviations is None:
        return None
    rows = (deviations / np.linalg.norm(deviations)).astype(np.float32)
    return Kernel(rows, math.sqrt(_hsic(rows, rows)))


def debiased_kernel(vectors: Matrix) -> Kernel | None:
    """None if the vectors are constant, or if only one of them stands apart."""
    plain = linear_kernel(vectors)
    if plain is None:
        return None
    with_itself = _unbiased_hsic(plain.rows, plain.rows)
    is_defined = with_itself > _VANISHING * plain.norm**2
    return Kernel(plain.rows, math.sqrt(with_itself)) if is_defined else None


def cka(a: Kernel, b: Kernel) -> tuple[float, float]:
    """‖XᵀY‖² / (‖XᵀX‖ ‖YᵀY‖), which is the same in both directions."""
    score = min(1.0, _hsic(a.rows, b.rows) / (a.norm * b.norm))
    return score, score


def debiased_cka(a: Kernel, b: Kernel) -> tuple[float, float]:
    """CKA with the unbiased HSIC of Song et al. Unrelated data scores about 0, on either side."""
    score = min(1.0, _unbiased_hsic(a.rows, b.rows) / (a.norm * b.norm))
    return score, score


def _hsic(x: Matrix, y: Matrix) -> float:
    return float(np.square(x.T @ y, dtype=np.float64).sum())


def _unbiased_hsic(x: Matrix, y: Matrix) -> float:
    """Up to a constant factor, and without the n × n kernels. Needs n ≥ 4."""
    n = len(x)
    xx, yy = (np.einsum("ij,ij->i", side, side, dtype=np.float64) for side in (x, y))
    return float(_hsic(x, y) - n / (n - 2) * (xx @ yy) + xx.sum() * yy.sum() / ((n - 1) * (n - 2)))


@dataclass(frozen=True)
class Directions:
    """Centred vectors (n, d) at length 1. Centring removes what a whole language has in common."""

    rows: Matrix


def directions(vectors: Matrix) -> Directions | None:
    """None if the vectors are constant."""
    deviations = centred(vectors)
    return None if deviations is None else Directions(unit_rows(deviations.astype(np.float32)))


def retrieval(a: Directions, b: Directions) -> tuple[float, float]:
    """The percentages of a's rows found among b's, and of b's among a's, in one shared space."""
    n = len(a.rows)
    rows = np.arange(n)
    return 100 * _hits(a.rows, b.rows, rows) / n, 100 * _hits(b.rows, a.rows, rows) / n


def rotated_retrieval(a: Directions, b: Directions) -> tuple[float, float]:
    """The same between two spaces, which share no axes and may differ in width.

    Each half of the rows is looked up through the rotation (orthogonal Procrustes) that best
    aligns the other half, so no row helps to find itself.
    """
    n = len(a.rows)
    halves = np.array_split(np.random.default_rng(1).permutation(n), 2)
    forward = backward = 0
    for fitted, sought in (halves, halves[::-1]):
        left, values, right = np.linalg.svd(a.rows[fitted].T @ b.rows[fitted], full_matrices=False)
        # Axes that the fitted rows never use could be paired in any way.
        used = values >= 1e-6 * values[0]
        x, y = a.rows @ left[:, used], b.rows @ right[used].T
        forward += _hits(unit_rows(x[sought]), y, sought)
        backward += _hits(unit_rows(y[sought]), x, sought)
    return 100 * forward / n, 100 * backward / n


def _hits(queries: Matrix, candidates: Matrix, answers: Ids) -> int:
    _, nearest = top_cosines(queries, [(np.arange(len(candidates)), candidates)], 1)
    return int((nearest == answers[:, None]).sum())
