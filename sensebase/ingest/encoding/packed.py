"""BERT's pass without padding, on the modules of a model that transformers has loaded."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from sensebase.ingest.encoding.bert import Bert
from sensebase.ingest.encoding.operators import Product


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
