"""100 million vectors through ingest, index, search and the analyses: what each command costs.

The text is SemCor's annotated words many times over, so that every token is a target with a sense.
The vectors are their first principal components, blended as in `scale`.
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa

import sensebase
from benchmarks import copies
from benchmarks.processes import Cost, measure, measure_module
from benchmarks.targets import Targets

WIDTH = 16
# A commoner word is split into several lemmas. Else *be* would have 7 of the 100 million uses.
MOST_USES_IN_A_COPY = 100
COPIES_AT_ONCE = 5
COMMANDS = (
    "index",
    "neighbors --token-id 1000",
    "neighbors --token-id 1000 --where \"pos = 'NOUN'\"",
    "neighbors --token-id 1000 --exact",
    "wsd --train train --test test",
    "geometry --corpus train",
    "induce --corpus train --method kmeans --seeds 1",
    # Half of the files against the other half, by the last digit of their number.
    "change --corpus train --by \"source[-6] < '5'\" --permutations 19",
)


def write_input(source: sensebase.Database, folder: Path, tokens: int) -> None:
    """The test corpus has one use of every word, so that `wsd` must learn from all the rest."""
    targets = Targets.of(source, "semcor")
    axes = np.linalg.eigh(np.cov(targets.vectors[::10].T))[1][:, -WIDTH:].astype(np.float32)
    narrow = (targets.vectors - targets.vectors.mean(axis=0)) @ axes

    uses, lemmas, first_rows = Counter(), [], {}
    for row, word in enumerate(targets.rows.select(["lemma", "pos"]).to_pylist()):
        part = uses[word["lemma"]] // MOST_USES_IN_A_COPY
        uses[word["lemma"]] += 1
        lemmas.append(f"{word['lemma']}{part or ''}")
        first_rows.setdefault((lemmas[-1], word["pos"]), row)
    words = targets.rows.drop_columns("lemma").append_column("lemma", [lemmas])
    tested = list(first_rows.values())
    copies.write(folder / "train", words, -(-tokens // len(words)))
    copies.write(folder / "test", words.take(tested), 1)
    np.savez(folder / "vectors.npz", train=narrow, test=narrow[tested])


def ingest(folder: Path) -> Cost:
    copies.install(folder)
    store = folder / "store"
    measure(f"ingest '{folder / 'test'}' --corpus test", store)
    return measure(f"ingest '{folder / 'train'}' --corpus train", store)


def add_vectors(folder: Path) -> None:
    """Only the test corpus gets the real vectors."""
    db = sensebase.open(folder / "store")
    for corpus, real in np.load(folder / "vectors.npz").items():
        counting = "SELECT min(token_id), count(*) FROM tokens WHERE corpus = ?"
        first, count = db.sql(counting, [corpus]).fetchall()[0]
        blends = range(1, 1 + count // len(real)) if corpus == "train" else range(1)
        for start in range(0, len(blends), COPIES_AT_ONCE):
            some = blends[start : start + COPIES_AT_ONCE]
            vectors = np.vstack([Targets(pa.table({}), real).blended(blend) for blend in some])
            ids = first + start * len(real) + np.arange(len(vectors))
            db.add_vectors(ids, vectors, model="narrow", layer=1, index=False)


def run(source: sensebase.Database, folder: Path, tokens: int = 100_000_000) -> list[dict]:
    write_input(source, folder, tokens)
    costs = {"ingest": ingest(folder), "db.add_vectors": measure_module(__name__, str(folder))}
    for command in COMMANDS:
        costs[command] = measure(command, folder / "store")
        print(command, costs[command], flush=True)
    return [{"command": command, **cost._asdict()} for command, cost in costs.items()]


if __name__ == "__main__":
    add_vectors(Path(sys.argv[1]))
