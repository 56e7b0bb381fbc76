"""A model's identity. Stores keep fingerprints for ever, so nothing here may change its result."""

from __future__ import annotations

import dataclasses
import hashlib
import json
from pathlib import Path

from sensebase.ingest.encoding import files
from sensebase.ingest.encoding.options import EncoderOptions

# Settings that record how a checkpoint was saved, or that only its task head or chat reads.
_IDLE_SETTINGS = frozenset(
    {
        "_name_or_path",
        "_commit_hash",
        "architectures",
        "chat_template",
        "clean_up_tokenization_spaces",
        "dtype",
        "finetuning_task",
        "gradient_checkpointing",
        "id2label",
        "is_local",
        "label2id",
        "local_files_only",
        "name_or_path",
        "padding",
        "padding_side",
        "problem_type",
        "special_tokens_map_file",
        "task_specific_params",
        "tokenizer_file",
        "torch_dtype",
        "transformers_version",
        "truncation",
        "truncation_side",
        "use_cache",
    }
)


def fingerprint(folder: Path, options: EncoderOptions, *, with_code: bool) -> str:
    """SHA-256 over the files that shape the vectors, and the options not at their default."""
    names = files.names_in(folder)
    settings = [files.CONFIG, files.TOKENIZER_CONFIG]
    contents = files.weight_files(names, folder)
    if files.TOKENIZER in names:
        # It repeats all the older vocabulary files, which a cache may or may not hold.
        settings.append(files.TOKENIZER)
    else:
        settings += files.TOKEN_LISTS
        contents += files.vocabulary_files(names)
    if with_code:
        contents += files.code_files(names)
    identity = {
        "contents": {name: _digest(folder / name) for name in contents},
        "settings": {name: _active_settings(folder / name) for name in settings},
        "options": {
            field.name: getattr(options, field.name)
            for field in dataclasses.fields(options)
            if getattr(options, field.name) != field.default
        },
    }
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()


def _active_settings(path: Path) -> dict[str, object]:
    settings = files.read_settings(path)
    return {key: value for key, value in settings.items() if key not in _IDLE_SETTINGS}


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
