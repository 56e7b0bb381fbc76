import os
import time
from dataclasses import replace

import pytest

import sensebase
from sensebase import InputError, QueryError, StoreError
from sensebase.store.log.commits import Log
from sensebase.store.log.entries import Change, Space, Sweep
from sensebase.store.writes import commit_vectors, write_vectors
from tests.store.damage import NEAREST_SENSES, as_the_first_release_wrote_it, entries
from tests.store.faults import StoppedError, stop
from tests.stores import bank_records, column, contents, files_of, fill, one, token_ids, vectors_for


@pytest.fixture
def two_models(db):
    """The corpora c and d, with `m` at layers 1 and 2 and `n` at layer 5."""
    fill(db)
    db.ingest(bank_records()[:2], corpus="d")
    ids = token_ids(db)
    for model, layer in (("m", 1), ("m", 2), ("n", 5)):
        db.add_vectors(ids, vectors_for(ids), model=model, layer=layer)
    return db


def spaces(db):
    return column(db, "SELECT DISTINCT corpus || model || layer FROM embeddings ORDER BY 1")


def data_files(db):
    return sorted(db.path.glob("data/*/*"))


@pytest.mark.parametrize(
    ("dropped", "left", "default"),
    [
        ({"corpus": "c"}, ["dm1", "dm2", "dn5"], ("m", 1)),
        ({"model": "n"}, ["cm1", "cm2", "dm1", "dm2"], ("m", 1)),
        ({"model": "m"}, ["cn5", "dn5"], ("n", 5)),
        ({"model": "m", "layers": 1}, ["cm2", "cn5", "dm2", "dn5"], ("m", 2)),
        ({"model": "m", "corpus": "d"}, ["cm1", "cm2", "cn5", "dn5"], ("m", 1)),
    ],
)
def test_drop(two_models, dropped, left, default):
    db, before = two_models, files_of(two_models.path)
    planned = db.drop(**dropped, dry_run=True)
    assert files_of(db.path) == before
    assert db.drop(**dropped).table == planned.table
    assert spaces(db) == left
    assert tuple(db.default()[0].values()) == default
    assert len(db.verify()) == 0


@pytest.mark.parametrize(
    "dropped",
    [
        {},
        {"corpus": "x"},
        {"model": "x"},
        {"layers": 1},
        {"model": "m", "layers": 0},
        {"labels": "x"},
    ],
)
def test_a_mistaken_drop_drops_nothing(two_models, dropped):
    before = files_of(two_models.path)
    with pytest.raises((InputError, QueryError)):
        two_models.drop(**dropped)
    assert files_of(two_models.path) == before


def test_only_default_changes_the_default(two_models):
    assert two_models.default()[0] == {"model": "m", "layer": 1}
    assert two_models.default("n")[0] == {"model": "n", "layer": 5}
    assert two_models.neighbors(token_id=0)[0]["model"] == "n"
    with pytest.raises(QueryError, match="only at 1-2"):
        two_models.default("m", layer=0)


def test_ids_are_never_reused(db):
    ids = fill(db)
    db.drop(corpus="c")
    db.ingest(bank_records(), corpus="c")
    assert token_ids(db).min() > ids.max()


def test_compact_merges_and_keeps_old_files_for_the_grace_period(db):
    for record in bank_records():
        db.ingest([record], corpus="c")
        ids = token_ids(db)
        db.add_vectors(ids, vectors_for(ids), model="m", layer=1)
    before, old_files = contents(db), data_files(db)
    # It is the time since a file left the log that counts, not its age.
    for path in old_files:
        os.utime(path, (0, time.time() - 7 * 86400))
    assert db.compact()[0] == {"merged": 15, "into": 3, "deleted": 0, "bytes": 0}
    assert all(path.exists() for path in old_files)
    assert db.compact(grace=0)[0]["deleted"] == 15
    assert len(data_files(db)) == 3
    assert contents(db) == before
    assert len(db.verify()) == 0


def test_compact_clears_stale_derived_data_and_leaves_what_is_not_ours(two_models):
    db = two_models
    for senses in (NEAREST_SENSES, NEAREST_SENSES.replace("'m', layer := 1", "'n', layer := 5")):
        db.sql(f"FROM {senses}").fetchall()
    (db.path / "notes.txt").write_text("mine")
    db.drop(model="m")
    db.compact(grace=0)
    assert len(list(db.path.glob("derived/*"))) == 1
    assert (db.path / "notes.txt").exists()


@pytest.mark.parametrize("already_deleted", [True, False])
def test_a_file_cleared_under_a_writer_is_never_committed(db, already_deleted):
    ids, log = fill(db), Log(db.path)
    tokens = db.sql("FROM tokens ORDER BY token_id").to_arrow_table()
    file = write_vectors(db.path, Space("m", 0), tokens, vectors_for(ids), dtype="float16")
    if already_deleted:
        db.compact(grace=0)
    else:
        log.commit(lambda _: Change("sweep", [Sweep([file.path])]))
    with pytest.raises(StoreError, match="cleared by `compact`"):
        log.commit(lambda _: Change("embed", [file]))
    assert len(db.verify()) == 0


def test_vectors_of_dropped_text_or_models_are_not_committed(two_models):
    db, log = two_models, Log(two_models.path)
    tokens = db.sql("FROM tokens WHERE corpus = 'd'").to_arrow_table()
    model, vectors = log.read().model("m"), vectors_for(range(len(tokens)))
    late = [write_vectors(db.path, Space("m", 0), tokens, vectors, dtype="float16") for _ in "12"]
    db.drop(corpus="d")
    assert commit_vectors(log, model, late[:1]) == []
    db.drop(model="m")
    with pytest.raises(StoreError, match="was dropped"):
        commit_vectors(log, model, late[1:])


def test_a_compaction_that_was_stopped_before_indexing_is_finished_by_the_next(db, monkeypatch):
    for record in bank_records():
        db.ingest([record], corpus="c")
        ids = token_ids(db)
        db.add_vectors(ids, vectors_for(ids), model="m", layer=1)
    db.index(progress=False)
    with monkeypatch.context() as patch, pytest.raises(StoppedError):  # noqa: PT012
        patch.setattr("sensebase.store.index.building.build_segment", lambda *_: stop())
        db.compact(grace=0, progress=False)
    assert db.compact(grace=0, progress=False).notes[0].startswith("Indexed m, layer 1")
    assert len(list(db.path.glob("derived/*/*/*.faiss"))) == 1


@pytest.mark.slow
def test_a_corpus_that_grows_a_sentence_at_a_time_stays_in_few_files(db):
    texts = [f"Word {number}" for number in range(35)]
    for text in texts:
        db.ingest([{"text": text}], corpus="c")
    assert len(Log(db.path).read().files) == 2 * (2 + 3)
    assert column(db, "SELECT text FROM sentences ORDER BY sentence_id") == texts
    assert len(db.ingest([{"text": texts[0]}], corpus="c")) == 0
    assert len(db.verify()) == 0


@pytest.mark.parametrize("layer", [2**31, 2**70, -1])
def test_an_impossible_layer_is_refused(db, layer):
    ids = fill(db)
    with pytest.raises(InputError, match="real layer number, 0 to"):
        db.add_vectors(ids, vectors_for(ids), model="m", layer=layer)


def flip_a_byte(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 3] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("damage", "problem"),
    [(flip_a_byte, "checksum"), (os.unlink, "missing"), (lambda p: os.truncate(p, 9), "9 bytes")],
)
def test_damaged_vectors_are_named_set_aside_and_recomputed(db, cli, tiny_model, damage, problem):
    db.ingest(bank_records(), corpus="c", model=tiny_model, layers=[1, 2])
    before = contents(db)
    (path,) = db.path.glob("data/embeddings/*layer1*")
    damage(path)
    report = cli("verify")
    assert report.code == 1
    assert path.name in report.out
    assert problem in report.out
    assert cli("verify", "--set-aside").code == 0
    assert "Unfinished" in cli("info").out
    assert db.embed(tiny_model, layers=[1, 2])["layer"] == [1]
    assert "Unfinished" not in cli("info").out
    assert cli("verify").code == 0
    assert contents(db) == before


def test_damaged_text_is_named_and_never_set_aside(db, cli):
    fill(db)
    (path,) = db.path.glob("data/tokens/*")
    os.truncate(path, 20)
    assert "sensebase verify" in cli("sql", "FROM tokens").err
    assert cli("verify", "--set-aside").code == 1
    assert path.exists()


def test_verify_checks_references(db):
    fill(db)
    log = Log(db.path)
    (vectors,), (sentences,) = (log.read().table_files(t) for t in ("embeddings", "sentences"))
    twin = replace(vectors, path="data/embeddings/twin.parquet")
    os.link(db.path / vectors.path, db.path / twin.path)
    log.commit(lambda _: Change("test", [twin], [sentences]))
    assert db.verify()["problem"] == ["repeats the id 0", "lists 0 sentences of c, not 5"]
    log.commit(lambda state: Change("test", remove=state.corpora["c"]))
    assert "not in the corpus c" in db.verify()[0]["problem"]


def test_a_folder_that_is_no_store_is_left_alone(tmp_path, cli):
    folder = tmp_path / "thesis"
    folder.mkdir()
    (folder / "draft.txt").write_text("Chapter one.")
    before = files_of(folder)
    with pytest.raises(StoreError, match="not a sensebase store"):
        sensebase.open(folder, create=True)
    for command in (["ingest", folder / "draft.txt", "--corpus", "c"], ["compact"], ["demo"]):
        assert cli(*command, "--store", folder).code == 1
    assert files_of(folder) == before


def test_a_log_cannot_name_files_outside_the_store(db):
    fill(db)
    entry = entries(as_the_first_release_wrote_it(db))[-1]
    entry.write_text(entry.read_text().replace("data/embeddings/", "../"))
    with pytest.raises(StoreError, match="not the path of a data file"):
        one(sensebase.open(db.path), "SELECT 1")


def test_the_name_of_a_mix_of_layers_is_never_a_stored_models(two_models, tmp_path):
    """Queries under that name give the mix, so vectors stored under it could never be read."""
    db, ids, mix = two_models, token_ids(two_models), "m[mean:1-2]"
    before = files_of(db.path)
    with pytest.raises(InputError, match="means a mix"):
        db.add_vectors(ids, vectors_for(ids), model=mix, layer=2)
    with pytest.raises(InputError, match="means a mix"):
        db.merge(db.path, rename={"n": mix})
    with pytest.raises(QueryError, match="It has: m, n"):
        db.drop(model=mix)
    with pytest.raises(QueryError, match="It has: m, n"):
        db.extract(tmp_path / "small", model=mix)
    assert files_of(db.path) == before
