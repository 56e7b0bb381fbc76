"""Stand-ins for a model's linear layers, which do nearly all its work.

Those for a CPU use operators that are private to torch. No other module names them, and a release
of torch may drop any. Then float32 runs on torch's plain layers, and `fast` takes the next
arithmetic that works or is refused.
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
from transformers.pytorch_utils import Conv1D

# The packed layout is chosen for about this many rows, and works for any number.
TYPICAL_ROWS = 1024
# oneDNN compiles a kernel for each number of rows, which can take as long as the product itself.
ROW_STEP = 32


def is_linear(module: nn.Module) -> bool:
    # Exact types: a subclass may compute something else.
    return type(module) in (nn.Linear, Conv1D)


def replace_linears(model: nn.Module, replacement: Callable[[Any], nn.Module]) -> None:
    """In place and one at a time, so that the weights need never be held twice."""
    for name in [name for name, module in model.named_modules() if is_linear(module)]:
        model.set_submodule(name, replacement(model.get_submodule(name)))


def _weight(linear: Any) -> Tensor:
    """(outputs, inputs)"""
    return cast(Tensor, linear.weight.T if type(linear) is Conv1D else linear.weight).contiguous()


class Product(nn.Module):
    """What stands in for a linear layer."""

    def __init__(self, linear: Any) -> None:
        super().__init__()
        self.weight, self.bias = linear.weight.detach(), linear.bias  # Some models look at them.

    def multiply(self, inputs: Tensor) -> Any:
        """The layer's outputs, in float32 or in 16 bits."""
        raise NotImplementedError

    def forward(self, inputs: Tensor) -> Any:
        return self.multiply(inputs).float()


class HalfLinear(Product):
    """A product in 16 bits, on any device. What lies between the products stays in float32."""

    def __init__(self, linear: Any, dtype: torch.dtype) -> None:
        super().__init__(linear)
        self.rounded = _weight(linear).to(dtype)

    def multiply(self, inputs: Tensor) -> Tensor:
        outputs = nn.functional.linear(inputs.to(self.rounded.dtype), self.rounded).float()
        return outputs if self.bias is None else outputs.add_(self.bias)


class MklLinear(Product):
    """A float32 product through MKL, with the weights packed once."""

    def __init__(self, linear: Any) -> None:
        super().__init__(linear)
        weight = _weight(linear)
        self.packed = torch.ops.mkl._mkl_reorder_linear_weight(weight, TYPICAL_ROWS)
        # The operator wants the plain weights too, but reads only their shape. A model that
        # computes with them gives NaN, and is then run as it was loaded.
        self.weight = torch.tensor(torch.nan).expand(weight.shape)

    def multiply(self, inputs: Tensor) -> Any:
        rows = inputs.shape[:-1].numel()
        return torch.ops.mkl._mkl_linear(inputs, self.packed, self.weight, self.bias, rows)


class OneDnnLinear(Product):
    """A product through oneDNN, with the weights packed once into the layout that it prefers."""

    def __init__(self, linear: Any, dtype: torch.dtype = torch.float32) -> None:
        super().__init__(linear)
        weight = _weight(linear).to(dtype)
        self.packed = torch.ops.mkldnn._reorder_linear_weight(weight, TYPICAL_ROWS)
        if dtype == torch.float32:  # Otherwise some models would round their states to its type.
            self.weight = self.packed

    def multiply(self, inputs: Tensor) -> Any:
        rows = inputs.to(self.packed.dtype).reshape(-1, inputs.shape[-1])
        product = torch.ops.mkldnn._linear_pointwise
        outputs = product(_whole_steps(rows), self.packed, self.bias, "none", [], "")
        return outputs[: len(rows)].view(*inputs.shape[:-1], -1)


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
        super().__init__(linear)
        weight = _weight(linear)
        outputs, inputs = weight.shape

        # Dimensions that were quiet on that text may not be on another, so none counts as small.
        columns = weight.square().mean(dim=0).sqrt()
        columns = columns.clamp(min=float(columns.median()) / 4 + _TINY)
        smoothing = (peaks.clamp(min=float(peaks.median()) + _TINY) / columns).sqrt()
        self.outliers = (peaks / smoothing).topk(min(_OUTLIERS, inputs // 16)).indices
        self.input_scales = smoothing.reciprocal().index_fill_(0, self.outliers, 0)

        smoothed = weight * smoothing.index_fill_(0, self.outliers, 0)
        self.weight_scales = _largest_pair_sums(smoothed).clamp(min=_TINY) / 127
        rounded = smoothed.div_(self.weight_scales[:, None]).round_()
        self.packed = torch.ops.onednn.qlinear_prepack(rounded.char(), [TYPICAL_ROWS, inputs])
        self.zero_points = torch.zeros(outputs, dtype=torch.int64)
        bias = torch.zeros(outputs) if self.bias is None else self.bias
        sums = rounded.sum(dim=1) * self.weight_scales
        self.float_rows = torch.cat([bias[None], sums[None], weight[:, self.outliers].T])

    def multiply(self, inputs: Tensor) -> Any:
        rows = inputs.reshape(-1, inputs.shape[-1])
        scaled = rows * self.input_scales
        # A row is `low + step * level`, with levels from 0 to 255.
        low = scaled.amin(dim=1, keepdim=True).clamp_(max=0)
        step = (scaled.amax(dim=1, keepdim=True).clamp_(min=_TINY) - low) / 255
        scaled.mul_(step.reciprocal()).add_(0.5 - low / step)
        # NumPy truncates to bytes five times as fast as torch.
        levels = torch.from_numpy(scaled.numpy().astype(np.uint8, order="C"))
        outputs = torch.ops.onednn.qlinear_pointwise(
            *(_whole_steps(levels), 1.0, 0),
            *(self.packed, self.weight_scales, self.zero_points, None),
            *(1.0, 0, torch.float32, "none", [], ""),
        )[: len(rows)]
        columns = torch.cat([torch.ones_like(low), low, rows.index_select(1, self.outliers)], dim=1)
        return outputs.mul_(step).addmm_(columns, self.float_rows).view(*inputs.shape[:-1], -1)


def _largest_pair_sums(weight: Tensor) -> Tensor:
    """For each row, the largest magnitude of a weight or of the sum of a pair.

    Without VNNI, two neighbouring products are added in 16 bits, and saturate. A pair of weights
    whose sum is at most 128 cannot, and that costs less than the usual remedy of 7-bit weights.
    """
    pairs = nn.functional.pad(weight, (0, weight.shape[1] % 2)).view(len(weight), -1, 2).sum(dim=2)
    return torch.maximum(weight.abs().amax(dim=1), pairs.abs_().amax(dim=1))


def _whole_steps(rows: Tensor) -> Tensor:
    """Filled up with zeros to a multiple of `ROW_STEP`."""
    missing = -len(rows) % ROW_STEP
    return nn.functional.pad(rows, (0, 0, 0, missing)) if missing else rows.contiguous()


def prefers_mkl() -> bool:
    """With AVX2 alone, MKL is a fifth quicker. It keeps AVX-512 for Intel's processors, though.

    The choice goes by the kind of processor and not by timing, since every run must round alike.
    """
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


def arithmetics(device: str) -> list[str]:
    """The quicker arithmetics that the device has instructions for, best first."""
    if device.startswith("cuda"):
        major, _ = torch.cuda.get_device_capability(device)
        # bfloat16 cannot overflow. Before Volta, 16 bits were no quicker.
        return ["bfloat16", "float16"] if major >= 8 else ["float16"] if major == 7 else []
    if device != "cpu":
        return ["float16"]
    int8 = ["int8"] if has_onednn() and _holds(lambda: torch.cpu._is_avx2_supported()) else []
    if not has_bfloat16():
        return int8
    if _holds(lambda: torch.cpu._is_amx_tile_supported()):
        return ["bfloat16", *int8]
    on_arm = _holds(lambda: torch.ops.mkldnn._is_mkldnn_acl_supported())
    is_quick = on_arm or _holds(lambda: torch.cpu._is_avx512_bf16_supported())
    return [*int8, "bfloat16"] if is_quick else int8


def _holds(test: Callable[[], object]) -> bool:
    """False if this release of torch has no such test."""
    with suppress(AttributeError):
        return bool(test())
    return False


def limit_onednn_cache() -> None:
    """Every shape of batch compiles kernels, and the default 1,024 of them take some 400 MB.

    torch offers no switch but these variables, read when the first kernel is made.
    """
    for variable in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(variable, "128")
