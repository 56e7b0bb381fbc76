"""Pairs of uses in two languages, in a made-up model that blurs the second language."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit
from sklearn import metrics

import sensebase
from sensebase.analysis.induction.methods import Method
from sensebase.analysis.sense_space import functions
from sensebase.analysis.sense_space.mapping import Crossing, SenseSpace
from sensebase.analysis.sense_space.pairs import calibrate, calibration_error
from sensebase.analysis.sense_space.translations import Aligned, with_crossing
from sensebase.analysis.transforms import Transform
from sensebase.errors import InputError
from sensebase.schema.arrays import unit_rows
from tests.analysis.induction.planted import plain_uses, planted_units, store_uses
from tests.analysis.sense_space.test_learning import space_of
from tests.analysis.sense_space.world import vectors_of
from tests.stores import bank_records, column, one


def identity(dimension, **more):
    eye, zeros = np.eye(dimension, dtype=np.float32), np.zeros(dimension, np.float32)
    return SenseSpace(zeros, zeros + 1, eye, eye, zeros, 0 * eye, zeros, 8.0, 0.6, **more)


def translated(seed, words=150, uses=8, dimension=64):
    """Each word has two senses. A translation is its original with noise and an offset."""
    random = np.random.default_rng(seed)
    senses = np.arange(words * uses) // (uses // 2)
    originals = (
        random.normal(size=(words, dimension))[senses // 2]
        + 0.6 * random.normal(size=(2 * words, dimension))[senses]
        + 0.5 * random.normal(size=(len(senses), dimension))
    ).astype(np.float32)
    others = (originals + 0.7 * random.normal(size=originals.shape) + 0.5).astype(np.float32)
    lemmas, languages = (senses // 2).astype(str), np.full(len(senses), "fr")
    return Aligned(originals, others, lemmas, languages, np.arange(len(senses)))


def test_the_curve_is_calibrated_on_judged_pairs_that_it_never_saw():
    def judged(aligned, seconds):
        """Each word's first use, with one of its own sense and one of the other."""
        firsts = unit_rows(aligned.originals[::8])
        cosines = [np.vecdot(firsts, unit_rows(seconds[other::8])) for other in (1, 4)]
        return np.concatenate(cosines).astype(float), np.repeat([True, False], len(firsts))

    known, fresh = translated(0), translated(1, words=1000)
    senses = identity(64, lemmas=frozenset(known.lemmas))
    senses = replace(senses, **calibrate(*judged(known, known.originals))._asdict())
    senses = SenseSpace.from_bytes(
        with_crossing(senses, known, np.random.default_rng(0)).to_bytes()
    )
    cosines, same = judged(fresh, fresh.others)
    assert calibration_error(senses.probability(cosines), same) > 0.3
    assert calibration_error(senses.probability(cosines, True), same) < 0.08


@pytest.fixture
def crossed(db, tiny_model, monkeypatch):
    """A real model, with a space whose two curves are known."""
    a, b = "The [bank] raised its rates.", "Two [banks] closed again."
    db.ingest(bank_records(), corpus="c", model=tiny_model)
    records = [{"text": a, "language": "en"}, {"text": b, "language": "fr"}, {"text": b + "."}]
    db.ingest(records, corpus="d", model=tiny_model)
    ids = column(db, "SELECT token_id FROM tokens WHERE is_target AND corpus = 'd' ORDER BY 1")
    cosine = one(db, "SELECT cosine(embed(?), embed(?))", a, b)

    def use(axes):
        senses = identity(32, crossing=None if axes is None else Crossing(3.0, 0.2, axes))
        monkeypatch.setattr(functions, "sense_space", lambda *_: senses)

    within, across = (
        pytest.approx(expit(x), abs=2e-3) for x in (8 * cosine - 4.8, 3 * cosine - 0.6)
    )
    return SimpleNamespace(a=a, b=b, ids=ids, use=use, within=within, across=across)


def test_stated_and_stored_languages_choose_the_curve(db, crossed):
    crossed.use(np.zeros((32, 1), np.float32))
    english, french, unknown = crossed.ids
    assert db.same_sense(english, french) == crossed.across != db.same_sense(crossed.a, crossed.b)
    assert db.same_sense(english, french, languages="en") == crossed.within
    assert db.same_sense(crossed.a, crossed.b, languages=["eng", "en"]) == crossed.within
    assert db.same_sense(crossed.a, crossed.b, languages="en,fr") == crossed.across
    assert db.same_sense(english, unknown) == db.same_sense(english, unknown, languages="en")
    for languages in ("'en,fr'", "['en', 'fr']"):
        query = f"SELECT same_sense(?, ?, languages := {languages})"
        assert one(db, query, crossed.a, crossed.b) == crossed.across
    for bad in ("en,fr,de", "en,", "nonsense!", [], 3):
        with pytest.raises(InputError, match="languages"):
            db.same_sense(english, french, languages=bad)


def test_sentences_far_apart_on_the_language_axes_are_in_two(db, crossed, caplog):
    crossed.use(1000 * np.eye(32, dtype=np.float32))
    assert db.same_sense(crossed.a, crossed.a) == pytest.approx(expit(3.2), abs=1e-3)
    assert "two languages" not in caplog.text
    assert db.same_sense(crossed.a, crossed.b) == crossed.across
    assert db.same_sense(crossed.ids[0], crossed.b) == crossed.across
    assert "seem to be in two languages" in caplog.text


def test_a_space_without_translations_says_that_it_is_not_calibrated(db, crossed, caplog):
    crossed.use(None)
    assert db.same_sense(*crossed.ids[:2]) == crossed.within
    assert "not calibrated across languages" in caplog.text


def test_learn_keeps_the_curve_and_evaluate_uses_it(own_copy):
    random = np.random.default_rng(0)

    def blurred(vectors):
        return vectors + random.normal(2, 0.8, vectors.shape).astype(np.float32)

    english = np.vstack([vectors_of([0, 1] * 6, [7, word]) for word in range(40)])
    records = [
        {"text": f"[train{row // 12}]", "language": language, "parallel_id": str(row)}
        for language in ("en", "de")
        for row in range(len(english))
    ]
    store_uses(own_copy, records, np.vstack([english, blurred(english)]), corpus="news")
    own_copy.learn(train="train", translations="news", replace=True, progress=False)
    senses = space_of(sensebase.open(own_copy.path))
    assert senses.crossing.midpoint < senses.midpoint

    records = [
        {"text": f"A [w{pair}].", "pair": pair, "same": "TF"[pair % 2], "language": language}
        for pair in range(60)
        for language in ("en", "de")
    ]
    vectors = np.vstack([vectors_of([0, pair % 2], [4, pair]) for pair in range(60)])
    vectors[1::2] = blurred(vectors[1::2])
    ids = store_uses(own_copy, records, vectors, corpus="pairs")
    query = f"SELECT same_sense(a, b) FROM (SELECT unnest({ids[::2]}) a, unnest({ids[1::2]}) b)"
    chances, same = np.array(column(own_copy, query)), np.arange(60) % 2 == 0
    rows = {row["measure"]: row["score"] for row in own_copy.evaluate(corpus="pairs")}
    assert rows["accuracy"] == pytest.approx(100 * np.mean((chances > 0.5) == same))
    assert rows["calibration_error"] == pytest.approx(calibration_error(chances, same), abs=1e-4)


def test_a_multilingual_space_does_not_cluster_by_inflection():
    units, senses = planted_units([30, 30], noise=0.3, shared=0)
    forms = np.arange(60) % 3 // 2
    units[forms == 1] = unit_rows(units[forms == 1] + 1.8 * planted_units([1], seed=7, shared=0)[0])

    def ari(crossing):
        transform = Transform(senses=identity(48, crossing=crossing))
        found = Method().cluster(plain_uses(forms), units, transform)
        return metrics.adjusted_rand_score(senses, found)

    assert ari(None) < 0.8
    assert ari(Crossing(1, 0, np.zeros((48, 1), np.float32))) == 1
