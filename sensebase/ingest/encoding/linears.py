"""Finds a model's linear layers, which do nearly all its work, and makes them quicker on a CPU."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np
import torch
from threadpoolctl import ThreadpoolController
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


_USING_BLAS = ContextVar("using_blas", default=False)


class BlasLinear(nn.Module):
    """A product through NumPy's OpenBLAS, which beats torch's libraries under AVX2."""

    def __init__(self, linear: Any) -> None:
        super().__init__()
        # OpenBLAS is quicker with the matrix laid out as (inputs, outputs).
        self.matrix = weight_of(linear).T.contiguous()
        self.weight = self.matrix.T if type(linear) is nn.Linear else self.matrix
        self.bias = None if linear.bias is None else linear.bias.detach().clone()

    def forward(self, inputs: Tensor) -> Tensor:
        if not _USING_BLAS.get():
            return nn.functional.linear(inputs, self.matrix.T, self.bias)
        rows = inputs.reshape(-1, inputs.shape[-1])
        outputs = rows.new_empty(len(rows), self.matrix.shape[1])
        np.matmul(rows.numpy(), self.matrix.numpy(), out=outputs.numpy())
        if self.bias is not None:
            outputs += self.bias
        return outputs.view(*inputs.shape[:-1], outputs.shape[1])


@cache
def _openblas() -> ThreadpoolController:
    # A build on OpenMP may share its thread count with torch.
    return ThreadpoolController().select(internal_api="openblas").select(threading_layer="pthreads")


def prefers_blas() -> bool:
    return torch.backends.cpu.get_cpu_capability() == "AVX2" and bool(_openblas().lib_controllers)


@contextmanager
def using_blas() -> Iterator[None]:
    """Inside this block the calling thread's `BlasLinear` layers use OpenBLAS, not torch."""
    token = _USING_BLAS.set(True)
    try:
        yield
    finally:
        _USING_BLAS.reset(token)


def blas_on_one_thread() -> AbstractContextManager[object]:
    """Have each product run on the thread that asks for it, in the whole process.

    Only the thread that set the limit can lift it, so a limit already in place is left to it.
    """
    if all(library.num_threads == 1 for library in _openblas().lib_controllers):
        return nullcontext()
    limit: AbstractContextManager[object] = _openblas().limit(limits=1)
    return limit


# The packed layout is chosen for about this many rows, and works for any number.
TYPICAL_ROWS = 512
_KERNELS_KEPT = 64


class PackedLinear(nn.Module):
    """A product through oneDNN, with the weights packed once into the layout that it prefers."""

    def __init__(self, linear: Any) -> None:
        super().__init__()
        weight, bias = weight_of(linear), linear.bias
        self.weight = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), TYPICAL_ROWS)
        self.bias = None if bias is None else bias.detach().clone()

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = torch.ops.mkldnn._linear_pointwise(
            inputs, self.weight, self.bias, "none", [], ""
        )
        return outputs


def has_onednn() -> bool:
    return bool(torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled)


def limit_onednn_cache() -> None:
    """Every shape of batch compiles kernels, and the default 1,024 of them take some 400 MB.

    torch offers no switch but these variables, read when the first kernel is made.
    """
    for variable in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(variable, str(_KERNELS_KEPT))
