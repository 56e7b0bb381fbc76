import tarfile
from pathlib import Path
from types import SimpleNamespace

import pytest

import sensebase
from sensebase.cli.main import main
from tests.tiny_models import tiny_bert

SHARED = Path(__file__).resolve().parents[2] / "shared"

# These read large files, download real models or start a browser.
_SLOW_FIXTURES = {"shared", "demo", "stand_ins", "browser"}
# These start many processes, or train a model.
_SLOW_FILES = {
    "test_cluster.py",
    "test_command.py",
    "test_concurrency.py",
    "test_interlingua.py",
    "test_terminal.py",
}


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.name in _SLOW_FILES or _SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def shared():
    """The folder of public corpora and hard cases beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("needs the public corpora in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def public_corpus(shared, tmp_path_factory):
    """Unpacks a public corpus by name, once, and gives its folder."""
    root = tmp_path_factory.mktemp("public")

    def unpack(name):
        if not (root / name).exists():
            with tarfile.open(shared / "data" / f"{name}.tar.xz") as archive:
                archive.extractall(root, filter="data")
        return root / name

    return unpack


@pytest.fixture
def db(tmp_path):
    """An empty store."""
    return sensebase.open(tmp_path / "store", create=True)


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """The folder of a random BERT with 3 layers of width 32. Copy it before changing it."""
    return str(tiny_bert(tmp_path_factory.mktemp("tiny") / "bert"))


@pytest.fixture
def cli(db, capsys, monkeypatch):
    """Runs a command on the `db` store in this process: `cli("info").out`, `.err` and `.code`."""
    monkeypatch.setenv("SENSEBASE_STORE", str(db.path))

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(code=stop.value.code or 0, out=out, err=err)

    return run
