import re

import numpy as np
import pytest
import torch
from torch import nn

from sensebase.ingest.encoding import fast
from sensebase.ingest.encoding.checkpoint import find_checkpoint
from sensebase.ingest.encoding.encoder import EncoderOptions
from sensebase.ingest.encoding.operators import HalfLinear, Int8Linear
from sensebase.ingest.encoding.transformer import TransformerEncoder
from tests.ingest.encoding.plain import Plain, assert_same, spaced
from tests.tiny_models import WORDS

needs_int8 = pytest.mark.skipif("int8" not in fast.arithmetics("cpu"), reason="needs AVX2")
SENTENCES = [WORDS[start : start + 4 + start] for start in range(12)]


def cosines(these, those):
    return torch.cosine_similarity(torch.as_tensor(these), torch.as_tensor(those), dim=-1)


def encode(encoder, texts, layer):
    return encoder.encode([spaced(words) for words in texts], layers=[layer]).words[layer]


def offer(monkeypatch, *names):
    monkeypatch.setattr(fast, "arithmetics", lambda _: list(names))


def linear(inputs, outputs):
    torch.manual_seed(0)
    return nn.Linear(inputs, outputs).requires_grad_(False)


def relative_error(layer, rows, peaks):
    expected = layer(rows)
    return ((Int8Linear(layer, peaks)(rows) - expected).norm(dim=-1) / expected.norm(dim=-1)).max()


@needs_int8
@pytest.mark.parametrize("inputs", [1, 7, 256])
def test_the_largest_products_do_not_saturate(inputs):
    layer = linear(inputs, 4)
    layer.weight[:] = torch.tensor([[1.0], [-1.0], [0.5], [0.0]])
    assert relative_error(layer, torch.full((3, inputs), 5.0), torch.ones(inputs)) < 0.01


@needs_int8
def test_outlier_dimensions_and_rows_do_not_drown_the_rest():
    layer, rows = linear(256, 64), torch.randn(2, 50, 256)
    rows[..., [3, 77]] *= 1000
    layer.weight[:, [3, 77]] /= 1000
    peaks = rows.abs().amax(dim=(0, 1))
    rows[0, 0] *= 1e4
    rows[0, 1] = 0
    assert relative_error(layer, rows, peaks) < 0.02


@needs_int8
def test_a_row_does_not_depend_on_the_others_and_keeps_its_nan():
    layer, rows = Int8Linear(linear(64, 16), torch.ones(64)), torch.randn(9, 64)
    rows[1] *= 1e6
    rows[2, 40] = torch.nan
    with np.errstate(invalid="ignore"):
        together = layer(rows)
    torch.testing.assert_close(together[:1], layer(rows[:1]))
    assert together[2].isnan().all()


@pytest.mark.parametrize("arithmetic", [pytest.param("int8", marks=needs_int8), "float16"])
def test_every_family_keeps_its_vectors(family, arithmetic, monkeypatch):
    offer(monkeypatch, arithmetic)
    actual = encode(family.encoder_with(fast=True), SENTENCES, 2)
    expected = np.concatenate([family.plain.means(words)[2] for words in SENTENCES])
    assert cosines(actual, expected).mean() > 0.99
    assert not np.array_equal(actual, encode(family.encoder, SENTENCES, 2))


@needs_int8
@pytest.mark.slow
def test_a_real_model_keeps_its_vectors_alone_and_in_a_batch(monkeypatch):
    offer(monkeypatch, "int8")
    checkpoint = find_checkpoint("sentence-transformers/all-MiniLM-L6-v2")
    encoder, plain = (
        TransformerEncoder(checkpoint, EncoderOptions(fast=True), device="cpu"),
        Plain(checkpoint.path),
    )
    together = encode(encoder, SENTENCES, 6)
    alone = np.concatenate([encode(encoder, [words], 6) for words in SENTENCES])
    expected = np.concatenate([plain.means(words)[6] for words in SENTENCES])
    assert cosines(together, expected).min() > 0.995
    assert cosines(together, alone).min() > 0.995


def spoil(monkeypatch, dtype, change):
    multiply = HalfLinear.multiply

    def spoilt(self, inputs):
        outputs = multiply(self, inputs)
        return change(outputs) if self.rounded.dtype == dtype else outputs

    monkeypatch.setattr(HalfLinear, "multiply", spoilt)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x.round(), r"in float16, layer \d has a mean cosine of 0\.\d+ to float32"),
        (lambda x: x * torch.inf, "mean cosine of 0.000"),
        (lambda x: 1 / 0, r"float16, it does not run \(division by zero\)"),
    ],
)
def test_an_arithmetic_that_fails_gives_way_or_is_refused(bert, monkeypatch, change, message):
    spoil(monkeypatch, torch.float16, change)
    offer(monkeypatch, "float16", "bfloat16")
    assert bert.encoder_with(fast=True).engine.network.arithmetic == "bfloat16"
    offer(monkeypatch, "float16")
    assert re.search(message, bert.encoder_with(fast=True).refusal)


def test_a_large_shared_mean_does_not_hide_damage(bert, monkeypatch):
    states = fast.Network.states
    monkeypatch.setattr(fast.Network, "states", lambda *a: [s + 100 for s in states(*a)])
    spoil(monkeypatch, torch.float16, lambda x: x.round())
    offer(monkeypatch, "float16")
    assert "mean cosine" in bert.encoder_with(fast=True).refusal


def test_text_that_fares_worse_than_the_trial_runs_in_float32_from_then_on(
    bert, monkeypatch, caplog
):
    offer(monkeypatch, "float16")
    encoder = bert.encoder_with(fast=True)
    spoil(monkeypatch, torch.float16, lambda x: x.round())
    expected = [bert.plain.means(words)[3] for words in SENTENCES]
    assert_same(encode(encoder, SENTENCES, 3), np.concatenate(expected))
    assert "on this text: in float16, layer 3" in caplog.text
    # One sentence is too few for a check of its own.
    assert_same(encode(encoder, SENTENCES[:1], 3), expected[0])


def test_the_embedding_layer_is_not_rounded(bert, monkeypatch):
    offer(monkeypatch, "float16")
    expected = np.concatenate([bert.plain.means(words)[0] for words in SENTENCES])
    assert_same(encode(bert.encoder_with(fast=True), SENTENCES, 0), expected)


def test_int8_is_offered_where_numpy_finds_avx2():
    has_avx2 = np._core._multiarray_umath.__cpu_features__.get("AVX2", False)
    assert ("int8" in fast.arithmetics("cpu")) == (
        has_avx2 and torch.backends.mkldnn.is_available()
    )


@pytest.mark.parametrize("arithmetic", fast.arithmetics("cpu"))
def test_whatever_this_processor_is_offered_keeps_the_vectors(bert, monkeypatch, arithmetic):
    offer(monkeypatch, arithmetic)
    expected = np.concatenate([bert.plain.means(words)[3] for words in SENTENCES])
    assert cosines(encode(bert.encoder_with(fast=True), SENTENCES, 3), expected).mean() > 0.99
