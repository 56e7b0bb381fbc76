import csv

import openpyxl
import pandas as pd
import pytest

import sensebase
from sensebase import SensebaseError
from sensebase.ingest.sheets import parse_id
from sensebase.output.exports import write_file

AWKWARD = ["=SUM(A1)", "+animate", "-er", "@home", "'tis", "-1", "Ufer, „steil“", 'a "b"', "N/A"]


@pytest.fixture
def ids(db):
    db.ingest([{"text": f"Bank {n}: a [bank].", "sense": "gold"} for n in range(9)], corpus="c")
    return [row[0] for row in db.sql("FROM tokens WHERE is_target ORDER BY token_id").fetchall()]


def saved(db, name="s"):
    query = "SELECT label, score FROM labels WHERE label_set = ? ORDER BY token_id"
    return db.sql(query, [name]).fetchall()


def workbook(path, rows):
    book = openpyxl.Workbook()
    book.active.append(["Notes on this work"])
    sheet = book.create_sheet("labels")
    for row in rows:
        sheet.append(row)
    book.save(path)


@pytest.mark.parametrize("ending", ["csv", "tsv", "json", "jsonl", "parquet", "xlsx"])
def test_our_own_exports_come_back_as_they_were(db, ids, tmp_path, ending):
    records = [
        {"token_id": i, "label": label, "score": -0.25}
        for i, label in zip(ids, AWKWARD, strict=True)
    ]
    db.label(records, save="first")
    path = tmp_path / f"labels.{ending.replace('xlsx', 'csv')}"
    write_file(db.sql("FROM labels").to_arrow_table().to_reader(), path)
    if ending == "xlsx":
        rows = list(csv.reader(path.read_text(encoding="utf-8-sig").splitlines()))
        workbook(path := tmp_path / "labels.xlsx", rows)
    db.label(path, save="s")
    assert saved(db) == [(label, -0.25) for label in AWKWARD]


@pytest.mark.parametrize(
    ("name", "encoding", "text"),
    [
        ("a.csv", "utf-8-sig", "Token ID;Label;Score\r\n{0};Böschung ;0,5\r\n;;\r\n{1};2;\r\n"),
        ("a.txt", "utf-16", "note\ttoken_id\tlabel\tscore\nx\t{0}\tBöschung\t0.5\n\t{1}.0\t2\n"),
        ("a.csv", "utf-8", "Mine\ntoken_id,label,score\n{0},Böschung,0.5\n{1},2,\n{1},2,\n"),
    ],
)
def test_tables_as_spreadsheets_save_them(db, ids, tmp_path, name, encoding, text):
    (tmp_path / name).write_bytes(text.format(*ids).encode(encoding))
    db.label(tmp_path / name, save="s", columns={"score": "score"})
    assert saved(db) == [("Böschung", 0.5), ("2", None)]


def test_numbers_in_a_workbook_are_ids_and_labels(db, ids, tmp_path):
    workbook(tmp_path / "a.xlsx", [["token_id", "label"], [float(ids[0]), 1.0]])
    db.label(tmp_path / "a.xlsx", save="s")
    assert saved(db) == [("1", None)]


def test_a_blank_changes_nothing_and_a_retraction_has_its_own_spelling(db, ids):
    db.label([{"token_id": i, "label": "a"} for i in ids[:6]], save="s")
    names = ["a", "b", " ", float("nan"), "(Retract)", "c"]
    counts = db.label(pd.DataFrame({"token_id": ids[1:7], "label": names}), save="s")[0]
    assert counts == {"label_set": "s", "added": 1, "changed": 1, "unchanged": 3, "retracted": 1}
    assert [label for label, _ in saved(db)] == ["a", "a", "b", "a", "a", "c"]
    assert db.sql("SELECT count(*) FROM tokens WHERE sense = 'gold'").fetchall() == [(9,)]


@pytest.mark.parametrize("blank", ["", "NA", "#N/A"])
def test_a_column_that_is_filled_in_only_where_needed_leaves_the_rest(db, ids, tmp_path, blank):
    db.label([{"token_id": ids[0], "label": "mine"}], save="s")
    lines = ["token_id,label,score,corrected", f"{ids[0]},mine,{blank},{blank}"]
    lines += [
        f"{ids[1]},guess,0.9,fixed",
        f"{ids[2]},guess,0.8,guess",
        f"{ids[3]},guess,0.7,{blank}",
    ]
    (tmp_path / "a.csv").write_text("\n".join(lines))
    db.label(tmp_path / "a.csv", save="s", columns={"label": "corrected"})
    assert saved(db) == [("mine", None), ("fixed", None), ("guess", None)]


def test_a_persons_own_score_does_not_turn_their_labels_into_guesses(db, ids, tmp_path):
    db.label([{"token_id": ids[0], "label": "earlier"}], save="s")
    (tmp_path / "a.csv").write_text(f"token_id,label,score\n{ids[0]},a,5\n{ids[1]},b,3\n")
    assert "count as a person's labels" in db.label(tmp_path / "a.csv", save="s").notes[-1]
    db.label([{"token_id": i, "label": "guess", "score": 0.9} for i in ids[:3]], save="s")
    assert saved(db) == [("earlier", None), ("b", None), ("guess", 0.9)]


@pytest.mark.parametrize("guessed_in", ["s", "another set"])
def test_corrections_to_an_export_of_guesses_are_a_persons(db, ids, tmp_path, guessed_in):
    db.label([{"token_id": i, "label": "a", "score": 2 / 3} for i in ids[:2]], save=guessed_in)
    for correction in ("b", "c"):
        rows = f"{ids[0]};{correction};0,666666667\n{ids[1]};a;0,666666667\n"
        (tmp_path / "a.csv").write_text(f"token_id;label;score\n{rows}")
        db.label(tmp_path / "a.csv", save="s")
        assert saved(db) == [(correction, None), ("a", 2 / 3)]


@pytest.mark.parametrize(
    ("cell", "id_"),
    [("1e+05", 100_000), ("1,2e+07", 12_000_000), ("3e5", 300_000), ("1.2E+11", None)],
)
def test_a_round_id_as_r_writes_it_is_exact_and_a_spreadsheets_is_not(cell, id_):
    assert parse_id(cell) == id_


def test_a_column_of_corrections_can_be_named(db, ids, cli, tmp_path):
    path = tmp_path / "a.csv"
    path.write_bytes(f"token_id,label,corrigé\n{ids[0]},old,rivière\n".encode("cp1252"))
    done = cli("label", path, "--save", "s", "--column", "label=corrigé", "--encoding", "cp1252")
    assert (done.code, saved(db)) == (0, [("rivière", None)])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1.23457E+11,b,", "line 3: the token_id '1.23457E.11' is not a whole number"),
        ("1.000,b,", "line 3: the token_id '1.000'"),
        (",b,", "line 3: the token_id ''"),
        ("987654,b,", "line 3: the store has no token 987654"),
        ("{0},b,", "line 3: token .* is given 'b', but 'a' before .*line 2"),
        ("{1},b,high", "line 3: the score 'high' is not a number"),
    ],
)
def test_one_bad_row_is_named_and_nothing_is_saved(db, ids, tmp_path, line, message):
    (tmp_path / "a.csv").write_text(f"token_id,label,score\n{{0}},a,1\n{line}\n".format(*ids))
    with pytest.raises(SensebaseError, match=message):
        db.label(tmp_path / "a.csv", save="s")
    assert saved(db) == []


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([{"token_id": 1, "lable": "a"}], "The input has no column for label"),
        ([(1, "a")], "Record 1 is"),
        ({1: "a"}, "of type dict"),
        ([], "no rows"),
        ("absent.csv", "no file"),
    ],
)
def test_other_mistakes_are_explained(db, ids, data, message):
    with pytest.raises(SensebaseError, match=message):
        db.label(data, save="s")


@pytest.mark.parametrize("quoted", ["form", "kwic(token_id, 8) AS kwic", "text"])
def test_a_file_from_another_store_is_refused(db, ids, tmp_path, quoted):
    other = sensebase.open(tmp_path / "other", create=True)
    other.ingest([{"text": f"Row {n}: the [shore]."} for n in range(9)], corpus="c")
    query = f"SELECT token_id, 'x' AS label, {quoted} FROM occurrences WHERE is_target"
    other.export(query, path := tmp_path / "labels.csv")
    with pytest.raises(SensebaseError, match=r"labels\.csv.*shore.* is 'Bank 0: a \[bank\]\.'"):
        db.label(path, save="s")
    assert saved(db) == []
    assert other.label(path, save="s")["added"] == [9]


def test_the_same_word_in_another_place_is_refused(db):
    db.ingest([{"text": "One bank or another bank"}], corpus="c")
    row = {"token_id": 1, "label": "x", "form": "bank", "kwic": "…or another [bank]"}
    with pytest.raises(SensebaseError, match="its kwic is"):
        db.label([row], save="s")
    assert db.label([row | {"token_id": 4}], save="s")["added"] == [1]


@pytest.mark.parametrize(
    ("word", "cell"),
    [
        ("true", "TRUE"),
        ("1/2", "2026-01-02"),
        ("-ish", "'-ish"),
        ("-ish", "#NAME?"),
        ("Łódź", "?ód?"),
    ],
)
def test_what_a_spreadsheet_does_to_a_word_is_no_mismatch(db, word, cell):
    db.ingest([{"text": f"[{word}] it is"}], corpus="c")
    assert db.label([{"token_id": 0, "label": "x", "Form": cell}], save="s")["added"] == [1]


def test_a_file_that_cannot_be_checked_says_so(db, ids, tmp_path, caplog):
    (tmp_path / "bare.csv").write_text(f"token_id,label\n{ids[0]},x\n")
    db.label(tmp_path / "bare.csv", save="s")
    assert "nothing shows that its ids are this store's" in caplog.text
