"""The questions that the explorer's views put to a store."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import lru_cache
from itertools import groupby
from typing import Literal

from sensebase.analysis.representations.scores import Progress
from sensebase.analysis.representations.sentences import checked_pool
from sensebase.api.database import Database
from sensebase.api.exploring import concordance, contents
from sensebase.api.exploring.contents import Data
from sensebase.api.exploring.examples import sql_examples
from sensebase.api.exploring.language_map import language_map
from sensebase.api.exploring.sandbox import Sandbox
from sensebase.api.exploring.sql_worker import Limits
from sensebase.schema.errors import SensebaseError
from sensebase.schema.passages import Encoded, Passage, Span
from sensebase.schema.quoting import literal
from sensebase.store.session import Session
from sensebase.store.summary import warn_if_unfinished

Among = Literal["all", "tagged", "others"]

_WARM_UP = "She sat on the [bank]."


class Explorer:
    """Safe to call from several threads. Offsets are code points, and each call sees the latest
    commit. Nothing takes SQL from the page except `sandbox`.
    """

    def __init__(self, database: Database, limits: Limits | None = None) -> None:
        self._database, self.limits = database, limits or Limits()
        self.sandbox = Sandbox(database.path, self._embed, self.limits)
        self._lemma_counts = lru_cache(maxsize=1)(contents.lemma_counts)

    def _session(self) -> Session:
        """The same object until the next commit, so it can key a cache."""
        return self._database._session_at(self._database._log.read())

    def _embed(self, model: str, passages: Sequence[Passage], layers: Sequence[int]) -> Encoded:
        return self._session().embedder(model, passages, layers)

    def revision(self) -> object:
        """A value that stays equal for as long as the store's answers do."""
        return self._session().state

    def warm_up(self) -> None:
        """Load the default model and all else that a first question would wait for.

        What fails here fails again, with its message, for the view that needs it.
        """
        self.sandbox.start()
        state = self._session().state
        tagged = {name: sum(s.tagged for s in own) for name, own in state.corpora.items()}
        train = max(tagged, key=tagged.__getitem__, default=None)
        steps: list[Callable[[], object]] = [
            lambda: self._embed(state.space().model, [Passage("a", [Span(0, 1)])], [0]),
            lambda: self._database.lookup(_WARM_UP, train=train),
            lambda: self._database.neighbors(_WARM_UP),
            lambda: self.lemmas(""),
        ]
        for step in steps:
            with suppress(SensebaseError):
                step()

    def overview(self) -> Data:
        return contents.overview(self._session())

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
        ranked = self._database.lookup(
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
        found = self._database.neighbors(
            marked,
            token_id=token,
            k=k,
            where=where,
            corpus=corpus,
            labels=labels,
            model=model,
            layer=layer,
        )
        rows = found.table.select(["token_id", "score", "sense", "corpus", "model", "layer"])
        uses = self._with_text(rows.to_pylist())
        return {"marked": marked, "where": where, "uses": uses, "notes": found.notes}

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
        drawn = self._database.plot(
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
        return {
            "uses": self._with_text(drawn.table.select(["token_id", "x", "y"]).to_pylist()),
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
        found = self._database.induce(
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
            {"name": name, "typical": uses[0]["kwic"], "tokens": [use["token_id"] for use in uses]}
            for name, uses in groups
        ]
        return {"clusters": clusters, "notes": found.notes}

    def languages(
        self,
        *,
        languages: Sequence[str] | None,
        metric: str,
        pool: str,
        corpus: str | None,
        model: str | None,
        layer: int | None,
        progress: Progress,
    ) -> Data:
        session = self._session()
        space = session.state.space(model, layer, checked_pool(pool))
        warn_if_unfinished(session.state, space.model)
        return language_map(session, space, corpus, languages, metric, progress)

    def schema(self) -> Data:
        session = self._session()
        lemma = next((row["lemma"] for row in self.lemmas("")["lemmas"]), None)
        return {
            "views": contents.views(session),
            "examples": sql_examples(session.state, lemma),
            "limits": asdict(self.limits),
        }

    def _with_text(self, uses: list[Data]) -> list[Data]:
        lines = concordance.lines(self._session(), [use["token_id"] for use in uses])
        return [use | line for use, line in zip(uses, lines, strict=True)]
