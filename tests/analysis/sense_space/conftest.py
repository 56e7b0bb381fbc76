import shutil
from types import SimpleNamespace

import pytest

import sensebase
from tests.analysis.sense_space.world import TESTING, TRAINING, store_words


@pytest.fixture(scope="package")
def world(tmp_path_factory):
    """A store with a space learnt from the corpus `train`, and other words in `test`. Read only."""
    db = sensebase.open(tmp_path_factory.mktemp("world") / "store", create=True)
    store_words(db, "train", TRAINING)
    ids, vectors = store_words(db, "test", TESTING, seed=1)
    learnt = db.learn(train="train", progress=False)
    return SimpleNamespace(db=db, ids=ids, vectors=vectors, learnt=learnt)


@pytest.fixture
def own_copy(world, tmp_path):
    return sensebase.open(shutil.copytree(world.db.path, tmp_path / "copy"))
