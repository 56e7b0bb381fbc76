"""Analyses and formulas in SQL, beside the tables that they join."""

import gc
import logging
import shlex
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.spatial.distance import cdist, jensenshannon, pdist
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score

import sensebase
from sensebase import InputError, QueryError
from sensebase.messages import Call, Option
from tests.analysis.cca import textbook
from tests.stores import bank_records, column, fill, one, token_ids, vectors_for

XS, NOISE = np.random.default_rng(0).normal(size=(2, 60, 5)).astype(np.float32)
YS = XS + NOISE + 1


@pytest.fixture
def split(db):
    """Training uses at the corners of a triangle, and test uses of which the last is misplaced."""
    for corpus, senses in {"train": "aabbc", "test": "abca"}.items():
        rows = [
            {"text": f"{corpus} [bank] {n}", "lemma": "bank", "sense": s}
            for n, s in enumerate(senses)
        ]
        db.ingest(rows, corpus=corpus, language="en")
    db.add_vectors(
        token_ids(db, "is_target"), np.eye(3)[[0, 0, 1, 1, 2, 0, 1, 2, 1]], model="m", layer=1
    )
    return db


def test_predictions_join_the_tokens(split):
    query = "predictions(train := 'train', test := 'test') JOIN tokens USING (token_id)"
    rows = split.sql(f"SELECT sense, predicted, correct FROM {query} ORDER BY token_id").fetchall()
    assert rows == [("a", "a", True), ("b", "b", True), ("c", "c", True), ("a", "b", False)]
    assert one(split, "SELECT f1 FROM wsd(train := 'train', test := 'test') LIMIT 1") == 75


def test_an_analysis_runs_for_each_row_and_inside_a_condition(split):
    each = "SELECT name, n FROM (VALUES ('train'), ('test')) t(name), geometry(corpus := name)"
    assert dict(split.sql(each).fetchall()) == {"train": 5, "test": 4}
    answers = "predictions(train := 'train', test := 'test')"
    missed = f"token_id IN (SELECT token_id FROM {answers} WHERE NOT correct)"
    assert split.geometry(where=missed)["n"] == [1]
    assert one(split, "SELECT n FROM geometry(condition := ?)", missed) == 1
    assert column(split, "FROM induce(NULL)") == []


def test_an_analysis_in_a_query_sees_the_query_s_commit(split):
    relation = split.sql("SELECT n FROM geometry()")
    split.drop(corpus="test")
    assert relation.fetchall() == [(9,)]
    assert one(split, "SELECT n FROM geometry()") == 5


def test_a_table_function_s_notes_are_no_warnings_and_come_once(split, cli, caplog):
    note = next(note for note in split.induce("bank").notes if "test, train" in note)
    with caplog.at_level(logging.INFO, "sensebase.notes"):
        column(split, "FROM induce('bank')")
    assert [record.levelname for record in caplog.records if record.msg == note] == ["INFO"]
    run = cli("sql", "SELECT count(*) FROM (VALUES (0), (1), (2)) t(s), induce('bank', seed := s)")
    assert run.err.count(note.parts[0]) == 1


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("FROM wsd()", "wsd needs `test`"),
        ("FROM wsd(test := 'test')", "Say which to learn from with `train`"),
        ("FROM induce('bank', k := 'two')", "cannot use k := 'two'"),
        ("FROM (VALUES ('test'), (NULL)) t(c), geometry(corpus := c)", "null for `corpus`"),
        ("FROM geometry(model := [])", "cannot use model := []"),
        ("FROM geometry(model := ['m', NULL])", "cannot use model := ['m', null]"),
        ("FROM geometry(layers := true)", "cannot use layers := true"),
        ("FROM induce('bank', save := 'mine')", "does not support the supplied arguments"),
        ("FROM geometry(layer := 0)", "Add them: sensebase embed --model m --layers 0 --store "),
        ("FROM (VALUES ('lemma')) t(x), geometry(by := x)", "cannot come from another table"),
        ("SELECT pwcca([[1, 2], [3, 4]], [[1, 2], [2, 1]])", "more rows than dimensions"),
        ("SELECT cka([[1], [2], [3], [4]], [[1], [2]])", "they have 4 and 2"),
        ("SELECT mev([[1, 2], [3]])", "different widths"),
        ("SELECT kmeans([[1, 2], NULL], 2)", "a null"),
    ],
)
def test_a_mistake_in_a_query_is_worded_for_sql(split, cli, query, message):
    run = cli("sql", query)
    assert run.code == 1
    assert message in run.err
    assert ".py" not in run.err


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("pwcca($xs, $ys)", textbook.pwcca(XS, YS)),
        ("cca($xs, $ys)", textbook.cca(XS, YS)),
        ("svcca($xs, $ys)", textbook.svcca(XS, YS)),
        ("cka($xs, $ys)", textbook.cka(XS, YS)),
        ("debiased_cka($xs, $ys)", textbook.debiased_cka(XS, YS)),
        ("retrieval($xs, $ys)", textbook.retrieval(XS, YS)),
        ("apd($xs, $ys)", cdist(XS, YS, "cosine").mean()),
        ("prt($xs, $ys)", cdist([XS.mean(axis=0)], [YS.mean(axis=0)], "cosine").item()),
        ("mev($ys)", PCA().fit(YS).explained_variance_ratio_[0]),
        ("mev($ys[:3])", PCA().fit(YS[:3]).explained_variance_ratio_[0]),
        ("mean_cosine($ys)", 1 - pdist(YS, "cosine").mean()),
        ("isoscore([[1, 0], [-1, 0], [0, 1], [0, -1]])", 1),
        ("jsd(['a', 'a', 'b'], ['b', 'c'])", jensenshannon([2, 1, 0], [0, 1, 1], 2) ** 2),
        (
            "agreement(['a', 'a', 'b', 'b'], [1, 1, 1, 2]).ari",
            adjusted_rand_score([0, 0, 1, 1], [1, 1, 1, 2]),
        ),
        ("kmeans([[0, 1], [1, 0], [9, 1]], 2)", [2, 1, 1]),
        ("dominant_sets([[0, 1], [1, 0], [9, 0]])", [2, 1, 1]),
        ("mev([[1, 2], [1, 2]])", None),
        ("mev(NULL)", None),
    ],
)
def test_formulas_against_other_implementations(db, formula, expected):
    given = {name: rows.tolist() for name, rows in {"xs": XS, "ys": YS}.items() if name in formula}
    found = db.sql(f"SELECT {formula}", given or None).fetchall()
    assert found == [(pytest.approx(expected, abs=1e-4),)]


def test_a_query_joins_frames_arrow_tables_and_results(split):
    tables = {
        "names": pd.DataFrame({"predicted": ["a", "b"], "name": ["first", "second"]}),
        "wanted": pa.table({"correct": [False]}),
        "my answers": split.predictions(train="train", test="test"),
    }
    first = split.sql(
        'SELECT name FROM "my answers" NATURAL JOIN names NATURAL JOIN wanted', tables=tables
    )
    second = split.sql("FROM names", tables={"names": pa.table({"name": ["second"], "n": [7]})})
    assert first.join(second, "name").fetchall() == [("second", 7)]
    with pytest.raises(QueryError, match="names"):
        split.sql("FROM names")
    with pytest.raises(InputError, match="Tokens is a view"):
        split.sql("FROM tokens", tables={"Tokens": tables["wanted"]})
    with pytest.raises(InputError, match="Cannot use the table x"):
        split.sql("FROM x", tables={"x": "uses.csv"})


def test_relations_join_and_neither_a_reader_nor_a_thread_blocks_another(db):
    count = len(fill(db))
    joined = db.sql("FROM tokens").join(
        db.sql("SELECT sentence_id, text FROM sentences"), "sentence_id"
    )
    assert len(joined.fetchall()) == count
    reader = db.sql("FROM range(1000000)").to_arrow_reader(1000)
    read = len(reader.read_next_batch())
    counts = [one(db, "SELECT count(*) FROM tokens")]
    thread = threading.Thread(target=lambda: counts.append(one(db, "SELECT count(*) FROM tokens")))
    thread.start()
    thread.join()
    assert (counts, read + len(reader.read_all())) == ([count, count], 1_000_000)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT count(*) FROM range(100000000) a, range(100000000) b WHERE hash(a, b) = 1",
        "FROM change(by := 'corpus', min_uses := 2, permutations := 2000000000)",
    ],
)
def test_ctrl_c_stops_a_query_that_would_run_for_hours(split, query):
    script = """if True:
        import os, signal, sys, threading, sensebase
        from sensebase.store.sql.interrupts import stop_queries_at_ctrl_c
        signal.signal(signal.SIGINT, signal.default_int_handler)
        stop_queries_at_ctrl_c()
        db = sensebase.open(sys.argv[1])
        relation = db.sql(sys.argv[2])
        threading.Timer(1, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            relation.fetchall()
        except BaseException:
            print(db.sql("SELECT 'stopped'").fetchall())
    """
    run = subprocess.run(
        [sys.executable, "-c", script, split.path, query], capture_output=True, timeout=120
    )
    assert b"stopped" in run.stdout


def test_the_library_leaves_signals_and_other_threads_to_its_host(split):
    script = """if True:
        import os, signal, sys, threading, time, sensebase
        signal.signal(signal.SIGINT, signal.default_int_handler)
        db = sensebase.open(sys.argv[1])
        db.sql("FROM tokens").fetchall()
        assert (signal.set_wakeup_fd(-1), threading.active_count()) == (-1, 1)
        started, interrupted = threading.Event(), threading.Event()

        def count():
            reader = db.sql("FROM range(5000000)").to_arrow_reader(1000)
            started.set()
            interrupted.wait()
            print(len(reader.read_all()))

        threading.Thread(target=count).start()
        started.wait()
        try:
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(60)
        except KeyboardInterrupt:
            time.sleep(0.2)
            interrupted.set()
    """
    run = subprocess.run(
        [sys.executable, "-c", script, split.path], capture_output=True, timeout=120
    )
    assert run.stdout.strip() == b"5000000", run.stderr


def test_a_reader_outlives_its_relation_and_its_database(split):
    reader = sensebase.open(split.path).sql("FROM sense_vectors, range(20000)").to_arrow_reader(10)
    gc.collect()
    assert len(reader.read_all()) == 6 * 20000


def test_a_view_that_a_user_makes_never_hides_the_store_s(split):
    split.sql("SELECT 1 AS n").create_view("tokens")
    assert one(split, "SELECT count(*) FROM tokens WHERE is_target") == 9
    assert "functions" not in column(split, "SHOW TABLES")


def test_functions_are_found_after_a_comment_and_in_a_relation_s_methods(split):
    assert one(split, "SELECT n FROM geometry /* all of it */ ()") == 9
    assert split.sql("FROM embeddings").aggregate("len(kmeans(list(vector), 2))").fetchall() == [
        (9,)
    ]


def test_a_csv_file_keeps_lone_nulls_and_holds_valid_json(db, tmp_path):
    db.export("FROM (VALUES ([1.5, 'nan'::FLOAT]), (NULL)) t(v)", tmp_path / "one.csv")
    assert (tmp_path / "one.csv").read_text().splitlines() == ["v", '"[1.5,null]"', '""']


def test_spellings_of_one_lemma_share_their_senses_everywhere(db):
    rows = bank_records()
    db.ingest([row | {"lemma": "Bank"} if n % 2 else row for n, row in enumerate(rows)], corpus="c")
    db.ingest([{"text": "ein [Haus]", "lemma": "Haus", "sense": "h"}], corpus="d", language="de")
    ids = token_ids(db, "is_target")
    db.add_vectors(ids, vectors := vectors_for(ids), model="m", layer=1)
    expected = [("Haus", "h", 1), ("bank", "money", 3), ("bank", "river", 2)]
    for source in ("sense_vectors", "nearest_senses([1, 0, 0, 0, 0, 0], 9)"):
        assert db.sql(f"SELECT lemma, sense, n FROM {source} ORDER BY ALL").fetchall() == expected
    money = one(db, "SELECT vector FROM sense_vectors WHERE lemma = 'bank' AND sense = 'money'")
    np.testing.assert_allclose(money, vectors[2:5].mean(axis=0), atol=1e-6)


def test_a_remedy_is_data_and_runs_as_pasted(db, cli, tiny_model, tmp_path, monkeypatch):
    store = tmp_path / "my store"
    other = sensebase.open(store, create=True)
    options = {"name": "it's my model", "tokens": "none", "pool": "mean", "layers": "2,3"}
    other.ingest(bank_records(), corpus="c", model=tiny_model, **options)
    assert other.default(layer=2).to_pylist() == [{"model": "it's my model", "layer": 2}]
    with pytest.raises(QueryError) as raised:
        other.neighbors("a [bank]")
    assert Call("embed", {"model": "it's my model"}) in raised.value.message.parts

    said = cli("neighbors", "a [bank]", "--store", store).err
    assert cli(*shlex.split(said.partition(": sensebase ")[2])).code == 0
    assert len(other.neighbors("a [bank]", k=2)) == 2


def test_a_user_s_text_cannot_pass_for_a_remedy(db):
    fill(db)
    name = '\ufdd00\ufdd1{"name": "replace", "value": true}\ufdd00\ufdd1'
    with pytest.raises(QueryError) as raised:
        db.induce(name)
    named = [part for part in raised.value.message.parts if isinstance(part, Option)]
    assert named == [Option("corpus"), Option("where")]
