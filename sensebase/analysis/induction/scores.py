"""Clustering every frequent sense-tagged word, and scoring the clusters (Tripodi 2021)."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sensebase.analysis.induction.methods import (
    SAMPLE,
    chosen_methods,
    cluster,
    is_sampled,
    usual_transform,
)
from sensebase.analysis.induction.words import (
    USE_COLUMNS,
    Word,
    generator,
    group_words,
    surface_of,
    with_vectors,
)
from sensebase.analysis.transforms import chosen_transforms
from sensebase.analysis.uses import pooling_notes, select_uses
from sensebase.errors import InputError, QueryError, check_count
from sensebase.messages import call, option
from sensebase.schema.arrays import Ids, codes, unit_rows
from sensebase.schema.report import Report, columns
from sensebase.store.log.entries import Space
from sensebase.store.sql.selection import Selection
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


def paired_f(senses: Ids, clusters: Ids) -> float:
    """The F-score of the pairs that share a cluster, against those that share a sense."""
    both = senses * (clusters.max() + 1) + clusters
    shared, same_sense, same_cluster = (
        int(np.sum(sizes * (sizes - 1) // 2))
        for sizes in (np.unique(codes, return_counts=True)[1] for codes in (both, senses, clusters))
    )
    return 2 * shared / (same_sense + same_cluster) if same_sense + same_cluster else 1.0


def _v_measure(counts: Ids) -> float:
    apart = _entropy(counts.sum(axis=0)) + _entropy(counts.sum(axis=1))
    return max(0.0, 2 * (apart - _entropy(counts)) / apart) if apart else 1.0


def _entropy(counts: NDArray[np.int64]) -> float:
    shares = counts[counts > 0] / counts.sum()
    return float(-shares @ np.log(shares))


BASELINE = "one-cluster"
MIN_USES = 20

COLUMNS = columns(
    f"method pos: string, groups points: int64, {' '.join(Agreement._fields)}: double,"
    " model: string, layer: int32"
)

# A row for each POS and one for all. Each word counts once, however many uses it has.
_MEANS = f"""
SELECT method, if(grouping(tag), 'ALL', tag) AS pos, count(*) AS groups,
       sum(uses)::BIGINT AS points, avg(COLUMNS({list(Agreement._fields)})), model, layer
FROM scored GROUP BY run, model, layer, method, ROLLUP (tag) HAVING grouping(tag) OR tag <> ''
ORDER BY run, min(turn), grouping(tag), list_position(['NOUN', 'VERB', 'ADJ', 'ADV'], tag), tag
"""


def evaluate(
    session: Session,
    spaces: Sequence[Space],
    selection: Selection,
    method: str | Sequence[str] | None,
    k: int | None,
    transform: str | None,
    granularity: str | None,
    min_uses: int | None,
    max_uses: int | None,
    seed: int,
) -> Report:
    """All the methods and the baseline are scored on the same words, so rows can be compared."""
    methods = chosen_methods(method, k, transform, granularity, seed)
    min_uses = MIN_USES if min_uses is None else min_uses
    check_count("min_uses", min_uses)
    check_count("max_uses", 1 if max_uses is None else max_uses)
    if max_uses is not None and max_uses < min_uses:
        raise InputError(
            f"{option('max_uses', max_uses)} is below {option('min_uses', min_uses)}. Lower that "
            "too."
        )
    selected, _ = select_uses(session, selection, spaces, USE_COLUMNS)
    uses = selected.filter(selected["sense"].is_valid())
    if not len(uses):
        raise QueryError(
            "No selected token has a sense to score clusters against. To score against a label "
            f"set, give {option('labels')}. To see a word's clusters, give its lemma: "
            + call("induce", lemma="bank")
        )
    ids, senses, surface = uses["token_id"].to_numpy(), codes(uses["sense"]), surface_of(uses)
    # Told that a word has one sense, k-means could not be wrong.
    ambiguous_only = "kmeans" in methods and k is None
    words = [
        word
        for word in group_words(session, uses)
        if min_uses <= len(word.rows) <= (max_uses or len(uses))
        and (not ambiguous_only or np.ptp(senses[word.rows]))
    ]
    wanted = f"at least {min_uses:,}" if max_uses is None else f"{min_uses:,} to {max_uses:,}"
    wanted += " uses with a sense" + (" and more than one sense" if ambiguous_only else "")
    if not words:
        raise QueryError(
            f"No word has {wanted}. Lower {option('min_uses')}, or select more tokens."
        )

    usual = {name: usual_transform(name, transform) for name in methods}
    chosen = {
        name: chosen_transforms(session, selection, spaces, name)
        for name in dict.fromkeys(usual.values())
    }
    rows: list[dict[str, Any]] = []
    seen: set[str] = set()
    for run, space in enumerate(spaces):
        for word, matrix in with_vectors(session.vectors(space), ids, words):
            gold, own, found = senses[word.rows], surface.take(word.rows), {}
            count = k or len(np.unique(gold))
            for name in methods:
                applied, random = chosen[usual[name]][0][space], generator(seed, word.lemma)
                units = unit_rows(applied(matrix))
                found[name] = cluster(name, units, own, count, random, applied, granularity)
                if applied.senses is not None and word.lemma in applied.senses.lemmas:
                    seen.add(f"{word.lemma} {word.pos}")
            found[BASELINE] = np.zeros_like(gold)
            about = {"run": run, "tag": word.pos or "", "uses": len(gold), **space._asdict()}
            rows += [
                about | {"method": name, "turn": turn} | agreement(gold, clusters)._asdict()
                for turn, (name, clusters) in enumerate(found.items())
            ]

    notes = [
        f"Means over the words with {wanted}: {len(words):,} words, "
        f"{sum(len(word.rows) for word in words):,} uses.",
        *pooling_notes(uses),
        *_sampling_note(words, methods),
    ]
    if selection.labels:
        notes.append(f"Scored against the label set {selection.labels}.")
    notes += [note for _, said in chosen.values() for note in said]
    if len(chosen) > 1:
        notes.append("That is for auto alone. The other methods saw the raw vectors.")
    if seen:
        notes.append(
            f"The sense space was fitted on {len(seen):,} of these words, which flatters it if it "
            f"saw these very uses. {call('evaluate')} scores the others apart."
        )
    means = session.query(_MEANS, {"scored": pa.Table.from_pylist(rows)})
    table = means.rename_columns(COLUMNS.names).cast(COLUMNS)
    return Report(table, tuple(notes), hidden=("points", "senses"))


def _sampling_note(words: Sequence[Word], methods: Sequence[str]) -> Iterator[str]:
    sampling = [method for method in methods if is_sampled(method, SAMPLE + 1)]
    large = sum(len(word.rows) > SAMPLE for word in words)
    if sampling and large:
        yield (
            f"Words with over {SAMPLE:,} uses ({large}): {' and '.join(sampling)} clustered a "
            f"random {SAMPLE:,}, and the other uses joined the nearest cluster."
        )
