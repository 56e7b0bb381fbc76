"""The manual's examples run as they are written."""

import json
import shlex
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

from tests.docs.manual import ROOT, assert_shows, blocks, section, text_of
from tests.stores import fill, one, token_ids, vectors_for

SEMCOR = """```sh
sensebase ingest semcor --corpus semcor --model google-bert/bert-base-cased --layers 9-12
```"""
NEEDS_A_DOWNLOAD = ("download", "--spacy")


def test_the_demo_leaves_a_store_that_tells_banks_apart(demo):
    assert set(demo.info()["model"]) == {None, "distilbert", "minilm"}
    assert demo.lookup("She sat on the [bank] of the river.")[0]["sense"] == "bank%1:17:01::"


def test_the_readme_shows_real_output(demo, cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    _, command, *shown = blocks(text_of("README.md"), "console")[0].splitlines()
    assert_shows(cli(*shlex.split(command)[2:], "--store", demo.path).out, "\n".join(shown))


def test_the_readmes_concordance_and_notebook(follow):
    names = follow(section("README.md", "A concordance") + section("README.md", "In a notebook"))
    assert len(names["frame"]) == len(names["X"]) == 31
    assert one(names["db"], "SELECT count(*) FROM labels") == 31


@pytest.mark.parametrize(
    ("title", "picture"),
    [("A fine-tuned checkpoint and its base", "layers.png"), ("Parallel text", "tree.png")],
)
def test_the_readmes_comparisons(follow, title, picture):
    follow(section("README.md", title))
    assert Path(picture).read_bytes().startswith(b"\x89PNG")


def test_the_python_page(follow):
    # Its own assertion holds only for the real model.
    shutil.rmtree("distilbert")
    names = follow(text_of("python.md"))
    assert (names["token_ids"].shape, names["S"].shape, len(names["mine"])) == ((2, 3), (2, 768), 2)


@pytest.mark.parametrize(
    "page", ["file-formats.md", "adding-text.md", "draft-an-entry.md", "disambiguation.md"]
)
def test_a_page_that_builds_its_own_store(follow, page):
    follow(text_of(page), skip=NEEDS_A_DOWNLOAD)


@pytest.mark.parametrize("page", ["geometry.md", "induction.md", "search.md"])
def test_a_page_about_semcor(follow, page):
    follow(SEMCOR + text_of(page))


def test_the_languages_page(follow):
    # A stand-in is not known to be parallel text, as the download is.
    follow(text_of("similarity.md").replace("--corpus ntrex", "--corpus ntrex --parallel"))


def test_the_export_example(demo, follow, monkeypatch):
    monkeypatch.setenv("SENSEBASE_STORE", str(demo.path))
    follow(text_of("sql.md"))
    assert Path("bank.rows.parquet").exists()


def test_a_new_analysis_is_one_file_and_one_method(db, tmp_path):
    fill(db)
    package = shutil.copytree(ROOT / "sensebase", tmp_path / "sensebase")
    procedure, method = blocks(section("contributing.md", "Adding an analysis"), "python")
    (package / "analysis" / "lengths.py").write_text(procedure)
    front_door, place = package / "database.py", "    # Upkeep\n"
    added = front_door.read_text("utf-8").replace(place, textwrap.indent(method, "    ") + place)
    front_door.write_text(added, "utf-8")

    def run(*words):
        command = [
            sys.executable,
            "-m",
            "sensebase",
            *words,
            "--format",
            "json",
            "--store",
            db.path,
        ]
        return json.loads(subprocess.check_output(command, cwd=tmp_path))

    banks = token_ids(db, "lemma = 'bank'")
    longest = np.linalg.norm(vectors_for(banks), axis=1).argmax()
    assert run("lengths", "bank", "-k", "1")[0]["token_id"] == banks[longest]
    assert run("sql", "FROM lengths('bank', k := 2)") == run("lengths", "bank", "-k", "2")
