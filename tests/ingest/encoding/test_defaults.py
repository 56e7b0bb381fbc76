"""What a model is given unasked: an opening token for a decoder, and a device that is named."""

import shutil

import numpy as np
import pytest
import torch

from sensebase.ingest.encoding import devices
from sensebase.ingest.encoding.defaults import is_decoder
from tests.ingest.encoding.plain import assert_same
from tests.stores import column

TEXT = "Bank by the river"


def test_the_configuration_tells_a_decoder_as_running_it_does(family):
    assert is_decoder(family.checkpoint) == family.encoder.exact.causal


def test_a_new_name_for_a_decoder_gets_an_opening_token_and_a_stored_one_stays(db, family_named):
    gpt2, options = family_named("gpt2"), {"dtype": "float32", "layers": 2}
    db.ingest([{"text": TEXT}], corpus="a", model=gpt2.folder, name="old", bos=False, **options)
    db.ingest([{"text": TEXT}], corpus="b", model=gpt2.folder, name="old", **options)
    result = db.embed("old", name="new", corpus="b", **options)
    assert result.notes[-1] == "Embedded on cpu."
    assert column(db, "SELECT bos FROM models ORDER BY model") == [True, False]

    plain = gpt2.plain
    assert_same(db.vectors(model="old", corpus="b")[1], plain.means(TEXT.split())[2])
    states = plain.run({"input_ids": [plain.tokenizer.bos_token_id, *plain.ids(TEXT)]})[2, 1:]
    expected = [states[numbers].mean(axis=0) for numbers in plain.subwords(TEXT.split())]
    assert_same(db.vectors(model="new", layer=2)[1], np.array(expected))


@pytest.mark.skipif(torch.backends.mps.is_available(), reason="a Mac has no NVIDIA GPU")
def test_a_gpu_that_torch_cannot_use_is_reported(monkeypatch, caplog):
    def old_driver():
        raise RuntimeError("The NVIDIA driver on your system is too old")

    monkeypatch.setattr(shutil, "which", lambda name: f"/usr/bin/{name}")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "init", old_driver)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert devices.choose_device("cpu") == "cpu"
    assert not caplog.text
    assert devices.choose_device(None) == "cpu"
    assert "driver on your system is too old), so the model runs on the CPU" in caplog.text
