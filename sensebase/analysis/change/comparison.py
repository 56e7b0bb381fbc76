"""One word, compared across its groups."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from sensebase.analysis.change.grouping import Grouped
from sensebase.analysis.change.measures import distances, membership, permutation_test
from sensebase.analysis.induction.methods import cluster
from sensebase.analysis.induction.words import Word, codes, generator, surface_of, with_vectors
from sensebase.schema.arrays import Ids, Matrix
from sensebase.store.search import unit_rows
from sensebase.store.vectors import Vectors

SCORES = pa.schema(
    [
        *((name, pa.float64()) for name in ("apd", "prt", "jsd", "excess", "p_value")),
        ("shares_of", pa.string()),
        ("model", pa.string()),
        ("layer", pa.int32()),
    ]
)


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
    vectors: Vectors, grouped: Grouped, *, measure: str, permutations: int, min_uses: int, seed: int
) -> Iterator[Comparison]:
    uses = grouped.uses
    all_senses, surface = codes(uses["sense"]), surface_of(uses)
    for word, matrix in with_vectors(vectors, uses["token_id"].to_numpy(), grouped.words):
        groups = np.unique(grouped.groups[word.rows], return_inverse=True)[1]
        units, senses = unit_rows(matrix), all_senses[word.rows]
        has_senses = np.bincount(groups, weights=senses >= 0).min() >= min_uses
        if not has_senses:
            # The clusters never see the groups, so shuffling the groups remains a fair test.
            random = generator(seed, word.lemma)
            senses = cluster("auto", units, surface.take(word.rows), 0, random)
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
