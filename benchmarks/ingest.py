"""Ingest beside its peers and the processor's limit: python -m benchmarks.ingest SEMCOR

Every method embeds the same seeded sample of SemCor on the CPU, at the last layer. Each has its
model loaded and warmed up before its clock starts. sensebase is timed from the tagfile to
committed Parquet; the peers are handed the text, and leave their vectors in memory.
minicons is in the `bench` extra. Run nothing else meanwhile.
"""

import argparse
import random
import re
import statistics
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
import transformers

import sensebase
from sensebase.ingest.encoding import linears

MODEL = "google-bert/bert-base-cased"
BATCH = 32
SENTENCES = 512

PLAIN, MINICONS = "transformers, batches of 32", "minicons, batches of 32"
LIMIT, PEAK = "float32 matrix products, median", "float32 matrix products, peak"
EXACT, FAST = "sensebase", "sensebase --fast"
# For each method: which of ours is set against it, and the least that the ratio should be.
TARGETS = {
    PLAIN: (EXACT, 2.0),
    MINICONS: (EXACT, 2.0),
    LIMIT: (EXACT, 0.8),
    PEAK: (EXACT, None),
    EXACT: (FAST, 1.5),
}

Words = list[str]


def write_sample(semcor: Path, path: Path, sentences: int, seed: int = 0) -> None:
    """Runs of consecutive sentences, so that a peer's batches are those of a real pass."""
    blocks = [
        block
        for file in sorted(semcor.rglob("br-*"))
        for block in re.findall(r"<s snum=.*?</s>\n", file.read_text("latin-1"), re.DOTALL)
    ]
    if len(blocks) < sentences + BATCH:
        raise SystemExit(f"{semcor} has {len(blocks)} sentences in SemCor tagfiles: too few.")
    starts = random.Random(seed).sample(range(len(blocks) // BATCH), -(-sentences // BATCH))
    chosen = [block for start in starts for block in blocks[start * BATCH :][:BATCH]]
    body = "".join(chosen[:sentences])
    path.write_text(
        f"<contextfile concordance=brown>\n<context filename=sample>\n{body}</context>\n"
        "</contextfile>\n"
    )


class PlainLoop:
    """What most people write: padded batches in corpus order, and a mean over each word."""

    def __init__(self) -> None:
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
        self.model = transformers.AutoModel.from_pretrained(MODEL).eval()

    @torch.inference_mode()
    def __call__(self, batch: list[Words]) -> torch.Tensor:
        inputs = self.tokenizer(batch, is_split_into_words=True, padding=True, return_tensors="pt")
        states = self.model(**inputs).last_hidden_state
        return torch.stack(
            [
                states[row, slice(*inputs.word_to_tokens(row, word))].mean(dim=0)
                for row, words in enumerate(batch)
                for word in range(len(words))
            ]
        )


class Minicons:
    """Its best case: without gradients, and one word a sentence, since each costs it a pass."""

    def __init__(self) -> None:
        from minicons import cwe

        self.model = cwe.CWE(MODEL, "cpu")

    @torch.inference_mode()
    def __call__(self, batch: list[Words]) -> torch.Tensor:
        wanted = [(" ".join(words), (0, len(words[0]))) for words in batch]
        return self.model.extract_representation(wanted, multi_strategy="first")


class MatrixProducts:
    """Sub-words a second, were the model nothing but its linear layers at their best speed."""

    def __init__(self, model: transformers.PreTrainedModel) -> None:
        layers = [m for m in model.encoder.modules() if isinstance(m, torch.nn.Linear)]
        self.weights = sum(layer.weight.numel() for layer in layers)
        self.rates: dict[str, list[float]] = defaultdict(list)

    def measure(self) -> None:
        a, b, out = torch.randn(3072, 768), torch.randn(768, 3072), torch.zeros(3072, 3072)
        products = {
            "NumPy": lambda: np.matmul(a.numpy(), b.numpy(), out=out.numpy()),
            "torch": lambda: torch.matmul(a, b, out=out),
        }
        if linears.has_onednn():
            products["oneDNN"] = partial(
                linears.PackedLinear(torch.nn.Linear(768, 3072, bias=False)), a
            )
        for name, product in products.items():
            for _ in range(6):
                started = time.perf_counter()
                product()
                seconds = time.perf_counter() - started
                self.rates[name].append(len(a) * b.numel() / self.weights / seconds)

    def best(self, summary: Callable[[list[float]], float]) -> float:
        return max(map(summary, self.rates.values()))


def warmed_store(folder: Path, *, fast: bool) -> sensebase.Database:
    db = sensebase.open(folder, create=True, device="cpu")
    text = [{"text": "This loads the model."}]
    db.ingest(text, corpus="warm-up", model=MODEL, fast=fast, progress=False)
    return db


def run(semcor: Path, *, sentences: int = SENTENCES) -> list[dict]:
    """A row for each method. `ratio` is the speed of `ours` over the method's own."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    seconds: Counter[str] = Counter()

    @contextmanager
    def timed(method: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        seconds[method] += time.perf_counter() - started

    with tempfile.TemporaryDirectory() as scratch:
        sample = Path(scratch) / "br-sample"
        write_sample(semcor, sample, sentences)
        text = sensebase.open(Path(scratch) / "text", create=True)
        text.ingest(sample, corpus="sample")
        query = "SELECT list(form ORDER BY position) FROM tokens GROUP BY sentence_id"
        words = [row[0] for row in text.sql(f"{query} ORDER BY sentence_id").fetchall()]
        batches = [words[start : start + BATCH] for start in range(0, len(words), BATCH)]

        plain, missing = PlainLoop(), {}
        peers: dict[str, Callable[[list[Words]], torch.Tensor]] = {PLAIN: plain}
        if find_spec("minicons"):
            peers[MINICONS] = Minicons()
        else:
            missing[MINICONS] = 'Not installed: pip install ".[bench]"'
        for peer in peers.values():
            peer(words[:2])
        stores = {EXACT: warmed_store(Path(scratch) / "exact", fast=False)}
        try:
            stores[FAST] = warmed_store(Path(scratch) / "fast", fast=True)
        except sensebase.ModelError as error:
            missing[FAST] = str(error)
        products, reference = MatrixProducts(plain.model), []

        def run_peers(part: list[list[Words]]) -> None:
            for batch in part:
                for name, peer in peers.items():
                    with timed(name):
                        vectors = peer(batch)
                    reference.extend([vectors] if peer is plain else [])

        # Half of the peers' work comes before ours and half after, in case the machine drifts.
        run_peers(batches[: len(batches) // 2])
        for name, db in stores.items():
            products.measure()
            with timed(name):
                db.ingest(sample, corpus="sample", model=MODEL, fast=name == FAST, progress=False)
            products.measure()
        run_peers(batches[len(batches) // 2 :])
        cosines = {name: cosines_to(torch.cat(reference), db) for name, db in stores.items()}

    subwords = sum(map(len, plain.tokenizer(words, is_split_into_words=True).input_ids))
    rates = {name: subwords / time_taken for name, time_taken in seconds.items()}
    rates |= {LIMIT: products.best(statistics.median), PEAK: products.best(max)}
    rows = []
    for method in (PLAIN, MINICONS, LIMIT, PEAK, EXACT, FAST):
        ours, target = TARGETS.get(method, (None, None))
        ratio = rates[ours] / rates[method] if {ours, method} <= rates.keys() else None
        rows.append(
            {
                "method": method,
                "subwords_per_second": round(rates[method]) if method in rates else None,
                "ours": ours,
                "ratio": ratio and round(ratio, 2),
                "target": target,
                "met": ratio >= target if ratio and target else None,
                **cosines.get(method, {"mean_cosine": None, "lowest_cosine": None}),
                "note": missing.get(method),
            }
        )
    return rows


def cosines_to(reference: torch.Tensor, db: sensebase.Database) -> dict[str, float]:
    rows, vectors = db.vectors("corpus = 'sample'")
    ordered = torch.from_numpy(vectors[np.argsort(rows["token_id"])])
    cosines = torch.cosine_similarity(ordered.double(), reference.double())
    return {
        "mean_cosine": round(float(cosines.mean()), 6),
        "lowest_cosine": round(float(cosines.min()), 6),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("semcor", type=Path, help="the folder of SemCor's tagfiles")
    parser.add_argument("--sentences", type=int, default=SENTENCES)
    options = parser.parse_args()
    table = run(options.semcor, sentences=options.sentences)
    for cells in (table[0], ["---"] * len(table[0]), *(row.values() for row in table)):
        print("|", " | ".join("" if cell is None else str(cell) for cell in cells), "|")
