"""The demo's real store, and stand-ins for the files and models that the examples name."""

import csv
import os
import re
import shutil
from pathlib import Path

import pytest

import sensebase
from sensebase.cli.main import main
from tests.docs.manual import ROOT, blocks, shell_commands, text_of
from tests.ingest.readers import samples
from tests.tiny_models import tiny_bert

# A folder of that name comes before the hub. Each has the real model's depth.
_MODELS = {
    "google-bert/bert-base-cased": 12,
    "google-bert/bert-base-multilingual-cased": 12,
    "google-bert/bert-base-multilingual-uncased": 12,
    "FacebookAI/roberta-base": 12,
    "nli/end": 12,
    "distilbert/distilbert-base-uncased": 6,
    "checkpoint": 6,
}
_SAMPLE = ROOT / "sensebase" / "sample"


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    store = tmp_path_factory.mktemp("demo") / "store"
    with pytest.raises(SystemExit) as stop:
        main(["demo", "--store", str(store)])
    assert not stop.value.code
    return sensebase.open(store)


@pytest.fixture(scope="session")
def sample():
    with (_SAMPLE / "sentences.tsv").open(encoding="utf-8") as stream:
        return list(csv.DictReader(stream, delimiter="\t", quoting=csv.QUOTE_NONE))


@pytest.fixture(scope="session")
def stand_ins(tmp_path_factory, sample):
    folder = tmp_path_factory.mktemp("stand-ins")
    for seed, (name, layers) in enumerate(_MODELS.items()):
        tiny_bert(folder / name, seed=seed, hidden=8, layers=layers)
    for name, content in _files([row for row in sample if row["lemma"] in ("bank", "foot")]):
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def _files(rows):
    lines = [re.sub(r"[][]", "", row["text"]) for row in rows]
    for name in ("reviews.txt", "novels/one.txt"):
        yield name, "\n".join(lines)
    for shift, language in enumerate(["en", "de", "fr", "zho-CN"]):
        shuffled = [" ".join(line.split()[shift:] + line.split()[:shift]) for line in lines]
        for name in (f"news.{language}.txt", f"ntrex/news.{language}.txt"):
            yield name, "\n".join(shuffled)
    for name, lemma in (("bank.csv", "bank"), ("concordance.csv", "foot")):
        hits = (re.split(r"[][]", row["text"]) for row in rows if row["lemma"] == lemma)
        yield name, samples.delimited([{"Left": a, "Kwic": b, "Right": c} for a, b, c in hits])
    yield "semcor/uses.csv", samples.delimited(rows)
    yield "uses.csv", blocks(text_of("file-formats.md"), "csv")[0]
    for name in ("deu_news-sentences.txt", "train.data.txt"):
        yield name, f"1\t{lines[0]}\n"
    yield "belege.xlsx", samples.workbook(Belege=[["Satz", "Wort"], ["Die Bank ist nass.", "Bank"]])
    yield "wordnet", (_SAMPLE / "glosses.tsv").read_bytes()
    yield "examples/glottolog.nwk", (ROOT / "examples" / "glottolog.nwk").read_bytes()
    yield "EVAL/ALL/ALL.data.xml", samples.RAGANATO
    yield "EVAL/ALL/ALL.gold.key.txt", samples.GOLD


@pytest.fixture
def follow(stand_ins, cli, tmp_path, monkeypatch):
    """Runs the `sh` blocks of a text, and then its Python, among the stand-ins.

    Gives the names that the Python left.
    """
    monkeypatch.chdir(shutil.copytree(stand_ins, tmp_path / "desk"))

    def run(text, *, skip=()):
        for program, *words in shell_commands(text):
            if program == "export":
                monkeypatch.setenv(*words[0].split("="))
            elif program == "sensebase" and not set(skip) & set(words):
                done = cli(*words)
                assert done.code == 0, f"{words}: {done.err}"
        names = {"db": sensebase.open(Path(os.environ["SENSEBASE_STORE"]))}
        for block in blocks(text, "python"):
            exec(block, names)
        return names

    return run
