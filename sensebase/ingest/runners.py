"""Where chunks are computed. Whoever computes one writes its files; only the caller commits."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import Protocol

from sensebase.ingest.chunks import Computation, Outcome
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
    ) -> Generator[Outcome, None, None]:
        """One outcome for each chunk, in any order. Chunks are drawn only as they are needed.

        Closing the generator stops the work in hand.
        """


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
    ) -> Generator[Outcome, None, None]:
        """The model has its own thread, so that it goes on while this one tokenizes and writes."""
        encoder, stop = self.models.encoder(model), Event()
        model_thread = ThreadPoolExecutor(1, "sensebase-model")
        queued: deque[Future[Computation]] = deque()
        try:
            for chunk in chunks:
                queued.append(
                    model_thread.submit(Computation(encoder, chunk).run_model, advance, stop)
                )
                if len(queued) == 2:
                    yield queued.popleft().result().write(root, dtype=dtype)
            while queued:
                yield queued.popleft().result().write(root, dtype=dtype)
        finally:
            stop.set()
            model_thread.shutdown(cancel_futures=True)
