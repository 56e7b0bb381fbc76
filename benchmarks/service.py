"""Latency and memory of the guide's service: python -m benchmarks.service STORE TEXT [SENTENCES]

STORE is ready to tag, and TEXT has a sentence on each line, such as NTREX's English news. Each
sampled sentence is sent to `tag`, and its longest word to `lookup`. The sample is sent when it is
new, then again, and then by several clients at once. The store keeps the glosses that this embeds,
so use a copy. Run nothing else meanwhile.
"""

import json
import os
import random
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import psutil

from tests.docs.manual import blocks, text_of

CLIENTS = 4


def questions(text: str, count: int) -> list[tuple[str, str]]:
    lines = Path(text).read_text("utf-8").splitlines()
    plain = [line for line in lines if re.search(r"\b[a-z]{4,}\b", line) and "[" not in line]
    asked = []
    for line in random.Random(0).sample(plain, count):
        word = max(re.finditer(r"\b[a-z]+\b", line), key=lambda match: len(match[0]))
        marked = f"{line[: word.start()]}[{word[0]}]{line[word.end() :]}"
        asked += [("tag", line), ("lookup", marked)]
    return asked


def latency(port: int, route: str, text: str) -> float:
    body, headers = json.dumps({"text": text}).encode(), {"Content-Type": "application/json"}
    started = time.perf_counter()
    build_opener(ProxyHandler({})).open(Request(f"http://127.0.0.1:{port}/{route}", body, headers))
    return time.perf_counter() - started


def core_seconds(server: psutil.Process) -> float:
    return sum(server.cpu_times()[:2])


def memory(server: psutil.Process) -> str:
    """Mapped files, such as weights and vectors, are shared by workers and can be dropped."""
    used = server.memory_info()
    return f"{(used.rss - used.shared) / 1e9:.2f} GB, and {used.shared / 1e9:.2f} GB mapped"


def send(server: psutil.Process, port: int, asked: list[tuple[str, str]], clients: int) -> None:
    started, used = time.perf_counter(), core_seconds(server)
    with ThreadPoolExecutor(clients) as pool:
        seconds = list(pool.map(lambda question: latency(port, *question), asked))
    for route, times in (("tag", seconds[::2]), ("lookup", seconds[1::2])):
        print(f"  {route}: median {statistics.median(times):.2f} s, slowest {max(times):.2f} s")
    print(f"  {len(asked) / (time.perf_counter() - started):.1f} requests a second")
    print(f"  {(core_seconds(server) - used) / len(asked):.2f} core-seconds each; {memory(server)}")


def main(store: str, text: str, sentences: str = "30") -> None:
    asked = questions(text, int(sentences))
    with socket.create_server(("127.0.0.1", 0)) as listener, tempfile.TemporaryDirectory() as app:
        Path(app, "service.py").write_text(blocks(text_of("run-a-service.md"), "python")[0])
        port, started = listener.getsockname()[1], time.perf_counter()
        options = ["--app-dir", app, "--fd", str(listener.fileno()), "--log-level", "warning"]
        with psutil.Popen(
            [sys.executable, "-m", "uvicorn", "service:app", *options],
            env=os.environ | {"SENSEBASE_STORE": store},
            pass_fds=[listener.fileno()],
            stdin=subprocess.DEVNULL,
        ) as server:
            # If the server fails to start, requests are then refused and do not wait for ever.
            listener.close()
            try:
                latency(port, "tag", "")
                print(f"ready after {time.perf_counter() - started:.1f} s")
                print(f"  {core_seconds(server):.1f} core-seconds; {memory(server)}")
                for title, clients in (("new", 1), ("again", 1), (f"{CLIENTS} clients", CLIENTS)):
                    print(title, flush=True)
                    send(server, port, asked, clients)
            finally:
                server.terminate()


if __name__ == "__main__":
    main(*sys.argv[1:])
