"""Choosing among the senses of a dictionary or a tagged corpus."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import replace as changed
from functools import partial
from typing import TYPE_CHECKING, Literal

from sensebase.database.access import (
    File,
    Names,
    OpenStore,
    Roles,
    Texts,
    as_result,
    picture_path,
)
from sensebase.database.commands import Table, command
from sensebase.errors import InputError, QueryError
from sensebase.messages import call, option
from sensebase.schema.choices import (
    Backoff,
    Glosses,
    Positive,
    ScoreRows,
    TagFormat,
    Tokens,
    Transform,
    WsdMethod,
)
from sensebase.schema.layers import Layers, either

if TYPE_CHECKING:
    from sensebase.output.result import Result

# The options of `tag` that only files have use for.
_OF_FILES = ("reader", "columns", "encoding", "format", "with_text")


@command()
def score(predicted: File, gold: File) -> Result:
    """Score a key file against a gold one, as the standard scorer does. It needs no store.

    An instance earns the share of its answers that are gold. Precision is over the answered
    instances, and recall over all that the gold has. There is a row for each data set too.

    Args:
        predicted: the key file of answers.
        gold: the gold key file.

    Example: sensebase.score("answers.key", "ALL.gold.key.txt")
    """
    from sensebase.output.keys import read_key
    from sensebase.output.result import Result
    from sensebase.store.files.urls import shown_place
    from sensebase.tagging.scores import score_keys

    answers, expected = read_key(predicted), read_key(gold)
    return Result.of(score_keys(answers, expected, shown_place(predicted), shown_place(gold)))


def _check_save(save: str | None, labels: str | None) -> None:
    from sensebase.schema.quoting import checked_name

    if save is not None and checked_name("label set", save) == labels:
        raise InputError(
            f"{option('save', save)} would overwrite the labels that are being read. "
            "Give another name."
        )


class Disambiguation(OpenStore):
    @command(runs_model=True, creates_store=True)
    def prepare(
        self,
        language: str,
        *,
        semcor: File | None = None,
        wordnet: File | None = None,
        model: File | None = None,
        fast: bool | None = None,
        glosses: Glosses = "common",
        limit: Positive | None = None,
        workers: Positive | None = None,
        progress: bool = True,
    ) -> Result:
        """Make the store ready to tag text: fetch SemCor and WordNet, and embed what is needed.

        It first says how long that will take. Giving the same call again resumes it.

        Args:
            language: english. Another language needs a multilingual model and its own wordnet.
            semcor: a copy of SemCor 3.0, in place of the download.
            wordnet: a copy of WordNet 3.0, in place of the download.
            model: by default the store's default one, or else google-bert/bert-base-cased.
            glosses: those to embed now: "common", of SemCor's words; "all"; or "none". Any other
                is embedded when a text first needs it.
            limit: use only SemCor's first so many sentences, for a trial.

        The other arguments are those of `embed`.

        Example: db.prepare("english")
        """
        from sensebase.ingest.adding import Embedding
        from sensebase.schema.tags import language_code
        from sensebase.tagging import preparation
        from sensebase.workers import Workers

        if language.lower() != "english" and language_code(language) != "en":
            raise InputError(
                f"Only english can be prepared. For {language}, prepare English with a "
                "multilingual model, and add that language's wordnet: "
                + call("add_inventory", path="FILE")
            )
        embedding = Embedding(self._store, self._models(), model, identity={"fast": fast})
        embedding = preparation.for_semcor(changed(embedding, workers=Workers(count=workers)))
        preparation.add_text(embedding, semcor, wordnet, limit)
        return as_result(preparation.add_vectors(embedding, glosses))

    @command(
        Table("tag", needs="texts", lacks=("corpus", "where", *_OF_FILES)),
        Table("tag_corpus", needs="corpus", lacks=("texts", *_OF_FILES)),
        runs_model=True,
    )
    def tag(
        self,
        texts: Texts | None = None,
        *,
        corpus: str | None = None,
        where: str | None = None,
        save: str | None = None,
        replace: bool = False,
        out: File | None = None,
        format: TagFormat | Literal["table"] | None = None,
        with_text: bool = False,
        min_confidence: float | None = None,
        language: str | None = None,
        reader: str | None = None,
        columns: Roles | None = None,
        encoding: str | None = None,
        train: str | None = None,
        train_where: str | None = None,
        labels: str | None = None,
        inventory: str | None = None,
        model: str | None = None,
        layers: Layers | None = None,
        progress: bool = True,
    ) -> Result:
        """Give every word of a text its best sense.

        Function words, auxiliaries and names are left alone. The column sentence counts from 0,
        and the offsets are into that sentence as it was given. The text is not stored.

        Args:
            texts: strings, each of which counts as one sentence, or files. In Python a file is a
                Path, and a DataFrame is read as a table. The command reads stdin if it has none.
            corpus: tag this stored corpus instead.
            where: only its sentences with a token that meets this SQL condition.
            save: a label set to keep its tags in.
            out: stream the tags to a .conllu, .jsonl, .json, .csv, .tsv, .parquet or .txt file,
                in place of returning them. Python also takes a text stream.
            format: "text", for people to read; "conllu", "jsonl", "json", "csv", "tsv" or "table".
            with_text: add the sentence to each row, as the column text.
            min_confidence: leave out tags that are less likely than this, 0 to 1.
            language: of the text, which chooses among the store's wordnets.
            reader: the files' format, in place of the detected one.
            columns: which of a table's columns has a role, such as text=Satz.
            labels: a label set that stands in for the training corpus's gold senses.
            layers: those to sum; by default the top four that are stored.

        The other arguments are those of `wsd`.

        Example: db.tag("She clicked the mouse twice, and it looked like the file was gone.")
        """
        from sensebase.analysis.wsd.methods import Method
        from sensebase.analysis.wsd.resources import Resources
        from sensebase.ingest.records import ReadOptions
        from sensebase.store.labels import save_guesses
        from sensebase.store.sql.selection import Selection
        from sensebase.tagging.formats import Output
        from sensebase.tagging.inputs import corpus_input, given_input
        from sensebase.tagging.tagger import tagger_for

        if (texts is None) == (corpus is None):
            raise InputError(f"Give either text to tag, or a stored {option('corpus')}.")
        if corpus is None and (save is not None or where is not None):
            raise InputError(
                f"{option('where' if save is None else 'save')} is for stored text, which "
                f"{option('corpus')} names. Store it first: "
                + call("ingest", data="PATH", corpus="NAME")
            )
        _check_save(save, labels)
        Method("best", min_confidence=min_confidence)  # It checks the option's range.
        session = self._store.session()
        output = Output(out, format, with_text=with_text, keep_labels=save is not None)
        named = Resources(train, train_where, labels, inventory, language, model, layers)
        named = named.completed(session)
        with ExitStack() as cleanup:
            if corpus is None:
                options = ReadOptions(
                    reader, False, columns or {}, named.language, encoding=encoding
                )
                given = given_input(texts, options, cleanup)
            else:
                given = corpus_input(session, Selection(corpus, where), output.format == "conllu")
            tagger = tagger_for(session, changed(named, language=named.language or given.language))
            if corpus is not None and train is None and corpus == tagger.training.corpus:
                raise QueryError(
                    f"{corpus} would be tagged by learning from its own senses. If that is meant, "
                    f"give {option('train', corpus)}."
                )
            report = output.write(tagger.tag(given.texts, min_confidence), given)
        notes = [tagger.description, *report.notes]
        if save is not None:
            senses, scores = zip(*output.labels.values(), strict=True)
            notes += save_guesses(
                self._store.log, save, output.labels, senses, scores, replace=replace
            )
        return as_result(changed(report, notes=tuple(notes)), session)

    @command(Table("lookup"), runs_model=True)
    def lookup(
        self,
        text: Texts,
        *,
        k: Positive | None = None,
        train: str | None = None,
        lemma: str | None = None,
        pos: str | None = None,
        language: str | None = None,
        method: WsdMethod | None = None,
        neighbors: Positive | None = None,
        transform: Transform | None = None,
        inventory: str | None = None,
        min_confidence: float | None = None,
        where: str | None = None,
        labels: str | None = None,
        model: str | None = None,
        layer: Layers | None = None,
        layers: Layers | None = None,
    ) -> Result:
        """Rank all the senses of one word, marked in a sentence.

        A word with no sense to rank gives no rows, and a note that says so.

        Args:
            text: a sentence with one word in square brackets. With several, the column sentence
                counts them from 0.
            k: at most this many senses; all by default.
            lemma: the word's lemma, in place of every one that its form may have.
            method: "best" if the store has a dictionary, which ranks all its senses with a
                confidence. Otherwise "centroid", the cosine to the mean of each sense's n uses.
                "knn" is a vote of the nearest uses.
            language: the language to find the lemma in; by default the corpus's.
            where: learn only from uses that meet this SQL condition.
            labels: a label set to use in place of the gold senses.

        The other arguments are those of `wsd`.

        Example: db.lookup("She sat on the [bank] of the river.")
        """
        from sensebase.analysis.wsd.methods import Method
        from sensebase.analysis.wsd.resources import Resources
        from sensebase.tagging.lookup import Lookup

        session = self._store.session()
        named = Resources(train, where, labels, inventory, language, model, either(layer, layers))
        named = named.completed(session)
        method = method or ("centroid" if transform else named.default_method(session))
        chosen = Method(method, neighbors, transform, named.inventory, min_confidence)
        lookup = Lookup(named.training(session, chosen), chosen, named.language, k, lemma, pos)
        return as_result(lookup.report(text), session)

    @command(Table("wsd"), runs_model=True)
    def wsd(
        self,
        *,
        test: str,
        train: str | None = None,
        method: WsdMethod = "centroid",
        backoff: Backoff = "none",
        neighbors: Positive | None = None,
        transform: Transform | None = None,
        inventory: str | None = None,
        min_confidence: float | None = None,
        model: Names | None = None,
        layer: Layers | None = None,
        layers: Layers | None = None,
        where: str | None = None,
        train_where: str | None = None,
        labels: str | None = None,
        tokens: Tokens = "targets",
        by: ScoreRows | None = None,
        against: str | int | None = None,
        key_out: File | None = None,
        save: str | None = None,
        replace: bool = False,
        plot: File | None = None,
    ) -> Result:
        """Score disambiguation against a stored corpus's gold senses.

        There are rows for the total (ALL), each data set and each POS, for the method and for the
        most-frequent-sense baseline (mfs), in each model and layer. F1 has a 95% interval.

        Args:
            test: the corpus to choose senses for.
            train: the corpus to learn senses from. Needed when several have senses.
            method: "centroid", the nearest sense vector; "knn", a vote of the nearest uses; or
                "best", which weighs every sense of the inventory, its gloss included. That sums
                the `layers` given, or the top four, and needs no training corpus.
            backoff: "none", or "first" for the inventory's first sense where there is no answer.
            neighbors: how many uses vote in knn; 5 by default.
            transform: "senses" maps the vectors to the model's sense space. "center",
                "standardize", "abtt" and "whiten" are fitted on the training uses. "auto" is the
                sense space if there is one, and else standardizes. "none" leaves them raw.
            inventory: the one to use, if the store has several.
            min_confidence: with best, give no answer that is less likely than this, 0 to 1.
            where: only test tokens that meet this SQL condition.
            train_where: only training tokens that meet this one.
            labels: a label set that stands in for gold in each corpus that it labels.
            tokens: "targets" (every token, if the selection has no targets) or "all".
            by: "lemma", for a row about each word.
            against: test each row against this model, layer or MODEL:LAYER, which must be among
                those compared.
            key_out: a file to write the answers to, in the standard key format.
            save: a label set to keep the answers in.
            replace: with `save`, also replace the labels that a person gave.
            plot: draw the totals in a .png, .pdf or .svg file.

        Example: db.wsd(train="semcor", test="all", backoff="first")
        """
        from sensebase.analysis.wsd.methods import Method
        from sensebase.output.figures import draw_comparison
        from sensebase.output.keys import write_key
        from sensebase.store.files.destinations import checked_destination
        from sensebase.store.labels import save_guesses
        from sensebase.tagging.predictions import TestSet
        from sensebase.tagging.scores import evaluate

        session, picture = self._store.session(), picture_path(plot, by)
        key_file = None if key_out is None else checked_destination(key_out)
        _check_save(save, labels)
        tested = TestSet(
            session,
            Method(method, neighbors, transform, inventory, min_confidence),
            train=train,
            test=test,
            backoff=backoff,
            where=where,
            train_where=train_where,
            labels=labels,
            tokens=tokens,
            model=model,
            layers=either(layer, layers),
        )
        if len(tested.runs) > 1 and (key_file or save):
            raise InputError(
                f"{option('key_out')} and {option('save')} take the answers of one model and "
                f"layer, and {len(tested.runs)} were chosen. Give just one of each."
            )
        report = evaluate(tested, by, against)
        draw = None if by else partial(draw_comparison, report.table, ("precision", "recall", "f1"))
        result = as_result(report, session, draw, picture)
        if key_file is not None:
            write_key(key_file, tested.answers)
        if save is None:
            return result
        answers = tested.answers.to_pydict()
        pairs = zip(answers["confidence"], answers["score"], strict=True)
        scores = [score if confidence is None else confidence for confidence, score in pairs]
        ids, senses = answers["token_id"], answers["predicted"]
        notes = save_guesses(self._store.log, save, ids, senses, scores, replace=replace)
        return changed(result, notes=(*result.notes, *notes))

    @command(Table("predictions"), runs_model=True)
    def predictions(
        self,
        *,
        test: str,
        train: str | None = None,
        method: WsdMethod = "centroid",
        backoff: Backoff = "none",
        neighbors: Positive | None = None,
        transform: Transform | None = None,
        inventory: str | None = None,
        min_confidence: float | None = None,
        model: Names | None = None,
        layer: Layers | None = None,
        layers: Layers | None = None,
        where: str | None = None,
        train_where: str | None = None,
        labels: str | None = None,
        tokens: Tokens = "targets",
    ) -> Result:
        """List the answers behind wsd's scores, a row for each token.

        Only best has a confidence. The column correct is empty for a token without a gold sense,
        and false for one that has gold and no answer, so its mean is the recall.

        Args:
            test: the corpus to choose senses for.

        The other arguments are those of `wsd`.

        Example: db.predictions(train="semcor", test="all", where="lemma = 'run'")
        """
        from sensebase.analysis.wsd.methods import Method
        from sensebase.tagging.predictions import TestSet, predictions

        session = self._store.session()
        tested = TestSet(
            session,
            Method(method, neighbors, transform, inventory, min_confidence),
            train=train,
            test=test,
            backoff=backoff,
            where=where,
            train_where=train_where,
            labels=labels,
            tokens=tokens,
            model=model,
            layers=either(layer, layers),
        )
        return as_result(predictions(tested), session)
