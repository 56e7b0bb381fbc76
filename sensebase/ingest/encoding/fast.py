"""Quicker arithmetic in the linear layers, used only while it keeps the vectors."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from threading import Event
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sensebase.errors import ModelError
from sensebase.ingest.encoding import linears
from sensebase.ingest.encoding.devices import device_kind, is_out_of_memory
from sensebase.ingest.encoding.linears import (
    TYPICAL_ROWS,
    OneDnnLinear,
    Product,
    activate,
    is_linear,
    replace_linears,
    weight_of,
    whole_steps,
)
from sensebase.ingest.encoding.network import IdRows, Network
from sensebase.ingest.encoding.quiet import first_line
from sensebase.ingest.encoding.tokenizer import FilledTemplate, Tokenizer
from sensebase.messages import option

logger = logging.getLogger(__name__)

# The mean cosine to float32 that every layer must keep on the trial text. A spot check of the
# corpus has fewer words, so it is allowed more.
_TRIAL_COSINE = 0.99
_SPOT_COSINE = 0.98
_LONGEST_PROBE = 48


class FastRefusedError(ModelError):
    """This device has no quicker arithmetic that keeps this model's vectors."""


class HalfLinear(Product):
    """A product in 16 bits. Norms, attention and the residual stream stay in float32."""

    def __init__(self, linear: Any, dtype: torch.dtype) -> None:
        super().__init__()
        self.weight = linear.weight  # Some models look at it.
        self.rounded = weight_of(linear).to(dtype).contiguous()
        self.bias = linear.bias

    def multiply(self, inputs: Tensor, *, gelu: bool = False) -> Tensor:
        outputs = nn.functional.linear(inputs.to(self.rounded.dtype), self.rounded).float()
        return activate(outputs if self.bias is None else outputs.add_(self.bias), gelu=gelu)


def arithmetics(device: str) -> list[str]:
    """The quicker arithmetics that the device has instructions for, best first."""
    kind = device_kind(device)
    if kind == "cuda":
        major, _ = torch.cuda.get_device_capability(device)
        # bfloat16 cannot overflow. Before Volta, 16 bits were no quicker.
        return ["bfloat16", "float16"] if major >= 8 else ["float16"] if major == 7 else []
    if kind != "cpu":
        return ["float16"]
    if not linears.has_onednn():
        return []
    has = _processor_features()
    if not linears.has_bfloat16():  # oneDNN may have been told to use only older instructions.
        has &= {"avx2"}
    wanted = [
        ("bfloat16", "amx_bf16"),
        ("int8", "avx2"),
        ("bfloat16", "avx512_bf16"),
        ("bfloat16", "arm_bf16"),
    ]
    return list(dict.fromkeys(name for name, feature in wanted if feature in has))


def _processor_features() -> set[str]:
    # torch has only private names for these in some of the versions that we support.
    tests = {
        "amx_bf16": lambda: torch.cpu._is_amx_tile_supported(),
        "avx2": lambda: torch.cpu._is_avx2_supported(),
        "avx512_bf16": lambda: torch.cpu._is_avx512_bf16_supported(),
        "arm_bf16": lambda: (
            torch.ops.mkldnn._is_mkldnn_acl_supported()
            and torch.ops.mkldnn._is_mkldnn_bf16_supported()
        ),
    }
    return {feature for feature, test in tests.items() if _holds(test)}


def _holds(test: Callable[[], object]) -> bool:
    try:
        return bool(test())
    except AttributeError:
        return False


class FastNetwork:
    """The first of a device's arithmetics that keeps a model's vectors, and the check on it.

    Attributes:
        network: the model in that arithmetic.
        exact: the model in float32.
        arithmetic: its name.
    """

    def __init__(self, exact: Network, tokenizer: Tokenizer) -> None:
        self.exact, source = exact, exact.checkpoint.source
        self._layers = range(exact.checkpoint.layers + 1)
        candidates = arithmetics(exact.device)
        if not candidates:
            raise FastRefusedError(
                f"{option('fast', True)} needs instructions for int8 or 16-bit products, and this "
                f"{exact.device} has none that sensebase can use. Embed with "
                f"{option('fast', False)}."
            )
        room = max(1, min(exact.limit, _LONGEST_PROBE) - len(tokenizer.single.specials))
        self._calibration, trial = (
            [tokenizer.single.fill([ids[:room]]) for ids in tokenizer.ids(texts) if ids]
            for texts in (CALIBRATION, TRIAL)
        )
        expected = _vectors(exact, *_rows(trial), self._layers)
        self._centres = expected.median(dim=1, keepdim=True).values

        failures = []
        for self.arithmetic in candidates:
            try:
                self.network = self._converted(self.arithmetic)
                actual = _vectors(self.network, *_rows(trial), self._layers)
            except Exception as error:  # The int8 operators are private to torch.
                if is_out_of_memory(error):
                    raise
                logger.debug("%s cannot run this model", self.arithmetic, exc_info=True)
                failures.append(f"{self.arithmetic} does not run ({first_line(error)})")
                continue
            failure = self._shortfall(actual, expected, self._layers, _TRIAL_COSINE)
            if failure is None:
                return
            failures.append(failure)
        raise FastRefusedError(
            f"{option('fast', True)} cannot keep the vectors of {source!r} on this "
            f"{exact.device}: {'; '.join(failures)}. Embed with {option('fast', False)}."
        )

    def spot_check(
        self, ids: IdRows, segment_ids: IdRows, layers: Sequence[int], stop: Event
    ) -> str | None:
        """Why some of the corpus's own sentences fare too badly, or None if they do not."""
        actual, expected = (
            _vectors(network, ids, segment_ids, layers, stop)
            for network in (self.network, self.exact)
        )
        return self._shortfall(actual, expected, layers, _SPOT_COSINE)

    def _converted(self, arithmetic: str) -> Network:
        network = self.exact.copy_for_thread()
        if arithmetic == "int8":
            ids, segment_ids = _rows(self._calibration)
            quantize(network.model, lambda: _vectors(network, ids, segment_ids, self._layers))
        else:
            dtype = getattr(torch, arithmetic)
            packs = network.device == "cpu" and arithmetic == "bfloat16" and linears.has_bfloat16()
            replacement = OneDnnLinear if packs else HalfLinear
            replace_linears(network.model, lambda linear: replacement(linear, dtype))
        return network

    def _shortfall(
        self, actual: Tensor, expected: Tensor, layers: Sequence[int], floor: float
    ) -> str | None:
        """Why the vectors are not close enough to float32's, or None if they are."""
        # In some models all raw cosines are near 1, so they are also taken about a layer's centre.
        centres = self._centres[list(layers)]
        raw, centred = (
            torch.cosine_similarity(actual - origin, expected - origin, dim=-1).nan_to_num(0)
            for origin in (0, centres)
        )
        # Below the first block nothing is rounded, and a vector there can be the centre itself.
        cosines = torch.minimum(raw, centred).where((actual != expected).any(-1), 1).mean(dim=1)
        worst = int(cosines.argmin())
        if cosines[worst] >= floor:
            return None
        # Rounding up could show the very figure that is needed.
        shown = (cosines[worst] * 1000).floor() / 1000
        return (
            f"in {self.arithmetic}, layer {layers[worst]} has a mean cosine of "
            f"{shown:.3f} to float32, and needs {floor}"
        )


def _rows(inputs: Sequence[FilledTemplate]) -> tuple[IdRows, IdRows]:
    return [row.ids for row in inputs], [row.segment_ids for row in inputs]


def _vectors(
    network: Network,
    ids: IdRows,
    segment_ids: IdRows,
    layers: Sequence[int],
    stop: Event | None = None,
) -> Tensor:
    """(layers, positions, dimension)"""
    return torch.stack(network.states(ids, segment_ids, layers, stop))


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

    def multiply(self, inputs: Tensor, *, gelu: bool = False) -> Tensor:
        rows = inputs.reshape(-1, inputs.shape[-1])
        scaled = rows * self.input_scales
        # A row is `low + step * level`, with levels from 0 to 255.
        low = scaled.amin(dim=1, keepdim=True).clamp_(max=0)
        step = (scaled.amax(dim=1, keepdim=True).clamp_(min=_TINY) - low) / 255
        scaled.mul_(step.reciprocal()).add_(0.5 - low / step)
        # NumPy truncates to bytes five times as fast as torch.
        levels, count = whole_steps(torch.from_numpy(scaled.numpy().astype(np.uint8, order="C")))
        outputs: Tensor = torch.ops.onednn.qlinear_pointwise(
            *(levels, 1.0, 0),
            *(self.packed, self.weight_scales, self.zero_points, None),
            *(1.0, 0, torch.float32, "none", [], ""),
        )[:count]
        outliers = rows.index_select(1, self.outliers)
        float_columns = torch.cat([torch.ones_like(low), low, outliers], dim=1)
        outputs.mul_(step).addmm_(float_columns, self.float_rows)
        return activate(outputs, gelu=gelu).view(*inputs.shape[:-1], -1)


def _largest_pair_sums(weight: Tensor) -> Tensor:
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


# Fixed text to calibrate and try the arithmetic on, so that no vector depends on the corpus.
CALIBRATION = (
    "The harbour office said on Tuesday that 14 ships, most of them Dutch, were still waiting.",
    '"Don\'t touch it!" she whispered; but he had already opened the box.',
    "Each sample (see Table 3) was dried at 60 degrees, weighed, and stored in the dark.",
    "Why would anyone believe a promise like that?",
    "chapter two",
    "Der alte Müller wollte die Brücke nicht überqueren, mais il n'avait pas le choix.",
    "Вчера мы долго говорили о погоде. 他们明天早上坐火车去北京。",
    "وصل القطار متأخرا. बच्चे बाहर खेल रहे हैं।",
)

TRIAL = (
    "After the flood, the council voted to raise the bank of the river by another two feet.",
    "I think you're wrong - it wasn't Mrs. Okafor who called, it was her brother.",
    "Interest rates fell 0.5% in 1987, although few economists had expected any change.",
    "Stir well and serve cold.",
    "Los niños volvieron a casa antes de que empezara a llover.",
    "Эта книга стоит слишком дорого. 我不知道他在哪里。",
)
