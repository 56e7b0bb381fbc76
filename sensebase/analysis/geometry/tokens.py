"""What `--tokens` means: the targets of a selection where it has any, or else all of it."""

from __future__ import annotations

from dataclasses import replace

import pyarrow as pa

from sensebase.analysis.rows import Rows, embedded_tokens
from sensebase.schema.errors import InputError, QueryError
from sensebase.store.entries import Space
from sensebase.store.session import Session

# A token without a lemma stands for its own spelling.
LEMMA = "lemma_key(coalesce(lemma, form))"
WORD_COLUMNS = f"token_id, corpus, is_target, {LEMMA} AS lemma, sense_pos(pos) AS pos, senses"


def narrow_to_targets(session: Session, rows: Rows, tokens: str | None) -> Rows | None:
    """The rows that `tokens` means, or None if the selection is empty."""
    if tokens not in (None, "targets", "all"):
        raise InputError(f"--tokens is targets or all, not {tokens!r}.")
    has_targets = session.query(
        f"SELECT bool_or(coalesce(is_target, false)) FROM ({rows.selection.sql(session.state)})"
        + ("" if rows.condition == "true" else f" WHERE {rows.condition}")
    )[0][0].as_py()
    if has_targets is None:
        return None
    if tokens == "targets" and not has_targets:
        raise QueryError("None of the selected tokens is a target. Use --tokens all.")
    if tokens == "all" or not has_targets:
        return rows
    narrowed = "" if rows.condition == "true" else f" AND {rows.condition}"
    return replace(rows, condition=f"is_target{narrowed}")


def shared_tokens(session: Session, rows: Rows, spaces: list[Space]) -> pa.Table:
    """The rows that have a vector in every space, of which there must be some."""
    table = embedded_tokens(session, rows, spaces)
    if not len(table):
        models = dict.fromkeys(space.model for space in spaces)
        raise QueryError(
            f"None of the selected tokens has a vector from {' and '.join(map(str, spaces))}. "
            "Add them: " + "; ".join(f"sensebase embed --model {model}" for model in models)
        )
    return table
