"""Both scripts from end to end, with a tiny model and made-up text."""

import csv
import random
import runpy
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from tests.tiny_models import WORDS

EXAMPLES = Path(__file__).parents[2] / "examples"
LANGUAGES = ("en", "de", "es", "fr")
ROWS = 96


def run(script, *arguments):
    runpy.run_path(str(EXAMPLES / script))["main"]([str(argument) for argument in arguments])


@pytest.fixture
def data(tmp_path):
    rng = random.Random(0)

    def sentence():
        return " ".join(rng.choices(WORDS, k=rng.randint(3, 6)))

    for name in ("xnli", "ntrex"):
        (tmp_path / name).mkdir()
    for code in LANGUAGES:
        pairs = [f"{sentence()}\t{sentence()}\t{rng.choice('abc')}" for _ in range(ROWS)]
        table = "\n".join(["premise\thypo\tlabel", *pairs])
        (tmp_path / "xnli" / f"multinli.train.{code}.tsv").write_text(table)
        (tmp_path / "ntrex" / f"news.{code}.txt").write_text("\n".join(sentence() for _ in pairs))
    return tmp_path


def test_fine_tuning_and_the_figures(data, db, tiny_model, capsys):
    english, tuned, out = data / "xnli" / "multinli.train.en.tsv", data / "nli", data / "figures"
    sizes = ["--skip", 22, "--held-out", 10, "--epochs", 4]
    run("finetune_nli.py", english, tuned, "--model", tiny_model, *sizes)
    printed = capsys.readouterr().out
    assert "step 8 of 8" in printed
    assert "Trained on 64 pairs" in printed
    quarter, end = (load_file(tuned / name / "model.safetensors") for name in ("quarter", "end"))
    assert not torch.equal(quarter["classifier.weight"], end["classifier.weight"])

    options = [
        *("--store", db.path, "--out", out, "--model", tiny_model, "--checkpoints", tuned),
        *("--xnli", data / "xnli", "--ntrex", data / "ntrex", "--languages", ",".join(LANGUAGES)),
        *("--against", "de", "--pairs", 90, "--shortest", 80, "--layers", "0-3", "--tree-layer", 2),
    ]
    run("interlingua.py", "overlap", "layers", "matrix", "tree", "finetuning", *options)
    with (out / "finetuning.csv").open() as stream:
        rows = list(csv.DictReader(stream))
    assert {row["n"] for row in rows} == {"80"}
    itself = [row["score"] for row in rows if row["model_a"] == row["model_b"]]
    assert [itself[0], *map(float, itself[1:])] == ["", *[pytest.approx(1, abs=1e-4)] * 3]
    assert len(list(out.glob("*.png"))) == 12

    stored = db.info().to_pylist()
    run("interlingua.py", "depth", *options)
    assert (out / "depth-90.png").exists()
    assert db.info().to_pylist() == stored
