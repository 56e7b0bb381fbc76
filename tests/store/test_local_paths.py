"""What is shared names no folder of the machine that it was made on."""

import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import sensebase
from sensebase.messages import Call
from sensebase.store.log.local_paths import recorded_command
from tests.store.damage import label
from tests.stores import bank_records, column, contents, token_ids, vectors_for


@pytest.mark.parametrize(
    ("value", "recorded"),
    [
        (Path("/home/ann/texts/a.txt"), "'a.txt'"),
        (
            ["~ann/a/", "C:\\Users\\ann\\b.txt", "../ann/c", "texts/d"],
            "['a', 'b.txt', 'c', 'texts/d']",
        ),
        ("id IN (FROM '/home/ann/ids.csv')", "\"id IN (FROM 'ids.csv')\""),
        ("s3://ann:secret@bucket/store?signature=secret", "'s3://bucket/store'"),
        ("FacebookAI/roberta-base", "'FacebookAI/roberta-base'"),
        ([{"text": "Private words."}], "…"),
    ],
)
def test_a_command_is_recorded_without_folders_secrets_or_data(value, recorded):
    assert recorded_command(Call("ingest", {"data": value})) == f"ingest(data={recorded})"


@pytest.mark.slow
def test_an_extract_hides_the_folders_of_a_model_and_of_text_and_merges_back(
    db, tiny_model, tmp_path, monkeypatch
):
    model = shutil.copytree(tiny_model, tmp_path / "private" / "tuned")
    for folder, text in (("one", "A bank."), ("two", "A river.")):
        (path := tmp_path / "private" / folder / "a.txt").parent.mkdir()
        path.write_text(text)
    db.ingest([path.parent.with_name("one") / "a.txt"], corpus="c", language="zu")
    db.ingest([path.parent.with_name("one") / "a.txt", path], corpus="c", language="zu")
    db.embed(model, progress=False)
    db.extract(tmp_path / "shared")
    for file in (file for file in (tmp_path / "shared").rglob("*") if file.is_file()):
        held = str(pq.read_table(file).to_pylist()) if file.suffix == ".parquet" else ""
        assert str(tmp_path) not in held + file.read_bytes().decode("latin-1"), file

    shared = sensebase.open(tmp_path / "shared")
    assert shared.sql("SELECT model, source FROM models").fetchall() == [("tuned", "./tuned")]
    monkeypatch.chdir(model.parent)
    assert shared.neighbors("A [bank].", k=1)[0]["score"] == pytest.approx(1, abs=1e-3)
    before = contents(db)
    label(shared, {1: "theirs"})
    db.merge(shared.path)
    assert column(db, "SELECT model FROM models") == [str(model)]
    assert len(contents(db)) == len(before) + 1


def test_a_models_short_name_in_an_extract_renames_nothing_else_as_it_merges_back(db, tmp_path):
    db.ingest(bank_records(), corpus="tuned")
    ids = token_ids(db)
    db.add_vectors(ids, vectors_for(ids), model="/private/tuned", layer=1)
    label(db, {0: "ours"}, name="tuned")
    db.extract(tmp_path / "shared")
    shared = sensebase.open(tmp_path / "shared")
    assert column(shared, "SELECT model FROM models") == ["tuned"]
    label(shared, {1: "theirs"}, name="tuned")
    shared.add_vectors(ids, vectors_for(ids, seed=2), model="tuned", layer=2)

    db.merge(shared.path)
    assert column(db, "SELECT corpus FROM sentences") == ["tuned"] * len(bank_records())
    assert db.sql("SELECT label_set, token_id, label FROM labels ORDER BY ALL").fetchall() == [
        ("tuned", 0, "ours"),
        ("tuned", 1, "theirs"),
    ]
    spaces = db.sql("SELECT DISTINCT corpus, model, layer FROM embeddings ORDER BY ALL").fetchall()
    assert spaces == [("tuned", "/private/tuned", 1), ("tuned", "/private/tuned", 2)]
