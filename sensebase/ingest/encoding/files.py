"""Which of a checkpoint's files do what. Repositories often hold one thing in several formats."""

import json
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from sensebase.errors import ModelError
from sensebase.messages import option, warn

CONFIG = "config.json"
TOKENIZER = "tokenizer.json"
TOKENIZER_CONFIG = "tokenizer_config.json"
TOKEN_LISTS = ("added_tokens.json", "special_tokens_map.json")
ADAPTER_CONFIG = "adapter_config.json"
# These two are of sentence-transformers.
MODULES = "modules.json"
SENTENCE_CONFIG = "config_sentence_transformers.json"
# A model's folder has at least one of these.
ENTRY_FILES = (CONFIG, ADAPTER_CONFIG, MODULES)

# In the order that transformers prefers them. An index names the shards that hold the weights.
WEIGHTS = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
_ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
_VOCABULARY = re.compile(
    r"vocab.*\.(txt|json)|merges\.txt|bpe\.codes|dict\.txt|tekken\.json|.*\.(model|spm|tiktoken)"
)
# These tokenize bytes or characters.
_NEED_NO_VOCABULARY = ("ByT5Tokenizer", "CanineTokenizer", "PerceiverTokenizer")
# These classes use tokenizer.json as it is. The others rebuild it from their settings.
_READ_AS_SAVED = ("PreTrainedTokenizerFast", "TokenizersBackend")

# The settings that say how to apply a LoRA adapter's tensors.
_LORA_SCALING = ("alpha_pattern", "lora_alpha", "use_dora", "use_rslora")
_ADAPTER_PROVENANCE = ("auto_mapping", "base_model_name_or_path", "peft_version", "revision")


def names_in(folder: Path) -> set[str]:
    return {path.name for path in folder.glob("*") if path.is_file()}


def stamp(folders: Iterable[Path]) -> dict[str, dict[str, list[int]]]:
    """For each folder, its files' sizes and times, one of which any change to them alters."""

    def version(path: Path) -> list[int]:
        status = path.stat()
        return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]

    return {str(f): {name: version(f / name) for name in names_in(f)} for f in folders}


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


def code_files(names: Collection[str]) -> list[str]:
    return sorted(name for name in names if name.endswith(".py"))


def adapter_weights(names: Collection[str]) -> list[str]:
    """The one file that would be loaded, if there is any."""
    return [name for name in _ADAPTER_WEIGHTS if name in names][:1]


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise ModelError(f"Cannot read {path}: {error}. Save or download it again.") from error


def read_settings(path: Path) -> dict[str, Any]:
    """A JSON file of settings, empty if there is no such file."""
    settings = _read_json(path) if path.is_file() else {}
    if not isinstance(settings, dict):
        raise ModelError(f"{path} does not hold a JSON object. Save or download it again.")
    return settings


def holds_a_model(names: Collection[str]) -> bool:
    return any(name in names for name in (*WEIGHTS, ADAPTER_CONFIG))


def listed_modules(root: Path) -> list[tuple[str, Path]]:
    """The kind and folder of each module of a sentence-transformers model, in order."""
    listed = _read_json(root / MODULES) if (root / MODULES).is_file() else []
    modules = []
    for module in listed if isinstance(listed, list) else ():
        path = Path(str(module.get("path", "")) if isinstance(module, dict) else "..")
        if not path.is_absolute() and ".." not in path.parts:
            modules.append((str(module.get("type")).rpartition(".")[2], root / path))
    return modules


def transformer_folder(folder: Path) -> Path:
    """The folder itself, or the one inside it where sentence-transformers put the transformer."""
    if not (folder / MODULES).is_file() or holds_a_model(names_in(folder)):
        return folder
    paths = [path for kind, path in listed_modules(folder) if kind == "Transformer"]
    if len(paths) != 1:
        raise ModelError(
            f"{folder / MODULES} does not name one Transformer module inside its folder. Give the "
            "folder that holds the transformer's config.json and weights."
        )
    return paths[0]


def has_vocabulary(folder: Path) -> bool:
    kind = read_settings(folder / TOKENIZER_CONFIG).get("tokenizer_class")
    return bool(vocabulary_files(names_in(folder))) or kind in _NEED_NO_VOCABULARY


def implied_tokenizer_settings(folder: Path) -> dict[str, bool]:
    """What a WordPiece tokenizer's files show, where its settings do not say whether it is cased.

    transformers would take its defaults, which lower the case and strip the accents.
    """
    stated = read_settings(folder / TOKENIZER_CONFIG)
    if "do_lower_case" in stated or stated.get("tokenizer_class") in _READ_AS_SAVED:
        return {}
    saved = read_settings(folder / TOKENIZER)
    normalizer, model = saved.get("normalizer") or {}, saved.get("model") or {}
    implied = {}
    if normalizer.get("type") == "BertNormalizer":
        lowers = normalizer.get("lowercase", True)
        if normalizer.get("strip_accents") not in (None, lowers):
            implied["strip_accents"] = not lowers
        if not normalizer.get("handle_chinese_chars", True):
            implied["tokenize_chinese_chars"] = False
    elif isinstance(model, dict) and "max_input_chars_per_word" in model:
        lowers = not is_cased(model.get("vocab", ()))
    elif not saved and vocabulary_files(names_in(folder)) == ["vocab.txt"]:
        lowers = not is_cased((folder / "vocab.txt").read_text("utf-8", "replace").split())
    else:
        return {}
    if not lowers:
        implied["do_lower_case"] = False
    return {key: value for key, value in implied.items() if key not in stated}


def is_cased(pieces: Collection[str]) -> bool:
    """Whether a vocabulary has capitalised words: a quarter of a cased BERT's are."""
    words = (piece.lstrip("#▁Ġ") for piece in pieces)
    return sum(word.isalpha() and word != word.lower() for word in words) > len(pieces) / 100


def adapter_settings(folder: Path) -> dict[str, Any]:
    """Those that shape an adapter's vectors, as its fingerprint has them."""
    stated = read_settings(folder / ADAPTER_CONFIG)
    if stated.get("peft_type") != "LORA":
        return {k: v for k, v in stated.items() if k not in _ADAPTER_PROVENANCE}
    settings = {key: stated.get(key) or None for key in _LORA_SCALING}
    if "shared" in (stated.get("modules_to_save") or ()):
        # Stores may hold vectors for which T5's encoder read this table. PEFT's encoder does not.
        settings["modules_to_save"] = ["shared"]
    return settings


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
