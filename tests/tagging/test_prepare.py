import shutil

import pytest

import sensebase
from sensebase import InputError
from sensebase.tagging import preparation


@pytest.fixture
def new(tmp_path):
    return sensebase.open(tmp_path / "new", create=True)


def test_a_prepared_store_embeds_only_the_text_and_is_not_prepared_twice(db, copies, embedded):
    version = db._store.log.read().version
    assert "Ready. Try: db.tag(" in db.prepare("en", **copies).notes[0]
    assert len(db.tag("it took place on the bank")) == 2
    assert set(embedded) == {"it took place on the bank"}
    assert db._store.log.read().version == version


def test_definitions_are_embedded_if_the_top_layer_has_a_map(db, copies, monkeypatch):
    defined = []
    monkeypatch.setattr(preparation, "find_definition_map", lambda _, space: space.layer == 3)
    monkeypatch.setattr(preparation, "mapped_definitions", lambda *given: defined.extend(given[-1]))
    db.prepare("en", glosses="none", **copies)
    assert defined == []
    db.prepare("en", **copies)
    # The noun *bank* is the only word with several senses.
    assert sorted(entry.gloss for entry in defined) == ["it has money", "the land by a river"]


@pytest.mark.slow
def test_it_estimates_checks_and_resumes(new, ready, copies, tiny_model, monkeypatch, caplog):
    def stop(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patched:
        patched.setattr(preparation, "gloss_vectors", stop)
        with pytest.raises(KeyboardInterrupt):
            new.prepare("english", model=tiny_model, **copies)
    assert "Embedding takes about" in caplog.text
    assert "this is not WordNet 3.0" in caplog.text
    new.prepare("english", **copies)
    text = "the bank raised rates"
    assert new.tag(text)["confidence"] == pytest.approx(ready.tag(text)["confidence"], abs=1e-3)


@pytest.mark.slow
def test_most_words_without_a_sense_get_no_vector(new, copies, tiny_model, monkeypatch):
    monkeypatch.setattr(preparation, "_WORDS_THROUGHOUT", 700)
    new.prepare("english", model=tiny_model, glosses="none", **copies)
    shares = new.sql("""
        SELECT avg((token_id IN (SELECT token_id FROM embeddings))::INT) FROM tokens
        GROUP BY is_target ORDER BY is_target
    """).fetchall()
    assert shares == [(pytest.approx(0.5, abs=0.05),), (1,)]


@pytest.mark.slow
def test_it_downloads_what_it_is_not_given(new, copies, tiny_model, monkeypatch, tmp_path):
    from sensebase.ingest import downloads

    archives = {n: shutil.make_archive(tmp_path / n, "gztar", path) for n, path in copies.items()}
    for module in (downloads, preparation):
        monkeypatch.setattr(module, "fetch", lambda name, **_: tmp_path / archives[name])
    new.prepare("english", model=tiny_model, limit=20)
    assert new.sql("SELECT count(*) FROM sentences").fetchall() == [(20,)]
    assert new.tag("the river")["lemma"] == ["river"]


def test_another_language_is_told_what_to_do(new):
    with pytest.raises(InputError, match="add that language's wordnet"):
        new.prepare("french")
