"""A damaged or half-copied store refuses to answer, and nothing more of it is lost."""

import hashlib
import os
import random
import shutil
import time

import numpy as np
import pytest

import sensebase
from sensebase import StoreError
from sensebase.store.files import checks, disk
from tests.store.damage import (
    QUESTIONS,
    answers,
    as_the_first_release_wrote_it,
    edit,
    entries,
    flip,
    label,
    wrong,
)
from tests.stores import files_of, one, token_ids


def contents_of_files(db):
    paths = (path for path in db.path.rglob("*.parquet") if "derived" not in path.parts)
    return {hashlib.sha256(path.read_bytes()).digest() for path in paths}


def two_days_old(db):
    for path in db.path.rglob("*"):
        os.utime(path, (0, time.time() - 2 * 86400))


@pytest.mark.parametrize("folders", [["log"], ["log", "backup"]])
def test_a_copy_without_its_last_entries_is_noticed_and_loses_nothing(copy, folders):
    for path in entries(copy)[-3:]:
        for folder in folders:
            (copy.path / folder / path.name).unlink()
    two_days_old(copy)
    before, db = files_of(copy.path), sensebase.open(copy.path)
    assert db.verify()["problem"].count("is missing") == 3
    for attempt in (
        db.info,
        db.compact,
        lambda: db.sql("FROM tokens"),
        lambda: label(db, {0: "x"}),
    ):
        with pytest.raises(StoreError, match=r"is missing.*repair"):
            attempt()
    assert files_of(copy.path) == before


def test_the_files_of_an_old_store_without_its_last_entries_are_left_for_repair(copy, expected):
    db = as_the_first_release_wrote_it(copy)
    for path in (*entries(db)[4:], *db.path.glob("log/*checkpoint*")):
        path.unlink()
    two_days_old(db)
    before = contents_of_files(db)
    assert "may lack its last entries" in db.verify()[0]["problem"]
    assert "db.repair()" in db.compact().notes[0]
    assert contents_of_files(db) == before
    db.repair(progress=False)
    db.compact(grace=0, progress=False)
    assert answers(db.path)[:3] == expected[:3]


@pytest.mark.parametrize(
    "words", [" (conflicted copy 2026-03-01)", " (1)", " 2", "-LAPTOP", ".sync-conflict-20260301"]
)
def test_a_second_version_of_an_entry_is_noticed(copy, tmp_path, words):
    other = sensebase.open(shutil.copytree(copy.path, tmp_path / "other"))
    label(copy, {2: "here"})
    ours = entries(copy)[-1]
    shutil.copy(ours, ours.with_stem(ours.stem + words))
    assert len(sensebase.open(copy.path).info())
    label(other, {3: "there"})
    shutil.copy(entries(other)[-1], ours.with_stem(ours.stem + words))
    with pytest.raises(StoreError, match="second version of a log entry"):
        sensebase.open(copy.path).info()
    assert copy.verify()["problem"] == ["is a commit of another copy of the store"]


def test_entries_of_two_copies_do_not_pass_for_one_history(copy, tmp_path):
    other = sensebase.open(shutil.copytree(copy.path, tmp_path / "other"))
    label(copy, {2: "here"})
    other.ingest([{"text": "Elsewhere."}], corpus="e")
    shutil.copy(entries(other)[-1], copy.path / "log")
    with pytest.raises(StoreError, match="does not follow the one before"):
        sensebase.open(copy.path).info()


@pytest.mark.parametrize("is_old", [False, True])
def test_a_changed_path_in_a_checkpoint_deletes_nothing(copy, is_old):
    db = as_the_first_release_wrote_it(copy) if is_old else copy
    (path,), before = db.path.glob("data/embeddings/*layer1*"), contents_of_files(db)
    changed = path.stem[:-1] + ("1" if path.stem.endswith("0") else "0")
    edit(max(db.path.glob("log/*checkpoint*")), path.stem, changed)
    two_days_old(db)
    with pytest.raises(StoreError, match="nothing is deleted"):
        sensebase.open(db.path).compact(grace=0)
    assert contents_of_files(db) == before
    assert "checkpoint" in db.verify()[0]["file"]


@pytest.mark.parametrize("is_old", [False, True])
@pytest.mark.parametrize(
    ("operation", "old", "new"),
    [("reserve", '"token": 3', '"token": 1'), ("label", '"revision": 11', '"revision": 1')],
)
def test_changed_ids_and_revisions_are_noticed(copy, is_old, operation, old, new):
    db = as_the_first_release_wrote_it(copy) if is_old else copy
    for checkpoint in db.path.glob("log/*checkpoint*"):
        checkpoint.unlink()
    edit(entries(db, operation)[-1], old, new)
    with pytest.raises(StoreError, match="repair"):
        sensebase.open(db.path).ingest([{"text": "New words."}], corpus="c")
    assert len(sensebase.open(db.path).verify())


def test_the_first_write_to_an_old_store_protects_its_earlier_entries(copy, expected):
    db = as_the_first_release_wrote_it(copy)
    db.default("m", layer=2)
    db.default("m", layer=1)
    edit(entries(db, "add_vectors")[-1], '"layer": 2', '"layer": 3')
    assert answers(db.path) == expected
    assert len(db.verify()) == 1


KINDS = ["sensebase.json", "log/*", "derived/*.parquet", "derived/*/*/*"]
KINDS += [f"data/{table}/*" for table in ("sentences", "tokens", "embeddings", "labels", "senses")]


@pytest.mark.parametrize("pattern", KINDS)
def test_no_flipped_bit_gives_a_wrong_answer(copy, expected, pattern):
    chance, paths = random.Random(pattern), sorted(copy.path.glob(pattern))
    for path in chance.choices(paths, k=2):
        sound = path.read_bytes()
        flip(path, chance.randrange(len(sound) * 8))
        assert not wrong(answers(copy.path), expected)
        path.write_bytes(sound)


def test_no_flipped_bit_in_an_indexs_footer_stops_a_search(copy, expected):
    """Its schema is in base64 there, and pyarrow has many kinds of error for a changed one."""
    (path,) = copy.path.glob("derived/*/*/*.parquet")
    sound = path.read_bytes()
    for place in range(sound.index(b"ARROW:schema"), len(sound), 23):
        flip(path, 8 * place + place % 3)
        assert answers(copy.path, QUESTIONS[-1:]) == expected[-1:]
        path.write_bytes(sound)


def test_damage_is_found_under_an_open_handle_and_never_spreads(copy, tmp_path):
    assert one(copy, "SELECT count(vector) FROM embeddings")
    (path,) = copy.path.glob("data/embeddings/d-*")
    times = path.stat()
    flip(path)
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    with pytest.raises(StoreError, match=rf"{path.name} does not match its checksum"):
        copy.export("FROM embeddings", tmp_path / "out.parquet")
    assert not (tmp_path / "out.parquet").exists()
    assert one(copy, "SELECT count(label) FROM labels") == 2

    ids = token_ids(copy, "corpus = 'd'")[:1]
    flip(next(copy.path.glob("data/tokens/d-*")))
    before = files_of(copy.path / "data")
    with pytest.raises(StoreError, match="checksum"):
        copy.add_vectors(ids, np.ones((1, 6)), model="m", layer=3)
    assert files_of(copy.path / "data") == before


@pytest.fixture
def hashed(monkeypatch, tmp_path):
    """The names of the files that are read whole, with every file counting as large."""
    names, checksum = [], disk.checksum
    monkeypatch.setenv("SENSEBASE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(disk, "checksum", lambda path: names.append(path.name) or checksum(path))
    monkeypatch.setattr(checks, "_NOTED_BYTES", 0)
    monkeypatch.setattr(checks, "_TICK_NANOSECONDS", -1)
    return names


@pytest.mark.parametrize(
    ("query", "layers"),
    [
        ("SELECT count(*) FROM embeddings", ""),
        ("SELECT model, layer, count(*) FROM embeddings WHERE layer > 0 GROUP BY ALL", ""),
        ("SELECT count(*) FROM embeddings WHERE lemma = 'bank'", "12"),
        ("SELECT count(e) FROM embeddings e", "12"),
        ("FROM embeddings WHERE layer = 2", "2"),
        ("FROM embeddings WHERE layer = 2 OR lemma = 'bank'", "12"),
        (
            "FROM embeddings e JOIN tokens USING (token_id) WHERE model = 'm' AND e.layer IN (1)",
            "1",
        ),
        ("FROM embeddings a JOIN embeddings b USING (token_id) WHERE a.layer = 1", "12"),
        (
            "FROM tokens ANTI JOIN embeddings USING (token_id), (SELECT 1 layer) WHERE layer = 1",
            "12",
        ),
        ("FROM embeddings AS e(layer) WHERE e.layer = 1", "12"),
        ("FROM query_table('embed' || 'dings')", "12"),
        ("FROM query('FROM embeddings')", "12"),
        ("SELECT n FROM sense_vectors", "12"),
        ("SELECT kwic(3)", ""),
        ("FROM tokens WHERE lemma = 'embeddings'", ""),
        ("SELECT histogram(lemma) FROM tokens", ""),
        ("FROM histogram(embeddings, lemma)", "12"),
        ("PIVOT (SELECT layer, sense FROM embeddings) ON sense", "12"),
    ],
)
def test_a_query_checks_the_vector_files_that_it_may_read(copy, hashed, query, layers):
    copy.sql(query).fetchall()
    assert {name.split("-")[2][-1] for name in hashed if "-layer" in name} == set(layers)
    assert any("layer" not in name for name in hashed) or "tokens" not in query


def test_a_checked_file_is_not_read_again_by_the_next_process(copy, hashed):
    copy.info()
    assert not hashed
    copy.sql("FROM embeddings").fetchall()
    assert len(hashed) == 3
    checks._passed.clear()
    sensebase.open(copy.path).sql("FROM embeddings").fetchall()
    assert len(hashed) == 3


def test_a_count_notices_a_file_that_is_cut_short(copy, hashed):
    os.truncate(next(copy.path.glob("data/embeddings/d-*")), 100)
    with pytest.raises(StoreError, match="has 100 bytes"):
        copy.sql("SELECT count(*) FROM embeddings")


@pytest.mark.slow
@pytest.mark.parametrize("order", ["sorted", "reversed"])
def test_a_copy_that_is_cut_off_anywhere_gives_no_wrong_answer(whole, expected, tmp_path, order):
    files = sorted((p for p in whole.path.rglob("*") if p.is_file()), reverse=order == "reversed")
    for path in files:
        target = tmp_path / "cut" / path.relative_to(whole.path)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, target)
        assert not wrong(found := answers(tmp_path / "cut"), expected), path
    assert found == expected


def test_compact_keeps_old_files_while_the_one_that_they_were_merged_into_is_damaged(copy):
    old = set(copy.path.glob("data/tokens/*"))
    copy.compact()
    (merged,) = set(copy.path.glob("data/tokens/*")) - old
    flip(merged)
    with pytest.raises(StoreError, match="checksum"):
        copy.compact(grace=0)
    assert all(path.exists() for path in old)


def test_a_deeply_nested_entry_is_damage_like_any_other(copy):
    entries(copy)[-1].write_text("[" * 100_000)
    with pytest.raises(StoreError, match="Cannot read the log entry"):
        token_ids(sensebase.open(copy.path))
