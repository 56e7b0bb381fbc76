import pytest

from tests.analysis.lexicography.graft import store_graft


@pytest.fixture
def ids(db):
    return store_graft(db)
