import ast
from pathlib import Path

import pytest

import sensebase

PACKAGE = Path(sensebase.__file__).parent
RANKS = {
    "schema": 0,
    "store": 1,
    "ingest": 2,
    "analysis": 2,
    "output": 3,
    "api": 4,
    "web": 5,
    "cli": 6,
}


def imported_parts(path):
    """The parts of the package that a file imports. The package itself stands for `api`."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            modules = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            modules = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            continue
        for package, part, *_ in ([*module.split("."), "api"] for module in modules):
            if package == "sensebase":
                yield part if part in RANKS else "api"


def test_every_part_has_a_rank():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} == set(RANKS)


@pytest.mark.parametrize("part", RANKS)
def test_imports_run_one_way(part):
    upward = [
        (path.name, other)
        for path in (PACKAGE / part).rglob("*.py")
        for other in imported_parts(path)
        if other != part and RANKS[other] >= RANKS[part]
    ]
    assert upward == []
