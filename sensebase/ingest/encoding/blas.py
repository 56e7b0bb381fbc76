"""Float32 linear layers through NumPy's OpenBLAS, which beats torch's libraries under AVX2."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np
import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor, nn

from sensebase.ingest.encoding.linears import replace_linears, weight_of

_IN_USE = ContextVar("in_use", default=False)


class BlasLinear(nn.Module):
    def __init__(self, linear: Any) -> None:
        super().__init__()
        # As (inputs, outputs), which is the quicker way round.
        self.matrix = weight_of(linear).T.contiguous()
        self.weight = self.matrix.T if type(linear) is nn.Linear else self.matrix
        self.bias = None if linear.bias is None else linear.bias.detach().clone()

    def forward(self, inputs: Tensor) -> Tensor:
        if not _IN_USE.get():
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


def is_preferred() -> bool:
    return torch.backends.cpu.get_cpu_capability() == "AVX2" and bool(_openblas().lib_controllers)


def use_for_linear_layers(module: nn.Module) -> None:
    replace_linears(module, BlasLinear)


@contextmanager
def in_use() -> Iterator[None]:
    """Meanwhile this thread's layers use OpenBLAS. Otherwise they use torch."""
    token = _IN_USE.set(True)
    try:
        yield
    finally:
        _IN_USE.reset(token)


def on_one_thread() -> AbstractContextManager[object]:
    """Have each product run on the thread that asks for it, in the whole process.

    Only the thread that set the limit can lift it, so a limit already in place is left to it.
    """
    if all(library.num_threads == 1 for library in _openblas().lib_controllers):
        return nullcontext()
    limit: AbstractContextManager[object] = _openblas().limit(limits=1)
    return limit
