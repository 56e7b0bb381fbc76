"""What each short cut of embedding buys: python -m benchmarks.short_cuts NTREX

Each row gives the seconds with everything on and with one short cut off, at best of two turns.
Streams show only on the wall's clock, with two cores or more and nothing else running.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import sensebase
from benchmarks.ingest import english_lines
from sensebase.ingest.encoding.checkpoint import find_checkpoint
from sensebase.ingest.encoding.encoder import EncoderOptions
from sensebase.ingest.encoding.transformer import TransformerEncoder
from sensebase.schema.passages import Passage, Span

ENCODER, DECODER = "distilbert/distilbert-base-uncased", "distilbert/distilgpt2"
ENCODING = "sensebase.ingest.encoding"
TURNED_OFF = {
    "no padding": patch(f"{ENCODING}.network.is_bert", lambda _: False),
    "packed weights": patch(f"{ENCODING}.operators.has_onednn", lambda: False),
    "streams": patch(f"{ENCODING}.engine.stream_count", lambda _: 1),
}


def processor_seconds() -> float:
    return sum(os.times()[:4])


def compare(lines: list[str], clock: Callable[[], float]) -> Iterator[tuple[str, float, float]]:
    def best(work: Callable[[], object]) -> float:
        turns = []
        for _ in range(2):
            started = clock()
            work()
            turns.append(clock() - started)
        return min(turns)

    def load(name: str) -> TransformerEncoder:
        options = EncoderOptions(bos=name == DECODER)
        return TransformerEncoder(find_checkpoint(name), options, device="cpu")

    def embedding(encoder: TransformerEncoder, passages: list[Passage]) -> float:
        return best(lambda: encoder.encode(passages, layers=[encoder.layers]))

    whole = [Passage(line, [Span(0, len(line))]) for line in lines]
    seconds = {}
    for name, setting in {"all": nullcontext(), **TURNED_OFF}.items():
        with setting:
            seconds[name] = embedding(load(ENCODER), whole)
    yield from ((name, seconds["all"], seconds[name]) for name in TURNED_OFF)

    middles = [Passage(line, [Span(len(line) // 2, len(line) // 2 + 2)]) for line in lines]
    decoder = load(DECODER)
    cut = embedding(decoder, middles)
    decoder.exact.ignores_endings = False
    yield "a decoder's endings, with a target in the middle", cut, embedding(decoder, middles)

    with tempfile.TemporaryDirectory() as store, tempfile.NamedTemporaryFile() as no_cache:
        db = sensebase.open(store, create=True)
        db.ingest([{"text": line} for line in lines[:5]], corpus="c", model=ENCODER)
        command = [sys.executable, "-m", "sensebase", "neighbors", "a [bank]", "--store", store]
        without = os.environ | {"SENSEBASE_CACHE": no_cache.name}
        yield (
            "a command's query in NumPy",
            best(lambda: subprocess.check_output(command)),
            best(lambda: subprocess.check_output(command, env=without)),
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("ntrex", type=Path, help="the folder of NTREX's files")
    parser.add_argument("--lines", type=int, default=500)
    parser.add_argument("--cpu-seconds", action="store_true", help="time by the processor's clock")
    given = parser.parse_args()
    timer = processor_seconds if given.cpu_seconds else time.perf_counter
    print("| Short cut | With | Without |\n|---|---|---|")
    for row in compare(english_lines(given.ntrex)[: given.lines], timer):
        print("| {} | {:.2f} | {:.2f} |".format(*row), flush=True)
