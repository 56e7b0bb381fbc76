"""Linear maps under which a use of a word lies near the definition of its sense.

They are the canonical correlations between tagged uses and their senses' definitions. A
multilingual sentence encoder embeds the definitions, so maps fitted on English serve any language.
Each definition is embedded in two wordings. The one that starts with the lemma tells a word's
senses apart best, but fits every use of that word. The bare gloss shows when no sense fits.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from sensebase.schema.arrays import Floats, Ids, Matrix, add_rows, standardised, unit_rows
from sensebase.schema.passages import Passage, Span

_WIDTH, _RIDGE = 256, 0.3
# For each wording, so much of what a word's definitions share is taken out of them, since that
# tells no sense from another. Taking out all of it loses what carries over to other languages.
_SHARED_PARTS = (0.8, 0.0)


class DefinitionMap(NamedTuple):
    """Each side is standardised, and then multiplied by its (wordings, dimension, width) weights.

    The results are unit rows, whose cosine is the mean of the wordings' cosines.
    """

    word_mean: Matrix
    word_scale: Matrix
    word_weights: Matrix
    definition_mean: Matrix
    definition_weights: Matrix

    def words(self, vectors: Matrix) -> Matrix:
        """From raw vectors of the model and layer that it was fitted on."""
        return _joined(standardised(vectors, self.word_mean, self.word_scale) @ self.word_weights)

    def definitions(self, vectors: Matrix) -> Matrix:
        """From the sentence encoder's (wordings, senses, dimension) vectors."""
        return _joined((vectors - self.definition_mean[:, None]) @ self.definition_weights)


def _joined(wordings: Matrix) -> Matrix:
    return unit_rows(np.hstack([unit_rows(rows) for rows in wordings]))


def wordings(lemma: str, synonyms: Sequence[str], gloss: str) -> tuple[Passage, Passage]:
    """As "bank, depository: a financial institution", and the gloss alone."""
    words = ", ".join([lemma, *synonyms]).replace("_", " ")
    text = f"{words}: {gloss}"
    return Passage(text, [Span(0, len(lemma)), Span(0, len(text))]), whole(gloss or words)


def whole(text: str) -> Passage:
    return Passage(text, [Span(0, len(text))] * 2)


def fit_definition_map(
    uses: Iterable[tuple[Ids, Matrix]],
    counts: Ids,
    mean: Matrix,
    scale: Matrix,
    definitions: Matrix,
    words: Ids,
) -> DefinitionMap:
    """A sense weighs as the root of its count, or a few common ones would decide everything.

    Args:
        uses: batches of raw vectors, each with the number of every use's sense.
        counts: (senses,) of those uses. A sense without any still shows what its word's share.
        mean, scale: standardise the uses.
        definitions: (wordings, senses, dimension) from the sentence encoder.
        words: (senses,), numbering the word that each belongs to, without gaps.
    """
    weights = np.sqrt(counts, dtype=np.float32)[:, None]
    sums, products = np.zeros((len(counts), len(mean)), np.float32), np.zeros((len(mean),) * 2)
    for senses, raw in uses:
        inputs = standardised(raw, mean, scale)
        weighted = np.asarray(inputs / weights[senses], np.float32)
        add_rows(sums, senses, weighted)
        products += weighted.T @ inputs
    word_side = _whitening(products / weights.sum())

    word_weights, definition_weights = [], []
    for vectors, shared_part in zip(definitions, _SHARED_PARTS, strict=True):
        targets = standardised(vectors, vectors.mean(axis=0), np.ones_like(vectors[0]))
        shared = np.zeros((words.max() + 1, targets.shape[1]), np.float32)
        add_rows(shared, words, np.asarray(targets / np.bincount(words)[words, None], np.float32))
        cross = sums.T @ (targets - shared_part * shared[words]) / weights.sum()
        definition_side = _whitening((targets * weights).T @ targets / weights.sum())
        left, correlations, right = np.linalg.svd(word_side.T @ cross @ definition_side, False)
        word_weights.append((word_side @ left * correlations**0.5)[:, :_WIDTH])
        definition_weights.append((definition_side @ right.T * correlations**0.5)[:, :_WIDTH])
    return DefinitionMap(
        mean,
        scale,
        np.array(word_weights, np.float32),
        definitions.mean(axis=1),
        np.array(definition_weights, np.float32),
    )


def _whitening(covariance: Floats) -> Floats:
    values, vectors = np.linalg.eigh(covariance)
    whitening: Floats = vectors / np.sqrt(values + _RIDGE)
    return whitening
