"""Spares the last block that is run most of its work at positions that nobody reads.

Those positions are still needed as keys and values. The queries, the attention's output and the
feed-forward layers treat each position alone, so they need only run on the wanted ones. Which
modules those are is found by trial, so no architecture has to be known by name.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from torch import Tensor, nn


@contextmanager
def only_at(wanted: Tensor, block: nn.Module, names: Sequence[str]) -> Iterator[set[nn.Module]]:
    """Run the block's named modules only where `wanted`, (sequences, longest), is true.

    They give zeros at the other positions. A module that is not given one vector for each
    position runs as usual. The set that is yielded collects those that were spared work.
    """
    spared: set[nn.Module] = set()

    def gather(module: nn.Module, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        shapes = {a.shape[:-1] if isinstance(a, Tensor) else None for a in arguments}
        if shapes != {wanted.shape}:
            spared.discard(module)
            return arguments
        spared.add(module)
        return tuple(argument[wanted][None] for argument in arguments)

    def scatter(module: nn.Module, _: object, output: Tensor) -> Tensor:
        if module not in spared:
            return output
        whole = output.new_zeros(*wanted.shape, output.shape[-1])
        whole[wanted] = output[0]
        return whole

    with ExitStack() as hooks:
        for module in map(block.get_submodule, names):
            hooks.callback(module.register_forward_pre_hook(gather).remove)
            hooks.callback(module.register_forward_hook(scatter).remove)
        yield spared


def position_wise_modules(
    block: nn.Module, keeps_result: Callable[[list[str]], bool], parent: str = ""
) -> list[str]:
    """The names of the block's largest modules for which `keeps_result` holds."""
    names = []
    for child, module in block.get_submodule(parent).named_children():
        name = f"{parent}.{child}".lstrip(".")
        # Without a matrix product inside, there is nothing worth saving.
        if any(getattr(getattr(m, "weight", None), "ndim", 0) == 2 for m in module.modules()):
            if keeps_result([name]):
                names.append(name)
            else:
                names += position_wise_modules(block, keeps_result, name)
    return names
