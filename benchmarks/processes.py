"""The time and memory of a whole `sensebase` command."""

import shlex
import subprocess
import sys
import time
from pathlib import Path


def measure(command: str, store: str | Path) -> tuple[float, float]:
    """Seconds, and the peak in gigabytes. Mapped files are left out: the system can drop them."""
    words = [sys.executable, "-m", "sensebase", *shlex.split(command), "--store", str(store)]
    started, peak = time.perf_counter(), 0
    process = subprocess.Popen(words, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
            if line.startswith("RssAnon:"):
                peak = max(peak, int(line.split()[1]) * 1024)
        time.sleep(0.01)
    if process.returncode:
        sys.exit(f"Failed: sensebase {command}")
    return time.perf_counter() - started, peak / 1e9
