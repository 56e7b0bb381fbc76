"""Kill a writer at random moments, and check that nothing is lost or doubled.

    python benchmarks/kills.py TEXT --model NAME [--kills 100]

The writer ingests the text with the model, compacts, and adds a layer. Each time it is killed
with SIGKILL, the store must verify and hold every row it held before; then the same work starts
again. Whenever it gets through, the store must equal that of an unbroken run. A small model is
best: it leaves most of the time to the steps that write. Needs `fork`.
"""

import argparse
import hashlib
import logging
import multiprocessing
import os
import random
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import sensebase
from sensebase.ingest import chunks

# Children are forked from a process that has imported everything and has started no thread.
FORK = multiprocessing.get_context("fork")


def write(store: Path, text: str, model: str) -> None:
    db = sensebase.open(store, create=True, device="cpu")
    db.ingest(text, corpus="c", model=model, name="m", layers=1, pool="cls", progress=False)
    db.compact(grace=0)
    db.embed("m", layers=[0, 1], progress=False)


def rows(store: Path) -> set[str]:
    """A digest of each token and vector, which leaves out ids: a killed ingest uses some up."""
    db = sensebase.open(store, create=True)
    assert len(problems := db.verify()) == 0, problems
    found = db.sql("""
        WITH s AS (SELECT sentence_id, row_number() OVER (ORDER BY sentence_id) n FROM sentences)
        SELECT n, position, -1, form FROM tokens JOIN s USING (sentence_id)
        UNION ALL SELECT n, position, layer, vector::TEXT FROM embeddings JOIN s USING (sentence_id)
        UNION ALL SELECT n, -1, layer, vector::TEXT
            FROM sentence_embeddings JOIN s USING (sentence_id)
    """).fetchall()
    assert len({row[:3] for row in found}) == len(found), "a row is doubled"
    return {hashlib.md5(repr(row).encode()).hexdigest() for row in found}


def in_child(function: Callable[..., object], *arguments: object) -> object:
    with FORK.Pool(1) as pool:
        return pool.apply(function, arguments)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("text")
    parser.add_argument("--model", required=True)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    logging.disable(logging.WARNING)
    os.environ["OMP_NUM_THREADS"] = "1"
    import transformers.modeling_utils  # noqa: F401

    import sensebase.ingest.encoding.encoder  # noqa: F401

    # A commit for every sentence: many moments to be killed in, and batches that repeat exactly.
    chunks._CHUNK_BYTES = 1
    chance = random.Random(options.seed)
    with tempfile.TemporaryDirectory() as folder:
        tempfile.tempdir, store = folder, Path(folder) / "store"
        work = (store, options.text, options.model)
        started = time.monotonic()
        in_child(write, *work)
        duration, expected = time.monotonic() - started, in_child(rows, store)
        kills, advanced, finished = 0, 0, 0
        while kills < options.kills:
            shutil.rmtree(store)
            held: set[str] = set()
            while True:
                writer = FORK.Process(target=write, args=work)
                writer.start()
                writer.join(chance.uniform(0, duration * 0.6) if kills < options.kills else None)
                writer.kill()
                writer.join()
                assert writer.exitcode in (0, -9), "the writer failed"
                now = in_child(rows, store)
                assert held <= now <= expected, "a row was lost or changed"
                if writer.exitcode == 0:
                    break
                kills, advanced, held = kills + 1, advanced + (held != now), now
            assert now == expected, "the finished store differs from an unbroken run's"
            finished += 1
    print(
        f"{kills} kills ({advanced} after new commits) over {finished} stores of "
        f"{len(expected):,} rows: nothing lost, nothing doubled."
    )


if __name__ == "__main__":
    main()
