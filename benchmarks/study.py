"""Ranking fifty words' change in two periods of plain text, from the files on, beside a script.

The script is what a careful researcher would write for this one question. It scans the files on
all cores, samples each word's uses, embeds them in sorted batches and ranks the words by their
distances. It keeps nothing for a second question, and has no test, clusters or lemmas.
"""

import random
import re
import shutil
import sys
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import sensebase
from benchmarks.processes import Cost, measure, measure_module
from benchmarks.raw_text import fifty_words, write_text
from benchmarks.targets import MODEL

PERIODS, SAMPLE, BATCH = ("early", "late"), 100, 16


def write_input(source: sensebase.Database, folder: Path, tokens: int) -> Path:
    """Returns the list of words. It is written last, so with it the text is known to be whole."""
    words = folder / f"words-in-{tokens}.txt"
    if not words.exists():
        for seed, period in enumerate(PERIODS):
            write_text(source, folder / period, tokens // 2, seed)
        words.write_text("\n".join(fifty_words(source)), "utf-8")
    return words


def run(
    source: sensebase.Database,
    folder: Path,
    tokens: int = 100_000_000,
    model: str = MODEL,
    sample: int = SAMPLE,
) -> list[dict]:
    words = write_input(source, folder, tokens)
    shutil.rmtree(folder / "store", ignore_errors=True)
    commands = [
        *(f"ingest '{folder / p}' --corpus raw --language en --set period={p}" for p in PERIODS),
        f"embed --model {model} --lemmas '{words}' --sample {sample} --per period",
        "change --by period",
    ]
    steps = [(command.split()[0], measure(command, folder / "store")) for command in commands]
    seconds, core_seconds, peaks = zip(*(cost for _, cost in steps), strict=True)
    steps.append(("sensebase in all", Cost(sum(seconds), sum(core_seconds), max(peaks))))
    steps.append(("the script", measure_module(__name__, str(words), model, str(sample))))
    return [{"what": what, **cost._asdict()} for what, cost in steps]


def find_uses(words: list[str], path: Path) -> list[tuple[str, str, int, int]]:
    """(word, line, start, end) for each use, singular or plural."""
    known = {form: word for word in words for form in (word, f"{word}s", f"{word}es")}
    letters, uses = re.compile(r"\w+"), []
    for line in path.read_text("utf-8").splitlines():
        if not known.keys().isdisjoint(letters.findall(line.lower())):
            matches = (m for m in letters.finditer(line) if m[0].lower() in known)
            uses += [(known[m[0].lower()], line, *m.span()) for m in matches]
    return uses


def script(listed: Path, model: str, sample: int) -> None:
    folder, words, chosen = listed.parent, listed.read_text("utf-8").split(), []
    with ProcessPoolExecutor() as pool:
        for period in PERIODS:
            uses = defaultdict(list)
            for part in pool.map(partial(find_uses, words), sorted((folder / period).iterdir())):
                for use in part:
                    uses[use[0]].append(use)
            for every in uses.values():
                drawn = random.Random(0).sample(every, min(sample, len(every)))
                chosen += [(period, *use) for use in drawn]

    import torch
    from transformers import AutoModel, AutoTokenizer

    tokenizer, network = AutoTokenizer.from_pretrained(model), AutoModel.from_pretrained(model)
    chosen.sort(key=lambda use: len(use[2]))
    vectors = defaultdict(list)
    for first in range(0, len(chosen), BATCH):
        batch = chosen[first : first + BATCH]
        inputs = tokenizer(
            [use[2] for use in batch],
            padding=True,
            truncation=True,
            return_offsets_mapping=True,
            return_tensors="pt",
        )
        offsets = inputs.pop("offset_mapping")
        with torch.inference_mode():
            states = network(**inputs).last_hidden_state
        for (period, word, _, start, end), spans, state in zip(batch, offsets, states, strict=True):
            inside = (spans[:, 0] < end) & (spans[:, 1] > start)
            vectors[word, period].append(state[inside].mean(dim=0).numpy())

    def distance(word: str) -> float:
        sides = [np.array(vectors[word, period]) for period in PERIODS]
        early, late = ((s / np.linalg.norm(s, axis=1, keepdims=True)).mean(axis=0) for s in sides)
        return float(1 - early @ late)

    print(*sorted(words, key=distance, reverse=True), sep="\n")


if __name__ == "__main__":
    script(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
