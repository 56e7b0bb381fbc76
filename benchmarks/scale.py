"""Time and memory at one and at ten times SemCor's annotated vectors, through `add_vectors`.

Times are of whole commands. That of `info` is about what starting one costs.
"""

import time
from pathlib import Path

import sensebase
from benchmarks.processes import measure
from benchmarks.targets import Targets

COPIES = 10
COMMANDS = (
    "info",
    "index --rebuild",
    "neighbors --token-id 1000",
    "neighbors --token-id 1000 --exact",
    "wsd --train semcor --test all",
    "geometry --corpus semcor",
)


def figures(db: sensebase.Database, asked: Targets) -> dict[str, tuple[float, float | None]]:
    found = {command: measure(command, db.path) for command in COMMANDS}
    for _ in range(2):
        started = time.perf_counter()
        for query in asked.vectors[:1000]:
            db.search(query, corpus="semcor")
    found["1,000 calls of db.search"] = (time.perf_counter() - started, None)
    print(db.index(), found, flush=True)
    return found


def run(source: sensebase.Database, folder: Path) -> list[dict]:
    stored, asked = Targets.of(source, "semcor"), Targets.of(source, "all")
    db = sensebase.open(folder / "store", create=True)
    asked.add_to(db, "all")
    stored.add_to(db, "semcor")
    once = figures(db, asked)
    for copy in range(1, COPIES):
        stored.add_to(db, "semcor", copy=copy)
    return [
        {"what": what, "1x_s": once[what][0], "10x_s": seconds, "growth": seconds / once[what][0]}
        | {"1x_GB": once[what][1], "10x_GB": memory}
        for what, (seconds, memory) in figures(db, asked).items()
    ]
