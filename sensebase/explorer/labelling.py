"""The only writes that the explorer makes: labels, in the one set that it was started with."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Callable, Mapping
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from sensebase.analysis.lexicography.labelled import labelled_uses, stored_labels
from sensebase.analysis.lexicography.spread import labels_to_save
from sensebase.database import Database
from sensebase.errors import InputError, QueryError
from sensebase.explorer.contents import Data
from sensebase.schema.quoting import checked_name, literal
from sensebase.store.sql.session import Session
from sensebase.store.writes import save_labels

# Each token's label and score.
Labels = Mapping[int, tuple[str | None, float | None]]


class _Step(NamedTuple):
    done: str
    before: Labels
    after: Labels


class Labeller:
    """Each step is one commit, which is on disk before it is answered.

    A step reads the set and then writes it, and is refused if another program wrote in between.
    `scope` is the lemma, and the options that select its uses.
    """

    def __init__(self, database: Callable[[], Database], label_set: str) -> None:
        self._database, self.label_set = database, checked_name("label set", label_set)
        self._lock = threading.Lock()
        self._steps: dict[str, list[_Step]] = defaultdict(list)

    def last_step(self, lemma: str) -> str | None:
        return next((step.done for step in self._steps.get(lemma, [])[-1:]), None)

    def label(self, lemma: str, tokens: tuple[int, ...], name: str | None) -> Data:
        """Without a name, the tokens lose their labels."""
        name = None if name is None else _sense_name(name)
        uses = _uses(len(set(tokens)))
        done = f"labelled {uses} as {name}" if name else f"took the label off {uses}"
        with self._lock:
            return self._save(self._session(), lemma, done, dict.fromkeys(tokens, (name, None)))

    def rename(self, sense: str, name: str, **scope: Any) -> Data:
        """To the name of another sense, this merges them. Guesses stay guesses."""
        name = _sense_name(name)
        with self._lock:
            session = self._session()
            members, names = self._members(session, sense, scope)
            done = f"merged {sense} into {name}" if name in names else f"renamed {sense} to {name}"
            renamed = {token: (name, score) for token, score in members.items()}
            return self._save(session, scope["lemma"], done, renamed)

    def split(self, sense: str, **scope: Any) -> Data:
        """Where its uses clearly part, or else in two. The largest part keeps the name."""
        with self._lock:
            session = self._session()
            members, names = self._members(session, sense, scope)
            own: dict[str, Any] = {**scope, "labels": self.label_set}
            own["where"] = f"sense = {literal(sense)}"
            found = self._database().induce(**own)
            if len(members) > 1 and max(found["cluster"]) == 1:
                found = self._database().induce(**own, k=2, transform="auto")
            if max(found["cluster"]) == 1:
                raise QueryError(f"The uses of {sense} are too few or too alike to be split.")
            free = (f"{sense} {n}" for n in count(2) if f"{sense} {n}" not in names)
            parts = [sense, *(next(free) for _ in range(max(found["cluster"]) - 1))]
            moved = {
                use["token_id"]: (parts[use["cluster"] - 1], members.get(use["token_id"]))
                for use in found
            }
            return self._save(session, scope["lemma"], f"split {sense} in {len(parts)}", moved)

    def spread(self, **scope: Any) -> Data:
        with self._lock:
            session, name = self._session(), self.label_set
            found = self._database().spread(**scope, labels=name, revise=True)
            changes, _ = labels_to_save(session, found.table, name, name)
            guesses = {row["token_id"]: (row["label"], row["score"]) for row in changes.to_pylist()}
            done = f"guessed the labels of {_uses(found['given'].count(False))}"
            return self._save(session, scope["lemma"], done, guesses)

    def undo(self, lemma: str) -> Data:
        """A label that something else has changed since is left as it now is."""
        with self._lock:
            if not self._steps.get(lemma):
                raise QueryError("There is nothing to undo.")
            session, step = self._session(), self._steps[lemma][-1]
            now = self._stored(session, step.after)
            restored = {t: old for t, old in step.before.items() if now[t] == step.after[t]}
            self._commit(session, restored)
            self._steps[lemma].pop()
            left = len(step.before) - len(restored)
            return self._answer(
                f"Undone: {step.done}."
                + f" {_uses(left)} had changed since, and stay." * (left > 0)
            )

    def _session(self) -> Session:
        return self._database()._store.session()

    def _members(
        self, session: Session, sense: str, scope: Data
    ) -> tuple[dict[int, float | None], set[str]]:
        """The score of each use of a sense, and the names of all the word's senses."""
        arguments = self._database()._arguments(scope | {"labels": self.label_set})
        uses = labelled_uses(session, arguments.selection, arguments.space)[0].to_pylist()
        members = {use["token_id"]: use["score"] for use in uses if use["sense"] == sense}
        if not members:
            raise QueryError(f"No use has the label {sense!r} any more.")
        return members, {use["sense"] for use in uses}

    def _stored(self, session: Session, labels: Labels) -> Labels:
        rows = stored_labels(session, self.label_set, np.array(list(labels), np.int64)).to_pylist()
        return {t: (row["label"], row["score"]) for t, row in zip(labels, rows, strict=True)}

    def _save(self, session: Session, lemma: str, done: str, labels: Labels) -> Data:
        stored = self._stored(session, labels)
        after = {token: new for token, new in labels.items() if new != stored[token]}
        if not after:
            return self._answer("Nothing was different, so nothing was saved.")
        self._commit(session, after)
        self._steps[lemma].append(_Step(done, {token: stored[token] for token in after}, after))
        return self._answer(f"Saved: {done}.")

    def _commit(self, session: Session, labels: Labels) -> None:
        names, scores = [new[0] for new in labels.values()], [new[1] for new in labels.values()]
        log = self._database()._store.log
        save_labels(log, self.label_set, list(labels), names, scores, seen=session.state)

    def _answer(self, said: str) -> Data:
        return {"said": said, "version": self._database()._store.log.read().version}


def _sense_name(typed: str) -> str:
    if not typed.strip():
        raise InputError("Type a name for the sense.")
    return checked_name("sense", typed.strip())


def _uses(number: int) -> str:
    return f"{number:,} use{'s' * (number != 1)}"
