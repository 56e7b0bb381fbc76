"""Finding senses without labels, and their change."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace as changed
from functools import partial
from typing import TYPE_CHECKING

from sensebase.database.access import (
    File,
    Names,
    OpenStore,
    as_result,
    picture_path,
)
from sensebase.database.commands import Table, command
from sensebase.errors import InputError
from sensebase.messages import call, option
from sensebase.schema.choices import (
    ChangeMeasure,
    Clustering,
    Granularity,
    NonNegative,
    Positive,
    Projection,
    ScoreRows,
    Shuffle,
    Tokens,
    Transform,
)
from sensebase.schema.layers import Layer, Layers, either

if TYPE_CHECKING:
    from sensebase.output.result import Result
    from sensebase.output.sense_map import SenseMap

_FOR_SCORING = ("min_uses", "max_uses", "seeds", "by", "against")


class Discovery(OpenStore):
    @command(
        Table("induce", needs="lemma", lacks=["examples", *_FOR_SCORING]),
        Table("induction_scores", lacks=["lemma", "examples"]),
    )
    def induce(
        self,
        lemma: str | None = None,
        *,
        method: Clustering | Sequence[Clustering] | None = None,
        k: Positive | None = None,
        granularity: Granularity | None = None,
        pos: str | None = None,
        save: str | None = None,
        replace: bool = False,
        examples: Positive = 3,
        min_uses: Positive | None = None,
        max_uses: Positive | None = None,
        seeds: Positive | None = None,
        by: ScoreRows | None = None,
        against: str | int | None = None,
        transform: Transform | None = None,
        seed: NonNegative = 0,
        model: Names | None = None,
        layer: Layers | None = None,
        layers: Layers | None = None,
        corpus: str | None = None,
        where: str | None = None,
        labels: str | None = None,
        tokens: Tokens | None = None,
        plot: File | None = None,
        scheduler: object = None,
        progress: bool = True,
    ) -> Result:
        """Cluster a word's uses into senses, or score a method on every sense-tagged word.

        With a lemma there is a row per use, and the result shows as each cluster's size and most
        typical uses. Without one there is a row per method and POS, beside the baseline that puts
        all of a word's uses in one cluster, with 95% intervals. Unless a transform is given, auto
        and what is compared with it work in the sense space or on standardized vectors, and
        the other methods on raw ones.

        Args:
            lemma: the word to cluster.
            method: "auto" (the default), "kmeans" or "dominant-sets". Without a lemma, several
                are compared on the same words.
            k: the number of clusters, which implies kmeans. By default the number of senses.
            granularity: how finely auto divides senses: "coarse", "medium" (the default) or "fine".
            save: the label set in which to save the lemma's clusters, as bank#1 and bank#2.
            replace: with `save`, also replace the labels that a person gave.
            examples: how many typical uses to show for each cluster.
            min_uses: score only words with at least so many uses; 20 by default.
            max_uses: score only words with at most so many uses.
            seeds: average a random method's scores over so many seeds from `seed` on; 5 by default.
            by: "lemma", for each word's scores.
            against: test each row against this model, layer or MODEL:LAYER, which must be among
                those compared.
            plot: draw the scores in a .png, .pdf or .svg file.
            scheduler: share the words among a Dask cluster's workers, and not this machine's cores.

        Example: db.induce("bank", save="clusters")
        """
        from sensebase.analysis.induction.clusters import cluster_lemma
        from sensebase.analysis.induction.methods import chosen_methods
        from sensebase.analysis.induction.scores import MEASURES, MIN_USES, SEEDS, Trial, evaluate
        from sensebase.output.figures import draw_comparison
        from sensebase.store.labels import save_guesses
        from sensebase.store.sql.selection import Selection
        from sensebase.workers import Workers

        if lemma is None and save is not None:
            example = call("induce", lemma="bank", save=save)
            raise InputError(f"{option('save')} needs a lemma, as in: {example}")
        scoring = zip(
            ("plot", *_FOR_SCORING), (plot, min_uses, max_uses, seeds, by, against), strict=True
        )
        for name, value in scoring if lemma is not None else ():
            if value is not None:
                raise InputError(
                    f"{option(name)} is for scoring all words. Leave it out, or leave out the "
                    f"lemma {lemma!r}."
                )
        picture = picture_path(plot, by)
        session = self._store.session()
        spaces = session.state.select_spaces(model, either(layer, layers))
        selection = Selection(corpus, where, labels, tokens, lemma, pos)
        methods = chosen_methods(method, k, granularity, seed)
        if lemma is None:
            trial = Trial(methods, transform, min_uses or MIN_USES, max_uses, seeds or SEEDS)
            report = evaluate(session, spaces, selection, trial, by, against, Workers(scheduler))
            draw = None if by else partial(draw_comparison, report.table, MEASURES)
            return as_result(report, session, draw, picture)
        if len(methods) > 1:
            raise InputError("Several methods are for scoring all words. Give one, or no lemma.")
        report = cluster_lemma(session, spaces, selection, methods[0], transform, examples, save)
        result = as_result(report, session)
        if save is None:
            return result
        ids, names, scores = (result[name] for name in ("token_id", "label", "score"))
        notes = save_guesses(self._store.log, save, ids, names, scores, replace=replace)
        return changed(result, notes=(*result.notes, *notes))

    @command(
        Table("change_examples", needs="lemma"),
        Table("change", lacks=["lemma", "examples"]),
    )
    def change(
        self,
        lemma: str | None = None,
        *,
        by: str,
        bin: Positive | None = None,
        measure: ChangeMeasure | None = None,
        shuffle: Shuffle = "documents",
        transform: Transform | None = None,
        permutations: Positive = 999,
        min_uses: Positive = 5,
        examples: Positive = 2,
        pos: str | None = None,
        seed: NonNegative = 0,
        model: Names | None = None,
        layer: Layers | None = None,
        layers: Layers | None = None,
        corpus: str | None = None,
        where: str | None = None,
        labels: str | None = None,
        tokens: Tokens | None = None,
        plot: File | None = None,
        scheduler: object = None,
        progress: bool = True,
    ) -> Result:
        """Rank words by how far their use differs between periods, genres or corpora.

        Each word gets apd, the average cosine distance between uses of different groups; prt, the
        cosine distance between the groups' means; and jsd, the divergence of the shares of its
        senses, or of its clusters if it has none. By default they are measured in the model's sense
        space, and a model without one is standardized. Words are ranked by score: apd + prt,
        scaled down where chance could explain it.

        Args:
            lemma: a word to show examples of, in place of the ranking.
            by: what sets the groups: a key of meta; corpus, source, dataset, document or language;
                or a SQL expression on token and sentence columns.
            bin: join numbers or dates into groups of so many, such as 10 for decades.
            measure: "apd", "prt" or "jsd": rank by this one's excess over chance, and test it.
                Otherwise apd is tested, and outside a sense space its excess ranks.
            shuffle: what the test deals out to the groups: whole "documents", or single "uses" if
                each document is a collection of unrelated sentences.
            permutations: how often the groups are shuffled for the test.
            min_uses: a word is compared among the groups in which it has so many uses.
            examples: with a lemma, how many to show of each sense in each group.
            plot: with a lemma, draw its senses' shares in a .png, .pdf or .svg file.
            scheduler: share the words among a Dask cluster's workers, and not this machine's cores.

        Example: db.change(by="period")
        """
        from sensebase.analysis.change.comparison import GroupedUses, Settings
        from sensebase.analysis.change.ranking import account, ranking
        from sensebase.analysis.sense_map import sense_colours
        from sensebase.output.timeline import draw_change
        from sensebase.store.sql.selection import Selection
        from sensebase.workers import Workers

        if lemma is None and plot is not None:
            example = call("change", lemma="bank", by=by, plot=plot)
            raise InputError(f"{option('plot')} needs a lemma, as in: {example}")
        picture = picture_path(plot)
        session = self._store.session()
        spaces = session.state.select_spaces(model, either(layer, layers))
        selection = Selection(corpus, where, labels, tokens, lemma, pos)
        grouped = GroupedUses(session, selection, spaces, by, bin)
        settings = Settings(measure, shuffle, permutations, min_uses, seed)
        if lemma is None:
            return as_result(ranking(grouped, settings, transform, Workers(scheduler)), session)
        report = account(grouped, settings, transform, examples)
        colours = partial(sense_colours, session, selection, spaces[0])
        return as_result(report, session, lambda: draw_change(by, report, colours()), picture)

    @command(Table("sense_map"))
    def plot(
        self,
        lemma: str,
        *,
        out: File | None = None,
        method: Projection = "tsne",
        pos: str | None = None,
        model: Names | None = None,
        layer: Layers | None = None,
        layers: Layers | None = None,
        corpus: str | None = None,
        where: str | None = None,
        labels: str | None = None,
        tokens: Tokens | None = None,
        transform: Transform | None = None,
        limit: Positive = 2000,
        seed: NonNegative = 0,
    ) -> SenseMap:
        """Draw the uses of a word, coloured by sense, in a panel per model and layer.

        The result has a row per point. In Python it has the matplotlib figure too, and a notebook
        shows the picture.

        Args:
            lemma: the word to draw.
            out: a .png, .pdf or .svg file to write. The command writes LEMMA.png by default.
            method: how to reach two dimensions: "tsne" or "pca".
            limit: draw a random sample of this size if there are more uses.
            seed: fixes that sample and t-SNE's start.

        Example: db.plot("foot", layers="9,12", out="foot.png")
        """
        from sensebase.analysis.sense_map import sense_map
        from sensebase.output.sense_map import SenseMap, draw_sense_map
        from sensebase.store.sql.selection import Selection

        picture = picture_path(out)
        session = self._store.session()
        spaces = session.state.select_spaces(model, either(layer, layers))
        selection = Selection(corpus, where, labels, tokens, lemma, pos)
        points = sense_map(session, spaces, selection, method, transform, limit, seed)
        draw = partial(draw_sense_map, points)
        return SenseMap.of(points, **vars(as_result(points, session, draw, picture)))

    @command(runs_model=True)
    def same_sense(
        self,
        a: str | int,
        b: str | int,
        *,
        languages: Names | None = None,
        model: str | None = None,
        layer: Layer | None = None,
    ) -> float:
        """Give the probability that two uses of a word have the same sense.

        It is calibrated for pairs that are as likely as not to have one, and needs a sense space.
        With a multilingual model, the second use may be in another language.

        Args:
            a: a sentence with one word in square brackets, or a token id.
            b: the other use, given in either way.
            languages: that of both uses, or of each, as in en,fr. By default a token's is the
                stored one, and a multilingual space tells whether sentences are in two.

        Example: db.same_sense("The [bank] was steep.", "The [bank] raised its rates.")
        """
        from sensebase.analysis.sense_space.functions import same_sense

        session = self._store.session()
        return same_sense(session, session.state.space(model, layer), a, b, languages)

    @command()
    def learn(
        self,
        *,
        train: str | None = None,
        labels: str | None = None,
        where: str | None = None,
        translations: str | None = None,
        model: Names | None = None,
        layer: Layers | None = None,
        layers: Layers | None = None,
        seed: NonNegative = 0,
        replace: bool = False,
        progress: bool = True,
    ) -> Result:
        """Learn a sense space for a model and layer, and keep it in the store.

        In it, uses of a word are close if they have the same sense, also for words that it never
        saw. From then on induce, change and same_sense use it, in place of any shipped one.

        Args:
            train: the corpus to learn from. Needed when several have senses.
            where: learn only from uses that meet this SQL condition.
            translations: a parallel corpus with word vectors. The fit matches words with their
                translations, which carries the space over to their languages.
            replace: put it in the place of one that was learnt before.

        Example: db.learn(train="semcor", model="roberta")
        """
        from sensebase.analysis.sense_space.learning import learn

        session = self._store.session()
        spaces = session.state.select_spaces(model, either(layer, layers))
        report = learn(
            self._store, session, spaces, train, labels, where, translations, seed, replace
        )
        return as_result(report, session)
