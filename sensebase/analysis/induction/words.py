"""The uses of each word, where a word is a lemma and POS: grouped and loaded."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import islice, pairwise
from typing import TypeVar

import numpy as np
import pyarrow as pa

from sensebase.progress import show_progress
from sensebase.schema.arrays import Ids, Matrix
from sensebase.schema.passages import in_whole_words
from sensebase.schema.views import LEMMA
from sensebase.store.files.vectors import Vectors
from sensebase.store.sql.selection import occurrences_at
from sensebase.store.sql.session import Session
from sensebase.workers import Workers

# The text that a token is in. A row of `sentences` may hold a pair.
LINE = "if(segment = 0, text, text_pair)"
WORD_COLUMNS = f"token_id, corpus, {LEMMA} AS lemma, sense_pos(pos) AS pos, sense"
USE_COLUMNS = (
    f"{WORD_COLUMNS}, form,"
    rf" NOT regexp_matches({LINE}[:char_start], '[\pL\pN]') AS initial,"
    # An apostrophe after a letter is an elision, as in l'eau.
    rf""" regexp_matches({LINE}[:char_start], '(["“”„«»‹›‚‘`「『]|(^|[^\pL\pN])[\x27’])\s*$')"""
    " AS quoted"
)

_KWIC_WIDTH = 60
# Each batch is a pass over the vector files, and this many values are 100 MB.
_BATCH_VALUES = 25_000_000
# A worker is given words with about so many values at a time.
_TASK_VALUES = 1_000_000
# Less work than this is often over before worker processes would have started.
_SHARED_AT_ONCE_FROM_USES, _SECONDS_ALONE = 100_000, 5
# An analysis of every word takes a random so many uses of each, which bounds its memory.
MOST_USES = 50_000

R = TypeVar("R")
# Takes one word's rows of the uses, and their vectors. It must be picklable.
WordWork = Callable[[pa.Table, Matrix], R]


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
    for batch in _runs(words, _BATCH_VALUES // vectors.dimension):
        matrix, start = vectors.take(ids[np.concatenate([word.rows for word in batch])]), 0
        for word in batch:
            yield word, matrix[start : start + len(word.rows)].copy()
            start += len(word.rows)
        del matrix


def _runs(words: Sequence[Word], uses: int) -> Iterator[Sequence[Word]]:
    """Consecutive words with about so many uses in all."""
    numbers = np.cumsum([len(word.rows) for word in words]) // max(uses, 1)
    starts = np.flatnonzero(np.diff(numbers, prepend=-1)).tolist()
    return (words[start:stop] for start, stop in pairwise([*starts, len(words)]))


def map_words(
    workers: Workers, work: WordWork[R], vectors: Vectors, uses: pa.Table, words: Sequence[Word]
) -> Iterator[R]:
    """Do the same work on each word, on all cores or a cluster, and show the progress."""
    runs = list(_runs(words, _TASK_VALUES // vectors.dimension))
    uses = uses.combine_chunks()
    loaded = with_vectors(vectors, uses["token_id"].to_numpy(), words)
    tasks = ([(uses.take(word.rows), raw) for word, raw in islice(loaded, len(r))] for r in runs)
    total = sum(len(word.rows) for word in words)
    alone = 0 if total >= _SHARED_AT_ONCE_FROM_USES else _SECONDS_ALONE
    title = f"Words from {words[0].lemma} to {words[-1].lemma}" if words else ""
    with (
        show_progress(title, total, "uses") as advance,
        closing(workers.map(partial(_each, work), tasks, seconds_alone=alone)) as done,
    ):
        for run, results in zip(runs, done, strict=True):
            advance(sum(len(word.rows) for word in run))
            yield from results


def _each(work: WordWork[R], task: list[tuple[pa.Table, Matrix]]) -> list[R]:
    return [work(uses, raw) for uses, raw in task]


def generator(seed: int, lemma: str) -> np.random.Generator:
    """A lemma's own random numbers, so that its result never depends on what else is selected."""
    return np.random.default_rng([seed, *hashlib.sha256(lemma.encode()).digest()[:8]])


def about_tokens(session: Session, ids: Ids | Sequence[int], columns: str) -> pa.Table:
    """A row for each token, in order. `columns` is SQL over `occurrences`."""
    wanted = pa.table({"token_id": np.asarray(ids, np.int64), "place": np.arange(len(ids))})
    return session.query(
        f"SELECT {columns} FROM wanted JOIN occurrences USING (token_id) ORDER BY place",
        {"wanted": wanted, "occurrences": occurrences_at(session, wanted[0].to_numpy())},
    )


def with_text(session: Session, rows: pa.Table) -> pa.Table:
    """The rows in their order, with `text`, the sentence, and `kwic`, the use marked in it."""
    marked = f"{LINE} AS text, _kwic_line({LINE}, char_start, char_end, {_KWIC_WIDTH}) AS kwic"
    texts = in_whole_words(about_tokens(session, rows["token_id"].to_numpy(), marked), "kwic")
    return rows.append_column("text", texts["text"]).append_column("kwic", texts["kwic"])
