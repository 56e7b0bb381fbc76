"""`evaluate`: how well a model's answers agree with people, on every judged corpus in the store.

What a corpus is scored on follows from what it has: senses give induction, senses and DWUG's
`grouping` give change, and judged pairs give same_sense. An inventory of the corpus's name
gives wsd. Each answer is the one that its own command gives, and is set beside the same
answer from the raw vectors and a trivial baseline.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sensebase.analysis.change.comparison import DOCUMENT_KEY, Settings, measure_change
from sensebase.analysis.induction.methods import Method
from sensebase.analysis.induction.scores import MIN_USES, agreement, paired_f
from sensebase.analysis.induction.words import USE_COLUMNS, group_words, with_vectors
from sensebase.analysis.intervals import RESAMPLES
from sensebase.analysis.sense_space.functions import in_two_languages
from sensebase.analysis.sense_space.pairs import auc, calibrate, calibration_error
from sensebase.analysis.transforms import Transform, chosen_transforms
from sensebase.analysis.uses import Study, has_vectors
from sensebase.errors import QueryError
from sensebase.messages import call
from sensebase.schema.arrays import Floats, Ids, Matrix, codes, unit_rows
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
# A rank correlation of fewer words says nothing.
_WORDS_TO_RANK = 5


class _Score(NamedTuple):
    """`statistic` takes a row for each word or pair: `ours`, or those from the `raw` vectors."""

    part: str
    measure: str
    statistic: Callable[[Floats], float]
    ours: Floats
    raw: Floats | None = None
    baseline: float | None = None
    seen: int | None = None

    def row(self, seed: int) -> dict[str, Any]:
        count = len(self.ours)
        draws = np.random.default_rng(seed).integers(count, size=(RESAMPLES, count))
        spread = np.array([self.statistic(self.ours[draw]) for draw in draws])
        spread = spread[~np.isnan(spread)]
        low, high = np.percentile(spread, [2.5, 97.5]) if len(spread) else (np.nan, np.nan)
        raw = np.nan if self.raw is None else self.statistic(self.raw)
        figures = {"score": self.statistic(self.ours), "low": low, "high": high, "raw": raw}
        defined = {name: None if np.isnan(value) else value for name, value in figures.items()}
        return self._asdict() | defined | {"n": count}


def evaluate(
    study: Study, method: Method, by_definitions: Callable[[Session, Selection, Space], Floats]
) -> Report:
    """Several models or layers are scored on the tokens that they all have."""
    session, spaces, selection, _ = study
    judged = session.query(
        f"SELECT {_COLUMNS} FROM ({selection.sql(session.state)}) WHERE {_JUDGED} ORDER BY token_id"
    )
    rows, notes = [], []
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
        transforms, said = chosen_transforms(study._replace(selection=in_corpus), "auto")
        notes += said
        for space, applied in transforms.items():
            judge = _Judge(session, space, uses, applied, method)
            tasks = {
                "change": judge.change(),
                "induce": judge.induce(),
                "same_sense": judge.pairs(),
            }
            if corpus in session.state.names("senses"):
                tasks["wsd"] = _wsd(by_definitions(session, in_corpus, space))
            for task, scores in tasks.items():
                name = (None if task == "wsd" else applied.name) or "none"
                about = {"corpus": corpus, "task": task, "transform": name, **space._asdict()}
                rows += [about | score.row(method.seed) for score in scores]
    if not rows:
        example = call("evaluate", data="dwug_en", model=spaces[0].model)
        problem = f"There is nothing to score: no judged pairs, and no word with {MIN_USES} senses"
        raise QueryError(" ".join([f"{problem} marked. Give a judged set: {example}", *notes]))
    notes.append(
        f"low and high bound 95% of {RESAMPLES:,} resamples of the n words or pairs. seen counts "
        "those whose lemma the sense space was fitted on."
    )
    return Report(pa.Table.from_pylist(rows, COLUMNS), tuple(notes), hidden=("transform",))


@dataclass(frozen=True)
class _Judge:
    """Scores one corpus's `uses` in one space, after the `transform` and also raw."""

    session: Session
    space: Space
    uses: pa.Table
    transform: Transform
    method: Method

    def _words(self, column: str) -> Iterator[tuple[pa.Table, Matrix, bool]]:
        """Each word's uses that have this column, their vectors, and whether the space saw it."""
        uses = self.uses.filter(self.uses[column].is_valid()).combine_chunks()
        words = [word for word in group_words(self.session, uses) if len(word.rows) > 1]
        frequent = [word for word in words if len(word.rows) >= MIN_USES]
        # Most words of running text are too rare to cluster. A lexical sample is scored whole.
        if column == "sense" and 2 * len(frequent) <= len(words):
            words = frequent
        vectors = self.session.vectors(self.space)
        for word, raw in with_vectors(vectors, uses["token_id"].to_numpy(), words):
            yield uses.take(word.rows), raw, self.transform.has_seen(word.lemma)

    def change(self) -> Iterator[_Score]:
        """People's score is the divergence of their senses between the periods, as in DWUG."""
        settings, scores, seen = Settings(seed=self.method.seed), [], 0
        for uses, raw, is_seen in self._words("period"):
            periods, gold = codes(uses["period"]), codes(uses["sense"])
            if periods.any() and np.bincount(periods, gold >= 0).min() >= settings.min_uses:
                ours, plain = (
                    measure_change(applied, settings, uses, applied(raw), periods, gold)
                    for applied in (self.transform, Transform())
                )
                scores.append([ours["jsd"], ours["score"], plain["score"]])
                seen += is_seen
        if len(scores) >= _WORDS_TO_RANK:
            table: Floats = np.array(scores)
            yield _Score("all", "spearman", _spearman, table[:, :2], table[:, ::2], 0, seen)

    def induce(self) -> Iterator[_Score]:
        """Where the space was fitted on some of the words, the others are scored apart as well."""
        scores, flags = [], []
        for uses, raw, is_seen in self._words("sense"):
            gold = codes(uses["sense"])
            ours, plain = (
                self.method.cluster(uses, unit_rows(applied(raw)), applied)
                for applied in (self.transform, Transform())
            )
            scores.append([_cluster_scores(gold, each) for each in (ours, plain, 0 * gold)])
            flags.append([is_seen, gold.any()])
        seen, ambiguous = np.array(flags, bool).reshape(-1, 2).T
        parts = {"all": np.ones_like(seen)} | ({"unseen": ~seen} if seen.any() else {})
        for part, chosen in parts.items():
            for name, statistic in _OF_CLUSTERS.items():
                rows = chosen & ambiguous if name == "ari_ambiguous" else chosen
                if rows.any():
                    ours, plain, whole = np.array(scores)[rows].swapaxes(0, 1)
                    count = int(seen[rows].sum())
                    yield _Score(part, name, statistic, ours, plain, statistic(whole), count)

    def pairs(self) -> Iterator[_Score]:
        """Cosines with no calibration of their own get one from the corpus's other datasets."""
        pairs = self.session.query(
            "SELECT dataset, min(token_id) AS a, max(token_id) AS b, bool_and(same = 'T') AS same,"
            " arg_min(lemma, token_id) AS lemma, list(language) AS languages"
            " FROM uses WHERE same IN ('T', 'F') AND pair IS NOT NULL"
            " GROUP BY dataset, pair HAVING count(*) = 2 ORDER BY a",
            {"uses": self.uses},
        )
        raw = [self.session.vectors(self.space).take(pairs[side].to_numpy()) for side in "ab"]
        same, datasets = pairs["same"].to_numpy(), np.array(pairs["dataset"].to_pylist())
        seen = np.array([self.transform.has_seen(lemma) for lemma in pairs["lemma"].to_pylist()])
        is_test = np.array(["test" in name for name in datasets])
        cosines = {
            applied: np.vecdot(*(unit_rows(applied(side)) for side in raw)).astype(float)
            for applied in (self.transform, Transform())
        }
        for name in np.unique(datasets).tolist():
            chosen, others = datasets == name, (datasets != name) & ~is_test
            odds: list[np.ndarray] = []
            for applied, cosine in cosines.items():
                if applied.senses is not None:
                    spoken = list(compress(pairs["languages"].to_pylist(), chosen))
                    across = in_two_languages(applied.senses, self.space, spoken)
                    odds.append(applied.senses.log_odds(cosine[chosen], across))
                elif len(set(same[others])) == 2:
                    slope, midpoint = calibrate(cosine[others], same[others])
                    odds.append(slope * (cosine[chosen] - midpoint))
            score, share = partial(_Score, name, seen=int(seen[chosen].sum())), same[chosen].mean()
            if judged := [np.column_stack([each, same[chosen]]) for each in odds]:
                ours, plain = judged[0], judged[1] if judged[1:] else None
                yield score("accuracy", _accuracy, ours, plain, 100 * max(share, 1 - share))
                yield score("calibration_error", _error, ours, plain)
            ours, plain = (np.column_stack([cosine, same])[chosen] for cosine in cosines.values())
            yield score("auc", lambda rows: auc(rows[:, 0], rows[:, 1] > 0), ours, plain, 0.5)


def _wsd(answers: Floats) -> Iterator[_Score]:
    """The columns of `answers` are correct, confidence, first sense and chance."""
    if len(answers):
        correct, _, first_sense, chance = 100 * answers.T
        yield _Score("against first sense", "accuracy", np.mean, correct, None, first_sense.mean())
        yield _Score("against chance", "accuracy", np.mean, correct, None, chance.mean())
        yield _Score(
            "all", "calibration_error", lambda a: calibration_error(a[:, 1], a[:, 0] > 0), answers
        )


def _spearman(pairs: Floats) -> float:
    from scipy.stats import rankdata

    ranks = rankdata(pairs, axis=0)
    return float(np.corrcoef(ranks.T)[0, 1]) if np.ptp(ranks, axis=0).all() else np.nan


def _cluster_scores(gold: Ids, clusters: Ids) -> list[float]:
    agreed = agreement(gold, clusters)
    return [agreed.ari, agreed.accuracy, agreed.v_measure, paired_f(gold, clusters), len(gold)]


def _sqrt_vf(scores: Floats) -> float:
    """SemEval-2010's two scores are means over words, weighted by their uses."""
    _, _, v_measures, paired_fs, uses = scores.T
    return float(100 * np.sqrt((v_measures @ uses) * (paired_fs @ uses)) / uses.sum())


# Each takes the `_cluster_scores` of some words.
_OF_CLUSTERS: dict[str, Callable[[Floats], float]] = {
    "ari_ambiguous": lambda scores: scores[:, 0].mean(),
    "ari": lambda scores: scores[:, 0].mean(),
    "accuracy": lambda scores: scores[:, 1].mean(),
    "sqrt_vf": _sqrt_vf,
}


def _accuracy(pairs: Floats) -> float:
    return float(100 * np.mean((pairs[:, 0] > 0) == pairs[:, 1]))


def _error(pairs: Floats) -> float:
    return calibration_error((1 + np.tanh(pairs[:, 0] / 2)) / 2, pairs[:, 1] > 0)
