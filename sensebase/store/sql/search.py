"""The tokens or sentences nearest to a vector or to a stored token, within a selection."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from sensebase.errors import InputError, QueryError, check_choice, check_count
from sensebase.messages import abridged, option, warn
from sensebase.schema.arrays import Ids, Mask, Matrix, unit_rows
from sensebase.schema.layers import Layer
from sensebase.schema.passages import Embedder, Passage, parse_marked
from sensebase.schema.views import LEMMA
from sensebase.store.index.exact import (
    Exclusion,
    Hits,
    as_matrix,
    best_of,
    directions,
    top_products,
    unit_queries,
)
from sensebase.store.index.faiss import outruns_index
from sensebase.store.index.searcher import Candidates, Term, plain_terms
from sensebase.store.log.entries import Space
from sensebase.store.log.state import State
from sensebase.store.sql.selection import Selection
from sensebase.store.sql.session import Session

# A transform of vectors. The cosines between mapped vectors are in no index.
Mapper = Callable[[Matrix], Matrix]

# What a token has in common with those that it excludes. A text without documents is one.
_KEYS = {
    "lemma": LEMMA,
    "sentence": "sentence_id",
    "document": "(corpus, source, document)",
}
# The index is asked for so many more than are wanted, since some will be excluded.
_SPARE_HITS = 40


class Neighbors(NamedTuple):
    """`scores` and `ids` are (queries, k), best first, or narrower if fewer rows match."""

    scores: Matrix
    ids: Ids
    is_exact: bool


def _named_spaces(
    state: State, model: str | None, layer: Layer | None, pool: str | None
) -> list[Space]:
    """Every space that fits what the user has named. Nothing is taken from the store's default."""
    models = list(state.models) if model is None else [state.model(model).name]
    if layer is None:
        return [space for space in state.spaces if space.model in models and space.pooling == pool]
    spaces = []
    for name in models:
        with suppress(InputError, QueryError):
            spaces += state.select_spaces(name, layer, pool)
    return spaces


def space_of_ids(state: State, model: str | None, layer: Layer | None, pool: str | None) -> Space:
    """The one space that ids can stand for, given what the user has named.

    An id is the same in every space, so one taken from `embeddings WHERE layer = 3` does not say
    that layer 3 is meant. The store's default would give a plausible wrong answer.
    """
    spaces = _named_spaces(state, model, layer, pool)
    if len(spaces) > 1:
        raise QueryError(
            f"An id could stand for its vector from {abridged([f'({s})' for s in spaces], 4)}. "
            "Give the function the model := and layer := that you mean."
        )
    # Without any, this says what the store lacks.
    return spaces[0] if spaces else state.space(model, layer, pool)


def query_space(
    session: Session, width: int, model: str | None, layer: Layer | None, pool: str | None
) -> Space:
    """The one space that a bare vector can be from, given what the user has named.

    A vector does not say what made it, and in another space its cosines would mean nothing.
    """
    state = session.state
    is_unnamed = model is None and layer is None and pool is None
    spaces = list(state.spaces) if is_unnamed else _named_spaces(state, model, layer, pool)
    spaces = [space for space in spaces if session.vectors(space).dimension == width]
    if not spaces:
        # Either this or the search then says what the store lacks.
        return state.space(model, layer, pool)
    if len(spaces) == 1 and spaces[0].pooling == pool:
        return spaces[0]
    of_sentences = f", and for a sentence's vector {option('pool')}"
    raise QueryError(
        f"A vector of {width} dimensions could be from {abridged([f'({s})' for s in spaces], 4)}. "
        f"Give the {option('model')} and {option('layer')} that it is from"
        f"{of_sentences if any(space.pooling for space in spaces) else ''}."
    )


def embedded_in(session: Session) -> dict[int, set[Space]]:
    """The spaces of the vectors that SQL's `embed` has given, by the hash of their bytes."""
    return session.keep("embedded in", None, lambda: defaultdict(set))


def rows_by_space(
    session: Session,
    vectors: pa.ChunkedArray,
    rows: Iterable[int],
    model: str | None,
    layer: Layer | None,
    pool: str | None,
) -> Iterable[tuple[Space, dict[int, Matrix]]]:
    """These rows of a SQL function's argument, with their vectors, by the space of each."""
    space_of_width = cache(lambda width: query_space(session, width, model, layer, pool))

    def is_as_named(space: Space) -> bool:
        stored_model = space.stored.model
        return (
            model in (None, space.model, stored_model)
            and pool in (None, space.pooling)
            and (layer is None or session.state.space(stored_model, layer, space.pooling) == space)
        )

    groups: dict[Space, dict[int, Matrix]] = defaultdict(dict)
    for row in rows:
        vector = vectors[row].values.to_numpy(zero_copy_only=False)
        origins = sorted(embedded_in(session).get(hash(vector.tobytes()), ()), key=str)
        space = next(filter(is_as_named, origins), None) if origins else space_of_width(len(vector))
        if space is None:
            raise InputError(
                f"The vector was embedded by {origins[0]}, and the function that takes it names "
                "other vectors. Give model :=, layer := and pool := to embed() alone."
            )
        groups[space][row] = vector
    return groups.items()


class Search(NamedTuple):
    """Among the selected sentences if the space has a pooling, and otherwise among tokens."""

    session: Session
    space: Space
    selection: Selection
    mapping: Mapper | None = None

    def nearest(self, queries: ArrayLike, k: int, exact: bool, exact_up_to: int = 0) -> Neighbors:
        """The index is not used if no more rows than `exact_up_to` match."""
        vectors = self.session.vectors(self.space)
        units, k = unit_queries(queries, vectors), check_count("k", k)
        if not self._may_have_index:
            return Neighbors(*self._scan(as_matrix(queries), k), is_exact=True)

        parts = self._candidates()
        is_cheap = sum(len(part.rows) for part in parts) <= exact_up_to
        exact = exact or is_cheap or outruns_index(len(units), vectors.device)
        indexed = [None if exact else part.through_index(units, k) for part in parts]
        hits = [hits or part.exactly(units, k) for hits, part in zip(indexed, parts, strict=True)]
        return Neighbors(*best_of(hits, k), is_exact=not any(indexed))

    def nearest_others(self, token_ids: Ids, k: int, exclude: Collection[str], exact: bool) -> Hits:
        """The k best of each stored token. A place without a neighbour scores minus infinity.

        One search of the index answers most. The tokens whose hits are nearly all excluded, as for
        a frequent word, are then compared with every vector in one pass.
        """
        vectors = self.session.vectors(self.space)
        queries, k = vectors.take(token_ids), min(k, sum(file.rows for file in vectors.files))
        keys = [self._key_numbers(token_ids, kind) for kind in exclude]
        ids = np.full((len(queries), k), -1)
        scores = np.full(ids.shape, -np.inf, np.float32)

        def is_excluded(rows: Ids, places: Ids | slice, candidates: Ids) -> Mask:
            askers = token_ids[rows[places], None]
            excluded: Mask = askers == candidates
            for numbers in keys:
                excluded |= numbers(askers) == numbers(candidates)
            return excluded

        def keep(rows: Ids, hits: Hits) -> None:
            scores[rows], ids[rows] = best_of([hits, (scores[rows], ids[rows])], k)

        rows = np.flatnonzero(queries.any(axis=1))
        may_use_index = len(rows) and not exact and self._may_have_index
        if may_use_index and any(part.prober for part in self.session.index(self.space).parts()):
            wanted = k + (_SPARE_HITS if exclude else 1)
            hits = self.nearest(queries[rows], wanted, exact=False)
            hits.scores[is_excluded(rows, slice(None), hits.ids)] = -np.inf
            answered = np.isfinite(hits.scores).sum(axis=1) >= k
            keep(rows[answered], (hits.scores[answered], hits.ids[answered]))
            rows = rows[~answered]
        if len(rows):
            excluded = partial(is_excluded, rows)
            keep(rows, self._scan(queries[rows], k, excluded))
        return scores, ids

    @property
    def _may_have_index(self) -> bool:
        return self.mapping is None and self.space == self.space.stored

    def _scan(self, queries: Matrix, k: int, excluded: Exclusion | None = None) -> Hits:
        """An exact search that also serves for mapped vectors, mixes of layers and exclusions."""
        vectors, ids = self.session.vectors(self.space), self._selected_ids()
        mapped = self.mapping or np.asarray
        batches = (directions(ids[rows], mapped(raw)) for rows, raw in vectors.scan(ids))
        return top_products(unit_rows(mapped(queries)), batches, k, vectors.device, excluded)

    def _candidates(self) -> list[Candidates]:
        """For each part of the space's index, the rows that are selected."""
        session, space, selection, _ = self
        parts, where = session.index(space).parts(), selection.where
        terms = () if where is None else None if space.pooling else plain_terms(where)
        if terms is None or any((selection.labels, selection.lemma, selection.pos)):
            ids = self._selected_ids()
            return [Candidates(part, part.group.rows_of(ids)) for part in parts]
        if selection.corpus is not None:
            terms += (Term("corpus", frozenset([session.state.corpus(selection.corpus)])),)
        return [part.matching(terms) for part in parts]

    def _selected_ids(self) -> Ids:
        """Ascending. A sentence is selected if any of its tokens is."""
        session, space, selection, _ = self
        column = "DISTINCT sentence_id" if space.pooling else "token_id"
        rows = selection.pruned_sql(session, None if space.pooling else space, using="")
        return np.sort(session.ids(f"SELECT {column} FROM ({rows})"))

    def _key_numbers(self, queries: Ids, kind: str) -> Callable[[Ids], Ids]:
        """From tokens to a number for each one's key, or -1 if no query has that key."""
        check_choice("exclude", kind, _KEYS)
        key = _KEYS[kind]
        rows = Selection().pruned_sql(self.session, self.space, using=key)
        sharing = self.session.query(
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


def embed_queries(embedder: Embedder, space: Space, texts: Sequence[str]) -> Matrix:
    """The vector of each text's [marked] word, or in a space of sentences that of the text."""
    if space.pooling is None:
        return embed_marked(embedder, space, [parse_marked(text) for text in texts])
    if not all(text.strip() for text in texts):
        raise InputError("The sentence to search for is empty.")
    encoded = embedder(
        space.model, [Passage(text) for text in texts], [space.layer], [space.pooling]
    )
    return encoded.sentences[space.layer, space.pooling]


def marked_word(passage: Passage) -> str:
    return passage.text[passage.spans[0].start : passage.spans[0].end]


def embed_marked(embedder: Embedder, space: Space, passages: Sequence[Passage]) -> Matrix:
    """Float32 (passages, dimension), for passages of one span each."""
    encoded = embedder(space.model, passages, [space.layer])
    for passage, found, unknown in zip(passages, encoded.found, encoded.unknown, strict=True):
        check_subwords(space.model, marked_word(passage), found=found, unknown=unknown)
    return encoded.words[space.layer]


def check_subwords(model: str, word: str, *, found: bool, unknown: bool) -> None:
    """`found` and `unknown` are what `Encoded` says of the word."""
    if not found:
        raise InputError(f"{model} has no sub-word for {word!r}, so it has no vector.")
    if unknown:
        warn(f"{model} does not know {word!r}: only its context counts.")
