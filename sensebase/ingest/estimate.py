"""The rows, disk and time that some work will take."""

from __future__ import annotations

import shutil
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from sensebase.errors import StoreError
from sensebase.ingest.chunks import Computation
from sensebase.ingest.missing import Work
from sensebase.messages import format_bytes, option
from sensebase.store.log.entries import Partition
from sensebase.store.maintenance.summary import Amount

if TYPE_CHECKING:
    from sensebase.ingest.encoding.encoder import Encoder


# What a row's token columns take beside its vector, compressed, rounded up.
_ROW_BYTES = 40
_SAMPLE_CHARACTERS = 30_000


@dataclass
class Estimate:
    """`steps` is what the encoder's progress will add up to, and `samples` is work to time."""

    amounts: list[Amount] = field(default_factory=list)
    steps: int = 0
    characters: int = 0
    samples: list[Work] = field(default_factory=list)

    def seconds(self, encoder: Encoder) -> float:
        """Time the model on sentences spread over the work, and scale that to all of it."""
        sampled = sum(int(work.characters().sum()) for work in self.samples)
        # The first batch of a process pays for setting the model up.
        first = self.samples[0].only(np.arange(len(self.samples[0].sentences)) == 0)
        Computation(encoder, first).run_model()
        start = time.perf_counter()
        for work in self.samples:
            Computation(encoder, work).run_model()
        return (time.perf_counter() - start) * self.characters / sampled


def estimate(windows: Iterable[Work], *, dimension: int, dtype: str) -> Estimate:
    result = Estimate()
    rows: Counter[Partition] = Counter()
    for number, work in enumerate(windows, 1):
        corpus = work.sentences["corpus"][0].as_py()
        for space, missing in work.missing.items():
            rows[Partition(space.table, corpus, *space)] += int(missing.sum())
        characters = int(work.characters().sum())
        result.steps += work.steps()
        result.characters += characters
        # Windows 1, 4, 16 and so on: a few samples, however long the corpus.
        if number.bit_count() == 1 and number.bit_length() % 2:
            stride = max(1, characters // _SAMPLE_CHARACTERS)
            result.samples.append(work.only(np.arange(len(work.sentences)) % stride == 0))
    for partition, count in rows.items():
        width = 4 if partition.pooling else np.dtype(dtype).itemsize
        result.amounts.append((partition, count, count * (dimension * width + _ROW_BYTES)))
    return result


def free_bytes(root: Path) -> int:
    return shutil.disk_usage(next(p for p in (root, *root.parents) if p.exists())).free


def refuse_if_too_large(root: Path, amounts: Iterable[Amount]) -> None:
    needed, free = sum(size for _, _, size in amounts), free_bytes(root)
    if needed > free:
        raise StoreError(
            f"This needs about {format_bytes(needed)}, and the disk of {root} has "
            f"{format_bytes(free)} free. Ask for fewer {option('layers')}, for "
            f"{option('tokens', 'targets')} or for part of the text, or use a {option('store')} "
            "elsewhere."
        )
