"""Measures of each word and sense. One that is not defined is NaN.

The cosines between two sets of vectors add up to the dot product of their sums of unit vectors,
so no pair is ever formed.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sensebase.analysis.geometry.groups import Groups
from sensebase.analysis.geometry.sorted_vectors import SLICE_ROWS, SortedVectors
from sensebase.analysis.geometry.space import first_share, normalize
from sensebase.analysis.moments import Moments
from sensebase.schema.arrays import Floats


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
