"""The only writes that the explorer makes: labels, in the one set that it was started with."""

import re
from collections import Counter
from itertools import count

from sensebase.analysis.lexicography.labelled import CLUSTER_NUMBER
from sensebase.database import Database
from sensebase.errors import InputError, QueryError
from sensebase.explorer import questions as q
from sensebase.explorer.contents import Data
from sensebase.messages import counted
from sensebase.output.result import Result
from sensebase.schema.quoting import checked_name, literal
from sensebase.schema.spelling import spelling_key
from sensebase.store.labels import Label, Labels, LabelStep, save_labels, undo_step, undoable_steps
from sensebase.store.log.state import State
from sensebase.store.sql.selection import Selection
from sensebase.store.sql.session import Session

# A part of a split with fewer uses than this, or less of the sense, is only stray uses.
_SMALLEST_PART, _SMALLEST_SHARE = 3, 0.05


class Labeller:
    """Each step is one commit, which is on disk before it is answered.

    A step that reads the set before it writes is refused if anything else wrote in between.
    Its summary in the store's history starts with its word, which is how Undo finds it.
    """

    def __init__(self, label_set: str) -> None:
        self.label_set = checked_name("label set", label_set)

    def label(self, db: Database, asked: q.Label) -> Data:
        """Without a name, the tokens lose their labels. One that `confirms` is written again."""
        name = None if asked.name is None else _sense_name(asked.name)
        labels = dict.fromkeys(asked.tokens, Label(name))
        verb, uses = "confirmed" if asked.confirms else "labelled", counted(len(labels), "use")
        done = f"{verb} {uses} as {name}" if name else f"took the label off {uses}"
        return self._save(db, asked.lemma, done, labels, repeat=asked.confirms)

    def rename(self, db: Database, asked: q.Rename) -> Data:
        """The whole sense, in every corpus and POS. To another sense's name, this merges them."""
        session, name = db._store.session(), _sense_name(asked.name)
        members, names = self._members(session, asked)
        verb = f"merged {asked.sense} into" if name in names else f"renamed {asked.sense} to"
        done = f"{verb} {name}, in all {counted(len(members), 'use')}"
        renamed = {token: Label(name, label.score) for token, label in members.items()}
        # To name a cluster is to label it. Otherwise the next Spread would dissolve it.
        if name not in names and all(label.is_guess for label in members.values()):
            renamed = dict.fromkeys(members, Label(name))
            done += ", which are now your own labels"
        return self._save(db, asked.lemma, done, renamed, session.state)

    def split(self, db: Database, asked: q.Split) -> Data:
        """The whole sense, where its uses clearly part, or else in two."""
        session, sense = db._store.session(), asked.sense
        members, names = self._members(session, asked)
        unused = (f"{sense} {n}" for n in count(2) if f"{sense} {n}" not in names)
        # The largest part keeps the name, and the stray uses stay with it.
        parts = dict(zip(unused, self._parts(db, asked, len(members))[1:], strict=False))
        moved = {t: Label(name, members[t].score) for name in parts for t in parts[name]}
        done = f"split {sense} in {len(parts) + 1}"
        answer = self._save(db, asked.lemma, done, moved, session.state)
        labels = (members | moved).values()
        only_guessed = {sense, *parts} - {label.name for label in labels if label.is_persons}
        if only_guessed and not re.search(CLUSTER_NUMBER, sense):
            listed = " and ".join(sorted(only_guessed))
            answer["said"] += f" Spread will keep {listed} only if you label a use so."
        return answer

    def spread(self, db: Database, asked: q.Scope) -> Data:
        seen = db._store.log.read()
        uses = guesses_of(db, asked, self.label_set)
        guesses = {u["token_id"]: Label(u["label"], u["score"]) for u in uses if not u["given"]}
        done = f"guessed the labels of {counted(len(guesses), 'use')}"
        done += "".join(f" in {part}" for part in (asked.corpus, asked.pos) if part)
        return self._save(db, asked.lemma, done, guesses, seen)

    def undo(self, db: Database, asked: q.Undo) -> Data:
        """A label that something else has changed since is left as it now is."""
        if (step := self._last_step(db, asked.lemma)) is None:
            raise QueryError("There is nothing to undo.")
        said = f"Undone: {step.summary.removeprefix(_heading(asked.lemma))}."
        if changed := undo_step(db._store.log, self.label_set, step):
            said += f" {counted(changed, 'use')} had changed since, and stay."
        return {"said": said, "version": db._store.log.read().version}

    def to_undo(self, db: Database, lemma: str) -> str | None:
        step = self._last_step(db, lemma)
        return step.summary.removeprefix(_heading(lemma)) if step else None

    def _last_step(self, db: Database, lemma: str) -> LabelStep | None:
        """Of those that were made on a word's page and not undone."""
        steps = undoable_steps(db._store.log, self.label_set)
        return next((step for step in steps if step.summary.startswith(_heading(lemma))), None)

    def _members(self, session: Session, asked: q.Split) -> tuple[dict[int, Label], set[str]]:
        """The label of each use of a sense, and the names of all the word's senses."""
        uses = session.query(
            f"FROM labels SEMI JOIN ({Selection(lemma=asked.lemma).sql(session.state)})"
            f" USING (token_id) WHERE label_set = {literal(self.label_set)}"
        ).to_pylist()
        labels = {use["token_id"]: Label(use["label"], use["score"]) for use in uses}
        members = {token: label for token, label in labels.items() if label.name == asked.sense}
        if not members:
            raise QueryError(f"No use has the label {asked.sense!r} any more.")
        return members, {use["label"] for use in uses}

    def _parts(self, db: Database, asked: q.Split, size: int) -> list[list[int]]:
        """The tokens of two or more clusters, the largest first, less those of stray uses."""
        least = max(min(_SMALLEST_PART, size // 2), _SMALLEST_SHARE * size)
        # k-means spends its first clusters on outliers, so it may need several to find two parts.
        for k in (None, *range(2, min(size, 6) + 1)):
            clustered = db.induce(
                asked.lemma,
                k=k,
                transform="auto",
                model=asked.model,
                layer=asked.layer,
                labels=self.label_set,
                where=f"sense = {literal(asked.sense)}",
            )
            large = [cluster for cluster, n in Counter(clustered["cluster"]).items() if n >= least]
            if len(large) > 1:
                return [[u["token_id"] for u in clustered if u["cluster"] == c] for c in large]
        raise QueryError(f"The uses of {asked.sense} are too few or too alike to be split.")

    def _save(
        self,
        db: Database,
        lemma: str,
        done: str,
        labels: Labels,
        seen: State | None = None,
        repeat: bool = False,
    ) -> Data:
        log, summary = db._store.log, _heading(lemma) + done
        saved = save_labels(log, self.label_set, labels, seen=seen, summary=summary, repeat=repeat)
        said = f"Saved: {done}." if saved.commit else "Nothing was different, so nothing was saved."
        return {"said": said, "version": log.read().version}


def guesses_of(db: Database, asked: q.Scope, labels: str) -> Result:
    """What Spread would say now."""
    return db.spread(
        asked.lemma,
        labels=labels,
        revise=True,
        pos=asked.pos,
        tokens=asked.tokens,
        corpus=asked.corpus,
        model=asked.model,
        layer=asked.layer,
    )


def _heading(lemma: str) -> str:
    return f"on the page of {spelling_key(' '.join(lemma.split()))}: "


def _sense_name(typed: str) -> str:
    if not typed.strip():
        raise InputError("Type a name for the sense.")
    return checked_name("sense", typed.strip())
