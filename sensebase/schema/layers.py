"""Layer numbers as users write them. Layer 0 is the embedding output and -1 the last."""

from __future__ import annotations

import re
from collections.abc import Iterable
from numbers import Integral

from sensebase.errors import InputError

Layers = int | str | Iterable[int]

_RANGE = re.compile(r"(-?\d+)(?:\s*-\s*(-?\d+))?")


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
            raise InputError(f"Cannot read the layers {layers!r}. Write -1, 8,12, 9-12 or all.")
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
