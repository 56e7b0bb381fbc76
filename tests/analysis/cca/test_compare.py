import json

import numpy as np
import pytest

from sensebase import InputError, QueryError
from tests.analysis.cca import textbook
from tests.analysis.cca.stores import add_sentence_vectors, add_text
from tests.tiny_models import WORDS, tiny_bert

N = 120


@pytest.fixture
def words(db):
    """Word vectors by (model, layer): a is 6 wide at layers 1 and 2, and b is 10 wide at 3."""
    db.ingest([{"text": f"w{row} [bank] here"} for row in range(N)], corpus="c", progress=False)
    ids = [row[0] for row in db.sql("SELECT token_id FROM tokens ORDER BY 1").fetchall()]
    rng = np.random.default_rng(0)
    causes = rng.normal(size=(len(ids), 4))
    vectors = {}
    for model, layer, width in (("a", 1, 6), ("a", 2, 6), ("b", 3, 10)):
        matrix = causes @ rng.normal(size=(4, width)) + rng.normal(size=(len(ids), width))
        vectors[model, layer] = matrix.astype(np.float32)
        db.add_vectors(ids, matrix, model=model, layer=layer, dtype="float32")
    return vectors


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ({}, slice(None)),
        ({"tokens": "first"}, slice(0, None, 3)),
        ({"tokens": "targets"}, slice(1, None, 3)),
        ({"where": "form = 'here'"}, slice(2, None, 3)),
    ],
)
def test_every_layer_meets_every_layer_on_the_chosen_words(db, words, options, rows):
    result = db.compare("a", "b", **options)
    assert [(row["layer_a"], row["layer_b"]) for row in result] == [(1, 3), (2, 3)]
    for row in result:
        x, y = words["a", row["layer_a"]][rows], words["b", 3][rows]
        assert row["n"] == len(x)
        assert row["score"] == pytest.approx(textbook.pwcca(x, y), abs=1e-5)
        assert row["baseline"] < row["score"] - 0.15


def test_the_first_model_gives_the_weights(db, words):
    expected = textbook.pwcca(words["b", 3], words["a", 1])
    assert db.compare("b", "a")[0]["score"] == pytest.approx(expected, abs=1e-5)
    one, two = words["a", 1], words["a", 2]
    itself = [1, textbook.pwcca(one, two), textbook.pwcca(two, one), 1]
    assert db.compare("a", "a")["score"] == pytest.approx(itself, abs=1e-5)


def test_a_sample_is_stated_and_repeatable(db, words):
    result = db.compare("a", "b", sample=150)
    assert set(result["n"]) == {150}
    assert "150 of 360 words" in result.notes[0]
    assert result["score"] == db.compare("a", "b", sample=150)["score"]


def test_retrieval_works_between_widths(db, words):
    row = db.compare("a", "b", metric="retrieval")[0]
    assert row["score"] > 2 > row["baseline"]


def test_sentences_are_compared_where_both_models_have_them(db, caplog):
    add_text(db, ["en"], range(N))
    x, y = np.random.default_rng(0).normal(size=(2, N, 5)).astype(np.float32)
    add_sentence_vectors(db, {"en": x}, model="a", where="parallel_id::INT < 100")
    add_sentence_vectors(db, {"en": x + y}, model="b", where="parallel_id::INT >= 10")
    (row,) = db.compare("a", "b")
    assert (row["n"], row["pooling"]) == (90, "cls")
    assert row["score"] == pytest.approx(textbook.pwcca(x[10:100], (x + y)[10:100]), abs=1e-5)
    assert "30 of the 120 selected sentences are left out: 20 have no vector from a," in caplog.text
    with pytest.raises(QueryError, match="model='b', like='a'"):
        db.compare("a", "b", where="parallel_id = '3'")
    with pytest.raises(QueryError, match="model='a', like='b'"):
        db.compare("a", "b", where="parallel_id = '110'")


def test_pooled_corpora_are_named(db):
    for seed, corpus in enumerate("cd"):
        add_text(db, ["en"], range(N), corpus)
        vectors = np.random.default_rng(seed).normal(size=(N, 5))
        add_sentence_vectors(db, {"en": vectors}, corpus=corpus)
    assert "Corpora pooled: c, d" in db.compare("m", "m").notes[1]
    assert len(db.compare("m", "m", corpus="d").notes) == 1


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"pool": "cls", "tokens": "all"}, InputError, "not both"),
        ({"tokens": "last"}, InputError, "'last'"),
        ({"pool": "max"}, InputError, "'max'"),
        ({"pool": "cls"}, QueryError, "no cls sentence vectors"),
        ({"where": "form = 'nowhere'"}, QueryError, "The selection has no words"),
        ({"sample": 0}, InputError, "sample= is 0"),
        ({"sample": 10}, QueryError, "10 rows for 10"),
        ({"plot": "layers.bmp"}, InputError, "png"),
    ],
)
def test_mistakes_are_named(db, words, options, error, message):
    with pytest.raises(error, match=message):
        db.compare("a", "b", **options)


def test_two_checkpoints_from_the_shell(db, cli, tiny_model, tmp_path):
    rng = np.random.default_rng(0)
    texts = [{"text": " ".join(rng.choice(WORDS, 5))} for _ in range(100)]
    options = {"layers": "all", "pool": "cls", "progress": False}
    db.ingest(texts, corpus="c", model=tiny_model, name="a", **options)
    db.embed(tiny_bert(tmp_path / "b", seed=1, hidden=16, layers=2), name="b$", **options)

    run = cli("compare", "a", "b$", "--format", "json", "--plot", tmp_path / "layers.svg")
    rows = json.loads(run.out)
    assert len(rows) == 4 * 3
    assert all((r["score"] is None) == (0 in (r["layer_a"], r["layer_b"])) for r in rows)
    assert "undefined at a, layer 0" in run.err
    assert "layer of b$" in (tmp_path / "layers.svg").read_text().replace("\\", "")
    # Before any context, the first word has as many vectors as there are words.
    assert "Most vectors repeat at a, layer" in cli("compare", "a", "b$", "--tokens", "first").out


def test_many_layers_show_as_the_same_layer_and_the_best_match(db, cli):
    db.ingest([{"text": f"w{row}"} for row in range(N)], corpus="c", progress=False)
    ids = [row[0] for row in db.sql("SELECT token_id FROM tokens ORDER BY 1").fetchall()]
    layers = np.random.default_rng(0).normal(size=(5, N, 4))
    for layer, source in enumerate([0, 1, 2, 4, 3]):
        db.add_vectors(ids, layers[layer], model="a", layer=layer)
        db.add_vectors(ids, layers[source], model="b", layer=layer)
    shown = cli("compare", "a", "b").out
    pairs = ["".join(line.split()[:2]) for line in shown.splitlines() if line.startswith(" ")]
    assert pairs == ["00", "11", "22", "33", "34", "43", "44"]
    assert "For all 25 pairs" in shown
    assert len(json.loads(cli("compare", "a", "b", "--format", "json").out)) == 25
    assert len(db.compare("a", "a").summary()) == 25
