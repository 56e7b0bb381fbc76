"""Linear layers through oneDNN with weights packed once: float32 still, but faster on a CPU."""

from __future__ import annotations

import os

import torch
from torch import Tensor, nn

from sensebase.ingest.encoding.linears import replace_linears, weight_of

# The packed layout is chosen for about this many rows, and works for any number.
TYPICAL_ROWS = 512
_KERNELS_KEPT = 64


class PackedLinear(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        """`weight` is (outputs, inputs)."""
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), TYPICAL_ROWS)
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
    replace_linears(module, lambda linear: PackedLinear(weight_of(linear), linear.bias))
