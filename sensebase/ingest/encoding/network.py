"""Loads a model and runs it on sub-word ids. Each short cut is first tried against a plain pass."""

import copy
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from threading import Event
from typing import Any, Self

import torch
from torch import Tensor, nn

from sensebase.errors import ModelError
from sensebase.ingest.encoding import operators, taps
from sensebase.ingest.encoding.bert import is_bert
from sensebase.ingest.encoding.checkpoint import Checkpoint
from sensebase.ingest.encoding.encoder import Stopped
from sensebase.ingest.encoding.loading import load_model, runs_own_code
from sensebase.ingest.encoding.packed import PackedBert
from sensebase.ingest.encoding.quiet import failing_as
from sensebase.ingest.encoding.tokenizer import ModelInput, Tokenizer
from sensebase.messages import option

# For a model that states no limit. XLNet and T5 were trained at this length.
_DEFAULT_LIMIT = 512
_NO_LIMIT = 10**9


class Network:
    """A loaded model, for one thread at a time. `module` is read in place of its hidden states.

    Attributes:
        dimension, layers: the width of its states, and the number of its highest layer.
        limit: the most positions that one sequence may have.
        causal: whether a position sees only those before it.
        first_position_ratios: for each layer, the first vector's length over that of the others.
        ignores_padding: whether sequences of different lengths can share a batch.
        ignores_endings: whether a sequence may be cut after the last position that is read.
        taps: where each layer is read, so that a pass can end early; empty if it cannot.
        packed: whether a batch's sequences are laid end to end, with no padding.
    """

    def __init__(self, checkpoint: Checkpoint, tokenizer: Tokenizer, module: str, device: str):
        operators.limit_onednn_cache()
        self.checkpoint, self.device, self.arithmetic = checkpoint, device, "float32"
        self.model, self.packed = load_model(checkpoint).to(device), False
        self.limit = _length_limit(self.model, tokenizer.loaded.model_max_length)
        self._blocks = taps.block_names(self.model, checkpoint.layers)
        self.taps: list[taps.Tap] = []

        # The second input is the first with another ending, and the third is padded.
        size = tokenizer.loaded.vocab_size
        ordinary = [id_ for id_ in range(size // 2, size) if id_ not in tokenizer.special_ids]
        a, b, c, d, e = (ordinary[:5] * 5)[:5]
        self.probe = [tokenizer.single.fill(ids) for ids in ([a, b, c], [a, d, e], [a])]
        failure, length = "does not give one vector for each sub-word", len(self.probe[0].ids)
        remedy = "Choose a text model, or wrap this one in an encoder of your own."
        with failing_as(f"The model {checkpoint.source!r} {failure}", remedy):
            self._plain = torch.stack(self.states(self.probe, range(checkpoint.layers + 1)))
            if self._plain.shape[-1] != checkpoint.dimension:
                raise ValueError(f"they are not of the width {checkpoint.dimension}")
        self.causal = _agree(self._plain[1, 0], self._plain[1, length], tolerance=1e-5)
        if module:
            self.taps = taps.module_taps(self.model, module, checkpoint.layers)
            with failing_as(f"{module} {failure}", f"Name another {option('module')}."):
                self._plain = torch.stack(self.states(self.probe, range(len(self.taps))))
        self.dimension, self.layers = self._plain.shape[-1], len(self._plain) - 1

        first, _, short = self._plain.split([len(row.ids) for row in self.probe], dim=1)
        norms = self._plain[:, : 2 * length].norm(dim=-1).view(-1, 2, length)
        ratios = norms[:, 0, 0] / norms[:, :, 1:].flatten(1).median(dim=1).values
        self.first_position_ratios: list[float] = ratios.tolist()
        self.ignores_padding = self._gives(self.probe[2:], short)
        beginning = ModelInput(self.probe[0].ids[:2], self.probe[0].segment_ids[:2])
        self.ignores_endings = self.causal and self._gives([beginning], first[:, :2])
        if module:
            return
        # Layer k is the input of block k, and the last layer is the model's output.
        self.taps = [taps.Tap(name, "input") for name in self._blocks] + [taps.Tap("", "output")]
        if not self._gives(self.probe, self._plain):
            self.taps = []
        # A model's own code may differ from BERT's in ways that so short a probe does not show.
        if device == "cpu" and is_bert(checkpoint.config) and not runs_own_code(self.model):
            self.packed = True
            self._try_change(lambda: PackedBert(self.model).join_projections())

    def pack_weights(self) -> None:
        """On a CPU, lay them out for quicker products. `fast` cannot convert them afterwards."""
        if self.device == "cpu" and operators.has_onednn():
            product = operators.MklLinear if operators.prefers_mkl() else operators.OneDnnLinear
            self._try_change(lambda: operators.replace_linears(self.model, product))

    def is_plain(self, states: Any) -> bool:
        """Whether these are the states of `probe` as transformers computes them."""
        return _agree(torch.as_tensor(states), self._plain.cpu())

    def twin(self) -> Self:
        """A copy that shares the weights. Hooks, and some models' state, change as they run."""
        attributes = (value for module in self.model.modules() for value in vars(module).values())
        shared = [*self.model.parameters(), *(v for v in attributes if isinstance(v, Tensor))]
        twin = copy.copy(self)
        twin.model = copy.deepcopy(self.model, {id(tensor): tensor for tensor in shared})
        return twin

    @torch.inference_mode()
    def states(
        self,
        batch: Sequence[ModelInput],
        layers: Sequence[int],
        stop: Event | None = None,
        wanted: Tensor | slice = slice(None),
    ) -> list[Tensor]:
        """For each layer, the float32 vectors of the wanted positions: (wanted, dimension).

        Positions are numbered through the inputs end to end. Once `stop` is set, the next block
        raises `Stopped`.
        """

        def check_stop(*_: object) -> None:
            if stop and stop.is_set():
                raise Stopped

        check_stop()
        known = getattr(self.model.config.get_text_config(), "vocab_size", None)
        if known and (highest_id := max(max(row.ids) for row in batch)) >= known:
            raise ModelError(
                f"The tokenizer of {self.checkpoint.source!r} gave the id {highest_id}, but the "
                f"model knows only {known} sub-words. Save the model with its own tokenizer."
            )
        if self.packed:
            return PackedBert(self.model).states(batch, layers, wanted, check_stop)
        inputs = self._padded(batch)
        with ExitStack() as hooks:
            for block in map(self.model.get_submodule, self._blocks):
                hooks.enter_context(block.register_forward_pre_hook(check_stop))
            if self.taps:
                states = taps.read_taps(self.model, inputs, [self.taps[n] for n in layers])
            else:
                output = self.model(**inputs, output_hidden_states=True, return_dict=True)
                if len(output.hidden_states) != self.checkpoint.layers + 1:
                    raise ValueError("it has more or fewer states than layers")
                states = [output.hidden_states[layer] for layer in layers]
        if any(state.shape[:-1] != inputs["input_ids"].shape for state in states):
            raise ValueError("its states have another shape than its input")
        places = inputs["attention_mask"].nonzero()[wanted].unbind(1)
        return [state[places] for state in states]

    def _padded(self, batch: Sequence[ModelInput]) -> dict[str, Tensor]:
        tables = {
            "input_ids": [row.ids for row in batch],
            "attention_mask": [(1,) * len(row.ids) for row in batch],
        }
        if batch[0].segment_ids:
            tables["token_type_ids"] = [row.segment_ids for row in batch]
        longest = max(len(row.ids) for row in batch)
        # Any id will do under the mask, and some models have no padding token.
        return {
            name: torch.tensor([row + (0,) * (longest - len(row)) for row in rows]).to(self.device)
            for name, rows in tables.items()
        }

    def _gives(self, batch: Sequence[ModelInput], expected: Tensor) -> bool:
        """Whether the network gives these states, with the short cuts that it now has."""
        with suppress(Exception):
            return _agree(torch.stack(self.states(batch, range(len(expected)))), expected)
        return False

    def _try_change(self, change: Callable[[], None]) -> None:
        """Change the model in place, and load it anew unless it still gives the plain states."""
        with suppress(Exception):
            change()
            if self._gives(self.probe, self._plain):
                return
        del self.model  # Memory may not hold two.
        self.model, self.packed = load_model(self.checkpoint), False


def _agree(actual: Tensor, expected: Tensor, *, tolerance: float = 1e-4) -> bool:
    """Whether the two differ by no more than rounding, vector by vector."""
    errors = (actual - expected).norm(dim=-1)
    return bool((errors <= tolerance * expected.norm(dim=-1)).all())


def _length_limit(model: Any, stated: int) -> int:
    positions = getattr(model.config.get_text_config(), "max_position_embeddings", None) or 0
    table = getattr(getattr(model, "embeddings", None), "position_embeddings", None)
    if isinstance(table, nn.Embedding) and table.padding_idx is not None:
        # RoBERTa's kin number their positions from after the padding id: 514 rows, 512 positions.
        positions = min(positions, table.num_embeddings - table.padding_idx - 1)
    return min((int(n) for n in (positions, stated) if 0 < n < _NO_LIMIT), default=_DEFAULT_LIMIT)
