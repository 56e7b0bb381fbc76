import numpy as np
import pytest

from sensebase.analysis.geometry.measures import first_share


@pytest.mark.parametrize(("rows", "rank"), [(20, 20), (200, 200), (200, 1), (200, 3)])
def test_the_first_share_is_that_of_the_singular_values(rows, rank):
    random = np.random.default_rng(0)
    uses = random.normal(size=(rows, rank)) @ random.normal(size=(rank, 300))
    centred = uses - uses.mean(axis=0)
    squares = np.linalg.svd(centred, compute_uv=False) ** 2
    for products in (centred @ centred.T, centred.T @ centred):
        share = first_share(products / rows, uses.mean(axis=0))
        assert share == pytest.approx(squares[0] / squares.sum(), rel=1e-10)


def test_equal_components_share_equally():
    assert first_share(np.eye(200), np.zeros(200)) == pytest.approx(1 / 200)


def test_copies_of_one_vector_have_no_first_component():
    assert np.isnan(first_share(np.zeros((200, 200)), np.ones(300)))
