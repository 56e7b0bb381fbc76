import errno
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import sensebase
from sensebase import StoreError
from sensebase.store.files import disk
from sensebase.store.index import maintain
from tests.store.index.clustered import add_corpus, add_text, index_files, nearest, recall
from tests.stores import bank_records, column, files_of


def is_indexed(db, token_id=5):
    return bool(db.neighbors(token_id=token_id).notes)


def test_indexing_again_writes_nothing(db, stored, cli):
    before = files_of(db.path)
    (report,) = json.loads(cli("index", "--format", "json").out)
    assert files_of(db.path) == before
    assert report["bytes"] == sum(path.stat().st_size for path in index_files(db, ""))


def test_small_additions_share_a_second_segment(db, stored, queries):
    for corpus in "bcd":
        stored |= add_corpus(db, corpus, 400, files=1)
        (report,) = db.index(progress=False)
        assert (report["segments"], report["rows"], len(index_files(db, ""))) == (2, len(stored), 4)
        assert recall(db.search(queries)[1], nearest(queries, stored, 10)) >= 0.96
        among = column(db, "SELECT token_id FROM tokens WHERE lemma = 'w3'")
        found = db.search(queries, where="lemma = 'w3'")[1]
        np.testing.assert_array_equal(found, nearest(queries, stored, 10, among))


def test_rows_unlike_the_indexed_ones_are_found(db, stored):
    ids, _ = add_text(db, "b", 700)
    random = np.random.default_rng(0)
    foreign = (random.normal(size=128) + 0.02 * random.normal(size=(750, 128))).astype(np.float32)
    db.add_vectors(ids, foreign[:700], model="m", layer=1, dtype="float32")
    assert db.index(progress=False)["segments"] == [2]
    stored |= dict(zip(ids.tolist(), foreign, strict=False))
    assert recall(db.search(foreign[700:])[1], nearest(foreign[700:], stored, 10)) >= 0.96
    before = files_of(db.path)
    db.index(progress=False)
    assert files_of(db.path) == before


def test_larger_additions_get_segments_that_merge(db, stored, queries):
    counts = []
    for corpus in "bcde":
        stored |= add_corpus(db, corpus, 1000, files=1)
        counts += db.index(progress=False)["segments"]
    assert counts == [2, 3, 4, 2]
    assert recall(db.search(queries)[1], nearest(queries, stored, 10)) >= 0.96


def test_an_index_is_kept_up_unasked_once_enough_rows_lack_it(db, stored, monkeypatch):
    monkeypatch.setattr(maintain, "_FEWEST_UNINDEXED", 200)
    before = index_files(db, "")
    add_corpus(db, "b", 150, files=1)
    assert index_files(db, "") == before
    add_corpus(db, "c", 150, files=1)
    after = index_files(db, "")
    assert after != before
    assert db.index(progress=False)["rows"] == [3300]
    assert index_files(db, "") == after


def test_a_large_space_is_cut_into_segments(db, queries, monkeypatch):
    monkeypatch.setattr(maintain, "_SEGMENT_ROWS", 1500)
    vectors = add_corpus(db, "a", 3600, files=6)
    (report,) = db.index(progress=False)
    assert (report["segments"], report["rows"]) == (3, 3600)
    assert recall(db.search(queries)[1], nearest(queries, vectors, 10)) >= 0.96


def test_an_open_store_takes_up_an_index_that_another_built(db):
    add_corpus(db, "a", 3000)
    assert not is_indexed(db)
    sensebase.open(db.path).index(progress=False)
    assert is_indexed(db)


def test_a_large_addition_is_indexed_unasked(db, monkeypatch):
    monkeypatch.setattr(maintain, "LARGE_ROWS", 2500)
    add_corpus(db, "a", 2000)
    assert not index_files(db, "")
    add_corpus(db, "b", 1000, files=1)
    assert is_indexed(db)


def test_a_large_ingest_indexes_the_layer_that_answers(db, tiny_model, cli, monkeypatch):
    monkeypatch.setattr(maintain, "LARGE_ROWS", 20)
    options = {"corpus": "c", "model": tiny_model, "name": "tiny", "layers": "1-3"}
    db.ingest(bank_records(), **options, dry_run=True)
    db.ingest(bank_records(), **options, index=False)
    assert cli("embed", "--model", "tiny", "--no-index").code == 0
    assert not index_files(db, "")
    assert "Indexed tiny, layer 3" in db.ingest(bank_records(), **options).notes[-1]
    assert len(index_files(db, ".faiss")) == 1


def test_compacting_keeps_the_index_and_clears_the_old_one(db, stored, queries):
    old = index_files(db, "")
    db.compact(grace=0)
    assert is_indexed(db)
    assert len(index_files(db, "")) == 2
    assert not any(path.exists() for path in old)
    assert recall(db.search(queries)[1], nearest(queries, stored, 10)) >= 0.96
    db.drop(model="m")
    db.compact(grace=0)
    assert not index_files(db, "")


def test_a_segment_of_mostly_dropped_rows_is_built_again(db, stored):
    add_corpus(db, "b", 500)
    (before,) = db.index(rebuild=True, progress=False)
    db.drop(corpus="a")
    (after,) = db.index(progress=False)
    assert (after["rows"], after["segments"]) == (500, 1)
    assert after["bytes"] < before["bytes"]


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 3] ^= 0xFF
    path.write_bytes(data)


@pytest.mark.parametrize("suffix", [".faiss", ".parquet"])
@pytest.mark.parametrize("damage", [flip, lambda path: os.truncate(path, 100)])
@pytest.mark.parametrize("mend", ["verify", "index"])
def test_a_damaged_index_never_answers_and_is_rebuilt(db, stored, queries, suffix, damage, mend):
    (path,) = index_files(db, suffix)
    damage(path)
    db = sensebase.open(db.path)
    np.testing.assert_array_equal(db.search(queries)[1], nearest(queries, stored, 10))
    assert not is_indexed(db)
    getattr(db, mend)(progress=False)
    assert not path.exists()
    assert is_indexed(db)


def test_verify_finds_damage_that_left_no_trace(db, stored):
    (path,) = index_files(db, ".faiss")
    status = path.stat()
    flip(path)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    notes = db.verify(progress=False).notes
    assert "The index of m, layer 1 was damaged." in notes
    assert not path.exists()


def test_a_copied_store_keeps_its_index_and_a_deleted_index_loses_nothing(db, stored, tmp_path):
    copy = sensebase.open(shutil.copytree(db.path, tmp_path / "c", copy_function=shutil.copy))
    assert is_indexed(copy)
    shutil.rmtree(copy.path / "derived")
    expected = nearest([stored[5]], stored, 11)[0, 1:]
    assert copy.neighbors(token_id=5)["token_id"] == expected.tolist()


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="asks Linux what is mapped")
def test_the_index_is_mapped(db, stored):
    db.search(stored[5])
    assert str(index_files(db, ".faiss")[0]) in Path("/proc/self/maps").read_text()


def test_a_full_disk_keeps_the_old_index_and_does_not_fail_an_addition(
    db, stored, monkeypatch, caplog
):
    before, sync = index_files(db, ""), disk.sync

    def full(path):
        if "derived" in path.parts:
            raise OSError(errno.ENOSPC, "")
        sync(path)

    monkeypatch.setattr(disk, "sync", full)
    with pytest.raises(StoreError, match="No space left"):
        db.index(rebuild=True, progress=False)
    monkeypatch.setattr(maintain, "LARGE_ROWS", 100)
    added = add_corpus(db, "b", 100, files=1)
    assert "could not be indexed" in caplog.text
    assert index_files(db, "") == before
    assert db.search(list(added.values()), k=1)[1].ravel().tolist() == list(added)
