"""The answers to the questions that the page puts to a store."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import lru_cache
from importlib import import_module
from itertools import groupby
from typing import Any

from sensebase.analysis.cca.measures import find_measure
from sensebase.analysis.languages.newick import write_newick
from sensebase.analysis.languages.phylogeny import Tree, merge_ties, upgma
from sensebase.analysis.languages.similarity import similarity
from sensebase.analysis.uses import checked_pool, select_uses
from sensebase.database import Database
from sensebase.errors import SensebaseError
from sensebase.explorer import concordance, contents
from sensebase.explorer.contents import Data, sql_examples
from sensebase.explorer.labelling import Labeller
from sensebase.explorer.sandbox import Sandbox
from sensebase.explorer.sql_worker import Limits
from sensebase.explorer.word_page import WordPage
from sensebase.output.result import Result
from sensebase.progress import Progress
from sensebase.schema.passages import Encoded, Passage, Span
from sensebase.store.maintenance.summary import warn_if_unfinished
from sensebase.store.sql.session import Session

_NUMERICS = ("scipy.cluster.hierarchy", "sklearn.cluster", "sklearn.manifold")
_importing = threading.Lock()


_WARM_UP = "She sat on the [bank]."


class Explorer:
    """Each call sees the latest commit, and may come from any thread.

    Offsets are code points. Nothing takes SQL from the page except `sandbox`. The fields of a
    question are named as the options of the method that answers it.
    """

    def __init__(
        self, database: Database, limits: Limits | None = None, label_set: str | None = None
    ) -> None:
        self._database, self.path, self.limits = database, database.path, limits or Limits()
        self.sandbox = Sandbox(database.path, self._embed, self.limits)
        self.labeller = None if label_set is None else Labeller(self._analyses, label_set)
        self.word_page = WordPage(self._analyses, self.labeller)
        self._overview = lru_cache(maxsize=1)(contents.overview)
        self._lemma_counts = lru_cache(maxsize=1)(contents.lemma_counts)

    def _embed(self, model: str, passages: Sequence[Passage], layers: Sequence[int]) -> Encoded:
        return self._analyses()._store.session().embedder(model, passages, layers)

    def revision(self, *, with_labels: bool) -> object:
        """A value that stays equal for as long as the store's answers do.

        A map of no label set is not drawn again for each label that is saved.
        """
        state = self._session().state
        files = (f for f in state.files if with_labels or f.partition.table != "labels")
        return frozenset(files), state.default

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
        labelling = self.labeller and self.labeller.label_set
        return self._overview(self._session()) | {"labelling": labelling}

    def examples(self) -> Data:
        session = self._session()
        return {"examples": concordance.first_examples(session, self.lemmas("")["lemmas"])}

    def schema(self) -> Data:
        session = self._session()
        lemma = next((row["lemma"] for row in self.lemmas("")["lemmas"]), None)
        return {
            "views": contents.views(session),
            "examples": sql_examples(session.state, lemma),
            "limits": asdict(self.limits),
        }

    def words(self, text: str) -> Data:
        sources = (source for own in self._session().state.corpora.values() for source in own)
        languages = {code for source in sources for code in source.languages}
        language = languages.pop() if len(languages) == 1 else None
        return {"words": concordance.word_spans(text, language)}

    def use(self, token: int) -> Data:
        return concordance.stored_use(self._session(), token)

    def senses(self, text: str, span: tuple[int, int], **options: Any) -> Data:
        marked = concordance.mark(text, *span)
        ranked = self._analyses().lookup(marked, **options)
        return {"marked": marked, "senses": ranked.to_pylist(), "notes": ranked.notes}

    def neighbors(
        self,
        text: str,
        span: tuple[int, int],
        token: int | None,
        among: str,
        lemma: str | None,
        **options: Any,
    ) -> Data:
        """Near to a stored `token` if there is one, which needs no model, or else to the span."""
        marked = concordance.mark(text, *span) if token is None else None
        where = "sense IS NOT NULL" if among == "tagged" else None
        if among == "others":
            where = concordance.other_words(self._session(), text[slice(*span)], token, lemma)
        found = self._analyses().neighbors(marked, token_id=token, where=where, **options)
        rows = found.table.select(["token_id", "score", "sense", "corpus", "model", "layer"])
        uses = self._with_text(rows.to_pylist())
        return {"marked": marked, "where": where, "uses": uses, "notes": found.notes}

    def lemmas(self, prefix: str) -> Data:
        session = self._session()
        return {"lemmas": contents.suggest_lemmas(session, self._lemma_counts(session), prefix)}

    def readings(self, form: str) -> Data:
        session = self._session()
        return {"lemmas": contents.lemmas_of_form(session, self._lemma_counts(session), form)}

    def sense_map(self, **options: Any) -> Data:
        """The points of `plot`, and its senses with the `rows` of the points that have each."""
        drawn = self._analyses().plot(**options, transform="auto")
        points = drawn.table.select(["token_id", "sense", "x", "y"])
        return {
            "uses": self._with_text(points.to_pylist()),
            "senses": list(map(asdict, drawn.senses)),
            "total": self._count_uses(options),
            "axes": drawn.panels[0].axis_labels,
            "model": drawn[0]["model"],
            "layer": drawn[0]["layer"],
            "notes": drawn.notes,
        }

    def clusters(self, **options: Any) -> Data:
        """Each cluster of `induce`, with its tokens and its most typical use."""
        found = self._analyses().induce(**options)
        groups = [(name, list(uses)) for name, uses in groupby(found, lambda use: use["label"])]
        clusters = [
            {
                "name": name,
                "typical": uses[0]["kwic"],
                "collocates": uses[0]["collocates"],
                "alike": uses[0]["alike"],
                "tokens": [use["token_id"] for use in uses],
            }
            for name, uses in groups
        ]
        return {"clusters": clusters, "notes": found.notes}

    def languages(self, track: Progress, **options: Any) -> Data:
        """What `similarity` and `tree` give, from one pass over the pairs. It may take minutes."""
        arguments = self._analyses()._arguments(options | {"pairs": None})
        state, measure = arguments.session.state, find_measure(options["metric"])
        space = state.space(options["model"], options["layer"], checked_pool(options["pool"]))
        warn_if_unfinished(state, space.model)
        scored = Result.of(arguments.to(similarity, track=track))
        pairs = {(row["a"], row["b"]): row for row in scored}
        order, tree = sorted({a for a, _ in pairs}), None
        if not scored.table["score"].null_count:
            tree = upgma(
                order, {pair: 1 - row["score"] / measure.best for pair, row in pairs.items()}
            )
            order = tree.leaves

        def matrix(column: str) -> list[list[float | None]]:
            return [[None if a == b else pairs[a, b][column] for b in order] for a in order]

        return {
            "languages": order,
            "scores": matrix("score"),
            "baselines": matrix("baseline"),
            # Clades that tie are drawn as one, since the order in which they joined means nothing.
            "tree": tree and _nested(merge_ties(tree)),
            "newick": tree and write_newick(tree),
            "best": measure.best,
            "n": scored[0]["n"],
            "notes": scored.notes,
            **space._asdict(),
        }

    def _analyses(self) -> Database:
        """The database, once the libraries that its analyses and models need are imported.

        Their modules import each other, which can fail when two threads enter at different ends.
        """
        with _importing:
            for name in _NUMERICS:
                import_module(name)
        return self._database

    def _session(self) -> Session:
        """The same object until the next commit, so it can key a cache."""
        return self._database._store.session_at(self._database._store.log.read())

    def _count_uses(self, options: Data) -> int:
        """How many uses a map's sample was drawn from."""
        arguments = self._database._arguments(options)
        return len(arguments.to(select_uses, columns="token_id")[0])

    def _with_text(self, uses: list[Data]) -> list[Data]:
        lines = concordance.lines(self._session(), [use["token_id"] for use in uses])
        return [use | line for use, line in zip(uses, lines, strict=True)]


def _nested(tree: Tree) -> Data:
    children = list(map(_nested, tree.children))
    return {"name": tree.name, "distance": tree.distance, "children": children}
