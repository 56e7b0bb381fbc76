"""One commit's worth of work: cutting it to size, and turning it into files."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from sensebase.ingest.missing import Work
from sensebase.schema.passages import Encoded
from sensebase.schema.tables import SKIPPED
from sensebase.store.files.parquet import write_file
from sensebase.store.log.entries import DataFile, Partition
from sensebase.store.writes import write_vectors

if TYPE_CHECKING:
    from sensebase.ingest.encoding.encoder import Encoder

# An interrupted run loses one chunk, and two chunks' vectors are in memory at once:
# those being computed, and those being written.
_CHUNK_SECONDS = 40
_CHUNK_BYTES = 256_000_000
_FIRST_CHUNK_CHARACTERS = 20_000


class Pace:
    """How much text the next chunk may hold, going by how long the last one took."""

    def __init__(self) -> None:
        self.characters = _FIRST_CHUNK_CHARACTERS

    def observe(self, characters: int, seconds: float) -> None:
        # The remnant of a window is too small to say much about speed.
        if seconds > _CHUNK_SECONDS or characters * 4 > self.characters:
            self.characters = max(1, int(characters / max(seconds, 1e-3) * _CHUNK_SECONDS))


def cut_chunks(windows: Iterable[Work], pace: Pace, *, dimension: int) -> Iterator[Work]:
    for work in windows:
        layers = len({space.layer for space in work.missing})
        pools = len({space.pooling for space in work.missing if space.pooling})
        # A repeated sentence goes with its first use, so that the model reads it once.
        order = np.argsort(work.first_uses(), kind="stable")
        vectors = (np.diff(work.token_bounds()) + pools) * layers
        memory = np.append(0, np.cumsum(vectors[order])) * dimension * 4
        text = np.append(0, np.cumsum(work.characters()[order]))
        start = 0
        while start < len(order):
            fits = (memory - memory[start] <= _CHUNK_BYTES) & (
                text - text[start] <= pace.characters
            )
            stop = max(start + 1, int(fits.sum()) - 1)
            kept = np.zeros(len(order), bool)
            kept[order[start:stop]] = True
            yield work.only(kept)
            start = stop


@dataclass(frozen=True)
class Coverage:
    """How well a tokenizer knew the text."""

    subwords: int = 0
    unknown_subwords: int = 0
    unknown_words: int = 0

    def __add__(self, other: Coverage) -> Coverage:
        return Coverage(
            self.subwords + other.subwords,
            self.unknown_subwords + other.unknown_subwords,
            self.unknown_words + other.unknown_words,
        )


@dataclass(frozen=True)
class Outcome:
    """A computed chunk: its files, yet to be committed, and what it took."""

    files: list[DataFile]
    coverage: Coverage
    steps: int
    characters: int
    seconds: float


class Computation:
    """A chunk's three stages. The model's may run on another thread than the two around it."""

    def __init__(self, encoder: Encoder, chunk: Work) -> None:
        self._encoder, self._chunk = encoder, chunk
        self._seconds = 0.0
        with self._timed():
            self._prepared = encoder.prepare(
                chunk.passages(),
                layers=sorted({space.layer for space in chunk.missing}),
                pools=sorted({space.pooling for space in chunk.missing if space.pooling}),
            )

    def run_model(
        self, on_progress: Callable[[int], None] | None = None, stop: Event | None = None
    ) -> Computation:
        with self._timed():
            self._encoded = self._encoder.run(self._prepared, on_progress, stop)
        return self

    def write(self, root: Path, *, dtype: str) -> Outcome:
        chunk, encoded = self._chunk, self._encoded
        with self._timed():
            files = _write_files(root, chunk, encoded, dtype=dtype)
        coverage = Coverage(encoded.subwords, encoded.unknown_subwords, int(encoded.unknown.sum()))
        return Outcome(files, coverage, chunk.steps(), int(chunk.characters().sum()), self._seconds)

    @contextmanager
    def _timed(self) -> Iterator[None]:
        started = time.monotonic()
        yield
        self._seconds += time.monotonic() - started


def _write_files(root: Path, chunk: Work, encoded: Encoded, *, dtype: str) -> list[DataFile]:
    files = []
    for space, missing in chunk.missing.items():
        if space.pooling:
            rows, vectors = chunk.sentences, encoded.sentences[space.layer, space.pooling]
        else:
            rows, vectors = chunk.tokens, encoded.words[space.layer]
            missing = missing & encoded.found
        if not missing.all():
            rows, vectors = rows.filter(missing), vectors[missing]
        if len(rows):
            files.append(write_vectors(root, space, rows, vectors, dtype=dtype))
    if not encoded.found.all():
        model, corpus = next(iter(chunk.missing)).model, chunk.sentences["corpus"][0].as_py()
        ids = chunk.tokens["token_id"].filter(~encoded.found)
        skipped = pa.table([ids, [model] * len(ids)], schema=SKIPPED)
        files.append(write_file(root, Partition("skipped", corpus, model), skipped))
    return files
