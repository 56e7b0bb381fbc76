"""`--fast`: quicker arithmetic in the linear layers, used only while it keeps the vectors."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from threading import Event
from typing import Any

import torch
from torch import Tensor, nn

from sensebase.errors import ModelError
from sensebase.ingest.encoding import int8, onednn
from sensebase.ingest.encoding.devices import device_kind, is_out_of_memory
from sensebase.ingest.encoding.linears import replace_linears, weight_of
from sensebase.ingest.encoding.network import Network, Rows
from sensebase.ingest.encoding.probe_text import CALIBRATION, TRIAL
from sensebase.ingest.encoding.quiet import first_line
from sensebase.ingest.encoding.template import Filled
from sensebase.ingest.encoding.tokenizer import Tokenizer
from sensebase.messages import option

logger = logging.getLogger(__name__)

# The mean cosine to float32 that every layer must keep on the trial text. A spot check of the
# corpus has fewer words, so it is allowed more.
_TRIAL_COSINE = 0.99
_SPOT_COSINE = 0.98
_LONGEST_PROBE = 48


class FastRefusedError(ModelError):
    """This device has no quicker arithmetic that keeps this model's vectors."""


class HalfLinear(nn.Module):
    """A product in 16 bits. Norms, attention and the residual stream stay in float32."""

    def __init__(self, linear: Any, dtype: torch.dtype) -> None:
        super().__init__()
        self.weight = linear.weight  # Some models look at it.
        self.rounded = weight_of(linear).to(dtype).contiguous()
        self.bias = linear.bias

    def forward(self, inputs: Tensor) -> Tensor:
        outputs = nn.functional.linear(inputs.to(self.rounded.dtype), self.rounded).float()
        return outputs if self.bias is None else outputs.add_(self.bias)


def arithmetics(device: str) -> list[str]:
    """Those that the device has instructions for, in the order to try them in."""
    kind = device_kind(device)
    if kind == "cuda":
        major, _ = torch.cuda.get_device_capability(device)
        # bfloat16 cannot overflow. Before Volta, 16 bits were no quicker.
        return ["bfloat16", "float16"] if major >= 8 else ["float16"] if major == 7 else []
    if kind != "cpu":
        return ["float16"]
    if not onednn.is_available():
        return []
    has = _processor_features()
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


class Fast:
    """The first of a device's arithmetics that keeps a model's vectors, and the check on it.

    Attributes:
        network: the model in that arithmetic.
        arithmetic: its name.
    """

    def __init__(self, exact: Network, tokenizer: Tokenizer, *, limit: int) -> None:
        self._exact, self._source = exact, exact.checkpoint.source
        self._layers = range(exact.checkpoint.layers + 1)
        candidates = arithmetics(exact.device)
        if not candidates:
            raise FastRefusedError(
                f"{option('fast', True)} needs instructions for int8 or 16-bit products, and this "
                f"{exact.device} has none that sensebase can use. Embed with "
                f"{option('fast', False)}."
            )
        room = max(1, min(limit, _LONGEST_PROBE) - len(tokenizer.single.specials))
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
            f"{option('fast', True)} cannot keep the vectors of {self._source!r} on this "
            f"{exact.device}: {'; '.join(failures)}. Embed with {option('fast', False)}."
        )

    def spot_check(self, ids: Rows, segment_ids: Rows, layers: Sequence[int], stop: Event) -> None:
        """Refuse to go on if some of the corpus's own sentences fare worse than the trial text."""
        actual, expected = (
            _vectors(network, ids, segment_ids, layers, stop)
            for network in (self.network, self._exact)
        )
        if failure := self._shortfall(actual, expected, layers, _SPOT_COSINE):
            raise FastRefusedError(
                f"{option('fast', True)} does not keep the vectors of {self._source!r} on this "
                f"text: {failure}. Embed it with {option('fast', False)}, and {option('name')} "
                "another name."
            )

    def _converted(self, arithmetic: str) -> Network:
        network = self._exact.twin()
        if arithmetic == "int8":
            ids, segment_ids = _rows(self._calibration)
            int8.quantize(network.model, lambda: _vectors(network, ids, segment_ids, self._layers))
        else:
            dtype = getattr(torch, arithmetic)
            replace_linears(network.model, lambda linear: HalfLinear(linear, dtype))
        return network

    def _shortfall(
        self, actual: Tensor, expected: Tensor, layers: Sequence[int], floor: float
    ) -> str | None:
        """Cosines are also taken about a layer's centre: in some models all raw ones are near 1."""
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
        return (
            f"in {self.arithmetic}, layer {layers[worst]} has a mean cosine of "
            f"{cosines[worst]:.3f} to float32, and needs {floor}"
        )


def _rows(inputs: Sequence[Filled]) -> tuple[Rows, Rows]:
    return [row.ids for row in inputs], [row.segment_ids for row in inputs]


def _vectors(
    network: Network, ids: Rows, segment_ids: Rows, layers: Sequence[int], stop: Event | None = None
) -> Tensor:
    """(layers, positions, dimension), without the padding."""
    states = torch.stack(network.states(ids, segment_ids, layers, stop))
    return torch.cat([states[:, number, : len(row)] for number, row in enumerate(ids)], dim=1)
