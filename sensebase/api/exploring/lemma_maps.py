"""The uses of one lemma, as points and as clusters."""

from __future__ import annotations

from dataclasses import asdict
from itertools import groupby

from sensebase.api.exploring import contents
from sensebase.api.exploring.base import Base
from sensebase.api.exploring.contents import Data


class LemmaMaps(Base):
    def lemmas(self, prefix: str) -> Data:
        session = self._session()
        return {"lemmas": contents.suggest_lemmas(session, self._lemma_counts(session), prefix)}

    def sense_map(
        self,
        lemma: str,
        *,
        method: str,
        limit: int,
        pos: str | None,
        tokens: str | None,
        corpus: str | None,
        labels: str | None,
        model: str | None,
        layer: int | None,
    ) -> Data:
        """The points of `plot`, and its senses with the `rows` of the points that have each."""
        drawn = self._analyses().plot(
            lemma,
            method=method,
            limit=limit,
            pos=pos,
            tokens=tokens,
            corpus=corpus,
            labels=labels,
            model=model,
            layer=layer,
        )
        points = drawn.table.select(["token_id", "sense", "x", "y"])
        return {
            "uses": self._with_text(points.to_pylist()),
            "senses": list(map(asdict, drawn.senses)),
            "axes": drawn.panels[0].axis_labels,
            "model": drawn[0]["model"],
            "layer": drawn[0]["layer"],
            "notes": drawn.notes,
        }

    def clusters(
        self,
        lemma: str,
        *,
        k: int | None,
        pos: str | None,
        tokens: str | None,
        corpus: str | None,
        labels: str | None,
        model: str | None,
        layer: int | None,
    ) -> Data:
        """Each cluster of `induce`, with its tokens and its most typical use."""
        found = self._analyses().induce(
            lemma,
            k=k,
            pos=pos,
            tokens=tokens,
            corpus=corpus,
            labels=labels,
            model=model,
            layer=layer,
        )
        groups = [(name, list(uses)) for name, uses in groupby(found, lambda use: use["label"])]
        clusters = [
            {
                "name": name,
                "typical": uses[0]["kwic"],
                "tokens": [use["token_id"] for use in uses],
            }
            for name, uses in groups
        ]
        return {"clusters": clusters, "notes": found.notes}
