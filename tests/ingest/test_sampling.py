"""Embedding only some words, and a sample of their uses."""

import logging

import numpy as np
import pytest

from sensebase import InputError, QueryError
from sensebase.ingest import chunks
from tests.stores import column, one

LINES = ["The bank closed {}.", "Two banks and a crane stood by {}.", "It rained on {} too."]


def encode(texts, spans):
    return [
        np.array([[len(t), a, b] for a, b in s], float) for t, s in zip(texts, spans, strict=True)
    ]


@pytest.fixture
def raw(db, monkeypatch):
    """In 1900 there are 20 uses of bank and 10 of crane, and in 2000 twice as many."""
    monkeypatch.setattr(chunks, "_BLOCK_SENTENCES", 7)
    for period, count in (("1900", 10), ("2000", 20)):
        rows = [{"text": line.format(n), "period": period} for n in range(count) for line in LINES]
        db.ingest(rows, corpus=period, language="en")
    return db


def embedded(db, model="m"):
    return db.sql(
        "SELECT e.lemma, meta['period'], count(*) FROM embeddings e JOIN sentences"
        " USING (sentence_id) WHERE model = ? GROUP BY ALL ORDER BY ALL",
        [model],
    ).fetchall()


def ids(db, model):
    return set(column(db, "SELECT token_id FROM embeddings WHERE model = ?", model))


def test_a_sample_is_balanced_and_a_larger_one_adds_only_the_difference(raw):
    options = {"lemma": ["Bank", "crane"], "per": "period"}
    raw.embed(encode, name="m", sample=6, **options)
    assert embedded(raw) == [(w, p, 6) for w in ("bank", "crane") for p in ("1900", "2000")]
    more = raw.embed(encode, name="m", sample=15, **options)
    assert [n for *_, n in embedded(raw)] == [15, 15, 10, 15]
    assert sum(more["rows"]) == 55 - 24
    assert "fewer than 15 uses: crane in 1900 (10)." in " ".join(more.notes)
    raw.embed(encode, name="same", sample=15, **options)
    raw.embed(encode, name="other", sample=15, seed=1, **options)
    assert ids(raw, "same") == ids(raw, "m") != ids(raw, "other")
    assert "Unfinished" not in " ".join(raw.info().notes)


def test_a_sample_like_another_model_is_drawn_from_what_that_has(raw):
    raw.embed(encode, name="m", lemma="crane", sample=8)
    raw.embed(encode, name="few", like="m", top=1, sample=5, seed=1)
    assert len(ids(raw, "few")) == 5
    assert ids(raw, "few") < ids(raw, "m")
    with pytest.raises(QueryError, match="No token is selected"):
        raw.embed(encode, name="none", like="m", lemma="bank")
    raw.embed(encode, name="pooled", lemma="crane", sample=8, tokens="none", pool="mean")
    added = raw.embed(encode, name="fewer", like="pooled", lemma="crane", sample=5, seed=1)
    assert set(added["view"]) == {"sentence_embeddings"}
    assert sum(added["rows"]) == 5


def test_analyses_take_the_sample_and_know_the_true_frequencies(raw, caplog):
    raw.embed(encode, name="m", lemma=["bank", "crane"], sample=6, per="period")
    with caplog.at_level(logging.WARNING):
        ranking = raw.change(by="period", permutations=9)
    assert not caplog.text
    assert {row["lemma"]: (row["n"], dict(row["frequencies"])) for row in ranking} == {
        "bank": (12, {"1900": 20, "2000": 40}),
        "crane": (12, {"1900": 10, "2000": 20}),
    }
    assert "Only 12 of the 60 selected tokens" in " ".join(raw.induce("bank").notes)


def test_words_come_from_options_a_file_or_their_frequency(raw, cli, tiny_model, tmp_path):
    listed = tmp_path / "words.txt"
    listed.write_text("crane \r\n\r\nheron\r\n", "utf-8-sig")
    run = cli(
        "embed",
        "--model",
        tiny_model,
        "--as",
        "m",
        "--lemma",
        "bank",
        "--lemma",
        "rain",
        "--lemmas",
        listed,
    )
    assert "No token has the lemma 'heron'" in run.err
    assert {word for word, *_ in embedded(raw)} == {"bank", "rain", "crane"}
    assert len(ids(raw, "m")) == 120
    raw.embed(encode, name="top", top=1, where="meta['period'] = '1900'")
    assert embedded(raw, "top") == [("bank", "1900", 20)]


def test_a_sampled_token_has_the_context_and_the_sentence_vector_of_any_other(db, tiny_model):
    rows = [{"text": line.format(n), "document": "d"} for n in range(3) for line in LINES]
    db.ingest(rows, corpus="c", model=tiny_model, name="all", context=1, dtype="float32")
    db.embed(tiny_model, name="m", context=1, lemma="crane", sample=2, pool="cls", dtype="float32")
    tokens, vectors = db.vectors(f"token_id IN {sorted(ids(db, 'm'))}", model="all")
    np.testing.assert_allclose(db.vectors(model="m")[1], vectors, atol=1e-4)
    pooled = column(db, "SELECT sentence_id FROM sentence_embeddings ORDER BY 1")
    assert pooled == tokens["sentence_id"].to_pylist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lemma": "heron"}, "No token has the lemma 'heron'"),
        ({"lemma": [3]}, "needs one word or more"),
        ({"lemmas": "no-such-file.txt"}, "no-such-file.txt"),
        ({"lemma": "bank", "top": 3}, "not both"),
        ({"per": "period"}, "need sample=N"),
        ({"sample": 2, "per": "era"}, "For per=, choose from: period"),
        ({"sample": 0}, "sample"),
        ({"sample": 2, "tokens": "targets"}, "nothing to embed"),
    ],
)
def test_mistakes(raw, options, message):
    with pytest.raises((InputError, QueryError), match=message):
        raw.embed(encode, name="m", **options)
    assert not one(raw, "SELECT count(*) FROM models")


def test_only_the_sentences_with_the_words_are_kept(db, tiny_model, tmp_path, caplog):
    book = tmp_path / "book.txt"
    book.write_text("The banks closed. It rained. The sale took place at that place.\n")
    words = ["place", "bank", "take place", "heron"]
    db.ingest(book, corpus="c", language="en", lemma=words, only_matches=True)
    assert "No use was found of 'heron'" in caplog.text
    assert db.sql("SELECT sentence_id, form, lemma FROM tokens WHERE is_target").fetchall() == [
        (0, "banks", "bank"),
        (1, "took place", "take_place"),
        (1, "place", "place"),
    ]
    assert not len(
        db.ingest(book, corpus="c", language="en", lemmas=words[::-1], only_matches=True)
    )
    with pytest.raises(InputError, match="lacks the neighbouring sentences"):
        db.embed(tiny_model, context=1)
    with pytest.raises(InputError, match="no sentence with one of those words"):
        db.ingest(book, corpus="d", lemma="heron", only_matches=True)
