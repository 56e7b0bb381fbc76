import shutil

import numpy as np
import pytest

import sensebase
from sensebase import InputError, ModelError, QueryError, StoreError
from sensebase.ingest import chunks, embedding
from sensebase.ingest.encoding.encoder import EncoderOptions
from sensebase.ingest.encoding.transformer import TransformerEncoder
from tests.plain_forward import PlainForward
from tests.stores import bank_records, column, cosines, files_of, one
from tests.tiny_models import tiny_bert

SPACED = [
    "The bank by the bank closed .",
    "Unquestionably , Prokofieff overdramatized the riverbank .",
    "Bank",
]


@pytest.fixture
def banks(db):
    db.ingest(bank_records(), corpus="c")
    return db


@pytest.fixture
def encoded(monkeypatch):
    """Every passage that goes through a model."""
    passages, encode = [], TransformerEncoder.encode

    def recording(self, given, **options):
        passages.extend(given)
        return encode(self, given, **options)

    monkeypatch.setattr(TransformerEncoder, "encode", recording)
    return passages


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(chunks, "_CHUNK_BYTES", 1)
    monkeypatch.setattr(chunks, "_BLOCK_SENTENCES", 2)


@pytest.mark.slow
def test_stored_vectors_equal_a_plain_forward_pass_of_a_real_model(db):
    name = "sentence-transformers/all-MiniLM-L6-v2"
    records = [{"text": text} for text in SPACED]
    db.ingest(records, corpus="c", model=name, layers="0,3,-1", pool="cls,mean", head=False)
    plain = PlainForward(name)
    for layer in (0, 3, 6):
        expected = np.concatenate([plain.words(text, layer) for text in SPACED])
        stored = db.vectors(layer=layer)[1]
        assert np.diag(cosines(stored, expected)).min() >= 0.9999
        np.testing.assert_allclose(stored, expected, rtol=1e-3, atol=1e-4)
        states = [plain.states(text, layer) for text in SPACED]
        query = (
            "SELECT vector FROM sentence_embeddings WHERE layer = ? AND pooling = ?"
            " ORDER BY sentence_id"
        )
        for pooling, pool in (("cls", lambda s: s[0]), ("mean", lambda s: s.mean(axis=0))):
            pooled = column(db, query, layer, pooling)
            np.testing.assert_allclose(pooled, list(map(pool, states)), atol=1e-4)


def test_each_step_computes_only_what_is_missing(banks, tiny_model, encoded, small_chunks):
    db, total = banks, one(banks, "SELECT count(*) FROM tokens")
    steps = [
        ({"tokens": "targets", "where": "sense = 'river'"}, 2, {3: 2}),
        ({"tokens": "targets"}, 3, {3: 3}),
        ({}, total - 5, {3: total - 5}),
        ({"layers": "2-3"}, total, {2: total}),
    ]
    for options, words, added in steps:
        before = files_of(db.path)
        encoded.clear()
        result = db.embed(tiny_model, **options)
        assert dict(zip(result["layer"], result["rows"], strict=True)) == added
        assert sum(len(passage.spans) for passage in encoded) == words
        del before["sensebase.json"]  # It counts the commits.
        assert before.items() < files_of(db.path).items()

        before = files_of(db.path)
        encoded.clear()
        assert len(db.embed(tiny_model, **options)) == 0
        assert (encoded, files_of(db.path)) == ([], before)

    db.embed(tiny_model, name="at once", layers="2-3")
    for layer in (2, 3):
        at_once = db.vectors(model="at once", layer=layer)[1]
        np.testing.assert_allclose(db.vectors(layer=layer)[1], at_once, atol=2e-3)
    assert db.default()[0] == {"model": tiny_model, "layer": 3}


def test_an_ingest_embeds_its_own_sources_only(banks, tiny_model):
    banks.ingest([{"text": "One more"}], corpus="c", model=tiny_model, pool="cls")
    assert sorted(column(banks, "SELECT form FROM embeddings")) == ["One", "more"]
    assert one(banks, "SELECT count(*) FROM sentence_embeddings") == 1


def test_a_limit_also_holds_for_text_that_is_already_stored(banks, tiny_model):
    banks.ingest(bank_records(), corpus="c", model=tiny_model, limit=2)
    assert column(banks, "SELECT DISTINCT sentence_id FROM embeddings ORDER BY 1") == [0, 1]


def interrupt_second_commit(monkeypatch, action):
    commit, calls = embedding.commit_vectors, []

    def interrupted(*arguments):
        calls.append(arguments)
        if len(calls) == 2:
            action()
        return commit(*arguments)

    monkeypatch.setattr(embedding, "commit_vectors", interrupted)


@pytest.mark.slow
def test_half_done_work_shows_until_it_is_done_or_given_up(
    banks, tiny_model, small_chunks, monkeypatch, tmp_path
):
    words = tmp_path / "words.csv"
    words.write_text("word\nbank\n")
    interrupt_second_commit(monkeypatch, lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        banks.embed(tiny_model, name="m", layers="1-3", where=f"lemma IN (FROM '{words}')")
    words.unlink()
    banks.drop(model="m", layers=1)
    banks.embed("m", layers=3)
    assert "Unfinished: m, layers 2-3" in str(banks.info())
    banks.drop(unfinished=True)
    assert "Unfinished" not in str(banks.info())
    assert one(banks, "SELECT count(*) FROM embeddings WHERE layer = 2") == 1


@pytest.mark.slow
def test_vectors_never_land_in_a_store_made_anew(banks, tiny_model, small_chunks, monkeypatch):
    other = sensebase.open(banks.path.with_name("other"), create=True)
    other.ingest(bank_records()[::-1], corpus="c", model=tiny_model, layers=1)

    def start_over():
        # In one step, since the next chunk's file is being written meanwhile.
        banks.path.rename(banks.path.with_name("old"))
        other.path.rename(banks.path)

    interrupt_second_commit(monkeypatch, start_over)
    with pytest.raises(StoreError, match="deleted or replaced"):
        banks.embed(tiny_model)
    assert column(banks, "SELECT DISTINCT layer FROM embeddings") == [1]


def test_like_takes_another_models_rows(banks, tiny_model):
    banks.embed(tiny_model, name="a", tokens="targets", where="sense = 'money'", pool="cls")
    added = banks.embed(tiny_model, name="b", like="a", layers=1)
    assert list(zip(added["pooling"], added["rows"], strict=True)) == [(None, 3), ("cls", 3)]
    assert column(banks, "SELECT DISTINCT sense FROM embeddings WHERE model = 'b'") == ["money"]


@pytest.mark.slow
def test_context_is_the_neighbours_in_the_document(db, tiny_model, encoded, small_chunks):
    documents = ["x", "x", "x", "y", None, None]
    records = [{"text": f"s{n}", "document": name} for n, name in enumerate(documents)]
    db.ingest(records, corpus="c", model=tiny_model, context=1, where="text <> 's0'")
    assert [
        (*p.before, f"[{p.text}]", *p.after) for p in sorted(encoded, key=lambda p: p.text)
    ] == [
        ("s0", "[s1]", "s2"),
        ("s1", "[s2]"),
        ("[s3]",),
        ("[s4]",),
        ("[s5]",),
    ]


def test_a_word_without_sub_words_is_counted_once_and_not_tried_again(
    db, tiny_model, tmp_path, caplog
):
    path = tmp_path / "soft.conllu"
    words = ["a", "\u00ad", "bank", "🦩"]
    path.write_text("".join(f"{n}\t{w}" + "\t_" * 8 + "\n" for n, w in enumerate(words, 1)) + "\n")
    db.ingest(path, corpus="c", model=tiny_model)
    assert "no sub-word for 1 of the tokens" in caplog.text
    assert "33.33% of the sub-words" in caplog.text
    assert column(db, "SELECT form FROM tokens JOIN skipped USING (token_id)") == ["\u00ad"]
    assert db.vectors()[0]["form"].to_pylist() == ["a", "bank", "🦩"]
    assert len(db.embed(tiny_model)) == 0


def test_an_overwritten_checkpoint_is_never_mixed_with_the_old(banks, tmp_path):
    checkpoint = tiny_bert(tmp_path / "checkpoint", seed=1)
    banks.embed(checkpoint, tokens="targets")
    tiny_bert(checkpoint, seed=2)
    before = files_of(banks.path)
    with pytest.raises(ModelError, match=r"other weights.*name="):
        banks.embed(checkpoint)
    with pytest.raises(ModelError, match="has changed"):
        sensebase.open(banks.path).neighbors("a [bank]")
    assert files_of(banks.path) == before
    banks.embed(checkpoint, name="new", tokens="targets")
    assert not np.allclose(
        banks.vectors("is_target")[1], banks.vectors("is_target", model="new")[1]
    )


@pytest.mark.slow
def test_a_name_keeps_its_options_and_follows_a_moved_checkpoint(banks, tiny_model, tmp_path):
    first = shutil.copytree(tiny_model, tmp_path / "first")
    banks.embed(first, name="m", subwords="first", tokens="targets")
    with pytest.raises(ModelError, match="subwords='first'"):
        banks.embed("m", subwords="mean")
    banks.embed(first.rename(tmp_path / "second"), name="m", tokens="targets")
    assert len(sensebase.open(banks.path).embed("m")) == 1
    assert banks.sql("SELECT source, subwords FROM models").fetchall() == [
        (str(tmp_path / "second"), "first")
    ]


def test_a_model_stored_by_the_first_release_takes_more_vectors(banks, tiny_model, monkeypatch):
    with monkeypatch.context() as patch:
        options = {"subwords": "mean", "context": 0, "window": None}
        patch.setattr(EncoderOptions, "stored", lambda _: options)
        banks.embed(tiny_model, name="m", tokens="targets")
    before = files_of(banks.path)
    banks.embed("m", tokens="targets")
    assert files_of(banks.path) == before
    banks.embed("m")
    assert len(banks.vectors()[0]) == one(banks, "SELECT count(*) FROM tokens")
    assert column(banks, "SELECT model FROM models") == ["m"]


def test_a_cropped_model_is_another_model_and_crops_fresh_text_too(db, tiny_model):
    records = [{"text": "they sat on the [bank] by the river again"}]
    options = {"tokens": "targets", "dtype": "float32"}
    db.ingest(records, corpus="c", model=tiny_model, name="m", crop=5, **options)
    expected = PlainForward(tiny_model).words("on the bank by the", 3)[2]
    np.testing.assert_allclose(db.vectors("is_target")[1][0], expected, atol=1e-5)
    np.testing.assert_allclose(one(db, "SELECT embed(?)", records[0]["text"]), expected, atol=1e-5)
    with pytest.raises(ModelError, match="this model with crop=5"):
        db.embed("m", crop=0)


@pytest.mark.slow
def test_an_interrupted_run_shows_and_resumes(banks, cli, tiny_model, small_chunks, monkeypatch):
    commit, commits = embedding.commit_vectors, []

    def interrupted(*arguments):
        commits.append(arguments)
        if len(commits) == 3:
            raise KeyboardInterrupt
        return commit(*arguments)

    monkeypatch.setattr(embedding, "commit_vectors", interrupted)
    command = ("embed", "--model", tiny_model, "--as", "m")
    stopped = cli(*command)
    assert stopped.code == 130
    assert "Run the command again" in stopped.err
    assert one(banks, "SELECT count(DISTINCT sentence_id) FROM embeddings") == 2
    assert "Unfinished: m" in cli("info").out
    assert "Unfinished: m" in cli("sql", "SELECT count(*) FROM embeddings").err
    assert "unfinished" in cli("geometry").err

    assert cli(*command).code == 0
    assert len(commits) == 6
    assert "Unfinished" not in cli("info").out
    banks.embed(tiny_model, name="unbroken")
    np.testing.assert_array_equal(banks.vectors()[1], banks.vectors(model="unbroken")[1])


@pytest.mark.slow
def test_a_dry_run_foretells_the_real_one_and_writes_nothing(db, tiny_model):
    records = [{"text": f"The bank raised rate {n} again."} for n in range(400)]
    options = {"corpus": "c", "model": tiny_model, "layers": "1-2", "pool": "mean"}
    before = files_of(db.path)
    planned = db.ingest(records, **options, dry_run=True)
    assert files_of(db.path) == before
    assert "Embedding takes about" in planned.notes[-1]
    done = db.ingest(records, **options)
    assert planned.table.drop_columns("bytes") == done.table.drop_columns("bytes")
    assert sum(done["bytes"]) <= sum(planned["bytes"]) <= 1.5 * sum(done["bytes"])


def test_a_job_too_large_for_the_disk_never_starts(db, tiny_model, monkeypatch):
    monkeypatch.setattr(embedding, "free_bytes", lambda _: 15_000)
    before = files_of(db.path)
    with pytest.raises(StoreError, match=r"has 15\.0 kB free"):
        db.ingest(bank_records(), corpus="c", model=tiny_model, layers="all")
    assert files_of(db.path) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tokens": "some"}, "all, targets, none"),
        ({"tokens": "none"}, "pool="),
        ({"pool": "max"}, "cls, mean"),
        ({"dtype": "int8"}, "float16, float32"),
        ({"corpus": "d"}, "It has: c"),
        ({"like": "x"}, "no model named 'x'"),
        ({"where": "lemma = 'crane'"}, "nothing to embed"),
        ({"where": "colour = 1"}, "colour"),
        ({"revision": "step1"}, "is for models on the Hugging Face hub"),
        ({"revision": 1000}, "Give a branch, tag or commit"),
        ({"bos": True}, "read left to right"),
        ({"crop": -1}, "whole number"),
        ({"name": ""}, "cannot name a model"),
    ],
)
def test_bad_options_change_nothing(banks, tiny_model, options, message):
    before = files_of(banks.path)
    with pytest.raises((InputError, QueryError), match=message):
        banks.embed(tiny_model, **options)
    assert files_of(banks.path) == before
