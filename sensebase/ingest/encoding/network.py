"""Loads a model and runs it on sub-word ids. Each short cut is first tried against a plain pass."""

import copy
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from difflib import get_close_matches
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from sensebase.errors import InputError, ModelError
from sensebase.ingest.encoding import operators
from sensebase.ingest.encoding.bert import Bert, is_bert
from sensebase.ingest.encoding.checkpoint import Checkpoint
from sensebase.ingest.encoding.encoder import OnProgress, agree, unwatched
from sensebase.ingest.encoding.loading import load_model
from sensebase.ingest.encoding.operators import Product
from sensebase.ingest.encoding.quiet import failing_as
from sensebase.ingest.encoding.tokenizer import ModelInput, Tokenizer
from sensebase.messages import option
from sensebase.schema.arrays import Matrix

# For a model that states no limit. XLNet and T5 were trained at this length.
_DEFAULT_LIMIT = 512
_NO_LIMIT = 10**9

# Where a layer is read: at a module's first input or first output. The model's own name is "".
Tap = tuple[str, str]


class _AllRead(Exception):
    """Ends a forward pass that has given all that is wanted."""


class Network:
    """A loaded model, for one thread at a time. `module` is read in place of its hidden states.

    Attributes:
        dimension, layers: the width of its states, and the number of its highest layer.
        limit: the most positions that one sequence may have.
        causal: whether a position sees only those before it.
        first_position_ratios: for each layer, the first vector's length over that of the others.
        probe, plain: a few short inputs, and their states as transformers computes them.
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
        self._blocks = _block_names(self.model, checkpoint.layers)
        self.taps: list[Tap] = []

        # The second input is the first with another ending, and the third is padded.
        size = tokenizer.loaded.vocab_size
        ordinary = [id_ for id_ in range(size // 2, size) if id_ not in tokenizer.special_ids]
        a, b, c, d, e = (ordinary[:5] * 5)[:5]
        self.probe = [tokenizer.single.fill(ids) for ids in ([a, b, c], [a, d, e], [a])]
        failure, length = "does not give one vector for each sub-word", len(self.probe[0].ids)
        remedy = "Choose a text model, or wrap this one in an encoder of your own."
        with failing_as(f"The model {checkpoint.source!r} {failure}", remedy):
            self.plain = self._all_layers(self.probe, checkpoint.layers + 1)
            if self.plain.shape[-1] != checkpoint.dimension:
                raise ValueError(f"they are not of the width {checkpoint.dimension}")
        self.causal = agree(self.plain[1, 0], self.plain[1, length], tolerance=1e-5)
        if module:
            self.taps = _module_taps(self.model, module, checkpoint.layers)
            with failing_as(f"{module} {failure}", f"Name another {option('module')}."):
                self.plain = self._all_layers(self.probe, len(self.taps))
        self.dimension, self.layers = self.plain.shape[-1], len(self.plain) - 1

        norms = np.linalg.norm(self.plain[:, :length], axis=-1)
        self.first_position_ratios = norms[:, 0] / np.median(norms[:, 1:], axis=1)
        self.ignores_padding = self._gives(self.probe[2:], self.plain[:, 2 * length :])
        beginning = ModelInput(self.probe[0].ids[:2], self.probe[0].segment_ids[:2])
        self.ignores_endings = self.causal and self._gives([beginning], self.plain[:, :2])
        if module:
            return
        # Layer k is the input of block k, and the last layer is the model's output.
        self.taps = [(name, "input") for name in self._blocks] + [("", "output")]
        if not self._gives(self.probe, self.plain):
            self.taps = []
        # A model's own code may differ from BERT's in ways that so short a probe does not show.
        if device == "cpu" and is_bert(checkpoint.config) and not checkpoint.runs_own_code:
            self.packed = True
            self._try_change(lambda: PackedBert(self.model).join_projections())

    def pack_weights(self) -> None:
        """On a CPU, lay them out for quicker products. `fast` cannot convert them afterwards."""
        if self.device == "cpu" and operators.has_onednn():
            product = operators.MklLinear if operators.prefers_mkl() else operators.OneDnnLinear
            self._try_change(lambda: operators.replace_linears(self.model, product))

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
        on_progress: OnProgress = unwatched,
        wanted: Tensor | slice = slice(None),
    ) -> list[Tensor]:
        """For each layer, the float32 vectors of the wanted positions: (wanted, dimension).

        Positions are numbered through the inputs end to end. `on_progress` gets 0 at each block.
        """
        known = getattr(self.model.config.get_text_config(), "vocab_size", None)
        if known and (highest_id := max(max(row.ids) for row in batch)) >= known:
            raise ModelError(
                f"The tokenizer of {self.checkpoint.source!r} gave the id {highest_id}, but the "
                f"model knows only {known} sub-words. Save the model with its own tokenizer."
            )
        if self.packed:
            return PackedBert(self.model).states(batch, layers, wanted, on_progress)
        inputs = self._padded(batch)
        with ExitStack() as hooks:
            for block in map(self.model.get_submodule, self._blocks):
                hooks.enter_context(block.register_forward_pre_hook(lambda *_: on_progress(0)))
            if self.taps:
                states = _read_taps(self.model, inputs, [self.taps[n] for n in layers])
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

    def _all_layers(self, batch: Sequence[ModelInput], count: int) -> Matrix:
        return torch.stack(self.states(batch, range(count))).cpu().numpy()

    def _gives(self, batch: Sequence[ModelInput], expected: Matrix) -> bool:
        """Whether the network gives these states, with the short cuts that it now has."""
        with suppress(Exception):
            return agree(self._all_layers(batch, len(expected)), expected, tolerance=1e-4)
        return False

    def _try_change(self, change: Callable[[], None]) -> None:
        """Change the model in place, and load it anew unless it still gives the plain states."""
        with suppress(Exception):
            change()
            if self._gives(self.probe, self.plain):
                return
        del self.model  # Memory may not hold two.
        self.model, self.packed = load_model(self.checkpoint), False


def _block_names(model: nn.Module, count: int) -> list[str]:
    """The names of its `count` transformer blocks, or none if it keeps them in no list."""
    for name, module in model.named_modules():
        if isinstance(module, nn.ModuleList) and len(module) == count:
            return [f"{name}.{number}" for number in range(count)]
    return []


def _module_taps(model: Any, pattern: str, blocks: int) -> list[Tap]:
    """For each layer, the module that `pattern` means. Without `{layer}` there is only layer 0."""
    known = dict(model.named_modules())
    taps = []
    for number in range(blocks if "{layer}" in pattern else 1):
        name = pattern.replace("{layer}", str(number))
        # Users know the names from the whole model, of which only the bare encoder is loaded.
        bare = name.removeprefix(f"{model.base_model_prefix}.")
        matches = [n for n in (name, bare, bare.removeprefix("encoder.")) if n in known]
        if not matches:
            raise InputError(
                f"{option('module')} is {pattern!r}, and this model has no {name}. The nearest "
                f"names are {', '.join(get_close_matches(bare, known, n=4, cutoff=0))}."
            )
        taps.append((matches[0], "output"))
    return taps


def _read_taps(model: nn.Module, inputs: dict[str, Tensor], taps: Sequence[Tap]) -> list[Tensor]:
    values: dict[Tap, Tensor] = {}

    def record(name: str, side: str, _: object, args: Any, kwargs: Any, output: Any = None) -> None:
        value = output if side == "output" else args or kwargs["hidden_states"]
        # A later step may work on it in place.
        values[name, side] = (value if isinstance(value, Tensor) else value[0]).clone()
        if len(values) == len(set(taps)):
            raise _AllRead

    with ExitStack() as hooks, suppress(_AllRead):
        for name, side in set(taps):
            module, hook = model.get_submodule(name), partial(record, name, side)
            if side == "input":
                hooks.enter_context(module.register_forward_pre_hook(hook, with_kwargs=True))
            else:
                hooks.enter_context(module.register_forward_hook(hook, with_kwargs=True))
        model(**inputs)
    return [values[tap] for tap in taps]


def _length_limit(model: Any, stated: int) -> int:
    positions = getattr(model.config.get_text_config(), "max_position_embeddings", None) or 0
    table = getattr(getattr(model, "embeddings", None), "position_embeddings", None)
    if isinstance(table, nn.Embedding) and table.padding_idx is not None:
        # RoBERTa's kin number their positions from after the padding id: 514 rows, 512 positions.
        positions = min(positions, table.num_embeddings - table.padding_idx - 1)
    return min((int(n) for n in (positions, stated) if 0 < n < _NO_LIMIT), default=_DEFAULT_LIMIT)


class PackedBert(Bert):
    def __init__(self, model: Any) -> None:
        super().__init__(model.config.to_dict())
        self._model = model

    def join_projections(self) -> None:
        """Have one product give queries, keys and values, so that int8 rounds its input once.

        This must come first, and afterwards the model no longer runs by itself.
        """
        for number in range(self._model.config.num_hidden_layers):
            linears = [self._model.get_submodule(name) for name in self.block_names(number)[:3]]
            for name in ("weight", "bias"):
                joined = torch.cat([getattr(linear, name) for linear in linears])
                setattr(linears[0], name, nn.Parameter(joined, requires_grad=False))
            for name in self.block_names(number)[1:3]:
                self._model.set_submodule(name, nn.Identity())

    def look_up(self, table: str, rows: list[int]) -> Any:
        return self._model.get_submodule(table)(torch.tensor(rows))

    def linear(self, names: Sequence[str], rows: Tensor) -> Any:
        """In 16 bits if the layer is, so that attention and the GELU are too."""
        layer = self._model.get_submodule(names[0])
        return layer.multiply(rows) if isinstance(layer, Product) else layer(rows)

    def norm_of_sum(self, name: str, update: Tensor, residual: Tensor) -> Any:
        return self._model.get_submodule(name)(update.float().add_(residual))

    def gelu(self, rows: Tensor) -> Any:
        return torch.ops.aten.gelu_(rows)

    def attention(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        return nn.functional.scaled_dot_product_attention(queries, keys, values)
