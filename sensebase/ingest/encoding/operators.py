"""Quicker linear layers for a CPU, on operators that are private to torch.

No other module names those operators, and a release of torch may drop any of them. Then float32
runs on torch's plain layers, and `fast` takes the next arithmetic that works or is refused.
"""

import os
import platform
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from sensebase.ingest.encoding.linears import Product, weight_of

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

    def multiply(self, inputs: Tensor) -> Tensor:
        rows = inputs.shape[:-1].numel()
        outputs: Tensor = torch.ops.mkl._mkl_linear(
            inputs, self.packed, self.weight, self.bias, rows
        )
        return outputs


class OneDnnLinear(Product):
    """A product through oneDNN, with the weights packed once into the layout that it prefers."""

    def __init__(self, linear: Any, dtype: torch.dtype = torch.float32) -> None:
        super().__init__()
        weight, bias = weight_of(linear).to(dtype).contiguous(), linear.bias
        self.packed = torch.ops.mkldnn._reorder_linear_weight(weight, TYPICAL_ROWS)
        # Some models look at the weight's type, and round their states to it.
        self.weight = self.packed if dtype == torch.float32 else linear.weight
        self.bias = None if bias is None else bias.detach().clone()

    def multiply(self, inputs: Tensor) -> Tensor:
        rows, count = _whole_steps(inputs.to(self.packed.dtype))
        outputs = torch.ops.mkldnn._linear_pointwise(rows, self.packed, self.bias, "none", [], "")
        return cast(Tensor, outputs[:count].view(*inputs.shape[:-1], outputs.shape[1]))


# Dimensions kept in float32. With the bias and the offset they fill 16 columns.
_OUTLIERS = 14
_TINY = 1e-20


class Int8Linear(Product):
    """A product in 8-bit integers on a CPU, made to withstand a transformer's outlier dimensions.

    A few dimensions are tens of times larger than the rest, and one scale for a whole batch rounds
    the rest away. Here each position has its own scale. The largest dimensions stay in float32, as
    in LLM.int8(), and the others are evened out against the weights, as in SmoothQuant.
    """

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
        self.weight_scales = _largest_pair_sums(smoothed).clamp(min=_TINY) / 127
        rounded = smoothed.div_(self.weight_scales[:, None]).round_()
        self.packed = torch.ops.onednn.qlinear_prepack(
            rounded.to(torch.int8), [TYPICAL_ROWS, inputs]
        )
        self.zero_points = torch.zeros(outputs, dtype=torch.int64)
        bias = torch.zeros(outputs) if linear.bias is None else linear.bias.detach()
        sums = rounded.sum(dim=1) * self.weight_scales
        self.float_rows = torch.cat([bias[None], sums[None], weight[:, self.outliers].T])

    def multiply(self, inputs: Tensor) -> Tensor:
        rows = inputs.reshape(-1, inputs.shape[-1])
        scaled = rows * self.input_scales
        # A row is `low + step * level`, with levels from 0 to 255.
        low = scaled.amin(dim=1, keepdim=True).clamp_(max=0)
        step = (scaled.amax(dim=1, keepdim=True).clamp_(min=_TINY) - low) / 255
        scaled.mul_(step.reciprocal()).add_(0.5 - low / step)
        # NumPy truncates to bytes five times as fast as torch.
        levels, count = _whole_steps(torch.from_numpy(scaled.numpy().astype(np.uint8, order="C")))
        outputs: Tensor = torch.ops.onednn.qlinear_pointwise(
            *(levels, 1.0, 0),
            *(self.packed, self.weight_scales, self.zero_points, None),
            *(1.0, 0, torch.float32, "none", [], ""),
        )[:count]
        outliers = rows.index_select(1, self.outliers)
        float_columns = torch.cat([torch.ones_like(low), low, outliers], dim=1)
        outputs.mul_(step).addmm_(float_columns, self.float_rows)
        return outputs.view(*inputs.shape[:-1], -1)


def _largest_pair_sums(weight: Tensor) -> Tensor:
    """For each row, the largest magnitude of a weight or of the sum of a pair.

    Without VNNI, two neighbouring products are added in 16 bits, and saturate. A pair of weights
    whose sum is at most 128 cannot, and that costs less than the usual remedy of 7-bit weights.
    """
    even = weight.shape[1] // 2 * 2
    pairs = weight[:, 0:even:2] + weight[:, 1:even:2]
    singles = weight.abs().amax(dim=1)
    return torch.maximum(singles, pairs.abs_().amax(dim=1)) if even else singles


def _whole_steps(inputs: Tensor) -> tuple[Tensor, int]:
    """The inputs as rows, filled up with zeros to a multiple of `ROW_STEP`, and their number."""
    rows = inputs.reshape(-1, inputs.shape[-1])
    missing = -len(rows) % ROW_STEP
    return nn.functional.pad(rows, (0, 0, 0, missing)) if missing else rows, len(rows)


def back_end() -> tuple[str, Callable[[Any], Product]]:
    """Chosen by the kind of processor, not by timing: every run must round alike."""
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
    return has_onednn() and _holds(lambda: torch.ops.mkldnn._is_mkldnn_bf16_supported())


def processor_arithmetics() -> list[str]:
    """The quicker arithmetics that oneDNN has instructions for here, best first."""
    int8 = ["int8"] if has_onednn() and _holds(lambda: torch.cpu._is_avx2_supported()) else []
    if has_bfloat16() and _holds(lambda: torch.cpu._is_amx_tile_supported()):
        return ["bfloat16", *int8]
    if has_bfloat16() and (
        _holds(lambda: torch.cpu._is_avx512_bf16_supported())
        or _holds(lambda: torch.ops.mkldnn._is_mkldnn_acl_supported())
    ):
        return [*int8, "bfloat16"]
    return int8


def _holds(test: Callable[[], object]) -> bool:
    """False if this release of torch has no such test."""
    try:
        return bool(test())
    except AttributeError:
        return False


def limit_onednn_cache() -> None:
    """Every shape of batch compiles kernels, and the default 1,024 of them take some 400 MB.

    torch offers no switch but these variables, read when the first kernel is made.
    """
    for variable in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(variable, str(_KERNELS_KEPT))
