"""Fast arithmetic in a store: recorded with the model, and never added to an exact one."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sensebase
from sensebase import InputError, ModelError
from sensebase.ingest import chunks, runners
from sensebase.ingest.encoding import fast
from tests.stores import bank_records, column, cosines, files_of, one


@pytest.fixture(autouse=True)
def bfloat16(monkeypatch):
    """Any processor can emulate it."""
    monkeypatch.setattr(fast, "arithmetics", lambda _: ["bfloat16"])


@pytest.fixture
def both(db, tiny_model):
    options = {"tokens": "targets", "dtype": "float32"}
    db.ingest(bank_records(), corpus="c", model=tiny_model, name="exact", **options)
    db.embed("exact", name="quick", like="exact", fast=True, dtype="float32")
    return db


def fresh(db, model):
    return np.array(one(db, "SELECT embed('The [bank] closed.', model := ?)", model))


def test_fast_is_another_model_with_nearly_the_same_vectors(both):
    (rows, exact), (same_rows, quick) = (both.vectors(model=m) for m in ("exact", "quick"))
    assert rows["token_id"] == same_rows["token_id"]
    assert np.diag(cosines(exact, quick)).min() > 0.99
    assert np.abs(exact - quick).max() > 1e-4
    assert len(set(column(both, "SELECT fingerprint FROM models"))) == 2
    both.add_vectors(rows["token_id"], exact, model="outside", layer=1)
    recorded = dict(both.sql("SELECT model, fast FROM models").fetchall())
    assert recorded == {"exact": False, "quick": True, "outside": None}


def test_the_two_are_never_mixed(both):
    before = files_of(both.path)
    with pytest.raises(ModelError, match="with fast=False, and the two must not be mixed"):
        both.embed("exact", fast=True)
    with pytest.raises(ModelError, match="with fast=True, and"):
        both.embed("quick", fast=False)
    assert files_of(both.path) == before


@pytest.mark.slow
def test_a_name_stays_fast_unless_told_otherwise(both, cli):
    assert "'fast': True" in " ".join(cli("embed", "--model", "quick").err.split())
    assert cli("embed", "--model", "quick", "--as", "again", "--no-fast").code == 0
    models = dict(both.sql("SELECT model, fingerprint FROM models").fetchall())
    assert models["again"] == models["exact"] != models["quick"]


@pytest.fixture
def no_quick_start(tmp_path, monkeypatch):
    (tmp_path / "cache").write_text("a file, which can hold no note")
    monkeypatch.setenv("SENSEBASE_CACHE", str(tmp_path / "cache"))


@pytest.mark.slow
def test_a_short_query_is_in_float32_from_the_first_load_on(both, tmp_path, monkeypatch):
    monkeypatch.setenv("SENSEBASE_CACHE", str(tmp_path / "empty"))
    db = sensebase.open(both.path)
    first = fresh(db, "quick")
    np.testing.assert_allclose(first, fresh(db, "exact"), atol=1e-5)
    np.testing.assert_array_equal(fresh(db, "quick"), first)
    np.testing.assert_array_equal(fresh(sensebase.open(both.path), "quick"), first)


@pytest.mark.slow
def test_other_text_is_embedded_as_the_stored_text_was(no_quick_start, both):
    both.ingest([{"text": "The [bank] closed."}], corpus="one", model="quick", dtype="float32")
    stored = both.vectors("corpus = 'one' AND is_target", model="quick")[1][0]
    reopened = sensebase.open(both.path)
    np.testing.assert_allclose(fresh(reopened, "quick"), stored, atol=1e-6)
    assert np.abs(fresh(reopened, "exact") - stored).max() > 1e-4


@pytest.mark.slow
def test_a_device_without_it_can_query_but_not_add(no_quick_start, both, monkeypatch, caplog):
    monkeypatch.setattr(fast, "arithmetics", lambda _: [])
    db, before = sensebase.open(both.path), files_of(both.path)
    np.testing.assert_array_equal(fresh(db, "quick"), fresh(db, "exact"))
    assert "Fresh text is embedded in float32" in caplog.text
    fresh(db, "quick")
    with pytest.raises(ModelError, match=r"this cpu: it has no.*fast=False"):
        db.ingest([{"text": "More"}], corpus="new", model="quick")
    with pytest.raises(ModelError, match=r"this cpu: it has no.*fast=False"):
        db._lazy_models().encoder(db._store.log.read().model("quick"))
    assert files_of(both.path) == before


def test_a_run_whose_check_fails_ends_in_float32_and_says_so_once(
    db, tiny_model, monkeypatch, caplog
):
    records = [{"text": f"The {'old ' * n}[bank] closed."} for n in range(40)]
    options = {"tokens": "targets", "dtype": "float32"}
    db.ingest(records, corpus="c", model=tiny_model, name="exact", **options)
    verdicts = iter([None, None, "it fared badly"])  # The trial, and then two chunks.
    monkeypatch.setattr(fast.FastTrial, "shortfall", lambda *_: next(verdicts))
    monkeypatch.setattr("sensebase.ingest.encoding.transformer._INPUTS_WORTH_A_CHECK", 1)
    monkeypatch.setattr(chunks, "_FIRST_CHUNK_CHARACTERS", 250)
    # With one thread, the chunks reach the model in their order.
    monkeypatch.setattr(runners, "ThreadPoolExecutor", lambda *_: ThreadPoolExecutor(1))
    monkeypatch.setattr(chunks.ChunkSizer, "observe", lambda *_: None)
    db.embed("exact", name="quick", fast=True, **options)

    exact, quick = (db.vectors(model=model)[1] for model in ("exact", "quick"))
    errors = np.abs(exact - quick).max(axis=1)
    assert errors[:10].min() > 1e-4 > errors[20:].max()
    assert caplog.text.count("it fared badly. The rest is embedded in float32") == 1


def test_a_dry_run_names_the_arithmetic(db, tiny_model):
    planned = db.ingest(bank_records(), corpus="c", model=tiny_model, fast=True, dry_run=True)
    assert planned.notes[-1].endswith("on cpu, in bfloat16.")


def test_bad_uses(db, tiny_model):
    with pytest.raises(InputError, match="no model"):
        db.ingest(bank_records(), corpus="c", fast=True)
    with pytest.raises(InputError, match="True or False"):
        db.ingest(bank_records(), corpus="c", model=tiny_model, fast="int8")
