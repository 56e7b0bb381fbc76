"""Words and their translations, found in parallel text from their vectors alone."""

from __future__ import annotations

from itertools import groupby
from typing import NamedTuple

import numpy as np

from sensebase.analysis.uses import embedded_tokens
from sensebase.errors import QueryError
from sensebase.messages import call, option
from sensebase.schema.arrays import Ids, Matrix, codes, unit_rows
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
    words = embedded_tokens(
        session,
        Selection(corpus),
        [space],
        f"token_id, parallel_id, language, {LEMMA} AS lemma",
        r"parallel_id IS NOT NULL AND language IS NOT NULL AND regexp_matches(form, '\pL')",
    )
    words = words.sort_by([(name, "ascending") for name in ("parallel_id", "language", "token_id")])
    words = words.slice(0, _MOST_TOKENS)
    raw = session.vectors(space).take(words["token_id"].to_numpy())
    # Each language has an offset of its own, which would hide which words correspond.
    units, languages = raw.copy(), codes(words["language"])
    for rows in (languages == code for code in np.unique(languages)):
        centred = raw[rows] - raw[rows].mean(axis=0)
        units[rows] = unit_rows(centred / centred.std(axis=0).clip(1e-6))

    pairs = [np.empty((0, 2), np.int64)]
    keys = zip(words["parallel_id"].to_pylist(), words["language"].to_pylist(), strict=True)
    for _, row in groupby(enumerate(keys), lambda word: word[1][0]):
        sentences = {
            code: np.array([place for place, _ in own])
            for code, own in groupby(row, lambda word: word[1][1])
        }
        if (original := sentences.pop(language, None)) is not None:
            pairs += [mutual_nearest(units, original, other) for other in sentences.values()]
    first, second = np.concatenate(pairs).T
    if not len(first):
        raise QueryError(
            f"{option('translations', corpus)} needs sentences in {language!r} and their "
            f"translations, with word vectors from {space}. Store some: "
            + call("ingest", data="FILES", corpus=corpus, parallel=True, model=space.model)
        )
    in_order = np.argsort(words["token_id"].to_numpy()[first], kind="stable")
    first, second = first[in_order], second[in_order]
    return Aligned(
        raw[first],
        raw[second],
        words["lemma"].to_numpy()[first],
        words["language"].to_numpy()[second],
        codes(words["parallel_id"].take(first)),
    )


def mutual_nearest(units: Matrix, first: Ids, second: Ids) -> Ids:
    """The (pairs, 2) rows, one of each set, that are each other's nearest."""
    cosines = units[first] @ units[second].T
    nearest = cosines.argmax(axis=1)
    mutual = cosines.argmax(axis=0)[nearest] == np.arange(len(first))
    return np.column_stack([first[mutual], second[nearest[mutual]]])
