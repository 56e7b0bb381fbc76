import tarfile
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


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
