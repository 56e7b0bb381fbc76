"""Choose the settings of `induce --method auto` on half of the lemmas, or score the other half.

    python benchmarks/induction_auto.py choose STORE    prints the Settings of induction/auto.py
    python benchmarks/induction_auto.py score STORE     scores the shipped ones on held-out lemmas

STORE holds SemCor as the corpus `semcor`, and its default model and layer are used.
"""

import argparse
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

import sensebase
from sensebase.analysis.induction.auto import (
    Settings,
    Surface,
    auto,
    candidate_splits,
    without_surface,
)
from sensebase.analysis.induction.methods import METHODS, sample_rows
from sensebase.analysis.induction.scores import MIN_USES, agreement
from sensebase.analysis.induction.words import (
    COLUMNS,
    generator,
    group_words,
    surface_of,
    with_vectors,
)
from sensebase.analysis.uses import Scope, select_uses
from sensebase.schema.arrays import codes, unit_rows
from sensebase.store.sql.selection import Selection

# The first byte of the lemma's SHA-256 is even.
TUNING = "contains('02468ace', sha256(lemma_key(lemma))[2])"
FORM_WEIGHTS = (0.7,)
THRESHOLDS = (0.41, 0.42, 0.43)
LATER_THRESHOLDS = (0.7, 0.8)
# The points of accuracy by which the settings must beat one cluster, on all the tuning words.
MARGIN = 0.25
MOST_USES = 300


class Example(NamedTuple):
    units: np.ndarray
    surface: Surface
    senses: np.ndarray


def tuning_words(db):
    session = db._store.session()
    space = session.state.space()
    scope = Scope(Selection("semcor", f"sense IS NOT NULL AND {TUNING}"))
    uses, _ = select_uses(session, scope, [space], COLUMNS)
    surface, senses = surface_of(uses), codes(uses["sense"])
    words = [word for word in group_words(uses) if len(word.rows) >= MIN_USES]
    for word, matrix in with_vectors(session.vectors(space), uses["token_id"].to_numpy(), words):
        kept = sample_rows(len(matrix), MOST_USES, generator(0, word.lemma))
        rows = word.rows[kept]
        yield Example(unit_rows(matrix[kept]), surface.take(rows), senses[rows])


def outcomes(parts, senses):
    """1 where a split gains as many right uses as its part has, 0 where it loses as many."""
    indicators = (senses[:, None] == np.unique(senses)).astype(int)
    inside = parts @ indicators
    outside = indicators.sum(axis=0) - inside
    right = inside[:, :, None] + outside[:, None, :]
    same = np.arange(indicators.shape[1])
    right[:, same, same] = np.maximum(inside, outside)
    gains = right.max(axis=(1, 2)) - indicators.sum(axis=0).max()
    return (gains / parts.sum(axis=1) + 1).clip(0, 2) / 2


def fitted(words, form_weight):
    """The logistic model of the outcome of every candidate split. Each word counts once."""
    evidence, targets, weights = [], [], []
    for word in words:
        points = without_surface(word.units, word.surface, form_weight)
        parts, found = candidate_splits(points, word.surface.forms)
        if len(parts):
            evidence.append(found)
            targets.append(outcomes(parts, word.senses))
            weights.append(np.full(len(parts), 1 / len(parts)))
    evidence, targets, weights = map(np.concatenate, (evidence, targets, weights))
    model = LogisticRegression(C=100, max_iter=1000).fit(
        np.vstack([evidence, evidence]),
        np.repeat([1, 0], len(targets)),
        np.concatenate([weights * targets, weights * (1 - targets)]),
    )
    coefficients = tuple(model.coef_[0].round(2).tolist())
    return Settings(form_weight, coefficients, round(float(model.intercept_[0]), 2))


def choose(db):
    """Of the settings that beat one cluster by MARGIN, those with the best ARI where it counts."""
    words = list(tuning_words(db))
    ambiguous = np.array([np.ptp(word.senses) > 0 for word in words])
    baseline = np.array([agreement(word.senses, 0 * word.senses).accuracy for word in words])
    print(f"{len(words)} words, {ambiguous.sum()} ambiguous")
    print("form_weight threshold later  gain  gain_ambiguous  ari_ambiguous")
    tried = []
    for model in (fitted(words, weight) for weight in FORM_WEIGHTS):
        for first, later in product(THRESHOLDS, LATER_THRESHOLDS):
            settings = replace(model, threshold=first, later_threshold=later)
            scores = [agreement(w.senses, auto(w.units, w.surface, settings)) for w in words]
            gains = np.array([score.accuracy for score in scores]) - baseline
            ari = np.array([score.ari for score in scores])[ambiguous].mean()
            tried.append((min(gains.mean(), MARGIN), ari, settings))
            print(
                f"{model.form_weight:11} {first:9} {later:5} {gains.mean():+5.2f} "
                f"{gains[ambiguous].mean():+15.2f} {ari:14.3f}",
                flush=True,
            )
    print(max(tried, key=lambda trial: trial[:2])[2])


def score(db):
    for methods in (["auto", "dominant-sets"], METHODS):
        print(db.induce(method=methods, corpus="semcor", where=f"NOT {TUNING}"), end="\n\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("step", choices=["choose", "score"])
    parser.add_argument("store")
    arguments = parser.parse_args()
    {"choose": choose, "score": score}[arguments.step](sensebase.open(arguments.store))
