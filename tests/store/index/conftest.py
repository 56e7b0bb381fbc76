import numpy as np
import pytest

from sensebase.analysis import neighbors
from sensebase.store.index import building, searcher
from tests.store.index.clustered import add_corpus, drawn


@pytest.fixture(autouse=True)
def small_thresholds(monkeypatch):
    """A few thousand rows then take the paths that real stores take at a hundred thousand."""
    monkeypatch.setattr(building, "FEWEST_CLUSTERED", 1000)
    monkeypatch.setattr(searcher, "FEW_ROWS", 100)
    monkeypatch.setattr(neighbors, "CHEAP_SCAN_VALUES", 0)


@pytest.fixture
def stored(db):
    """3,000 indexed tokens in the corpus `a`: a map from id to vector."""
    vectors = add_corpus(db, "a", 3000)
    db.index(progress=False)
    return vectors


@pytest.fixture
def queries():
    return drawn(np.random.default_rng(7).integers(40, size=60), seed=7)
