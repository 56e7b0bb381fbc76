"""Adds a LoRA adapter, as PEFT saves it, into a model's weights.

A layer's weight W becomes W + s B A, where s is alpha / r, or alpha / sqrt(r) in rank-stabilised
LoRA. DoRA then scales each row to a learnt length. Doing this here, and not through PEFT, means
that the vectors do not depend on whether that package is installed.
"""

from __future__ import annotations

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers.modeling_utils import load_state_dict

from sensebase.errors import ModelError
from sensebase.ingest.encoding import files
from sensebase.ingest.encoding.linears import is_linear, weight_of
from sensebase.ingest.encoding.quiet import first_line

_TENSOR_NAME = re.compile(
    r"(?:base_model\.model\.)?(.+?)(?:\.base_layer)?"
    r"\.(?:lora_(?:embedding_)?(A|B|magnitude_vector)(?:\.weight)?|(weight|bias))"
)


def merge_adapter(model: Any, folder: Path, source: str) -> None:
    """In place. Tensors of a task head, which the bare model lacks, are passed over."""
    settings = files.read_settings(folder / files.ADAPTER_CONFIG)
    try:
        tensors = load_state_dict(str(folder / files.adapter_weights(files.names_in(folder))[0]))
        layers: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for name, tensor in tensors.items():
            # A module that was trained whole may be saved twice more, under its wrapper's names.
            unwrapped = re.sub(r"\.(modules_to_save|original_module)\.", ".", name)
            if unwrapped != name and unwrapped in tensors:
                continue
            if _in_bare_model(model, name.removeprefix("base_model.model.")):
                match = _TENSOR_NAME.fullmatch(name)
                if not match:
                    raise ValueError(f"{name} is not a LoRA tensor")
                layers[match[1]][match[2] or match[3]] = tensor.float()
        if not layers:
            raise ValueError("none of its tensors belongs to a layer of its base model")
        for name, parts in layers.items():
            _merge_layer(model, name, parts, settings)
    except Exception as error:
        raise ModelError(
            f"Cannot apply the adapter of {source!r}: {first_line(error)}. Check its base model, "
            f"or {files.MERGE_ADAPTER}"
        ) from error


def _in_bare_model(model: Any, name: str) -> str | None:
    """A module's name in the model without a head, or None if it lies outside that."""
    children = dict(model.named_children()).keys() - {"pooler"}
    for candidate in (name, name.removeprefix(f"{model.base_model_prefix}.")):
        if candidate.partition(".")[0] in children:
            return candidate
    return None


@torch.no_grad()
def _merge_layer(model: Any, name: str, parts: dict[str, Tensor], settings: dict[str, Any]) -> None:
    layer = model.get_submodule(_in_bare_model(model, name))
    if "weight" in parts and layer is model.get_input_embeddings():
        # Words may have been added to the vocabulary for the fine-tuning.
        layer = model.resize_token_embeddings(len(parts["weight"]), mean_resizing=False)
    for whole in parts.keys() & {"weight", "bias"}:
        setattr(layer, whole, _replacing(getattr(layer, whole), parts[whole], name))
    if not parts.keys() - {"weight", "bias"}:
        return
    if not is_linear(layer) and not isinstance(layer, nn.Embedding):
        raise ValueError(f"{name} is neither a linear layer nor an embedding")

    alphas = (settings.get("alpha_pattern") or {}).items()
    matching = (alpha for pattern, alpha in alphas if re.fullmatch(rf"(.*\.)?({pattern})", name))
    alpha, rank = next(matching, settings.get("lora_alpha", 8)), len(parts["A"])
    scale = alpha / (rank**0.5 if settings.get("use_rslora") else rank)
    # As (outputs, inputs). Embeddings and GPT-2's layers keep their weights the other way round.
    weight = weight_of(layer) if is_linear(layer) else layer.weight.T
    merged = weight + _replacing(weight, scale * parts["B"] @ parts["A"], name)
    if settings.get("use_dora"):
        merged *= parts["magnitude_vector"].view(-1, 1) / merged.norm(dim=1, keepdim=True)
    layer.weight = nn.Parameter(merged if type(layer) is nn.Linear else merged.T.contiguous())


def _replacing(old: Tensor, new: Tensor, name: str) -> nn.Parameter:
    if new.shape != old.shape:
        raise ValueError(f"{name} has the shape {list(new.shape)}, not {list(old.shape)}")
    return nn.Parameter(new)
