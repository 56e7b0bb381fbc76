"""The tokens that a user's options choose, as SQL."""

from __future__ import annotations

from dataclasses import dataclass

from sensebase.schema.quoting import condition, literal
from sensebase.store.log.state import State


@dataclass(frozen=True, slots=True)
class Selection:
    """Which tokens a call is about.

    Attributes:
        where: a user's condition over the columns of `occurrences`.
        labels: a label set that stands in for the gold senses, in `where` too. A labelled token
            counts as a target.
        tokens: which of the selected tokens an analysis takes, such as "targets". Its default
            depends on what is selected, so the analysis applies it and `sql` does not.
        pos: a token without a POS matches any.
    """

    corpus: str | None = None
    where: str | None = None
    labels: str | None = None
    tokens: str | None = None
    lemma: str | None = None
    pos: str | None = None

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
        if self.lemma is not None:
            typed = literal(" ".join(self.lemma.split()))
            conditions.append(f"spelling_key(coalesce(lemma, form)) = spelling_key({typed})")
        if self.pos is not None:
            tag = literal(self.pos.upper())
            conditions.append(f"(pos IS NULL OR sense_pos(pos) = sense_pos({tag}))")
        return f"SELECT * FROM {rows}" + (
            " WHERE " + " AND ".join(conditions) if conditions else ""
        )


def typed_lemma(word: str) -> str:
    """SQL for a word that a user typed, spelt as lemmas are matched."""
    return f"lemma_key({literal(' '.join(word.split()))})"
