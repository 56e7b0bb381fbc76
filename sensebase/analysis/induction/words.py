"""The uses of each word, where a word is a lemma and POS: grouped and loaded."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sensebase.analysis.induction.surface import Surface
from sensebase.schema.arrays import Ids, Matrix, codes
from sensebase.schema.passages import in_whole_words
from sensebase.schema.views import LEMMA
from sensebase.store.files.vectors import Vectors
from sensebase.store.sql.session import Session

USE_COLUMNS = (
    f"token_id, corpus, {LEMMA} AS lemma, sense_pos(pos) AS pos, form, sense,"
    r" NOT regexp_matches(if(segment = 0, text, text_pair)[:char_start], '[\pL\pN]') AS initial,"
    # An apostrophe after a letter is an elision, as in l'eau.
    r" regexp_matches(if(segment = 0, text, text_pair)[:char_start],"
    r""" '(["“”„«»‹›‚‘`「『]|(^|[^\pL\pN])[\x27’])\s*$') AS quoted"""
)

_KWIC_WIDTH = 60
# Each batch is a pass over the vector files, and this many values are 400 MB.
_BATCH_VALUES = 100_000_000


@dataclass(frozen=True, eq=False)
class Word:
    """`rows` are its places in the table of uses."""

    lemma: str
    pos: str | None
    rows: Ids


def group_words(session: Session, uses: pa.Table) -> list[Word]:
    """In order of lemma and POS. A missing POS matches any, so it makes its lemma one word."""
    numbered = uses.select(["lemma", "pos"]).append_column("place", [np.arange(len(uses))])
    words = session.query(
        """
        SELECT lemma, pos, list(place ORDER BY place) FROM (
            SELECT lemma, place,
                   if(bool_or(pos IS NULL) OVER (PARTITION BY lemma), NULL, pos) AS pos FROM uses
        ) GROUP BY lemma, pos ORDER BY lemma, pos
        """,
        {"uses": numbered},
    )
    return list(map(Word, words[0].to_pylist(), words[1].to_pylist(), words[2].to_numpy()))


def with_vectors(
    vectors: Vectors, ids: Ids, words: Sequence[Word]
) -> Iterator[tuple[Word, Matrix]]:
    """Each word with its float32 (uses, dimension), loaded in batches to bound memory."""
    ends = np.cumsum([len(word.rows) for word in words])
    batches = ends * vectors.dimension // _BATCH_VALUES
    for number in np.unique(batches):
        batch = [words[place] for place in np.flatnonzero(batches == number).tolist()]
        matrix, start = vectors.take(ids[np.concatenate([word.rows for word in batch])]), 0
        for word in batch:
            yield word, matrix[start : start + len(word.rows)].copy()
            start += len(word.rows)
        del matrix


def surface_of(uses: pa.Table) -> Surface:
    return Surface(codes(uses["form"]), *(uses[c].to_numpy() for c in ("initial", "quoted")))


def generator(seed: int, lemma: str) -> np.random.Generator:
    """A lemma's own random numbers, so that its result never depends on what else is selected."""
    return np.random.default_rng([seed, *hashlib.sha256(lemma.encode()).digest()[:8]])


def with_text(session: Session, rows: pa.Table) -> pa.Table:
    """The rows in their order, with `text`, the sentence, and `kwic`, the use marked in it."""
    place = pa.array(np.arange(len(rows)))
    texts = session.query(
        f"SELECT if(segment = 0, text, text_pair) AS text, kwic(token_id, {_KWIC_WIDTH}) AS kwic"
        " FROM shown JOIN occurrences USING (token_id) ORDER BY place",
        {"shown": pa.table({"token_id": rows["token_id"], "place": place})},
    )
    texts = in_whole_words(texts, "kwic")
    return rows.append_column("text", texts["text"]).append_column("kwic", texts["kwic"])
