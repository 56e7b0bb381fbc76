"""The manual's examples run, and it leaves no command out."""

import re
from pathlib import Path

import pytest
import typer

import sensebase
from sensebase.cli.main import app, main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    store = tmp_path_factory.mktemp("demo") / "store"
    with pytest.raises(SystemExit) as stop:
        main(["demo", "--store", str(store)])
    assert not stop.value.code
    return sensebase.open(store)


def test_the_demo_leaves_a_store_that_tells_banks_apart(demo):
    assert set(demo.info()["model"]) == {None, "distilbert", "minilm"}
    assert demo.lookup("She sat on the [bank] of the river.")[0]["sense"] == "bank%1:17:01::"
    assert demo.lookup("Two [banks] raised their rates.")[0]["sense"] == "bank%1:14:00::"


@pytest.mark.parametrize(
    "query", blocks("tables.md", "sql")[0].split("\n\n"), ids=lambda q: q[3:40]
)
def test_the_sql_examples_give_rows(demo, query):
    assert demo.sql(query).fetchall()


def test_the_python_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(blocks("python.md", "python")[0], names)
    assert names["token_ids"].shape == (2, 3)


@pytest.mark.parametrize("command", typer.main.get_command(app).commands)
def test_every_command_is_in_the_manual(command):
    assert any(f"sensebase {command}" in page.read_text(encoding="utf-8") for page in PAGES)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
