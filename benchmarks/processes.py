"""The time and memory of a whole command."""

import resource
import shlex
import subprocess
import sys
import time
from contextlib import suppress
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
        peak = max(peak, _memory(process.pid))
        time.sleep(0.05)
    if process.returncode:
        sys.exit(f"Failed: {shlex.join(words)}")
    return Cost(time.perf_counter() - started, _core_seconds() - used, peak / 1e9)


def _memory(pid: int) -> int:
    """Of a process and of the workers that it has started."""
    total = 0
    with suppress(OSError):  # It may have just ended.
        status = Path(f"/proc/{pid}/status").read_text().partition("RssAnon:")[2].split()
        total += int(status[0]) * 1024 if status else 0
        command = Path(f"/proc/{pid}/cmdline").read_bytes()
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in children.read_text().split():
                # Until it starts its own program, a child reports all of its parent's memory.
                if Path(f"/proc/{child}/cmdline").read_bytes() != command:
                    total += _memory(int(child))
    return total


def _core_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
