"""The history, restoring from it, and what `compact` keeps of it."""

import os
import pickle
import shutil
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

import sensebase
from sensebase import InputError, SensebaseError, StoreError
from sensebase.store.labels import Label, save_guesses, save_labels, undo_step, undoable_steps
from sensebase.store.log.commits import Log
from sensebase.store.log.entries import Change, Request
from sensebase.store.maintenance import compaction
from tests.schema.test_format import KEPT_STORES
from tests.store.damage import entries, label
from tests.stores import bank_records, column, contents, fill, one, token_ids, vectors_for


def labels(db):
    return dict(db.sql("SELECT token_id, label FROM labels").fetchall())


def latest(db):
    return db.history()[-1]["commit"]


@pytest.fixture
def two_days_later(monkeypatch):
    class Later(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(UTC) + timedelta(days=2)

    monkeypatch.setattr(compaction, "datetime", Later)


def test_the_history_has_a_row_for_each_command_and_says_what_it_changed(db):
    fill(db)
    label(db, {0: "a", 1: "b"})
    label(db, {0: "c", 1: None})
    db.annotate(meta={"year": "1850"}, where="sense = 'river'")
    db.drop(model="m")
    assert [(row["commit"], row["summary"]) for row in db.history()] == [
        (3, "+5 sentences of c"),
        (4, "+34 vectors of m, layers 1"),
        (5, "labels of mine: 2 added"),
        (6, "labels of mine: 1 changed, 1 retracted"),
        (7, "meta of 2 sentences: year"),
        (8, "-34 vectors of m, layers 1"),
    ]
    assert db.history()["command"][::5] == ["ingest(data=…, corpus='c')", "drop(model='m')"]


def test_a_drop_of_no_rows_says_what_it_dropped(db):
    fill(db)
    Log(db.path).commit(lambda _: Change("request", [Request("m", [2])]))
    db.drop(unfinished=True)
    db.drop(model="m", layers=1)
    db.drop(model="m")
    assert db.history()["summary"][-3:] == [
        "gave up the unfinished embedding with m",
        "-34 vectors of m, layers 1",
        "dropped the model m",
    ]


def test_each_destructive_command_names_the_restore_that_undoes_it(db, cli, tmp_path):
    (text := tmp_path / "a.txt").write_text("A bank.\nA river.\n")
    cli("ingest", text, "--corpus", "c", "--language", "zu", "--set", "year=1850")
    label(db, {1: "money"})
    text.write_text("A river.\n")
    (sheet := tmp_path / "a.csv").write_text("token_id,form,label\n1,bank,(retract)\n")
    for command in (
        ["label", sheet, "--save", "mine"],
        ["annotate", "--set", "year=1990", "--replace"],
        ["ingest", text, "--corpus", "c", "--language", "zu", "--replace"],
        ["drop", "--corpus", "c"],
    ):
        before = contents(db), column(db, "SELECT meta FROM sentences")
        said = " ".join(cli(*command).out.split())
        assert (contents(db), column(db, "SELECT meta FROM sentences")) != before
        undo = said.partition("To undo: sensebase ")[2].partition(" To ")[0]
        assert cli(*undo.split()).code == 0
        assert (contents(db), column(db, "SELECT meta FROM sentences")) == before


def test_one_label_set_is_restored_even_onto_text_that_was_ingested_again(db):
    fill(db)
    label(db, {4: "river"})
    commit = latest(db)
    db.drop(corpus="c")
    assert "text is no longer stored: 1" in db.restore(commit, labels="mine").notes[0]
    db.ingest(bank_records(), corpus="c")
    first = token_ids(db)[0]
    label(db, {first: "slip"})
    label(db, {first: "kept"}, name="other")
    db.restore(commit, labels="mine")
    assert labels(db) == {first + 4: "river", first: "kept"}


def test_restored_labels_stay_on_their_own_occurrence_of_a_repeated_sentence(db, tmp_path):
    (text := tmp_path / "a.txt").write_text("Yes\nYes\nNo\n")
    db.ingest(text, corpus="c", language="zu")
    label(db, {0: "first", 1: "second"})
    commit = latest(db)
    text.write_text("Well\nYes\nYes\nNo\n")
    db.ingest(text, corpus="c", language="zu", replace=True)
    db.drop(labels="mine")
    db.restore(commit, labels="mine")
    assert column(db, "SELECT label FROM labels ORDER BY token_id") == ["first", "second"]


def test_an_old_state_answers_and_cannot_be_changed(db, cli):
    ids, commit = fill(db), latest(db)
    neighbors = db.neighbors(token_id=4).to_pylist()
    db.drop(corpus="c")
    past = pickle.loads(pickle.dumps(sensebase.open(db.path, at=commit)))
    assert past.neighbors(token_id=4).to_pylist() == neighbors
    assert str(len(ids)) in cli("sql", "SELECT count(*) FROM tokens", "--at", commit).out
    for write in (lambda: label(past, {0: "x"}), lambda: past.compact(grace=0), past.repair):
        with pytest.raises(InputError, match="past cannot be changed"):
            write()
    for wrong in (0, 99, "3", True):
        with pytest.raises(InputError, match=r"no commit .* from 1 to 5"):
            sensebase.open(db.path, at=wrong)


def test_a_default_compact_keeps_labels_and_meta_and_says_how_far_vectors_reach(db, two_days_later):
    ids = fill(db)
    label(db, {0: "first"})
    db.annotate(meta={"year": "1850"})
    commit = latest(db)
    label(db, {0: "second"})
    db.annotate(meta={"year": "1990"}, replace=True)
    db.add_vectors(ids, vectors_for(ids), model="n", layer=1)
    db.drop(model="m")
    note = f"meta reaches back to commit 1, and that of vectors to commit {latest(db)}."
    assert note in db.compact().notes[0]
    past = sensebase.open(db.path, at=commit)
    assert labels(past) == {0: "first"}
    with pytest.raises(SensebaseError, match="were deleted by"):
        past.sql("SELECT count(*) FROM embeddings").fetchall()
    with pytest.raises(SensebaseError, match="were deleted by"):
        past.neighbors(token_id=0)
    assert "vectors of m were deleted" in db.restore(commit).notes[0]
    assert (labels(db), one(db, "SELECT DISTINCT meta['year'] FROM sentences")) == (
        {0: "first"},
        "1850",
    )
    assert any(note.startswith("Unfinished: m") for note in db.info().notes)
    assert len(db.verify()) == 0


def test_vectors_that_were_only_merged_still_answer_for_an_old_commit(db, two_days_later):
    db.ingest(bank_records(), corpus="c")
    for ids in np.array_split(token_ids(db), 2):
        db.add_vectors(ids, vectors_for(ids), model="m", layer=1)
    commit, before = latest(db), contents(db)
    label(db, {0: "later"})
    assert db.compact()[0]["deleted"] == 2
    assert contents(sensebase.open(db.path, at=commit)) == before


def test_no_grace_leaves_no_name_of_what_was_dropped(db, tmp_path):
    (secret := tmp_path / "patient-smith.txt").write_text("A bank.")
    fill(db)
    behind = Log(db.path).pinned()
    db.ingest(secret, corpus="clinic", language="zu")
    label(db, {token_ids(db, "corpus = 'clinic'")[0]: "x", 0: "kept"})
    db.drop(corpus="clinic")
    before = contents(db)
    db.compact(grace=0)
    for path in (path for path in db.path.rglob("*") if path.is_file()):
        assert not any(
            word in path.read_bytes() + os.fsencode(path) for word in (b"smith", b"clinic")
        )
    assert contents(sensebase.open(db.path)) == before
    assert len(db.verify()) == 0
    with pytest.raises(InputError, match="erased those before"):
        db.restore(4)
    # A writer that last looked before all this still commits after it, and not into the gap.
    save_labels(behind, "mine", {1: Label("late")})
    assert labels(db) == {0: "kept", 1: "late"}


def test_an_erased_log_without_the_commit_that_sums_it_up_is_repaired(db):
    fill(db)
    label(db, {0: "a"})
    label(db, {0: "b"})
    before = contents(db)
    db.compact(grace=0)
    for path in (
        *db.path.glob("*/" + entries(db, "forget")[0].name),
        *db.path.glob("log/*checkp*"),
    ):
        path.unlink()
    with pytest.raises(StoreError, match="is missing"):
        sensebase.open(db.path).info()
    sensebase.open(db.path).repair()
    assert contents(sensebase.open(db.path)) == before
    assert len(db.verify()) == 0


def test_no_state_is_made_up_between_a_lost_commit_and_its_repair(db):
    fill(db)
    for token in range(3):
        label(db, {token: "a"})
    for path in db.path.glob("*/000000000006.json"):
        path.unlink()
    sensebase.open(db.path).repair()
    assert [len(labels(sensebase.open(db.path, at=commit))) for commit in (5, 8)] == [1, 3]
    with pytest.raises(InputError, match="Commit 6 was lost"):
        sensebase.open(db.path, at=7)


def test_a_guess_replaces_a_persons_label_only_when_asked(db):
    fill(db)
    log, banks = Log(db.path), token_ids(db, "is_target").tolist()
    label(db, dict.fromkeys(banks[:2], "mine"))
    assert "gave, and that stay" in " ".join(db.induce("bank", k=2, save="mine").notes)
    assert [labels(db)[token] == "mine" for token in banks] == [True] * 2 + [False] * 3
    # An answer without a score is still a guess, and no answer retracts only a guess.
    save_guesses(log, "mine", banks, [None, "x", "x", None, None], [None] * 5)
    save_guesses(log, "mine", banks[2:3], ["y"], [0.5])
    assert labels(db) == {banks[0]: "mine", banks[1]: "mine", banks[2]: "y"}
    db.induce("bank", k=2, save="mine", replace=True)
    assert "mine" not in labels(db).values()


def test_steps_are_undone_latest_first_and_later_changes_stay(db):
    fill(db)
    log = Log(db.path)
    save_labels(log, "mine", {0: Label("a"), 1: Label("a", 0.5)}, summary="first")
    save_labels(log, "mine", {1: Label("b"), 2: Label("b")}, summary="second")
    db.compact()
    second, first = undoable_steps(log, "mine")
    assert undo_step(log, "mine", second) == 0
    assert db.sql("SELECT label, score FROM labels ORDER BY token_id").fetchall() == [
        ("a", None),
        ("a", 0.5),
    ]
    assert list(undoable_steps(Log(db.path), "mine")) == [first]
    label(db, {0: "since"})
    assert undo_step(log, "mine", first) == 1
    assert labels(db) == {0: "since"}


def test_an_old_store_has_a_history_and_its_peoples_labels_are_safe(tmp_path):
    db = sensebase.open(shutil.copytree(KEPT_STORES / "format-1", tmp_path / "kept"))
    assert {"ingest", "embed", "label"} <= set(db.history()["command"])
    commit, before, token = latest(db), contents(db), int(token_ids(db)[0])
    label(db, {token: "mine"})
    save_guesses(Log(db.path), "mine", [token], ["guess"], [1.0])
    assert labels(db)[token] == "mine"
    db.drop(corpus="c")
    db.restore(commit)
    assert contents(db) == before
    assert len(db.verify()) == 0


def test_ids_do_not_fall_back_on_the_default_layer_once_another_is_deleted(db, two_days_later):
    ids = fill(db)
    for layer in (2, 3):
        db.add_vectors(ids, vectors_for(ids, seed=layer), model="m", layer=layer)
    commit = latest(db)
    db.drop(model="m", layers=3)
    db.compact()
    query = "SELECT centroid(list(token_id)) FROM embeddings WHERE layer = 2"
    with pytest.raises(SensebaseError, match="could stand for"):
        sensebase.open(db.path, at=commit).export(query, db.path.parent / "out.csv")
