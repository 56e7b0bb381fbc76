"""BERT and its kin on a CPU, with a batch's sentences laid end to end instead of padded.

Everything but attention treats each position alone, so it runs on one matrix with no wasted rows.
Attention runs once for each stretch of sentences of one length, and needs no mask.
"""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import torch
from torch import Tensor, nn

from sensebase.ingest.encoding.bert_layout import BertLayout
from sensebase.ingest.encoding.linears import Product
from sensebase.ingest.encoding.tokenizer import InputIds

# (sentences, their length), in the order of the rows.
Stretches = Sequence[tuple[int, int]]


class PackedBert(nn.Module):
    """Takes over the weights of a model from transformers that has a `BertLayout`."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self._layout = layout = BertLayout(model.config.to_dict())
        self.config, self.embeddings = model.config, model.embeddings
        self.blocks = nn.ModuleList(
            _Block([model.get_submodule(name) for name in layout.block(number)], layout.heads)
            for number in range(model.config.num_hidden_layers)
        )

    def forward(
        self, batch: Sequence[InputIds], layers: Sequence[int], wanted: Tensor
    ) -> list[Tensor]:
        """For each layer, (wanted, dimension). `wanted` numbers the positions end to end."""
        ids, positions, segments = torch.tensor(self._layout.end_to_end(batch)).split(1)
        inputs = {"input_ids": ids, "position_ids": positions}
        if hasattr(self.embeddings, "token_type_embeddings"):
            inputs["token_type_ids"] = segments
        hidden = self.embeddings(**inputs)[0]
        lengths = (len(row.ids) for row in batch)
        stretches = [(len(list(same)), length) for length, same in groupby(lengths)]

        states, highest = {}, max(layers)
        for layer in range(highest):
            if layer in layers:
                states[layer] = hidden[wanted]
            hidden = self.blocks[layer](hidden, stretches, wanted if layer + 1 == highest else None)
        states[highest] = hidden if highest else hidden[wanted]
        return [states[layer] for layer in layers]


class _Block(nn.Module):
    def __init__(self, modules: Sequence[Any], heads: int) -> None:
        super().__init__()
        *projections, self.mix, self.first_norm, self.widen, self.narrow, self.last_norm = modules
        # One product gives queries, keys and values, so `--fast` rounds its input only once.
        self.project = nn.Linear(1, 1, device="meta")
        for name in ("weight", "bias"):
            joined = torch.cat([getattr(linear, name) for linear in projections])
            setattr(self.project, name, nn.Parameter(joined, requires_grad=False))
        self._heads = heads

    def forward(self, hidden: Tensor, stretches: Stretches, only: Tensor | None) -> Tensor:
        attended = self._attend(_product(self.project, hidden), stretches)
        if only is not None:
            hidden, attended = hidden[only], attended[only]
        hidden = self.first_norm(_product(self.mix, attended).float().add_(hidden))
        inner = torch.ops.aten.gelu_(_product(self.widen, hidden))
        outputs: Tensor = self.last_norm(_product(self.narrow, inner).float().add_(hidden))
        return outputs

    def _attend(self, projected: Tensor, stretches: Stretches) -> Tensor:
        attended = projected.new_empty(len(projected), projected.shape[1] // 3)
        sizes = [count * length for count, length in stretches]
        for shape, rows, outputs in zip(
            stretches, projected.split(sizes), attended.split(sizes), strict=True
        ):
            queries, keys, values = rows.view(*shape, 3, self._heads, -1).permute(2, 0, 3, 1, 4)
            mixed = nn.functional.scaled_dot_product_attention(queries, keys, values)
            outputs.view(*shape, self._heads, -1).copy_(mixed.transpose(1, 2))
        return attended


def _product(linear: nn.Module, inputs: Tensor) -> Tensor:
    """In 16 bits if the layer is, so that attention and the GELU are too."""
    return linear.multiply(inputs) if isinstance(linear, Product) else linear(inputs)
