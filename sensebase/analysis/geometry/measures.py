"""Measures of a whole space, and of each word and sense. One that is not defined is NaN.

The cosines between two sets of vectors add up to the dot product of their sums of unit vectors,
so no pair is ever formed.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from sensebase.analysis.geometry.groups import Groups, SortedVectors
from sensebase.analysis.transforms import Moments
from sensebase.schema.arrays import Floats, Matrix

# A variance this small beside the squared mean is rounding error in float32.
_NO_VARIANCE = 1e-12
_SMALLEST_FOR_LANCZOS = 160
SLICE_ROWS = 2048


class Shape:
    """The sums that one pass leaves. A measure that is not defined is NaN.

    Attributes:
        directed: how many of the vectors are not zero, and so have a cosine.
    """

    def __init__(self, dimension: int) -> None:
        self.moments, self.directed, self._norm_sum = Moments(dimension), 0, 0.0
        self._unit_sum, self._unit_squares = np.zeros((2, dimension))

    def add(self, batch: Matrix) -> None:
        self.moments.add(batch)
        units = batch.astype(np.float64)
        self.add_directions(units, normalize(units))

    def add_directions(self, units: Floats, norms: Floats) -> None:
        """Take in what `normalize` made of vectors that are added to `moments` as well."""
        self._norm_sum += norms.sum()
        self.directed += int(np.count_nonzero(norms))
        self._unit_sum += units.sum(axis=0)
        self._unit_squares += np.einsum("ij,ij->j", units, units)

    @property
    def avg_norm(self) -> float:
        return float(self._norm_sum / self.moments.count)

    @property
    def mean_vec_norm(self) -> float:
        return float(np.linalg.norm(self.moments.mean))

    @property
    def cosine_parts(self) -> Floats:
        """(dimension,), what each dimension adds to the mean cosine of two tokens."""
        # The square of a sum holds every pair's product; the squares are the self-pairs.
        pairs = self.directed * (self.directed - 1) or math.nan
        parts: Floats = (self._unit_sum**2 - self._unit_squares) / pairs
        return parts

    @property
    def anisotropy(self) -> float:
        return float(self.cosine_parts.sum())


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
    """`mev` and `self_sim` are (words,); `int_sim`, `ext_sim` and `sense_norms` are (senses,).

    Attributes:
        mev: the share of each word's variance, about its own mean, in its first component.
        sense_norms: the length of each sense's mean vector.
        sense_total: (dimension,), the sum of those mean vectors.
    """

    mev: Floats
    self_sim: Floats
    int_sim: Floats
    ext_sim: Floats
    sense_norms: Floats
    sense_total: Floats


def measure_words(
    vectors: SortedVectors, groups: Groups, *, mev_uses: float, shape: Shape | None
) -> list[Similarities]:
    """One pass, which also fills `shape`. Only words with `mev_uses` uses or more get an MEV."""
    return [_measure_block(vectors, groups, words, mev_uses, shape) for words in _blocks(groups)]


def joined(blocks: Sequence[Similarities]) -> Similarities:
    """The similarities of consecutive runs of words, as one."""
    return Similarities(
        np.concatenate([block.mev for block in blocks]),
        np.concatenate([block.self_sim for block in blocks]),
        np.concatenate([block.int_sim for block in blocks]),
        np.concatenate([block.ext_sim for block in blocks]),
        np.concatenate([block.sense_norms for block in blocks]),
        np.sum([block.sense_total for block in blocks], axis=0),
    )


def mev_of(uses: Matrix) -> float:
    """The first component's share of the variance of these (rows, dimension) vectors."""
    mean = uses.mean(axis=0, dtype=np.float64)
    centred = uses - mean
    products = centred @ centred.T if len(uses) <= uses.shape[1] else centred.T @ centred
    return first_share(products / len(uses), mean)


def _blocks(groups: Groups) -> Iterator[slice]:
    """Runs of whole words with about a slice of tokens each, so that few sums are held at once."""
    first = 0
    while first < len(groups.words):
        fitting = np.searchsorted(groups.starts, groups.starts[first] + SLICE_ROWS, "right") - 1
        stop = max(int(fitting), first + 1)
        yield slice(first, stop)
        first = stop


def _measure_block(
    vectors: SortedVectors, groups: Groups, words: slice, mev_uses: float, shape: Shape | None
) -> Similarities:
    senses = slice(*np.searchsorted(groups.sense_words, [words.start, words.stop]))
    starts = groups.starts[words.start : words.stop + 1]
    start, stop = starts[[0, -1]].tolist()
    memberships = groups.of_word[words], groups.tagged_of_word[words], groups.of_sense[senses]
    members = [member[:, start:stop].astype(np.float64).tocsc() for member in memberships]
    unit_sums = [np.zeros((member.shape[0], vectors.dimension)) for member in members]
    counts = [np.zeros(member.shape[0]) for member in members]
    sense_means = np.zeros_like(unit_sums[2])
    mev, wanted = np.full(len(starts) - 1, math.nan), np.flatnonzero(np.diff(starts) >= mev_uses)
    # A word of several slices has a block to itself. Its covariance serves the space too.
    long_word = Moments(vectors.dimension) if stop - start > SLICE_ROWS and len(wanted) else None
    for low in range(start, stop, SLICE_ROWS):
        batch = vectors.read(low, min(low + SLICE_ROWS, stop))
        if long_word:
            long_word.add(batch)
        else:
            if shape:
                shape.moments.add(batch)
            for word in wanted:
                mev[word] = mev_of(batch[starts[word] - start : starts[word + 1] - start])
        parts = [member[:, low - start : low - start + len(batch)] for member in members]
        block = batch.astype(np.float64)
        sense_means += parts[2] @ block
        norms = normalize(block)
        if shape:
            shape.add_directions(block, norms)
        for part, sums, count in zip(parts, unit_sums, counts, strict=True):
            sums += part @ block
            count += part @ (norms > 0)
    if long_word:
        mev[0] = first_share(long_word.covariance, long_word.mean)
        if shape:
            shape.moments.merge(long_word)
    sense_means /= members[2].sum(axis=1)[:, None]

    (word_sums, tagged_sums, sense_sums), (word_n, tagged_n, sense_n) = unit_sums, counts
    sense_words = groups.sense_words[senses] - words.start
    other_sums, other_n = tagged_sums[sense_words] - sense_sums, tagged_n[sense_words] - sense_n
    return Similarities(
        mev=mev,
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
