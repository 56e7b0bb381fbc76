"""Fresh text embedded in NumPy, from the note that a full load leaves in the cache."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from sensebase.ingest.encoding import fast, quick_start
from sensebase.ingest.models import Models
from sensebase.schema.passages import Passage, Span
from tests.ingest.encoding.plain import Plain, assert_same, spaced
from tests.stores import bank_records
from tests.tiny_models import tiny_bert

WORDS = ["She", "sat", "on", "the", "riverbank", "été", "!"]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SENSEBASE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def load(db):
    """Loads a model in full, and gives its entry for the log."""

    def loaded(folder, **options):
        models = Models(device="cpu")
        bound = models.bind(db._store.log.read(), str(folder), name="m", options=options)
        models.encoder(bound)
        return bound.record

    return loaded


def answers(model):
    return quick_start.encode(model, [spaced(WORDS)], [1]) is not None


def test_berts_kin_match_a_plain_pass_and_others_are_not_tried(family, load):
    model = load(family.folder)
    assert answers(model) == (family.name in ("bert", "roberta", "xlm_roberta", "distilbert"))
    if not answers(model):
        return
    encoded = quick_start.encode(model, [spaced(WORDS), spaced(WORDS[:2])], [0, 3])
    expected = np.concatenate([family.plain.means(words) for words in (WORDS, WORDS[:2])], axis=1)
    assert_same([encoded.words[0], encoded.words[3]], expected[[0, 3]])

    hard = [
        Passage("a bank", [Span(2, 6), Span(4, 9, 1)], "the river", ["we sat"], ["it rose"]),
        spaced(["</s>", "[SEP]", "\u00ad", "e\u0301", "\x04", "🦦", "bank"]),
        spaced(WORDS * 20),
    ]
    actual, full = quick_start.encode(model, hard, [3]), family.encoder.encode(hard, layers=[3])
    assert (actual.found == full.found).all()
    assert (actual.unknown == full.unknown).all()
    assert_same(actual.words[3][full.found], full.words[3][full.found])


def test_the_stored_options_apply(bert, load):
    model = load(bert.folder, subwords="last")
    expected = [word[2, -1] for word in bert.plain.words(WORDS)]
    assert_same(quick_start.encode(model, [spaced(WORDS)], [2]).words[2], expected)
    assert quick_start.encode(model, [spaced([*WORDS, str(n)]) for n in range(300)], [2]) is None


@pytest.mark.parametrize("setting", [{"hidden_act": "gelu_new"}, {"is_decoder": True}])
def test_a_variant_that_numpy_would_get_wrong_has_no_quick_start(bert, load, tmp_path, setting):
    folder = shutil.copytree(bert.folder, tmp_path / "copy")
    config = json.loads((folder / "config.json").read_bytes())
    (folder / "config.json").write_text(json.dumps(config | setting))
    assert not answers(load(folder))


@pytest.mark.parametrize("change", ["overwritten", "backdated", "adapter", "deleted"])
def test_a_note_never_answers_for_changed_files(load, tmp_path, cache, bert, change):
    folder = tiny_bert(tmp_path / "model")
    model, before = load(folder), (folder / "model.safetensors").stat()
    assert answers(model)
    if change == "adapter":
        (folder / "adapter_config.json").write_text("{}")
    elif change == "deleted":
        shutil.rmtree(folder)
    else:
        other = tiny_bert(tmp_path / "other", seed=1) / "model.safetensors"
        (folder / other.name).write_bytes(other.read_bytes())
        if change == "backdated":
            os.utime(folder / other.name, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert not answers(model)
    load(bert.folder)
    assert len(list(cache.glob("*/*.jsonl"))) == 1


@pytest.mark.parametrize("is_fast", [False, True])
def test_an_open_store_never_answers_with_weights_written_over_its_own(
    db, tmp_path, monkeypatch, is_fast
):
    monkeypatch.setattr(fast, "arithmetics", lambda _: ["bfloat16"])
    folder, other = tiny_bert(tmp_path / "model"), tiny_bert(tmp_path / "other", seed=1)
    db.ingest([{"text": "the [bank]"}], corpus="c", model=folder, fast=is_fast)
    assert db.neighbors("the [bank]", k=1)["score"][0] > 0.999
    shutil.copyfile(other / "model.safetensors", folder / "model.safetensors")
    assert db.neighbors("the [bank]", k=1)["score"][0] > 0.999


@pytest.mark.parametrize("kept_bytes", [1, -100])
def test_a_damaged_note_is_ignored_and_written_again(bert, load, cache, kept_bytes):
    model, (note,) = load(bert.folder), cache.glob("*/*.jsonl")
    note.write_bytes(note.read_bytes()[:kept_bytes])
    assert not answers(model)
    assert answers(load(bert.folder))


def test_a_cache_that_cannot_be_written_is_no_error(bert, load, cache):
    cache.write_text("a file")
    assert not answers(load(bert.folder))


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["google-bert/bert-base-cased", "sentence-transformers/all-MiniLM-L6-v2"]
)
def test_real_weights_match_a_plain_pass(load, name):
    model = load(name)
    encoded = quick_start.encode(model, [spaced(WORDS)], range(model.layers + 1))
    assert_same(list(encoded.words.values()), Plain(name).means(WORDS))


@pytest.mark.slow
@pytest.mark.parametrize("is_fast", [False, True])
def test_a_query_imports_neither_torch_nor_transformers(db, bert, monkeypatch, is_fast):
    monkeypatch.setattr(fast, "arithmetics", lambda _: ["bfloat16"])
    db.ingest(bank_records(), corpus="c", model=bert.folder, fast=is_fast)
    script = """
import json, sys, sensebase
db = sensebase.open(sys.argv[1])
assert len(db.lookup("the [bank] closed"))
print(json.dumps(db.sql("SELECT embed('the [bank] closed')").fetchall()[0][0]))
assert not {"torch", "transformers", "huggingface_hub"} & set(sys.modules)
"""
    printed = subprocess.check_output([sys.executable, "-c", script, db.path])
    assert_same(json.loads(printed), bert.plain.means(["the", "bank", "closed"])[3, 1])
