"""`same_sense` across two languages, where cosines are lower and need a curve of their own.

No one has to judge a pair. Take two uses of one word in the training language, whose probability
of one sense is known, and replace the second by its translation. The answer is still the same.
"""

from dataclasses import replace

import numpy as np

from sensebase.analysis.sense_space.mapping import Crossing, SenseSpace
from sensebase.analysis.sense_space.pairs import calibrate
from sensebase.analysis.sense_space.translations import Aligned
from sensebase.schema.arrays import Ids, Matrix, standardised

_PAIRED_USES = 12
_LEAST_PAIRS = 100
_SHRINKAGE = 0.1


def with_crossing(senses: SenseSpace, aligned: Aligned, random: np.random.Generator) -> SenseSpace:
    """From words that the fit did not see. If they are too few, the space is left as it is."""
    first, second = _pairs(aligned, senses.lemmas, random)
    if len(first) < _LEAST_PAIRS:
        return senses
    originals, others = senses(aligned.originals), senses(aligned.others)
    chances = senses.probability(np.vecdot(originals[first], originals[second]))
    cosines = np.vecdot(originals[first], others[second]).astype(float)
    curve = calibrate(cosines, chances.astype(float))

    raw = np.vstack([aligned.originals, aligned.others])
    languages = np.concatenate([np.full(len(others), ""), aligned.languages])
    axes = _language_axes(standardised(raw, senses.mean, senses.scale), languages)
    return replace(senses, crossing=Crossing(*curve, axes))


def _pairs(
    aligned: Aligned, lemmas: frozenset[str], random: np.random.Generator
) -> tuple[Ids, Ids]:
    """Of words that have senses, from different rows, with a few uses of each."""
    pairs = [np.empty((2, 0), np.int64)]
    order = np.argsort(aligned.lemmas, kind="stable")
    names, starts = np.unique(aligned.lemmas[order], return_index=True)
    for lemma, uses in zip(names, np.split(order, starts)[1:], strict=True):
        if lemma in lemmas:
            some = random.permutation(uses)[:_PAIRED_USES]
            rows = aligned.rows[some]
            pairs.append(some[np.array(np.nonzero(rows[:, None] != rows))])
    first, second = np.hstack(pairs)
    return first, second


def _language_axes(inputs: Matrix, languages: np.ndarray) -> Matrix:
    """The linear discriminants of the languages, scaled so that most lie about 1 from the first."""
    numbers = np.unique(languages, return_inverse=True)[1]
    centres = np.array([inputs[numbers == n].mean(axis=0) for n in range(numbers.max() + 1)])
    deviations, gaps = inputs - centres[numbers], centres[1:] - centres[0]
    within = deviations.T @ deviations / len(inputs) + _SHRINKAGE * np.eye(inputs.shape[1])
    whitening = np.linalg.inv(np.linalg.cholesky(within)).T
    axes = whitening @ np.linalg.qr((gaps @ whitening).T)[0]
    return np.asarray(axes / (np.median(np.linalg.norm(gaps @ axes, axis=1)) or 1), np.float32)
