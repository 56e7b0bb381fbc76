"""Whether a question costs what it asks about, or what the store holds. Times are core-seconds.

`tokens` is the larger size of the store that grows tenfold.
"""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import sensebase
from benchmarks.processes import Cost, measure
from benchmarks.raw_text import fifty_words, write_text

USES, WIDTH, JOINED = 300, 768, 2000
CENTROIDS = """
SELECT pos, centroid(list(token_id), {space}) FROM tokens WHERE sense IS NOT NULL GROUP BY pos
"""
JOIN = f"""
WITH queries AS MATERIALIZED (
    SELECT token_id AS query FROM tokens WHERE sense IS NOT NULL
    ORDER BY token_id % 113, token_id LIMIT {JOINED}
)
SELECT score FROM queries, neighbors(query, 1, exclude := 'lemma', {{options}}) ORDER BY query
"""


def over_semcor(source: sensebase.Database) -> dict[str, Cost]:
    (index,) = source.index(progress=False)
    space = f"model := '{index['model']}', layer := {index['layer']}"
    costs = {
        "sql, of no table": measure("sql 'SELECT 1'", source.path),
        "centroids by POS": measure(f'sql "{CENTROIDS.format(space=space)}"', source.path),
    }
    fresh = sensebase.open(source.path)
    costs["the same query, in a program that is running"] = _in_process(
        lambda: fresh.sql(CENTROIDS.format(space=space)).fetchall()
    )
    joins = [JOIN.format(options=f"{space}, exact := {exact}") for exact in ("false", "true")]
    indexed, exact = (source.sql(join).fetchnumpy()["score"] for join in joins)
    kinds = f"indexed, recall {np.mean(indexed >= exact - 1e-6):.1%}", "exact"
    for kind, join in zip(kinds, joins, strict=True):
        name = f"nearest of another lemma, for {JOINED:,} rows: {kind}"
        costs[name] = measure(f'sql "{join}"', source.path)
    return costs


def as_text_grows(source: sensebase.Database, folder: Path, tokens: int) -> dict[str, Cost]:
    """Fifty words have vectors in the first tenth. The rest of the corpus has them too, without."""
    store, words, costs = folder / "growing", fifty_words(source), {}
    for name, amount in (("first", tokens // 10), ("rest", tokens - tokens // 10)):
        text = write_text(source, folder / name, amount, seed=amount)
        storing = measure(f"ingest '{text}' --corpus raw --language en --set part={name}", store)
        db = sensebase.open(store)
        (size,) = db.sql("SELECT count(*) FROM tokens").fetchall()[0]
        costs[f"ingest, up to {size:,} tokens"] = storing
        if name == "first":
            ids = db.sql(
                f"SELECT token_id FROM tokens WHERE lemma IN {words}"
                f" QUALIFY row_number() OVER (PARTITION BY lemma ORDER BY hash(token_id)) <= {USES}"
            ).fetchnumpy()["token_id"]
            vectors = np.random.default_rng(0).normal(size=(len(ids), WIDTH))
            db.add_vectors(ids, vectors, model="random", layer=1)
        word = words[0]
        commands = (f"induce {word}", f"change {word} --by source", f"profile {word}")
        for command in (*commands, "change --by source"):
            costs[f"{command}, among {size:,}"] = measure(command, store)
    return costs


def adding_vectors(folder: Path) -> dict[str, Cost]:
    db, costs = sensebase.open(folder / "corpora", create=True), {}
    for number in range(1, 578):
        db.ingest([{"text": "word " * 50}], corpus=f"c{number}", language="en", progress=False)
        if number not in (10, 577):
            continue
        spread = np.linspace(0, 50 * number - 1, 50).astype(int)
        for layer, (kind, ids) in enumerate({"one": np.arange(50), "all": spread}.items()):
            add = partial(
                db.add_vectors, ids, np.ones((50, WIDTH)), model=f"m{number}", layer=layer
            )
            costs[f"add_vectors, 50 over {kind} of {number} corpora"] = _in_process(add)
    return costs


def _in_process(work: Callable[[], object]) -> Cost:
    started, used = time.perf_counter(), time.process_time()
    work()
    return Cost(time.perf_counter() - started, time.process_time() - used, np.nan)


def run(source: sensebase.Database, folder: Path, tokens: int = 20_000_000) -> list[dict]:
    costs = over_semcor(source) | as_text_grows(source, folder, tokens) | adding_vectors(folder)
    return [{"what": what, **cost._asdict()} for what, cost in costs.items()]
