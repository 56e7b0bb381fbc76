"""The demo's real store, and stand-ins for the files and models that the examples name."""

import csv
import os
import re
import shutil
from pathlib import Path

import pytest

import sensebase
from sensebase.cli.main import main
from tests.docs.manual import ROOT, assert_shows, blocks, shell_steps, text_of
from tests.ingest.readers import samples
from tests.tiny_models import tiny_bert

# A folder of that name comes before the hub. Each has the real model's depth.
_MODELS = {
    "google-bert/bert-base-cased": 12,
    "google-bert/bert-base-multilingual-cased": 12,
    "FacebookAI/roberta-base": 12,
    "FacebookAI/xlm-roberta-base": 12,
    "openai-community/gpt2": 12,
    "openai-community/gpt2-medium": 24,
    "distilbert/distilbert-base-uncased": 6,
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english": 6,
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
    yield "novels/one.txt", "\n".join(lines)
    yield "sensebase/sample/sentences.tsv", (_SAMPLE / "sentences.tsv").read_bytes()
    yield "sensebase/sample/glosses.tsv", (_SAMPLE / "glosses.tsv").read_bytes()
    yield "en_ewt-ud-test.conllu", "".join(map(_tagged, lines))
    for shift, language in enumerate(["en", "de", "fr", "nl", "es", "zho-CN"]):
        shuffled = [" ".join(line.split()[shift:] + line.split()[:shift]) for line in lines]
        for name in (f"news.{language}.txt", f"ntrex/news.{language}.txt"):
            yield name, "\n".join(shuffled)
    for name, lemma in (("bank.csv", "bank"), ("concordance.csv", "foot")):
        hits = (re.split(r"[][]", row["text"]) for row in rows if row["lemma"] == lemma)
        yield name, samples.delimited([{"Left": a, "Kwic": b, "Right": c} for a, b, c in hits])
    for name, kind in (("frankenstein", "long"), ("the-thirty-nine-steps", "slow")):
        verbs = ("came", "passed", "ended", "began")
        yield f"books/{name}.txt", " ".join(f"The {kind} train {verb}." for verb in verbs)
    yield "dates.csv", blocks(text_of("draft-an-entry.md"), "csv")[0]
    yield "few.csv", "token_id,label,form\n2,series,train\n22,railway,train\n"
    yield "semcor/uses.csv", samples.delimited(rows)
    yield "uses.csv", blocks(text_of("file-formats.md"), "csv")[0]
    for name in ("deu_news-sentences.txt", "train.data.txt"):
        yield name, f"1\t{lines[0]}\n"
    yield "belege.xlsx", samples.workbook(Belege=[["Satz", "Wort"], ["Die Bank ist nass.", "Bank"]])
    yield "wordnet", (_SAMPLE / "glosses.tsv").read_bytes()
    with (_SAMPLE / "glosses.tsv").open(encoding="utf-8") as stream:
        senses = list(csv.DictReader(stream, delimiter="\t", quoting=csv.QUOTE_NONE))
    yield "dictionary.csv", samples.delimited(senses)
    yield "examples/glottolog.nwk", (ROOT / "examples" / "glottolog.nwk").read_bytes()
    for name in ("ALL", "senseval3"):
        yield f"EVAL/{name}/{name}.data.xml", samples.RAGANATO
        yield f"EVAL/{name}/{name}.gold.key.txt", samples.GOLD


def _tagged(line):
    """As CoNLL-U, in which each short word is a determiner and each long one a noun."""
    words = enumerate(line.split(), 1)
    return samples.conllu(*(f"{n} {w} {w} {'NOUN' if len(w) > 3 else 'DET'}" for n, w in words))


@pytest.fixture
def follow(stand_ins, cli, tmp_path, monkeypatch):
    """Runs the `sh` blocks of a text, and then its Python, among the stand-ins.

    Gives the names that the Python left.
    """
    monkeypatch.chdir(shutil.copytree(stand_ins, tmp_path / "desk"))

    monkeypatch.setenv("COLUMNS", "80")

    def run(text, *, skip=()):
        for (program, *words), shown in shell_steps(text):
            if program == "export":
                monkeypatch.setenv(*words[0].split("="))
            elif program == "sensebase" and not set(skip) & set(words):
                done = cli(*words)
                assert done.code == 0, f"{words}: {done.err}"
                if shown is not None:
                    assert_shows(done.out, shown)
        names = {"db": sensebase.open(Path(os.environ["SENSEBASE_STORE"]))}
        for block in blocks(text, "python"):
            exec(block, names)
        return names

    return run
