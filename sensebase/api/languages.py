"""Comparing translations, and comparing models."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from sensebase.api.base import Base
from sensebase.errors import InputError, ModelError, check_choice
from sensebase.messages import option
from sensebase.schema.layers import Layers, either
from sensebase.schema.result import Result
from sensebase.store.log.state import State
from sensebase.store.sql.selection import Selection

if TYPE_CHECKING:
    from sensebase.analysis.cca.measures import Progress
    from sensebase.analysis.languages.overlap import Splitter
    from sensebase.analysis.languages.tree import Trees

Names = str | Sequence[str]
File = str | os.PathLike[str]


class Languages(Base):
    def similarity(
        self,
        *,
        languages: Names | None = None,
        pairs: str | Sequence[str | tuple[str, str]] | None = None,
        metric: str = "pwcca",
        pool: str | None = None,
        model: Names | None = None,
        layer: Layers | None = None,
        layers: Layers | None = None,
        corpus: str | None = None,
        where: str | None = None,
        labels: str | None = None,
        plot: File | None = None,
        progress: bool = True,
    ) -> Result:
        """Score how alike the vectors of translated sentences are, from language `a` to `b`.

        `baseline` is the same score with the rows shuffled. Only rows that exist in all the
        chosen languages count. Where vectors are constant, as `[CLS]` is at layer 0, both are null.

        Args:
            languages: compare every two of these, as in "en,de,fr"; by default, all.
            pairs: compare only these, as in "en-de,en-fr".
            metric: "pwcca", "cca", "svcca", "cka", "debiased-cka" or "retrieval" (a percentage).
            pool: the sentence vectors to use: "cls" or "mean". By default the first that is stored.
            where: only sentences with a token that meets this SQL condition.
            plot: an image to write: lines over several layers, or a heat map of one.
            progress: show progress on stderr.
        """
        from sensebase.analysis.cca.measures import find_measure
        from sensebase.analysis.cca.sentences import sentence_spaces
        from sensebase.analysis.languages.similarity import similarity

        if languages is not None and pairs is not None:
            raise InputError(f"Give {option('languages')} or {option('pairs')}, not both.")
        session, measure = self._session(), find_measure(metric)
        return similarity(
            session,
            sentence_spaces(session.state, model, either(layer, layers), pool),
            Selection(corpus, where, labels),
            measure,
            languages=_codes(languages),
            pairs=None if pairs is None else [_pair(pair) for pair in _items(pairs)],
            plot=_image(plot),
            progress=_progress(progress),
        )

    def tree(
        self,
        *,
        languages: Names | None = None,
        overlap: str | None = None,
        metric: str | None = None,
        pool: str | None = None,
        reference: File | None = None,
        bootstrap: int = 0,
        model: Names | None = None,
        layer: Layers | None = None,
        layers: Layers | None = None,
        corpus: str | None = None,
        where: str | None = None,
        labels: str | None = None,
        plot: File | None = None,
        progress: bool = True,
    ) -> Trees:
        """Cluster languages by UPGMA, and give each layer's tree as `newick`.

        Args:
            overlap: use shared vocabulary in place of vectors: "subword", "word" or "char".
                For sub-words, `model` names the tokenizer, and need not be in the store.
            metric: as for `similarity`; with `overlap`, "jaccard" (the default) or "count".
            reference: a known tree, as a Newick file or text. `quartet_distance` is the share
                of its resolved quartets that the tree gets wrong: 0 at best, 2/3 by chance.
            bootstrap: label each clade with its support in so many resamples of the rows.
            plot: an image to write the dendrograms to.

        The other arguments are those of `similarity`.
        """
        from sensebase.analysis.cca.measures import find_measure
        from sensebase.analysis.cca.sentences import sentence_spaces
        from sensebase.analysis.languages.newick import read_reference
        from sensebase.analysis.languages.tree import TreeOptions, overlap_trees, vector_trees

        session, layers = self._session(), either(layer, layers)
        options = TreeOptions(
            Selection(corpus, where, labels),
            _codes(languages),
            None if reference is None else read_reference(reference, _code),
            bootstrap,
            _image(plot),
            _progress(progress),
        )
        if overlap is None:
            measure = find_measure(metric or "pwcca")
            spaces = sentence_spaces(session.state, model, layers, pool)
            return vector_trees(session, spaces, measure, options)
        if layers is not None or pool is not None:
            raise InputError(
                f"{option('overlap')} reads only the text. Leave out {option('layers')} and "
                f"{option('pool')}."
            )
        splitters = self._splitters(session.state, overlap, model)
        return overlap_trees(session, overlap, splitters, metric or "jaccard", options)

    def compare(
        self,
        model_a: str,
        model_b: str,
        *,
        metric: str = "pwcca",
        pool: str | None = None,
        tokens: str | None = None,
        sample: int = 20_000,
        layer: Layers | None = None,
        layers: Layers | None = None,
        corpus: str | None = None,
        where: str | None = None,
        labels: str | None = None,
        plot: File | None = None,
        progress: bool = True,
    ) -> Result:
        """Score each stored layer of one model against each of another, on the rows they share.

        PWCCA is weighted by the neurons of `model_a`; swap the models for the other direction.

        Args:
            pool: compare sentence vectors: "cls" or "mean". By default the first of these that
                both models have, and failing that all words.
            tokens: compare word vectors: each sentence's "first", the "targets" or "all".
            sample: of more rows than this, use a seeded random sample.
            layers: only these, of both models.
            plot: an image to write the heat map to.

        The other arguments are those of `similarity`.
        """
        from sensebase.analysis.cca.compare import compare

        layers = either(layer, layers)
        return compare(
            self._session(),
            (model_a, model_b),
            Selection(corpus, where, labels),
            metric=metric,
            layers="all" if layers is None else layers,
            pool=pool,
            tokens=tokens,
            sample=sample,
            plot=_image(plot),
            progress=_progress(progress),
        )

    def _splitters(
        self, state: State, unit: str, model: Names | None
    ) -> dict[str | None, Splitter]:
        from sensebase.analysis.languages.overlap import split_characters, split_words

        check_choice("overlap", unit, ("subword", "word", "char"))
        if unit != "subword":
            return {None: split_words if unit == "word" else split_characters}
        if not model and state.default is None:
            raise InputError(
                f"{option('overlap', 'subword')} needs a tokenizer. Name its model with "
                f"{option('model')}."
            )
        names = [model] if isinstance(model, str) else model or [state.model().name]
        return {name: self._subwords(state, name) for name in names}

    def _subwords(self, state: State, name: str) -> Splitter:
        from sensebase.ingest.encoding.tokenizer import find_tokenizer

        stored = state.models.get(name)
        source, revision = (stored.source, stored.revision) if stored else (name, None)
        if source is None:
            raise ModelError(
                f"The vectors of {name} were computed elsewhere, so it has no tokenizer. Name "
                f"another {option('model')}."
            )
        found = find_tokenizer(source, revision=revision, trust_remote_code=self._trust_remote_code)
        # That two languages both have unknown characters is no vocabulary in common.
        return lambda texts: [set(ids) - {found.unknown_id} for ids in found.ids(texts)]


def _items(given: str | Sequence[str | tuple[str, str]]) -> list[str]:
    items = given.split(",") if isinstance(given, str) else given
    found = [item.strip() if isinstance(item, str) else "-".join(item) for item in items]
    if not any(found):
        raise InputError(f"{given!r} names no language. Give codes such as en and de.")
    return list(filter(None, found))


def _code(tag: str) -> str:
    """A language as the store spells it, so that `deu` finds `de`."""
    from sensebase.schema.tags import language_code

    return language_code(tag) or tag


def _codes(languages: Names | None) -> list[str] | None:
    return None if languages is None else list(dict.fromkeys(map(_code, _items(languages))))


def _pair(text: str) -> tuple[str, str]:
    codes = [_code(tag.strip()) for tag in text.split("-")]
    if len(codes) != 2 or codes[0] == codes[1]:
        raise InputError(
            f"{text!r} is not a pair of two languages. Write {option('pairs')} en-de,en-fr."
        )
    return codes[0], codes[1]


def _image(plot: File | None) -> Path | None:
    from sensebase.output.figures import check_figure_path

    return None if plot is None else check_figure_path(plot)


def _progress(visible: bool) -> Progress:
    from sensebase.progress import show_progress

    return partial(show_progress, visible=visible)
