import dataclasses
import hashlib
import json
import os
import pickle
import shutil
import time

import pytest
import torch
from safetensors.torch import load_file

from sensebase.errors import ModelError
from sensebase.ingest.encoding.checkpoint import find_checkpoint
from sensebase.ingest.encoding.encoder import EncoderOptions
from sensebase.ingest.encoding.transformer import TransformerEncoder
from tests.ingest.encoding.plain import assert_same, find_tokenizer, spaced
from tests.tiny_models import tiny_bert


@pytest.fixture
def folder(bert, tmp_path):
    return shutil.copytree(bert.folder, tmp_path / "copy")


def fingerprint(folder, **options):
    return find_checkpoint(str(folder)).fingerprint(EncoderOptions(**options))


def update(path, **settings):
    path.write_text(json.dumps(json.loads(path.read_bytes()) | settings))


def top_layer(checkpoint):
    encoder = TransformerEncoder(checkpoint, EncoderOptions(), device="cpu")
    return encoder.encode([spaced(["a", "bank"])], layers=[3]).words[3]


def test_a_folder_is_known_by_its_absolute_path(folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    checkpoint = find_checkpoint("copy")
    assert (checkpoint.source, checkpoint.revision) == (str(folder.resolve()), None)
    assert pickle.loads(pickle.dumps(checkpoint)) == checkpoint


def test_a_remembered_file_is_read_again_once_it_changes(folder, monkeypatch):
    monkeypatch.setattr("sensebase.ingest.encoding.checkpoint._WORTH_REMEMBERING_BYTES", 0)
    weights = folder / "model.safetensors"
    before, stat = fingerprint(folder), weights.stat()
    time.sleep(0.05)
    weights.write_bytes(weights.read_bytes()[:-1] + b"\x01")
    os.utime(weights, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert fingerprint(folder) != before


def test_the_fingerprints_recipe_never_changes(tmp_path):
    (tmp_path / "config.json").write_text('{"n_layer": 1, "n_embd": 2, "dtype": "float32"}')
    (tmp_path / "tokenizer.json").write_text('{"model": "é"}', encoding="utf-8")
    (tmp_path / "model.safetensors").write_bytes(b"weights")
    recipe = (
        '{"contents": {"model.safetensors": "' + hashlib.sha256(b"weights").hexdigest() + '"}, '
        '"options": {"context": 2}, "settings": {"config.json": {"n_embd": 2, "n_layer": 1}, '
        '"tokenizer.json": {"model": "\\u00e9"}, "tokenizer_config.json": {}}}'
    )
    assert fingerprint(tmp_path, context=2) == hashlib.sha256(recipe.encode()).hexdigest()


def test_what_does_not_shape_vectors_is_not_fingerprinted(bert, folder):
    update(folder / "config.json", transformers_version="9.9", id2label={"0": "x"})
    for name in ("vocab.txt", "pytorch_model.bin", "README.md", "train.py"):
        (folder / name).write_text("spare")
    (folder / "special_tokens_map.json").write_text("{}")
    assert fingerprint(folder) == fingerprint(bert.folder)


def test_a_later_option_leaves_old_fingerprints_alone(bert):
    @dataclasses.dataclass(frozen=True)
    class Later(EncoderOptions):
        novel: bool = False

    assert bert.checkpoint.fingerprint(Later()) == fingerprint(bert.folder)
    assert bert.checkpoint.fingerprint(Later(novel=True)) != fingerprint(bert.folder)


def test_what_shapes_vectors_is_fingerprinted(folder):
    seen = [fingerprint(folder)]
    seen += [
        fingerprint(folder, **o) for o in ({"subwords": "last"}, {"context": 1}, {"fast": True})
    ]
    seen.append(fingerprint(tiny_bert(folder, seed=1)))
    for name, setting in [
        ("config.json", {"hidden_act": "relu"}),
        ("tokenizer_config.json", {"do_lower_case": True}),
        ("tokenizer.json", {"normalizer": None}),
    ]:
        update(folder / name, **setting)
        seen.append(fingerprint(folder))
    assert len(set(seen)) == len(seen)


def test_older_vocabulary_files_are_fingerprinted(family_named, tmp_path):
    folder = shutil.copytree(family_named("ctrl").folder, tmp_path / "copy")
    before = fingerprint(folder)
    (folder / "merges.txt").write_text("#version: 0.2\n")
    assert fingerprint(folder) != before


def test_shards(bert, folder):
    (folder / "model.safetensors").unlink()
    bert.plain.model.save_pretrained(folder, max_shard_size="50KB")
    assert_same(top_layer(find_checkpoint(str(folder))), top_layer(bert.checkpoint))
    before, shard = fingerprint(folder), max(folder.glob("model-*.safetensors"))
    shard.write_bytes(shard.read_bytes()[:-1] + b"\x01")
    assert fingerprint(folder) != before
    shard.unlink()
    with pytest.raises(ModelError, match=f"lacks {shard.name}"):
        find_checkpoint(str(folder))


def test_pickled_weights(bert, folder):
    torch.save(load_file(bert.folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    assert_same(top_layer(find_checkpoint(str(folder))), top_layer(bert.checkpoint))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("config.json", "lacks config.json"),
        ("tokenizer.json", "lacks tokenizer.json"),
        ("model.safetensors", "lacks model.safetensors"),
    ],
)
def test_a_missing_file_is_named(folder, name, message):
    (folder / name).unlink()
    with pytest.raises(ModelError, match=message):
        find_checkpoint(str(folder))


@pytest.mark.parametrize(
    ("config", "message"),
    [("{", "Cannot read"), ("[]", "JSON object"), ('{"model_type": "loom"}', "not a text model")],
)
def test_a_bad_config_is_named(folder, config, message):
    (folder / "config.json").write_text(config)
    with pytest.raises(ModelError, match=message):
        _ = find_checkpoint(str(folder)).layers


def test_paths_that_are_not_checkpoints(folder):
    for name in (str(folder / "config.json"), str(folder / "absent"), "./absent", ""):
        with pytest.raises(ModelError, match="neither a folder nor"):
            find_checkpoint(name)


def test_subword_ids_need_no_weights(bert, folder):
    (folder / "model.safetensors").unlink()
    ids = find_tokenizer(str(folder)).ids(["the banks", "", "e\u0301"])
    assert ids == [bert.plain.ids("the banks"), [], bert.plain.ids("é")]


OWN_CODE = """
from transformers import BertConfig, BertModel

class LoomConfig(BertConfig):
    model_type = "loom"

class LoomModel(BertModel):
    config_class = LoomConfig

    def __init__(self, config):
        super().__init__(config)
        self.encoder.layer[-1].register_forward_hook(lambda module, inputs, output: -output)
"""


@pytest.fixture
def with_own_code(folder, tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", tmp_path / "modules")
    monkeypatch.syspath_prepend(tmp_path / "modules")
    trace = f"open({str(tmp_path / 'ran')!r}, 'w').close()"
    (folder / "loom.py").write_text(OWN_CODE + trace)
    classes = {"AutoConfig": "loom.LoomConfig", "AutoModel": "loom.LoomModel"}
    update(folder / "config.json", auto_map=classes)
    return folder


def test_own_code_runs_only_when_trusted(bert, with_own_code, tmp_path):
    update(with_own_code / "config.json", model_type="loom")
    for find in (find_checkpoint, find_tokenizer):
        with pytest.raises(ModelError, match="trust_remote_code=True"):
            find(str(with_own_code))
    assert not (tmp_path / "ran").exists()

    checkpoint = find_checkpoint(str(with_own_code), trust_remote_code=True)
    assert_same(top_layer(checkpoint), -top_layer(bert.checkpoint))
    assert (tmp_path / "ran").exists()
    before = checkpoint.fingerprint(EncoderOptions())
    (with_own_code / "loom.py").write_text(OWN_CODE)
    assert checkpoint.fingerprint(EncoderOptions()) != before


def test_built_in_code_stands_in_with_a_notice(bert, with_own_code, tmp_path, caplog):
    assert_same(top_layer(find_checkpoint(str(with_own_code))), top_layer(bert.checkpoint))
    assert "trust_remote_code=True" in caplog.text
    assert not (tmp_path / "ran").exists()


def test_a_tokenizers_own_code_needs_trust_too(folder):
    classes = {"AutoTokenizer": ["loom.LoomTokenizer", None]}
    update(folder / "tokenizer_config.json", tokenizer_class="LoomTokenizer", auto_map=classes)
    with pytest.raises(ModelError, match="trust_remote_code=True"):
        find_checkpoint(str(folder))
