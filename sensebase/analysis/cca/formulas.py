"""How alike two sets of vectors are when they describe the same rows.

Canonical correlation gives mean CCA, SVCCA (Raghu et al. 2017) and PWCCA (Morcos et al. 2018).
Each side is whitened once. The canonical correlations of a pair are then the singular values of
one product of two orthonormal bases. Linear CKA (Kornblith et al. 2019) comes plain and debiased.
Retrieval is how often a row's nearest neighbour on the other side is its counterpart.
"""

import math
from typing import NamedTuple

import numpy as np

from sensebase.schema.arrays import Floats, Ids, Matrix, unit_rows
from sensebase.store.index.exact import top_cosines

# Standard deviations, as a share of a neuron's size. In BERT, the direction that layer
# normalisation removes keeps 1e-7 in float32 and 2e-4 in float16; the weakest real one has 2e-5.
_FLOAT32_NOISE = 1e-6
_FLOAT16_NOISE = 5e-4
# One text, embedded in two batches, differs from itself by less than this.
_BATCH_NOISE = 1e-4
# An eigenvalue in float64 is lost below this share of the largest.
_EIGENVALUE_NOISE = 1e-14
# Below this share of the plain HSIC, the unbiased one is lost in float32's rounding.
_VANISHING = 1e-5
_SVCCA_VARIANCE = 0.99


def noise_floor(vectors: Matrix) -> float:
    """The relative spread below which a direction of these vectors is rounding."""
    with np.errstate(over="ignore"):
        is_float16 = all(np.array_equal(p.astype(np.float16), p) for p in (vectors[:1], vectors))
    return _FLOAT16_NOISE if is_float16 else _FLOAT32_NOISE


def neuron_sizes(vectors: Matrix) -> Floats:
    """Each column's root mean square, (d,), to which its rounding is proportional. Never 0."""
    sizes = np.sqrt(np.einsum("ij,ij->j", vectors, vectors, dtype=np.float64) / len(vectors))
    return np.where(sizes, sizes, 1)


def centred(vectors: Matrix) -> Floats:
    deviations: Floats = vectors - vectors.mean(axis=0, dtype=np.float64)
    return deviations


def varies(vectors: Matrix) -> bool:
    """Whether the rows differ by more than rounding. If not, no measure is defined for them."""
    spreads = vectors.std(axis=0, dtype=np.float64)
    return bool((spreads > noise_floor(vectors) * neuron_sizes(vectors)).any())


def count_distinct(vectors: Matrix) -> int:
    """How many of the (n, d) rows differ by more than rounding."""
    scaled = vectors / neuron_sizes(vectors).astype(np.float32)
    # Along a random direction, the copies of a row come side by side.
    direction = np.random.default_rng(0).normal(size=vectors.shape[1])
    steps = np.diff(scaled[np.argsort(np.einsum("ij,j->i", scaled, direction))], axis=0)
    lengths = np.sqrt(np.einsum("ij,ij->i", steps, steps) / vectors.shape[1])
    return 1 + int((lengths > max(_BATCH_NOISE, noise_floor(vectors))).sum())


class Side(NamedTuple):
    """One set of vectors, made ready for a measure.

    Attributes:
        rows: (n, r), centred. For CCA their columns are orthonormal.
        loadings: for CCA, (r, d): the inner product of each column with each centred neuron.
        norm: for CKA, the square root of the rows' HSIC with themselves.
    """

    rows: Matrix
    loadings: Matrix = np.empty(0, np.float32)
    norm: float = 1.0


def whiten(vectors: Matrix) -> Side:
    """Whiten (n, d) vectors, cutting the null directions."""
    # At this scale rounding is equally large in every direction, so one threshold finds it.
    sizes = neuron_sizes(vectors)
    deviations = centred(vectors) / (sizes * np.sqrt(len(vectors)))
    variances, axes = np.linalg.eigh(deviations.T @ deviations)
    kept = variances > max(noise_floor(vectors) ** 2, _EIGENVALUE_NOISE * variances[-1])
    spreads, axes = np.sqrt(variances[kept]), axes[:, kept]
    loadings = (axes * spreads).T * (sizes / sizes.max())
    return Side((deviations @ (axes / spreads)).astype(np.float32), loadings.astype(np.float32))


def whiten_leading(vectors: Matrix) -> Side:
    """Whiten the fewest principal components that hold 99% of the variance, as SVCCA does."""
    whole = whiten(vectors)
    loadings = whole.loadings.astype(np.float64)
    variances, axes = np.linalg.eigh(loadings @ loadings.T)
    count = np.searchsorted(np.cumsum(variances[::-1]), _SVCCA_VARIANCE * variances.sum()) + 1
    return Side(whole.rows @ axes[:, -count:].astype(np.float32))


def mean_cca(a: Side, b: Side) -> tuple[float, float]:
    """The mean canonical correlation, which is the same in both directions."""
    cross = (a.rows.T @ b.rows).astype(np.float64)
    squares = np.linalg.eigvalsh(cross @ cross.T if len(cross) <= len(cross.T) else cross.T @ cross)
    score = float(np.sqrt(squares.clip(0, 1)).mean())
    return score, score


def pwcca(a: Side, b: Side) -> tuple[float, float]:
    """Σαᵢρᵢ / Σαᵢ with αᵢ = Σⱼ |⟨hᵢ, xⱼ⟩|: weighted by the neurons of `a`, and by those of `b`."""
    left, correlations, right = _singular_vectors((a.rows.T @ b.rows).astype(np.float64))

    def weighted(side: Side, directions: Floats) -> float:
        # The variates are h = rows @ directions, so their products with x need no pass over n.
        weights = np.abs(directions.astype(np.float32) @ side.loadings).sum(axis=1, dtype=float)
        return float(weights @ correlations.clip(0, 1) / weights.sum())

    return weighted(a, left), weighted(b, right)


def _singular_vectors(cross: Floats) -> tuple[Floats, Floats, Floats]:
    """The thin SVD (Uᵀ, s, Vᵀ) in any order, by an eigendecomposition at half the cost."""
    if len(cross) > len(cross.T):
        return _singular_vectors(cross.T)[::-1]
    squares, axes = np.linalg.eigh(cross @ cross.T)
    if squares[0] > _EIGENVALUE_NOISE:
        return axes.T, np.sqrt(squares), axes.T @ cross / np.sqrt(squares)[:, None]
    left, values, right = np.linalg.svd(cross, full_matrices=False)
    return left.T, values, right


def linear_kernel(vectors: Matrix) -> Side:
    deviations = centred(vectors)
    rows = (deviations / np.linalg.norm(deviations)).astype(np.float32)
    return Side(rows, norm=math.sqrt(_hsic(rows, rows)))


def debiased_kernel(vectors: Matrix) -> Side | None:
    """None if only one of the vectors stands apart."""
    rows, _, norm = linear_kernel(vectors)
    with_itself = _unbiased_hsic(rows, rows)
    return Side(rows, norm=math.sqrt(with_itself)) if with_itself > _VANISHING * norm**2 else None


def cka(a: Side, b: Side) -> tuple[float, float]:
    """‖XᵀY‖² / (‖XᵀX‖ ‖YᵀY‖), which is the same in both directions."""
    score = min(1.0, _hsic(a.rows, b.rows) / (a.norm * b.norm))
    return score, score


def debiased_cka(a: Side, b: Side) -> tuple[float, float]:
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


def directions(vectors: Matrix) -> Side:
    """At length 1, after centring has removed what a whole language has in common."""
    return Side(unit_rows(centred(vectors).astype(np.float32)))


def retrieval(a: Side, b: Side) -> tuple[float, float]:
    """The percentages of a's rows found among b's, and of b's among a's, in one shared space."""
    n = len(a.rows)
    rows = np.arange(n)
    return 100 * _hits(a.rows, b.rows, rows) / n, 100 * _hits(b.rows, a.rows, rows) / n


def rotated_retrieval(a: Side, b: Side) -> tuple[float, float]:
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
