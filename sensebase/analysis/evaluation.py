"""`evaluate`: how well a model's answers agree with people, on every judged corpus in the store.

What a corpus is scored on follows from what it has: senses give induction, senses and DWUG's
`grouping` give change, and judged pairs give same_sense. An inventory of the corpus's name
gives wsd. Each answer is the one that its own command gives, and is set beside the same
answer from the raw vectors and a trivial baseline.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sensebase.analysis.change.comparison import DOCUMENT_KEY, Settings, measure_change
from sensebase.analysis.induction.methods import cluster
from sensebase.analysis.induction.scores import MIN_USES, agreement, paired_f
from sensebase.analysis.induction.words import (
    USE_COLUMNS,
    generator,
    group_words,
    surface_of,
    with_vectors,
)
from sensebase.analysis.sense_space.functions import in_two_languages
from sensebase.analysis.sense_space.pairs import auc, calibrate, calibration_error
from sensebase.analysis.transforms import Transform, chosen_transforms
from sensebase.analysis.uses import has_vectors
from sensebase.errors import QueryError
from sensebase.messages import call
from sensebase.schema.arrays import Floats, codes, unit_rows
from sensebase.schema.report import Report, columns
from sensebase.store.log.entries import Space
from sensebase.store.sql.selection import Selection
from sensebase.store.sql.session import Session

COLUMNS = columns(
    "corpus task part measure: string, n seen: int64, score low high raw baseline: double,"
    " transform model: string, layer: int32"
)

_JUDGED = (
    "is_target AND (sense IS NOT NULL OR meta['same'] IN ('T', 'F') OR meta['grouping'] <> '')"
)
_COLUMNS = (
    f"{USE_COLUMNS}, {DOCUMENT_KEY}, coalesce(dataset, '') AS dataset,"
    " meta['grouping'] AS period, meta['pair'] AS pair, meta['same'] AS same, language"
)
_RESAMPLES = 1000
# A rank correlation of fewer words says nothing.
_WORDS_TO_RANK = 5

Row = dict[str, Any]
# Takes a row for each word or pair.
Statistic = Callable[[Floats], float]


def evaluate(
    session: Session,
    spaces: Sequence[Space],
    selection: Selection,
    transform: str | None,
    granularity: str | None,
    seed: int,
    by_definitions: Callable[[Session, Selection, Space], Floats],
) -> Report:
    """Several models or layers are scored on the tokens that they all have."""
    judged = session.query(
        f"SELECT {_COLUMNS} FROM ({selection.sql(session.state)}) WHERE {_JUDGED} ORDER BY token_id"
    )
    rows: list[Row] = []
    notes = []
    for corpus in sorted(judged["corpus"].unique().to_pylist()):
        every = judged.filter(pc.equal(judged["corpus"], corpus))
        uses = every.filter(has_vectors(session, every["token_id"].to_numpy(), spaces))
        if len(uses) < len(every):
            embed = call("embed", model=spaces[-1].model, corpus=corpus, tokens="targets")
            notes.append(
                f"{corpus}: {len(every) - len(uses):,} of {len(every):,} uses have no vector and "
                f"are left out. Add them: {embed}"
            )
        if not len(uses):
            continue
        in_corpus = replace(selection, corpus=corpus)
        transforms, said = chosen_transforms(session, in_corpus, spaces, transform or "auto")
        notes += said
        for space, applied in transforms.items():
            scored = _Corpus(session, space, uses, applied, granularity, seed)
            about = {"corpus": corpus, "transform": applied.name or "none", **space._asdict()}
            rows += [about | row for task in (_change, _induction, _pairs) for row in task(scored)]
            if corpus in session.state.names("senses"):
                answers = by_definitions(session, in_corpus, space)
                rows += [about | row | {"transform": "none"} for row in _wsd(scored, answers)]
    if not rows:
        example = call("evaluate", data="dwug_en", model=spaces[0].model)
        problem = f"There is nothing to score: no judged pairs, and no word with {MIN_USES} senses"
        raise QueryError(" ".join([f"{problem} marked. Give a judged set: {example}", *notes]))
    notes.append(
        f"low and high bound 95% of {_RESAMPLES:,} resamples of the n words or pairs. seen counts "
        "those whose lemma the sense space was fitted on."
    )
    table = pa.Table.from_pylist(rows, COLUMNS)
    return Report(table, tuple(dict.fromkeys(notes)), hidden=("transform",))


@dataclass(frozen=True)
class _Corpus:
    session: Session
    space: Space
    uses: pa.Table
    transform: Transform
    granularity: str | None
    seed: int

    def row(
        self, statistic: Statistic, ours: Floats, raw: Floats | None, baseline: float | None
    ) -> Row:
        """A statistic with its interval, and the same of the raw vectors."""
        draws = np.random.default_rng(self.seed).integers(len(ours), size=(_RESAMPLES, len(ours)))
        spread = np.array([statistic(ours[draw]) for draw in draws])
        spread = spread[~np.isnan(spread)]
        low, high = np.percentile(spread, [2.5, 97.5]) if len(spread) else (np.nan, np.nan)
        values = {"score": statistic(ours), "low": low, "high": high, "baseline": baseline}
        values["raw"] = None if raw is None else statistic(raw)
        return {"n": len(ours)} | {
            name: float(value)
            for name, value in values.items()
            if not np.isnan(value or 0) and value is not None
        }


def _change(corpus: _Corpus) -> Iterator[Row]:
    """People's score is the divergence of their senses between the periods, as in DWUG."""
    uses = corpus.uses.filter(corpus.uses["period"].is_valid())
    if not len(uses):
        return
    periods, senses, ids = codes(uses["period"]), codes(uses["sense"]), uses["token_id"].to_numpy()
    documents, settings = codes(uses["document_key"]), Settings(seed=corpus.seed)
    words, scores, seen = group_words(corpus.session, uses), [], 0
    for word, raw in with_vectors(corpus.session.vectors(corpus.space), ids, words):
        groups, gold = np.unique(periods[word.rows], return_inverse=True)[1], senses[word.rows]
        if not groups.any() or np.bincount(groups, gold >= 0).min() < settings.min_uses:
            continue
        ours, plain = (
            measure_change(word.lemma, t(raw), groups, gold, documents[word.rows], t, settings)
            for t in (corpus.transform, Transform())
        )
        scores.append([ours["jsd"], ours["score"], plain["score"]])
        seen += corpus.transform.has_seen(word.lemma)
    if len(scores) >= _WORDS_TO_RANK:
        table = np.array(scores)
        row = corpus.row(_spearman, table[:, [0, 1]], table[:, [0, 2]], 0)
        yield row | {"task": "change", "part": "all", "measure": "spearman", "seen": seen}


def _wsd(corpus: _Corpus, answers: Floats) -> Iterator[Row]:
    """The columns of `answers` are correct, confidence, first sense and chance."""
    if not len(answers):
        return
    first_sense, chance = 100 * answers[:, 2:].mean(axis=0)
    measures: list[tuple[str, str, Statistic, float | None]] = [
        ("against first sense", "accuracy", lambda a: 100 * _mean(0, a), first_sense),
        ("against chance", "accuracy", lambda a: 100 * _mean(0, a), chance),
        ("all", "calibration_error", lambda a: calibration_error(a[:, 1], a[:, 0] > 0), None),
    ]
    for part, measure, statistic, baseline in measures:
        about = {"task": "wsd", "part": part, "measure": measure}
        yield about | corpus.row(statistic, answers, None, baseline)


def _spearman(pairs: Floats) -> float:
    from scipy.stats import rankdata

    ranks = rankdata(pairs, axis=0)
    return float(np.corrcoef(ranks.T)[0, 1]) if np.ptp(ranks, axis=0).all() else np.nan


# The columns of a word's scores.
_USES, _ARI, _ACCURACY, _V_MEASURE, _PAIRED_F = range(5)


def _induction(corpus: _Corpus) -> Iterator[Row]:
    """Where the space was fitted on some of the words, the others are scored apart as well."""
    uses = corpus.uses.filter(corpus.uses["sense"].is_valid())
    every = [word for word in group_words(corpus.session, uses) if len(word.rows) > 1]
    words = [word for word in every if len(word.rows) >= MIN_USES]
    # Most words of running text are too rare to cluster. A lexical sample is scored whole.
    if 2 * len(words) > len(every):
        words = every
    if not words:
        return
    senses, surface, scores = codes(uses["sense"]), surface_of(uses), []
    vectors, ids = corpus.session.vectors(corpus.space), uses["token_id"].to_numpy()
    for word, raw in with_vectors(vectors, ids, words):
        gold, word_surface, answers = senses[word.rows], surface.take(word.rows), []
        for applied in (corpus.transform, Transform()):
            units, random = unit_rows(applied(raw)), generator(corpus.seed, word.lemma)
            answers.append(
                cluster("auto", units, word_surface, 0, random, applied, corpus.granularity)
            )
        scores.append(
            [
                (len(gold), a.ari, a.accuracy, 100 * a.v_measure, 100 * paired_f(gold, clusters))
                for clusters in (*answers, np.zeros_like(gold))
                for a in [agreement(gold, clusters)]
            ]
        )
    table = np.array(scores)
    seen = np.array([corpus.transform.has_seen(word.lemma) for word in words])
    ambiguous = np.array([np.ptp(senses[word.rows]) > 0 for word in words])
    parts = {"all": np.ones_like(seen)} | ({"unseen": ~seen} if seen.any() else {})
    for part, chosen in parts.items():
        measures: list[tuple[str, Statistic, Any]] = [
            ("ari_ambiguous", partial(_mean, _ARI), chosen & ambiguous),
            ("ari", partial(_mean, _ARI), chosen),
            ("accuracy", partial(_mean, _ACCURACY), chosen),
            ("sqrt_vf", _sqrt_vf, chosen),
        ]
        for name, statistic, rows in measures:
            if rows.any():
                ours, plain, whole = table[rows].swapaxes(0, 1)
                about = {"task": "induce", "part": part, "measure": name}
                row = corpus.row(statistic, ours, plain, statistic(whole))
                yield row | about | {"seen": int(seen[rows].sum())}


def _mean(column: int, scores: Floats) -> float:
    return float(scores[:, column].mean())


def _sqrt_vf(scores: Floats) -> float:
    """SemEval-2010's two scores are means over words, weighted by their uses."""
    both = np.average(scores[:, [_V_MEASURE, _PAIRED_F]], axis=0, weights=scores[:, _USES])
    return float(np.sqrt(both.prod()))


def _pairs(corpus: _Corpus) -> Iterator[Row]:
    """Cosines that have no calibration of their own get one from the corpus's other datasets."""
    numbered = corpus.uses.append_column("place", [np.arange(len(corpus.uses))])
    pairs = corpus.session.query(
        "SELECT dataset, min(token_id) AS a, max(token_id) AS b, bool_and(same = 'T') AS same,"
        " arg_min(lemma, place) AS lemma, list(language) AS languages"
        " FROM uses WHERE same IN ('T', 'F') AND pair IS NOT NULL"
        " GROUP BY dataset, pair HAVING count(*) = 2 ORDER BY a",
        {"uses": numbered},
    )
    if not len(pairs):
        return
    raw = [corpus.session.vectors(corpus.space).take(pairs[side].to_numpy()) for side in "ab"]
    same, datasets = pairs["same"].to_numpy(), np.array(pairs["dataset"].to_pylist())
    seen = np.array([corpus.transform.has_seen(lemma) for lemma in pairs["lemma"].to_pylist()])
    is_test = np.array(["test" in name for name in datasets])
    transforms = (corpus.transform, Transform())
    cosines = [np.vecdot(*(unit_rows(t(side)) for side in raw)).astype(float) for t in transforms]
    spoken = pairs["languages"].to_pylist()

    for name in np.unique(datasets).tolist():
        chosen, others = datasets == name, (datasets != name) & ~is_test
        odds: list[Floats | None] = []
        for applied, cosine in zip(transforms, cosines, strict=True):
            if (senses := applied.senses) is not None:
                across = in_two_languages(senses, corpus.space, list(compress(spoken, chosen)))
                odds.append(
                    np.column_stack([senses.log_odds(cosine[chosen], across), same[chosen]])
                )
            elif len(set(same[others])) == 2:
                slope, midpoint = calibrate(cosine[others], same[others])
                odds.append(np.column_stack([slope * (cosine - midpoint), same])[chosen])
            else:
                odds.append(None)
        ranked = [np.column_stack([cosine, same])[chosen] for cosine in cosines]
        about = {"task": "same_sense", "part": name, "seen": int(seen[chosen].sum())}
        share = float(same[chosen].mean())
        if odds[0] is not None:
            commonest = 100 * max(share, 1 - share)
            yield (
                about | {"measure": "accuracy"} | corpus.row(_accuracy, odds[0], odds[1], commonest)
            )
            yield (
                about
                | {"measure": "calibration_error"}
                | corpus.row(_error, odds[0], odds[1], None)
            )
        yield about | {"measure": "auc"} | corpus.row(_auc, ranked[0], ranked[1], 0.5)


def _accuracy(pairs: Floats) -> float:
    return float(100 * np.mean((pairs[:, 0] > 0) == pairs[:, 1]))


def _error(pairs: Floats) -> float:
    return calibration_error((1 + np.tanh(pairs[:, 0] / 2)) / 2, pairs[:, 1] > 0)


def _auc(pairs: Floats) -> float:
    return auc(pairs[:, 0], pairs[:, 1] > 0)
