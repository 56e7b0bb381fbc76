"""The forward pass of BERT, RoBERTa and DistilBERT, on sentences laid end to end with no padding.

Everything but attention treats each position alone, so it runs on one matrix with no wasted rows.
Attention runs once for each stretch of sentences of one length, and needs no mask. The arithmetic
is torch's in `network.py`, and NumPy's in `quick_start.py`.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from sensebase.ingest.encoding.encoder import OnProgress, unwatched
from sensebase.ingest.encoding.tokenizer import ModelInput

Array = Any  # A tensor or a NumPy array.

_BERT_BLOCK = (
    "encoder.layer.{}.",
    "attention.self.query attention.self.key attention.self.value attention.output.dense "
    "attention.output.LayerNorm intermediate.dense output.dense output.LayerNorm",
)
_DISTILBERT_BLOCK = (
    "transformer.layer.{}.",
    "attention.q_lin attention.k_lin attention.v_lin attention.out_lin "
    "sa_layer_norm ffn.lin1 ffn.lin2 output_layer_norm",
)
_ROBERTAS = ("roberta", "xlm-roberta", "camembert")


def is_bert(config: Mapping[str, Any]) -> bool:
    has_exact_gelu = config.get("hidden_act", config.get("activation", "gelu")) == "gelu"
    return has_exact_gelu and config.get("model_type") in ("bert", "distilbert", *_ROBERTAS)


class Bert(ABC):
    """Weights go by the names that transformers gives them."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        self._is_distilled = config["model_type"] == "distilbert"
        self._heads = config.get("num_attention_heads") or config.get("n_heads", 12)
        # RoBERTa numbers its positions from after the padding id.
        is_roberta = config["model_type"] in _ROBERTAS
        self._first_position = config.get("pad_token_id", 1) + 1 if is_roberta else 0

    @abstractmethod
    def look_up(self, table: str, rows: list[int]) -> Array: ...

    @abstractmethod
    def linear(self, names: Sequence[str], rows: Array) -> Array:
        """The outputs of these layers, side by side."""

    @abstractmethod
    def norm_of_sum(self, name: str, update: Array, residual: Array) -> Array: ...

    @abstractmethod
    def gelu(self, rows: Array) -> Array: ...

    @abstractmethod
    def attention(self, queries: Array, keys: Array, values: Array) -> Array:
        """Each is (sentences, heads, positions, a head's width), and so is the result."""

    def states(
        self,
        batch: Sequence[ModelInput],
        layers: Sequence[int],
        wanted: Array,
        on_progress: OnProgress = unwatched,
    ) -> list[Array]:
        """For each layer, (wanted, dimension). `wanted` numbers the positions end to end."""
        hidden, highest = self._embed(batch), max(layers)
        states = {0: hidden[wanted]} if 0 in layers else {}
        for layer in range(1, highest + 1):
            on_progress(0)
            *projections, mix, first_norm, widen, narrow, last_norm = self.block_names(layer - 1)
            attended = self._attend(self.linear(projections, hidden), batch)
            if layer == highest:  # No later block needs the other positions.
                hidden, attended = hidden[wanted], attended[wanted]
            hidden = self.norm_of_sum(first_norm, self.linear([mix], attended), hidden)
            inner = self.gelu(self.linear([widen], hidden))
            hidden = self.norm_of_sum(last_norm, self.linear([narrow], inner), hidden)
            if layer in layers:
                states[layer] = hidden if layer == highest else hidden[wanted]
        return [states[layer] for layer in layers]

    def block_names(self, number: int) -> list[str]:
        """Its query, key, value, attention output and norm, then two dense layers and a norm."""
        prefix, names = _DISTILBERT_BLOCK if self._is_distilled else _BERT_BLOCK
        return [prefix.format(number) + name for name in names.split()]

    def _embed(self, batch: Sequence[ModelInput]) -> Array:
        words = self.look_up("embeddings.word_embeddings", [n for row in batch for n in row.ids])
        if not self._is_distilled:
            segments = [n for row in batch for n in row.segment_ids or (0,) * len(row.ids)]
            words += self.look_up("embeddings.token_type_embeddings", segments)
        numbers = [self._first_position + n for row in batch for n in range(len(row.ids))]
        positions = self.look_up("embeddings.position_embeddings", numbers)
        return self.norm_of_sum("embeddings.LayerNorm", words, positions)

    def _attend(self, projected: Array, batch: Sequence[ModelInput]) -> Array:
        """The results take the place of the queries, which are the first third of `projected`."""
        start = 0
        for length, same in groupby(len(row.ids) for row in batch):
            count = len(list(same))
            stretch = projected[start : start + count * length]
            rows = stretch.reshape(count, length, 3, self._heads, -1)
            queries, keys, values = (rows[:, :, n].swapaxes(1, 2) for n in range(3))
            queries[...] = self.attention(queries, keys, values)
            start += count * length
        return projected[:, : projected.shape[1] // 3]
