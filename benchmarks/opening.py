"""Time opening a store of many commits and files: python benchmarks/opening.py FOLDER

The store is built in FOLDER, which takes some minutes, unless it is there already.
"""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import sensebase
from sensebase.store.log.commits import Log
from sensebase.store.log.entries import Change, Space
from sensebase.store.writes import write_vectors

# The worst case: as many commits since the last checkpoint as there can be.
COMMITS, LAYERS = 10_099, 10


def build(folder: Path) -> None:
    db, log = sensebase.open(folder, create=True), Log(folder)
    db.ingest([{"text": f"word{n}", "language": "en"} for n in range(COMMITS)], corpus="c")
    db.add_vectors([0], np.ones((1, 8)), model="m", layer=LAYERS)
    tokens = db.sql("FROM tokens ORDER BY token_id").to_arrow_table()
    for n in range(log.read().version, COMMITS):
        space, vector = Space("m", n % LAYERS), np.ones((1, 8), np.float32)
        file = write_vectors(folder, space, tokens.slice(n, 1), vector, dtype="float16")
        log.commit(lambda _, file=file: Change("embed", [file]))


def fastest(*command: str) -> float:
    times = []
    for _ in range(5):
        started = time.perf_counter()
        subprocess.run([sys.executable, *command], check=True, capture_output=True)
        times.append(time.perf_counter() - started)
    return min(times)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    if not folder.exists():
        build(folder)
    print(sensebase.open(folder).info().notes[-1])
    for words in (["info"], ["sql", "SELECT count(*) FROM tokens"]):
        print(f"{fastest('-m', 'sensebase', *words, '--store', str(folder)):.2f} s  {words}")
