"""Computes chunks and writes their files, on this machine. Only the caller commits them."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from threading import Event
from typing import NamedTuple

import pyarrow as pa

from sensebase.ingest.chunks import Chunk
from sensebase.ingest.encoding.encoder import Encoder, OnProgress
from sensebase.progress import Advance
from sensebase.schema.tables import SKIPPED
from sensebase.store.files.parquet import write_file
from sensebase.store.log.entries import DataFile, Partition
from sensebase.store.writes import write_vectors


class ChunkResult(NamedTuple):
    """A computed chunk: its files, yet to be committed, and what it took."""

    files: list[DataFile]
    subwords: int
    unknown_subwords: int
    unknown_words: int
    characters: int
    seconds: float
    hardware: str


# Draws chunks only as they are needed, and counts their characters as progress. Closing the
# generator stops the work in hand.
Runner = Callable[[Iterable[Chunk], Advance], Generator[ChunkResult, None, None]]


def run_locally(
    encoder: Encoder, root: Path, dtype: str, chunks: Iterable[Chunk], advance: Advance
) -> Generator[ChunkResult, None, None]:
    """Two chunks at a time, so that the model runs one while the other is tokenized or written."""
    threads, stop = ThreadPoolExecutor(2, "sensebase-chunk"), Event()
    running: deque[Future[ChunkResult]] = deque()
    waiting, last_end = iter(chunks), time.monotonic()

    def work(chunk: Chunk) -> ChunkResult:
        size = chunk.characters().sum()
        return compute(encoder, root, dtype, chunk, lambda done: advance(int(done * size)), stop)

    try:
        while True:
            running += (threads.submit(work, c) for c in islice(waiting, 2 - len(running)))
            if not running:
                return
            result = running.popleft().result()
            # The time that it spent waiting for the model belongs to the chunk before it.
            seconds, last_end = time.monotonic() - last_end, time.monotonic()
            yield result._replace(seconds=seconds)
    finally:
        stop.set()
        threads.shutdown(cancel_futures=True)


def compute(
    encoder: Encoder,
    root: Path,
    dtype: str,
    chunk: Chunk,
    on_progress: OnProgress | None = None,
    stop: Event | None = None,
) -> ChunkResult:
    started, files = time.monotonic(), []
    encoded = chunk.encode(encoder, on_progress, stop)
    for space, missing in chunk.missing.items():
        if space.pooling:
            rows, vectors = chunk.sentences, encoded.sentences[space.layer, space.pooling]
        else:
            rows, vectors, missing = (
                chunk.tokens,
                encoded.words[space.layer],
                missing & encoded.found,
            )
        if not missing.all():
            rows, vectors = rows.filter(missing), vectors[missing]
        if len(rows):
            files.append(write_vectors(root, space, rows, vectors, dtype=dtype))
    if len(ids := chunk.tokens["token_id"].filter(~encoded.found)):
        skipped = pa.table([ids, [space.model] * len(ids)], schema=SKIPPED)
        files.append(write_file(root, Partition("skipped", chunk.corpus, space.model), skipped))
    counts = encoded.subwords, encoded.unknown_subwords, int(encoded.unknown.sum())
    seconds = time.monotonic() - started
    return ChunkResult(files, *counts, int(chunk.characters().sum()), seconds, encoder.hardware)
