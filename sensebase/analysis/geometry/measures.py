"""Measures of a whole space, and of each word and sense. One that is not defined is NaN.

The cosines between two sets of vectors add up to the dot product of their sums of unit vectors,
so no pair is ever formed.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from sensebase.analysis.geometry.groups import SLICE_ROWS, Groups, SortedVectors
from sensebase.analysis.transforms import Moments
from sensebase.schema.arrays import Floats, Matrix

# A variance this small beside the squared mean is rounding error in float32.
_NO_VARIANCE = 1e-12
_SMALLEST_FOR_LANCZOS = 160


@dataclass(frozen=True)
class Shape:
    """The sums that one pass leaves. A measure that is not defined is NaN.

    Attributes:
        directed: how many of the vectors are not zero, and so have a cosine.
        cosine_parts: (dimension,), what each dimension adds to the mean cosine of two tokens.
    """

    moments: Moments
    avg_norm: float
    directed: int
    cosine_parts: Floats

    @property
    def mean_vec_norm(self) -> float:
        return float(np.linalg.norm(self.moments.mean))

    @property
    def anisotropy(self) -> float:
        return float(self.cosine_parts.sum())


def measure_space(batches: Iterable[Matrix], dimension: int) -> Shape:
    moments, norm_sum, directed = Moments(dimension), 0.0, 0
    unit_sum, unit_squares = np.zeros((2, dimension))
    for batch in batches:
        moments.add(batch)
        units = batch.astype(np.float64)
        norms = normalize(units)
        norm_sum += norms.sum()
        directed += int(np.count_nonzero(norms))
        unit_sum += units.sum(axis=0)
        unit_squares += np.einsum("ij,ij->j", units, units)
    # The square of a sum holds every pair's product; the squares are the self-pairs.
    parts = (unit_sum**2 - unit_squares) / (directed * (directed - 1) or math.nan)
    return Shape(moments, float(norm_sum / moments.count), directed, parts)


def normalize(rows: Floats) -> Floats:
    """Bring each row to length 1 in place, and give the lengths it had. A zero row stays zero."""
    norms: Floats = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    rows *= 1 / np.where(norms, norms, 1)[:, None]
    return norms


def variance_shares(covariance: Floats, mean: Floats) -> Floats:
    """Each principal component's share of the variance, descending. NaN if nothing varies.

    The Gram matrix of the centred rows, over their count, serves as well as their covariance.
    """
    total = np.trace(covariance)
    if total <= _NO_VARIANCE * (mean @ mean):
        return np.full(len(covariance), math.nan)
    shares: Floats = np.maximum(np.linalg.eigvalsh(covariance)[::-1], 0) / total
    return shares


def first_share(covariance: Floats, mean: Floats) -> float:
    """The first of `variance_shares`, by Lanczos's method where that is quicker than them all."""
    from scipy.sparse.linalg import eigsh

    total = np.trace(covariance)
    if len(covariance) < _SMALLEST_FOR_LANCZOS or total <= _NO_VARIANCE * (mean @ mean):
        return float(variance_shares(covariance, mean)[0])
    start = np.random.default_rng(0).normal(size=len(covariance))
    return float(eigsh(covariance / total, 1, which="LA", v0=start, return_eigenvectors=False)[0])


def isoscore(shares: Floats) -> float:
    """From the shares of all the components: 0 if one has all the variance, 1 if all are equal.

    The steps of Rudman et al. (2022) reduce to this rescaled participation ratio.
    """
    return float((1 / (shares @ shares) - 1) / (len(shares) - 1 or math.nan))


@dataclass(frozen=True)
class Similarities:
    """`self_sim` is (words,); `int_sim`, `ext_sim` and `sense_norms` are (senses,).

    Attributes:
        sense_norms: the length of each sense's mean vector.
        sense_total: (dimension,), the sum of those mean vectors.
    """

    self_sim: Floats
    int_sim: Floats
    ext_sim: Floats
    sense_norms: Floats
    sense_total: Floats


def measure_similarities(vectors: SortedVectors, groups: Groups) -> Similarities:
    blocks = [_measure_block(vectors, groups, words) for words in _blocks(groups)]
    return Similarities(
        np.concatenate([block.self_sim for block in blocks]),
        np.concatenate([block.int_sim for block in blocks]),
        np.concatenate([block.ext_sim for block in blocks]),
        np.concatenate([block.sense_norms for block in blocks]),
        np.sum([block.sense_total for block in blocks], axis=0),
    )


def word_mev(vectors: SortedVectors, groups: Groups, *, min_uses: int) -> Floats:
    """(words,): the share of each word's variance, about its own mean, in its first component."""
    mev = np.full(len(groups.words), math.nan)
    for word in np.flatnonzero(np.diff(groups.starts) >= min_uses):
        start, stop = groups.starts[word : word + 2].tolist()
        if stop - start <= vectors.dimension:
            uses = vectors.read(start, stop).astype(np.float64)
            mean = uses.mean(axis=0)
            uses -= mean
            mev[word] = first_share(uses @ uses.T / len(uses), mean)
        else:
            moments = Moments(vectors.dimension)
            for _, batch in vectors.slices(start, stop):
                moments.add(batch)
            mev[word] = first_share(moments.covariance, moments.mean)
    return mev


def _blocks(groups: Groups) -> Iterator[slice]:
    """Runs of whole words with about a slice of tokens each, so that few sums are held at once."""
    first = 0
    while first < len(groups.words):
        fitting = np.searchsorted(groups.starts, groups.starts[first] + SLICE_ROWS, "right") - 1
        stop = max(int(fitting), first + 1)
        yield slice(first, stop)
        first = stop


def _measure_block(vectors: SortedVectors, groups: Groups, words: slice) -> Similarities:
    senses = slice(*np.searchsorted(groups.sense_words, [words.start, words.stop]))
    members = groups.of_word[words], groups.tagged_of_word[words], groups.of_sense[senses]
    unit_sums = [np.zeros((member.shape[0], vectors.dimension)) for member in members]
    counts = [np.zeros(member.shape[0]) for member in members]
    sense_means = np.zeros_like(unit_sums[2])
    for rows, batch in vectors.slices(*groups.starts[[words.start, words.stop]].tolist()):
        block = batch.astype(np.float64)
        sense_means += members[2][:, rows] @ block
        directed = normalize(block) > 0
        for member, sums, count in zip(members, unit_sums, counts, strict=True):
            part = member[:, rows]
            sums += part @ block
            count += part @ directed
    sense_means /= members[2].sum(axis=1)[:, None]

    (word_sums, tagged_sums, sense_sums), (word_n, tagged_n, sense_n) = unit_sums, counts
    own = groups.sense_words[senses] - words.start
    other_sums, other_n = tagged_sums[own] - sense_sums, tagged_n[own] - sense_n
    return Similarities(
        self_sim=_within(word_sums, word_n),
        int_sim=_within(sense_sums, sense_n),
        ext_sim=_mean(np.vecdot(sense_sums, other_sums), sense_n * other_n),
        sense_norms=np.sqrt(np.vecdot(sense_means, sense_means)),
        sense_total=sense_means.sum(axis=0),
    )


def _within(unit_sums: Floats, n: Floats) -> Floats:
    """The mean cosine of two different members: each of the n self-pairs adds exactly 1."""
    return _mean(np.vecdot(unit_sums, unit_sums) - n, n * (n - 1))


def _mean(total: Floats, pairs: Floats) -> Floats:
    return total / np.where(pairs > 0, pairs, math.nan)
