import pytest

import sensebase
from sensebase.explorer.sql_worker import Limits
from tests.explorer.serving import PATIENCE, fill, serving


@pytest.fixture(scope="session")
def store(tmp_path_factory, tiny_model):
    """Shared, so no test may change it. Its folder's name is also a glob."""
    db = sensebase.open(tmp_path_factory.mktemp("explored") / "run[1]", create=True)
    fill(db, tiny_model)
    return db


@pytest.fixture(scope="session")
def client(store):
    limits = Limits(seconds=PATIENCE, shown_rows=50, download_rows=5000, download_bytes=10**6)
    with serving(store, limits) as client:
        yield client
