"""Telling which sense a word has."""

from __future__ import annotations

from sensebase.analysis.lookup import lookup
from sensebase.api.base import Base
from sensebase.schema.result import Result


class Senses(Base):
    def lookup(
        self,
        text: str,
        *,
        k: int | None = None,
        train: str | None = None,
        lemma: str | None = None,
        pos: str | None = None,
        where: str | None = None,
        labels: str | None = None,
        model: str | None = None,
        layer: int | None = None,
    ) -> Result:
        """Rank the stored senses of the word marked in `text`, as in "She sat on the [bank].".

        A sense's score is the cosine between the word and the mean of that sense's `n` uses.
        A word with no stored sense gives no rows, and a note that says so.

        Args:
            k: at most this many senses; all by default.
            train: the corpus whose senses to use. Needed when several have senses.
            lemma: the word's lemma, in place of every one that its form may have.
            pos: only senses of this Universal POS tag.
            where: only uses that meet this SQL condition.
            labels: a label set to use in place of the gold senses.
        """
        from sensebase.ingest.readers.lemmas import guess_lemma

        session = self._session()
        return lookup(
            session,
            session.state.space(model, layer),
            text,
            guess_lemma,
            k=k,
            train=train,
            lemma=lemma,
            pos=pos,
            where=where,
            labels=labels,
        )
