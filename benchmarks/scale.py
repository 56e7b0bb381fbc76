"""Time and memory at one and at ten times SemCor's annotated vectors, through `add_vectors`.

Times are of whole commands. That of `info` is about what starting one costs.
"""

import math
import time
from pathlib import Path

import sensebase
from benchmarks.processes import Cost, measure
from benchmarks.targets import Targets

COPIES = 10
SEARCH, BLENDED = "1,000 calls of db.search", "the same, if the smaller store is blended too"
COMMANDS = (
    "info",
    "index --rebuild",
    "neighbors --token-id 1000",
    "neighbors --token-id 1000 --exact",
    "wsd --train semcor --test all",
    "geometry --corpus semcor",
)


def searching(db: sensebase.Database, asked: Targets) -> Cost:
    """The second of two passes, since the first opens and checks the files."""
    for _ in range(2):
        started, used = time.perf_counter(), time.process_time()
        for query in asked.vectors[:1000]:
            db.search(query, corpus="semcor")
    return Cost(time.perf_counter() - started, time.process_time() - used, math.nan)


def figures(db: sensebase.Database, asked: Targets) -> dict[str, Cost]:
    found = {command: measure(command, db.path) for command in COMMANDS}
    found[SEARCH] = searching(db, asked)
    print(db.index(), found, flush=True)
    return found


def searching_blended(stored: Targets, asked: Targets, folder: Path) -> Cost:
    """In one blended copy, which tells the cost of blending from that of size."""
    db = sensebase.open(folder / "blended", create=True)
    asked.add_to(db, "all")
    stored.add_to(db, "semcor", copy=1, index=True)
    return searching(db, asked)


def run(source: sensebase.Database, folder: Path) -> list[dict]:
    stored, asked = Targets.of(source, "semcor"), Targets.of(source, "all")
    db = sensebase.open(folder / "store", create=True)
    asked.add_to(db, "all")
    stored.add_to(db, "semcor")
    once = figures(db, asked) | {BLENDED: searching_blended(stored, asked, folder)}
    for copy in range(1, COPIES):
        stored.add_to(db, "semcor", copy=copy)
    tenfold = figures(db, asked)
    tenfold[BLENDED] = tenfold[SEARCH]
    return [
        {"what": what, "1x_s": once[what].seconds, "10x_s": cost.seconds}
        | {"growth": cost.seconds / once[what].seconds, "1x_GB": once[what].GB, "10x_GB": cost.GB}
        for what, cost in tenfold.items()
    ]
