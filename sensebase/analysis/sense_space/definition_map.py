"""Two linear maps under which a use of a word lies near the definition of its sense.

They are the canonical correlations between tagged uses and their senses' definitions. A
multilingual sentence encoder embeds the definitions, so maps fitted on English serve any language.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from sensebase.schema.arrays import Floats, Ids, Matrix, add_rows, standardised, unit_rows
from sensebase.schema.passages import Passage, Span

_WIDTH, _RIDGE = 256, 0.3
# So much of what a word's definitions share is taken out of each, since that tells no sense from
# another. Taking out all of it loses what carries over to other words and languages.
_SHARED_PART = 0.8


class DefinitionMap(NamedTuple):
    """Each side is standardised, and then multiplied by its (dimension, width) weights."""

    word_mean: Matrix
    word_scale: Matrix
    word_weights: Matrix
    definition_mean: Matrix
    definition_weights: Matrix

    def words(self, vectors: Matrix) -> Matrix:
        """Unit rows, from raw vectors of the model and layer that it was fitted on."""
        return unit_rows(standardised(vectors, self.word_mean, self.word_scale) @ self.word_weights)

    def definitions(self, vectors: Matrix) -> Matrix:
        """Unit rows, from the sentence encoder's vectors of `definition_passage`s."""
        return unit_rows((vectors - self.definition_mean) @ self.definition_weights)


def definition_passage(lemma: str, synonyms: Sequence[str], gloss: str) -> Passage:
    """As "bank, depository: a financial institution". Its spans are the lemma and the whole."""
    words = ", ".join([lemma, *synonyms]).replace("_", " ")
    text = f"{words}: {gloss}"
    return Passage(text, [Span(0, len(lemma)), Span(0, len(text))])


def lemma_passage(lemma: str) -> Passage:
    """The bare word, with the spans of a definition."""
    return Passage(lemma.replace("_", " "), [Span(0, len(lemma))] * 2)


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
        uses: batches of raw vectors, each with the row in `definitions` of every use's sense.
        counts: (senses,) of those uses. A sense without any still shows what its word's share.
        mean, scale: standardise the uses.
        definitions: (senses, dimension) from the sentence encoder.
        words: (senses,), numbering the word that each belongs to, without gaps.
    """
    weights = np.sqrt(counts, dtype=np.float32)[:, None]
    sums, products = np.zeros((len(counts), len(mean)), np.float32), np.zeros((len(mean),) * 2)
    for senses, raw in uses:
        inputs = standardised(raw, mean, scale)
        weighted = np.asarray(inputs / weights[senses], np.float32)
        add_rows(sums, senses, weighted)
        products += weighted.T @ inputs

    definition_mean = definitions.mean(axis=0)
    targets = standardised(definitions, definition_mean, np.ones_like(definition_mean))
    shared = np.zeros((words.max() + 1, targets.shape[1]), np.float32)
    add_rows(shared, words, np.asarray(targets / np.bincount(words)[words, None], np.float32))
    cross = sums.T @ (targets - _SHARED_PART * shared[words]) / weights.sum()

    word_side = _whitening(products / weights.sum())
    definition_side = _whitening((targets * weights).T @ targets / weights.sum())
    left, correlations, right = np.linalg.svd(word_side.T @ cross @ definition_side, False)
    word_weights, definition_weights = (
        (side @ directions * correlations**0.5)[:, :_WIDTH].astype(np.float32)
        for side, directions in ((word_side, left), (definition_side, right.T))
    )
    return DefinitionMap(mean, scale, word_weights, definition_mean, definition_weights)


def _whitening(covariance: Floats) -> Floats:
    values, vectors = np.linalg.eigh(covariance)
    whitening: Floats = vectors / np.sqrt(values + _RIDGE)
    return whitening
