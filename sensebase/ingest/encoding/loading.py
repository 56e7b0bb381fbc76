"""Loads a checkpoint's weights with transformers, and merges its adapter with PEFT."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import nn
from transformers.activations import NewGELUActivation

from sensebase.errors import ModelError
from sensebase.ingest.encoding import files
from sensebase.ingest.encoding.checkpoint import Checkpoint
from sensebase.ingest.encoding.quiet import failing_as


def load_model(checkpoint: Checkpoint) -> Any:
    """The bare model in float32 on the CPU; of an encoder-decoder, the encoder."""
    source, is_trusted = checkpoint.source, checkpoint.trust_remote_code
    remedy = "Check that its files are whole, or upgrade transformers."
    with failing_as(f"Cannot load the model {source!r}", remedy), _bare(checkpoint.path) as folder:
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=is_trusted)
        model, report = _loader(config, checkpoint).from_pretrained(
            folder,
            config=config,
            dtype=torch.float32,
            trust_remote_code=is_trusted,
            output_loading_info=True,
            ignore_mismatched_sizes=True,  # Reported below, by name.
        )
    random = [*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])]
    random = sorted(name for name in random if not name.startswith("pooler."))
    if random:
        raise ModelError(
            f"The model {source!r} lacks {len(random)} of its weights, such as {random[0]}, and "
            "they would be random. Save the whole model again with save_pretrained(folder)."
        )
    if checkpoint.runs_own_code:
        model = model.base_model  # Its own code may offer it only with a task head.
    if checkpoint.adapter:
        remedy = "It needs `pip install peft`, and a base model that PEFT can merge it into."
        with failing_as(f"Cannot apply the adapter of {source!r}", remedy):
            _merge_adapter(model, checkpoint.adapter)
    model.config.use_cache = False
    if model.config.is_encoder_decoder:
        model = model.get_encoder()
    for name, module in list(model.named_modules()):
        if type(module) is NewGELUActivation:  # GPT-2's: torch does its eight steps in one.
            model.set_submodule(name, nn.GELU(approximate="tanh"))
    if checkpoint.revision is None:
        # transformers maps the weights from their file, and a user may write over one of their own.
        for tensor in (*model.parameters(), *model.buffers()):
            tensor.data = tensor.data.clone()
    return model.eval().requires_grad_(False)


@contextmanager
def _bare(folder: Path) -> Iterator[Path]:
    """The folder without its adapter, which transformers itself would otherwise apply."""
    if not (folder / files.ADAPTER_CONFIG).is_file():
        yield folder
        return
    with tempfile.TemporaryDirectory(prefix="sensebase-") as links:
        for name in files.names_in(folder) - {files.ADAPTER_CONFIG}:
            Path(links, name).symlink_to(folder / name)
        yield Path(links)


def _loader(config: Any, checkpoint: Checkpoint) -> Any:
    for name in ("AutoModel", "AutoModelForMaskedLM", "AutoModelForCausalLM"):
        if checkpoint.runs_own_code and name in checkpoint.config["auto_map"]:
            return getattr(transformers, name)
    has_text_encoder = type(config) in transformers.MODEL_FOR_TEXT_ENCODING_MAPPING
    return transformers.AutoModelForTextEncoding if has_text_encoder else transformers.AutoModel


def _merge_adapter(model: Any, folder: Path) -> None:
    """In place. The tensors of a task head, which the bare model lacks, are passed over."""
    import peft

    config = peft.PeftConfig.from_pretrained(str(folder))
    if config.is_prompt_learning:
        raise ValueError("it is a learnt prompt")
    config.task_type, config.base_model_name_or_path = None, model.name_or_path
    tensors = peft.load_peft_weights(str(folder), device="cpu")

    # An adapter that was trained under a task head names each module from outside that head.
    as_trained, prefix = model, "base_model.model."
    if any(name.startswith(f"{prefix}{model.base_model_prefix}.") for name in tensors):
        as_trained = nn.ModuleDict({model.base_model_prefix: model})
        as_trained.config, prefix = model.config, f"{prefix}{model.base_model_prefix}."

    # Words may have been added to the vocabulary for the fine-tuning.
    table = next(name for name, m in model.named_modules() if m is model.get_input_embeddings())
    for name in tensors.keys() & {f"{prefix}{table}.weight", f"{prefix}{table}.base_layer.weight"}:
        if len(tensors[name]) != model.get_input_embeddings().num_embeddings:
            model.resize_token_embeddings(len(tensors[name]), mean_resizing=False)

    adapted = peft.PeftModel(as_trained, config)
    report: Any = peft.set_peft_model_state_dict(adapted, tensors)
    bare_modules = tuple(f"{prefix}{name}." for name, _ in model.named_children())
    # PEFT calls the adapter "default". The other missing tensors are the base model's.
    missing = [name for name in report.missing_keys if ".default" in name and "pooler." not in name]
    unused = [name for name in report.unexpected_keys if name.startswith(bare_modules)]
    # A module that was trained whole may be saved twice more, under its wrapper's names.
    unused = [name for name in unused if not re.search("modules_to_save|original_module", name)]
    if missing or unused:
        raise ValueError(f"it lacks {missing[0]}" if missing else f"no layer takes {unused[0]}")
    adapted.merge_and_unload()
