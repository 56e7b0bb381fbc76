"""Where chunks are computed. Whoever computes one writes its files; only the caller commits."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from sensebase.ingest.chunks import Outcome, compute_chunk
from sensebase.ingest.missing import Work
from sensebase.ingest.models import BoundModel, Models


class Runner(Protocol):
    def prepare(self, model: BoundModel) -> None:
        """Find out now, before anything is written, whether the model can be run."""

    def run(
        self,
        root: Path,
        model: BoundModel,
        chunks: Iterable[Work],
        *,
        dtype: str,
        advance: Callable[[int], None],
    ) -> Iterator[Outcome]:
        """One outcome for each chunk, in any order. Chunks are drawn only as they are needed."""


@dataclass(frozen=True)
class LocalRunner:
    models: Models

    def prepare(self, model: BoundModel) -> None:
        self.models.encoder(model)

    def run(
        self,
        root: Path,
        model: BoundModel,
        chunks: Iterable[Work],
        *,
        dtype: str,
        advance: Callable[[int], None],
    ) -> Iterator[Outcome]:
        encoder = self.models.encoder(model)
        return (compute_chunk(root, encoder, c, dtype=dtype, on_progress=advance) for c in chunks)
