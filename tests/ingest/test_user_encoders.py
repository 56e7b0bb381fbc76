"""Encoders that users write: as a function, an object, an import path and a plug-in."""

import shutil
import sys
import zlib

import numpy as np
import pytest
import torch

import sensebase
from sensebase import InputError, ModelError
from sensebase.ingest import chunks
from tests.docs.manual import ROOT, blocks, text_of
from tests.stores import bank_records, column, files_of, one


def hashed(word):
    return np.random.default_rng(zlib.crc32(word.lower().encode())).normal(size=128)


def vector(text, start, end):
    """The word, and its sentence at half the weight."""
    return hashed(text[start:end]) + sum(map(hashed, text.split())) / 2


def encode(texts, spans):
    return [
        np.array([vector(t, *span) for span in own]) for t, own in zip(texts, spans, strict=True)
    ]


class Layered(torch.nn.Module):
    identity = "layered-1"

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.top = torch.nn.Sequential(torch.nn.Linear(128, 128), torch.nn.Dropout())
        self.eval()

    def forward(self, texts, spans):
        lower = [torch.tensor(rows, dtype=torch.float32) for rows in encode(texts, spans)]
        return [torch.stack([rows, self.top(rows)]) for rows in lower]


@pytest.fixture
def corpus(db):
    db.ingest(bank_records(), corpus="c")
    return db


def plain_loop(db):
    rows = "SELECT text, char_start, char_end FROM tokens JOIN sentences USING (sentence_id)"
    return np.array([vector(*row) for row in db.sql(f"{rows} ORDER BY token_id").fetchall()])


def best_sense(db):
    return db.lookup("We sat on the [bank] of the river.")["sense"][0]


def test_a_function_stores_a_plain_loops_vectors_and_answers_lookup(corpus):
    corpus.embed(encode, name="mine", dtype="float32", pool="mean")
    np.testing.assert_allclose(corpus.vectors()[1], plain_loop(corpus), atol=1e-5)
    assert best_sense(corpus) == "river"
    fresh = one(corpus, "SELECT embed('A new [bank].')")
    np.testing.assert_allclose(fresh, vector("A new bank.", 6, 10), atol=1e-5)
    text = one(corpus, "SELECT text FROM sentences WHERE sentence_id = 2")
    pooled = one(corpus, "SELECT vector FROM sentence_embeddings WHERE sentence_id = 2")
    np.testing.assert_allclose(pooled, vector(text, 0, len(text)), atol=1e-5)


def test_a_torch_module_gives_layers_and_is_not_used_once_it_has_been_trained(corpus):
    module = Layered()
    corpus.embed(module, name="mine", layers="all", dtype="float32")
    lower = plain_loop(corpus)
    upper = module.top(torch.tensor(lower, dtype=torch.float32)).detach()
    np.testing.assert_allclose(corpus.vectors(layer=0)[1], lower, atol=1e-5)
    np.testing.assert_allclose(corpus.vectors(layer=1)[1], upper, atol=1e-5)
    assert best_sense(corpus) == "river"
    module.top[0].weight.data += 0.1
    with pytest.raises(ModelError, match="no longer gives its vectors"):
        corpus.lookup("Another [bank].")


def test_context_and_pairs_are_joined_by_spaces(db):
    records = [{"text": "It rose.", "text_pair": "The bank fell."}, {"text": "We left."}]
    db.ingest([row | {"document": "d"} for row in records], corpus="c")
    db.embed(encode, name="mine", context=1, dtype="float32")
    expected = vector("It rose. The bank fell. We left.", 13, 17)
    np.testing.assert_allclose(db.vectors("form = 'bank'")[1][0], expected, atol=1e-5)


def test_an_interrupted_run_resumes(corpus, monkeypatch):
    monkeypatch.setattr(chunks, "_CHUNK_BYTES", 1)
    seen = []

    def recording(texts, spans):
        if "loan" in texts[0] and "stop" in seen:
            raise KeyboardInterrupt
        seen.extend(texts)
        return encode(texts, spans)

    seen.append("stop")
    with pytest.raises(KeyboardInterrupt):
        corpus.embed(recording, name="mine", dtype="float32")
    assert column(corpus, "SELECT DISTINCT sentence_id FROM embeddings ORDER BY 1") == [0, 1, 2]
    seen.clear()
    later = sensebase.open(corpus.path)
    later.embed(recording, name="mine", dtype="float32")
    assert sorted(text for text in seen if "closed" in text or "Reeds" in text) == [
        "A loan from the bank closed it.",
        "Two banks closed again.",
    ]
    np.testing.assert_allclose(later.vectors()[1], plain_loop(later), atol=1e-5)


def test_a_name_is_never_shared_by_two_encoders(corpus):
    corpus.embed(Layered, name="mine", tokens="targets")
    renamed, retrained, before = Layered(), Layered(), files_of(corpus.path)
    renamed.identity = "layered-2"
    retrained.top[0].bias.data += 1
    for other in (renamed, retrained, encode):
        with pytest.raises(ModelError, match="other vectors or another identity"):
            corpus.embed(other, name="mine")
    assert files_of(corpus.path) == before

    rounded = Layered()
    rounded.top[0].weight.data = rounded.top[0].weight.data.half().float()
    assert len(corpus.embed(rounded, name="mine"))


@pytest.fixture
def package(tmp_path, monkeypatch):
    """A module in the working folder."""
    (tmp_path / "lab_encoder.py").write_text(
        "import numpy as np\n"
        "class Letters:\n"
        "    def encode(self, texts, spans):\n"
        "        return [np.array([[t.count(c) + b - a for c in 'rivlocs'] for a, b in own])\n"
        "                for t, own in zip(texts, spans)]\n"
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield "lab_encoder:Letters"
    sys.modules.pop("lab_encoder", None)


def test_an_import_path_is_imported_only_when_the_user_gives_it(corpus, cli, package):
    assert cli("embed", "--model", package, "--as", package).code == 0
    expected = ["She sat on the bank of the river.".count(c) + 3 for c in "rivlocs"]
    assert corpus.vectors()[1][0].tolist() == expected
    del sys.modules["lab_encoder"]
    for command in (["lookup", "The [bank]."], ["embed", "--model", package]):
        refused = cli(*command)
        assert refused.code
        assert f"--encoder {package}" in " ".join(refused.err.split())
    assert "lab_encoder" not in sys.modules
    assert "river" in cli("lookup", "The [bank].", "--encoder", package).out


def test_a_plug_in_needs_no_passing(corpus, package, tmp_path, monkeypatch):
    (tmp_path / "lab-1.dist-info").mkdir()
    (tmp_path / "lab-1.dist-info/METADATA").write_text("Name: lab\nVersion: 1\n")
    entry = f"[sensebase.encoders]\nletters = {package}\n"
    (tmp_path / "lab-1.dist-info/entry_points.txt").write_text(entry)
    monkeypatch.syspath_prepend(tmp_path)
    corpus.embed("letters")
    assert column(corpus, "SELECT model FROM models") == ["letters"]
    assert best_sense(sensebase.open(corpus.path)) == "river"


def test_the_guide_runs_as_written(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "sensebase/sample", tmp_path / "sensebase/sample")
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in blocks(text_of("add-an-encoder.md"), "python"):
        exec(block, names)
    again = names["db"].lookup("She sat on the [bank] of the river.")
    assert again.table == names["senses"].table
    assert again["sense"][0].startswith("bank%")


def test_a_row_of_nan_leaves_its_word_without_a_vector(corpus, caplog):
    def partial(texts, spans):
        return [
            np.array([vector(t, a, b) * (np.nan if t[a:b] == "." else 1) for a, b in own])
            for t, own in zip(texts, spans, strict=True)
        ]

    corpus.embed(partial, name="mine")
    assert column(corpus, "SELECT DISTINCT form FROM skipped JOIN tokens USING (token_id)") == ["."]


@pytest.mark.parametrize(
    ("encoder", "options", "message"),
    [
        (lambda texts: texts, {}, r"TypeError.*encode\(texts, spans\)"),
        (42, {}, r"not callable.*encode\(texts, spans\)"),
        (lambda texts, spans: encode(texts, spans)[1:], {}, "2 arrays for 3 texts"),
        (lambda texts, spans: np.ones((3, 8)), {}, r"shape \(8,\) for the 3 spans"),
        (lambda texts, spans: [r * np.inf for r in encode(texts, spans)], {}, "NaN or infinity"),
        (Layered().train(), {}, r"eval\(\)"),
        (lambda texts, spans: [r * 0 for r in encode(texts, spans)], {}, "attribute `identity`"),
        ("no_such_module:encode", {}, "Cannot load the encoder"),
        (encode, {"name": None}, "needs a name="),
        (encode, {"fast": True}, "fast= is for checkpoints"),
        (encode, {"pool": "cls"}, "only pool='mean'"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(corpus, encoder, options, message):
    before = files_of(corpus.path)
    with pytest.raises((InputError, ModelError), match=message):
        corpus.embed(encoder, **{"name": "mine"} | options)
    assert files_of(corpus.path) == before
