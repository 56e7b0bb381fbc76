import hashlib
import os
import shutil

import pyarrow.parquet as pq
import pytest

import sensebase
from sensebase import StoreError
from sensebase.store.labels import Label, write_labels
from sensebase.store.log.commits import Log
from sensebase.store.log.entries import Change
from tests.store.damage import (
    QUERIES,
    answers,
    as_the_first_release_wrote_it,
    edit,
    entries,
    flip,
    label,
)
from tests.store.faults import WITH_RENAMES, StoppedError, at_step, stop, watching
from tests.stores import column, contents, files_of, one, token_ids, vectors_for

ROWS = len(QUERIES)


def repaired(db):
    """Repairs a store, and checks that every file's bytes are still somewhere in it."""

    def kept():
        paths = (path for path in db.path.rglob("*") if path.is_file())
        # "unmerged" holds the working notes of a repair that was stopped.
        spared = ("derived", "sensebase.json", "reserve.bin", "checkpoint", "unmerged")
        return {
            hashlib.sha256(path.read_bytes()).digest()
            for path in paths
            if not any(word in str(path.relative_to(db.path)) for word in spared)
        }

    before, result = kept(), sensebase.open(db.path).repair()
    assert before <= kept()
    return result


def assert_sound(db):
    db = sensebase.open(db.path)
    assert db.verify().to_pylist() == []
    assert len(db.repair()) == 0


def test_a_sound_store_is_left_as_it_is(copy):
    before = files_of(copy.path)
    assert copy.repair().notes == ("Nothing to repair.",)
    assert files_of(copy.path) == before


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("log/*02.json", lambda path: path.write_bytes(b"")),
        ("log/*1?.json", lambda path: path.unlink()),
        ("log/*", flip),
        ("backup/*3.json", flip),
        ("sensebase.json", flip),
        ("sensebase.json", lambda path: path.unlink()),
    ],
)
def test_the_log_and_the_marker_are_restored_exactly(copy, expected, pattern, damage):
    for path in list(copy.path.glob(pattern)):
        damage(path)
    assert len(sensebase.open(copy.path).verify())
    result = repaired(copy)
    assert len(result)
    assert all(result["mended"])
    assert answers(copy.path) == expected
    assert_sound(copy)


def test_a_checkpoint_makes_up_for_an_entry_that_has_no_copy(copy, expected):
    db = as_the_first_release_wrote_it(copy)
    entries(db, "ingest")[0].write_text("")
    assert repaired(db)["mended"] == [True]
    assert answers(db.path) == expected
    assert_sound(db)


@pytest.mark.parametrize("lost", [[n] for n in (1, 3, 6, 7, 8, 9, 10, 11)] + [[3, 4, 5, 6], [12]])
def test_what_a_lost_entry_added_is_found_among_the_files(whole, copy, expected, lost):
    db = as_the_first_release_wrote_it(copy)
    paths = entries(db)
    for path in (*db.path.glob("log/*checkpoint*"), *(paths[n - 1] for n in lost)):
        path.unlink()
    repaired(db)
    assert answers(db.path)[:ROWS] == expected[:ROWS]
    assert_sound(db)
    db.ingest([{"text": "More."}], corpus="new")
    assert token_ids(db, "corpus = 'new'").min() > token_ids(whole).max()


def test_a_store_is_rebuilt_from_its_data_alone(copy, expected):
    for folder in ("log", "backup"):
        shutil.rmtree(copy.path / folder)
    result = repaired(copy)
    assert answers(copy.path)[:ROWS] == expected[:ROWS]
    assert not all(result["mended"])
    assert any("which checkpoint m is" in note for note in result.notes)
    assert_sound(copy)


def labelled_in_turn(db, *savings):
    """Saves each in the set `mine`, and returns their files."""
    db.ingest([{"text": "One old bank."}], corpus="c")
    files = []
    for labels in savings:
        label(db, labels)
        files += set(db.path.glob("data/labels/*")) - set(files)
    return files


def give_times(files):
    for number, path in enumerate(files):
        os.utime(path, (2e9 + number, 2e9 + number))


def lose(db, *patterns):
    for path in [path for pattern in patterns for path in db.path.glob(pattern)]:
        path.unlink()


def labels_of(db):
    query = "SELECT label_set, token_id, label FROM labels ORDER BY ALL"
    return sensebase.open(db.path).sql(query).fetchall()


@pytest.mark.parametrize("lost", [["*/0*.json"], ["*/*0[46].json"], ["*/0*.json", "*.json"]])
def test_the_latest_label_counts_whatever_the_times_of_the_files(db, lost):
    files = labelled_in_turn(db, {0: "old", 1: "old"}, {0: "middle", 2: "gone"}, {2: None})
    give_times(reversed(files))
    lose(db, *lost)
    repaired(db)
    assert labels_of(db) == [("mine", 0, "middle"), ("mine", 1, "old")]
    assert_sound(db)
    # A label from after the repair outranks them, even if the log is lost again.
    label(db := sensebase.open(db.path), {0: "new"})
    assert labels_of(db)[0] == ("mine", 0, "new")
    lose(db, "*/0*.json")
    repaired(db)
    assert labels_of(db) == [("mine", 0, "new"), ("mine", 1, "old")]


def test_merged_and_extracted_labels_keep_their_place(db, tmp_path):
    labelled_in_turn(db, {0: "first"}, {0: "second"}, {0: "third"})
    db.compact()
    db.extract(tmp_path / "part")
    for store in (db, sensebase.open(tmp_path / "part")):
        label(store, {0: "latest"})
        give_times(sorted(store.path.glob("data/labels/*"), key=os.path.getmtime, reverse=True))
        lose(store, "*/0*.json")
        repaired(store)
        assert labels_of(store) == [("mine", 0, "latest")]


def test_labels_that_nothing_puts_in_order_are_all_kept(db):
    files = labelled_in_turn(db, {1: "a", 2: "sure"}, {1: None}, {0: "sure", 1: "b"})
    for path in files:
        pq.write_table(pq.read_table(path).replace_schema_metadata(), path)
    give_times(files)
    lose(db, "*/0*.json")
    result = repaired(db)
    assert "does not show which label of 1 token is the latest" in result["problem"]
    assert any("mine (conflict), mine (conflict 2)" in note for note in result.notes)
    wanted = [("mine", 0, "sure"), ("mine", 1, "b"), ("mine", 2, "sure")]
    wanted += [("mine (conflict 2)", 1, "a"), ("mine (conflict)", 1, "(retract)")]
    assert labels_of(db) == wanted
    assert_sound(db)
    sensebase.open(db.path).compact()
    assert labels_of(db) == wanted


def test_a_killed_writers_label_does_not_replace_a_committed_one(db, tmp_path):
    labelled_in_turn(db)
    killed = sensebase.open(shutil.copytree(db.path, tmp_path / "killed"))
    label(db, {0: "committed"})
    label(killed, {0: "never saved"})
    shutil.copytree(killed.path / "data/labels", db.path / "data/labels", dirs_exist_ok=True)
    label(db, {1: "lost"})
    lose(db, "*/*05.json")
    repaired(db)
    assert labels_of(db) == [
        ("mine", 0, "committed"),
        ("mine", 1, "lost"),
        ("mine (conflict)", 0, "never saved"),
    ]


def test_compact_keeps_the_order_of_labels_that_a_repair_gave_one_revision(db):
    labelled_in_turn(db)
    log = Log(db.path)
    savings = ({1: Label("old")}, {0: Label("other"), 1: Label("new")})
    files = [file for each in savings for file in write_labels(db.path, log.read(), "mine", each)]
    log.commit(lambda _: Change("repair", files))
    db.compact()
    assert labels_of(db) == [("mine", 0, "other"), ("mine", 1, "new")]


def test_a_lost_compaction_doubles_nothing(copy, expected):
    copy.compact(grace=0)
    for path in entries(copy, "compact"):
        path.unlink()
        (copy.path / "backup" / path.name).unlink()
    for path in copy.path.glob("log/*checkpoint*"):
        path.unlink()
    repaired(copy)
    assert answers(copy.path)[:ROWS] == expected[:ROWS]
    assert_sound(copy)


def test_the_text_of_a_killed_ingest_is_not_taken_for_lost_text(db):
    records = [{"text": "One bank."}, {"text": "Two banks."}]
    db.ingest(records, corpus="c")
    # As if the ingest had been killed just before its commit, and then been repeated.
    entries(db)[-1].unlink()
    db = as_the_first_release_wrote_it(db)
    db.ingest(records, corpus="c")
    for folder in ("log", "backup"):
        shutil.rmtree(db.path / folder)
    repaired(db)
    assert db.sql("SELECT sentence_id, text FROM sentences").fetchall() == [
        (2, "One bank."),
        (3, "Two banks."),
    ]


@pytest.mark.parametrize(
    ("operation", "old", "new"),
    [
        ("reserve", '"token": 3', '"token": 1'),
        ("label", '"revision": 11', '"revision": 1'),
        ("add_vectors", "d-m-layer2", "d-n-layer2"),
    ],
)
def test_changed_entries_of_an_old_store_are_mended(copy, expected, operation, old, new):
    db = as_the_first_release_wrote_it(copy)
    for checkpoint in db.path.glob("log/*checkpoint*"):
        checkpoint.unlink()
    edit(entries(db, operation)[-1], old, new)
    assert len(repaired(db))
    assert answers(db.path)[:ROWS] == expected[:ROWS]
    assert_sound(db)


def test_a_file_that_a_cloud_drive_renamed_is_put_back(copy, expected):
    path = next(copy.path.glob("data/labels/*"))
    path.rename(path.with_stem(f"{path.stem} (conflicted copy)"))
    assert repaired(copy)["mended"] == [True]
    assert answers(copy.path) == expected


def test_a_merged_file_is_rebuilt_from_the_files_that_it_replaced(copy, expected):
    old = set(copy.path.glob("data/*/*"))
    copy.compact()
    for path in set(copy.path.glob("data/*/*")) - old:
        flip(path)
    assert repaired(copy)["mended"] == [True] * 3
    assert answers(copy.path) == expected
    assert_sound(copy)


def test_tokens_are_rebuilt_from_their_vectors(copy, expected):
    next(copy.path.glob("data/tokens/c-*")).unlink()
    assert repaired(copy)["mended"] == [True]
    assert answers(copy.path)[:ROWS] == expected[:ROWS]


def test_what_cannot_be_rebuilt_is_named_with_its_remedy(copy):
    flip(next(copy.path.glob("data/sentences/d-*")))
    result = repaired(copy)
    assert result["mended"] == [False]
    assert "db.drop(corpus='d')" in result.notes[-1]
    copy.drop(corpus="d")
    assert_sound(copy)


def test_vectors_that_arrive_after_a_repair_are_taken_back(copy, expected, tmp_path):
    (path,) = copy.path.glob("data/embeddings/d-*")
    path.rename(tmp_path / "late")
    assert repaired(copy)["mended"] == [False]
    assert any(note.startswith("Unfinished: m") for note in copy.info().notes)
    (tmp_path / "late").rename(path)
    assert repaired(copy)["mended"] == [True]
    assert answers(copy.path) == expected


def mix(ours, theirs):
    """What a cloud drive makes of two folders: where both have a name, one gets another."""
    for path in (path for path in theirs.path.rglob("*") if path.is_file()):
        target = ours.path / path.relative_to(theirs.path)
        if target.exists() and target.read_bytes() != path.read_bytes():
            target = target.with_stem(f"{target.stem} (conflicted copy)")
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, target)


@pytest.fixture
def mixed(copy, tmp_path):
    """Two copies gave the same new ids to different words, and disagree on a label."""
    other = sensebase.open(shutil.copytree(copy.path, tmp_path / "other"))
    for db, text, seed in ((copy, "Words here", 7), (other, "Other words over there", 8)):
        db.ingest([{"text": text}], corpus="e")
        ids = token_ids(db, "corpus = 'e'")
        db.add_vectors(ids, vectors_for(ids, seed=seed), model="m", layer=1)
    label(other, {ids[0]: "first of theirs"}, name="new")
    wanted = sorted({str(row) for db in (copy, other) for row in contents(db)})
    mix(copy, other)
    return copy, wanted


def test_two_histories_that_a_cloud_drive_mixed_are_merged(mixed):
    db, wanted = mixed
    with pytest.raises(StoreError, match="second version"):
        sensebase.open(db.path).info()
    assert all(repaired(db)["mended"])
    assert sorted(map(str, contents(db))) == wanted
    assert_sound(db)


def test_labels_on_which_two_histories_disagree_are_both_kept(copy, tmp_path):
    other = sensebase.open(shutil.copytree(copy.path, tmp_path / "other"))
    label(copy, {0: "ours"})
    label(other, {0: "theirs"})
    mix(copy, other)
    assert "mine (conflict)" in repaired(copy)["outcome"][-1]
    assert column(
        copy, "SELECT label_set || ': ' || label FROM labels WHERE token_id = 0 ORDER BY 1"
    ) == [
        "mine (conflict): theirs",
        "mine: ours",
    ]


@pytest.mark.slow
def test_a_repair_that_is_stopped_anywhere_can_be_run_again(mixed, tmp_path):
    template, wanted = mixed
    (template.path / "log" / "000000000003.json").write_text("")
    for number in range(0, 1000, 5):
        db = sensebase.open(shutil.copytree(template.path, tmp_path / str(number)))
        try:
            with watching(at_step(number, stop), WITH_RENAMES):
                db.repair()
            break
        except StoppedError:
            repaired(db)
        assert sorted(map(str, contents(db))) == wanted, number
        assert len(db.verify()) == 0
    assert number > 20


def test_the_command_fails_while_damage_remains(db, cli):
    db.ingest([{"text": "One bank."}], corpus="c")
    entries(db)[-1].write_text("")
    assert "sensebase repair" in cli("info").err
    assert cli("verify").code == 1
    assert cli("repair").code == 0
    assert one(db, "SELECT count(*) FROM tokens") == 3
    flip(next(db.path.glob("data/sentences/*")))
    assert cli("repair").code == 1
