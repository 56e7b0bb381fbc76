"""Score `spread` and `unexplained`: python -m benchmarks.lexicography STORE CORPUS [--fit]

The corpus needs gold senses, and vectors from the store's default model. A word counts if two of
its senses have 10 uses, and if the sense space was not learnt from its lemma. Half of the lemmas,
by their hash, are for development. `--fit` chooses the settings on those, and otherwise the other
half is scored, or with `--all` both. `--glosses` needs an inventory that lists the gold senses,
and takes every third word. If the corpus is DWUG EN, graft's surgical sense is hidden too.
"""

import argparse
import hashlib
from dataclasses import dataclass, field, replace

import numpy as np

import sensebase
from sensebase.analysis.induction.methods import sample_rows
from sensebase.analysis.induction.words import generator
from sensebase.analysis.lexicography import outliers, spread
from sensebase.analysis.transforms import chosen_transforms
from sensebase.analysis.uses import Study
from sensebase.analysis.wsd.glosses import sense_passages
from sensebase.analysis.wsd.lexicon import read_entries
from sensebase.schema.arrays import unit_rows
from sensebase.schema.quoting import literal
from sensebase.schema.views import LEMMA
from sensebase.store.files.gloss_vectors import gloss_vectors
from sensebase.store.sql.selection import Selection

LABELS, FREQUENT, MOST_USES, DRAWS, CHECKS, LEAST_GROUP = 5, 10, 300, 3, 10, 3
LATE_PLANTS = (
    "mag_1983_492160.txt-375-3",
    "nf_1970_774328.txt-1507-35",
    "fic_1993_25030.txt-2638-19",
    "fic_1992_53591.txt-58-8",
)
UNCLEAR = ("fic_1988_780054.txt-950-10", "fic_2005_32405.txt-47-22")
GRID = {
    "rounds": (0, 1, 3, 6),
    "guess_weight": (0.03, 0.15, 0.5),
    "sharpness": (2.0, 3.0, 4.0, 6.0, 9.0),
    "prior_weight": (0.0, 0.5, 1.0),
    "outlier_distance": (2.0, 2.5, 3.0, 4.0),
}


@dataclass
class Word:
    lemma: str
    units: np.ndarray
    raw: np.ndarray
    senses: np.ndarray
    names: list
    glosses: dict = field(default_factory=dict)


def read_words(options):
    session = sensebase.open(options.store)._store.session()
    space, selection = session.state.space(), Selection(options.corpus)
    transform, usual = (
        chosen_transforms(Study(session, [space], selection, name))[0][space]
        for name in (options.transform, "auto")
    )
    rows = session.query(f"""
        SELECT key, pos, list(token_id ORDER BY token_id) AS ids,
               list(sense ORDER BY token_id) AS senses
        FROM (SELECT token_id, sense, {LEMMA} AS key, sense_pos(pos) AS pos,
                     count(*) OVER (PARTITION BY key, sense_pos(pos), sense) AS n
              FROM tokens WHERE corpus = {literal(options.corpus)} AND sense IS NOT NULL)
        GROUP BY ALL HAVING count(DISTINCT sense) FILTER (n >= {FREQUENT}) >= 2 ORDER BY 1, 2
    """).to_pylist()
    learnt = usual.senses.lemmas if usual.senses else ()
    rows = [row for row in rows if row["key"] not in learnt]
    if not options.all:
        rows = [r for r in rows if hashlib.sha256(r["key"].encode()).digest()[0] % 2 == options.fit]
    # Glosses take long to embed.
    rows = rows[:: 3 if options.glosses else 1]
    kept = [sample_rows(len(r["ids"]), MOST_USES, generator(0, r["key"])) for r in rows]
    ids = [np.array(row["ids"])[own] for row, own in zip(rows, kept, strict=True)]
    raw = session.vectors(space).take(np.concatenate(ids))
    words = []
    matrices = np.split(raw, np.cumsum([len(own) for own in ids])[:-1])
    for row, own, matrix in zip(rows, kept, matrices, strict=True):
        names, senses = np.unique(np.array(row["senses"])[own], return_inverse=True)
        if (np.bincount(senses) >= FREQUENT).sum() >= 2:
            units = unit_rows(transform(matrix))
            words.append(Word(row["key"], units, unit_rows(matrix), senses, names.tolist()))
    if options.glosses:
        entries = {e.sense: e for e in read_entries(session, {w.lemma for w in words}, None)}
        # As in a small dictionary, a sense has its gloss and at most one example.
        texts = {
            n: sense_passages(entries[n], {})[:2] for w in words for n in w.names if n in entries
        }
        passages = [passage for own in texts.values() for passage in own]
        heads = unit_rows(
            transform(gloss_vectors(session, space.model, [space.layer], passages)[0])
        )
        ends = np.cumsum([len(own) for own in texts.values()])
        glosses = dict(zip(texts, np.split(heads, ends[:-1]), strict=True))
        for word in words:
            word.glosses = {
                n: glosses[name] for n, name in enumerate(word.names) if name in glosses
            }
    return (
        words,
        read_graft(session, space, transform, options.corpus),
        outliers.kind_of(transform),
    )


def read_graft(session, space, transform, corpus):
    """DWUG's people gave plants and surgery one sense, so the two are model-labelled here."""
    rows = session.query(f"""
        SELECT token_id, CASE WHEN sense = 'graft_nn.1' THEN 0
            WHEN meta['grouping'] = '1' OR instance_id IN {LATE_PLANTS} THEN 1 ELSE 2 END AS sense
        FROM occurrences WHERE corpus = {literal(corpus)} AND sense LIKE 'graft_nn.%'
            AND instance_id NOT IN {UNCLEAR} ORDER BY 1
    """)
    if not len(rows):
        return None
    raw = session.vectors(space).take(rows["token_id"].to_numpy())
    names = ["bribery", "plant", "surgery"]
    return Word("graft", unit_rows(transform(raw)), unit_rows(raw), rows["sense"].to_numpy(), names)


def draws(words):
    """Five random uses of each sense that has more are given. Rarer senses cannot be got right."""
    for word in words:
        for seed in range(DRAWS):
            random, given = generator(seed, word.lemma), np.full(len(word.senses), -1)
            for sense in np.flatnonzero(np.bincount(word.senses) > LABELS):
                rows = np.flatnonzero(word.senses == sense)
                given[random.choice(rows, LABELS, replace=False)] = sense
            yield word, given, random


def guess(word, given, settings=spread.SETTINGS):
    """Each use's likeliest sense and its score, and the given senses numbered without gaps."""
    senses = np.unique(given[given >= 0])
    places = np.where(given >= 0, np.searchsorted(senses, given), -1)
    shares = spread.probabilities(word.units, places, settings)
    return senses[shares.argmax(1)], shares.max(1), places


def accuracy_after(word, given, checked):
    """Of all that were not given at first: a checked use is right."""
    more = given.copy()
    more[checked] = word.senses[checked]
    return (np.where(more >= 0, more, guess(word, more)[0]) == word.senses)[given < 0].mean()


def nearest_mean(units, given):
    senses = np.unique(given[given >= 0])
    means = unit_rows(np.array([units[given == sense].mean(axis=0) for sense in senses]))
    return senses[(units @ means.T).argmax(axis=1)]


def score_spread(words):
    from sklearn.semi_supervised import LabelSpreading

    rows, sure, pointed_out = [], [], []
    for word, given, random in draws(words):
        free, (best, scores, _) = np.flatnonzero(given < 0), guess(word, given)
        gold, row = word.senses[free], {}
        methods = {
            "spread": best,
            "nearest mean": nearest_mean(word.units, given),
            "nearest mean, raw": nearest_mean(word.raw, given),
            "LabelSpreading": LabelSpreading(gamma=5).fit(word.units, given).transduction_,
            "commonest sense": np.full(len(given), np.bincount(gold).argmax()),
        }
        for name, answers in methods.items():
            right = answers[free] == gold
            each = [right[gold == sense].mean() for sense in np.unique(given[given >= 0])]
            row |= {f"accuracy: {name}": right.mean(), f"mean over senses: {name}": np.mean(each)}
        for name, checked in (
            ("offered", spread.worth_checking(word.units, given, scores, CHECKS)),
            ("at random", random.permutation(free)[:CHECKS]),
        ):
            row[f"accuracy after {CHECKS} {name}"] = accuracy_after(word, given, checked)
        rows.append(row)
        sure += (best == word.senses)[free][scores[free] >= 0.9].tolist()
        slip, slipped = random.choice(np.flatnonzero(given >= 0)), given.copy()
        slipped[slip] = random.choice(np.setdiff1d(given, [-1, given[slip]]))
        doubts, _ = spread.doubted(word.units, guess(word, slipped)[2])
        pointed_out.append([slip in doubts, len(doubts)])
    values = np.array([list(row.values()) for row in rows])
    by_word = values.reshape(len(words), DRAWS, -1).mean(axis=1)
    found, doubts = np.sum(pointed_out, axis=0)
    return dict(sorted(zip(rows[0], by_word.mean(axis=0), strict=True))) | {
        "accuracy of spread, 95% ±": 1.96 * by_word[:, 0].std() / len(words) ** 0.5,
        "accuracy at a score of 0.9": np.mean(sure),
        "one wrong label: recall": found / len(pointed_out),
        "one wrong label: precision": found / max(doubts, 1),
    }


def fit_spread(words):
    """One setting at a time, for the most accuracy less the squared error of the scores.

    Accuracy is half over uses and half over senses, since an entry needs its rare senses too.
    """

    def merit(settings):
        merits = []
        for word, given, _ in draws(words):
            best, scores, _ = guess(word, given, settings)
            gold = word.senses[given < 0]
            right = best[given < 0] == gold
            evenly = np.mean([right[gold == own].mean() for own in np.unique(given[given >= 0])])
            merits.append((right.mean() + evenly) / 2 - np.mean((scores[given < 0] - right) ** 2))
        return np.mean(merits)

    settings = spread.SETTINGS
    for name, values in GRID.items():
        settings = max((replace(settings, **{name: value}) for value in values), key=merit)
    return settings


def trials(words, by_gloss):
    """Each word with one frequent sense hidden, twice, and twice with none hidden.

    Every other sense is known by its gloss, or by up to five uses, which are then not looked at.
    """
    for word in words:
        sizes = np.bincount(word.senses)
        for hidden in [
            *generator(0, word.lemma).permutation(np.flatnonzero(sizes >= FREQUENT))[:2],
            -1,
            -2,
        ]:
            yield trial(word, hidden, generator(hidden + 2, word.lemma), by_gloss)


def trial(word, hidden, random, by_gloss=False):
    known, free = [], np.ones(len(word.senses), bool)
    for sense in np.setdiff1d(word.senses, [hidden]):
        if not by_gloss:
            rows = random.permutation(np.flatnonzero(word.senses == sense))[:LABELS]
            known.append(outliers.KnownSense(str(sense), word.units[rows]))
            free[rows] = False
        elif sense in word.glosses:
            known.append(outliers.KnownSense(str(sense), word.glosses[sense], is_gloss=True))
    return word.units[free], known, word.senses[free] == hidden


def score_unexplained(cases, kind):
    """The baseline flags as many uses in all: those furthest from every known sense's mean."""
    from sklearn.metrics import roc_auc_score

    counts, tops, lacking, distances, truths = np.zeros(6), [], [], [], []
    for units, known, hidden in cases:
        groups = outliers.outlier_groups(units, known, kind=kind, least=LEAST_GROUP, min_score=0.5)
        flagged = np.concatenate([np.zeros(0, int), *(group.rows for group in groups)])
        true_groups = sum(hidden[group.rows].mean() > 0.5 for group in groups)
        uses = [hidden[flagged].sum(), len(flagged), hidden.sum()]
        counts += [*uses, true_groups, len(groups), true_groups > 0]
        tops.append(groups[0].score if groups else 0)
        lacking.append(hidden.any())
        means = unit_rows(np.array([sense.units.mean(axis=0) for sense in known]))
        distances.append(1 - (units @ means.T).max(axis=1))
        truths.append(hidden)
    right, flagged, hidden, true_groups, groups, found = counts
    furthest = np.concatenate(truths)[np.argsort(-np.concatenate(distances))[: int(flagged)]].sum()
    scores = {
        "uses: precision": right / max(flagged, 1),
        "uses: recall": right / hidden,
        "uses: precision of the furthest": furthest / max(flagged, 1),
        "uses: recall of the furthest": furthest / hidden,
        "uses: share hidden": np.concatenate(truths).mean(),
        "senses: precision": true_groups / max(groups, 1),
        "senses: recall": found / sum(lacking),
    }
    if not all(lacking):
        scores["words: AUC"] = roc_auc_score(lacking, tops)
        scores["words: AUC of the mean distance"] = roc_auc_score(
            lacking, [own.mean() for own in distances]
        )
        scores["words: false alarms"] = np.mean(np.array(tops)[~np.array(lacking)] > 0)
    return scores


def fit_unexplained(words, kind):
    """A branch counts as hidden by the share of it that is, and each trial counts alike."""
    from sklearn.linear_model import LogisticRegression

    features, shares, weights = [], [], []
    for units, known, hidden in trials(words, by_gloss=False):
        parts = outliers.branches(units, LEAST_GROUP)
        sizes = parts.sum(axis=1)
        features.append(outliers.evidence(units, parts, known)[0])
        shares.append(parts[:, hidden].sum(axis=1) / sizes)
        weights.append(10 * sizes / sizes.sum())
    x, share, weight = np.vstack(features), np.concatenate(shares), np.concatenate(weights)
    # The last column is a bare distance, which only a sense space makes alike for all words.
    x[:, -1] *= kind == "senses"
    both = np.concatenate([weight * share, weight * (1 - share)])
    model = LogisticRegression(max_iter=500).fit(np.vstack([x, x]), np.repeat([1, 0], len(x)), both)
    return tuple(round(float(value), 2) for value in (*model.coef_[0], *model.intercept_))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store")
    parser.add_argument("corpus")
    parser.add_argument("--transform", default="auto")
    for flag in ("--fit", "--all", "--glosses"):
        parser.add_argument(flag, action="store_true")
    options = parser.parse_args()
    words, graft, kind = read_words(options)
    print(f"{len(words)} words, {sum(len(word.senses) for word in words):,} uses", flush=True)
    sources = {"by uses": False} | ({"by glosses": True} if options.glosses else {})
    if options.fit:
        print(fit_spread(words))
        print(f"WEIGHTS[{kind!r}] =", fit_unexplained(words, kind))
        return
    parts = {"spread": score_spread(words)} | {
        f"unexplained {by}": score_unexplained(trials(words, by_gloss), kind)
        for by, by_gloss in sources.items()
    }
    if graft is not None:
        cases = (trial(graft, 2, generator(seed, "graft")) for seed in range(20))
        parts["graft without surgery"] = score_unexplained(cases, kind)
    for part, values in parts.items():
        print(part, *(f"  {value:.3f}  {name}" for name, value in values.items()), sep="\n")


if __name__ == "__main__":
    main()
