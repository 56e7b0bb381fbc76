"""Choosing among the senses of a dictionary or a tagged corpus."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import replace as changed
from functools import partial
from typing import TYPE_CHECKING, Literal, Unpack

from sensebase.database.access import OpenStore, as_result, picture_path
from sensebase.database.commands import Table, command
from sensebase.database.lazy_imports import import_on_use
from sensebase.database.options import File, Roles, TestOptions, Texts
from sensebase.errors import InputError, QueryError
from sensebase.messages import call, option
from sensebase.schema import choices
from sensebase.schema.choices import Positive
from sensebase.schema.layers import Layers, either

if TYPE_CHECKING:
    from sensebase.analysis.wsd.methods import Method, Resources
    from sensebase.ingest.pipeline import Embedding
    from sensebase.ingest.records import ReadOptions
    from sensebase.output.figures import draw_comparison
    from sensebase.output.keys import read_key, write_key
    from sensebase.output.result import Result
    from sensebase.schema.quoting import checked_name
    from sensebase.schema.tags import language_code
    from sensebase.store.files.destinations import checked_destination
    from sensebase.store.files.urls import shown_place
    from sensebase.store.labels import save_guesses
    from sensebase.store.sql.session import Session
    from sensebase.tagging import lookup, predictions, preparation, scores, tagger
    from sensebase.tagging.formats import Output
    from sensebase.tagging.inputs import corpus_input, given_input
    from sensebase.workers import Workers
else:
    import_on_use(__name__)

# The options of `tag` that only files have use for.
_OF_FILES = ("reader", "columns", "encoding", "format", "with_text")


@command()
def score(predicted: File, gold: File) -> Result:
    """Score a key file of answers against a gold one, without a store.

    As in the standard scorer, an instance earns the share of its answers that are gold. Precision
    is over the answered instances, and recall over all that the gold has.

    Args:
        predicted: This is the key file of answers.
        gold: This is the gold key file.

    Example: sensebase.score("answers.key", "ALL.gold.key.txt")
    """
    answers, expected = read_key(predicted), read_key(gold)
    report = scores.score_keys(answers, expected, shown_place(predicted), shown_place(gold))
    return Result.of(report)


def _check_save(save: str | None, labels: str | None) -> None:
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
        glosses: choices.Glosses = "common",
        limit: Positive | None = None,
        workers: Positive | None = None,
        progress: bool = True,
    ) -> Result:
        """Fetch and embed SemCor and WordNet, so that tag and lookup work.

        It first says how long that will take. Giving the same call again resumes it.

        Args:
            language: Give english. Other languages need a multilingual model and their own wordnet.
            semcor: Read this copy of SemCor 3.0, in place of the download.
            wordnet: Read this copy of WordNet 3.0, in place of the download.
            model: Run this model. The default is the store's, or google-bert/bert-base-cased.
            glosses: Embed the "common" glosses (of SemCor's words), "all" or "none" now. Any other
                is embedded when a text first needs it.
            limit: Use only this many of SemCor's sentences, for a trial.

        The other arguments are those of `embed`.

        Example: db.prepare("english")
        """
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
        Table("tag", lambda: tagger.COLUMNS, needs="texts", lacks=("corpus", "where", *_OF_FILES)),
        Table(
            "tag_corpus", lambda: tagger.STORED_COLUMNS, needs="corpus", lacks=("texts", *_OF_FILES)
        ),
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
        format: choices.TagFormat | Literal["table"] | None = None,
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
        """Give every word of your own text its best sense.

        To see all the senses of one word, use lookup. To measure accuracy, use wsd. Function words
        and names are left alone, and the text is not stored. Sentences count from 0, and offsets
        are into the sentence as it was given.

        Args:
            texts: Give files, or strings that each count as one sentence. The command reads stdin
                if it has none. In Python a file is a Path, and a DataFrame is read as a table.
            corpus: Tag this stored corpus instead.
            where: Tag only its sentences with a token that meets this SQL condition.
            save: Keep the corpus's tags in this label set.
            out: Stream the tags to a .conllu, .jsonl, .json, .csv, .tsv, .parquet or .txt file.
                Python also takes a text stream.
            format: Write "text" for people, or "conllu", "jsonl", "json", "csv", "tsv" or "table".
            with_text: Add the sentence to each row, as the column text.
            language: This is the text's language, which chooses among the store's wordnets.
            reader: Read the files as this format, and not as the detected one.
            labels: Learn from this label set in place of the training corpus's gold senses.
            layers: Sum these stored layers into one vector. The default is the top four.

        Example: db.tag("She clicked the mouse twice, and it looked like the file was gone.")
        """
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
        session, selection = self._select(corpus, where)
        output = Output(out, format, with_text=with_text, keep_labels=save is not None)
        named = Resources(train, train_where, labels, inventory, language, model, layers)
        named = named.completed(session)
        with ExitStack() as cleanup:
            if corpus is None:
                options = ReadOptions(
                    reader, False, columns or {}, named.language, encoding=encoding
                )
                options = changed(options, default_language=named.default_language(session))
                given = given_input(texts, options, cleanup)
            else:
                given = corpus_input(session, selection, output.format == "conllu")
            named = changed(named, language=named.language or given.language)
            fitted = tagger.tagger_for(session, named)
            if corpus is not None and train is None and corpus == fitted.training.corpus:
                raise QueryError(
                    f"{corpus} would be tagged by learning from its own senses. If that is meant, "
                    f"give {option('train', corpus)}."
                )
            report = output.write(fitted.tag(given.texts, min_confidence), given)
        notes = [fitted.description, *report.notes]
        if save is not None:
            senses, confidences = zip(*output.labels.values(), strict=True)
            notes += save_guesses(
                self._store.log, save, output.labels, senses, confidences, replace=replace
            )
        return as_result(changed(report, notes=tuple(notes)), session)

    @command(Table("lookup", lambda: lookup.COLUMNS), runs_model=True)
    def lookup(
        self,
        text: Texts,
        *,
        k: Positive | None = None,
        train: str | None = None,
        lemma: str | None = None,
        pos: str | None = None,
        language: str | None = None,
        method: choices.WsdMethod | None = None,
        neighbors: Positive | None = None,
        transform: choices.Transform | None = None,
        inventory: str | None = None,
        min_confidence: float | None = None,
        where: str | None = None,
        labels: str | None = None,
        model: str | None = None,
        layer: Layers | None = None,
        layers: Layers | None = None,
    ) -> Result:
        """Rank all the senses of one word that you mark in a sentence.

        To give every word of a text its one best sense, use tag.

        Args:
            text: Mark one word of a sentence with square brackets. Give one sentence or several.
            k: Give at most this many senses.
            lemma: Look the word up as this lemma, and not as each that its form may have.
            pos: Rank only the senses with this Universal POS tag, such as NOUN or VERB.
            language: Find the lemma in this language. The default is the corpus's or dictionary's.
            method: "best", the default with a dictionary, gives each of its senses a confidence.
                "centroid" is the cosine to each sense's mean, and "knn" a vote of the nearest uses.
            where: Learn only from the stored uses that meet this SQL condition.
            labels: Learn from this label set in place of the training corpus's gold senses.
            layers: With best, sum these stored layers; the default is the top four. Other methods
                read one.

        The other arguments are those of `wsd`.

        Example: db.lookup("She sat on the [bank] of the river.")
        """
        session = self._store.session()
        named = Resources(train, where, labels, inventory, language, model, either(layer, layers))
        named = named.completed(session)
        method = method or ("centroid" if transform else named.default_method(session))
        chosen = Method(method, neighbors, transform, named.inventory, min_confidence)
        training = named.training(session, chosen)
        language = named.language or named.default_language(session)
        ranker = lookup.Lookup(training, chosen, language, k, lemma, pos)
        return as_result(ranker.report(text), session)

    @command(Table("wsd", lambda: scores.COLUMNS), runs_model=True)
    def wsd(
        self,
        *,
        test: str,
        by: choices.ScoreRows | None = None,
        against: str | int | None = None,
        key_out: File | None = None,
        save: str | None = None,
        replace: bool = False,
        plot: File | None = None,
        **options: Unpack[TestOptions],
    ) -> Result:
        """Measure a method's accuracy against a stored corpus's gold senses.

        It gives F1 with a 95% interval in total (ALL) and by data set and POS, beside the most
        frequent sense (mfs). The command predictions lists the answers, and tag works on your own
        text.

        Args:
            test: Choose senses for this corpus.
            method: "centroid" takes the nearest sense vector, and "knn" a vote of the nearest uses.
                "best" weighs every sense of the inventory and its gloss, as tag does.
            backoff: Where there is no answer, give "none" or the inventory's "first" sense.
            neighbors: This many uses vote in knn. The default is 5.
            transform: Map the vectors as in induce, but fit the map on the training uses.
            layers: Score each of these stored layers. The method best sums them, or the top four.
            where: Test only the tokens that meet this SQL condition.
            labels: Use this label set in place of gold, in each corpus that it labels.
            by: Give "lemma" for a row about each word.
            key_out: Write the answers to this file, in the standard key format.
            save: Keep the answers in this label set.

        Example: db.wsd(train="semcor", test="all", backoff="first")
        """
        session, picture = self._store.session(), picture_path(plot, by)
        key_file = None if key_out is None else checked_destination(key_out)
        _check_save(save, options["labels"])
        tested = _test_set(session, test, options)
        if len(tested.runs) > 1 and (key_file or save):
            raise InputError(
                f"{option('key_out')} and {option('save')} take the answers of one model and "
                f"layer, and {len(tested.runs)} were chosen. Give just one of each."
            )
        report = scores.evaluate(tested, by, against)
        draw = None if by else partial(draw_comparison, report.table, ("precision", "recall", "f1"))
        result = as_result(report, session, draw, picture)
        if key_file is not None:
            write_key(key_file, tested.answers)
        if save is None:
            return result
        answers = tested.answers.to_pydict()
        pairs = zip(answers["confidence"], answers["score"], strict=True)
        confidences = [score if confidence is None else confidence for confidence, score in pairs]
        ids, senses = answers["token_id"], answers["predicted"]
        notes = save_guesses(self._store.log, save, ids, senses, confidences, replace=replace)
        return changed(result, notes=(*result.notes, *notes))

    @command(Table("predictions", lambda: predictions.COLUMNS), runs_model=True)
    def predictions(self, *, test: str, **options: Unpack[TestOptions]) -> Result:
        """List the answer for each token that wsd scores, beside its gold sense.

        Only best has a confidence. The column correct is empty for a token without a gold sense,
        and false for one that has gold and no answer, so its mean is the recall.

        The other arguments are those of `wsd`.

        Example: db.predictions(train="semcor", test="all", where="lemma = 'run'")
        """
        session = self._store.session()
        return as_result(predictions.predictions(_test_set(session, test, options)), session)


def _test_set(session: Session, test: str, options: TestOptions) -> predictions.TestSet:
    method = Method(
        options["method"],
        options["neighbors"],
        options["transform"],
        options["inventory"],
        options["min_confidence"],
    )
    return predictions.TestSet(
        session,
        method,
        train=options["train"],
        test=test,
        backoff=options["backoff"],
        where=options["where"],
        train_where=options["train_where"],
        labels=options["labels"],
        tokens=options["tokens"],
        model=options["model"],
        layers=either(options["layer"], options["layers"]),
    )
