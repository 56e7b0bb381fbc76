import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from sensebase.errors import InputError, ModelError
from sensebase.ingest.encoding import operators
from sensebase.ingest.encoding.checkpoint import find_checkpoint
from sensebase.ingest.encoding.encoder import EncoderOptions
from sensebase.ingest.encoding.transformer import TransformerEncoder
from sensebase.ingest.models import Models
from sensebase.schema.passages import Passage, Span
from tests.ingest.encoding.plain import Plain, assert_same, spaced
from tests.tiny_models import WORDS, tiny_bert

SENTENCE = ["the", "bank", "closed"]


def load(folder):
    return TransformerEncoder(find_checkpoint(str(folder)), EncoderOptions(), device="cpu")


def altered_bert(folder, alter):
    weights = load_file(tiny_bert(folder) / "model.safetensors")
    weights = {name: tensor.clone() for name, tensor in weights.items()}
    alter(weights)
    save_file(weights, folder / "model.safetensors")
    return folder


def test_rows_keep_their_order_across_sorted_batches(bert, batches):
    random = np.random.default_rng(0)
    sentences = [list(random.choice(WORDS, random.integers(1, 60))) for _ in range(60)]
    progress = []
    encoded = bert.encoder.encode(
        [spaced(words) for words in sentences], layers=[3], on_progress=progress.append
    )
    expected = [bert.plain.states(" ".join(words))[3, 1:-1] for words in sentences]
    assert_same(encoded.words[3], np.concatenate(expected))
    assert all(batch == sorted(batch, reverse=True) for batch in batches)
    assert 1 < len(batches) == np.count_nonzero(progress) < 20
    assert sum(progress) == pytest.approx(1)


def test_progress_adds_up_to_the_whole(bert):
    passages = [Passage("a"), spaced(["bank"] * 300), spaced(["\u200b"]), *[spaced(SENTENCE)] * 2]
    for pools in ([], ["cls"]):
        progress = []
        bert.encoder.encode(passages, layers=[1], pools=pools, on_progress=progress.append)
        assert sum(progress) == pytest.approx(1)


def test_repeated_and_unwanted_text_is_not_run(bert, batches):
    long = Passage(" ".join(["bank"] * 500), [Span(0, 4)])
    bert.encoder.encode([spaced(SENTENCE), Passage("a"), spaced(SENTENCE), long], layers=[1])
    assert batches == [[128, 5]]


def test_spans_may_overlap_and_repeat(bert):
    spans = [Span(4, 8), Span(0, 8), Span(4, 8), Span(5, 7)]
    the, bank = bert.plain.states("the bank")[3, 1:3]
    encoded = bert.encoder.encode([Passage("the bank", spans)], layers=[3])
    assert_same(encoded.words[3], [bank, (the + bank) / 2, bank, bank])


def test_a_long_pair_keeps_its_segment_ids(bert):
    passage = Passage(
        "a " * 20 + "bank", [Span(0, 1), Span(40, 44), Span(44, 49, 1)], "the " * 11 + "river"
    )
    encoded = bert.encoder_with(limit=11).encode([passage], layers=[3])
    inputs = [("a " * 8, " "), ("a a a a bank", "the the the"), (" ", "the " * 7 + "river")]
    first, middle, last = (bert.plain.run(bert.plain.tokenizer(*pair))[3] for pair in inputs)
    assert_same(encoded.words[3], [first[1], middle[5], last[-2]])


def test_context_goes_around_a_pair(bert):
    passage = Passage("a bank", [Span(2, 6), Span(4, 9, 1)], "the river", ["we sat"], ["it rose"])
    states = bert.plain.run(bert.plain.tokenizer("we sat a bank", "the river it rose"))[3]
    encoded = bert.encoder.encode([passage], layers=[3], pools=["mean"])
    assert_same(encoded.words[3], states[[4, 7]])
    assert_same(encoded.sentences[3, "mean"][0], states[[0, 3, 4, 5, 6, 7, 10]].mean(axis=0))
    assert encoded.subwords == 4


def test_threads_get_their_own_vectors(bert):
    def encode(number):
        layer = number % 4
        return bert.encoder.encode([spaced(WORDS[number:])], layers=[layer]).words[layer]

    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(encode, range(24)))
    for number, vectors in enumerate(results):
        assert_same(vectors, bert.plain.states(" ".join(WORDS[number:]))[number % 4, 1:-1])


def test_no_passages(bert):
    encoded = bert.encoder.encode([], layers=[2], pools=["mean"])
    assert encoded.words[2].shape == encoded.sentences[2, "mean"].shape == (0, 32)


def test_layers_above_the_highest_are_not_run(either_bert):
    ran = []
    hook = torch.nn.modules.module.register_module_forward_hook(
        lambda module, inputs, output: ran.append(type(module).__name__)
    )
    with hook:
        either_bert.encode([spaced(SENTENCE)], layers=[0, 2])
    assert ran.count("LayerNorm") == 1 + 2 * 2


def test_the_last_layer_is_computed_for_the_wanted_words_alone(bert):
    passages, rows = [Passage(" ".join(WORDS[n : n + 20]), [Span(0, 1)]) for n in range(10)], []

    def count(module, inputs, output):
        if isinstance(module, torch.nn.LayerNorm):
            rows.append(output.shape[:-1].numel())

    bert.encoder.encode(passages, layers=[2])
    with torch.nn.modules.module.register_module_forward_hook(count):
        bert.encoder.encode(passages, layers=[2])
    assert rows == [10 * 22] * 3 + [10] * 2


def test_a_bert_that_reads_left_to_right_is_not_packed(tmp_path):
    config = tiny_bert(tmp_path) / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"is_decoder": True}))
    encoder = load(tmp_path)
    assert not encoder.exact.packed
    encoded = encoder.encode([spaced(SENTENCE)], layers=[3])
    assert_same(encoded.words[3], Plain(tmp_path).means(SENTENCE)[3])


BACK_ENDS = {"MKL": operators.MklLinear, "oneDNN": operators.OneDnnLinear}


def products(encoder):
    return {type(m) for m in encoder.exact.model.modules() if isinstance(m, operators.Product)}


@pytest.fixture(params=BACK_ENDS)
def back_end(request, monkeypatch):
    if not operators.has_onednn() or (
        request.param == "MKL" and not torch.backends.mkl.is_available()
    ):
        pytest.skip(f"this build of torch has no {request.param}")
    monkeypatch.setattr(operators, "prefers_mkl", lambda: request.param == "MKL")
    return request.param


def test_linear_layers_run_through_either_back_end(family, back_end):
    encoder = family.encoder_with()
    assert products(encoder) == {BACK_ENDS[back_end]}
    encoded = encoder.encode([spaced(SENTENCE)], layers=[2])
    assert_same(encoded.words[2], family.plain.means(SENTENCE)[2])


@pytest.mark.parametrize("rows", [1, 33, 1500])
@pytest.mark.parametrize("threads", [1, 2])
def test_packed_weights_serve_any_number_of_rows_and_threads(back_end, two_threads, threads, rows):
    linear, inputs = torch.nn.Linear(768, 1000).requires_grad_(False), torch.randn(rows, 768)
    packed = BACK_ENDS[back_end](linear)
    torch.set_num_threads(threads)
    assert_same(packed(inputs), inputs.double() @ linear.weight.double().T + linear.bias)


@pytest.mark.parametrize("fault", [lambda inputs: 1 / 0, lambda inputs: inputs * 1.01])
def test_a_faulty_back_end_is_not_used(bert, monkeypatch, back_end, fault):
    kind, multiply = BACK_ENDS[back_end], BACK_ENDS[back_end].multiply
    monkeypatch.setattr(kind, "multiply", lambda self, x: multiply(self, fault(x)))
    encoder = bert.encoder_with()
    assert not products(encoder)
    encoded = encoder.encode([spaced(SENTENCE)], layers=[3])
    assert_same(encoded.words[3], bert.plain.means(SENTENCE)[3])


def test_a_torch_without_its_private_operators_gives_the_same_vectors(bert, monkeypatch):
    for namespace in ("mkl", "mkldnn", "onednn"):
        monkeypatch.setattr(torch.ops, namespace, object(), raising=False)
    encoder = bert.encoder_with()
    assert not products(encoder)
    encoded = encoder.encode([spaced(SENTENCE)], layers=[3])
    assert_same(encoded.words[3], bert.plain.means(SENTENCE)[3])
    assert bert.encoder_with(fast=True).refusal


def test_values_beyond_float16_survive(tmp_path):
    def enlarge(weights):
        weights["encoder.layer.2.output.LayerNorm.bias"][0] = 1e6

    encoded = load(altered_bert(tmp_path, enlarge)).encode([spaced(SENTENCE)], layers=[3])
    np.testing.assert_allclose(encoded.words[3][:, 0], 1e6, rtol=1e-4)


def test_half_precision_weights_run_in_float32(tmp_path):
    plain = Plain(tiny_bert(tmp_path / "full"))
    plain.model.to(torch.bfloat16).save_pretrained(tmp_path / "half")
    plain.tokenizer.save_pretrained(tmp_path / "half")
    encoded = load(tmp_path / "half").encode([spaced(SENTENCE)], layers=[3])
    assert_same(encoded.words[3], Plain(tmp_path / "half").means(SENTENCE)[3])


@pytest.mark.parametrize("value", [float("nan"), float("inf")])
def test_a_value_that_is_not_finite_names_its_sentence(bert, tmp_path, value):
    def damage(weights):
        weights["embeddings.word_embeddings.weight"][bert.plain.ids("loan")] = value

    passages = [spaced(SENTENCE), spaced(["a", "loan"]), spaced(["bank"])]
    with pytest.raises(ModelError, match=r"NaN or infinity at layer 2 .* 'a loan'"):
        load(altered_bert(tmp_path, damage)).encode(passages, layers=[2])


def test_weights_that_would_be_random_are_refused(tmp_path):
    name = "encoder.layer.1.output.dense.weight"
    with pytest.raises(ModelError, match=f"{name}, and they would be random"):
        load(altered_bert(tmp_path / "absent", lambda weights: weights.pop(name)))
    with pytest.raises(ModelError, match=f"{name}, and they would be random"):
        load(
            altered_bert(tmp_path / "shape", lambda weights: weights.update({name: torch.ones(2)}))
        )


def test_a_tokenizer_with_more_words_than_the_model_is_named(tmp_path):
    tokenizer = Plain(tiny_bert(tmp_path)).tokenizer
    tokenizer.add_tokens(["fjord"])
    tokenizer.save_pretrained(tmp_path)
    with pytest.raises(ModelError, match="its own tokenizer"):
        load(tmp_path).encode([spaced(["fjord"])], layers=[1])


@pytest.mark.parametrize(
    ("name", "what"), [("model.safetensors", "model"), ("tokenizer.json", "tokenizer")]
)
def test_a_cut_file_is_one_message(tmp_path, name, what):
    path = tiny_bert(tmp_path) / name
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(ModelError, match=rf"^Cannot load the {what}[^\n]*$"):
        load(tmp_path)


@pytest.mark.parametrize("layers", [[4], [-1], []])
def test_a_layer_that_the_model_lacks_is_refused(bert, db, layers):
    models = Models()
    model = models.bind(db._store.log.read(), bert.folder, name="m", options={}).record
    with pytest.raises(InputError, match="has the layers 0 to 3"):
        models.encode(model, [spaced(SENTENCE)], layers)


def test_bad_device(bert):
    with pytest.raises(InputError, match="'abacus'"):
        TransformerEncoder(bert.checkpoint, EncoderOptions(), device="abacus")


@pytest.mark.parametrize(
    "options",
    [{"context": -1}, {"context": 1.5}, {"crop": -2}, {"bos": "yes"}],
)
def test_bad_options(options):
    with pytest.raises(InputError, match=str(*options.values())):
        EncoderOptions(**options)


@pytest.mark.slow
def test_the_libraries_print_nothing_and_load_only_when_needed(family_named):
    # This checkpoint has a head too many and a pooler too few, and the text is too long.
    script = """
import sys
from sensebase.ingest.encoding.checkpoint import find_checkpoint
from sensebase.ingest.encoding.encoder import EncoderOptions
checkpoint = find_checkpoint(sys.argv[1])
checkpoint.fingerprint(EncoderOptions())
assert not {"torch", "transformers"} & set(sys.modules)
from sensebase.ingest.encoding.transformer import TransformerEncoder
from sensebase.schema.passages import Passage
encoder = TransformerEncoder(checkpoint, EncoderOptions())
encoder.encode([Passage("a " * 900)], layers=[1], pools=["cls"])
"""
    command = [sys.executable, "-c", script, family_named("roberta").folder]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
