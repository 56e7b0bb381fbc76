import ast
from pathlib import Path

import pytest

import sensebase

PACKAGE = Path(sensebase.__file__).parent
RANKS = {"schema": 0, "store": 1, "ingest": 2, "analysis": 2, "api": 3, "web": 4, "cli": 5}


def imported_parts(path):
    """The parts of the package that a file imports. The package itself stands for `api`."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            modules = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            modules = [node.module]
        else:
            continue
        yield from ([*m.split("."), "api"][1] for m in modules if m.split(".")[0] == "sensebase")


@pytest.mark.parametrize("part", RANKS)
def test_imports_run_one_way(part):
    upward = [
        (path.name, other)
        for path in (PACKAGE / part).rglob("*.py")
        for other in imported_parts(path)
        if other != part and RANKS[other] >= RANKS[part]
    ]
    assert upward == []
