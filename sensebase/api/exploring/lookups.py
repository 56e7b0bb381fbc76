"""A word in a sentence: its senses, and its nearest stored uses."""

from __future__ import annotations

from typing import Literal

from sensebase.api.exploring import concordance
from sensebase.api.exploring.base import Base
from sensebase.api.exploring.contents import Data
from sensebase.schema.quoting import literal

Among = Literal["all", "tagged", "others"]


class Lookups(Base):
    def words(self, text: str) -> Data:
        sources = (source for own in self._session().state.corpora.values() for source in own)
        languages = {code for source in sources for code in source.languages}
        language = languages.pop() if len(languages) == 1 else None
        return {"words": concordance.word_spans(text, language)}

    def use(self, token: int) -> Data:
        return concordance.stored_use(self._session(), token)

    def senses(
        self,
        text: str,
        span: tuple[int, int],
        *,
        train: str | None,
        labels: str | None,
        method: str,
        inventory: str | None,
        lemma: str | None,
        pos: str | None,
        model: str | None,
        layer: int | None,
    ) -> Data:
        marked = concordance.mark(text, *span)
        ranked = self._analyses().lookup(
            marked,
            train=train,
            labels=labels,
            method=method,
            inventory=inventory,
            lemma=lemma,
            pos=pos,
            model=model,
            layer=layer,
        )
        return {"marked": marked, "senses": ranked.to_pylist(), "notes": ranked.notes}

    def neighbors(
        self,
        text: str,
        span: tuple[int, int],
        *,
        token: int | None,
        k: int,
        among: Among,
        exact: bool,
        corpus: str | None,
        labels: str | None,
        model: str | None,
        layer: int | None,
    ) -> Data:
        """Near to a stored `token` if there is one, which needs no model, or else to the span."""
        marked = concordance.mark(text, *span) if token is None else None
        word = f"lemma_key({literal(text[slice(*span)])})"
        where = {
            "all": None,
            "tagged": "sense IS NOT NULL",
            "others": f"{word} NOT IN (lemma_key(form), lemma_key(coalesce(lemma, form)))",
        }[among]
        found = self._analyses().neighbors(
            marked,
            token_id=token,
            k=k,
            where=where,
            exact=exact,
            corpus=corpus,
            labels=labels,
            model=model,
            layer=layer,
        )
        rows = found.table.select(["token_id", "score", "sense", "corpus", "model", "layer"])
        uses = self._with_text(rows.to_pylist())
        return {"marked": marked, "where": where, "uses": uses, "notes": found.notes}
