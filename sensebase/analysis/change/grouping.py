"""The groups that `--by` names, and the words that have enough uses in two or more of them."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from sensebase.analysis.induction.words import COLUMNS, Word, group_words
from sensebase.analysis.rows import Scope, pooling_notes, select_uses
from sensebase.schema.arrays import Ids
from sensebase.schema.display import abridged
from sensebase.schema.errors import QueryError
from sensebase.schema.quoting import literal
from sensebase.store.entries import Space
from sensebase.store.session import Session

_SENTENCE_COLUMNS = ("corpus", "source", "dataset", "document", "language")


@dataclass(frozen=True, eq=False)
class Grouped:
    """`groups` gives each row of `uses` its place in `names`. A word has only its compared rows."""

    uses: pa.Table
    names: list[str]
    groups: Ids
    words: list[Word]
    notes: list[str]


def group_uses(
    session: Session, scope: Scope, spaces: list[Space], by: str, min_uses: int
) -> Grouped:
    columns = f"{COLUMNS}, nullif({_expression(session, by)}, '') AS group_name"
    selected, notes = select_uses(session, scope, spaces, columns)
    uses = selected.filter(selected["group_name"].is_valid())
    if len(uses) < len(selected):
        notes.append(f"Uses left out for having no {by}: {len(selected) - len(uses):,}.")
    names = sorted(uses["group_name"].unique().to_pylist(), key=_natural)
    if len(names) < 2:
        held = f"only {names[0]!r}" if names else "no value"
        raise QueryError(
            f"The selected uses have {held} for {by}, so there is nothing to compare. Select "
            "more of them: check --corpus and --where, or give --tokens all."
        )
    places = {name: place for place, name in enumerate(names)}
    groups = np.array([places[name] for name in uses["group_name"].to_pylist()])

    words, thinned = [], 0
    for word in group_words(uses):
        if scope.lemma is None and not any(map(str.isalnum, word.lemma)):
            continue
        sizes = np.bincount(groups[word.rows])
        if np.count_nonzero(sizes >= min_uses) >= 2:
            kept = word.rows[sizes[groups[word.rows]] >= min_uses]
            words.append(replace(word, rows=kept))
            thinned += len(kept) < len(word.rows)
    listed = abridged(names, 8)
    if not words:
        subject = "No word has" if scope.lemma is None else f"{scope.lemma!r} does not have"
        problem = f"{subject} {min_uses} uses in each of two groups of {by} ({listed})."
        raise QueryError(" ".join([problem, "Lower --min-uses, or select more tokens.", *notes]))
    notes.insert(0, f"Groups of {by}: {listed}.")
    if by != "corpus":
        notes += pooling_notes(uses)
    if thinned:
        notes.append(f"A word is compared only among the groups where it has {min_uses} uses.")
    return Grouped(uses, names, groups, words, notes)


def _expression(session: Session, by: str) -> str:
    """The user's own key wins over a column of that name, except for `corpus`."""
    if by == "corpus":
        return by
    listing = "SELECT DISTINCT unnest(map_keys(meta)) FROM sentences ORDER BY 1"
    keys = session.query(listing)[0].to_pylist()
    if by in keys:
        return f"meta[{literal(by)}]"
    if by in _SENTENCE_COLUMNS:
        return by
    choices = ", ".join(dict.fromkeys([*keys, *_SENTENCE_COLUMNS]))
    raise QueryError(f"No sentence has the key {by!r}. For --by, choose from: {choices}.")


def _natural(name: str) -> tuple[list[str | int], str]:
    """900 before 1900."""
    parts = re.split("([0-9]{1,18})", name)
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], name
