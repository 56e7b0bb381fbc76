"""Fit and measure how `unexplained` finds, by definitions alone, a sense that a dictionary lacks.

    python benchmarks/hidden_senses.py SEMCOR_STORE ELEXIS_STORE

The first store has SemCor and WordNet, and the second is made by benchmarks/elexis.py. Each sense
with three uses or more is hidden in turn, and also none. Half of the lemmas fit the weights that
are printed, and the other half are scored. SemCor's lemmas are those that the sense space was not
learnt from, and the definition map is refitted without them.
"""

import sys
import zlib
from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

import sensebase
from sensebase.analysis.lexicography import outliers
from sensebase.analysis.lexicography.unexplained import headwords, lemmas_and_definitions
from sensebase.analysis.sense_space.finding import sense_space
from sensebase.analysis.sense_space.learning import learnt_definition_map
from sensebase.analysis.wsd import lexicon
from sensebase.schema.quoting import literal_list
from sensebase.store.sql.selection import Selection

LEAST_GROUP, MOST_USES, MOST_SENSES, FALSE_ALARMS = 3, 100, 12, 0.15


class Case(NamedTuple):
    corpus: str
    dictionary: str
    is_for_fitting: bool
    kind: str
    units: np.ndarray
    senses: list
    word: outliers.Defined
    hidden: np.ndarray


def tagged_words(session, corpus, inventory, least, left_out=()):
    training = lexicon.Training(session, Selection(corpus), [session.state.space()])
    lemmas = sorted(set(training.all_uses["lemma"].drop_null().to_pylist()) - set(left_out))
    listed = lexicon.read_lexicon(training, lemmas, inventory=inventory, one_inventory=True)
    for lemma in lemmas:
        for pos in ("NOUN", "VERB", "ADJ", "ADV"):
            senses = [s for s in listed.senses(lexicon.Word((lemma,), pos)) if s.entry]
            if 1 < len(senses) <= MOST_SENSES and sum(len(s.uses) for s in senses) >= least:
                yield senses


def cases(session, name, words, definition_map):
    """As in a small dictionary, a sense has its gloss and at most one example."""
    space = session.state.space()
    mapping = sense_space(session, space)
    entries = [[s.entry._replace(examples=s.entry.examples[:1]) for s in ss] for ss in words]
    glosses = map(mapping, headwords(session, space, [e for listed in entries for e in listed]))
    mapped = lemmas_and_definitions(session, definition_map, entries)
    for senses, definitions in zip(words, mapped, strict=True):
        known = [outliers.KnownSense(sense.name, next(glosses), is_gloss=True) for sense in senses]
        gold = np.repeat(range(len(senses)), [len(sense.uses) for sense in senses])
        rows = np.random.default_rng(0).permutation(len(gold))[:MOST_USES]
        raw = session.vectors(space).take(np.concatenate([s.uses for s in senses])[rows])
        word = outliers.Defined(definition_map.words(raw), definitions[1:], definitions[0])
        units, gold, fits = mapping(raw), gold[rows], zlib.crc32(senses[0].lemma.encode()) % 2
        sizes = np.bincount(gold, minlength=len(senses))
        for hidden in (None, *np.flatnonzero(sizes >= LEAST_GROUP)):
            kind = "commonest" if hidden == sizes.argmax() else "other"
            for dictionary, kept in dictionaries(senses, sizes, hidden):
                left = word._replace(definitions=word.definitions[kept])
                listed = [sense for sense, is_kept in zip(known, kept, strict=True) if is_kept]
                yield Case(name, dictionary, fits, kind, units, listed, left, ~kept[gold])


def dictionaries(senses, sizes, hidden):
    """Which senses are left when one is hidden, in each way of hiding it."""
    others = np.arange(len(senses)) != hidden
    yield "one sense", others
    if np.count_nonzero(sizes) > 1:
        yield "one sense and all unused ones", others & (sizes > 0)
    classes = np.array([sense.entry.category for sense in senses])
    if classes[0] and senses[0].pos in ("NOUN", "VERB"):
        kept = others if hidden is None else classes != classes[hidden]
        if kept.any():
            yield "a whole supersense", kept


def fitted(tuning):
    """Logistic regression, in which a case's hidden uses weigh as much as its others.

    So does each corpus.
    """
    sizes = Counter(case.corpus for case in tuning)
    features = np.vstack([outliers.definition_evidence(*case[4:7])[0] for case in tuning])
    hidden = np.concatenate([case.hidden for case in tuning])
    weights = np.concatenate([1 / np.bincount(c.hidden)[c.hidden.astype(int)] for c in tuning])
    weights *= np.concatenate([[len(tuning) / sizes[c.corpus]] * len(c.hidden) for c in tuning])
    model = LogisticRegression(C=30, max_iter=1000).fit(features, hidden, sample_weight=weights)
    return [*model.coef_[0].round(2).tolist(), float(model.intercept_[0])]


def by_definitions(case):
    return outliers.undefined_groups(*case[4:7], least=LEAST_GROUP, min_score=0.5)


def by_headwords(case):
    """What a model without a definition map gets."""
    return outliers.outlier_groups(*case[4:6], kind="senses", least=LEAST_GROUP, min_score=0.5)


def flagged(some, method):
    """The mean share flagged, of the hidden sense's uses by its kind and of the other uses."""
    shares = defaultdict(list)
    for case in some:
        is_flagged = np.zeros(len(case.hidden), bool)
        for group in method(case):
            is_flagged[group.rows] = True
        for name, rows in ((case.kind, case.hidden), ("false alarms", ~case.hidden)):
            if rows.any():
                shares[name].append(is_flagged[rows].mean())
    return {name: (round(float(np.mean(s)), 3), len(s)) for name, s in sorted(shares.items())}


if __name__ == "__main__":
    semcor, elexis = (sensebase.open(path)._store.session() for path in sys.argv[1:])
    seen = sorted(sense_space(semcor, semcor.state.space()).lemmas)
    taught = Selection("semcor", f"lemma_key(lemma) IN {literal_list(seen)}")
    held_out = learnt_definition_map(semcor, semcor.state.space(), taught)
    words = list(tagged_words(semcor, "semcor", "wordnet", 15, seen))
    every = list(cases(semcor, "SemCor", words, held_out))
    shipped = sense_space(elexis, elexis.state.space()).definition_map
    for language in ("en", "es", "bg"):
        every += cases(elexis, "ELEXIS", list(tagged_words(elexis, language, language, 6)), shipped)
    tuning = [case for case in every if case.is_for_fitting]
    *weights, intercept = fitted(tuning)
    # The intercept is as high as the false alarms in each corpus allow.
    samples = [[case for case in tuning if case.corpus == name] for name in ("ELEXIS", "SemCor")]
    for shift in np.arange(0.1, -1, -0.05):
        outliers.DEFINITION_WEIGHTS = (*weights, round(float(intercept + shift), 2))
        alarms = (flagged(some, by_definitions)["false alarms"][0] for some in samples)
        if all(share <= FALSE_ALARMS for share in alarms):
            break
    print(outliers.DEFINITION_WEIGHTS)
    for name in sorted({case[:2] for case in every}):
        scored = [case for case in every if case[:2] == name and not case.is_for_fitting]
        for method in (by_definitions, by_headwords):
            print(*name, method.__name__, flagged(scored, method), flush=True)
