"""The questions that the explorer's views put to a store."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict

from sensebase.analysis.cca.measures import Progress
from sensebase.analysis.cca.sentences import checked_pool
from sensebase.api.database import Database
from sensebase.api.exploring import contents
from sensebase.api.exploring.contents import Data
from sensebase.api.exploring.examples import sql_examples
from sensebase.api.exploring.language_map import language_map
from sensebase.api.exploring.lemma_maps import LemmaMaps
from sensebase.api.exploring.lookups import Lookups
from sensebase.api.exploring.sandbox import Sandbox
from sensebase.api.exploring.sql_worker import Limits
from sensebase.errors import SensebaseError
from sensebase.schema.passages import Encoded, Passage, Span
from sensebase.store.maintenance.summary import warn_if_unfinished

_WARM_UP = "She sat on the [bank]."


class Explorer(Lookups, LemmaMaps):
    """Each call sees the latest commit, and may come from any thread.

    Offsets are code points. Nothing takes SQL from the page except `sandbox`.
    """

    def __init__(self, database: Database, limits: Limits | None = None) -> None:
        super().__init__(database)
        self.limits = limits or Limits()
        self.sandbox = Sandbox(database.path, self._embed, self.limits)

    def _embed(self, model: str, passages: Sequence[Passage], layers: Sequence[int]) -> Encoded:
        return self._analyses()._session().embedder(model, passages, layers)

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
            lambda: self._analyses().lookup(_WARM_UP, train=train),
            lambda: self._analyses().neighbors(_WARM_UP),
            lambda: self.lemmas(""),
        ]
        for step in steps:
            with suppress(SensebaseError):
                step()

    def overview(self) -> Data:
        return contents.overview(self._session())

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
        session = self._analyses()._session()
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
