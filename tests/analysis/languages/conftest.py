import shutil

import pytest

import sensebase
from tests.analysis.cca.stores import add_sentence_vectors, add_text, evolved


def _layers():
    layers = {2: evolved(seed=2), 1: evolved(seed=1)}
    layers[0] = {language: 0 * matrix + 0.3 for language, matrix in layers[1].items()}
    return layers


@pytest.fixture(scope="session")
def family_store(tmp_path_factory):
    db, layers = sensebase.open(tmp_path_factory.mktemp("family"), create=True), _layers()
    add_text(db, layers[1], range(200))
    for layer, vectors in layers.items():
        add_sentence_vectors(db, vectors, layer=layer)
    return db.path


@pytest.fixture
def family(db, family_store):
    """Six languages in `db`, by layer. Layer 0 is constant, and 2 is the default."""
    shutil.copytree(family_store, db.path, dirs_exist_ok=True)
    return _layers()
