"""Linear layers through oneDNN with weights packed once: float32 still, but faster on a CPU."""

from __future__ import annotations

import os

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

# The packed layout is chosen for about this many rows, and works for any number.
_TYPICAL_ROWS = 512
_KERNELS_KEPT = 64


class PackedLinear(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        """`weight` is (outputs, inputs)."""
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), _TYPICAL_ROWS)
        self.bias = None if bias is None else bias.detach().clone()

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = torch.ops.mkldnn._linear_pointwise(
            inputs, self.weight, self.bias, "none", [], ""
        )
        return outputs


def is_available() -> bool:
    return bool(torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled)


def keep_few_kernels() -> None:
    """Every shape of batch compiles kernels, and the default 1,024 of them take some 400 MB.

    torch offers no switch but these variables, read when the first kernel is made.
    """
    for variable in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(variable, str(_KERNELS_KEPT))


def pack_linear_layers(module: nn.Module) -> None:
    """Replace the layers in place, one at a time, so that the weights are never held twice."""
    for name in [name for name, _ in module.named_children()]:
        child = getattr(module, name)
        # Exact types: a subclass may compute something else.
        if type(child) is nn.Linear:
            setattr(module, name, PackedLinear(child.weight.detach(), child.bias))
        elif type(child) is Conv1D:
            setattr(module, name, PackedLinear(child.weight.detach().T, child.bias))
        else:
            pack_linear_layers(child)
