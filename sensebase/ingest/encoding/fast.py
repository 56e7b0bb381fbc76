"""Quicker arithmetic in the linear layers, used only while it keeps the vectors."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from threading import Event
from typing import Any

import torch
from torch import Tensor, nn

from sensebase.ingest.encoding import operators
from sensebase.ingest.encoding.devices import device_kind, is_out_of_memory
from sensebase.ingest.encoding.encoder import FastRefusedError
from sensebase.ingest.encoding.linears import Product, is_linear, replace_linears, weight_of
from sensebase.ingest.encoding.network import Network
from sensebase.ingest.encoding.operators import Int8Linear, OneDnnLinear
from sensebase.ingest.encoding.quiet import first_line
from sensebase.ingest.encoding.tokenizer import InputIds, Tokenizer
from sensebase.messages import option

# The mean cosine to float32 that every layer must keep on the trial text. A spot check of the
# corpus has fewer words, so it is allowed more.
_TRIAL_COSINE = 0.99
_SPOT_COSINE = 0.98
_LONGEST_PROBE = 48


class HalfLinear(Product):
    """A product in 16 bits. Norms, attention and the residual stream stay in float32."""

    def __init__(self, linear: Any, dtype: torch.dtype) -> None:
        super().__init__()
        self.weight = linear.weight  # Some models look at it.
        self.rounded = weight_of(linear).to(dtype).contiguous()
        self.bias = linear.bias

    def multiply(self, inputs: Tensor) -> Tensor:
        outputs = nn.functional.linear(inputs.to(self.rounded.dtype), self.rounded).float()
        return outputs if self.bias is None else outputs.add_(self.bias)


def arithmetics(device: str) -> list[str]:
    """The quicker arithmetics that the device has instructions for, best first."""
    kind = device_kind(device)
    if kind == "cuda":
        major, _ = torch.cuda.get_device_capability(device)
        # bfloat16 cannot overflow. Before Volta, 16 bits were no quicker.
        return ["bfloat16", "float16"] if major >= 8 else ["float16"] if major == 7 else []
    return operators.processor_arithmetics() if kind == "cpu" else ["float16"]


class FastNetwork:
    """The first of a device's arithmetics that keeps a model's vectors, and the check on it.

    Attributes:
        network: the model in that arithmetic.
        exact: the model in float32.
        arithmetic: its name.
    """

    def __init__(self, exact: Network, tokenizer: Tokenizer) -> None:
        self.exact, source = exact, exact.checkpoint.source
        self._layers = range(exact.layers + 1)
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
        expected = torch.stack(exact.states(trial, self._layers))
        self._centres = expected.median(dim=1, keepdim=True).values

        failures = []
        for self.arithmetic in candidates:
            try:
                self.network = self._converted(self.arithmetic)
                actual = torch.stack(self.network.states(trial, self._layers))
            except Exception as error:  # The int8 operators are private to torch.
                if is_out_of_memory(error):
                    raise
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
        self, batch: Sequence[InputIds], layers: Sequence[int], stop: Event
    ) -> str | None:
        """Why some of the corpus's own sentences fare too badly, or None if they do not."""
        actual = torch.stack(self.network.states(batch, layers, stop))
        expected = torch.stack(self.exact.states(batch, layers, stop))
        return self._shortfall(actual, expected, layers, _SPOT_COSINE)

    def _converted(self, arithmetic: str) -> Network:
        network = self.exact.copy_for_thread()
        if arithmetic == "int8":
            quantize(network.model, lambda: network.states(self._calibration, self._layers))
            return network
        packs = network.device == "cpu" and arithmetic == "bfloat16" and operators.has_bfloat16()
        replacement, dtype = OneDnnLinear if packs else HalfLinear, getattr(torch, arithmetic)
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
            hooks.enter_context(linear.register_forward_pre_hook(observe))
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
