"""Work that is cut into batches, or shared among processes, gives what one pass gives."""

import numpy as np
import pytest
from distributed import Client

import sensebase
from sensebase import InputError
from sensebase.analysis import uses
from sensebase.analysis.induction import words
from sensebase.ingest import staging
from sensebase.ingest.runners import local_cluster
from sensebase.store.sql import vocabulary
from tests.analysis.induction.planted import planted, store_uses, uses_of
from tests.stores import files_of, one


@pytest.fixture(scope="module")
def tagged(tmp_path_factory):
    """Five words with two senses in two periods. Each period spells the lemmas its own way."""
    db = sensebase.open(tmp_path_factory.mktemp("tagged") / "store", create=True)
    for period, sizes, spell in (("old", [9, 3], str.lower), ("new", [4, 8], str.title)):
        records, vectors = [], []
        for seed, lemma in enumerate(["bank", "crane", "foot", "mouse", "plant"]):
            matrix, senses = planted(sizes, seed=seed, noise=1.5, dimension=8)
            rows = uses_of(lemma, senses, period=period)
            records += [row | {"lemma": spell(lemma)} for row in rows]
            vectors.append(matrix)
        store_uses(db, records, np.vstack(vectors), corpus=period)
    return db


def answers(db, **options):
    results = [
        db.change(by="period", permutations=19, **options),
        db.induce(method="kmeans", **options),
        *(db.geometry(by=by) for by in (None, "lemma", "sense", "dimension")),
    ]
    return [(result.to_pylist(), result.notes) for result in results]


def assert_same(found, expected):
    for (rows, notes), (expected_rows, expected_notes) in zip(found, expected, strict=True):
        assert notes == expected_notes
        for row, expected_row in zip(rows, expected_rows, strict=True):
            for name, value in expected_row.items():
                assert row[name] == (
                    pytest.approx(value, abs=1e-6) if type(value) is float else value
                )


def test_batches_of_words_give_the_figures_of_one_table(tagged, monkeypatch):
    expected = answers(tagged)
    monkeypatch.setattr(uses, "BATCH_USES", 50)
    monkeypatch.setattr(uses.Uses, "spread_sample", uses.Uses.table)
    monkeypatch.setattr(words, "_TASK_VALUES", 1)
    assert_same(answers(tagged), expected)


def test_a_very_frequent_word_is_compared_on_a_sample(tagged, monkeypatch):
    monkeypatch.setattr("sensebase.analysis.change.comparison.MOST_USES", 14)
    ranking = tagged.change(by="period", permutations=9)
    assert dict(ranking[0]["counts"]) == {"new": 7, "old": 7}
    assert dict(ranking[0]["frequencies"]) == {"new": 12, "old": 12}
    assert "over 14 uses is compared on a sample" in " ".join(ranking.notes)


def test_saved_word_counts_follow_the_text(db, monkeypatch):
    monkeypatch.setattr(vocabulary, "SAVED_FROM_TOKENS", 1)
    store_uses(db, uses_of("bank", [0] * 6), planted([6])[0])
    db.ingest(uses_of("bank", [1] * 3), corpus="more")
    assert len(list(db.path.glob("derived/word_counts*"))) == 1
    notes = sensebase.open(db.path).induce("bank").notes
    assert "Only 6 of the 9 selected tokens" in " ".join(notes)


@pytest.fixture(scope="module")
def client():
    with local_cluster(1) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.mark.slow
def test_words_run_on_a_cluster(tagged, client):
    assert_same(answers(tagged, scheduler=client), answers(tagged))


@pytest.mark.slow
@pytest.mark.parametrize("on_cluster", [False, True])
def test_workers_store_the_rows_that_one_process_does(
    db, tmp_path, client, monkeypatch, caplog, on_cluster
):
    folder = tmp_path / "text"
    folder.mkdir()
    for number in range(5):
        (folder / f"{number}.txt").write_text(
            f"Dzień dobry {number}. Idziemy dalej.\n" * number * 9
        )
    alone = sensebase.open(tmp_path / "alone", create=True)
    alone.ingest(folder, corpus="c", lemma="dobry")
    monkeypatch.setattr(staging, "_SHARED_FROM_BYTES", 0)
    monkeypatch.setattr(staging, "_TASK_BYTES", 1)
    monkeypatch.setattr(staging, "_unspooled", counted(staging._unspooled, calls := []))
    options = {"scheduler": client} if on_cluster else {"workers": 2}
    caplog.clear()
    db.ingest(folder, corpus="c", lemma="dobry", **options)
    rows = "SELECT list(o ORDER BY token_id) FROM occurrences o"
    assert len(calls) >= 4
    assert one(db, rows) == one(alone, rows)
    assert db.info().notes == alone.info().notes
    assert caplog.text.count("does not look like English") == 1

    before = files_of(db.path)
    (folder / "3.txt").write_bytes(b"Fine.\n" * 30_000 + b"Not \xff fine.")
    with pytest.raises(InputError, match=r"3\.txt, line 30001"):
        db.ingest(folder, corpus="d", **options)
    assert files_of(db.path) == before


def counted(function, calls):
    return lambda *arguments: calls.append(1) or function(*arguments)


@pytest.mark.parametrize("method", ["centroid", "knn"])
def test_senses_are_learnt_alike_from_batches_of_words(tagged, monkeypatch, method):
    options = {"train": "old", "test": "new", "method": method, "transform": "none"}
    expected = tagged.predictions(**options).to_pylist()
    monkeypatch.setattr(uses, "BATCH_USES", 20)
    monkeypatch.setattr("sensebase.analysis.wsd.lexicon.FEW_LEMMAS", 0)
    monkeypatch.setattr(uses.Embedded, "table", None)
    assert tagged.predictions(**options).to_pylist() == expected
