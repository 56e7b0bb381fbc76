"""The sentences that a selection means, and which of them have vectors."""

from __future__ import annotations

from collections.abc import Sequence

from sensebase.errors import QueryError, check_choice
from sensebase.schema.layers import Layers
from sensebase.schema.quoting import literal
from sensebase.store.log.entries import Space
from sensebase.store.log.state import State
from sensebase.store.sql.selection import Selection

_POOLS = ("cls", "mean")


def checked_pool(pool: str) -> str:
    check_choice("pool", pool, _POOLS)
    return pool


def shared_pool(state: State, models: Sequence[str]) -> str | None:
    """The first kind of sentence vector that all the models have."""
    return next((p for p in _POOLS if all(state.stored_layers(m, p) for m in models)), None)


def sentence_spaces(
    state: State, model: str | Sequence[str] | None, layers: Layers | None, pool: str | None
) -> list[Space]:
    """The sentence vectors that a user means. Unless told: `cls`, or failing that `mean`."""
    if not state.models:
        raise QueryError(
            "The store has no sentence vectors yet. Add some: "
            f"sensebase embed --model NAME --tokens none --pool {pool or 'cls'}"
        )
    if pool is None:
        names = [model] if isinstance(model, str) else model or [state.model().name]
        pool = shared_pool(state, names) or "cls"
    return state.select_spaces(model, layers, checked_pool(pool))


def sentences_sql(state: State, selection: Selection) -> str:
    """A query with the columns of `sentences`: as for `embed`, those with a selected token."""
    tokens = selection.sql(state)
    if selection.where is not None:
        return f"FROM sentences WHERE sentence_id IN (SELECT sentence_id FROM ({tokens}))"
    if selection.corpus is not None:
        return f"FROM sentences WHERE corpus = {literal(selection.corpus)}"
    return "FROM sentences"
