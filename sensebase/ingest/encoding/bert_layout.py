"""Where BERT, RoBERTa and DistilBERT keep the parts of the forward pass that they share."""

from collections.abc import Mapping, Sequence
from typing import Any

from sensebase.ingest.encoding.tokenizer import InputIds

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
_BLOCKS = {"distilbert": _DISTILBERT_BLOCK} | dict.fromkeys(("bert", *_ROBERTAS), _BERT_BLOCK)


class BertLayout:
    """Read from a model's configuration. Any other kind of model raises `ValueError`."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        kind = config.get("model_type")
        if kind not in _BLOCKS or config.get("hidden_act", config.get("activation")) != "gelu":
            raise ValueError("This is not a model of BERT's kind with the exact GELU.")
        self._prefix, self._names = _BLOCKS[kind]
        self.heads: int = config.get("num_attention_heads") or config["n_heads"]
        # RoBERTa numbers its positions from after the padding id.
        self._first_position: int = config.get("pad_token_id", 1) + 1 if kind in _ROBERTAS else 0

    def end_to_end(self, batch: Sequence[InputIds]) -> tuple[list[int], list[int], list[int]]:
        """The rows that a batch reads in the tables of words, of positions and of segments."""
        return (
            [id_ for row in batch for id_ in row.ids],
            [self._first_position + n for row in batch for n in range(len(row.ids))],
            [segment for row in batch for segment in row.segment_ids or (0,) * len(row.ids)],
        )

    def block(self, number: int) -> list[str]:
        """Its query, key, value, attention output and norm, then two dense layers and a norm."""
        return [self._prefix.format(number) + name for name in self._names.split()]
