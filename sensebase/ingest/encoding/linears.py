"""Finds a model's linear layers, which do nearly all its work, and makes them quicker on a CPU."""

from __future__ import annotations

import copy
import os
import platform
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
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

    def multiply(self, inputs: Tensor, *, gelu: bool = False) -> Tensor:
        """The layer's outputs, in float32 or in 16 bits, and through a GELU if asked."""
        raise NotImplementedError

    def forward(self, inputs: Tensor) -> Tensor:
        return self.multiply(inputs).float()


def activate(outputs: Tensor, *, gelu: bool) -> Tensor:
    """In place."""
    return torch.ops.aten.gelu_(outputs) if gelu else outputs


# The packed layout is chosen for about this many rows, and works for any number.
TYPICAL_ROWS = 1024
# oneDNN compiles a kernel for each number of rows, which can take as long as the product itself.
ROW_STEP = 32
_KERNELS_KEPT = 128


class MklLinear(Product):
    """A float32 product through MKL, with the weights packed once."""

    def __init__(self, linear: Any) -> None:
        super().__init__()
        weight, bias = weight_of(linear).contiguous(), linear.bias
        self.packed = torch.ops.mkl._mkl_reorder_linear_weight(weight, TYPICAL_ROWS)
        # The operator wants the plain weights too, but reads only their shape. A model that
        # computes with them gives NaN, and is then run as it was loaded.
        self.weight = torch.tensor(torch.nan).expand(weight.shape)
        self.bias = None if bias is None else bias.detach().clone()

    def multiply(self, inputs: Tensor, *, gelu: bool = False) -> Tensor:
        rows = inputs.shape[:-1].numel()
        outputs = torch.ops.mkl._mkl_linear(inputs, self.packed, self.weight, self.bias, rows)
        return activate(outputs, gelu=gelu)


class OneDnnLinear(Product):
    """A product through oneDNN, with the weights packed once into the layout that it prefers."""

    def __init__(self, linear: Any, dtype: torch.dtype = torch.float32) -> None:
        super().__init__()
        weight, bias = weight_of(linear).to(dtype).contiguous(), linear.bias
        self.packed = torch.ops.mkldnn._reorder_linear_weight(weight, TYPICAL_ROWS)
        # Some models look at the weight's type, and round their states to it.
        self.weight = self.packed if dtype == torch.float32 else linear.weight
        self.bias = None if bias is None else bias.detach().clone()

    def multiply(self, inputs: Tensor, *, gelu: bool = False) -> Tensor:
        rows, count = whole_steps(inputs.to(self.packed.dtype))
        outputs = torch.ops.mkldnn._linear_pointwise(rows, self.packed, self.bias, "none", [], "")
        return activate(outputs[:count], gelu=gelu).view(*inputs.shape[:-1], outputs.shape[1])


def whole_steps(inputs: Tensor) -> tuple[Tensor, int]:
    """The inputs as rows, filled up with zeros to a multiple of `ROW_STEP`, and their number."""
    rows = inputs.reshape(-1, inputs.shape[-1])
    missing = -len(rows) % ROW_STEP
    return nn.functional.pad(rows, (0, 0, 0, missing)) if missing else rows, len(rows)


def back_end() -> tuple[str, Callable[[Any], Product]] | None:
    """Chosen by the kind of processor, not by timing: every run must round alike."""
    if not has_onednn():
        return None
    return ("MKL", MklLinear) if prefers_mkl() else ("oneDNN", OneDnnLinear)


def prefers_mkl() -> bool:
    """With AVX2 alone, MKL is a fifth quicker. It keeps AVX-512 for Intel's processors, though."""
    if not torch.backends.mkl.is_available():
        return False
    description = platform.processor() if os.name == "nt" else ""
    with suppress(OSError):
        description = Path("/proc/cpuinfo").read_text("utf-8")
    return "GenuineIntel" in description or torch.backends.cpu.get_cpu_capability() != "AVX512"


def has_onednn() -> bool:
    return bool(torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled)


def has_bfloat16() -> bool:
    return has_onednn() and bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())


def limit_onednn_cache() -> None:
    """Every shape of batch compiles kernels, and the default 1,024 of them take some 400 MB.

    torch offers no switch but these variables, read when the first kernel is made.
    """
    for variable in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(variable, str(_KERNELS_KEPT))
