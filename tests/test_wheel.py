"""The wheel is whole. `make package` also installs it, and runs it from outside the checkout."""

import re
import subprocess
import sys
import zipfile
from email import message_from_bytes
from pathlib import Path

import pytest

import sensebase

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder]
    subprocess.run(command, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as archive:
        yield archive


def test_it_holds_every_file_of_the_package_and_no_other(wheel):
    files = (path for path in (ROOT / "sensebase").rglob("*") if path.is_file())
    wanted = {
        path.relative_to(ROOT).as_posix()
        for path in files
        if path.parent.name != "__pycache__" and not re.match(r"[.#]|.*~$", path.name)
    }
    assert {"sensebase/py.typed", "sensebase/sample/sentences.tsv"} < wanted
    assert {name for name in wheel.namelist() if ".dist-info/" not in name} == wanted


def test_it_gives_its_version_command_and_licence(wheel):
    about = f"sensebase-{sensebase.__version__}.dist-info"
    assert message_from_bytes(wheel.read(f"{about}/METADATA"))["Version"] == sensebase.__version__
    assert b"sensebase = sensebase.cli.main:main" in wheel.read(f"{about}/entry_points.txt")
    assert f"{about}/licenses/LICENSE" in wheel.namelist()


def test_every_public_name_loads():
    assert all(getattr(sensebase, name).__name__ == name for name in sensebase.__all__)
    assert not hasattr(sensebase, "nothing")
