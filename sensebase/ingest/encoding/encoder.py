"""All that the pipeline, the queries and the glosses know of a model: passages in, vectors out."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from threading import Event
from typing import Any

from sensebase.errors import ModelError
from sensebase.messages import warn
from sensebase.progress import Advance
from sensebase.schema.passages import Encoded, Passage


class Stopped(Exception):
    """Work was given up, because its caller no longer wants it."""


class FastRefusedError(ModelError):
    """This device has no quicker arithmetic that keeps this model's vectors."""


class Encoder(ABC):
    """A model ready to embed text. One thread may prepare some while another runs the model."""

    @property
    @abstractmethod
    def hardware(self) -> str:
        """The device and any quicker arithmetic, as in "cpu, in int8"."""

    @abstractmethod
    def prepare(
        self, passages: Sequence[Passage], *, layers: Sequence[int], pools: Sequence[str] = ()
    ) -> Any:
        """The work that comes before the model's. Only this encoder can read the result."""

    @abstractmethod
    def run(
        self, prepared: Any, on_progress: Advance | None = None, stop: Event | None = None
    ) -> Encoded:
        """Once for each `prepared`. Setting `stop` makes it raise `Stopped`.

        `on_progress` is given the `progress_steps` of the passages that are just finished.
        """

    def cautions(self, prepared: Any, *, is_query: bool = False) -> list[str]:
        """What to tell the user about these vectors."""
        return []

    def encode(
        self,
        passages: Sequence[Passage],
        *,
        layers: Sequence[int],
        pools: Sequence[str] = (),
        on_progress: Advance | None = None,
    ) -> Encoded:
        """The vectors of every span, and of every passage under each pooling, at each layer."""
        prepared = self.prepare(passages, layers=layers, pools=pools)
        for caution in self.cautions(prepared, is_query=not pools):
            warn(caution)
        return self.run(prepared, on_progress)


def progress_steps(passage: Passage) -> int:
    """Its characters, and 1 for its end. Time follows the text, however few words are wanted."""
    return len(passage.text) + len(passage.text_pair or "") + 1
