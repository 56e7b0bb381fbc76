"""The groups that uses fall into, and each word compared across them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from sensebase.analysis.change.groups import group_sql, in_order
from sensebase.analysis.change.measures import distances, membership, permutation_test
from sensebase.analysis.induction.methods import cluster
from sensebase.analysis.induction.words import (
    USE_COLUMNS,
    Word,
    generator,
    group_words,
    surface_of,
    with_vectors,
)
from sensebase.analysis.transforms import Transform
from sensebase.analysis.uses import pooling_notes, select_uses
from sensebase.errors import QueryError
from sensebase.messages import abridged, option
from sensebase.schema.arrays import Ids, Matrix, codes, unit_rows
from sensebase.schema.report import columns
from sensebase.store.files.vectors import Vectors
from sensebase.store.log.entries import Space
from sensebase.store.sql.selection import Selection
from sensebase.store.sql.session import Session


@dataclass(frozen=True, eq=False)
class Grouped:
    """`groups` gives each row of `uses` its place in `names`. A word has only its compared rows."""

    uses: pa.Table
    names: list[str]
    groups: Ids
    words: list[Word]
    notes: list[str]


def group_uses(
    session: Session,
    selection: Selection,
    spaces: list[Space],
    by: str,
    bin: int | None,
    min_uses: int,
) -> Grouped:
    wanted = f"{USE_COLUMNS}, {group_sql(session, by, bin)} AS group_name"
    selected, notes = select_uses(session, selection, spaces, wanted)
    uses = selected.filter(selected["group_name"].is_valid())
    if len(uses) < len(selected):
        lack = by if bin is None else f"number or year as {by}"
        notes.append(f"Uses left out for having no {lack}: {len(selected) - len(uses):,}.")
    names = in_order(uses["group_name"].unique().to_pylist())
    if len(names) < 2:
        held = f"only {names[0]!r}" if names else "no value" if bin is None else "no number or year"
        raise QueryError(
            f"The selected uses have {held} for {by}, so there is nothing to compare. Select more "
            f"of them: check {option('corpus')} and {option('where')}, or give "
            f"{option('tokens', 'all')}."
        )
    places = {name: place for place, name in enumerate(names)}
    groups = np.array([places[name] for name in uses["group_name"].to_pylist()])

    words, thinned = [], 0
    for word in group_words(session, uses):
        if selection.lemma is None and not any(map(str.isalnum, word.lemma)):
            continue
        sizes = np.bincount(groups[word.rows])
        if np.count_nonzero(sizes >= min_uses) >= 2:
            kept = word.rows[sizes[groups[word.rows]] >= min_uses]
            words.append(replace(word, rows=kept))
            thinned += len(kept) < len(word.rows)
    listed = abridged(names, 8)
    if not words:
        subject = "No word has" if selection.lemma is None else f"{selection.lemma!r} does not have"
        problem = f"{subject} {min_uses} uses in each of two groups of {by} ({listed})."
        raise QueryError(
            " ".join([problem, f"Lower {option('min_uses')}, or select more tokens.", *notes])
        )
    notes.insert(0, f"Groups of {by}: {listed}.")
    if by != "corpus":
        notes += pooling_notes(uses)
    if thinned:
        notes.append(f"A word is compared only among the groups where it has {min_uses} uses.")
    return Grouped(uses, names, groups, words, notes)


SCORES = columns("apd prt jsd excess p_value: double, shares_of model: string, layer: int32")


@dataclass(frozen=True, eq=False)
class Comparison:
    """`units` and `senses` follow `word.rows`. `scores` has the columns of `SCORES`.

    `senses` numbers the senses, -1 being none, or else the clusters: `shares_of` says which.
    """

    word: Word
    units: Matrix
    senses: Ids
    scores: dict[str, Any]


def compare_words(
    vectors: Vectors,
    transform: Transform,
    grouped: Grouped,
    *,
    measure: str,
    permutations: int,
    min_uses: int,
    seed: int,
) -> Iterator[Comparison]:
    uses = grouped.uses
    all_senses, surface = codes(uses["sense"]), surface_of(uses)
    for word, raw in with_vectors(vectors, uses["token_id"].to_numpy(), grouped.words):
        matrix = transform(raw)
        groups = np.unique(grouped.groups[word.rows], return_inverse=True)[1]
        units, senses = unit_rows(matrix), all_senses[word.rows]
        has_senses = np.bincount(groups, weights=senses >= 0).min() >= min_uses
        if not has_senses:
            # The clusters never see the groups, so shuffling the groups remains a fair test.
            random = generator(seed, word.lemma)
            senses = cluster("auto", units, surface.take(word.rows), 0, random, transform)
        measures, members = distances(matrix, senses), membership(groups[None])
        movable = np.flatnonzero(senses >= 0) if measure == "jsd" else np.arange(len(groups))
        test = permutation_test(
            measures[measure], groups, movable, permutations, generator(seed, word.lemma)
        )
        scores = {
            **{name: round(float(of(members)[0]), 12) for name, of in measures.items()},
            **test._asdict(),
            "shares_of": "senses" if has_senses else "clusters",
            "model": vectors.space.model,
            "layer": vectors.space.layer,
        }
        yield Comparison(word, units, senses, scores)
