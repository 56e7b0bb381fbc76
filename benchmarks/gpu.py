"""Embedding and search on a GPU: python -m benchmarks.gpu SEMCOR [--model NAME]

Every token of SemCor is embedded at the last layer, with the model loaded and warmed up. sensebase
is timed from stored text to committed Parquet. The peer is a careful script: it is handed the
sentences, runs transformers on sorted batches, and leaves their sub-words' vectors in memory.
Search is then timed on the CPU and on the GPU, for which FAISS needs `make gpu`.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
import transformers

import sensebase
from benchmarks.targets import MODEL
from sensebase.schema.arrays import unit_rows

BATCH_POSITIONS, CHECKED, NEIGHBORS = 32_768, "sentence_id < 200", 10


def timed(work: Callable[[], object]) -> tuple[float, object]:
    started = time.perf_counter()
    result = work()
    return round(time.perf_counter() - started, 2), result


@torch.inference_mode()
def script(network: torch.nn.Module, tokenizer: Callable, texts: list[str]) -> list[np.ndarray]:
    ids, states = sorted(tokenizer(texts, truncation=True).input_ids, key=len, reverse=True), []
    while ids:
        size = BATCH_POSITIONS // len(ids[0])
        batch, ids = [row + [0] * (len(ids[0]) - len(row)) for row in ids[:size]], ids[size:]
        inputs = torch.from_numpy(np.array(batch)).cuda()
        hidden = network(inputs, attention_mask=inputs != 0).last_hidden_state
        states.append(hidden[inputs != 0].half().cpu().numpy())
    return states


def embedding(store: Path, model: str) -> list[dict]:
    db, rows = sensebase.open(store, device="cpu"), []
    db.embed(model, name="cpu", where=CHECKED, dtype="float32", index=False, progress=False)
    reference = unit_rows(db.vectors(model="cpu")[1])
    db = sensebase.open(store, device="cuda")
    for name in ("exact", "fast"):
        embed = partial(db.embed, model, name=name, fast=name == "fast", index=False)
        embed(where=CHECKED, progress=False)
        seconds, added = timed(partial(embed, progress=False))
        cosines = np.vecdot(unit_rows(db.vectors(CHECKED, model=name)[1]), reference)
        method = f"sensebase. {added.notes[-1]}"
        rows.append({"method": method, "seconds": seconds, "lowest_cosine": f"{cosines.min():.6f}"})

    texts = [text for (text,) in db.sql("SELECT text FROM sentences").fetchall()]
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    for dtype in (torch.float32, torch.float16):
        network = transformers.AutoModel.from_pretrained(model, dtype=dtype).cuda()
        script(network, tokenizer, texts[:200])
        seconds, _ = timed(partial(script, network, tokenizer, texts))
        rows.append({"method": f"transformers in {dtype}", "seconds": seconds})
    return rows


def search(store: Path) -> list[dict]:
    """The queries are the other model's vectors of stored words, so none is in the index."""
    queries = sensebase.open(store).vectors("token_id % 70 = 0", model="fast")[1]
    rows, truth = [], {}
    for device in ("cpu", "cuda"):
        db = sensebase.open(store, device=device)
        find = partial(db.search, k=NEIGHBORS, model="exact")
        find(queries[:64], exact=True)
        seconds, _ = timed(partial(db.index, model="exact", rebuild=True))
        rows.append({"step": "index", "device": device, "seconds": seconds, "recall": None})
        for count in (100, 1000, 10_000):
            for exact in (True, False):
                seconds, (_, ids) = timed(partial(find, queries[:count], exact=exact))
                is_found = truth.setdefault(count, ids)[:, :, None] == ids[:, None, :]
                step = f"{count:,} queries{', exact' * exact}"
                recall = round(is_found.any(axis=2).mean(), 4)
                rows.append({"step": step, "device": device, "seconds": seconds, "recall": recall})
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("semcor", type=Path, help="the folder of SemCor's files")
    parser.add_argument("--model", default=MODEL)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        sensebase.open(folder, create=True).ingest(options.semcor, corpus="semcor")
        for part in (partial(embedding, model=options.model), search):
            print(repr(sensebase.Result(pa.Table.from_pylist(part(Path(folder))))), flush=True)
