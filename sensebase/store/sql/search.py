"""The nearest tokens to a vector, or to a word of fresh text, within a selection."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from sensebase.errors import InputError
from sensebase.messages import warn
from sensebase.schema.arrays import Matrix, unit_rows
from sensebase.schema.passages import Embedder, Passage
from sensebase.store.index.exact import as_matrix, best_of, checked_k, top_cosines, unit_queries
from sensebase.store.index.faiss import outruns_index
from sensebase.store.index.groups import Term, plain_terms
from sensebase.store.index.probing import Rotations
from sensebase.store.index.searcher import AllowedRows, Neighbors, SegmentSearcher
from sensebase.store.log.entries import Space
from sensebase.store.sql.selection import Selection
from sensebase.store.sql.session import Session


def search(
    session: Session,
    space: Space,
    queries: ArrayLike,
    selection: Selection,
    *,
    k: int,
    exact: bool,
    mapping: Callable[[Matrix], Matrix] | None = None,
) -> Neighbors:
    """With a `mapping`, the cosines are between mapped vectors, which no index holds."""
    units, k = unit_queries(queries, session.vectors(space)), checked_k(k)
    if mapping is not None:
        ids = session.ids(f"SELECT token_id FROM ({selection.sql(session.state)})")
        batches = ((ids[rows], mapping(raw)) for rows, raw in session.vectors(space).scan(ids))
        return Neighbors(*top_cosines(unit_rows(mapping(as_matrix(queries))), batches, k), True)
    exact = exact or outruns_index(len(units), session.vectors(space).device)
    choose, parts = _chooser(session, selection), session.index(space).parts()
    rotations: Rotations = {}
    found = [part.search(units, k, choose(part), exact, rotations) for part in parts]
    scores, ids = best_of([(own.scores, own.ids) for own in found], k)
    return Neighbors(scores, ids, all(own.is_exact for own in found))


def _chooser(session: Session, selection: Selection) -> Callable[[SegmentSearcher], AllowedRows]:
    terms = () if selection.where is None else plain_terms(selection.where)
    if terms is None or any((selection.labels, selection.lemma, selection.pos)):
        ids = np.sort(session.ids(f"SELECT token_id FROM ({selection.sql(session.state)})"))
        return lambda part: AllowedRows(part, part.group.rows_of(ids)[0])
    if selection.corpus is not None:
        terms += (Term("corpus", frozenset([session.state.corpus(selection.corpus)])),)
    return lambda part: part.chosen_by(terms)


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
