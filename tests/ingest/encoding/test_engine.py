"""Batches, streams, and what a GPU needs. A GPU is played by the CPU under another name."""

import logging
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from logging.handlers import BufferingHandler

import numpy as np
import pytest
import torch

from sensebase.errors import ModelError
from sensebase.ingest.encoding import devices, fast, network
from sensebase.ingest.encoding.engine import cut_batches, pack_batches
from sensebase.ingest.encoding.network import Network
from sensebase.ingest.encoding.quiet import quiet_transformers
from sensebase.ingest.encoding.tokenizer import ModelInput
from tests.ingest.encoding.plain import assert_same, spaced
from tests.tiny_models import WORDS


def sentences(count=40, longest=40):
    random = np.random.default_rng(0)
    return [list(random.choice(WORDS, random.integers(1, longest))) for _ in range(count)]


def encode(encoder, texts, **options):
    return encoder.encode([spaced(words) for words in texts], layers=[2], **options).words[2]


def plain(family, texts):
    return np.concatenate([family.plain.means(words)[2] for words in texts])


@pytest.mark.parametrize(("padding", "waste"), [(16, 0.03), (0, 0)])
def test_batches_hold_every_input_once_with_little_padding(padding, waste):
    lengths = np.random.default_rng(0).lognormal(3.2, 0.6, 1000).astype(int) + 2
    inputs = [ModelInput((number,) * n, ()) for number, n in enumerate([*lengths, 500])]
    batches = cut_batches(inputs, budget=384, padding=padding)
    assert sorted(r.ids[0] for batch in batches for r in batch) == list(range(1001))
    sizes = [len(batch) * max(len(r.ids) for r in batch) for batch in batches]
    assert all(size <= 384 or len(b) == 1 for size, b in zip(sizes, batches, strict=True))
    assert sum(sizes) <= (1 + waste) * (lengths.sum() + 500)
    assert len(batches) < 200


@pytest.mark.parametrize("streams", [1, 2, 3, 8])
def test_packed_batches_hold_every_input_once_and_share_the_streams_evenly(streams):
    lengths = np.random.default_rng(0).lognormal(3.2, 0.6, 500).astype(int) + 2
    inputs = [ModelInput((number,) * n, ()) for number, n in enumerate(lengths)]
    batches = pack_batches(inputs, budget=1024, streams=streams)
    assert sorted(r.ids[0] for batch in batches for r in batch) == list(range(500))
    sizes = [sum(len(r.ids) for r in batch) for batch in batches]
    assert max(sizes) <= 1024
    assert max(sum(sizes[n::streams]) for n in range(streams)) < 1.04 * lengths.sum() / streams
    assert [len(batch) for batch in pack_batches(inputs[:3], budget=1, streams=streams)] == [1] * 3


def test_streams_give_the_same_vectors(family, two_threads, monkeypatch):
    seen, states = set(), Network.states

    def recording(self, *arguments):
        seen.add((threading.current_thread().name.partition("_")[0], torch.get_num_threads()))
        return states(self, *arguments)

    monkeypatch.setattr(Network, "states", recording)
    monkeypatch.setattr(family.encoder.engine, "budget", 32)
    texts = sentences(16, 12)
    vectors = encode(family.encoder, texts)
    assert seen == {("sensebase-stream", 1)}
    with ThreadPoolExecutor(1) as later:
        assert torch.get_num_threads() == later.submit(torch.get_num_threads).result() == 2
    torch.set_num_threads(1)
    assert_same(vectors, plain(family, texts))


@pytest.mark.slow
def test_a_model_that_cannot_be_copied_runs_in_one_stream(bert, two_threads):
    encoder = bert.encoder_with()
    encoder.exact.model.lock = threading.Lock()
    encoder.engine.budget = 1
    assert_same(encode(encoder, sentences(4)), plain(bert, sentences(4)))


@pytest.mark.slow
def test_an_interruption_ends_the_streams(bert, two_threads, batches, monkeypatch):
    def interrupt(share):
        if share:
            raise KeyboardInterrupt

    monkeypatch.setattr(bert.encoder.engine, "budget", 1)
    with pytest.raises(KeyboardInterrupt):
        encode(bert.encoder, sentences(1000), on_progress=interrupt)
    assert len(batches) < 500
    assert not [thread for thread in threading.enumerate() if "sensebase" in thread.name]
    assert_same(encode(bert.encoder, sentences(4)), plain(bert, sentences(4)))


def test_a_stop_takes_effect_within_a_batch(either_bert):
    norms = []

    def stop(_):
        if len(norms) > 1:  # That of the embeddings, and then the first block's two.
            raise KeyboardInterrupt

    hook = torch.nn.modules.module.register_module_forward_hook(
        lambda module, *_: norms.append(module) if isinstance(module, torch.nn.LayerNorm) else None
    )
    with hook, pytest.raises(KeyboardInterrupt):
        either_bert.encode([spaced(WORDS)], layers=[3], on_progress=stop)
    assert len(norms) == 3


def test_the_hosts_warnings_are_heard_while_a_model_runs(bert):
    with pytest.warns(UserWarning, match="the host's own"):
        encode(
            bert.encoder,
            sentences(2),
            on_progress=lambda _: warnings.warn("the host's own", stacklevel=1),
        )


def test_loading_silences_transformers_on_its_own_thread_only(monkeypatch):
    library, heard = logging.getLogger("transformers"), BufferingHandler(10)
    monkeypatch.setattr(library, "handlers", [heard])
    with quiet_transformers(), ThreadPoolExecutor(1) as host:
        library.error("ours")
        host.submit(library.error, "the host's").result()
    library.error("afterwards")
    assert [record.msg for record in heard.buffer] == ["the host's", "afterwards"]


@pytest.fixture
def gpu(bert, monkeypatch):
    """Gives an encoder on a device that reports `free` bytes and fails beyond `room` positions."""

    def encoder(*, free, room, error=torch.OutOfMemoryError, **options):
        states = Network.states

        def limited(self, batch, *rest):
            if len(batch) * max(len(row.ids) for row in batch) > room:
                failures.append(len(batch))
                raise error
            return states(self, batch, *rest)

        failures = encoder.failures = []
        monkeypatch.setattr(devices, "choose_device", lambda _: "cpu:0")
        monkeypatch.setattr(devices, "free_memory", lambda _: free)
        loaded = bert.encoder_with(**options)
        monkeypatch.setattr(Network, "states", limited)
        return loaded

    return encoder


@pytest.mark.parametrize("device", [torch.device("cpu"), "cpu:0"])
def test_a_device_may_be_given_in_any_way_that_torch_takes(device):
    assert devices.choose_device(device) == "cpu"


@pytest.mark.slow
def test_a_gpu_with_more_memory_takes_fewer_batches_to_the_same_vectors(bert, gpu, batches):
    texts, counts = sentences(120), []
    for free in (10**6, 10**10):
        assert_same(encode(gpu(free=free, room=10**6), texts), plain(bert, texts))
        counts.append(len(batches))
        batches.clear()
    assert counts[0] > 2 * counts[1]


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("CUDA"),
        RuntimeError("MPS backend out of memory"),
        RuntimeError("Invalid buffer size: 9.00 GB"),
    ],
)
def test_batches_shrink_after_running_out_of_memory_and_stay_so(bert, gpu, error):
    encoder, texts, progress = gpu(free=10**10, room=200, error=error), sentences(), []
    assert_same(encode(encoder, texts, on_progress=progress.append), plain(bert, texts))
    assert sum(progress) == pytest.approx(1)
    assert 100 <= encoder.engine.budget <= 400
    assert 1 <= len(gpu.failures) <= 5
    gpu.failures.clear()
    encode(encoder, texts)
    assert not gpu.failures


def test_one_text_too_large_for_the_device_is_reported(gpu):
    with pytest.raises(ModelError, match="A text of 42 sub-words does not fit"):
        encode(gpu(free=10**10, room=20), [["bank"] * 40, ["a"]])


def test_a_text_too_large_for_the_check_on_fast_is_reported(gpu, monkeypatch):
    monkeypatch.setattr(fast, "arithmetics", lambda _: ["float16"])
    encoder = gpu(free=10**10, room=1000, fast=True)
    gpu(free=10**10, room=20)
    with pytest.raises(ModelError, match="A text of 42 sub-words does not fit"):
        encode(encoder, [["bank"] * n + ["a"] * (40 - n) for n in range(10)])


def test_other_errors_are_not_taken_for_a_lack_of_memory(gpu):
    with pytest.raises(RuntimeError, match="assert"):
        encode(gpu(free=10**10, room=20, error=RuntimeError("device-side assert")), sentences())
    assert len(gpu.failures) == 1


def test_a_model_too_large_for_the_device_is_reported(bert, monkeypatch):
    def load(_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(network, "load_model", load)
    with pytest.raises(ModelError, match="does not fit in the memory of cpu"):
        bert.encoder_with()
