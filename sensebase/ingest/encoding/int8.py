"""Linear layers in 8-bit integers on a CPU, made to withstand a transformer's outlier dimensions.

A few dimensions are tens of times larger than the rest, and one scale for a whole batch rounds
the rest away. Here each position has its own scale, so the rest of its batch does not set it.
The largest dimensions stay in float32, as in LLM.int8(), and the others are evened out against
the weights, as in SmoothQuant.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sensebase.ingest.encoding.linears import is_linear, replace_linears, weight_of
from sensebase.ingest.encoding.onednn import TYPICAL_ROWS

# With the bias and the offset, these make a float32 product over 16 columns.
_OUTLIERS = 14
_TINY = 1e-20


class Int8Linear(nn.Module):
    def __init__(self, linear: Any, peaks: Tensor) -> None:
        """`peaks` is (inputs,): the largest magnitude that each dimension had on some text."""
        super().__init__()
        self.weight = linear.weight  # Some models look at it.
        weight = weight_of(linear)
        outputs, inputs = weight.shape

        # Dimensions that were quiet on that text may not be on another, so none counts as small.
        columns = weight.square().mean(dim=0).sqrt()
        columns = columns.clamp(min=float(columns.median()) / 4 + _TINY)
        smoothing = (peaks.clamp(min=float(peaks.median()) + _TINY) / columns).sqrt()
        self.outliers = (peaks / smoothing).topk(min(_OUTLIERS, inputs // 16)).indices
        self.input_scales = smoothing.reciprocal().index_fill_(0, self.outliers, 0)

        smoothed = (weight * smoothing.index_fill_(0, self.outliers, 0)).contiguous()
        self.weight_scales = _reach(smoothed).clamp(min=_TINY) / 127
        rounded = smoothed.div_(self.weight_scales[:, None]).round_()
        self.packed = torch.ops.onednn.qlinear_prepack(
            rounded.to(torch.int8), [TYPICAL_ROWS, inputs]
        )
        self.zero_points = torch.zeros(outputs, dtype=torch.int64)
        bias = torch.zeros(outputs) if linear.bias is None else linear.bias.detach()
        sums = rounded.sum(dim=1) * self.weight_scales
        self.float_rows = torch.cat([bias[None], sums[None], weight[:, self.outliers].T])

    def forward(self, inputs: Tensor) -> Tensor:
        rows = inputs.reshape(-1, inputs.shape[-1])
        scaled = rows * self.input_scales
        # A row is `low + step * level`, with levels from 0 to 255.
        low = scaled.amin(dim=1, keepdim=True).clamp_(max=0)
        step = (scaled.amax(dim=1, keepdim=True).clamp_(min=_TINY) - low) / 255
        scaled.sub_(low - step / 2).div_(step)
        # NumPy truncates to bytes five times as fast as torch.
        levels = torch.from_numpy(scaled.numpy().astype(np.uint8, order="C"))
        outputs: Tensor = torch.ops.onednn.qlinear_pointwise(
            *(levels, 1.0, 0),
            *(self.packed, self.weight_scales, self.zero_points, None),
            *(1.0, 0, torch.float32, "none", [], ""),
        )
        float_columns = torch.cat([torch.ones_like(low), low, rows[:, self.outliers]], dim=1)
        outputs.mul_(step).addmm_(float_columns, self.float_rows)
        return outputs.view(*inputs.shape[:-1], -1)


def _reach(weight: Tensor) -> Tensor:
    """For each row, the largest magnitude of a weight or of the sum of a pair.

    Without VNNI, two neighbouring products are added in 16 bits, and saturate. A pair of weights
    whose sum is at most 128 cannot, and that costs less than the usual remedy of 7-bit weights.
    """
    even = weight.shape[1] // 2 * 2
    pairs = weight[:, 0:even:2] + weight[:, 1:even:2]
    singles = weight.abs().amax(dim=1)
    return torch.maximum(singles, pairs.abs_().amax(dim=1)) if even else singles


def quantize(model: nn.Module, run: Callable[[], object]) -> None:
    """Replace the linear layers that `run` uses, going by the inputs that it gives them."""
    peaks: dict[nn.Module, Tensor] = {}

    def observe(linear: nn.Module, arguments: tuple[Tensor, ...]) -> None:
        rows = arguments[0].reshape(-1, arguments[0].shape[-1])
        if len(rows):
            seen = rows.abs().amax(dim=0)
            peaks[linear] = torch.maximum(seen, peaks.get(linear, seen))

    with ExitStack() as hooks:
        for linear in filter(is_linear, model.modules()):
            hooks.callback(linear.register_forward_pre_hook(observe).remove)
        run()
    replace_linears(
        model, lambda linear: Int8Linear(linear, peaks[linear]) if linear in peaks else linear
    )
