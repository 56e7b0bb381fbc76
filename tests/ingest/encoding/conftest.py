from functools import cache

import pytest
import torch

from sensebase.ingest.encoding.checkpoint import find_checkpoint
from sensebase.ingest.encoding.encoder import EncoderOptions
from sensebase.ingest.encoding.network import Network
from sensebase.ingest.encoding.transformer import TransformerEncoder
from tests.ingest.encoding.families import FAMILIES, save_family
from tests.ingest.encoding.plain import Plain

# An encoder and a decoder. The other families are in the slow set.
QUICK = ("bert", "gpt2")


class Family:
    def __init__(self, name, folder):
        self.name, self.folder = name, save_family(name, folder)
        self.checkpoint = find_checkpoint(str(self.folder))
        self.encoder = self.encoder_with()
        self.plain = Plain(self.folder)

    def encoder_with(self, *, limit=None, **options):
        """`limit` has it take fewer positions than the model could."""
        encoder = TransformerEncoder(self.checkpoint, EncoderOptions(**options), device="cpu")
        encoder.limit = limit or encoder.limit
        return encoder


@pytest.fixture(scope="session")
def family_named(tmp_path_factory):
    return cache(lambda name: Family(name, tmp_path_factory.mktemp(name)))


@pytest.fixture(
    scope="session",
    params=[pytest.param(n, marks=() if n in QUICK else pytest.mark.slow) for n in FAMILIES],
)
def family(request, family_named):
    return family_named(request.param)


@pytest.fixture(scope="session")
def bert(family_named):
    return family_named("bert")


@pytest.fixture(params=["packed", "padded"])
def either_bert(request, bert, monkeypatch):
    """An encoder as BERT runs on a CPU, and as the other families do."""
    if request.param == "padded":
        monkeypatch.setattr("sensebase.ingest.encoding.network.is_bert", lambda _: False)
    encoder = bert.encoder_with()
    assert encoder.exact.packed == (request.param == "packed")
    return encoder


@pytest.fixture
def batches(bert, monkeypatch):
    """The lengths of the sequences in each batch that a model is given."""
    seen, states = [], Network.states

    def recording(self, batch, *rest):
        seen.append([len(row.ids) for row in batch])
        return states(self, batch, *rest)

    monkeypatch.setattr(Network, "states", recording)
    return seen


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)
