import pytest

from tests.analysis.cca.stores import add_sentence_vectors, add_text, evolved


@pytest.fixture
def family(db):
    """Six languages in `db`, by layer. Layer 0 is constant, and 2 is the default."""
    layers = {2: evolved(seed=2), 1: evolved(seed=1)}
    layers[0] = {language: 0 * matrix + 0.3 for language, matrix in layers[1].items()}
    add_text(db, layers[1], range(200))
    for layer, vectors in layers.items():
        add_sentence_vectors(db, vectors, layer=layer)
    return layers
