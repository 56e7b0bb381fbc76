"""Carrying a sense space to other languages, through the words of parallel text.

Words and their translations are found from their vectors alone. Across two languages cosines are
lower, so `same_sense` needs a curve of its own there.

No one has to judge a pair. Take two uses of one word in the training language, whose probability
of one sense is known, and replace the second by its translation. The answer is still the same.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sensebase.analysis.sense_space.mapping import Crossing, SenseSpace
from sensebase.analysis.sense_space.pairs import calibrate
from sensebase.analysis.uses import Embedded
from sensebase.errors import QueryError
from sensebase.messages import call, option
from sensebase.schema.arrays import Ids, Matrix, codes, standardised, unit_rows
from sensebase.schema.views import LEMMA
from sensebase.store.log.entries import Space
from sensebase.store.sql.selection import Selection
from sensebase.store.sql.session import Session

# More would only cost memory: a fit draws about this many pairs in all.
_MOST_TOKENS = 400_000


class Aligned(NamedTuple):
    """Raw vectors of words, and row for row those of their translations.

    Attributes:
        lemmas: of the originals.
        languages: of the translations.
        rows: the parallel row of each pair, counted from 0 in the order that they were stored.
    """

    originals: Matrix
    others: Matrix
    lemmas: np.ndarray
    languages: np.ndarray
    rows: Ids

    def take(self, chosen: np.ndarray) -> Aligned:
        return Aligned(*(part[chosen] for part in self))


def aligned_words(session: Session, space: Space, corpus: str, language: str) -> Aligned:
    """Pairs whose first word is in `language`, from a corpus of translated sentences."""
    is_word = r"parallel_id IS NOT NULL AND language IS NOT NULL AND regexp_matches(form, '\pL')"
    embedded = Embedded(session, Selection(corpus), [space], is_word)
    words = embedded.table(f"token_id, parallel_id, language, {LEMMA} AS lemma")
    words = words.sort_by([(name, "ascending") for name in ("parallel_id", "language", "token_id")])
    words = words.slice(0, _MOST_TOKENS)
    ids = words["token_id"].to_numpy()
    raw = session.vectors(space).take(ids)
    # Each language has its own offset, which would hide which words correspond.
    units, languages = raw.copy(), codes(words["language"])
    for rows in (languages == code for code in np.unique(languages)):
        centred = raw[rows] - raw[rows].mean(axis=0)
        units[rows] = unit_rows(centred / centred.std(axis=0).clip(1e-6))

    parallel: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for place, word in enumerate(words.select(["parallel_id", "language"]).to_pylist()):
        parallel[word["parallel_id"]][word["language"]].append(place)
    pairs = [
        pair
        for sentences in parallel.values()
        if (original := sentences.pop(language, None))
        for translation in sentences.values()
        for pair in _mutual_nearest(units, original, translation)
    ]
    if not pairs:
        raise QueryError(
            f"{option('translations', corpus)} needs sentences in {language!r} and their "
            f"translations, with word vectors from {space}. Store some: "
            + call("ingest", data="FILES", corpus=corpus, parallel=True, model=space.model)
        )
    first, second = np.array(sorted(pairs, key=lambda pair: ids[pair[0]])).T
    return Aligned(
        raw[first],
        raw[second],
        words["lemma"].to_numpy()[first],
        words["language"].to_numpy()[second],
        codes(words["parallel_id"].take(first)),
    )


def _mutual_nearest(units: Matrix, first: list[int], second: list[int]) -> list[tuple[int, int]]:
    """The rows, one of each set, that are each other's nearest."""
    cosines = units[first] @ units[second].T
    forth, back = cosines.argmax(axis=1), cosines.argmax(axis=0)
    return [(first[a], second[b]) for a, b in enumerate(forth) if back[b] == a]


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
