"""Search beside LanceDB, one query at a time, in a store that has grown.

SemCor's targets are indexed, and then those of the WSD test sets are added, less 1,000, of which
500 are the queries. A second store then gets several small additions of the test sets' other words.
sensebase runs as it comes. LanceDB gets one index over all the rows of the first store, and the
quickest of its settings that reaches the recall on 300 queries. Its tables are kept.
"""

import hashlib
import json
import shutil
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

import sensebase
from benchmarks.targets import Targets
from sensebase.schema.quoting import literal

K, RECALL, QUERIES, SETTING_QUERIES, ROUNDS = 10, 0.97, 1000, 300, 3
TIMED_QUERIES = 500
ADDITIONS = (2500, 400, 1500, 3000, 300, 600)
LANCE_KINDS = ("IvfPq", "IvfRq", "HnswSq")
LADDER = (10, 15, 20, 30, 40, 60, 80, 120, 160, 240)

Search = Callable[[np.ndarray, str | None], np.ndarray]


class Questions:
    """Queries, and their answers by brute force, as row numbers in the `stored` parts."""

    def __init__(self, stored: Sequence[Targets], asked: Targets) -> None:
        lemmas = pa.chunked_array([c for part in stored for c in part.rows["lemma"].chunks])
        codes, wanted = lemmas.combine_chunks().dictionary_encode(), asked.rows["lemma"].to_pylist()
        self.pairs = [
            (vector, f"lemma = {literal(lemma)}")
            for vector, lemma in zip(asked.vectors, wanted, strict=True)
        ]
        self._scores = np.hstack([unit(asked.vectors) @ unit(part.vectors).T for part in stored])
        self._lemma_rows = [
            np.flatnonzero(codes.indices.to_numpy() == codes.dictionary.index(lemma).as_py())
            for lemma in wanted
        ]
        self._best = {
            False: [np.partition(scores, -K)[-K:].copy() for scores in self._scores],
            True: [np.sort(s[r])[-K:] for s, r in zip(self._scores, self._lemma_rows, strict=True)],
        }

    def ask(
        self, search: Search, *, in_lemma: bool = False, count: int = QUERIES
    ) -> tuple[float, float]:
        """Mean milliseconds, and recall. A row that ties with a true answer is one."""
        pairs, started = self.pairs[:count], time.perf_counter()
        answers = [search(query, where if in_lemma else None) for query, where in pairs]
        milliseconds = (time.perf_counter() - started) / len(pairs) * 1000
        shares = []
        for number, rows in enumerate(answers):
            best = self._best[in_lemma][number]
            allowed = np.intersect1d(rows, self._lemma_rows[number]) if in_lemma else rows
            shares.append(np.sum(self._scores[number][allowed] >= best.min() - 1e-5) / len(best))
        return milliseconds, float(np.mean(shares))


class System(NamedTuple):
    name: str
    search: Search
    questions: Questions
    build_core_seconds: float
    bytes: int


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def size_of(*folders: Path) -> int:
    return sum(path.stat().st_size for f in folders for path in f.rglob("*") if path.is_file())


def core_seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def split(source: sensebase.Database) -> tuple[list[Targets], list[Targets], Targets]:
    """The two first parts, the small additions, and the queries, whose lemmas SemCor has."""
    semcor, tests = Targets.of(source, "semcor"), Targets.of(source, "all")
    known = set(semcor.rows["lemma"].to_pylist())
    usable = np.flatnonzero([lemma in known for lemma in tests.rows["lemma"].to_pylist()])
    asked = np.random.default_rng(0).choice(usable, QUERIES, replace=False)
    others = Targets.of(source, "all", "sense IS NULL")
    additions = [others[rows] for rows in np.split(np.arange(sum(ADDITIONS)), np.cumsum(ADDITIONS))]
    kept = np.setdiff1d(np.arange(len(tests.rows)), asked)
    return [semcor, tests[kept]], additions[:-1], tests[asked[:TIMED_QUERIES]]


def build_ours(first: list[Targets], additions: list[Targets], folder: Path) -> float:
    """The stores `first` and `grown`. Returns what SemCor's index cost."""
    db = sensebase.open(folder / "first", create=True)
    first[0].add_to(db, "semcor")
    cost = core_seconds(lambda: db.index(progress=False))
    first[1].add_to(db, "all", index=True)
    db = sensebase.open(shutil.copytree(db.path, folder / "grown"))
    for number, part in enumerate(additions):
        part.add_to(db, f"added{number}", index=True)
    return cost


def ours(path: Path, questions: Questions, cost: float) -> System:
    db = sensebase.open(path)
    ids = db.sql("SELECT token_id FROM tokens ORDER BY 1").fetchnumpy()["token_id"]

    def search(query: np.ndarray, where: str | None) -> np.ndarray:
        return ids.searchsorted(db.search(query, k=K, where=where)[1][0])

    size = size_of(path / "data" / "embeddings", path / "derived")
    return System(f"sensebase, {path.name}", search, questions, cost, size)


def build_lance(kind: str, stored: list[Targets], folder: Path) -> dict:
    """Unless it is there. Returns what is known of it."""
    import lancedb
    from lancedb import index

    if not (note := folder / f"{kind}.json").exists():
        matrix = np.vstack([part.vectors for part in stored])
        rows = pa.concat_tables(part.rows for part in stored).select(["lemma"])
        rows = rows.append_column("id", [np.arange(len(rows))]).append_column(
            "vector", pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1])
        )
        table = lancedb.connect(folder / kind).create_table("words", rows, mode="overwrite")
        config = getattr(index, kind)(distance_type="cosine")
        cost = core_seconds(lambda: table.create_index("vector", config=config))
        cost += core_seconds(lambda: table.create_index("lemma", config=index.BTree()))
        note.write_text(json.dumps({"cost": cost}))
    return json.loads(note.read_text())


def lance(kind: str, stored: list[Targets], questions: Questions, folder: Path) -> System:
    import lancedb

    known = build_lance(kind, stored, folder)
    table = lancedb.connect(folder / kind).open_table("words")

    def searcher(effort: int, refine: int | None) -> Search:
        def search(query: np.ndarray, where: str | None) -> np.ndarray:
            asked = table.search(query).distance_type("cosine").select(["id", "_distance"]).limit(K)
            if where:
                asked = asked.where(where, prefilter=True).bypass_vector_index()
            else:
                is_graph = kind.startswith("Hnsw")
                asked = asked.ef(effort * (refine or 1)) if is_graph else asked.nprobes(effort // 2)
                asked = asked.refine_factor(refine) if refine else asked
            return asked.to_arrow()["id"].to_numpy()

        return search

    if "setting" not in known:
        known["setting"] = quickest(
            lambda *setting: questions.ask(searcher(*setting), count=SETTING_QUERIES)
        )
        (folder / f"{kind}.json").write_text(json.dumps(known))
    name = "LanceDB {} {}/{}".format(kind, *known["setting"])
    return System(
        name, searcher(*known["setting"]), questions, known["cost"], size_of(folder / kind)
    )


def quickest(ask: Callable[[int, int], tuple[float, float]]) -> list[int]:
    """The effort and the refine factor. Recall rises with the effort, so that is bisected."""
    tried = []
    for refine in (0, 2, 5, 20):
        low, high = 0, len(LADDER)
        while low < high:
            middle = (low + high) // 2
            took, recall = ask(LADDER[middle], refine)
            # Those that reach the recall go by their time, and before all that do not.
            tried.append((-min(recall, RECALL), took, LADDER[middle], refine))
            is_outrun = min(tried)[0] == -RECALL and took > min(tried)[1]
            low, high = (low, middle) if recall >= RECALL or is_outrun else (middle + 1, high)
    return list(min(tried)[2:])


def compare(systems: Sequence[System]) -> list[dict]:
    """The systems take turns. A first pass opens and checks files, and is not counted."""
    for system in systems:
        system.questions.ask(system.search, count=SETTING_QUERIES)
    rounds = [[s.questions.ask(s.search) for s in systems] for _ in range(ROUNDS)]
    rows = []
    for system, (ms, recall) in zip(systems, np.median(rounds, axis=0), strict=True):
        lemma_ms, lemma_recall = system.questions.ask(system.search, in_lemma=True)
        rows.append(
            {"system": system.name, "ms": ms, "recall": recall}
            | {"lemma_ms": lemma_ms, "lemma_recall": lemma_recall}
            | {"build_core_s": system.build_core_seconds, "MB": round(system.bytes / 1e6)}
        )
    return rows


def run(source: sensebase.Database, folder: Path, kinds: Sequence[str]) -> list[dict]:
    first, additions, asked = split(source)
    cost, questions = build_ours(first, additions, folder), Questions(first, asked)
    # LanceDB's indexes take long to build, so they are kept, but only for these very vectors.
    digest = hashlib.sha256(b"".join(part.vectors.tobytes() for part in first)).hexdigest()
    kept = source.path.with_name(f"{source.path.name}-lancedb-{digest[:12]}")
    return compare(
        [
            ours(folder / "first", questions, cost),
            ours(folder / "grown", Questions([*first, *additions], asked), cost),
            *(lance(kind, first, questions, kept) for kind in kinds),
        ]
    )
