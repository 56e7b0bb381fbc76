"""Finds a model's linear layers, which do nearly all its work, so that they can be replaced."""

import copy
from collections.abc import Callable
from typing import Any

from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D


def is_linear(module: nn.Module) -> bool:
    # Exact types: a subclass may compute something else.
    return type(module) in (nn.Linear, Conv1D)


def weight_of(linear: Any) -> Tensor:
    """(outputs, inputs)"""
    weight: Tensor = linear.weight.detach()
    return weight.T if type(linear) is Conv1D else weight


def replace_linears(module: nn.Module, replacement: Callable[[Any], nn.Module]) -> None:
    """In place and one at a time, so that the weights need never be held twice."""
    for name in [name for name, _ in module.named_children()]:
        child = getattr(module, name)
        if is_linear(child):
            setattr(module, name, replacement(child))
        else:
            replace_linears(child, replacement)


def copy_sharing_weights(model: nn.Module) -> Any:
    """A copy with hooks and state of its own, which takes next to no memory."""
    attributes = (value for module in model.modules() for value in vars(module).values())
    shared = [*model.parameters(), *(value for value in attributes if isinstance(value, Tensor))]
    return copy.deepcopy(model, {id(tensor): tensor for tensor in shared})


class Product(nn.Module):
    """What stands in for a linear layer."""

    def multiply(self, inputs: Tensor) -> Tensor:
        """The layer's outputs, in float32 or in 16 bits."""
        raise NotImplementedError

    def forward(self, inputs: Tensor) -> Tensor:
        return self.multiply(inputs).float()
