"""A sentence-transformers model's own vectors, and marked words, against that library's."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import sensebase
from sensebase import InputError, ModelError
from tests.ingest.encoding.plain import assert_same
from tests.stores import bank_records, column, one

pytestmark = pytest.mark.slow

TEXTS = ["She sat on the Bank of the river.", "a loan", "the water rose " * 12]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SENSEBASE_CACHE", str(tmp_path / "cache"))


def build(folder, *, pooling="mean", dense=None, prompt=None, include_prompt=True, truncate=None):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    torch.manual_seed(0)
    transformer = modules.Transformer(str(folder), max_seq_length=24)
    transformer.tokenizer.pad_token = transformer.tokenizer.pad_token or "<|endoftext|>"
    parts = [transformer, modules.Pooling(32, pooling, include_prompt=include_prompt)]
    parts += [modules.Dense(32, dense), modules.Normalize()] if dense else []
    prompts = {"prompts": {"q": prompt}, "default_prompt_name": "q"} if prompt else {}
    return SentenceTransformer(modules=parts, device="cpu", truncate_dim=truncate, **prompts)


def sentence_vectors(db, model="m"):
    query = "SELECT vector FROM sentence_embeddings WHERE model = ? ORDER BY sentence_id"
    return np.array(column(db, query, model))


@pytest.fixture
def corpus(db):
    db.ingest([{"text": text.strip()} for text in TEXTS], corpus="c")
    return db


@pytest.mark.parametrize(
    ("name", "pool", "settings"),
    [
        ("bert", "cls", {"pooling": "cls", "dense": 32}),
        ("bert", "mean", {"prompt": "the word: "}),
        ("bert", "mean", {"prompt": "the word: ", "include_prompt": False, "dense": 8}),
        ("bert", "mean", {"dense": 16, "truncate": 8}),
        ("bert", "mean", {"truncate": 64}),
        ("gpt2", "cls", {"pooling": "lasttoken"}),
    ],
)
def test_sentence_vectors_are_the_librarys(corpus, family_named, tmp_path, name, pool, settings):
    model = build(family_named(name).folder, **settings)
    model.save(str(tmp_path / "model"), create_model_card=False)
    corpus.embed(tmp_path / "model", name="m", pool=pool, tokens="none")
    assert_same(sentence_vectors(corpus), model.encode([text.strip() for text in TEXTS]))


def test_the_settings_of_an_older_release(corpus, bert, tmp_path):
    from sentence_transformers import SentenceTransformer

    folder = tmp_path / "model"
    build(bert.folder).save(str(folder), create_model_card=False)
    (folder / "sentence_bert_config.json").write_text(
        '{"max_seq_length": 9, "do_lower_case": true}'
    )
    corpus.embed(folder, name="m", pool="mean")
    assert_same(sentence_vectors(corpus), SentenceTransformer(str(folder)).encode(TEXTS))


def test_a_published_model(corpus):
    from sentence_transformers import SentenceTransformer

    name = "sentence-transformers/all-MiniLM-L6-v2"
    corpus.embed(name, name="m", pool="mean")
    assert_same(sentence_vectors(corpus), SentenceTransformer(name, device="cpu").encode(TEXTS))


def test_a_model_in_memory_serves_a_later_process(db, bert):
    model = build(bert.folder, dense=32)
    db.ingest(bank_records(), corpus="c", model=model, name="m", pool="mean", dtype="float32")
    texts = column(db, "SELECT text FROM sentences ORDER BY sentence_id")
    assert_same(sentence_vectors(db), model.encode(texts))
    assert len(db.embed(model, name="m", pool="mean")) == 0
    db.embed(bert.plain.model, name="bare", dtype="float32")
    assert_same(db.vectors(model="m")[1], db.vectors(model="bare")[1])
    fresh = one(sensebase.open(db.path), "SELECT embed('a [bank]', model := 'm')")
    assert_same(fresh, bert.plain.means(["a", "bank"])[3, 1])


def test_an_import_path_may_name_a_librarys_model(corpus, bert, monkeypatch):
    model = build(bert.folder, dense=32)
    monkeypatch.setitem(sys.modules, "lab", SimpleNamespace(model=model))
    corpus.embed("lab:model", name="m", pool="mean")
    assert_same(sentence_vectors(corpus), model.encode([text.strip() for text in TEXTS]))


def as_subclass(model, **methods):
    model.__class__ = type("Mine", (type(model),), methods | {"__module__": "lab"})
    return model


def test_a_subclass_that_overrides_nothing_is_the_librarys_model(corpus, bert):
    model = as_subclass(build(bert.folder, dense=32), describe=lambda self: "mine")
    corpus.embed(model, name="m", pool="mean", layers="1,3", dtype="float32")
    fresh = one(sensebase.open(corpus.path), "SELECT embed('a [bank]', layer := 1)")
    assert_same(fresh, bert.plain.means(["a", "bank"])[1, 1])


def test_a_subclass_keeps_its_overrides(corpus, bert):
    model = build(bert.folder, dense=32)
    stock, texts = type(model), [*(text.strip() for text in TEXTS), "bank"]
    corpus.ingest([{"text": "bank"}], corpus="one word")
    expected = -model.encode(texts)
    as_subclass(model, encode=lambda self, texts, **options: -stock.encode(self, texts, **options))
    corpus.embed(model, name="m", pool="mean", dtype="float32")
    assert_same(sentence_vectors(corpus), expected)
    assert_same(corpus.vectors("sentence_id = 1")[1], bert.plain.means(["a", "loan"])[3])
    assert_same(corpus.vectors(corpus="one word")[1], bert.plain.means(["bank"])[3])
    assert len(corpus.vectors()[0]) == one(corpus, "SELECT count(*) FROM tokens")
    fresh = one(sensebase.open(corpus.path, encoder=model), "SELECT embed('a [bank]')")
    assert_same(fresh, bert.plain.means(["a", "bank"])[3, 1])

    model[2].linear.bias.data += 1
    with pytest.raises(ModelError, match="must not be mixed"):
        corpus.embed(model, name="m", pool="mean")


def test_a_subclass_may_take_spans(corpus, bert):
    def encode(self, texts, places):
        return [np.array(spans) + 1.0 for spans in places]

    corpus.embed(as_subclass(build(bert.folder), encode=encode), name="m")
    assert corpus.vectors("sentence_id = 1")[1].tolist() == [[1, 2], [3, 7]]


def test_a_head_is_never_dropped_in_silence(corpus, bert, tmp_path, caplog):
    build(bert.folder, dense=8).save(str(tmp_path / "narrow"), create_model_card=False)
    with pytest.raises(InputError, match="turns 32 numbers into 8"):
        corpus.embed(tmp_path / "narrow", name="m", pool="mean")
    corpus.embed(tmp_path / "narrow", name="m")
    corpus.embed("m", pool="mean")
    assert "gets plain pooling" in caplog.text
    assert_same(sentence_vectors(corpus)[1], bert.plain.states("a loan")[3].mean(axis=0))

    build(bert.folder, pooling="max").save(str(tmp_path / "max"), create_model_card=False)
    with pytest.raises(ModelError, match="it pools by max"):
        corpus.embed(tmp_path / "max", pool="mean", head=True)


def test_the_head_is_in_the_fingerprint(corpus, bert, tmp_path):
    model = build(bert.folder, dense=32)
    model.save(str(tmp_path / "model"), create_model_card=False)
    corpus.embed(tmp_path / "model", name="m")
    model[2].linear.bias.data += 1
    model.save(str(tmp_path / "model"), create_model_card=False)
    with pytest.raises(ModelError, match="must not be mixed"):
        corpus.embed(tmp_path / "model", name="m", pool="mean")


def as_xl_lexeme_reads(model, text, start, end):
    """Each part tokenized apart, and at most half of the spare room kept on each side."""
    tokenize, room = model.tokenizer.tokenize, model.max_seq_length - 2
    left, right = tokenize(text[:start]), tokenize(text[end:])
    target = [*tokenize("<t>"), *tokenize(text[start:end]), *tokenize("</t>")]
    if len(left + target + right) > room:
        half = (room - len(target)) // 2
        left, right = left[-half:], right[:half]
    ids = torch.tensor(
        [model.tokenizer.convert_tokens_to_ids(["<s>", *left, *target, *right, "</s>"])]
    )
    with torch.no_grad():
        return model({"input_ids": ids, "attention_mask": torch.ones_like(ids)})[
            "sentence_embedding"
        ][0]


@pytest.mark.parametrize(("folder", "has_tokens"), [("xl-lexeme", False), ("tuned", True)])
def test_a_word_in_context_model_gets_its_settings(db, family_named, tmp_path, folder, has_tokens):
    model = build(family_named("xlm_roberta").folder).eval()
    if has_tokens:
        model.tokenizer.add_tokens(["<t>", "</t>"], special_tokens=True)
        model[0].auto_model.resize_token_embeddings(len(model.tokenizer), mean_resizing=False)
    model.save(str(tmp_path / folder), create_model_card=False)
    filler = "the water rose " * 9
    long = [f"{filler}[bank], {filler}it", f"a [bank] {filler}it", f"{filler}[bank]"]
    records = bank_records() + [{"text": text, "lemma": "bank"} for text in long]
    db.ingest(records, corpus="c", model=tmp_path / folder, tokens="targets", dtype="float32")

    uses = db.sql(
        "SELECT text, char_start, char_end FROM occurrences WHERE is_target ORDER BY token_id"
    )
    expected = np.array([as_xl_lexeme_reads(model, *use) for use in uses.fetchall()])
    assert_same(db.vectors()[1], expected)
    later = sensebase.open(db.path)
    assert_same(one(later, "SELECT embed('The [bank] raised its rates.')"), expected[2])
    assert later.lookup("The [bank] raised its rates.", method="knn", k=1)["sense"][0] == "money"


def test_any_model_can_be_given_marks(db, bert):
    options = {"tokens": "targets", "dtype": "float32", "mark": '" {} "'}
    db.ingest([{"text": "a loan from the [bank] closed it"}], corpus="c")
    db.embed(bert.folder, name="word", **options)
    db.embed(bert.folder, name="sentence", word_vector="sentence", crop=5, **options)
    marked = ["a", "loan", "from", "the", '"', "bank", '"', "closed", "it"]
    assert_same(db.vectors(model="word")[1][0], bert.plain.means(marked)[3, 5])
    cropped = bert.plain.states('the " bank " closed')[3]
    assert_same(db.vectors(model="sentence")[1][0], cropped.mean(axis=0))
    with pytest.raises(InputError, match=r"with one \{\} for the word"):
        db.embed(bert.folder, word_vector="sentence")
