import errno
import os
import re
import shutil
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest

import sensebase
from sensebase import StoreError
from sensebase.store.log import commits as log_module
from sensebase.store.log.commits import Log
from tests.store.damage import NEAREST_SENSES
from tests.store.faults import OPERATIONS, at_step, watching
from tests.stores import contents, files_of, fill, one, token_ids, vectors_for


def disk_full():
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.fixture
def template(db, tmp_path):
    """Two sources that share their files, and a third in files of its own."""
    for name in ("first", "second", "third"):
        (tmp_path / f"{name}.txt").write_text(f"The {name} bank closed.")
    for names in (["first", "second"], ["third"]):
        db.ingest([tmp_path / f"{name}.txt" for name in names], corpus="c", language="zu")
    ids = token_ids(db)
    db.add_vectors(ids, vectors_for(ids), model="m", layer=1)
    return db


def copy_of(db, folder):
    return sensebase.open(shutil.copytree(db.path, folder))


def leftovers(db):
    return tuple(sorted((path.parent.name, path.suffix) for path in db.path.rglob("*/*.*")))


def check_outcomes(template, operation, broken, tmp_path):
    """Each broken store shows the old state or the new, and the same call then completes it."""
    unbroken = copy_of(template, tmp_path / "unbroken")
    operation(unbroken)
    old, new = contents(template), contents(unbroken)
    assert len(broken) >= 8
    outcomes = [contents(store) for store in broken]
    assert (outcomes[0], outcomes[-1]) == (old, new)
    assert all(outcome in (old, new) for outcome in outcomes)
    # Many steps leave the same kinds of file behind. One store of each sort is enough to resume.
    for store in {leftovers(store): store for store in broken}.values():
        assert len(store.verify()) == 0
        operation(store)
        assert contents(store) == new
        assert len(store.verify()) == 0


@pytest.mark.slow
@pytest.mark.parametrize("name", OPERATIONS)
def test_a_failure_at_each_step_leaves_the_old_state_or_the_new(template, tmp_path, name):
    broken, messages = [], []
    for number in count():
        broken.append(copy_of(template, tmp_path / str(number)))
        fault = at_step(number, disk_full)
        try:
            with watching(fault):
                answer = OPERATIONS[name](broken[-1])
            messages += [note for note in getattr(answer, "notes", ()) if "full" in note]
        except StoreError as error:
            messages.append(str(error))
        if not fault.reached:
            break
    assert messages
    assert all(re.search("No space left on device|too full", message) for message in messages)
    check_outcomes(template, OPERATIONS[name], broken, tmp_path)


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("name", ["replace", "add_vectors", "compact"])
def test_a_kill_at_each_step_leaves_the_old_state_or_the_new(template, tmp_path, name):
    folder = tmp_path / "killed"
    command = [sys.executable, "-m", "tests.store.faults", name, template.path, folder]
    subprocess.run(command, check=True, cwd=Path(__file__).parents[2], timeout=600)
    stores = sorted((path for path in folder.iterdir() if path.is_dir()), key=lambda p: int(p.name))
    check_outcomes(template, OPERATIONS[name], list(map(sensebase.open, stores)), tmp_path)


def test_data_is_durable_before_the_log_names_it(db):
    ids, steps = fill(db), []

    def record(name, arguments):
        if name == "fsync":
            steps.append(os.fstat(arguments[0]).st_ino)
        elif name == "link":
            steps.append("link")

    with watching(record):
        db.add_vectors(ids, vectors_for(ids), model="m", layer=2)
    (data,), entry = db.path.glob("data/embeddings/*layer2*"), max(db.path.glob("log/*"))
    inodes = [path.stat().st_ino for path in (data, data.parent, entry, entry.parent)]
    assert steps[:5] == [*inodes[:3], "link", inodes[3]]


def test_a_read_only_store_answers(db):
    ids, before = fill(db), files_of(db.path)

    def read_only(*_):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    with watching(read_only):
        store = sensebase.open(db.path)
        assert one(store, "SELECT count(vector) FROM sense_vectors") == 2
        assert one(store, f"SELECT count(*) FROM {NEAREST_SENSES}") == 2
        assert store.search(vectors_for(ids[2:3]), k=1)[1].tolist() == [[ids[2]]]
        with pytest.raises(StoreError, match="Read-only"):
            store.drop(model="m")
    assert files_of(db.path) == before


def test_checkpoints_spare_the_entries_and_entries_outlive_checkpoints(db, monkeypatch):
    monkeypatch.setattr(log_module, "CHECKPOINT_EVERY", 3)
    ids = fill(db)
    for layer in range(2, 8):
        db.add_vectors(ids, vectors_for(ids), model="m", layer=layer)
    expected, read, entry = contents(db), [], Log.entry
    monkeypatch.setattr(Log, "entry", lambda log, n: read.append(n) or entry(log, n))
    sensebase.open(db.path).info()
    assert read == [10, 11]
    for checkpoint in db.path.glob("log/*checkpoint*"):
        checkpoint.write_text("{")
    assert contents(sensebase.open(db.path)) == expected


def test_a_gap_in_the_log_is_not_taken_for_its_end(db):
    fill(db)
    (db.path / "log" / "000000000002.json").unlink()
    with pytest.raises(StoreError, match=r"000000000002\.json is missing"):
        sensebase.open(db.path).info()


def test_a_lost_log_is_not_taken_for_an_empty_store(db, cli):
    fill(db)
    shutil.rmtree(db.path / "log")
    before = files_of(db.path)
    assert "000000000001.json" in cli("verify").out
    for command in (["info"], ["compact", "--grace", 0]):
        assert "000000000001.json is missing" in cli(*command).err
    assert files_of(db.path) == before


def test_a_backup_can_be_restored_under_an_open_database(db, tmp_path):
    ids, backup = fill(db), copy_of(db, tmp_path / "backup")
    for layer in (2, 3):
        db.add_vectors(ids, vectors_for(ids), model="m", layer=layer)
    db.info()
    shutil.rmtree(db.path)
    shutil.copytree(backup.path, db.path)
    db.add_vectors(ids, vectors_for(ids), model="m", layer=4)
    assert set(sensebase.open(db.path).info()["layer"]) == {None, 1, 4}


def test_a_store_made_anew_is_not_mistaken_for_the_old(db):
    fill(db)
    assert len(db.info())
    shutil.rmtree(db.path)
    sensebase.open(db.path, create=True).ingest([{"text": "Only this"}], corpus="new")
    assert one(db, "SELECT count(*) FROM tokens") == 2
