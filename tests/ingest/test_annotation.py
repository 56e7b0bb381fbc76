import pytest

import sensebase
from sensebase import SensebaseError
from sensebase.store import meta
from tests import stores


@pytest.fixture
def records(db):
    rows = [
        r | {"document": f"d{n // 3}", "genre": "x"} for n, r in enumerate(stores.bank_records())
    ]
    db.ingest(rows, corpus="c")
    return rows


def metas(db):
    return stores.column(db, "SELECT meta FROM sentences ORDER BY sentence_id")


def test_meta_is_added_and_removed_and_all_else_stays(db, records):
    ids = stores.token_ids(db)
    db.add_vectors(ids, stores.vectors_for(ids), model="m", layer=1)
    db.label([{"token_id": ids[4], "label": "mine"}], save="s")
    before = stores.contents(db)
    assert db.annotate(meta={"period": 1850}, where="sense = 'river'")[0]["changed"] == 2
    assert metas(db) == [{"genre": "x", "period": "1850"}] * 2 + [{"genre": "x"}] * 3
    assert db.annotate(meta={"period": ""})[0] == {"keys": "period", "changed": 2, "unchanged": 3}
    db.ingest(records, corpus="c")
    db.compact(grace=0, progress=False)
    assert (stores.contents(db), metas(db)) == (before, [{"genre": "x"}] * 5)
    assert len(db.verify(progress=False)) == 0


def test_a_spreadsheet_of_documents(db, cli, records, tmp_path):
    sheet = tmp_path / "years.csv"
    sheet.write_text("File;year;genre\nd0;1850;\nd1;1990;news\nd7;2000;news\n", "utf-8-sig")
    done = cli("annotate", sheet, "--column", "document=File", "--replace")
    assert "No selected sentence has the document 'd7'." in done.out
    assert metas(db)[2:4] == [{"genre": "x", "year": "1850"}, {"genre": "news", "year": "1990"}]


@pytest.fixture
def books(db, tmp_path):
    for name in ("old/émile.txt", "old/notes.txt", "new/notes.txt"):
        (tmp_path / "texts" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "texts" / name).write_text(f"This is {name[:5]}.", "utf-8")
    db.ingest(tmp_path / "texts", corpus="books")


@pytest.mark.parametrize(
    "row",
    [
        {"File": "émile.txt"},
        {"File name": "E\u0301mile"},
        {"path": "C:\\work\\texts\\old\\émile.txt"},
        {"document": "old/émile.txt"},
    ],
    ids=str,
)
def test_a_book_is_matched_by_its_file_name(db, books, row):
    assert db.annotate([row | {"Year": 1762}]).notes == ()
    dated = db.sql("SELECT source, meta FROM sentences WHERE cardinality(meta) > 0").fetchall()
    assert dated == [("texts/old/émile.txt", {"Year": "1762"})]


def test_a_file_name_never_matches_the_wrong_book(db, books):
    with pytest.raises(SensebaseError, match=r"may be texts/new/notes\.txt, texts/old/notes\.txt"):
        db.annotate([{"file": "notes.txt", "year": 1}])
    with pytest.raises(SensebaseError, match="No selected sentence has the source 'new/émile"):
        db.annotate([{"file": "new/émile.txt", "year": 1}])
    db.annotate([{"file": "new/notes", "source": "A newspaper"}])
    assert metas(db) == [{"source": "A newspaper"}, {}, {}]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (None, "Give a table"),
        ([{"name": "d0", "year": 1}], "none of the columns"),
        ([{"document": "d0.txt", "year": 1}], "The store writes one as 'd0'"),
        ([{"document": "d0"}], "no values besides"),
        ([{"document": "d0", "year": 1}, {"document": "d0", "year": 2}], "record 2 gives year"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(db, records, data, cause):
    with pytest.raises(SensebaseError, match=cause):
        db.annotate(data)
    assert metas(db) == [{"genre": "x"}] * 5


def test_a_stored_value_is_overwritten_only_when_asked(db, records):
    with pytest.raises(SensebaseError, match=r"overwrite 5 stored values.*genre 'x', not 'y'"):
        db.annotate(meta={"genre": "y", "year": 1990})
    assert metas(db) == [{"genre": "x"}] * 5
    assert db.annotate(meta={"genre": "y"}, replace=True)["changed"] == [5]


@pytest.mark.parametrize("key", [{"token_id": 4}, {"sentence_id": 0}])
def test_a_row_that_quotes_other_text_is_refused(db, records, key):
    with pytest.raises(SensebaseError, match=r"its kwic is 'The .bank. raised"):
        db.annotate([key | {"kwic": "The [bank] raised its rates.", "year": 1850}])
    db.annotate([key | {"kwic": "…on the [bank] of the…", "year": 1850}])
    assert metas(db)[0] == {"genre": "x", "year": "1850"}


def test_a_rivals_meta_is_not_lost(db, records, monkeypatch):
    rewrite = meta.with_metas

    def overtaken(*arguments):
        monkeypatch.undo()
        written = rewrite(*arguments)
        sensebase.open(db.path).annotate(meta={"theirs": "1"})
        return written

    monkeypatch.setattr(meta, "with_metas", overtaken)
    assert db.annotate(meta={"ours": "2"})[0]["changed"] == 5
    assert metas(db) == [{"genre": "x", "theirs": "1", "ours": "2"}] * 5
