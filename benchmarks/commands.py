"""Wall time and peak memory of whole commands: python benchmarks/commands.py STORE

The store is the one of docs/senses.md: SemCor as `semcor`, the test sets as `all`, and WordNet.
Run nothing else meanwhile. Needs Linux, whose `wait4` counts memory in kilobytes.
"""

import os
import shlex
import subprocess
import sys
import time

# Quick commands are run several times, and their median is given.
COMMANDS = {
    "info": 5,
    "sql \"SELECT sense, count(*) FROM tokens WHERE lemma = 'bank' GROUP BY ALL\"": 5,
    'sql "SELECT model, layer, count(*) FROM embeddings GROUP BY ALL"': 5,
    "neighbors --token-id 1000": 3,
    'lookup "She sat on the [bank]." --train semcor': 3,
    "wsd --train semcor --test all": 1,
    "wsd --train semcor --test all --method best": 1,
    "geometry --corpus semcor": 1,
    "induce --corpus semcor --method kmeans": 1,
    "induce --corpus semcor --method dominant-sets": 1,
    "induce --corpus semcor --method auto": 1,
}


def measure(command: str, store: str) -> tuple[float, float]:
    """Seconds, and gigabytes."""
    words = [sys.executable, "-m", "sensebase", *shlex.split(command), "--store", store]
    started = time.perf_counter()
    process = subprocess.Popen(words, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Failed: sensebase {command}")
    return time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9


if __name__ == "__main__":
    for command, repeats in COMMANDS.items():
        seconds, memory = sorted(measure(command, sys.argv[1]) for _ in range(repeats))[
            repeats // 2
        ]
        print(f"| `{command}` | {seconds:.2f} s | {memory:.2f} GB |", flush=True)
