"""Comparing models, layers and languages."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace as changed
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from sensebase.database.access import as_result, picture_path
from sensebase.database.adding import Adding
from sensebase.database.commands import Table, command
from sensebase.database.lazy_imports import import_on_use
from sensebase.database.options import File, LayerScope, ModelScope, Names, Pairs, TokenScope
from sensebase.errors import InputError, ModelError
from sensebase.messages import call, option
from sensebase.schema import choices
from sensebase.schema.choices import NonNegative, Positive
from sensebase.schema.layers import Layers, either

if TYPE_CHECKING:
    from sensebase.analysis import evaluation
    from sensebase.analysis.cca import compare
    from sensebase.analysis.geometry import tables as geometry
    from sensebase.analysis.induction.methods import Method
    from sensebase.analysis.languages import similarity, tree
    from sensebase.analysis.languages.phylogeny import Reference, is_newick, read_newick
    from sensebase.analysis.languages.translations import translations
    from sensebase.analysis.languages.tree import Splitter
    from sensebase.analysis.uses import Study, sentence_spaces
    from sensebase.ingest.encoding.checkpoint import find_checkpoint
    from sensebase.ingest.encoding.tokenizer import Tokenizer
    from sensebase.ingest.readers.inputs import read_named_file
    from sensebase.output.figures import draw_comparison
    from sensebase.output.result import Result
    from sensebase.output.similarity import draw_layers, draw_similarity
    from sensebase.output.trees import draw_trees, drawings
    from sensebase.store.files.urls import shown_place
    from sensebase.store.log.state import State
    from sensebase.tagging.predictions import by_definitions
else:
    import_on_use(__name__)


class Comparison(Adding):
    @command(
        Table("evaluate", lambda: evaluation.COLUMNS, lacks=["data"]),
        runs_model=True,
        creates_store=True,
    )
    def evaluate(
        self,
        data: Names | object = None,
        *,
        model: Names | None = None,
        layer: Layers | None = None,
        layers: Layers | None = None,
        corpus: str | None = None,
        where: str | None = None,
        transform: choices.Transform | None = None,
        granularity: choices.Granularity | None = None,
        seed: NonNegative = 0,
        progress: bool = True,
    ) -> Result:
        """Score change, induce, same-sense and wsd against people's judgements.

        Each score has a 95% interval, and stands beside that of the raw vectors and a baseline.

        Args:
            data: First store and embed these judged sets, each as a corpus named after its folder:
                DWUG, WiC, MCL-WiC, SemEval-2010, Senseval or ELEXIS-WSD.
            model: Compare these stored models or, with data, any that embed takes.

        Example: db.evaluate(["dwug_en", "wic"], model="google-bert/bert-base-cased")
        """
        layers = either(layer, layers)
        if data is not None:
            names = [model] if isinstance(model, str) else model
            names = names or [self._store.log.read().model().name]
            self._store_judged_sets(data, names, -1 if layers is None else layers)
        session, selection = self._select(corpus, where)
        study = Study(session, session.state.select_spaces(model, layers), selection, transform)
        report = evaluation.evaluate(study, Method("auto", None, granularity, seed), by_definitions)
        return as_result(report, session)

    @command(Table("geometry", lambda: geometry.COLUMNS))
    def geometry(
        self,
        *,
        by: choices.GeometryRows | None = None,
        against: str | int | None = None,
        plot: File | None = None,
        **scope: Unpack[TokenScope],
    ) -> Result:
        """Measure norms, anisotropy, explained variance, and how far apart senses lie.

        There is a row per model and layer, on the tokens that they share. A measure that is not
        defined is null. Means over words and senses have 95% intervals.

        Args:
            by: Give "lemma", "sense" or "dimension" for a row about each.

        Example: db.geometry(corpus="semcor", layers="9-12", plot="layers.png")
        """
        picture, study = picture_path(plot, by), self._study(scope)
        report = geometry.geometry(study, by, against)
        draw = None if by else partial(draw_comparison, report.table, geometry.PLOTTED)
        return as_result(report, study.session, draw, picture)

    @command(Table("compare", lambda: compare.COLUMNS))
    def compare(
        self,
        model_a: str,
        model_b: str,
        *,
        metric: choices.Metric = "pwcca",
        pool: choices.Pool | None = None,
        tokens: choices.ComparedTokens | None = None,
        sample: Positive = 20_000,
        plot: File | None = None,
        **scope: Unpack[LayerScope],
    ) -> Result:
        """Score each layer of one model against each of another, on the rows they share.

        Args:
            model_a: This is a stored model. PWCCA is weighted by its neurons.
            model_b: This is another stored model, or the same one.
            pool: Compare the sentence vectors "cls" or "mean". The default is the first of these
                that both models have, and failing that all words.
            tokens: Compare the word vectors of the "first" words, the "targets" or "all".
            sample: Use a random sample of this size if there are more rows.
            layers: Compare only these stored layers, of both models.
            where: Use only the words that meet this SQL condition, or the sentences with one.

        The other arguments are those of `similarity`.

        Example: db.compare("mbert", "mbert-nli", tokens="first", plot="layers.png")
        """
        picture = picture_path(plot)
        session, selection, layers = self._in_layers(scope, tokens)
        models, layers = (model_a, model_b), "all" if layers is None else layers
        report = compare.compare(session, models, selection, metric, layers, pool, sample)
        return as_result(report, session, partial(draw_layers, report), picture)

    @command(Table("similarity", lambda: similarity.COLUMNS))
    def similarity(
        self,
        *,
        languages: Names | None = None,
        pairs: Pairs | None = None,
        metric: choices.Metric = "pwcca",
        pool: choices.Pool | None = None,
        plot: File | None = None,
        **scope: Unpack[ModelScope],
    ) -> Result:
        """Score how alike the vectors of translated sentences are, between languages.

        The baseline is the same score with the rows shuffled. Only rows that exist in all the
        chosen languages count. Where vectors are constant, as [CLS] is at layer 0, both are null.

        Args:
            languages: Use only these languages, as in en,de,fr.
            pairs: Compare only these pairs, as in en-de,en-fr.
            metric: Use "pwcca", "cca", "svcca", "cka", "debiased-cka" or "retrieval" (in percent).
            pool: Use the sentence vectors "cls" or "mean". The default is the first that is stored.
            where: Use only the sentences with a token that meets this SQL condition.

        Example: db.similarity(languages="en,de", layers="all")
        """
        picture, model = picture_path(plot), scope["model"]
        session, selection, layers = self._in_layers(scope)
        study = Study(session, sentence_spaces(session.state, model, layers, pool), selection)
        report = similarity.similarity(study, languages, pairs, metric)
        return as_result(report, session, partial(draw_similarity, report), picture)

    @command(Table("tree", lambda: tree.COLUMNS), runs_model=True)
    def tree(
        self,
        *,
        languages: Names | None = None,
        overlap: choices.Overlap | None = None,
        metric: choices.Metric | choices.OverlapMetric | None = None,
        pool: choices.Pool | None = None,
        reference: File | None = None,
        bootstrap: NonNegative = 0,
        plot: File | None = None,
        **scope: Unpack[ModelScope],
    ) -> Result:
        """Cluster languages into a family tree by UPGMA, for each layer.

        Args:
            overlap: Use the shared "subword", "word" or "char" vocabulary in place of vectors. For
                sub-words, `model` names the tokenizer, and need not be in the store.
            metric: Use one of similarity's or, with `overlap`, "jaccard" (the default) or "count".
            reference: Compare with this tree, a Newick file or text. quartet_distance is the share
                of its resolved quartets that ours gets wrong: 0 at best, 2/3 by chance.
            bootstrap: Label each clade with its support in this many resamples of the rows.

        The other arguments are those of `similarity`.

        Example: db.tree(layer=6, reference="glottolog.nwk", plot="tree.png")
        """
        picture, model = picture_path(plot), scope["model"]
        session, selection, layers = self._in_layers(scope)
        known = None if reference is None else self._read_reference(reference)
        if overlap is None:
            spaces = sentence_spaces(session.state, model, layers, pool)
            texts = translations(session, selection, languages, spaces)
            clusterings = tree.by_vectors(session, texts, bootstrap, spaces, metric or "pwcca")
        elif layers is None and pool is None:
            splitters = self._splitters(session.state, overlap, model)
            texts = tree.texts_to_compare(session, selection, languages)
            clusterings = tree.by_overlap(session, texts, bootstrap, overlap, splitters, metric)
        else:
            raise InputError(f"{option('overlap')} reads only the text, and no layer or pooling.")
        trees = tree.trees(texts, clusterings, known)
        result = as_result(trees, session, partial(draw_trees, trees), picture)
        return changed(result, drawings=drawings(trees))

    def _store_judged_sets(self, data: Any, models: Sequence[str], layers: Layers) -> None:
        paths: list[Path] = []
        for given in [data] if isinstance(data, str | os.PathLike) else data:
            # ELEXIS-WSD has a corpus and a dictionary for each language, side by side.
            languages = sorted(Path(given).glob("elexis-wsd-*_corpus.conllu"))
            paths += languages if languages else [Path(given)]
        for path in paths:
            corpus = path.resolve().name.partition(".")[0].removesuffix("_corpus")
            if (dictionary := path.parent / f"{corpus}_sense-inventory.tsv").exists():
                self.add_inventory(dictionary, name=corpus)
            self.ingest(path, corpus=corpus)
            for model in models:
                self.embed(model, corpus=corpus, layers=layers, tokens="targets", index=False)

    def _read_reference(self, given: File) -> Reference:
        if isinstance(given, str) and is_newick(given):
            return Reference("The reference", read_newick(given, "The reference"))
        if self._lazy_models is None:
            raise InputError(f"No file can be read here. Give {option('reference')} Newick text.")
        source = shown_place(given)
        return Reference(source, read_newick(read_named_file(given), source))

    def _splitters(
        self, state: State, unit: str, model: Names | None
    ) -> dict[str | None, Splitter]:
        """Sub-words have one for each model."""
        if unit != "subword":
            return {None: tree.SPLITTERS[unit]}
        if not model and not state.default:
            raise InputError(
                f"{option('overlap', unit)} needs a tokenizer. Give {option('model')}."
            )
        names = [model] if isinstance(model, str) else model or [state.model().name]
        return {name: self._subwords_of(state, name) for name in names}

    def _subwords_of(self, state: State, name: str) -> Splitter:
        if self._lazy_models is None:
            raise InputError(
                f"No tokenizer can be loaded here. Use: {call('tree', overlap='subword')}"
            )
        stored = state.models.get(name)
        source, revision = (stored.source, stored.revision) if stored else (name, None)
        if source is None:
            raise ModelError(
                f"The vectors of {name} were computed elsewhere, so it has no tokenizer. "
                f"Name another {option('model')}."
            )
        trusted = self._lazy_models().trust_remote_code
        files = find_checkpoint(source, revision=revision, trust_remote_code=trusted, weights=False)
        tokenizer = Tokenizer.load(files)
        # That two languages both have unknown characters is no vocabulary in common.
        return lambda texts: [set(ids) - {tokenizer.unknown_id} for ids in tokenizer.ids(texts)]
