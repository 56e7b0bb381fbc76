"""Model folders as people save them: without settings, as adapters, by sentence-transformers."""

import json
import shutil
import sys

import pytest
import torch
import transformers as hf
from safetensors.torch import save_file

import sensebase
from sensebase.errors import ModelError
from sensebase.ingest.encoding import files
from sensebase.ingest.encoding.checkpoint import find_checkpoint
from sensebase.ingest.encoding.encoder import EncoderOptions
from sensebase.ingest.encoding.transformer import TransformerEncoder
from tests.ingest.encoding.plain import Plain, assert_same, find_tokenizer, spaced
from tests.stores import files_of, one

WORDS = ["The", "Bank", "by", "the", "river", "été"]
RECORDS = [{"text": " ".join(WORDS)}]


@pytest.fixture
def folder(bert, tmp_path):
    return shutil.copytree(bert.folder, tmp_path / "copy")


def vectors(folder):
    encoder = TransformerEncoder(find_checkpoint(str(folder)), EncoderOptions(), device="cpu")
    return encoder.encode([spaced(WORDS)], layers=[3]).words[3]


def fingerprint(folder):
    return find_checkpoint(str(folder)).fingerprint(EncoderOptions())


def write(path, settings):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(settings))


def keep_only_a_word_list(folder, pieces):
    (folder / "vocab.txt").write_text("".join(f"{piece}\n" for piece in pieces), "utf-8")
    (folder / "tokenizer.json").unlink()


@pytest.mark.parametrize("settings", [None, {"model_max_length": 128}])
@pytest.mark.parametrize("vocabulary", ["tokenizer.json", "vocab.txt"])
def test_a_cased_model_stays_cased_without_its_settings(bert, folder, settings, vocabulary, caplog):
    (folder / "tokenizer_config.json").unlink()
    if settings:
        write(folder / "tokenizer_config.json", settings)
    if vocabulary == "vocab.txt":
        ids = bert.plain.tokenizer.get_vocab()
        keep_only_a_word_list(folder, sorted(ids, key=ids.get))
    assert_same(vectors(folder), bert.plain.means(WORDS)[3])
    assert not caplog.text


def test_an_uncased_model_stays_uncased_without_its_settings(folder, caplog):
    (folder / "tokenizer_config.json").unlink()
    keep_only_a_word_list(folder, ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "b", "ete"])
    assert find_tokenizer(str(folder)).ids(["A Été"]) == [[5, 7]]
    assert not caplog.text


def test_an_uncased_model_that_keeps_accents_still_keeps_them(folder):
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "b", "ete", "été"]
    vocabulary = {piece: number for number, piece in enumerate(pieces)}
    hf.BertTokenizer(vocab=vocabulary, strip_accents=False).save_pretrained(folder)
    (folder / "tokenizer_config.json").unlink()
    assert find_tokenizer(str(folder)).ids(["A Été"]) == [[5, 8]]


def test_settings_that_lower_a_cased_vocabulary_are_obeyed_with_a_warning(bert, folder, caplog):
    write(folder / "tokenizer_config.json", {"do_lower_case": True})
    assert find_tokenizer(str(folder)).ids(["Bank"]) == [bert.plain.ids("bank")]
    assert '"do_lower_case": false' in caplog.text


@pytest.mark.slow
def test_a_name_that_was_stored_lower_cased_stays_so(db, bert, folder, monkeypatch, caplog):
    (folder / "tokenizer_config.json").unlink()
    with monkeypatch.context() as first_release:
        first_release.setattr(files, "implied_tokenizer_settings", lambda _: {})
        db.ingest(RECORDS, corpus="c", model=folder, name="old", layers=1)
    db = sensebase.open(db.path)
    db.embed("old", dtype="float32")
    assert "its text is being lower-cased" in caplog.text
    db.embed("old", name="new", dtype="float32")
    lowered = Plain(folder).means(WORDS)[3]
    assert_same(db.vectors(model="old", layer=3)[1], lowered)
    assert_same(db.vectors(model="new")[1], bert.plain.means(WORDS)[3])
    query = "SELECT embed('The [Bank] by the river été', model := 'old', layer := 3)"
    assert_same(one(sensebase.open(db.path), query), lowered[1])


@pytest.mark.parametrize("top_config", [None, {"__version__": "1.2.0"}])
def test_a_sentence_transformers_folder(bert, tmp_path, top_config):
    shutil.copytree(bert.folder, tmp_path / "0_Transformer")
    kinds = {"0_Transformer": "Transformer", "1_Pooling": "Pooling"}
    modules = [{"path": p, "type": f"sentence_transformers.models.{k}"} for p, k in kinds.items()]
    write(tmp_path / "modules.json", modules)
    if top_config:
        write(tmp_path / "config.json", top_config)
    assert_same(vectors(tmp_path), bert.plain.means(WORDS)[3])
    assert fingerprint(tmp_path) == fingerprint(bert.folder)


@pytest.mark.parametrize(
    "modules", [[{"type": "a.StaticEmbedding"}], [{"type": "a.Transformer", "path": ".."}], {}]
)
def test_modules_without_a_transformer_are_refused(tmp_path, modules):
    write(tmp_path / "modules.json", modules)
    with pytest.raises(ModelError, match="Save a model of transformers"):
        find_checkpoint(str(tmp_path))


QUERY = "encoder.layer.1.attention.self.query"


def save_adapter(folder, base, *, layer=QUERY, outputs=32, seed=0, extra=None, **settings):
    """A rank-4 adapter of one layer, in PEFT's layout. Returns its two matrices."""
    lora = {"peft_type": "LORA", "base_model_name_or_path": str(base), "r": 4, "lora_alpha": 8}
    write(folder / "adapter_config.json", lora | {"target_modules": [layer]} | settings)
    random = torch.Generator().manual_seed(seed)
    a, b = torch.randn(4, 32, generator=random) / 4, torch.randn(outputs, 4, generator=random) / 4
    tensors = {f"{layer}.lora_A.weight": a, f"{layer}.lora_B.weight": b} | (extra or {})
    named = {f"base_model.model.{name}": tensor for name, tensor in tensors.items()}
    save_file(named, folder / "adapter_model.safetensors")
    return a, b


def adapted(family, layer, a, b, scale):
    """The vectors with LoRA as its paper has it: a second path beside the layer."""
    module = family.plain.model.get_submodule(layer)
    with module.register_forward_hook(lambda _, inputs, out: out + scale * inputs[0] @ a.T @ b.T):
        return family.plain.means(WORDS)[3]


@pytest.mark.parametrize(
    ("settings", "scale"),
    [({}, 2), ({"use_rslora": True}, 4), ({"alpha_pattern": {"key": 1, "self.query": 2}}, 0.5)],
)
def test_an_adapter_is_added_to_its_base_model(bert, tmp_path, settings, scale):
    matrices = save_adapter(tmp_path, bert.folder, **settings)
    assert_same(vectors(tmp_path), adapted(bert, QUERY, *matrices, scale))


def test_an_adapter_that_was_trained_under_a_head(family_named, tmp_path):
    gpt2, head = family_named("gpt2"), {"score.weight": torch.ones(2, 32)}
    layer = "h.0.attn.c_attn"
    matrices = save_adapter(
        tmp_path, gpt2.folder, layer=f"transformer.{layer}", outputs=96, extra=head
    )
    gpt2.plain.tokenizer.save_pretrained(tmp_path)
    assert_same(vectors(tmp_path), adapted(gpt2, layer, *matrices, 2))


def test_an_adapter_beside_the_weights_is_applied_and_fingerprinted(bert, folder):
    seen = {fingerprint(folder)}
    for change in ({"seed": 1}, {"lora_alpha": 4}, {}):
        matrices = save_adapter(folder, "not/needed", **change)
        seen.add(fingerprint(folder))
    assert len(seen) == 4
    assert_same(vectors(folder), adapted(bert, QUERY, *matrices, 2))


def test_a_missing_folder_is_asked_for_and_a_copy_will_do(db, bert, folder):
    db.ingest(RECORDS, corpus="c", model=folder, name="m")
    shutil.rmtree(folder)
    with pytest.raises(ModelError, match="put a copy of that model there"):
        sensebase.open(db.path).neighbors("a [bank]")
    shutil.copytree(bert.folder, folder)
    assert len(sensebase.open(db.path).neighbors("a [bank]", k=1)) == 1


def test_an_adapter_that_appears_later_is_never_mixed_in(db, folder):
    db.ingest(RECORDS, corpus="c", model=folder, name="m")
    save_adapter(folder, folder)
    before = files_of(db.path)
    for use in (lambda db: db.embed("m", layers=1), lambda db: db.neighbors("a [bank]")):
        with pytest.raises(ModelError, match=r"another adapter|has changed"):
            use(sensebase.open(db.path))
    assert files_of(db.path) == before


@pytest.mark.slow
def test_a_store_remembers_where_an_adapters_base_is(db, bert, folder, tmp_path, monkeypatch):
    matrices = save_adapter(tmp_path / "adapter", folder.name)
    monkeypatch.chdir(tmp_path)
    db.ingest(RECORDS, corpus="c", model="./adapter", name="m")
    monkeypatch.chdir(folder)
    fresh = one(sensebase.open(db.path), "SELECT embed('The [Bank] by the river été')")
    assert_same(fresh, adapted(bert, QUERY, *matrices, 2)[1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"peft_type": "PREFIX_TUNING"}, "it is a learnt prompt"),
        ({"base_model_name_or_path": "/gone/base"}, "base model that cannot be used.*'/gone/base'"),
        ({"layer": f"roberta.{QUERY}"}, "Cannot apply the adapter"),
        ({"layer": QUERY.replace("1", "7")}, "Cannot apply the adapter"),
        ({"target_modules": ["query"]}, "it lacks .*layer.0.attention.self.query"),
        ({"outputs": 1}, "Cannot apply the adapter"),
        ({"extra": {f"{QUERY}.ia3_l": torch.ones(1)}}, "no layer takes .*ia3_l"),
    ],
)
def test_an_adapter_that_cannot_be_applied_is_refused(bert, tmp_path, change, message):
    save_adapter(tmp_path, bert.folder, **change)
    with pytest.raises(ModelError, match=message):
        vectors(tmp_path)


def test_an_adapter_names_the_missing_library(bert, tmp_path, monkeypatch):
    save_adapter(tmp_path, bert.folder)
    monkeypatch.setitem(sys.modules, "peft", None)
    with pytest.raises(ModelError, match="pip install peft"):
        vectors(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "head", "settings"),
    [
        ("bert", "", {"target_modules": ["value", "word_embeddings"], "use_dora": True}),
        ("bert", "ForMaskedLM", {"bias": "all", "modules_to_save": ["LayerNorm"]}),
        ("roberta", "ForSequenceClassification", {"task_type": "SEQ_CLS", "use_rslora": True}),
        ("roberta", "", {"rank_pattern": {"value": 2}, "alpha_pattern": {"value": 3}}),
        ("gpt2", "ForCausalLM", {"fan_in_fan_out": True, "use_dora": True}),
        ("llama", "ForCausalLM", {"target_modules": "all-linear"}),
        ("llama", "ForCausalLM", {"modules_to_save": ["embed_tokens", "lm_head"]}),
        ("t5", "ForSeq2SeqLM", {}),
        ("t5", "ForSeq2SeqLM", {"modules_to_save": ["shared", "lm_head"]}),
        ("t5", "ForSeq2SeqLM", {"modules_to_save": ["final_layer_norm"]}),
        ("bert", "", {"init_lora_weights": "pissa"}),
        ("bart", "ForSeq2SeqLM", {}),
    ],
)
def test_adapters_that_peft_saved_give_its_vectors(family_named, tmp_path, name, head, settings):
    import peft

    family = family_named(name)
    torch.manual_seed(0)
    base = getattr(hf, f"AutoModel{head}").from_pretrained(family.folder)
    if "embed_tokens" in settings.get("modules_to_save", ()):
        base.resize_token_embeddings(base.config.vocab_size + 3)
    model = peft.get_peft_model(base, peft.LoraConfig(**settings)).eval()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += torch.randn_like(parameter) / 10 * parameter.requires_grad
    model.save_pretrained(tmp_path / "adapter")
    plain = Plain(family.folder)
    plain.model = base.get_encoder() if base.config.is_encoder_decoder else base
    assert_same(vectors(tmp_path / "adapter"), plain.means(WORDS)[3])
    if name == "bert":
        shutil.copytree(family.folder, tmp_path / "adapter", dirs_exist_ok=True)
        assert_same(vectors(tmp_path / "adapter"), plain.means(WORDS)[3])
