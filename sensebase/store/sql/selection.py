"""The tokens that `--corpus`, `--where` and `--labels` choose, as SQL."""

from __future__ import annotations

from dataclasses import dataclass

from sensebase.schema.quoting import condition, literal
from sensebase.store.log.state import State


@dataclass(frozen=True, slots=True)
class Selection:
    """`where` is a user's condition over the columns of `occurrences`.

    With `labels`, that label set stands in for the gold senses, in `where` too, and a labelled
    token counts as a target.
    """

    corpus: str | None = None
    where: str | None = None
    labels: str | None = None

    def sql(self, state: State) -> str:
        """A query with the columns of `occurrences`, to be put in parentheses and narrowed."""
        rows = "occurrences"
        if self.labels is not None:
            rows = (
                "(SELECT o.* REPLACE (label AS sense, if(label IS NULL, [], [label]) AS senses,"
                " is_target OR label IS NOT NULL AS is_target)"
                " FROM occurrences o LEFT JOIN labels l ON l.token_id = o.token_id"
                f" AND label_set = {literal(state.label_set(self.labels))})"
            )
        conditions = []
        if self.corpus is not None:
            conditions.append(f"corpus = {literal(state.corpus(self.corpus))}")
        if self.where is not None:
            conditions.append(condition(self.where))
        return f"SELECT * FROM {rows}" + (
            " WHERE " + " AND ".join(conditions) if conditions else ""
        )
