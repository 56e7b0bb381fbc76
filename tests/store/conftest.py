import shutil

import pytest

import sensebase
from tests.store import damage


@pytest.fixture(scope="session")
def whole(tmp_path_factory):
    """A store with every kind of file. Tests change only its `copy`."""
    return damage.build(tmp_path_factory.mktemp("whole"))


@pytest.fixture(scope="session")
def expected(whole):
    found = damage.answers(whole.path)
    assert all(isinstance(answer, list) and answer for answer in found)
    return found


@pytest.fixture
def copy(whole, tmp_path):
    return sensebase.open(shutil.copytree(whole.path, tmp_path / "copy"))
