"""Reads values from inside a model as it runs, and ends the pass once it has them all."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from difflib import get_close_matches
from functools import partial
from typing import Any, Literal, NamedTuple

from torch import Tensor, nn

from sensebase.errors import InputError
from sensebase.messages import option


class Tap(NamedTuple):
    """Where a layer is read: at a module's first input or first output. The model's name is ""."""

    module: str
    side: Literal["input", "output"]


class _AllRead(Exception):
    """Ends a forward pass that has given all that is wanted."""


def block_names(model: nn.Module, count: int) -> list[str]:
    """The names of its `count` transformer blocks, or none if it keeps them in no list."""
    for name, module in model.named_modules():
        if isinstance(module, nn.ModuleList) and len(module) == count:
            return [f"{name}.{number}" for number in range(count)]
    return []


def module_taps(model: Any, pattern: str, blocks: int) -> list[Tap]:
    """For each layer, the module that `pattern` means. Without `{layer}` there is only layer 0."""
    known = dict(model.named_modules())
    taps = []
    for number in range(blocks if "{layer}" in pattern else 1):
        name = pattern.replace("{layer}", str(number))
        # Users know the names from the whole model, of which only the bare encoder is loaded.
        bare = name.removeprefix(f"{model.base_model_prefix}.")
        matches = [n for n in (name, bare, bare.removeprefix("encoder.")) if n in known]
        if not matches:
            raise InputError(
                f"{option('module')} is {pattern!r}, and this model has no {name}. The nearest "
                f"names are {', '.join(get_close_matches(bare, known, n=4, cutoff=0))}."
            )
        taps.append(Tap(matches[0], "output"))
    return taps


def read_taps(model: nn.Module, inputs: dict[str, Tensor], taps: Sequence[Tap]) -> list[Tensor]:
    values: dict[Tap, Tensor] = {}

    def record(tap: Tap, module: object, args: Any, kwargs: Any, output: Any = None) -> None:
        value = output if tap.side == "output" else args or kwargs["hidden_states"]
        # A later step may work on it in place.
        values[tap] = (value if isinstance(value, Tensor) else value[0]).clone()
        if len(values) == len(set(taps)):
            raise _AllRead

    with ExitStack() as hooks, suppress(_AllRead):
        for tap in set(taps):
            module, hook = model.get_submodule(tap.module), partial(record, tap)
            if tap.side == "input":
                hooks.enter_context(module.register_forward_pre_hook(hook, with_kwargs=True))
            else:
                hooks.enter_context(module.register_forward_hook(hook, with_kwargs=True))
        model(**inputs)
    return [values[tap] for tap in taps]
