"""Clustering every frequent sense-tagged word, and scoring the clusters (Tripodi 2021)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sensebase.analysis import plain_sql
from sensebase.analysis.induction.methods import (
    SAMPLE,
    chosen_methods,
    cluster,
    is_sampled,
    usual_transform,
)
from sensebase.analysis.induction.words import (
    MOST_USES,
    USE_COLUMNS,
    Word,
    WordRunner,
    at_most,
    generator,
    group_words,
    surface_of,
)
from sensebase.analysis.intervals import (
    estimate_columns,
    estimates,
    references,
    with_estimates_shown,
)
from sensebase.analysis.transforms import Transform, chosen_transforms
from sensebase.analysis.uses import Uses, corpus_notes
from sensebase.errors import InputError, QueryError
from sensebase.messages import call, option
from sensebase.schema.arrays import Floats, Ids, Matrix, codes, unit_rows
from sensebase.schema.choices import ScoreRows
from sensebase.schema.report import Report, Shapes, columns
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

    counts = _contingency(senses, clusters)
    matched = counts[linear_sum_assignment(counts, maximize=True)].sum()
    return Agreement(
        accuracy=float(100 * matched / len(senses)),
        purity=float(100 * counts.max(axis=0).sum() / len(senses)),
        ari=_adjusted_rand(counts),
        v_measure=_v_measure(counts),
        clusters=counts.shape[1],
        senses=counts.shape[0],
    )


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


def _adjusted_rand(counts: Ids) -> float:
    both, same_sense, same_cluster, pairs = _pairs(counts)
    if both == same_sense == same_cluster:
        return 1.0
    expected = same_sense * same_cluster / pairs
    return (both - expected) / ((same_sense + same_cluster) / 2 - expected)


def paired_f(senses: Ids, clusters: Ids) -> float:
    """The F-score of the pairs that share a cluster, against those that share a sense."""
    both, same_sense, same_cluster, _ = _pairs(_contingency(senses, clusters))
    return 2 * both / (same_sense + same_cluster) if same_sense + same_cluster else 1.0


def _v_measure(counts: Ids) -> float:
    apart = _entropy(counts.sum(axis=0)) + _entropy(counts.sum(axis=1))
    return max(0.0, 2 * (apart - _entropy(counts)) / apart) if apart else 1.0


def _entropy(counts: Ids) -> float:
    shares = counts[counts > 0] / counts.sum()
    return float(-shares @ np.log(shares))


BASELINE = "one-cluster"
MIN_USES = 20
SEEDS = 5
MEASURES = ("accuracy", "purity", "ari", "v_measure")

_SCORES = (
    f"points: int64, {' '.join(Agreement._fields)}: double, model: string, layer: int32,"
    " transform: string, seen: int64"
)
_MEANS = pa.schema(
    [*columns(f"method pos: string, groups: int64, {_SCORES}"), *estimate_columns(MEASURES)]
)
COLUMNS = Shapes("by", {None: _MEANS, "lemma": columns(f"method lemma pos: string, {_SCORES}")})
_USUAL_TAGS = ("NOUN", "VERB", "ADJ", "ADV")


@dataclass(frozen=True)
class Trial:
    """How each word is clustered. `seeds` are those that a score is averaged over."""

    methods: Sequence[str]
    k: int | None
    granularity: str | None
    seeds: range


def score_word(
    transform: Transform, trial: Trial, word: Word, uses: pa.Table, raw: Matrix
) -> Floats:
    """(methods + 1, fields of `Agreement`): each method's mean over seeds, then the baseline."""
    lemma, senses, surface = word.lemma, codes(uses["sense"]), surface_of(uses)
    units, k, scores = unit_rows(transform(raw)), trial.k or len(np.unique(senses)), []
    for method in trial.methods:
        is_random = method == "kmeans" or is_sampled(method, len(units))
        runs = (
            cluster(method, units, surface, k, generator(seed, lemma), transform, trial.granularity)
            for seed in (trial.seeds if is_random else trial.seeds[:1])
        )
        scores.append(np.mean([agreement(senses, clusters) for clusters in runs], axis=0))
    return np.array([*scores, agreement(senses, np.zeros_like(senses))])


class _Scored(NamedTuple):
    lemma: str
    pos: str | None
    uses: int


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
    seeds: int | None,
    by: ScoreRows | None,
    against: str | int | None,
    runner: WordRunner,
) -> Report:
    """Every row has the same words and the same transform, so that rows can be compared."""
    seeds = SEEDS if seeds is None else seeds
    tested = references(session.state, spaces, against, by)
    methods = chosen_methods(method, k, granularity)
    min_uses = MIN_USES if min_uses is None else min_uses
    if max_uses is not None and max_uses < min_uses:
        raise InputError(
            f"{option('max_uses', max_uses)} is below {option('min_uses', min_uses)}. Lower that "
            "too."
        )
    # Told that a word has one sense, k-means could not be wrong.
    ambiguous_only = "kmeans" in methods and k is None
    shared = usual_transform("auto" if "auto" in methods else methods[0], transform)
    # Fitted late, so that a selection with nothing to score is the first thing reported.
    fit_transforms = cache(partial(chosen_transforms, session, selection, spaces, shared))
    trial = Trial(methods, k, granularity, range(seed, seed + seeds))

    selected, corpora, words = Uses(session, selection, spaces), set[str](), list[_Scored]()
    parts: dict[Space, list[Floats]] = {space: [] for space in spaces}
    for batch in selected.batches(USE_COLUMNS):
        uses = batch.filter(batch["sense"].is_valid())
        corpora.update(uses["corpus"].unique().to_pylist())
        senses = codes(uses["sense"])
        ample = [
            replace(word, rows=at_most(word.rows, MOST_USES, generator(seed, word.lemma)))
            for word in group_words(session, uses)
            if min_uses <= len(word.rows) <= (max_uses or len(uses))
            and (not ambiguous_only or np.ptp(senses[word.rows]))
        ]
        words += [_Scored(word.lemma, word.pos, len(word.rows)) for word in ample]
        if not ample:
            continue
        for space, applied in fit_transforms()[0].items():
            work = partial(score_word, applied, trial)
            parts[space] += runner.map(work, session.vectors(space), uses, ample)
    if not corpora:
        raise QueryError(
            "No selected token has a sense to score clusters against. To score against a label "
            f"set, give {option('labels')}. To see a word's clusters, give its lemma: "
            + call("induce", lemma="bank")
        )
    wanted = f"at least {min_uses:,}" if max_uses is None else f"{min_uses:,} to {max_uses:,}"
    wanted += " uses with a sense" + (" and more than one sense" if ambiguous_only else "")
    if not words:
        raise QueryError(
            f"No word has {wanted}. Lower {option('min_uses')}, or select more tokens."
        )
    if methods == ["kmeans"] and shared == "none" and by is None:
        plain_sql.show(
            session, spaces, plain_sql.kmeans(selected, spaces, k, trial.seeds, min_uses, max_uses)
        )

    transforms, transform_notes = fit_transforms()
    scores = {space: np.array(of_words) for space, of_words in parts.items()}
    rows = list(_rows(words, [*methods, BASELINE], scores, transforms, tested, by))

    notes = [
        f"{'Scores of' if by else 'Means over'} the words with {wanted}: {len(words):,} words, "
        f"{sum(word.uses for word in words):,} uses.",
        *corpus_notes(corpora),
        *selected.sampling_notes,
        *_sampling_note(words, methods),
    ]
    if selection.labels:
        notes.append(f"Scored against the label set {selection.labels}.")
    if "kmeans" in methods and seeds > 1:
        notes.append(f"A word's kmeans score is the mean over {seeds} seeds.")
    notes += transform_notes
    hidden = ["points", "senses", "transform"]
    if any(row["seen"] for row in rows):
        notes.append(
            "seen counts the words that the sense space was fitted on, which flatters it if it saw "
            f"these very uses. {call('evaluate')} scores the others apart."
        )
    else:
        hidden.append("seen")
    table = pa.Table.from_pylist(rows, COLUMNS.columns[by])
    report = Report(table, tuple(notes), hidden=tuple(hidden))
    return report if by else with_estimates_shown(report, "ari", BASELINE)


def _rows(
    words: Sequence[_Scored],
    methods: Sequence[str],
    scores: dict[Space, Floats],
    transforms: dict[Space, Transform],
    tested: dict[Space, Space],
    by: str | None,
) -> Iterator[dict[str, Any]]:
    """A row for each word, or else for each POS and for all, in which each word counts once."""
    if by:
        parts = [({"lemma": w.lemma, "pos": w.pos}, [place]) for place, w in enumerate(words)]
    else:
        tags = dict.fromkeys([*_USUAL_TAGS, *sorted({word.pos for word in words if word.pos})])
        parts = [({"pos": t}, [n for n, w in enumerate(words) if w.pos == t]) for t in tags]
        parts.append(({"pos": "ALL"}, list(range(len(words)))))
    for (space, transform), (column, method) in product(transforms.items(), enumerate(methods)):
        is_baseline = method == BASELINE
        for names, places in (part for part in parts if part[1]):
            row: dict[str, Any] = {
                **names,
                **space._asdict(),
                **Agreement(*scores[space][places, column].mean(axis=0))._asdict(),
                "method": method,
                "groups": len(places),
                "points": sum(words[place].uses for place in places),
                "transform": transform.name or "none",
                "seen": sum(transform.has_seen(words[n].lemma) for n in places if not is_baseline),
            }
            if not by:
                sums = {each: _word_sums(scores[each][places, column]) for each in scores}
                row |= estimates(sums, space, None if is_baseline else tested.get(space))
            yield row


def _word_sums(scores: Floats) -> dict[str, Floats]:
    ones = np.ones(len(scores))
    return {m: np.column_stack([scores[:, Agreement._fields.index(m)], ones]) for m in MEASURES}


def _sampling_note(words: Sequence[_Scored], methods: Sequence[str]) -> Iterator[str]:
    if any(word.uses == MOST_USES for word in words):
        yield f"No word is scored on more than a random {MOST_USES:,} of its uses."
    sampling = [method for method in methods if is_sampled(method, SAMPLE + 1)]
    large = sum(word.uses > SAMPLE for word in words)
    if sampling and large:
        yield (
            f"Words with over {SAMPLE:,} uses ({large}): {' and '.join(sampling)} clustered a "
            f"random {SAMPLE:,}, and the other uses joined the nearest cluster."
        )
