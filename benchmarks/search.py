"""Search over SemCor's annotated vectors beside LanceDB, one query at a time.

The queries are words of the WSD test sets. sensebase runs as it comes. Each LanceDB index gets
the quickest of its settings that reaches the recall on the first 250 of them.
"""

import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

import sensebase
from benchmarks.targets import Targets
from sensebase.schema.quoting import literal

K, RECALL, QUERIES, SETTING_QUERIES = 10, 0.97, 1000, 250
LANCE_KINDS = ("IvfPq", "IvfRq", "HnswSq")
LADDER = (10, 15, 20, 30, 40, 60, 80, 120, 160, 240)

Search = Callable[[np.ndarray, str], np.ndarray]


class Questions:
    """Queries whose lemma SemCor has, and their answers by brute force, as row numbers."""

    def __init__(self, stored: Targets, asked: Targets) -> None:
        lemmas, wanted = (np.array(t.rows["lemma"].to_pylist(), object) for t in (stored, asked))
        known = set(lemmas)
        usable = [number for number, lemma in enumerate(wanted) if lemma in known]
        chosen = np.random.default_rng(0).choice(usable, min(QUERIES, len(usable)), replace=False)
        self.vectors = asked.vectors[chosen]
        self.filters = [f"lemma = {literal(lemma)}" for lemma in wanted[chosen]]
        lengths = np.linalg.norm(stored.vectors, axis=1)
        self._scores = unit(self.vectors) @ stored.vectors.T / lengths
        self._lemma_rows = [np.flatnonzero(lemmas == lemma) for lemma in wanted[chosen]]
        self._best = {
            False: [np.partition(scores, -K)[-K:].copy() for scores in self._scores],
            True: [np.sort(s[r])[-K:] for s, r in zip(self._scores, self._lemma_rows, strict=True)],
        }

    def ask(self, search: Search, *, in_lemma: bool, count: int = QUERIES) -> tuple[float, float]:
        """Mean milliseconds, and recall. A row that ties with a true answer is one."""
        pairs = list(zip(self.vectors, self.filters, strict=True))[:count]
        started = time.perf_counter()
        answers = [search(query, where if in_lemma else None) for query, where in pairs]
        milliseconds = (time.perf_counter() - started) / len(pairs) * 1000
        shares = []
        for number, rows in enumerate(answers):
            best = self._best[in_lemma][number]
            allowed = np.intersect1d(rows, self._lemma_rows[number]) if in_lemma else rows
            shares.append(np.sum(self._scores[number][allowed] >= best.min() - 1e-5) / len(best))
        return milliseconds, float(np.mean(shares))

    def report(self, name: str, search: Search, seconds: float, size: int) -> dict:
        """A first pass opens and checks files, and is not counted."""
        self.ask(search, in_lemma=False)
        overall, recall = self.ask(search, in_lemma=False)
        in_lemma, lemma_recall = self.ask(search, in_lemma=True)
        row = {"system": name, "ms": overall, "recall": recall}
        row |= {"lemma_ms": in_lemma, "lemma_recall": lemma_recall}
        row |= {"build_s": seconds, "MB": round(size / 1e6)}
        print(row, flush=True)
        return row


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def size_of(*folders: Path) -> int:
    return sum(path.stat().st_size for f in folders for path in f.rglob("*") if path.is_file())


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def ours(stored: Targets, questions: Questions, folder: Path) -> dict:
    db = sensebase.open(folder / "store", create=True)
    first_id = stored.add_to(db, "semcor")[0]
    seconds = timed(lambda: print(db.index(progress=False)))
    db = sensebase.open(db.path)

    def search(query: np.ndarray, where: str | None) -> np.ndarray:
        return db.search(query, k=K, where=where)[1][0] - first_id

    size = size_of(db.path / "data" / "embeddings", db.path / "derived")
    return questions.report("sensebase", search, seconds, size)


def lance(kind: str, stored: Targets, questions: Questions, folder: Path) -> dict:
    import lancedb
    from lancedb import index

    vectors = pa.FixedSizeListArray.from_arrays(stored.vectors.ravel(), stored.vectors.shape[1])
    rows = {"id": np.arange(len(vectors)), "lemma": stored.rows["lemma"], "vector": vectors}
    table = lancedb.connect(folder / kind).create_table("semcor", pa.table(rows))
    config = getattr(index, kind)(distance_type="cosine")
    seconds = timed(lambda: table.create_index("vector", config=config))
    seconds += timed(lambda: table.create_index("lemma", config=index.BTree()))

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

    tried = []
    for refine in (None, 2, 5, 20):
        for effort in LADDER:
            search = searcher(effort, refine)
            took, recall = questions.ask(search, in_lemma=False, count=SETTING_QUERIES)
            # Those that reach the recall go by their time, and before all that do not.
            tried.append((-min(recall, RECALL), took, effort, refine or 0))
            is_stuck = effort > LADDER[0] and recall + tried[-2][0] < 0.001
            if recall >= RECALL or is_stuck or (min(tried)[0] == -RECALL and took > min(tried)[1]):
                break
    *_, effort, refine = min(tried)
    name = f"LanceDB {kind} {effort}/{refine}"
    return questions.report(name, searcher(effort, refine), seconds, size_of(folder / kind))


def run(source: sensebase.Database, folder: Path, kinds: Sequence[str]) -> list[dict]:
    """After each peer's row comes that row divided by ours."""
    stored = Targets.of(source, "semcor")
    questions = Questions(stored, Targets.of(source, "all"))
    rows = [ours(stored, questions, folder)]
    for kind in kinds:
        peer = lance(kind, stored, questions, folder)
        ratios = {key: peer[key] / rows[0][key] for key in ("ms", "lemma_ms", "build_s", "MB")}
        is_fair = min(peer["recall"], rows[0]["recall"]) >= RECALL
        rows += [peer, {"system": "  ratio" if is_fair else "  ratio, recall missed", **ratios}]
    return rows
