"""The tokens that an analysis runs on: selected with SQL, and having a vector in every space."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sensebase.schema.errors import QueryError
from sensebase.schema.quoting import literal
from sensebase.store.entries import Space
from sensebase.store.selection import Selection
from sensebase.store.session import Session

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Rows:
    """A user's selection, narrowed by an analysis's own SQL `condition`, with these `columns`."""

    selection: Selection
    columns: str = "*"
    condition: str = "true"


def embedded_tokens(session: Session, rows: Rows, spaces: Sequence[Space]) -> pa.Table:
    """The rows, by `token_id`, that have a vector in all the spaces. Others get a warning."""
    narrowed = "" if rows.condition == "true" else f" WHERE {rows.condition}"
    table = session.query(
        f"SELECT {rows.columns} FROM ({rows.selection.sql(session.state)}){narrowed}"
        " ORDER BY token_id"
    )
    ids = table["token_id"].to_numpy()
    shared = np.ones(len(ids), bool)
    lacking = {}
    for space in spaces:
        present = session.vectors(space).has(ids)
        shared &= present
        if not present.all():
            lacking[space] = int((~present).sum())
    if lacking:
        worst = max(lacking, key=lacking.__getitem__)
        unfinished = any(request.model == worst.model for request in session.state.unfinished)
        logger.warning(
            "%s of the %s selected tokens are left out: they have no vector from %s%s.",
            *(f"{len(ids) - shared.sum():,}", f"{len(ids):,}", worst),
            ", whose embedding is unfinished" if unfinished else "",
        )
    return table.filter(shared)


def training_corpus(session: Session, train: str | None, labels: str | None) -> str | None:
    """The corpus to learn senses from, or None if none has any.

    It must be named when several have senses, so that a test set's gold never leaks in.
    """
    state = session.state
    if train is not None:
        return state.corpus(train)
    if labels is None:
        tagged = [name for name, sources in state.corpora.items() if any(s.tagged for s in sources)]
    else:
        tagged = session.query(
            "SELECT DISTINCT corpus FROM tokens JOIN labels USING (token_id)"
            f" WHERE label_set = {literal(state.label_set(labels))} ORDER BY corpus"
        )[0].to_pylist()
    if len(tagged) > 1:
        raise QueryError(
            f"Several corpora have senses: {', '.join(tagged)}. Say which to learn from with "
            "--train, so that a test set's answers stay out of it."
        )
    return tagged[0] if tagged else None
