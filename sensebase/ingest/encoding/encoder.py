"""All that the pipeline, the queries and the glosses know of a model: passages in, vectors out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Protocol, Self

import numpy as np

from sensebase.errors import InputError, ModelError
from sensebase.messages import option
from sensebase.schema.arrays import Matrix
from sensebase.schema.passages import Encoded, Passage

# Is told what share of a call's work has just been done. It may raise to stop the work, so it is
# also told 0 now and then, from any thread.
OnProgress = Callable[[float], None]


def unwatched(share: float) -> None: ...


class FastRefusedError(ModelError):
    """This device has no quicker arithmetic that keeps this model's vectors."""


class Encoder(Protocol):
    """A model ready to embed text. Threads may share it, and take turns with the model itself."""

    @property
    def hardware(self) -> str:
        """The device and any quicker arithmetic, as in "cpu, in int8"."""

    def encode(
        self,
        passages: Sequence[Passage],
        *,
        layers: Sequence[int],
        pools: Sequence[str] = (),
        on_progress: OnProgress = unwatched,
    ) -> Encoded:
        """The vectors of every span, and of every passage under each pooling, at each layer."""


def agree(actual: Matrix, expected: Matrix, *, tolerance: float) -> bool:
    """Whether each vector differs by at most that share of its length."""
    errors = np.linalg.norm(actual - expected, axis=-1)
    return bool((errors <= tolerance * np.linalg.norm(expected, axis=-1)).all())


@dataclass(frozen=True)
class EncoderOptions:
    """How text is shown to a model, and how a word's vector is read. `embed` describes each.

    Fingerprints leave out options at their default, so a default can never change.
    """

    subwords: str = "mean"
    context: int = 0
    fast: bool = False
    bos: bool = False
    crop: int = 0
    mark: str = ""
    word_vector: str = "subwords"
    module: str = ""
    head: bool = False

    def __post_init__(self) -> None:
        for field in fields(self):
            value, kind = getattr(self, field.name), type(field.default)
            # The type counts in a fingerprint, where 1 is not True.
            if type(value) is not kind or (isinstance(value, int) and value < 0):
                wanted = {bool: "True or False", int: "a whole number, 0 or more", str: "text"}
                raise InputError(f"{option(field.name)} is {value!r}. Give {wanted[kind]}.")
        if (self.mark or self.word_vector == "sentence") and self.mark.count("{}") != 1:
            raise InputError(
                f"{option('mark')} is {self.mark!r}. Give the text to put around a word, with one "
                f"{{}} for the word: {option('mark', '<t>{}</t>')}."
            )
        if self.module and self.head:
            raise InputError(f"A head reads the last layer, so leave out {option('module')}.")

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> Self:
        """From a model's entry in the log. Entries also hold other things, such as `base`."""
        return cls(**{f.name: stored[f.name] for f in fields(cls) if f.name in stored})

    def stored(self) -> dict[str, Any]:
        """As the log keeps them: `subwords`, `context`, and the others where they are set."""
        return {"subwords": self.subwords, "context": self.context} | self.changed()

    def changed(self) -> dict[str, Any]:
        """Those that are not at their default."""
        defaults = vars(type(self)())
        return {name: value for name, value in vars(self).items() if value != defaults[name]}
