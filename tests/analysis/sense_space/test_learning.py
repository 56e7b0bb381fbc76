import json

import numpy as np
import pytest
from scipy.special import expit
from sklearn import metrics

import sensebase
from sensebase.analysis.sense_space import finding
from sensebase.analysis.sense_space.finding import find_sense_space
from sensebase.analysis.sense_space.mapping import SenseSpace
from sensebase.analysis.sense_space.pairs import auc, calibrate, calibration_error
from sensebase.analysis.sense_space.translations import aligned_words
from sensebase.errors import InputError, QueryError
from sensebase.store.log.entries import Space
from tests.analysis.induction.planted import store_uses
from tests.analysis.sense_space.world import TRAINING, store_words, vectors_of
from tests.stores import bank_records, column, one


def space_of(db, model="m", layer=1):
    return find_sense_space(db._store.session(), Space(model, layer))


def test_it_carries_over_to_words_that_it_never_saw(world):
    [row] = world.learnt
    assert row["auc"] > 0.99 > 0.8 > row["raw_auc"]
    assert row["uses"] + row["held_out"] == 140 * 12
    assert len(space_of(world.db).lemmas) == row["words"] < 140


def test_a_few_labelled_words_are_enough_and_gold_is_not_read(db):
    ids, _ = store_words(db, "c", {f"w{number}": [0, 1] * 30 for number in range(4)})
    db.label(
        [{"token_id": int(i), "label": "ab"[n % 2]} for n, i in enumerate(ids[:180])], save="s"
    )
    result = db.learn(labels="s", progress=False)
    assert (result[0]["words"], result[0]["uses"], result[0]["held_out"]) == (3, 144, 36)
    assert "too few to say how other words will fare" in result.notes[0]
    assert space_of(db).lemmas == {"w0", "w1", "w2"}
    assert db.sql("SELECT train, labels FROM sense_spaces").fetchall() == [("c", "s")]


def test_the_seed_repeats_and_learning_again_replaces(world, own_copy):
    with pytest.raises(sensebase.QueryError, match=r"already, learnt from train.*replace=True"):
        own_copy.learn(train="train", progress=False)
    result = own_copy.learn(train="train", replace=True, progress=False)
    assert "replaces the one learnt from train" in result.notes[-1]
    assert one(own_copy, "SELECT count(*) FROM sense_spaces") == 1
    assert space_of(own_copy)(world.vectors) == pytest.approx(space_of(world.db)(world.vectors))


def test_it_outlives_upkeep_and_travels_with_its_model(world, own_copy, tmp_path):
    own_copy.drop(corpus="train")
    own_copy.compact()
    assert len(own_copy.verify()) == 0
    own_copy.extract(tmp_path / "part", corpus="test")
    merged = sensebase.open(tmp_path / "merged", create=True)
    merged.merge(tmp_path / "part")
    assert np.array_equal(space_of(merged)(world.vectors), space_of(world.db)(world.vectors))
    merged.drop(model="m")
    assert one(merged, "SELECT count(*) FROM sense_spaces") == 0


def test_it_can_be_dropped_alone(own_copy):
    with pytest.raises(InputError, match="to drop, with model="):
        own_copy.drop(corpus="test", sense_space=True)
    own_copy.drop(model="m", sense_space=True)
    assert space_of(own_copy) is None
    assert "standardized" in " ".join(own_copy.induce("word8").notes)


def test_what_cannot_be_learnt_from(world, db):
    with pytest.raises(QueryError, match="Several corpora have senses"):
        world.db.learn()
    with pytest.raises(QueryError, match="needs sentences in 'en' and their translations"):
        world.db.learn(train="train", translations="test", replace=True)
    store_words(db, "c", {"oak": [0] * 9, "elm": [0] * 9})
    for where in (None, "false"):
        with pytest.raises(QueryError, match="words with several senses"):
            db.learn(where=where)


def test_translations_are_aligned_despite_a_languages_offset(own_copy):
    random = np.random.default_rng(2)
    offset = vectors_of([0] * 400, 5).mean(axis=0) * 2 - 2
    english = np.vstack([vectors_of([0], [3, row]) for row in range(600)])
    records = [
        {"text": "a b c d", "language": language, "parallel_id": str(row)}
        for language in ("en", "de")
        for row in range(150)
    ]
    own_copy.ingest(records, corpus="news")
    ids = column(own_copy, "SELECT token_id FROM tokens WHERE corpus = 'news' ORDER BY 1")
    german = english.reshape(150, 4, -1)[:, random.permutation(4)].reshape(600, -1) + offset
    own_copy.add_vectors(ids, np.vstack([english, german]), model="m", layer=1)

    pairs = aligned_words(own_copy._store.session(), Space("m", 1), "news", "en")
    assert len(pairs.originals) == 600
    assert pairs.others - offset == pytest.approx(pairs.originals, abs=0.02)

    own_copy.learn(train="train", translations="news", replace=True, progress=False)
    senses, fresh = space_of(own_copy), vectors_of([0, 1, 2, 3] * 5, 9)
    # The other language must keep its senses apart, and not shrink to a point.
    cosines = senses(fresh + offset) @ senses(fresh + offset).T
    assert np.diag(cosines, 4).mean() > np.diag(cosines, 1).mean() + 0.1


def test_a_shipped_space_is_bound_to_the_weights_and_the_layer(
    db, tiny_model, tmp_path, monkeypatch
):
    db.ingest(bank_records(), corpus="c", model=tiny_model, name="tiny", layers="2-3")
    db.embed(tiny_model, name="other", subwords="first")
    store_uses(db, [{"text": "A [bank]."}], np.ones((1, 32)), corpus="d", model="bert-base-cased")
    fingerprint = one(db, "SELECT fingerprint FROM models WHERE model = 'tiny'")
    eye, zeros = np.eye(32, dtype=np.float32), np.zeros(32, np.float32)
    identity = SenseSpace(zeros, zeros + 1, eye, eye, zeros, 0 * eye, zeros, 4.0, 0.5)
    (tmp_path / "tiny.npz").write_bytes(identity.to_bytes())
    binding = {"file": "tiny.npz", "revision": "0" * 40, "layer": 3, "fingerprints": [fingerprint]}
    (tmp_path / "bindings.json").write_text(json.dumps([binding]))
    monkeypatch.setattr(finding, "SHIPPED", tmp_path)
    monkeypatch.setattr(finding, "BINDINGS", tmp_path / "bindings.json")

    named = [("tiny", 3), ("tiny", 2), ("other", 3), ("bert-base-cased", 1)]
    assert [space_of(db, *space) is not None for space in named] == [True, False, False, False]
    with pytest.raises(QueryError, match=r"db.learn\(.*or use the shipped one with layer=3"):
        db.same_sense(0, 1, layer=2)
    a, b = "The [bank] raised its rates.", "Two [banks] closed again."
    cosine = one(db, "SELECT cosine(embed(?), embed(?))", a, b)
    stored = one(db, "SELECT token_id FROM occurrences WHERE is_target AND text LIKE 'Two%'")
    expected = pytest.approx(expit(4 * (cosine - 0.5)), abs=1e-3)
    assert db.same_sense(a, b) == expected
    assert db.same_sense(a, stored) == expected
    assert one(db, "SELECT same_sense(?, ?)", a, b) == expected


def test_the_shipped_files_are_whole_and_keep_the_test_words_out():
    bindings = json.loads(finding.BINDINGS.read_text())
    assert {b["file"] for b in bindings} == {path.name for path in finding.SHIPPED.glob("*.npz")}
    for binding in bindings:
        senses = SenseSpace.from_bytes((finding.SHIPPED / binding["file"]).read_bytes())
        assert np.linalg.norm(senses(np.ones((1, 768)))) == pytest.approx(1)
        assert len(senses.lemmas) > len(TRAINING)
        assert not senses.lemmas & {"plane", "graft", "market", "wait", "line", "seminar"}


def test_the_scores_of_pairs():
    random = np.random.default_rng(0)
    cosines = random.uniform(0, 1, 40_000).round(2)
    same = random.random(len(cosines)) < expit(8 * (cosines - 0.5))
    assert auc(cosines, same) == pytest.approx(metrics.roc_auc_score(same, cosines))
    # Dropping most pairs of one kind changes the prior odds, and must not move the curve.
    kept = same | (random.random(len(same)) < 0.3)
    assert calibrate(cosines[kept], same[kept]) == pytest.approx((8, 0.5), rel=0.05)
    stated, truth = np.array([0.9, 0.9, 0.2, 0.2]), np.array([True, False, False, False])
    assert calibration_error(stated, truth) == pytest.approx((0.4 + 0.2) / 2)
