"""Finding senses without labels, and their change."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace as changed
from functools import partial
from typing import TYPE_CHECKING, Unpack

from sensebase.database.access import OpenStore, as_result, picture_path
from sensebase.database.commands import Table, command
from sensebase.database.lazy_imports import import_on_use
from sensebase.database.options import File, Names, TokenScope
from sensebase.errors import InputError
from sensebase.messages import call, option
from sensebase.schema import choices
from sensebase.schema.choices import NonNegative, Positive
from sensebase.schema.layers import Layer, Layers, either

if TYPE_CHECKING:
    from sensebase.analysis import sense_map
    from sensebase.analysis.change import ranking
    from sensebase.analysis.change.comparison import GroupedUses, Settings
    from sensebase.analysis.induction import clusters, scores
    from sensebase.analysis.induction.methods import chosen_methods
    from sensebase.analysis.sense_space.functions import same_sense
    from sensebase.analysis.sense_space.learning import learn
    from sensebase.analysis.uses import Study
    from sensebase.output.figures import draw_comparison
    from sensebase.output.result import Result
    from sensebase.output.sense_map import SenseMap, draw_sense_map
    from sensebase.output.timeline import draw_change
    from sensebase.store.labels import save_guesses
    from sensebase.workers import Workers
else:
    import_on_use(__name__)

_FOR_SCORING = ("min_uses", "max_uses", "seeds", "by", "against")


class Discovery(OpenStore):
    @command(
        Table("induce", lambda: clusters.COLUMNS, needs="lemma", lacks=["examples", *_FOR_SCORING]),
        Table("induction_scores", lambda: scores.COLUMNS, lacks=["lemma", "examples"]),
    )
    def induce(
        self,
        lemma: str | None = None,
        *,
        method: choices.Clustering | Sequence[choices.Clustering] | None = None,
        k: Positive | None = None,
        granularity: choices.Granularity | None = None,
        pos: str | None = None,
        save: str | None = None,
        replace: bool = False,
        examples: Positive = 3,
        min_uses: Positive | None = None,
        max_uses: Positive | None = None,
        seeds: Positive | None = None,
        by: choices.ScoreRows | None = None,
        against: str | int | None = None,
        seed: NonNegative = 0,
        plot: File | None = None,
        scheduler: object = None,
        **scope: Unpack[TokenScope],
    ) -> Result:
        """Cluster a word's uses into senses, or score that on all tagged words.

        With a lemma there is a row per use. Without one there is a row per method and POS, with 95%
        intervals, beside the baseline of one cluster. By default, auto and what is compared with it
        work in the sense space or on standardized vectors, and the other methods on raw ones.

        Args:
            method: Use "auto" (the default), "kmeans" or "dominant-sets". Without a lemma, several
                are compared on the same words.
            k: Find this many clusters, with kmeans. Its default is the number of senses.
            save: Keep the lemma's clusters in this label set, as bank#1 and bank#2.
            examples: Show this many typical uses of each cluster.
            min_uses: Score only the words with at least this many uses. The default is 20.
            max_uses: Score only the words with at most this many uses.
            seeds: Average a random method over this many seeds, from `seed` on. The default is 5.
            by: Give "lemma" for a row about each word.

        Example: db.induce("bank", save="clusters")
        """
        if lemma is None and save is not None:
            example = call("induce", lemma="bank", save=save)
            raise InputError(f"{option('save')} needs a lemma, as in: {example}")
        scoring = (plot, min_uses, max_uses, seeds, by, against)
        for name, value in zip(("plot", *_FOR_SCORING), scoring, strict=True):
            if lemma is not None and value is not None:
                raise InputError(f"{option(name)} is for scoring all words. Give no lemma with it.")
        picture, study = picture_path(plot, by), self._study(scope, lemma, pos)
        methods = chosen_methods(method, k, granularity, seed)
        if lemma is None:
            min_uses, seeds = min_uses or scores.MIN_USES, seeds or scores.SEEDS
            trial = scores.Trial(methods, min_uses, max_uses, seeds)
            report = scores.evaluate(study, trial, by, against, Workers(scheduler))
            draw = None if by else partial(draw_comparison, report.table, scores.MEASURES)
            return as_result(report, study.session, draw, picture)
        if len(methods) > 1:
            raise InputError("Several methods are for scoring all words. Give one, or no lemma.")
        result = as_result(clusters.cluster_lemma(study, methods[0], examples, save), study.session)
        if save is None:
            return result
        ids, names, fits = (result[name] for name in ("token_id", "label", "score"))
        notes = save_guesses(self._store.log, save, ids, names, fits, replace=replace)
        return changed(result, notes=(*result.notes, *notes))

    @command(
        Table("change_examples", lambda: ranking.EXAMPLE_COLUMNS, needs="lemma"),
        Table("change", lambda: ranking.COLUMNS, lacks=["lemma", "examples"]),
    )
    def change(
        self,
        lemma: str | None = None,
        *,
        by: str,
        bin: Positive | None = None,
        measure: choices.ChangeMeasure | None = None,
        shuffle: choices.Shuffle = "documents",
        permutations: Positive = 999,
        min_uses: Positive = 5,
        examples: Positive = 2,
        pos: str | None = None,
        seed: NonNegative = 0,
        plot: File | None = None,
        scheduler: object = None,
        **scope: Unpack[TokenScope],
    ) -> Result:
        """Rank words by how their use differs between periods, genres or corpora.

        The measure apd is the mean cosine distance between uses of different groups, prt the
        distance between the groups' means, and jsd the divergence of the shares of senses or
        clusters. They are taken in the sense space, or else on standardized vectors. The score is
        apd + prt, scaled down where chance could explain it.

        Args:
            lemma: Show examples of this word, in place of the ranking.
            by: Group the uses by a key of meta, a column such as corpus, or a SQL expression.
            measure: Rank by the excess over chance of "apd", "prt" or "jsd", and test that one.
                Otherwise apd is tested, and outside a sense space its excess ranks.
            shuffle: The test deals whole "documents" out to the groups, or single "uses" if each
                document is a collection of unrelated sentences.
            permutations: The test shuffles the groups this many times.
            min_uses: Compare a word among the groups in which it has this many uses.
            examples: With a lemma, show this many uses of each sense in each group.
            plot: With a lemma, draw its senses' shares in a .png, .pdf or .svg file.

        Example: db.change(by="period")
        """
        if lemma is None and plot is not None:
            example = call("change", lemma="bank", by=by, plot=plot)
            raise InputError(f"{option('plot')} needs a lemma, as in: {example}")
        picture, study = picture_path(plot), self._study(scope, lemma, pos)
        grouped = GroupedUses(study, by, bin)
        settings = Settings(measure, shuffle, permutations, min_uses, seed)
        if lemma is None:
            return as_result(ranking.ranking(grouped, settings, Workers(scheduler)), study.session)
        report = ranking.account(grouped, settings, examples)
        colours = partial(sense_map.sense_colours, study)
        return as_result(report, study.session, lambda: draw_change(by, report, colours()), picture)

    @command(Table("sense_map", lambda: sense_map.COLUMNS))
    def plot(
        self,
        lemma: str,
        *,
        out: File | None = None,
        method: choices.Projection = "tsne",
        pos: str | None = None,
        limit: Positive = 2000,
        seed: NonNegative = 0,
        **scope: Unpack[TokenScope],
    ) -> SenseMap:
        """Draw a word's uses by sense, in a panel for each model and layer.

        The result has a row per point, and in Python the matplotlib figure too.

        Args:
            out: Write this .png, .pdf or .svg file. The command writes LEMMA.png by default.
            method: Reach two dimensions by "tsne" or "pca".
            limit: Draw a random sample of this size if there are more uses.

        Example: db.plot("foot", layers="9,12", out="foot.png")
        """
        picture, study = picture_path(out), self._study(scope, lemma, pos)
        points = sense_map.sense_map(study, method, limit, seed)
        draw = partial(draw_sense_map, points)
        return SenseMap.of(points, **vars(as_result(points, study.session, draw, picture)))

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
            a: Give a sentence with one word in square brackets, or a token id.
            b: Give the other use in either way.
            languages: Give the language of both uses, or of each, as in en,fr. By default a token's
                is the stored one, and a multilingual space tells whether sentences are in two.

        Example: db.same_sense("The [bank] was steep.", "The [bank] raised its rates.")
        """
        session = self._store.session()
        return same_sense(session, session.state.space(model, layer), [(a, b, languages)])[0]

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

        In it, uses of a word are close if they have the same sense, even for words that it never
        saw. From then on induce, change and same_sense use it, in place of any shipped one.

        Args:
            where: Learn only from the uses that meet this SQL condition.
            translations: Carry the space over to the languages of this parallel corpus, which must
                have word vectors.
            replace: Put it in place of a space that was learnt before.

        Example: db.learn(train="semcor", model="roberta")
        """
        session, selection = self._select(train, where, labels)
        study = Study(session, session.state.select_spaces(model, either(layer, layers)), selection)
        return as_result(learn(self._store.log, study, translations, seed, replace), session)
