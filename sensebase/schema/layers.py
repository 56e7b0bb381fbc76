"""Layer numbers as users write them. Layer 0 is the embedding output and -1 the last."""

from __future__ import annotations

import re
from collections.abc import Iterable
from numbers import Integral
from typing import NamedTuple

from sensebase.errors import InputError

Layer = int | str
Layers = int | str | Iterable[int]

_RANGE = re.compile(r"(-?\d+)(?:\s*-\s*(-?\d+))?")
MIXED_LAYERS = re.compile(r"\s*(mean|concat)\s*:(.+)")
_MIXED_MODEL = re.compile(r"(.+)\[(mean|concat):(\d{1,4}(?:[-,]\d{1,4})*)\]")


class Mix(NamedTuple):
    """The mean or concatenation of a model's layers.

    It is named as a model of its own, `bert[mean:9-12]`, whose one layer has the highest of their
    numbers. So every result says what it was computed on, and nothing takes it for a stored layer.
    """

    model: str
    kind: str
    layers: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.model}[{self.kind}:{format_layers(self.layers)}]"

    @classmethod
    def named(cls, name: str) -> Mix | None:
        if match := _MIXED_MODEL.fullmatch(name):
            return cls(match[1], match[2], parse_layers(match[3], model=match[1], highest=9999))
        return None


def either(layer: Layers | None, layers: Layers | None) -> Layers | None:
    """Analyses take `layer` or `layers`, whichever reads better."""
    if layer is not None and layers is not None:
        raise InputError(f"Give layer={layer!r} or layers={layers!r}, not both.")
    return layers if layer is None else layer


def real_layer(layer: int, *, model: str, highest: int) -> int:
    if not isinstance(layer, Integral):
        raise InputError(f"A layer is a whole number, not {layer!r}.")
    if not -highest - 1 <= layer <= highest:
        raise InputError(
            f"Layer {layer} is out of range: {model} has layers 0 to {highest} (-1 is the last)."
        )
    return int(layer) % (highest + 1)


def parse_layers(layers: Layers, *, model: str, highest: int) -> tuple[int, ...]:
    """Real layer numbers, ascending, from 12, [8, 12], "-1", "8,12", "9-12" or "all"."""
    if not isinstance(layers, str):
        numbers = layers if isinstance(layers, Iterable) else [layers]
        chosen = {real_layer(number, model=model, highest=highest) for number in numbers}
        if not chosen:
            raise InputError("No layer was given. Give at least one, such as -1 for the last.")
        return tuple(sorted(chosen))
    if layers.strip() == "all":
        return tuple(range(highest + 1))
    chosen = set()
    for part in layers.split(","):
        match = _RANGE.fullmatch(part.strip())
        if match is None:
            advice = " Analyses mix stored layers as they read them." * (":" in layers)
            raise InputError(
                f"Cannot read the layers {layers!r}. Write -1, 8,12, 9-12 or all.{advice}"
            )
        first, last = (
            real_layer(int(end), model=model, highest=highest)
            for end in (match[1], match[2] or match[1])
        )
        if first > last:
            raise InputError(f"The layers {part!r} run backwards. Write {last}-{first}.")
        chosen.update(range(first, last + 1))
    return tuple(sorted(chosen))


def format_layers(layers: Iterable[int]) -> str:
    """The shortest spelling that `parse_layers` reads back: 0,9-12."""
    runs: list[list[int]] = []
    for layer in sorted(set(layers)):
        if runs and runs[-1][1] == layer - 1:
            runs[-1][1] = layer
        else:
            runs.append([layer, layer])
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)
