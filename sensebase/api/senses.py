"""Telling which sense a word has."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sensebase.api.base import Base
from sensebase.errors import InputError, check_choice
from sensebase.messages import option
from sensebase.schema.layers import Layers, either
from sensebase.schema.passages import parse_marked
from sensebase.schema.quoting import checked_name
from sensebase.schema.result import Result
from sensebase.store.files.destinations import checked_destination
from sensebase.store.sql.selection import Selection
from sensebase.store.writes import save_labels

File = str | os.PathLike[str]


def score(predicted: File, gold: File) -> Result:
    """Score a key file against a gold one, in total and per data set, as the standard scorer does.

    An instance earns the share of its answers that are gold. Precision is over the answered
    instances, and recall over all that `gold` has.
    """
    from sensebase.analysis.wsd.scores import score_keys

    return score_keys(Path(predicted).expanduser(), Path(gold).expanduser())


class Senses(Base):
    score = staticmethod(score)

    def lookup(
        self,
        text: str,
        *,
        k: int | None = None,
        train: str | None = None,
        lemma: str | None = None,
        pos: str | None = None,
        language: str | None = None,
        method: str = "centroid",
        neighbors: int | None = None,
        transform: str | None = None,
        inventory: str | None = None,
        min_confidence: float | None = None,
        where: str | None = None,
        labels: str | None = None,
        model: str | None = None,
        layer: Layers | None = None,
        layers: Layers | None = None,
        exact: bool = False,
    ) -> Result:
        """Rank the senses of the word marked in `text`, as in "She sat on the [bank].".

        By default a sense's score is the cosine between the word and the mean of that sense's `n`
        uses. A word with no sense to rank gives no rows, and a note that says so.

        Args:
            k: at most this many senses; all by default.
            train: the corpus whose senses to use. Needed when several have senses.
            lemma: the word's lemma, in place of every one that its form may have.
            pos: only senses of this Universal POS tag.
            language: the language to find the lemma in; by default the corpus's.
            where: only uses that meet this SQL condition.
            labels: a label set to use in place of the gold senses.
            exact: taken as by the other searches. A lookup is exact either way.

        The other arguments are those of `wsd`.
        """
        from sensebase.analysis.uses import training_corpus
        from sensebase.analysis.wsd.lexicon import Training
        from sensebase.analysis.wsd.lookup import Question, lookup
        from sensebase.analysis.wsd.methods import Method
        from sensebase.schema.lemmas import guess_lemma
        from sensebase.schema.tags import checked_language, universal_pos

        session = self._session()
        chosen = Method(method, neighbors, transform, inventory, min_confidence)
        question = Question(
            parse_marked(text),
            lemma,
            (universal_pos(pos) or pos) if pos else None,
            checked_language(language, option("language")) if language else None,
        )
        corpus = training_corpus(session, train, labels)
        if corpus and not (train or labels or where or chosen.suits(session, corpus)):
            corpus = None
        spaces, *others = chosen.runs(session.state, model, either(layer, layers), [corpus])
        if others:
            raise InputError("A lookup is in one model and layer. Give just one of each.")
        training = Training(session, Selection(corpus, where, labels) if corpus else None, spaces)
        return lookup(training, question, chosen, guess_lemma, k=k)

    def wsd(
        self,
        *,
        test: str,
        train: str | None = None,
        method: str = "centroid",
        backoff: str = "none",
        neighbors: int | None = None,
        transform: str | None = None,
        inventory: str | None = None,
        min_confidence: float | None = None,
        model: str | Sequence[str] | None = None,
        layer: Layers | None = None,
        layers: Layers | None = None,
        where: str | None = None,
        train_where: str | None = None,
        labels: str | None = None,
        tokens: str = "targets",
        key_out: File | None = None,
        save: str | None = None,
        plot: File | None = None,
    ) -> Result:
        """Choose a sense for each target of `test`, and score the answers if it has senses.

        There are rows for the total (`ALL`), each data set and each POS, for the method and for
        the most-frequent-sense baseline (`mfs`), in each model and layer.

        Args:
            train: the corpus to learn senses from. Needed when several have senses.
            method: "centroid", the nearest sense vector; "knn", a vote of the nearest uses; or
                "best", which weighs every sense of the inventory, its gloss included. It sums
                the `layers` given, or the top four, and needs no training corpus.
            backoff: "first" gives the inventory's first sense where the method has no answer.
            neighbors: how many uses vote in "knn"; 5 by default.
            transform: "center", "standardize", "abtt" or "whiten", fitted on the training uses.
            inventory: the one to use, if the store has several.
            min_confidence: with "best", give no answer that is less likely than this, 0 to 1.
            where: only test tokens that meet this SQL condition.
            train_where: only training tokens that meet this one.
            labels: a label set that stands in for gold in each corpus that it labels.
            tokens: "targets" (every token, if the selection has no targets) or "all".
            key_out: a file to write the answers to, in the standard key format.
            save: a label set to keep the answers in.
            plot: a .png, .pdf or .svg file to draw the totals in.
        """
        from sensebase.analysis.wsd import scores as evaluation
        from sensebase.analysis.wsd.methods import Method
        from sensebase.analysis.wsd.predictions import Task, choose_sides
        from sensebase.analysis.wsd.scores import write_key
        from sensebase.output.figures import plot_comparison
        from sensebase.schema.lemmas import guess_lemma

        session = self._session()
        chosen = Method(method, neighbors, transform, inventory, min_confidence)
        check_choice("backoff", backoff, ("none", "first"))
        check_choice("tokens", tokens, ("targets", "all"))
        sides = choose_sides(
            session, train=train, test=test, where=where, train_where=train_where, labels=labels
        )
        guessed = None if train or labels or train_where else sides.train
        if guessed and guessed.corpus and not chosen.suits(session, guessed.corpus):
            sides = replace(sides, train=None)
        runs = chosen.runs(session.state, model, either(layer, layers), sides.corpora)
        _check_outputs(len(runs), key_out, save, plot, labels)
        task = Task(
            session,
            sides,
            [space for spaces in runs for space in spaces],
            chosen,
            guess_lemma,
            backoff=backoff == "first",
            every_token=tokens == "all",
        )
        done = evaluation.evaluate(task, runs)
        result = done.result
        if key_out is not None:
            write_key(Path(key_out).expanduser(), evaluation.key_lines(task, done.answers))
        if plot is not None:
            measures = ("precision", "recall", "f1")
            plot_comparison(evaluation.totals(result.table), measures, plot, series="method")
        if save is not None:
            ids, senses, scores = evaluation.new_labels(task, done.answers, save).columns
            save_labels(self._log, save, ids.to_numpy(), senses.to_pylist(), scores.to_pylist())
            saved = f"Saved {len(senses) - senses.null_count:,} labels in the label set {save}."
            result = replace(result, notes=(*result.notes, saved))
        return result


def _check_outputs(
    runs: int, key_out: File | None, save: str | None, plot: File | None, labels: str | None
) -> None:
    """Refuse what cannot be written before any work is done for it."""
    from sensebase.output.figures import check_figure_path

    if runs > 1 and (key_out is not None or save is not None):
        raise InputError(
            f"{option('key_out')} and {option('save')} take the answers of one model and layer, "
            f"and {runs} were chosen. Give just one of each."
        )
    if key_out is not None:
        checked_destination(key_out)
    if plot is not None:
        check_figure_path(plot)
    if save is not None and checked_name("label set", save) == labels:
        raise InputError(
            f"{option('save', save)} would overwrite the labels that are being read. Give another "
            "name."
        )
