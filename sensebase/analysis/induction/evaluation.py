"""Clustering every frequent sense-tagged word, and scoring the clusters (Tripodi 2021)."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from sensebase.analysis.induction.agreement import Agreement, agreement
from sensebase.analysis.induction.methods import SAMPLE, cluster, is_sampled
from sensebase.analysis.induction.words import (
    COLUMNS,
    Word,
    codes,
    generator,
    group_words,
    surface_of,
    with_vectors,
)
from sensebase.analysis.rows import Scope, background_ids, pooling_notes, select_uses
from sensebase.analysis.transforms import fit_transform
from sensebase.schema.errors import InputError, QueryError
from sensebase.schema.result import Result
from sensebase.store.entries import Space
from sensebase.store.search import unit_rows
from sensebase.store.session import Session

BASELINE = "one-cluster"
MIN_USES = 20

_POS_ORDER = ("NOUN", "VERB", "ADJ", "ADV")
_SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in ("method", "pos")),
        *((name, pa.int64()) for name in ("groups", "points")),
        *((name, pa.float64()) for name in Agreement._fields),
        ("model", pa.string()),
        ("layer", pa.int32()),
    ]
)


def evaluate(
    session: Session,
    spaces: Sequence[Space],
    scope: Scope,
    methods: Sequence[str],
    *,
    k: int | None,
    transform: str | None,
    min_uses: int,
    max_uses: int | None,
    seed: int,
) -> Result:
    """All the methods and the baseline are scored on the same words, so rows can be compared."""
    if max_uses is not None and max_uses < min_uses:
        raise InputError(f"--max-uses {max_uses} is below --min-uses {min_uses}. Lower that too.")
    selected, _ = select_uses(session, scope, spaces, COLUMNS)
    uses = selected.filter(selected["sense"].is_valid())
    if not len(uses):
        raise QueryError(
            "No selected token has a sense to score clusters against. To see a word's clusters, "
            "give its lemma: sensebase induce bank. To score against a label set, give --labels."
        )
    ids, senses, surface = uses["token_id"].to_numpy(), codes(uses["sense"]), surface_of(uses)
    # Told that a word has one sense, k-means could not be wrong.
    ambiguous_only = "kmeans" in methods and k is None
    words = [
        word
        for word in group_words(uses)
        if min_uses <= len(word.rows) <= (max_uses or len(uses))
        and (not ambiguous_only or np.ptp(senses[word.rows]))
    ]
    wanted = f"at least {min_uses:,}" if max_uses is None else f"{min_uses:,} to {max_uses:,}"
    wanted += " uses with a sense" + (" and more than one sense" if ambiguous_only else "")
    if not words:
        raise QueryError(f"No word has {wanted}. Lower --min-uses, or select more tokens.")

    background = ids if transform is None else background_ids(session, scope, spaces)
    rows: list[dict[str, Any]] = []
    for space in spaces:
        vectors = session.vectors(space)
        transformed = fit_transform(transform, vectors, background)
        scores: dict[str, list[Agreement]] = defaultdict(list)
        for word, matrix in with_vectors(vectors, ids, words):
            units, gold = unit_rows(transformed(matrix)), senses[word.rows]
            count = k or len(np.unique(gold))
            for method in methods:
                random = generator(seed, word.lemma)
                found = cluster(method, units, surface.take(word.rows), count, random)
                scores[method].append(agreement(gold, found))
            scores[BASELINE].append(agreement(gold, np.zeros_like(gold)))
        for method, by_word in scores.items():
            shared = {"method": method, "model": space.model, "layer": space.layer}
            rows += [shared | row for row in _means(words, by_word)]

    notes = [
        f"Means over the words with {wanted}: {len(words):,} words, "
        f"{sum(len(word.rows) for word in words):,} uses.",
        *pooling_notes(uses),
        *_sampling_note(words, methods),
    ]
    if scope.selection.labels:
        notes.append(f"Scored against the label set {scope.selection.labels}.")
    if transform:
        notes.append(f"Transform {transform}, fitted on the {len(background):,} selected tokens.")
    table = pa.Table.from_pylist(rows, _SCHEMA)
    return Result(table, tuple(notes), session.queries, ("points", "senses"))


def _means(words: Sequence[Word], scores: Sequence[Agreement]) -> Iterator[dict[str, Any]]:
    """A row for each POS and one for all. Each word counts once, however many uses it has."""
    tags = {word.pos for word in words if word.pos}
    for pos in [*(tag for tag in _POS_ORDER if tag in tags), *sorted(tags - {*_POS_ORDER}), "ALL"]:
        chosen = [place for place, word in enumerate(words) if pos in (word.pos, "ALL")]
        means = np.mean([scores[place] for place in chosen], axis=0)
        yield {
            "pos": pos,
            "groups": len(chosen),
            "points": sum(len(words[place].rows) for place in chosen),
            **dict(zip(Agreement._fields, means.tolist(), strict=True)),
        }


def _sampling_note(words: Sequence[Word], methods: Sequence[str]) -> Iterator[str]:
    sampling = [method for method in methods if is_sampled(method, SAMPLE + 1)]
    large = sum(len(word.rows) > SAMPLE for word in words)
    if sampling and large:
        yield (
            f"Words with over {SAMPLE:,} uses ({large}): {' and '.join(sampling)} clustered a "
            f"random {SAMPLE:,}, and the other uses joined the nearest cluster."
        )
