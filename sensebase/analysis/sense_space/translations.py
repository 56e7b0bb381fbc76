"""Words and their translations, found in parallel text from their vectors alone."""

from __future__ import annotations

from collections import defaultdict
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
