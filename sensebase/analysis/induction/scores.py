"""Clustering every frequent sense-tagged word, and scoring the clusters (Tripodi 2021)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sensebase.analysis import intervals, plain_sql
from sensebase.analysis.induction.methods import SAMPLE, Method, sample_rows
from sensebase.analysis.induction.words import (
    MOST_USES,
    USE_COLUMNS,
    WORD_COLUMNS,
    generator,
    group_words,
    map_words,
)
from sensebase.analysis.transforms import Transform, chosen_transforms
from sensebase.analysis.uses import Study, Uses, corpus_notes
from sensebase.errors import InputError, QueryError
from sensebase.messages import call, option
from sensebase.schema.arrays import Floats, Ids, Matrix, codes, unit_rows
from sensebase.schema.report import Report, Shapes, columns
from sensebase.store.log.entries import Space
from sensebase.workers import Workers


class Agreement(NamedTuple):
    """docs/reference/induction.md defines each. `accuracy` and `purity` are percentages."""

    accuracy: float
    purity: float
    ari: float
    v_measure: float
    clusters: float
    senses: float


def agreement(senses: Ids, clusters: Ids) -> Agreement:
    """Both arrays are (uses,). scikit-learn's scores are the same, but cost more than k-means."""
    from scipy.optimize import linear_sum_assignment

    counts = _contingency(senses, clusters)
    both, same_sense, same_cluster, pairs = _pairs(counts)
    by_chance = same_sense * same_cluster / max(pairs, 1)
    attainable = (same_sense + same_cluster) / 2 - by_chance
    apart = _entropy(counts.sum(axis=0)) + _entropy(counts.sum(axis=1))
    matched = counts[linear_sum_assignment(counts, maximize=True)].sum()
    return Agreement(
        accuracy=float(100 * matched / len(senses)),
        purity=float(100 * counts.max(axis=0).sum() / len(senses)),
        ari=1.0 if both == same_sense == same_cluster else (both - by_chance) / attainable,
        v_measure=max(0.0, 2 * (apart - _entropy(counts)) / apart) if apart else 1.0,
        clusters=counts.shape[1],
        senses=counts.shape[0],
    )


def paired_f(senses: Ids, clusters: Ids) -> float:
    """The F-score of the pairs that share a cluster, against those that share a sense."""
    both, same_sense, same_cluster, _ = _pairs(_contingency(senses, clusters))
    return 2 * both / (same_sense + same_cluster) if same_sense + same_cluster else 1.0


def _contingency(senses: Ids, clusters: Ids) -> Ids:
    """(senses, clusters): how many uses have both."""
    rows, columns = (np.unique(labels, return_inverse=True)[1] for labels in (senses, clusters))
    counts = np.zeros((rows.max() + 1, columns.max() + 1), np.int64)
    np.add.at(counts, (rows, columns), 1)
    return counts


def _pairs(counts: Ids) -> list[int]:
    """The pairs of uses that share a sense and a cluster, a sense, a cluster; and all pairs."""
    margins = (counts, counts.sum(axis=1), counts.sum(axis=0), counts.sum())
    return [int(np.sum(sizes * (sizes - 1) // 2)) for sizes in margins]


def _entropy(counts: Ids) -> float:
    shares = counts[counts > 0] / counts.sum()
    return float(-shares @ np.log(shares))


BASELINE = "one-cluster"
MIN_USES, SEEDS = 20, 5
MEASURES = ("accuracy", "purity", "ari", "v_measure")

_SCORES = (
    f"points: int64, {' '.join(Agreement._fields)}: double, model: string, layer: int32,"
    " transform: string, seen: int64"
)
_MEANS = columns(f"method pos: string, groups: int64, {_SCORES}")
_MEANS = pa.schema([*_MEANS, *intervals.estimate_columns(MEASURES)])
COLUMNS = Shapes("by", {None: _MEANS, "lemma": columns(f"method lemma pos: string, {_SCORES}")})


@dataclass(frozen=True)
class Trial:
    """Which words are scored, and how. A random method's score is the mean over `seeds` runs."""

    methods: Sequence[Method]
    min_uses: int
    max_uses: int | None
    seeds: int

    def score(self, transform: Transform, uses: pa.Table, raw: Matrix) -> Floats:
        """One word's (methods + 1, fields of `Agreement`). The last row is the baseline's."""
        senses, units, scores = codes(uses["sense"]), unit_rows(transform(raw)), []
        for method in self.methods:
            is_random = method.name == "kmeans" or method.is_sampled(len(units))
            seeds = range(method.seed, method.seed + (self.seeds if is_random else 1))
            runs = (replace(method, seed=seed).cluster(uses, units, transform) for seed in seeds)
            scores.append(np.mean([agreement(senses, clusters) for clusters in runs], axis=0))
        return np.array([*scores, agreement(senses, np.zeros_like(senses))])


class _Scored(NamedTuple):
    lemma: str
    pos: str | None
    uses: int


def evaluate(
    study: Study, trial: Trial, by: str | None, against: str | int | None, workers: Workers
) -> Report:
    """Every row has the same words and the same transform, so that rows can be compared."""
    session, spaces, selection, transform = study
    tested = intervals.references(session.state, spaces, against, by)
    least, most, first = trial.min_uses, trial.max_uses, trial.methods[0]
    if most is not None and most < least:
        raise InputError(f"{option('max_uses', most)} is below {option('min_uses', least)}.")
    methods = [method.name for method in trial.methods]
    # Told that a word has one sense, k-means could not be wrong.
    ambiguous_only = "kmeans" in methods and first.k is None
    transform = transform or ("auto" if "auto" in methods else "none")
    selected, corpora, words = Uses(session, selection, spaces), set[str](), list[_Scored]()
    transforms, transform_notes = chosen_transforms(study, transform)
    scores: dict[Space, list[Floats]] = {space: [] for space in spaces}
    # Only k-means can do without the sentences, which take longer to read than all the rest.
    for batch in selected.batches(WORD_COLUMNS if methods == ["kmeans"] else USE_COLUMNS):
        uses = batch.filter(batch["sense"].is_valid())
        corpora.update(uses["corpus"].unique().to_pylist())
        senses, ample = codes(uses["sense"]), []
        for word in group_words(session, uses):
            size, is_ambiguous = len(word.rows), np.ptp(senses[word.rows]) > 0
            if least <= size <= (most or size) and (is_ambiguous or not ambiguous_only):
                sample = sample_rows(size, MOST_USES, generator(first.seed, word.lemma))
                ample.append(replace(word, rows=word.rows[sample]))
                words.append(_Scored(word.lemma, word.pos, len(sample)))
        for space, applied in transforms.items():
            work = partial(trial.score, applied)
            scores[space] += map_words(workers, work, session.vectors(space), uses, ample)
    if not corpora:
        raise QueryError(
            "No selected token has a sense to score clusters against. To score against a label "
            f"set, give {option('labels')}. To see a word's clusters, give its lemma: "
            + call("induce", lemma="bank")
        )
    wanted = f"at least {least:,}" if most is None else f"{least:,} to {most:,}"
    wanted += " uses with a sense" + (" and more than one sense" if ambiguous_only else "")
    if not words:
        raise QueryError(f"No word has {wanted}. Lower {option('min_uses')}, or select more.")
    if methods == ["kmeans"] and transform == "none" and by is None:
        seeds = range(first.seed, first.seed + trial.seeds)
        plain_sql.show(
            session, spaces, plain_sql.kmeans(selected, spaces, first.k, seeds, least, most)
        )

    rows, stacked = [], {space: np.array(of_words) for space, of_words in scores.items()}
    for space, (column, method) in product(spaces, enumerate([*methods, BASELINE])):
        applied, is_baseline = transforms[space], method == BASELINE
        for names, places in _row_words(words, by):
            row: dict[str, Any] = {
                **names,
                **space._asdict(),
                **Agreement(*stacked[space][places, column].mean(axis=0))._asdict(),
                "method": method,
                "groups": len(places),
                "points": sum(words[place].uses for place in places),
                "transform": applied.name or "none",
                "seen": sum(applied.has_seen(words[n].lemma) for n in places if not is_baseline),
            }
            if not by:
                sums = {each: _word_sums(stacked[each][places, column]) for each in spaces}
                row |= intervals.estimates(sums, space, None if is_baseline else tested.get(space))
            rows.append(row)

    notes = [
        f"{'Scores of' if by else 'Means over'} the words with {wanted}: {len(words):,} words, "
        f"{sum(word.uses for word in words):,} uses.",
        *corpus_notes(corpora),
        *selected.sampling_notes,
    ]
    if selection.labels:
        notes.append(f"Scored against the label set {selection.labels}.")
    if large := sum(any(m.is_sampled(word.uses) for m in trial.methods) for word in words):
        notes.append(f"Words whose clusters were found in a random {SAMPLE:,} uses: {large:,}.")
    table = pa.Table.from_pylist(rows, COLUMNS.columns[by])
    report = Report(table, (*notes, *transform_notes), hidden=("points", "senses"))
    report = intervals.with_seen_shown(report)
    return report if by else intervals.with_estimates_shown(report, "ari", BASELINE)


def _row_words(words: Sequence[_Scored], by: str | None) -> Iterator[tuple[Any, list[int]]]:
    """The names in each row, and its words' places: each word, or else each POS and then all."""
    if by:
        yield from (({"lemma": w.lemma, "pos": w.pos}, [place]) for place, w in enumerate(words))
        return
    tags = ["NOUN", "VERB", "ADJ", "ADV", *sorted({word.pos for word in words if word.pos})]
    for tag in dict.fromkeys(tags):
        if places := [place for place, word in enumerate(words) if word.pos == tag]:
            yield {"pos": tag}, places
    yield {"pos": "ALL"}, list(range(len(words)))


def _word_sums(scores: Floats) -> intervals.WordSums:
    return {name: intervals.as_sums(scores[:, place]) for place, name in enumerate(MEASURES)}
