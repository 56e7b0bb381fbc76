"""Clustering every frequent sense-tagged word, and scoring the clusters (Tripodi 2021)."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sensebase.analysis.induction.methods import SAMPLE, cluster, is_sampled
from sensebase.analysis.induction.words import (
    COLUMNS,
    Word,
    generator,
    group_words,
    surface_of,
    with_vectors,
)
from sensebase.analysis.transforms import fit_transform
from sensebase.analysis.uses import Scope, background_ids, pooling_notes, select_uses
from sensebase.errors import InputError, QueryError
from sensebase.messages import option
from sensebase.schema.arrays import Ids, codes, unit_rows
from sensebase.schema.result import Result
from sensebase.store.log.entries import Space
from sensebase.store.sql.session import Session


class Agreement(NamedTuple):
    """
    Attributes:
        accuracy: percent of uses that are right under the best one-to-one matching.
        purity: percent of uses that have the commonest sense of their cluster.
        ari: the adjusted Rand index, 0 by chance and 1 at best.
        v_measure: the harmonic mean of homogeneity and completeness, from 0 to 1.
        clusters, senses: how many there are of each.
    """

    accuracy: float
    purity: float
    ari: float
    v_measure: float
    clusters: float
    senses: float


def agreement(senses: Ids, clusters: Ids) -> Agreement:
    """Both arrays are (uses,). scikit-learn's scores are the same, but cost more than k-means."""
    from scipy.optimize import linear_sum_assignment

    rows, columns = (np.unique(codes, return_inverse=True)[1] for codes in (senses, clusters))
    counts = np.zeros((rows.max() + 1, columns.max() + 1), np.int64)
    np.add.at(counts, (rows, columns), 1)
    matched = counts[linear_sum_assignment(counts, maximize=True)].sum()
    return Agreement(
        accuracy=float(100 * matched / len(senses)),
        purity=float(100 * counts.max(axis=0).sum() / len(senses)),
        ari=_adjusted_rand(counts),
        v_measure=_v_measure(counts),
        clusters=counts.shape[1],
        senses=counts.shape[0],
    )


def _adjusted_rand(counts: Ids) -> float:
    both, same_sense, same_cluster, pairs = (
        int(np.sum(sizes * (sizes - 1) // 2))
        for sizes in (counts, counts.sum(axis=1), counts.sum(axis=0), counts.sum())
    )
    if both == same_sense == same_cluster:
        return 1.0
    expected = same_sense * same_cluster / pairs
    return (both - expected) / ((same_sense + same_cluster) / 2 - expected)


def _v_measure(counts: Ids) -> float:
    apart = _entropy(counts.sum(axis=0)) + _entropy(counts.sum(axis=1))
    return max(0.0, 2 * (apart - _entropy(counts)) / apart) if apart else 1.0


def _entropy(counts: NDArray[np.int64]) -> float:
    shares = counts[counts > 0] / counts.sum()
    return float(-shares @ np.log(shares))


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
        raise InputError(
            f"{option('max_uses', max_uses)} is below {option('min_uses', min_uses)}. Lower that "
            "too."
        )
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
        raise QueryError(
            f"No word has {wanted}. Lower {option('min_uses')}, or select more tokens."
        )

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
