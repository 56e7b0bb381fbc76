"""Quicker arithmetic in the linear layers, used only while it keeps the vectors."""

from collections.abc import Sequence
from contextlib import ExitStack

import torch
from torch import Tensor, nn

from sensebase.ingest.encoding import operators
from sensebase.ingest.encoding.devices import is_out_of_memory
from sensebase.ingest.encoding.engine import Batch
from sensebase.ingest.encoding.network import Network
from sensebase.ingest.encoding.operators import arithmetics
from sensebase.ingest.encoding.quiet import first_line
from sensebase.ingest.encoding.tokenizer import Tokenizer

# The mean cosine to float32 that every layer must keep on the trial text. A spot check of the
# corpus has fewer words, so it is allowed more.
_TRIAL_COSINE, _SPOT_COSINE = 0.99, 0.98
_LONGEST_PROBE = 48


class FastTrial:
    """Compares copies of a network in other arithmetics with the network itself."""

    def __init__(self, exact: Network, tokenizer: Tokenizer) -> None:
        self._exact, self._layers = exact, range(exact.layers + 1)
        room = max(1, min(exact.limit, _LONGEST_PROBE) - tokenizer.single.special_count)
        self._calibration, self._trial = (
            [tokenizer.single.fill(ids[:room]) for ids in tokenizer.ids(texts) if ids]
            for texts in (CALIBRATION, TRIAL)
        )
        self._centres: dict[int, Tensor] = {}

    def choose(self) -> tuple[Network | None, str | None]:
        """The copy in the first of the device's arithmetics that passes, or else why none does."""
        failures = []
        for arithmetic in arithmetics(self._exact.device):
            try:
                fast = self._converted(arithmetic)
                failure = self.shortfall(fast, self._trial, self._layers, _TRIAL_COSINE)
            except Exception as error:  # The int8 operators are private to torch.
                if is_out_of_memory(error):
                    raise
                failure = f"in {arithmetic}, it does not run ({first_line(error)})"
            if not failure:
                return fast, None
            failures.append(failure)
        return None, "; ".join(failures) or "it has no int8 or 16-bit products that can be used"

    def _converted(self, arithmetic: str) -> Network:
        fast = self._exact.twin()
        fast.arithmetic, dtype = arithmetic, getattr(torch, arithmetic)
        peaks = self._input_peaks(fast) if arithmetic == "int8" else {}

        def replacement(linear: nn.Module) -> nn.Module:
            if arithmetic == "int8":
                return operators.Int8Linear(linear, peaks[linear]) if linear in peaks else linear
            if arithmetic == "bfloat16" and fast.device == "cpu" and operators.has_bfloat16():
                return operators.OneDnnLinear(linear, dtype)
            return operators.HalfLinear(linear, dtype)

        operators.replace_linears(fast.model, replacement)
        return fast

    def _input_peaks(self, network: Network) -> dict[nn.Module, Tensor]:
        """For each linear layer in use, the largest magnitude in each dimension of its inputs."""
        peaks: dict[nn.Module, Tensor] = {}

        def observe(linear: nn.Module, arguments: tuple[Tensor, ...]) -> None:
            if arguments[0].numel():
                seen = arguments[0].reshape(-1, arguments[0].shape[-1]).abs().amax(dim=0)
                peaks[linear] = torch.maximum(seen, peaks.get(linear, seen))

        with ExitStack() as hooks:
            for linear in filter(operators.is_linear, network.model.modules()):
                hooks.enter_context(linear.register_forward_pre_hook(observe))
            network.states(self._calibration, self._layers)
        return peaks

    def shortfall(
        self, fast: Network, batch: Batch, layers: Sequence[int], floor: float = _SPOT_COSINE
    ) -> str | None:
        """Why its vectors are not close enough to float32's, or None if they are."""
        actual, expected = (torch.stack(n.states(batch, layers)) for n in (fast, self._exact))
        # In some models all raw cosines are near 1, so they are also taken about a layer's centre.
        # That is found once, on the trial text.
        self._centres = self._centres or dict(enumerate(expected.median(dim=1).values))
        centres = torch.stack([self._centres[layer] for layer in layers])[:, None]
        raw, centred = (
            torch.cosine_similarity(actual - origin, expected - origin, dim=-1).nan_to_num(0)
            for origin in (0, centres)
        )
        # Below the first block nothing is rounded, and a vector there can be the centre itself.
        cosines = torch.minimum(raw, centred).where((actual != expected).any(-1), 1).mean(dim=1)
        if cosines.min() >= floor:
            return None
        # Rounding up could show the very figure that is needed.
        worst, shown = layers[int(cosines.argmin())], (cosines.min() * 1000).floor() / 1000
        measured = f"layer {worst} has a mean cosine of {shown:.3f} to float32"
        return f"in {fast.arithmetic}, {measured}, and needs {floor}"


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
