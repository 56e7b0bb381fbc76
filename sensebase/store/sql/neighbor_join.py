"""The nearest tokens to each of many stored ones, less those of its own word or text."""

from collections.abc import Callable, Collection

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sensebase.errors import check_choice
from sensebase.schema.arrays import Ids, Matrix, unit_rows
from sensebase.schema.views import LEMMA
from sensebase.store.index.exact import best_of, directions
from sensebase.store.log.entries import Space
from sensebase.store.sql.search import search, selected_ids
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


class _Exclusions:
    """Which tokens each query may not be given: itself, and those that share one of its keys."""

    def __init__(
        self, session: Session, space: Space, queries: Ids, kinds: Collection[str]
    ) -> None:
        self._queries = queries
        # For each kind: the tokens that share a key with some query, and a number for that key.
        self._numbered: list[tuple[Ids, Ids]] = []
        for kind in kinds:
            check_choice("exclude", kind, _KEYS)
            rows = Selection().pruned_sql(session, space, using=_KEYS[kind])
            sharing = session.query(
                f"""
                WITH keys AS (
                    SELECT {_KEYS[kind]} AS key, min(token_id) AS number
                    FROM ({rows}) SEMI JOIN queries USING (token_id) GROUP BY key
                )
                SELECT token_id, number FROM ({rows}) JOIN keys ON key = {_KEYS[kind]}
                ORDER BY token_id
                """,
                {"queries": pa.table({"token_id": queries})},
            )
            self._numbered.append((sharing[0].to_numpy(), sharing[1].to_numpy()))

    def mask(self, rows: Ids, candidates: Ids) -> NDArray[np.bool_]:
        """For those queries. `candidates` are (rows, n), or (1, n) if they are the same for all."""
        queries = self._queries[rows, None]
        excluded: NDArray[np.bool_] = queries == candidates
        for ids, numbers in self._numbered:
            places = ids.searchsorted(candidates).clip(max=len(ids) - 1)
            candidate_numbers = np.where(ids[places] == candidates, numbers[places], -1)
            excluded |= numbers[ids.searchsorted(queries)] == candidate_numbers
        return excluded


def nearest_others(
    session: Session,
    space: Space,
    token_ids: Ids,
    selection: Selection,
    *,
    k: int,
    exclude: Collection[str],
    exact: bool,
    mapping: Callable[[Matrix], Matrix] | None,
) -> tuple[Matrix, Ids]:
    """(tokens, k) scores and ids, best first. An id of -1 fills a place that has no neighbour.

    One search of the index answers most. The tokens whose hits are nearly all excluded, as for a
    frequent word, are then compared with every vector in one pass.
    """
    vectors = session.vectors(space)
    queries, k = vectors.take(token_ids), min(k, sum(file.rows for file in vectors.files))
    exclusions = _Exclusions(session, space, token_ids, exclude)
    scores, ids = np.full((len(queries), k), -np.inf, np.float32), np.full((len(queries), k), -1)
    rows = np.flatnonzero(queries.any(axis=1))
    may_use_index = len(rows) and not exact and mapping is None and space == space.stored
    if may_use_index and any(part.prober for part in session.index(space).parts()):
        wanted = k + (_SPARE_HITS if exclude else 1)
        hits = search(session, space, queries[rows], selection, k=wanted, exact=False)
        is_excluded = exclusions.mask(rows, hits.ids)
        if (is_answered := (~is_excluded).sum(axis=1) >= k).any():
            kept = np.where(is_excluded, -np.inf, hits.scores)[is_answered], hits.ids[is_answered]
            scores[rows[is_answered]], ids[rows[is_answered]] = best_of([kept], k)
        rows = rows[~is_answered]
    if not len(rows):
        return scores, ids

    mapped, selected = mapping or np.asarray, selected_ids(session, space, selection)
    units = unit_rows(mapped(queries[rows]))
    for places, raw in vectors.scan(selected):
        block_ids, block = directions(selected[places], mapped(raw))
        cosines = units @ block.T
        cosines[exclusions.mask(rows, block_ids[None])] = -np.inf
        # Few queries gain anything from a late block.
        gains = cosines.max(axis=1, initial=-np.inf) > scores[rows, -1]
        if gains.any():
            cosines, gainers = cosines[gains], rows[gains]
            top = cosines.argpartition(-min(k, len(block)), axis=1)[:, -k:]
            best = np.take_along_axis(cosines, top, axis=1), block_ids[top]
            scores[gainers], ids[gainers] = best_of([(scores[gainers], ids[gainers]), best], k)
    return scores.clip(-1, 1), np.where(scores > -np.inf, ids, -1)
