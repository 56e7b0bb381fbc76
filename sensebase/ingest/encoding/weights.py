"""Loads the part of a checkpoint that reads text, and refuses one with weights missing."""

from __future__ import annotations

from typing import Any

import torch
import transformers

from sensebase.errors import ModelError
from sensebase.ingest.encoding.checkpoint import Checkpoint
from sensebase.ingest.encoding.quiet import first_line


def load_model(checkpoint: Checkpoint) -> Any:
    """The bare model in float32 on the CPU; of an encoder-decoder, the encoder."""
    try:
        config = transformers.AutoConfig.from_pretrained(
            checkpoint.path, trust_remote_code=checkpoint.trust_remote_code
        )
        model, report = _loader(config, checkpoint).from_pretrained(
            checkpoint.path,
            config=config,
            dtype=torch.float32,
            trust_remote_code=checkpoint.trust_remote_code,
            output_loading_info=True,
            ignore_mismatched_sizes=True,  # Reported below, by name.
        )
    except Exception as error:
        raise ModelError(
            f"Cannot load the model {checkpoint.source!r}: {first_line(error)}. Check that its "
            "files are whole, or upgrade transformers."
        ) from error
    random = [*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])]
    random = sorted(name for name in random if not name.startswith("pooler."))
    if random:
        raise ModelError(
            f"The model {checkpoint.source!r} lacks {len(random)} of the weights that its "
            f"config.json describes, such as {random[0]}, and they would be random. Save the whole "
            "model again with model.save_pretrained(folder)."
        )
    if type(model).__module__.startswith("transformers_modules."):
        model = model.base_model  # Its own code may offer it only with a task head.
    model.config.use_cache = False
    if model.config.is_encoder_decoder:
        model = model.get_encoder()
    return model.eval().requires_grad_(False)


def _loader(config: Any, checkpoint: Checkpoint) -> Any:
    own = getattr(config, "auto_map", {}) if checkpoint.trust_remote_code else {}
    for name in ("AutoModel", "AutoModelForMaskedLM", "AutoModelForCausalLM"):
        if name in own:
            return getattr(transformers, name)
    if type(config) in transformers.MODEL_FOR_TEXT_ENCODING_MAPPING:
        return transformers.AutoModelForTextEncoding
    return transformers.AutoModel
