import shutil

import pytest

import sensebase
from tests.tagging.toy_english import write_semcor, write_wordnet


@pytest.fixture(scope="session")
def copies(tmp_path_factory):
    folder = tmp_path_factory.mktemp("toy")
    return {"semcor": write_semcor(folder / "semcor"), "wordnet": write_wordnet(folder / "dict")}


@pytest.fixture(scope="session")
def ready(tmp_path_factory, copies, tiny_model):
    """A prepared store, for tests that only read."""
    db = sensebase.open(tmp_path_factory.mktemp("ready") / "store", create=True)
    db.prepare("english", model=tiny_model, progress=False, **copies)
    return db


@pytest.fixture
def db(ready, tmp_path):
    return sensebase.open(shutil.copytree(ready.path, tmp_path / "store"))


@pytest.fixture
def embedded(monkeypatch):
    """The texts that the model has been shown."""
    from sensebase.ingest.encoding.transformer import TransformerEncoder

    texts, encode = [], TransformerEncoder.encode

    def spy(encoder, passages, **options):
        texts.extend(passage.text for passage in passages)
        return encode(encoder, passages, **options)

    monkeypatch.setattr(TransformerEncoder, "encode", spy)
    return texts
