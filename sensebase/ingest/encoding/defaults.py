"""The options that a checkpoint gets unasked, when a store first names it."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from sensebase.errors import ModelError
from sensebase.ingest.encoding import files
from sensebase.ingest.encoding.checkpoint import Checkpoint
from sensebase.ingest.encoding.encoder import EncoderOptions
from sensebase.ingest.encoding.sentence_head import read_head
from sensebase.messages import option, warn

_MARKED: dict[str, Any] = {"mark": "<t>{}</t>", "word_vector": "sentence"}
# As their makers' code has it. XL-DURel's cuts at 128 positions, two of which are special tokens.
_WORD_IN_CONTEXT_MODELS = {"xl-lexeme": _MARKED, "xl-durel": _MARKED | {"crop": 126}}


def with_defaults(
    checkpoint: Checkpoint, given: Mapping[str, Any], *, wants_sentences: bool
) -> EncoderOptions:
    options = dict(given)
    if "bos" not in options:
        options["bos"] = is_decoder(checkpoint)
    if options.keys().isdisjoint(("mark", "module")) and (marked := _marking(checkpoint)):
        options = marked | options
        shown = " ".join(option(name, options[name]) for name in marked)
        warn(f"{checkpoint.source} is a word-in-context model, so it gets {shown}.")
    if options.keys().isdisjoint(("head", "module")):
        with suppress(ModelError):  # Most models have no head.
            width = read_head(checkpoint.root).dimension(checkpoint.dimension)
            # A name holds vectors of one width, so a head that changes it would exclude the words.
            is_needed = wants_sentences or options.get("word_vector") == "sentence"
            options["head"] = is_needed or width == checkpoint.dimension
    return EncoderOptions(**options)


def _marking(checkpoint: Checkpoint) -> dict[str, Any] | None:
    """A known model is told by its name, and a copy or descendant of one by its two markers."""
    known = _WORD_IN_CONTEXT_MODELS.get(Path(checkpoint.source).name.lower())
    if known or not files.listed_modules(checkpoint.root):
        return known
    added = files.read_settings(checkpoint.tokenizer_path / files.TOKENIZER).get("added_tokens", ())
    return _MARKED if {"<t>", "</t>"} <= {token["content"] for token in added} else None


def is_decoder(checkpoint: Checkpoint) -> bool:
    """Whether its configuration describes a model that reads left to right."""
    from transformers.models.auto import modeling_auto as auto

    config, kind = checkpoint.config, checkpoint.config.get("model_type")
    # XLNet predicts text, but reads both ways. So do some embedding models made of decoders.
    reads_both_ways = config.get("use_bidirectional_attention") or config.get("is_causal") is False
    if reads_both_ways or kind in ("xlnet", *auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES):
        return False
    if kind in auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES or kind == "bert-generation":
        return bool(config.get("is_decoder") or config.get("causal"))
    has_causal_code = "AutoModelForCausalLM" in config.get("auto_map", {})
    return kind in auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES or has_causal_code
