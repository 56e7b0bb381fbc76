"""Fit the weights of `--method best`, or measure what each kind of evidence is worth.

    python benchmarks/wsd_best.py fit STORE       rewrites wsd/weights.json
    python benchmarks/wsd_best.py ablate STORE    scores ALL without a map and each other kind

STORE holds WordNet, SemCor as the corpus `semcor` and Raganato's ALL as `all`, and its default
model is used. Weights are fitted on five SemCor documents, which are then not learnt from, and
on SemEval-2007. `fit` never reads the other four test sets.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.stats import rankdata

import sensebase
from sensebase.analysis.sense_space.learning import learnt_definition_map
from sensebase.analysis.wsd import best
from sensebase.analysis.wsd.best import Evidence, features
from sensebase.analysis.wsd.methods import Method
from sensebase.analysis.wsd.nearest import Targets
from sensebase.store.sql.selection import Selection
from sensebase.tagging.predictions import TestSet

HELD_OUT = "document IN ('br-c01', 'br-e30', 'br-f43', 'br-j07', 'br-k21')"
TUNING_SET = "semeval2007"
STRUCTURE = ("synset", "related", "category", "rank")
ABLATIONS = {
    "nothing": (),
    "glosses": ("headword", "gloss"),
    "examples": ("examples",),
    "related synsets": ("related",),
    "sentence and surroundings": ("context",),
    "the blend": ("blend",),
    "synsets, related synsets, categories and ranks": STRUCTURE,
}


class Word(NamedTuple):
    """`gold` is (targets, senses). A word with only one sense has no evidence."""

    evidence: Evidence | None
    gold: np.ndarray
    datasets: list[str]


class WithoutCorpus(Method):
    def training_corpus(self, *_):
        return None


def read_words(session, train, test, definition_map):
    corpus, where = (train.corpus, train.where) if train else (None, None)
    method = Method("best") if train else WithoutCorpus("best")
    task = TestSet(session, method, corpus, test.corpus, "none", test.where, where)
    (spaces,) = task.runs
    scorer = task.method.scorer(task.training, spaces, task.lexicon)
    scorer.definition_map = definition_map
    senses, datasets = (task.instances[name].to_pylist() for name in ("senses", "dataset"))
    for batch in task.batches(spaces):
        problems, vectors = task.load(batch, spaces, scorer.transform)
        found = scorer.evidence([p for p in problems if len(p[1]) > 1], vectors)
        for group in batch:
            gold = np.array([[s.name in senses[row] for s in group.senses] for row in group.rows])
            evidence = next(found) if len(group.senses) > 1 else None
            if evidence and evidence.mapped:
                # With WordNet this repeats the rank, which `tuning_words` must be able to replace.
                del evidence.mapped["order"]
            yield Word(evidence, gold, [datasets[row] for row in group.rows])


def tuning_words(session, *, corpus):
    """The shipped definition map has seen the held-out documents, so another is fitted."""
    train = Selection("semcor", f"NOT {HELD_OUT}") if corpus else None
    unseen = train and learnt_definition_map(session, session.state.space(), train)
    words = list(read_words(session, train, Selection("all", f"dataset = '{TUNING_SET}'"), unseen))
    for word in read_words(session, train, Selection("semcor", HELD_OUT), unseen):
        if corpus and word.evidence:
            # WordNet ranks senses by their counts in SemCor, which include these very answers.
            ranks = rankdata(-word.evidence.counts)
            word = word._replace(evidence=replace(word.evidence, ranks=ranks))
        words.append(word)
    return words


def without(evidence, kinds):
    views = {n: np.zeros_like(v) if n in kinds else v for n, v in evidence.views.items()}
    return replace(
        evidence,
        views=views,
        targets=Targets.alone(evidence.targets.vectors) if "context" in kinds else evidence.targets,
        nearest_example=evidence.nearest_example * ("examples" not in kinds),
        mapped={} if "map" in kinds else evidence.mapped,
        ranks=np.ones_like(evidence.ranks) if "rank" in kinds else evidence.ranks,
    )


class Choices:
    """A row of features for each candidate of each ambiguous instance."""

    def __init__(self, words, kinds=(), names=None):
        ambiguous = [word for word in words if word.evidence]
        blocks = []
        for word in ambiguous:
            found = features(without(word.evidence, kinds))
            self.names = names or [name for name in found if name != "blend" or name not in kinds]
            block = np.empty((*word.gold.shape, len(self.names)))
            for column, name in enumerate(self.names):
                block[..., column] = found[name]
            blocks.append(block.reshape(-1, len(self.names)))
        self.rows = np.vstack(blocks)
        self.gold = np.concatenate([word.gold.ravel() for word in ambiguous])
        self.sizes = np.array([len(row) for word in ambiguous for row in word.gold])
        self.starts = np.cumsum(self.sizes) - self.sizes
        self.datasets = np.array([name for word in ambiguous for name in word.datasets])

    def total(self, values):
        return np.add.reduceat(values, self.starts)

    def probabilities(self, weights):
        scores = self.rows @ [weights.get(name, 0) for name in self.names]
        odds = np.exp(scores - np.maximum.reduceat(scores, self.starts).repeat(self.sizes))
        return odds / self.total(odds).repeat(self.sizes)

    def fit(self):
        """Maximise the likelihood of gold, with a unit ridge on the standardised features."""
        spread = self.rows.std(axis=0)
        scale = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
        answerable = self.total(self.gold.astype(int)) > 0

        def loss(standard):
            likely = self.probabilities(dict(zip(self.names, standard * scale, strict=True)))
            right = np.where(answerable, self.total(likely * self.gold), 1)
            excess = likely - likely * self.gold / right.repeat(self.sizes)
            slope = scale * (self.rows.T @ (excess * answerable.repeat(self.sizes)))
            return standard @ standard / 2 - np.log(right).sum(), standard + slope

        weights = scale * minimize(loss, np.zeros(len(scale)), jac=True, method="BFGS", tol=1e-2).x
        return {n: round(float(w), 3) for n, w in zip(self.names, weights, strict=True) if w}

    def answers(self, weights):
        """Whether each instance's best sense is gold, and its confidence."""
        likely = self.probabilities(weights)
        order = np.lexsort((-likely, np.arange(len(self.sizes)).repeat(self.sizes)))
        return self.gold[order[self.starts]], likely[order[self.starts]]


def f1(words, choices, weights, *, among):
    """Every instance is answered, so this is also the accuracy."""
    right = [*zip(choices.answers(weights)[0], choices.datasets, strict=True)]
    for word in words:
        if word.evidence is None:
            right += zip(word.gold[:, 0], word.datasets, strict=True)
    return 100 * np.mean([answer for answer, dataset in right if among(dataset)])


def fit(session):
    weights = {}
    for corpus in (True, False):
        words = tuning_words(session, corpus=corpus)
        if corpus:
            weights[best.WITH_MAP_AND_CORPUS] = Choices(words).fit()
        for synsets in (True, False):
            choices = Choices(words, ("map",) if synsets else ("map", *STRUCTURE))
            weights[best.setting(corpus=corpus, synsets=synsets)] = choices.fit()
    write_weights(weights)


def write_weights(weights):
    path = Path(best.__file__).with_name("weights.json")
    path.write_text(json.dumps(best.shipped_weights() | weights, indent=2) + "\n", encoding="utf-8")
    print(f"Wrote {path}")


def ablate(session):
    print("without | tuning | ALL | the other four | ambiguous: mean confidence | right")
    alone = {
        "corpus": (),
        "corpus, ranks": STRUCTURE,
        "corpus, ranks, examples": (*STRUCTURE, "examples"),
    }
    for corpus, ablations in ((True, ABLATIONS), (False, alone)):
        tuning = tuning_words(session, corpus=corpus)
        train = Selection("semcor") if corpus else None
        test = list(read_words(session, train, Selection("all"), None))
        for name, kinds in ablations.items():
            fitted, tested = Choices(tuning, ("map", *kinds)), Choices(test, kinds)
            weights = fitted.fit()
            right, confidence = tested.answers(weights)
            figures = (
                f1(tuning, fitted, weights, among=bool),
                f1(test, tested, weights, among=bool),
                f1(test, tested, weights, among=lambda dataset: dataset != TUNING_SET),
                100 * confidence.mean(),
                100 * right.mean(),
            )
            print(name, *(f"{figure:.1f}" for figure in figures), sep=" | ", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("action", choices=("fit", "ablate"))
    parser.add_argument("store")
    arguments = parser.parse_args()
    {"fit": fit, "ablate": ablate}[arguments.action](
        sensebase.open(arguments.store)._store.session()
    )
