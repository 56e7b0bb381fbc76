"""The manual's examples run as they are written."""

import json
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pytest

from tests.docs.manual import ROOT, blocks, section, text_of
from tests.stores import fill, one, token_ids, vectors_for

SEMCOR = """```sh
sensebase ingest semcor --corpus semcor --model google-bert/bert-base-cased --layers 9-12
```"""
NEEDS_A_DOWNLOAD = ("download", "--spacy")


def test_the_demo_leaves_a_store_that_tells_banks_apart(demo):
    assert set(demo.info()["model"]) == {None, "distilbert", "minilm"}
    assert demo.lookup("She sat on the [bank] of the river.")[0]["sense"] == "bank%1:17:01::"


def test_the_readme_runs_on_a_reader_s_own_files(follow):
    db = follow(text_of("README.md"))["db"]
    assert one(db, "SELECT count(DISTINCT (model, token_id)) FROM embeddings") == 2 * one(
        db, "SELECT count(*) FROM tokens WHERE lemma IN ('bank', 'foot')"
    )
    assert "roberta" in Path("models.tex").read_text("utf-8")


def test_the_tutorial_shows_real_output(follow):
    shutil.rmtree("distilbert")
    names = follow(text_of("tutorial.md"), skip=["explore"])
    assert names["X"].shape == (31, 768)


@pytest.mark.slow
def test_the_notebook_runs_and_draws(tmp_path):
    notebook = nbformat.read(ROOT / "examples" / "tour.ipynb", as_version=4)

    def pictures():
        outputs = (output for cell in notebook.cells for output in cell.get("outputs", ()))
        return sum("image/png" in str(output.get("data")) for output in outputs)

    saved = pictures()
    nbclient.execute(notebook, cwd=tmp_path)
    assert pictures() == saved > 0


def test_the_guide_to_tagging(follow):
    shutil.copy("novels/one.txt", "news.txt")
    shutil.copy("en_ewt-ud-test.conllu", "parsed.conllu")
    shutil.copy("dictionary.csv", "diccionario.csv")
    # An empty store would download a real model, so each gets a stand-in first.
    stores = [f"```sh\nexport SENSEBASE_STORE={name}-store\n```" for name in ("spanish", "english")]
    english, spanish = text_of("tag-text.md").split("## Tag another language")
    db = follow(SEMCOR.join([*stores, english]), skip=["prepare"])["db"]
    assert one(db, "SELECT count(*) FROM labels WHERE label_set = 'senses'")
    for written in ("news.conllu", "senses.conllu"):
        assert "Sense=bank%" in Path(written).read_text("utf-8")
    follow(spanish)


def test_the_guide_to_models(follow):
    follow(text_of("compare-models.md"))
    rows = [line.split(" & ")[:2] for line in Path("models.tex").read_text().splitlines()]
    assert [int(row[1]) for row in rows if row[0] == "gpt2-medium"] == [4, 8, 12, 16, 20, 24]
    for picture in ("models.png", "layers.png"):
        assert Path(picture).read_bytes().startswith(b"\x89PNG")


def test_the_guide_to_languages(follow):
    follow(text_of("compare-languages.md") + text_of("similarity.md"), skip=["compare"])
    assert Path("tree.png").read_bytes().startswith(b"\x89PNG")


def test_the_guide_to_change(follow, sample):
    lines = [row["text"].replace("[", "").replace("]", "") for row in sample]
    for number in range(8):
        path = Path(f"texts/{(1820, 1920)[number % 2]}/{number}.txt")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n\n".join(lines[number::8]).replace("crane", "plane"), "utf-8")
    Path("words.txt").write_text("plane\nbank\n")
    db = follow(text_of("study-change.md"))["db"]
    assert set(db.change(by="period")["lemma"]) == {"plane", "bank"}
    assert Path("plane.png").exists()


def test_the_guide_to_sharing(demo, follow):
    shutil.copytree(demo.path, "our-store")
    db = follow(text_of("share-and-merge.md"), skip=["demo"])["db"]
    assert one(db, "SELECT count(*) FROM labels WHERE label_set = 'colleague'") == 31


def test_the_guide_to_undoing(demo, follow):
    shutil.copytree(demo.path, "our-store")
    db = follow(text_of("undo-and-upkeep.md"), skip=["demo"])["db"]
    assert one(db, "SELECT count(*) FROM labels WHERE label_set = 'senses'") == 31
    assert set(db.info()["model"]) == {None, "distilbert"}


def test_the_guide_to_clusters(follow):
    db = follow(text_of("run-on-a-cluster.md"))["db"]
    assert one(db, "SELECT count(*) FROM embeddings") == one(db, "SELECT count(*) FROM tokens")


def test_the_python_page(follow):
    # Its own assertion holds only for the real model.
    shutil.rmtree("distilbert")
    names = follow(text_of("python.md"))
    assert (names["token_ids"].shape, names["S"].shape, len(names["mine"])) == ((2, 3), (2, 768), 2)


@pytest.mark.parametrize(
    "page", ["file-formats.md", "adding-text.md", "draft-an-entry.md", "disambiguation.md"]
)
def test_a_page_that_builds_its_own_store(follow, page):
    follow(text_of(page), skip=[*NEEDS_A_DOWNLOAD, "sensebase-store"])


@pytest.mark.parametrize("page", ["geometry.md", "induction.md", "scores.md", "search.md"])
def test_a_page_about_semcor(follow, page):
    follow(SEMCOR + text_of(page))


def test_the_sql_page(demo, follow, monkeypatch):
    shutil.rmtree("distilbert")
    monkeypatch.setenv("SENSEBASE_STORE", str(demo.path))
    follow(text_of("sql.md"))
    assert Path("bank.rows.parquet").exists()
    for query in blocks(text_of("sql.md"), "sql"):
        # The demo has no treebank.
        assert demo.sql(query).fetchall() or "syntax" in query


def test_a_new_analysis_is_a_procedure_a_method_and_its_import(db, tmp_path):
    fill(db)
    package = shutil.copytree(ROOT / "sensebase", tmp_path / "sensebase")
    procedure, method, imported = blocks(section("contributing.md", "Adding an analysis"), "python")
    (package / "analysis" / "lengths.py").write_text(procedure)
    area, opening = package / "database" / "querying.py", "if TYPE_CHECKING:\n"
    source = area.read_text("utf-8").replace(opening, opening + textwrap.indent(imported, "    "))
    area.write_text(source + "\n" + textwrap.indent(method, "    "), "utf-8")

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
