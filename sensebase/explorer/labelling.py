"""The only writes that the explorer makes: labels, in the one set that it was started with."""

import re
from collections import Counter
from itertools import count
from typing import Annotated, Unpack

from pydantic import Field

from sensebase.analysis.lexicography.labelled import CLUSTER_NUMBER
from sensebase.database import Database
from sensebase.errors import InputError, QueryError
from sensebase.explorer.contents import Data
from sensebase.explorer.questions import Name, Scope, Text, TokenId
from sensebase.messages import counted
from sensebase.schema.quoting import checked_name, literal
from sensebase.schema.spelling import spelling_key
from sensebase.store.labels import Label, Labels, LabelStep, save_labels, undo_step, undoable_steps
from sensebase.store.log.state import State
from sensebase.store.sql.selection import Selection
from sensebase.store.sql.session import Session

# A part of a split with fewer uses than this, or less of the sense, is only stray uses.
_SMALLEST_PART, _SMALLEST_SHARE = 3, 0.05

Tokens = Annotated[tuple[TokenId, ...], Field(min_length=1)]


class Labeller:
    """Each step is one commit, which is on disk before it is answered.

    A step that reads the set before it writes is refused if anything else wrote in between.
    Its summary in the store's history starts with its word, which is how Undo finds it.
    """

    def __init__(self, db: Database, label_set: str) -> None:
        self._db, self.label_set = db, checked_name("label set", label_set)

    def label(self, lemma: Name, tokens: Tokens, name: Name | None, confirms: bool = False) -> Data:
        """Without a name, the tokens lose their labels. One that `confirms` is written again."""
        name = None if name is None else _sense_name(name)
        labels = dict.fromkeys(tokens, Label(name))
        verb, uses = "confirmed" if confirms else "labelled", counted(len(labels), "use")
        done = f"{verb} {uses} as {name}" if name else f"took the label off {uses}"
        return self._save(lemma, done, labels, repeat=confirms)

    def rename(self, lemma: Name, sense: Text, name: Text, **_: Unpack[Scope]) -> Data:
        """The whole sense, in every corpus and POS. To another sense's name, this merges them."""
        session, name = self._db._store.session(), _sense_name(name)
        members, names = self._members(session, lemma, sense)
        verb = f"merged {sense} into" if name in names else f"renamed {sense} to"
        done = f"{verb} {name}, in all {counted(len(members), 'use')}"
        renamed = {token: Label(name, label.score) for token, label in members.items()}
        # To name a cluster is to label it. Otherwise the next Spread would dissolve it.
        if name not in names and all(label.is_guess for label in members.values()):
            renamed = dict.fromkeys(members, Label(name))
            done += ", which are now your own labels"
        return self._save(lemma, done, renamed, session.state)

    def split(self, lemma: Name, sense: Text, **scope: Unpack[Scope]) -> Data:
        """The whole sense, where its uses clearly part, or else in two."""
        session = self._db._store.session()
        members, names = self._members(session, lemma, sense)
        unused = (f"{sense} {n}" for n in count(2) if f"{sense} {n}" not in names)
        # The largest part keeps the name, and the stray uses stay with it.
        _, *smaller = self._parts(lemma, sense, scope, len(members))
        parts = dict(zip(unused, smaller, strict=False))
        moved = {t: Label(name, members[t].score) for name in parts for t in parts[name]}
        done = f"split {sense} in {len(parts) + 1}"
        answer = self._save(lemma, done, moved, session.state)
        labels = (members | moved).values()
        only_guessed = {sense, *parts} - {label.name for label in labels if label.is_persons}
        if only_guessed and not re.search(CLUSTER_NUMBER, sense):
            listed = " and ".join(sorted(only_guessed))
            answer["said"] += f" Spread will keep {listed} only if you label a use so."
        return answer

    def spread(self, lemma: Name, **scope: Unpack[Scope]) -> Data:
        seen = self._db._store.log.read()
        uses = self._db.spread(lemma, labels=self.label_set, revise=True, **scope)
        guesses = {u["token_id"]: Label(u["label"], u["score"]) for u in uses if not u["given"]}
        done = f"guessed the labels of {counted(len(guesses), 'use')}"
        done += "".join(f" in {part}" for part in (scope["corpus"], scope["pos"]) if part)
        return self._save(lemma, done, guesses, seen)

    def undo(self, lemma: Name) -> Data:
        """A label that something else has changed since is left as it now is."""
        if (step := self._last_step(lemma)) is None:
            raise QueryError("There is nothing to undo.")
        said = f"Undone: {step.summary.removeprefix(_heading(lemma))}."
        if changed := undo_step(self._db._store.log, self.label_set, step):
            said += f" {counted(changed, 'use')} had changed since, and stay."
        return {"said": said, "version": self._db._store.log.read().version}

    def to_undo(self, lemma: str) -> str | None:
        step = self._last_step(lemma)
        return step.summary.removeprefix(_heading(lemma)) if step else None

    def _last_step(self, lemma: str) -> LabelStep | None:
        """Of those that were made on a word's page and not undone."""
        steps = undoable_steps(self._db._store.log, self.label_set)
        return next((step for step in steps if step.summary.startswith(_heading(lemma))), None)

    def _members(
        self, session: Session, lemma: str, sense: str
    ) -> tuple[dict[int, Label], set[str]]:
        """The label of each use of a sense, and the names of all the word's senses."""
        uses = session.query(
            f"FROM labels SEMI JOIN ({Selection(lemma=lemma).sql(session.state)})"
            f" USING (token_id) WHERE label_set = {literal(self.label_set)}"
        ).to_pylist()
        labels = {use["token_id"]: Label(use["label"], use["score"]) for use in uses}
        members = {token: label for token, label in labels.items() if label.name == sense}
        if not members:
            raise QueryError(f"No use has the label {sense!r} any more.")
        return members, {use["label"] for use in uses}

    def _parts(self, lemma: str, sense: str, scope: Scope, size: int) -> list[list[int]]:
        """The tokens of two or more clusters, the largest first, less those of stray uses."""
        least = max(min(_SMALLEST_PART, size // 2), _SMALLEST_SHARE * size)
        # k-means spends its first clusters on outliers, so it may need several to find two parts.
        for k in (None, *range(2, min(size, 6) + 1)):
            clustered = self._db.induce(
                lemma,
                k=k,
                transform="auto",
                model=scope["model"],
                layer=scope["layer"],
                labels=self.label_set,
                where=f"sense = {literal(sense)}",
            )
            large = [cluster for cluster, n in Counter(clustered["cluster"]).items() if n >= least]
            if len(large) > 1:
                return [[u["token_id"] for u in clustered if u["cluster"] == c] for c in large]
        raise QueryError(f"The uses of {sense} are too few or too alike to be split.")

    def _save(
        self, lemma: str, done: str, labels: Labels, seen: State | None = None, repeat: bool = False
    ) -> Data:
        log, summary = self._db._store.log, _heading(lemma) + done
        saved = save_labels(log, self.label_set, labels, seen=seen, summary=summary, repeat=repeat)
        said = f"Saved: {done}." if saved.commit else "Nothing was different, so nothing was saved."
        return {"said": said, "version": log.read().version}


def _heading(lemma: str) -> str:
    return f"on the page of {spelling_key(' '.join(lemma.split()))}: "


def _sense_name(typed: str) -> str:
    if not typed.strip():
        raise InputError("Type a name for the sense.")
    return checked_name("sense", typed.strip())
