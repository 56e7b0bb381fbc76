"""From a few labels to a dictionary entry."""

from __future__ import annotations

from dataclasses import replace as changed
from typing import TYPE_CHECKING

from sensebase.database.access import (
    File,
    OpenStore,
    as_result,
)
from sensebase.database.commands import Table, command
from sensebase.schema.choices import (
    NonNegative,
    Positive,
    Tokens,
    Transform,
)
from sensebase.schema.layers import Layer

if TYPE_CHECKING:
    from sensebase.output.entry import Entry
    from sensebase.output.result import Result


class Lexicography(OpenStore):
    @command(Table("spread"))
    def spread(
        self,
        lemma: str,
        *,
        labels: str,
        save: str | None = None,
        revise: bool = False,
        offer: NonNegative = 10,
        pos: str | None = None,
        transform: Transform | None = None,
        model: str | None = None,
        layer: Layer | None = None,
        corpus: str | None = None,
        where: str | None = None,
        tokens: Tokens | None = None,
    ) -> Result:
        """Guess the labels of a word's other uses from a few, and say which to check.

        There is a row per use. A guess has a score, its chance of being right. A given label is
        never changed, but has another `suggested` if it looks wrong and nobody has confirmed it.
        The result shows as those and the guesses that are most worth checking, by `priority`.

        Args:
            lemma: the word.
            labels: the label set that holds your senses.
            save: the label set to keep the guesses in, which may be the same one.
            revise: guess again the labels that have a score, such as earlier guesses.
            offer: how many guesses to offer for checking.
            transform: as for induce. By default the sense space, where there is one.

        Example: db.spread("bank", labels="mine", save="mine")
        """
        from sensebase.analysis.lexicography.spread import labels_to_save, spread
        from sensebase.store.labels import save_labels
        from sensebase.store.sql.selection import Selection

        session = self._store.session()
        space = session.state.space(model, layer)
        selection = Selection(corpus, where, labels, tokens, lemma, pos)
        result = as_result(spread(session, space, selection, revise, offer, transform), session)
        if save is None:
            return result
        changes, notes = labels_to_save(session, result.table, save)
        saved = save_labels(self._store.log, save, changes, seen=session.state)
        return changed(result, notes=(*result.notes, *notes, *saved.notes))

    @command(Table("collocates"))
    def collocates(
        self,
        lemma: str,
        *,
        labels: str | None = None,
        k: Positive = 10,
        window: Positive = 10,
        pos: str | None = None,
        transform: Transform | None = None,
        model: str | None = None,
        layer: Layer | None = None,
        corpus: str | None = None,
        where: str | None = None,
        tokens: Tokens | None = None,
    ) -> Result:
        """List the words that set each sense of a word apart, by logDice.

        A word without senses is clustered first. Function words are left out, and so are those
        that are not twice as frequent beside one sense as beside the others.

        Args:
            k: at most this many for each sense.
            window: how many tokens count on each side, within the sentence.

        The other arguments are those of `spread`.

        Example: db.collocates("bank", labels="mine", window=3)
        """
        from sensebase.analysis.lexicography.profile import collocates
        from sensebase.store.sql.selection import Selection

        session = self._store.session()
        space = session.state.space(model, layer)
        selection = Selection(corpus, where, labels, tokens, lemma, pos)
        return as_result(collocates(session, space, selection, window, k, transform), session)

    @command(
        Table("unexplained", needs="lemma", lacks=["examples"]),
        Table(
            "unexplained_words",
            lacks=["lemma", "examples"],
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
        pos: str | None = None,
        transform: Transform | None = None,
        model: str | None = None,
        layer: Layer | None = None,
        corpus: str | None = None,
        where: str | None = None,
        tokens: Tokens | None = None,
    ) -> Result:
        """Find groups of uses that fit no known sense, or rank a corpus's words by them.

        A sense is known by its labelled or tagged uses, or failing those by its gloss and examples.
        With a lemma there is a row per use in such a group, and without one a row per word.

        Args:
            lemma: the word to look at, in place of the ranking.
            labels: compare with the senses of this label set alone.
            inventory: compare with the senses of this dictionary alone, unless `train` is given.
            train: the corpus whose tagged uses show the senses. Needed when several have senses.
            train_where: only those of its uses that meet this SQL condition.
            min_uses: the smallest group.
            min_score: the least score of a group: the share of it that is expected to fit no sense.
            examples: how many typical uses to show for each group.

        The other arguments are those of `spread`.

        Example: db.unexplained("graft", inventory="mine")
        """
        from sensebase.analysis.lexicography.unexplained import unexplained
        from sensebase.store.sql.selection import Selection

        session = self._store.session()
        space = session.state.space(model, layer)
        report = unexplained(
            session,
            space,
            Selection(corpus, where, labels, tokens, lemma, pos),
            train=train,
            train_where=train_where,
            inventory=inventory,
            min_uses=min_uses,
            min_score=min_score,
            examples=examples,
            transform=transform,
        )
        return as_result(report, session)

    @command(Table("profile"))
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
        pos: str | None = None,
        transform: Transform | None = None,
        model: str | None = None,
        layer: Layer | None = None,
        corpus: str | None = None,
        where: str | None = None,
        tokens: Tokens | None = None,
    ) -> Entry:
        """Draft a word's entry: its senses with their cited examples, dates and shares.

        There is a row per sense, the commonest first. A word without senses is clustered first.

        Args:
            inventory: sort the uses by this dictionary's senses, with those that fit none apart.
            out: a .md, .html or .json file to write the entry to.
            by: what the timeline is by, as in change. By default the key year, date, decade or
                period, if the uses have one.
            bin: join numbers or dates into periods of so many, such as 10 for decades.
            examples: how many to give for each sense.
            k: describe so many clusters, as induce finds them, in place of the senses.

        The other arguments are those of `spread`.

        Example: db.profile("graft", labels="mine", out="entry.html")
        """
        from sensebase.analysis.lexicography.profile import profile
        from sensebase.output.entry import Entry, check_entry_path, write_entry
        from sensebase.store.sql.selection import Selection

        path = None if out is None else check_entry_path(out)
        session = self._store.session()
        space = session.state.space(model, layer)
        selection = Selection(corpus, where, labels, tokens, lemma, pos)
        drafted = profile(session, space, selection, by, bin, examples, transform, k, inventory)
        entry = Entry.of(drafted, **vars(as_result(drafted, session)))
        if path is not None:
            write_entry(entry, path)
        return entry
