"""The time and memory of a whole command."""

import resource
import shlex
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple


class Cost(NamedTuple):
    """`GB` is the peak without mapped files, which the system can drop."""

    seconds: float
    core_seconds: float
    GB: float


def measure(command: str, store: str | Path) -> Cost:
    return measure_module("sensebase", *shlex.split(command), "--store", str(store))


def measure_module(*words: str) -> Cost:
    started, used, peak = time.perf_counter(), _core_seconds(), 0
    process = subprocess.Popen([sys.executable, "-m", *words], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
            if line.startswith("RssAnon:"):
                peak = max(peak, int(line.split()[1]) * 1024)
        time.sleep(0.01)
    if process.returncode:
        sys.exit(f"Failed: {shlex.join(words)}")
    return Cost(time.perf_counter() - started, _core_seconds() - used, peak / 1e9)


def _core_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
