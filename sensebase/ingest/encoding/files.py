"""Which of a checkpoint's files do what. Repositories often hold one thing in several formats."""

from __future__ import annotations

import json
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from sensebase.errors import ModelError
from sensebase.messages import option, warn

CONFIG = "config.json"
TOKENIZER = "tokenizer.json"
TOKENIZER_CONFIG = "tokenizer_config.json"
TOKEN_LISTS = ("added_tokens.json", "special_tokens_map.json")

# In the order that transformers prefers them. An index names the shards that hold the weights.
WEIGHTS = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
_VOCABULARY = re.compile(
    r"vocab.*\.(txt|json)|merges\.txt|bpe\.codes|dict\.txt|tekken\.json|.*\.(model|spm|tiktoken)"
)
# These tokenize bytes or characters.
_NEED_NO_VOCABULARY = ("ByT5Tokenizer", "CanineTokenizer", "PerceiverTokenizer")


def names_in(folder: Path) -> set[str]:
    return {path.name for path in folder.iterdir() if path.is_file()}


def weight_files(names: Collection[str], folder: Path) -> list[str]:
    """The files of the one format that would be loaded: shards too, once `folder` has the index."""
    main = next((name for name in WEIGHTS if name in names), None)
    if main is None:
        return []
    index = read_settings(folder / main) if main.endswith(".json") else {}
    return [main, *sorted(set(index.get("weight_map", {}).values()))]


def vocabulary_files(names: Collection[str]) -> list[str]:
    """The files that hold a vocabulary, in any format."""
    return sorted(name for name in names if name == TOKENIZER or _VOCABULARY.fullmatch(name))


def settings_files(names: Collection[str]) -> list[str]:
    return [name for name in (CONFIG, TOKENIZER_CONFIG, *TOKEN_LISTS) if name in names]


def code_files(names: Collection[str]) -> list[str]:
    return sorted(name for name in names if name.endswith(".py") and "/" not in name)


def read_settings(path: Path) -> dict[str, Any]:
    """A JSON file of settings, empty if there is no such file."""
    if not path.is_file():
        return {}
    try:
        settings = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise ModelError(f"Cannot read {path}: {error}. Save or download it again.") from error
    if not isinstance(settings, dict):
        raise ModelError(f"{path} does not hold a JSON object. Save or download it again.")
    return settings


def has_vocabulary(folder: Path) -> bool:
    kind = read_settings(folder / TOKENIZER_CONFIG).get("tokenizer_class")
    return bool(vocabulary_files(names_in(folder))) or kind in _NEED_NO_VOCABULARY


def require_vocabulary(folder: Path, source: str) -> None:
    """Without a vocabulary, transformers quietly builds a tokenizer that knows no word."""
    if not has_vocabulary(folder):
        raise ModelError(
            f"The model {source!r} has no tokenizer files (tokenizer.json, vocab.txt or the "
            "like). Save the tokenizer beside the weights with tokenizer.save_pretrained(folder)."
        )


def missing_weights(folder: Path) -> str | None:
    """The name of a weight file that the folder should have and does not."""
    needed = weight_files(names_in(folder), folder)
    if not needed:
        return "model.safetensors or pytorch_model.bin"
    return next((name for name in needed if not (folder / name).is_file()), None)


def has_own_code(folder: Path) -> bool:
    settings = (CONFIG, TOKENIZER_CONFIG)
    return any("auto_map" in read_settings(folder / name) for name in settings)


def do_without_own_code(folder: Path, source: str) -> None:
    """Refuse a model that only its own code can run. Many name code that transformers now has."""
    if not has_own_code(folder):
        return
    import transformers

    config = read_settings(folder / CONFIG)
    tokenizer = read_settings(folder / TOKENIZER_CONFIG)
    knows_model = config.get("model_type") in transformers.CONFIG_MAPPING
    knows_tokenizer = hasattr(transformers, str(tokenizer.get("tokenizer_class")))
    if ("auto_map" in config and not knows_model) or (
        "auto_map" in tokenizer and not knows_tokenizer
    ):
        raise ModelError(
            f"The model {source!r} needs to run Python code of its own. Read that code, and if "
            f"you trust it, pass {option('trust_remote_code', True)}."
        )
    warn(
        f"{source} comes with code of its own, which may compute something else than the built-in "
        f"code used here. To run it instead, pass {option('trust_remote_code', True)}."
    )
