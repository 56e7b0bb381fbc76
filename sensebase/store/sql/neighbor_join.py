"""The nearest tokens to each of many stored ones, less those of its own word or text."""

from collections.abc import Callable, Collection
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sensebase.messages import check_choice
from sensebase.schema.arrays import Ids
from sensebase.schema.views import LEMMA
from sensebase.store.index.exact import Hits, best_of
from sensebase.store.log.entries import Space
from sensebase.store.sql.search import Mapper, scan, search
from sensebase.store.sql.selection import Selection
from sensebase.store.sql.session import Session

# What a token has in common with those that it excludes. A text without documents is one.
_KEYS = {
    "lemma": LEMMA,
    "sentence": "sentence_id",
    "document": "(corpus, source, document)",
}
# The index is asked for so many more than are wanted, since some will be excluded.
_SPARE_HITS = 40


def nearest_others(
    session: Session,
    space: Space,
    token_ids: Ids,
    selection: Selection,
    k: int,
    exclude: Collection[str],
    exact: bool,
    mapping: Mapper | None,
) -> Hits:
    """(tokens, k) scores and ids, best first. A place without a neighbour scores minus infinity.

    One search of the index answers most. The tokens whose hits are nearly all excluded, as for a
    frequent word, are then compared with every vector in one pass.
    """
    vectors = session.vectors(space)
    queries, k = vectors.take(token_ids), min(k, sum(file.rows for file in vectors.files))
    keys = [_key_numbers(session, space, token_ids, kind) for kind in exclude]
    scores, ids = np.full((len(queries), k), -np.inf, np.float32), np.full((len(queries), k), -1)

    def is_excluded(rows: Ids, places: Ids | slice, candidates: Ids) -> NDArray[np.bool_]:
        askers = token_ids[rows[places], None]
        excluded: NDArray[np.bool_] = askers == candidates
        for numbers in keys:
            excluded |= numbers(askers) == numbers(candidates)
        return excluded

    def keep(rows: Ids, hits: Hits) -> None:
        scores[rows], ids[rows] = best_of([hits, (scores[rows], ids[rows])], k)

    rows = np.flatnonzero(queries.any(axis=1))
    may_use_index = len(rows) and not exact and mapping is None and space == space.stored
    if may_use_index and any(part.prober for part in session.index(space).parts()):
        wanted = k + (_SPARE_HITS if exclude else 1)
        hits = search(session, space, queries[rows], selection, k=wanted, exact=False)
        hits.scores[is_excluded(rows, slice(None), hits.ids)] = -np.inf
        answered = np.isfinite(hits.scores).sum(axis=1) >= k
        keep(rows[answered], (hits.scores[answered], hits.ids[answered]))
        rows = rows[~answered]
    if len(rows):
        excluded = partial(is_excluded, rows)
        keep(rows, scan(session, space, queries[rows], selection, k, mapping, excluded))
    return scores, ids


def _key_numbers(session: Session, space: Space, queries: Ids, kind: str) -> Callable[[Ids], Ids]:
    """From tokens to a number for each one's key, or -1 if no query has that key."""
    check_choice("exclude", kind, _KEYS)
    key, rows = _KEYS[kind], Selection().pruned_sql(session, space, using=_KEYS[kind])
    sharing = session.query(
        f"""
        WITH keys AS (
            SELECT {key} AS key, min(token_id) AS number
            FROM ({rows}) SEMI JOIN queries USING (token_id) GROUP BY key
        ) SELECT token_id, number FROM ({rows}) JOIN keys ON key = {key} ORDER BY token_id
        """,
        {"queries": pa.table({"token_id": queries})},
    )
    ids, numbers = (column.to_numpy() for column in sharing.columns)

    def numbers_of(tokens: Ids) -> Ids:
        places = ids.searchsorted(tokens).clip(max=len(ids) - 1)
        return np.where(ids[places] == tokens, numbers[places], -1)

    return numbers_of
