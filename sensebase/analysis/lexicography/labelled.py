"""The uses of a word while they are being labelled, and which labels are a person's own."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sensebase.analysis.induction.words import USE_COLUMNS
from sensebase.analysis.uses import pooling_notes, select_uses
from sensebase.schema.arrays import Ids, codes
from sensebase.schema.quoting import literal
from sensebase.store.log.entries import Space
from sensebase.store.sql.selection import Selection
from sensebase.store.sql.session import Session


def labelled_uses(
    session: Session, selection: Selection, space: Space
) -> tuple[pa.Table, list[str]]:
    """As `select_uses`, with each label's `score`, and notes."""
    uses, notes = select_uses(session, with_unlabelled(session, selection), [space], USE_COLUMNS)
    scores = stored_labels(session, selection.labels, uses["token_id"].to_numpy())["score"]
    return uses.append_column("score", scores), notes + pooling_notes(uses)


def with_unlabelled(session: Session, selection: Selection) -> Selection:
    """A label makes its token a target. In text without others, that must not hide the rest."""
    if selection.labels is None or selection.tokens is not None:
        return selection
    targets = session.query(
        f"SELECT 1 FROM ({selection.sql(session.state)})"
        " SEMI JOIN (FROM tokens WHERE is_target) USING (token_id) LIMIT 1"
    )
    return selection if len(targets) else replace(selection, tokens="all")


def stored_labels(session: Session, label_set: str | None, ids: Ids) -> pa.Table:
    """The `label` and `score` of each token, in order. The set need not exist."""
    return session.query(
        "SELECT label, score FROM wanted w LEFT JOIN labels l ON l.token_id = w.token_id"
        f" AND label_set = {literal(label_set)} ORDER BY place",
        {"wanted": pa.table({"token_id": ids, "place": np.arange(len(ids))})},
    )


def are_guesses(uses: pa.Table) -> NDArray[np.bool_]:
    """The labels that have a score, as all do that an analysis has saved.

    A sense that has no other uses keeps them, or nothing would be left to know it by.
    """
    senses, scored = codes(uses["sense"]), uses["score"].is_valid().to_numpy()
    guesses: NDArray[np.bool_] = scored & np.isin(senses, senses[~scored])
    return guesses
