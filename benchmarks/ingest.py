"""Embedding beside the other runtimes: python -m benchmarks.ingest NTREX [--only NAME...]

Every method embeds the first 500 English lines of NTREX on the CPU, at the last layer, with its
model loaded and warmed up. The peers are handed the lines, sort them into batches, and leave their
sub-words' vectors in memory. sensebase is timed twice: from the file to committed Parquet for
`ratio`, and from the lines and their words' places to vectors in memory for `ratio_in_memory`.
The methods take turns, and a peer far behind the best of its arithmetic sits out the later rounds.
Run nothing else meanwhile, or give --cpu-seconds. --decoder runs GPT-2 in place of BERT.
"""

import argparse
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
import transformers

import sensebase
from benchmarks.runtimes import DECODER, DECODER_RUNTIMES, RUNTIMES, Runtime
from benchmarks.targets import MODEL
from sensebase.ingest.encoding.operators import arithmetics
from sensebase.schema.passages import Passage, Span
from sensebase.store.files.disk import cache_folder

LINES, ROUNDS, BATCH_POSITIONS = 500, 5, 512
# A peer stays in while it is within this share of the speed of the best of its arithmetic.
CONTENDER = 0.9
EXACT, FAST = "sensebase", "sensebase --fast"
IN_MEMORY = ", in memory"
# The least that ours should be, as a multiple of the fastest peer in this arithmetic.
TARGETS = {"float32": 1.05, "int8": 1.0}


class Peer:
    def __init__(self, runtime: Runtime, tokenizer: transformers.PreTrainedTokenizerBase) -> None:
        self.runtime, self.tokenizer = runtime, tokenizer

    def run(self, lines: list[str]) -> None:
        threads = torch.get_num_threads()
        self.encoded = self.tokenizer(lines)
        ids, batches = self.encoded.input_ids, [[]]
        for line in sorted(range(len(ids)), key=lambda line: -len(ids[line])):
            if batches[-1] and (len(batches[-1]) + 1) * len(ids[batches[-1][0]]) > BATCH_POSITIONS:
                batches.append([])
            batches[-1].append(line)

        def work(batch: list[int]) -> dict[int, np.ndarray]:
            torch.get_num_threads()  # A thread's first use of torch would undo the next line.
            torch.set_num_threads(1)
            return dict(zip(batch, self.runtime([ids[line] for line in batch]), strict=True))

        with ThreadPoolExecutor(threads) as pool:
            self.states = {n: rows for done in pool.map(work, batches) for n, rows in done.items()}
        torch.set_num_threads(threads)

    def words(self, spans: list[tuple[int, int, int]]) -> np.ndarray:
        """The mean of the sub-words that overlap each (line, start, end) of the last run."""
        means = []
        for line, start, end in spans:
            first, last = np.array(self.encoded.encodings[line].offsets).T
            means.append(self.states[line][: len(first)][(first < end) & (last > start)].mean(0))
        return np.stack(means)


class Ours:
    def __init__(self, folder: Path, model: str, *, fast: bool) -> None:
        self.model = model
        self.db, self.fast = sensebase.open(folder, create=True, device="cpu"), fast
        self.path, self.runs = folder.with_suffix(".txt"), 0

    def run(self, lines: list[str]) -> None:
        self.runs += 1
        self.path.write_text("\n".join(lines), "utf-8")
        self.db.ingest(
            self.path,
            reader="lines",
            corpus=f"run{self.runs}",
            model=self.model,
            bos=False,  # The peers add no opening token, and the vectors are compared.
            fast=self.fast,
            index=False,
            progress=False,
        )

    def spans(self) -> list[tuple[int, int, int]]:
        return self.db.sql(f"""
            SELECT dense_rank() OVER (ORDER BY sentence_id) - 1, char_start, char_end
            FROM tokens WHERE corpus = 'run{self.runs}' ORDER BY token_id
        """).fetchall()

    def words(self, spans: list[tuple[int, int, int]]) -> np.ndarray:
        rows, vectors = self.db.vectors(corpus=f"run{self.runs}")
        return vectors[np.argsort(rows["token_id"])]


class InMemory:
    """The encoder of an `Ours` that has just run on the same lines, and so knows their words."""

    def __init__(self, ours: Ours) -> None:
        self.ours = ours

    def find_words(self, lines: list[str]) -> None:
        self.passages = [Passage(line, []) for line in lines]
        for line, start, end in self.ours.spans():
            self.passages[line].spans.append(Span(start, end))
        self.model = self.ours.db._store.log.read().model()

    def run(self, lines: list[str]) -> None:
        encoder = self.ours.db._models().encoder(self.model)
        self.encoded = encoder.encode(self.passages, layers=[self.model.layers])

    def words(self, spans: list[tuple[int, int, int]]) -> np.ndarray:
        return self.encoded.words[self.model.layers]


Methods = dict[tuple[str, str], Peer | Ours | InMemory]
Seconds = dict[tuple[str, str], list[float]]


def load(
    scratch: Path, spare: list[str], only: Collection[str] = (), *, decoder: bool = False
) -> Methods:
    """By name and arithmetic. The `spare` lines calibrate and warm up."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    warnings.simplefilter("ignore")
    model, runtimes = (DECODER, DECODER_RUNTIMES) if decoder else (MODEL, RUNTIMES)
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    converted = cache_folder() / "benchmark-models"
    converted.mkdir(parents=True, exist_ok=True)
    quicker, threads = arithmetics("cpu"), torch.get_num_threads()
    methods: Methods = {(EXACT, "float32"): Ours(scratch / "exact", model, fast=False)}
    if quicker:
        methods[FAST, quicker[0]] = Ours(scratch / "fast", model, fast=True)
    for name, (loader, offered) in runtimes.items():
        for arithmetic in offered:
            wanted = not only or name in only or (name, arithmetic) == ("transformers", "float32")
            if wanted and arithmetic in ("float32", *quicker):
                runtime = loader(arithmetic, converted, tokenizer(spare).input_ids)
                torch.set_num_threads(threads)  # CTranslate2 changes it.
                # OpenVINO can hang if two threads make its first call at once.
                runtime(tokenizer(spare[:1]).input_ids)
                methods[name, arithmetic] = Peer(runtime, tokenizer)
    for (name, arithmetic), method in list(methods.items()):
        method.run(spare)
        if isinstance(method, Ours):
            methods[name + IN_MEMORY, arithmetic] = InMemory(method)
    return methods


def take_turns(
    methods: Methods, lines: list[str], rounds: int, clock: Callable[[], float]
) -> Seconds:
    seconds: Seconds = {key: [] for key in methods}
    running = list(methods)
    for _ in range(rounds):
        for key in running:
            if isinstance(methods[key], InMemory) and not seconds[key]:
                methods[key].find_words(lines)
            started = clock()
            methods[key].run(lines)
            seconds[key].append(clock() - started)
        peers = {key: min(seconds[key]) for key in running if isinstance(methods[key], Peer)}
        running = [
            key
            for key in reversed(running)
            if key not in peers
            or CONTENDER * peers[key] <= min(s for k, s in peers.items() if k[1] == key[1])
        ]
    return seconds


def table(methods: Methods, seconds: Seconds) -> list[dict]:
    """A row for each method. `ratio` is the median over rounds of our speed over the peer's."""
    ours = {key[0]: key for key, method in methods.items() if not isinstance(method, Peer)}
    plain, spans = methods["transformers", "float32"], methods[ours[EXACT]].spans()
    reference = torch.from_numpy(plain.words(spans)).double()
    subwords, rows = sum(map(len, plain.encoded.input_ids)), []
    for (name, arithmetic), times in seconds.items():
        cosines = torch.cosine_similarity(
            torch.from_numpy(methods[name, arithmetic].words(spans)).double(), reference
        )
        ratio = in_memory = target = None
        if name not in ours:
            rival = EXACT if arithmetic == "float32" else FAST
            ratio, in_memory = (
                statistics.median(a / b for a, b in zip(times, seconds[ours[way]], strict=False))
                for way in (rival, rival + IN_MEMORY)
            )
            target = TARGETS.get(arithmetic)
        rows.append(
            {
                "method": name,
                "arithmetic": arithmetic,
                "runs": len(times),
                "subwords_per_second": round(subwords / statistics.median(times)),
                "ratio": ratio and round(ratio, 2),
                "ratio_in_memory": in_memory and round(in_memory, 2),
                "met": target and ratio >= target,
                "mean_cosine": round(float(cosines.mean()), 6),
                "lowest_cosine": round(float(cosines.min()), 6),
            }
        )
    return rows


def english_lines(ntrex: Path) -> list[str]:
    found = next(ntrex.rglob("newstest2019-src.eng.txt"), None)
    if found is None:
        raise SystemExit(f"{ntrex} does not hold NTREX's newstest2019-src.eng.txt.")
    return [line.strip() for line in found.read_bytes().decode().strip().split("\n")]


def run(
    ntrex: Path,
    *,
    only: Collection[str] = (),
    rounds: int = ROUNDS,
    count: int = LINES,
    decoder: bool = False,
    cpu_seconds: bool = False,
) -> list[dict]:
    lines = english_lines(ntrex)
    with tempfile.TemporaryDirectory() as scratch:
        methods = load(Path(scratch), lines[LINES::45], only, decoder=decoder)
        clock = time.process_time if cpu_seconds else time.perf_counter
        return table(methods, take_turns(methods, lines[:count], rounds, clock))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("ntrex", type=Path, help="the folder of NTREX's files")
    parser.add_argument("--only", nargs="+", choices=RUNTIMES, default=(), help="these peers")
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    parser.add_argument("--lines", type=int, default=LINES)
    parser.add_argument("--decoder", action="store_true")
    parser.add_argument("--cpu-seconds", action="store_true", help="time by the processor's clock")
    options = parser.parse_args()
    rows = run(
        options.ntrex,
        only=options.only,
        rounds=options.rounds,
        count=options.lines,
        decoder=options.decoder,
        cpu_seconds=options.cpu_seconds,
    )
    for cells in (rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)):
        print("|", " | ".join("" if cell is None else str(cell) for cell in cells), "|")
