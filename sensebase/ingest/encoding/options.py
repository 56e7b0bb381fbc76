"""The choices, other than the model itself, that shape its vectors."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

from sensebase.errors import InputError, check_choice
from sensebase.messages import option

POOLINGS = ("cls", "mean")
SUBWORD_POOLINGS = ("mean", "first", "last")
SMALLEST_WINDOW = 8


@dataclass(frozen=True)
class EncoderOptions:
    """How text is shown to a model, and how a word's vector is read from it.

    Fingerprints leave out options at their default, so a default can never change.

    Attributes:
        subwords: whether a word is the `mean` of its sub-words, or the `first` or `last` one.
        context: how many neighbouring sentences the model sees on each side.
        window: the most positions in one sequence, special tokens included. The model's own
            limit applies when this is larger or None.
        fast: whether the linear layers use the device's quicker, slightly less exact arithmetic.
    """

    subwords: str = "mean"
    context: int = 0
    window: int | None = None
    fast: bool = False

    def __post_init__(self) -> None:
        if type(self.fast) is not bool:
            raise InputError(f"fast is {self.fast!r}. Give True or False.")
        check_choice("subwords", self.subwords, SUBWORD_POOLINGS)
        if type(self.context) is not int or self.context < 0:
            raise InputError(
                f"{option('context')} is {self.context!r}. Give a whole number of sentences, 0 or "
                "more."
            )
        if self.window is not None and (
            type(self.window) is not int or self.window < SMALLEST_WINDOW
        ):
            raise InputError(
                f"The window is {self.window!r}. Give a whole number of sub-words, "
                f"{SMALLEST_WINDOW} or more."
            )

    def stored(self) -> dict[str, Any]:
        """As the log keeps them: an exact model's entry has no `fast`, whoever wrote it."""
        return {name: value for name, value in asdict(self).items() if name != "fast" or value}
