import csv
import io
import json
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest

import sensebase
from tests.stores import bank_records, files_of, fill, vectors_for


@pytest.fixture
def text_file(tmp_path):
    path = tmp_path / "new.txt"
    path.write_text("A bright child sat.")
    return path


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["ingest", "absent.txt", "--corpus", "d"], "absent.txt"),
        (["ingest", "{text}", "--corpus", "d", "--model", "./no-model"], "no-model"),
        (["ingest", "{text}", "--corpus", "d", "--model", "tiny", "--layers", "4"], "0 to 3"),
        (["ingest", "{text}", "--corpus", "d", "--layers", "2"], "no model"),
        (["ingest", "{text}", "--corpus", "d", "--set", "year"], "--set year"),
        (["ingest", "{text}", "--corpus", "d", "--out", "x.doc"], "x.doc"),
        (["lookup", "No word is marked."], "square brackets"),
        (["lookup", "a [bank]", "--model", "other"], "It has: tiny"),
        (["neighbors", "a [bank]", "--layer", "1"], "only at 3"),
        (["neighbors"], "--token-id"),
        (["sql", "SELEC 1"], "syntax error"),
        (["sql", "SELECT colour FROM tokens"], "meta['colour']"),
        (["sql", "SELECT form::INTEGER FROM tokens"], "Conversion Error"),
        (["sql", "SELECT embed(text) FROM sentences"], "Error: No word is marked"),
        (["sql", "FROM neighbors([1, 2], 3)"], "Error: The query has 2 dimensions"),
        (["info", "--store", "nowhere"], "no store at"),
        (["tag", "a bank", "--store", "nowhere"], "sensebase inventory add wordnet"),
    ],
)
def test_a_mistake_gives_one_message_and_changes_nothing(
    db, cli, tiny_model, text_file, command, message
):
    db.ingest(bank_records(), corpus="c", model=tiny_model, name="tiny")
    before = files_of(db.path)
    run = cli(*(word.format(text=text_file) for word in command))
    assert (run.code, run.out) == (1, "")
    assert run.err.startswith("Error: ")
    assert message in run.err
    assert ".py" not in run.err
    assert files_of(db.path) == before


def test_a_failed_first_ingest_leaves_no_folder(cli, tmp_path, text_file):
    store = tmp_path / "new"
    assert cli("ingest", text_file, "--corpus", "c", "--model", "./x", "--store", store).code == 1
    assert cli("ingest", text_file, "--corpus", "c", "--dry-run", "--store", store).code == 0
    assert not store.exists()


@pytest.mark.parametrize("command", [["info"], ["sql", "SELECT count(*) FROM embeddings"]])
def test_metadata_commands_load_no_heavy_library(db, command):
    fill(db)
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "sensebase", *command, "--store", db.path],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "duckdb" in imported
    assert not imported & {"torch", "transformers", "faiss", "sklearn", "scipy", "matplotlib"}
    assert "pandas.core" not in imported


def test_info_reads_only_the_log(db, cli):
    ids = fill(db)
    for path in db.path.glob("data/*/*"):
        path.unlink()
    rows = json.loads(cli("info", "--format", "json").out)
    assert [(row["view"], row["model"], row["rows"]) for row in rows] == [
        ("sentences", None, 5),
        ("tokens", None, len(ids)),
        ("embeddings", "m", len(ids)),
    ]


def test_json_is_one_array_of_plain_values(cli):
    query = "SELECT 'nan'::FLOAT AS a, sum(2::BIGINT) AS a, MAP {'k': 'é'} AS meta, [1.5] AS v"
    expected = [{"a": None, "a_1": 2, "meta": {"k": "é"}, "v": [1.5]}]
    assert json.loads(cli("sql", query, "--format", "json").out) == expected
    assert json.loads(cli("sql", "FROM tokens", "--format", "json").out) == []


def test_text_is_neither_markup_nor_control_codes_nor_a_formula(db, cli):
    texts = ["[bold red]a[/] \x1b[2J :smile:", "=SUM(A1)", "@x", "-1.5", "--", "<b>b</b>", "a\r=1"]
    values = ", ".join(f"('{text}')" for text in texts)
    query = f"FROM (VALUES {values}) t(text)"
    shown = cli("sql", query).out
    assert "[bold red]a[/] \\x1b[2J :smile:" in shown
    assert "\x1b" not in shown
    cells = [row[0] for row in csv.reader(io.StringIO(cli("sql", query, "--format", "csv").out))]
    assert cells[2:] == ["'=SUM(A1)", "'@x", "-1.5", "--", "<b>b</b>", "a\r=1"]
    page = sensebase.Result(db.sql(query).to_arrow_table())._repr_html_()
    assert "&lt;b&gt;b&lt;/b&gt;" in page


@pytest.mark.parametrize("query", ["FROM sentences", "FROM embeddings LIMIT 2"])
def test_tables_fit_the_terminal(db, cli, monkeypatch, query):
    fill(db)
    monkeypatch.setenv("COLUMNS", "80")
    lines = cli("sql", query).out.splitlines()
    assert 0 < max(map(len, lines)) <= 80


def test_a_comparison_too_wide_for_one_grid_gets_one_per_model(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    query = "FROM (VALUES ('a/long-model-name', 1), ('another', 2), ('another', 3)) t(model, score)"
    lines = [line.strip() for line in cli("sql", query).out.splitlines() if "─" not in line]
    assert lines == ["a/long-model-name", "score", "1", "", "another", "score", "2", "3"]


def test_a_table_of_uses_has_whole_words_and_no_empty_senses(db, cli, tiny_model):
    text = "riverside " * 9 + "a [bank] a" + " riverside" * 9
    records = [{"text": text + "!" * n, "lemma": "bank"} for n in range(3)]
    db.ingest(records, corpus="c", model=tiny_model, tokens="targets")
    for command in (["neighbors", "a [bank]"], ["induce", "bank", "-k", "1"]):
        heading, _, first, *_ = cli(*command).out.splitlines()
        assert "sense" not in heading
        assert set(first.split()[2:]) - {"near"} == {"…", "riverside", "a", "[bank]"}
    row = json.loads(cli("neighbors", "a [bank]", "--format", "json").out)[0]
    assert row["sense"] is None
    assert set(row["kwic"].split()) == {"…", "riverside", "a", "[bank]"}


def test_a_picture_that_is_written_is_named(db, cli, tmp_path):
    fill(db)
    picture = tmp_path / "layers.svg"
    run = cli("compare", "m", "m", "--metric", "cka", "--plot", picture)
    assert run.err.endswith(f"Wrote {picture}.\n")
    assert picture.exists()


def test_a_table_that_is_cut_says_so(cli):
    run = cli("sql", "FROM range(5000)")
    assert len(run.out.splitlines()) == 1002
    assert "first 1,000 rows" in run.err
    assert len(cli("sql", "FROM range(5000)", "--format", "csv").out.splitlines()) == 5001


def test_export(db, cli, tmp_path):
    ids = fill(db)[::-1]
    query = "SELECT token_id, vector FROM embeddings ORDER BY token_id DESC"
    for name in ("x.npy", "x.parquet", "x.csv"):
        assert cli("export", query, "--out", tmp_path / name).code == 0
    np.testing.assert_array_equal(np.load(tmp_path / "x.npy"), vectors_for(ids))
    assert pq.read_table(tmp_path / "x.rows.parquet").to_pydict() == {"token_id": ids.tolist()}
    assert pq.read_table(tmp_path / "x.parquet")["vector"].to_pylist() == vectors_for(ids).tolist()
    with (tmp_path / "x.csv").open() as stream:
        vectors = [json.loads(row["vector"]) for row in csv.DictReader(stream)]
    assert vectors == vectors_for(ids).tolist()


def test_a_matrix_of_many_batches(db, tmp_path):
    assert db.export("SELECT [i, -i]::FLOAT[] FROM range(9000) t(i)", tmp_path / "x.npy") == 9000
    np.testing.assert_array_equal(np.load(tmp_path / "x.npy")[:, 0], np.arange(9000))


@pytest.mark.parametrize(
    ("query", "name", "message"),
    [
        ("FROM tokens", "x.npy", "one vector column"),
        ("FROM (VALUES ([1]::FLOAT[]), ([1, 2]::FLOAT[]))", "x.npy", "one width"),
        ("SELECT if(i < 900000, i, error('late')) FROM range(1000000) t(i)", "x.parquet", "late"),
        ("FROM tokens", "store/data/x.parquet", "inside a store"),
    ],
)
def test_a_failed_export_leaves_every_file_as_it_was(db, cli, tmp_path, query, name, message):
    fill(db)
    (tmp_path / name).write_text("earlier")
    before = files_of(tmp_path)
    run = cli("export", query, "--out", tmp_path / name)
    assert run.code == 1
    assert message in run.err
    assert files_of(tmp_path) == before


def test_the_demo_keeps_out_of_a_store_in_use(db, cli):
    fill(db)
    assert "holds your corpus c" in cli("demo").err
