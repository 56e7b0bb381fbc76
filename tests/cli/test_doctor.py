import os
import subprocess
import sys

import pytest

from sensebase.ingest.encoding import devices
from sensebase.ingest.encoding.transformer import TransformerEncoder

pytestmark = pytest.mark.slow


def test_a_device_that_gives_other_vectors_fails(cli, tiny_model, monkeypatch):
    """The CPU plays that device, under another name."""
    start, run = TransformerEncoder.__init__, TransformerEncoder.encode

    def started(self, checkpoint, options, *, device):
        start(self, checkpoint, options, device="cpu")
        self.is_faulty = device == "cpu:0"

    def faulty(self, passages, **options):
        encoded = run(self, passages, **options)
        for vectors in encoded.words.values():
            vectors[:, :8] *= -1 if self.is_faulty else 1
        return encoded

    monkeypatch.setattr(devices, "available_devices", lambda: {"cpu": "sound", "cpu:0": "faulty"})
    monkeypatch.setattr(TransformerEncoder, "__init__", started)
    monkeypatch.setattr(TransformerEncoder, "encode", faulty)
    done = cli("doctor", "--model", tiny_model)
    assert done.code == 1
    assert "ok      embed on cpu: cosine 1.00000" in done.out
    assert "FAILED  embed on cpu:0: cosine 0." in done.out


def test_as_on_a_mac_it_keeps_faiss_apart_from_torch(tiny_model):
    script = """
import sys
from sensebase.cli.doctor import doctor
doctor(sys.argv[1])
assert "torch" in sys.modules and "faiss" not in sys.modules
"""
    environment = os.environ | {"SENSEBASE_FAISS_PROCESS": "1"}
    printed = subprocess.check_output(
        [sys.executable, "-c", script, tiny_model], env=environment, text=True
    )
    assert "ok      indexed search on cpu" in printed
