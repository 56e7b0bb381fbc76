"""From a few labels to a dictionary entry."""

from __future__ import annotations

from dataclasses import replace as changed
from typing import TYPE_CHECKING, Unpack

from sensebase.database.access import OpenStore, as_result
from sensebase.database.commands import Table, command
from sensebase.database.lazy_imports import import_on_use
from sensebase.database.options import File, WordScope
from sensebase.schema.choices import NonNegative, Positive

if TYPE_CHECKING:
    from sensebase.analysis.lexicography import profile, spread, unexplained
    from sensebase.analysis.uses import Study
    from sensebase.analysis.wsd.methods import Resources
    from sensebase.output.entry import Entry, check_entry_path, write_entry
    from sensebase.output.result import Result
    from sensebase.store.labels import save_labels
else:
    import_on_use(__name__)


class Lexicography(OpenStore):
    @command(Table("spread", lambda: spread.COLUMNS))
    def spread(
        self,
        lemma: str,
        *,
        labels: str,
        save: str | None = None,
        revise: bool = False,
        offer: NonNegative = 10,
        **scope: Unpack[WordScope],
    ) -> Result:
        """Guess the labels of a word's other uses from a few, and say which to check.

        There is a row per use. A guess has a score, its chance of being right. A label that you
        gave never changes, but gets another as `suggested` if it looks wrong.

        Args:
            labels: Learn from this label set, which holds your senses.
            save: Keep the guesses in this label set, which may be the same one.
            revise: Guess again the labels that have a score, such as earlier guesses.
            offer: Offer this many guesses for checking.
            transform: Map the vectors as in induce. The default is any sense space of the model.

        Example: db.spread("bank", labels="mine", save="mine")
        """
        study = self._word(lemma, labels, scope)
        result = as_result(spread.spread(study, revise, offer), study.session)
        if save is None:
            return result
        changes, notes = spread.labels_to_save(study.session, result.table, save)
        saved = save_labels(self._store.log, save, changes, seen=study.session.state)
        return changed(result, notes=(*result.notes, *notes, *saved.notes))

    @command(Table("collocates", lambda: profile.COLLOCATE_COLUMNS))
    def collocates(
        self,
        lemma: str,
        *,
        labels: str | None = None,
        k: Positive = 10,
        window: Positive = 10,
        **scope: Unpack[WordScope],
    ) -> Result:
        """List the words that set each sense of a word apart, by logDice.

        A word without senses is clustered first. Function words are left out, and so are those
        that are not twice as frequent beside one sense as beside the others.

        Args:
            k: Give at most this many words for each sense.
            window: Count this many tokens on each side, within the sentence.
            transform: Map the vectors as in induce. The default is any sense space of the model.

        Example: db.collocates("bank", labels="mine", window=3)
        """
        study = self._word(lemma, labels, scope)
        return as_result(profile.collocates(study, window, k), study.session)

    @command(
        Table("unexplained", lambda: unexplained.COLUMNS, needs="lemma", lacks=["examples"]),
        Table(
            "unexplained_words", lambda: unexplained.RANKING_COLUMNS, lacks=["lemma", "examples"]
        ),
        runs_model=True,
    )
    def unexplained(
        self,
        lemma: str | None = None,
        *,
        labels: str | None = None,
        inventory: str | None = None,
        train: str | None = None,
        train_where: str | None = None,
        min_uses: Positive = 3,
        min_score: float = 0.5,
        examples: Positive = 3,
        **scope: Unpack[WordScope],
    ) -> Result:
        """Find groups of uses that fit no known sense, or rank a corpus's words by them.

        A sense is known by its labelled or tagged uses, or failing those by its gloss and examples.
        With a lemma there is a row per use in such a group, and without one a row per word.

        Args:
            lemma: Look at this word, in place of the ranking.
            labels: Compare with the senses of this label set alone.
            inventory: Compare with the senses of this dictionary alone, unless `train` is given.
            min_uses: A group has at least this many uses.
            min_score: At least this share of a group must be expected to fit no sense.
            examples: Show this many typical uses of each group.
            transform: Map the vectors as in induce. The default is any sense space of the model.

        Example: db.unexplained("graft", inventory="mine")
        """
        study = self._word(lemma, labels, scope)
        named = Resources(train, train_where, inventory=inventory)
        report = unexplained.unexplained(study, named, min_uses, min_score, examples)
        return as_result(report, study.session)

    @command(Table("profile", lambda: profile.COLUMNS))
    def profile(
        self,
        lemma: str,
        *,
        labels: str | None = None,
        inventory: str | None = None,
        out: File | None = None,
        by: str | None = None,
        bin: Positive | None = None,
        examples: Positive = 3,
        k: Positive | None = None,
        **scope: Unpack[WordScope],
    ) -> Entry:
        """Draft a word's entry: its senses with their cited examples, dates and shares.

        There is a row per sense, the commonest first. A word without senses is clustered first.

        Args:
            inventory: Sort the uses by this dictionary's senses, with those that fit none apart.
            out: Write the entry to this .md, .html or .json file.
            by: Group the timeline as in change. The default is year, date, decade or period.
            examples: Give this many examples of each sense.
            k: Describe this many clusters, as induce finds them, in place of the senses.
            transform: Map the vectors as in induce. The default is any sense space of the model.

        Example: db.profile("graft", labels="mine", out="entry.html")
        """
        path = None if out is None else check_entry_path(out)
        study = self._word(lemma, labels, scope)
        drafted = profile.profile(study, by, bin, examples, k, inventory)
        entry = Entry.of(drafted, **vars(as_result(drafted, study.session)))
        if path is not None:
            write_entry(entry, path)
        return entry

    def _word(self, lemma: str | None, labels: str | None, scope: WordScope) -> Study:
        session, selection = self._select(
            scope["corpus"], scope["where"], labels, scope["tokens"], lemma, scope["pos"]
        )
        space = session.state.space(scope["model"], scope["layer"])
        return Study(session, [space], selection, scope["transform"])
