"""Which of a checkpoint's files do what. Repositories often hold one thing in several formats."""

import json
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from sensebase.ingest.encoding.quiet import failing_as

CONFIG = "config.json"
TOKENIZER = "tokenizer.json"
TOKENIZER_CONFIG = "tokenizer_config.json"
TOKEN_LISTS = ("added_tokens.json", "special_tokens_map.json")
ADAPTER_CONFIG = "adapter_config.json"
MODULES = "modules.json"  # Of sentence-transformers.
# A model's folder has at least one of these.
ENTRY_FILES = (CONFIG, ADAPTER_CONFIG, MODULES)

# In the order that transformers prefers them. An index names the shards that hold the weights.
WEIGHTS = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
_VOCABULARY = re.compile(
    r"vocab.*\.(txt|json)|merges\.txt|bpe\.codes|dict\.txt|tekken\.json|.*\.(model|spm|tiktoken)"
)
# These tokenize bytes or characters.
_NEED_NO_VOCABULARY = ("ByT5Tokenizer", "CanineTokenizer", "PerceiverTokenizer")
# These classes use tokenizer.json as it is. The others rebuild it from their settings.
_READ_AS_SAVED = ("PreTrainedTokenizerFast", "TokenizersBackend")


def names_in(folder: Path) -> set[str]:
    return {path.name for path in folder.glob("*") if path.is_file()}


def version(path: Path) -> list[int]:
    """A file's size and times, one of which any change to it alters."""
    status = path.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def stamp(folders: Iterable[Path]) -> dict[str, dict[str, list[int]]]:
    return {str(f): {name: version(f / name) for name in names_in(f)} for f in folders}


def read_settings(path: Path) -> dict[str, Any]:
    """A JSON file of settings, empty if there is no such file."""
    with failing_as(f"Cannot read {path} as a JSON object", "Save or download it again."):
        return {**json.loads(path.read_bytes())} if path.is_file() else {}


def weight_files(
    folder: Path, formats: Iterable[str] = WEIGHTS, names: Collection[str] = ()
) -> list[str]:
    """The files of the one format that would be loaded: shards too, once `folder` has the index.

    They are chosen among `names`, or else among the folder's files.
    """
    main = next((name for name in formats if name in (names or names_in(folder))), None)
    if main is None:
        return []
    index = read_settings(folder / main) if main.endswith(".json") else {}
    return [main, *sorted(set(index.get("weight_map", {}).values()))]


def vocabulary_files(names: Collection[str]) -> list[str]:
    """The files that hold a vocabulary, in any format."""
    return sorted(name for name in names if name == TOKENIZER or _VOCABULARY.fullmatch(name))


def has_vocabulary(folder: Path) -> bool:
    kind = read_settings(folder / TOKENIZER_CONFIG).get("tokenizer_class")
    return bool(vocabulary_files(names_in(folder))) or kind in _NEED_NO_VOCABULARY


def missing_weights(folder: Path, formats: Iterable[str] = WEIGHTS) -> list[str]:
    needed = weight_files(folder, formats) or list(formats)[:1]
    return [name for name in needed if not (folder / name).is_file()]


def has_own_code(folder: Path) -> bool:
    return any("auto_map" in read_settings(folder / name) for name in (CONFIG, TOKENIZER_CONFIG))


def listed_modules(root: Path) -> list[tuple[str, Path]]:
    """The kind and folder of each module of a sentence-transformers model, in order."""
    with failing_as(f"Cannot read {root / MODULES}", "Save or download it again."):
        listed = json.loads((root / MODULES).read_bytes()) if (root / MODULES).is_file() else []
        modules = [(m["type"].rpartition(".")[2], Path(m.get("path", ""))) for m in listed]
    return [(kind, root / p) for kind, p in modules if not (p.is_absolute() or ".." in p.parts)]


def transformer_folder(root: Path, names: Collection[str] = ()) -> Path:
    """The folder itself, or the one inside it where sentence-transformers put the transformer."""
    if {*WEIGHTS, ADAPTER_CONFIG}.intersection(names or names_in(root)):
        return root
    folders = [path for kind, path in listed_modules(root) if kind == "Transformer"]
    return folders[0] if len(folders) == 1 else root


def implied_tokenizer_settings(folder: Path) -> dict[str, bool]:
    """What a WordPiece tokenizer's files show, where its settings do not say whether it is cased.

    transformers would take its defaults, which lower the case and strip the accents.
    """
    stated = read_settings(folder / TOKENIZER_CONFIG)
    if "do_lower_case" in stated or stated.get("tokenizer_class") in _READ_AS_SAVED:
        return {}
    saved = read_settings(folder / TOKENIZER)
    normalizer, model = saved.get("normalizer") or {}, saved.get("model") or {}
    implied, lowers = {}, True
    if normalizer.get("type") == "BertNormalizer":
        lowers = normalizer.get("lowercase", True)
        if normalizer.get("strip_accents") not in (None, lowers):
            implied["strip_accents"] = not lowers
        if not normalizer.get("handle_chinese_chars", True):
            implied["tokenize_chinese_chars"] = False
    elif "max_input_chars_per_word" in model:
        lowers = not is_cased(model.get("vocab", ()))
    elif not saved and vocabulary_files(names_in(folder)) == ["vocab.txt"]:
        lowers = not is_cased((folder / "vocab.txt").read_text("utf-8", "replace").split())
    if not lowers:
        implied["do_lower_case"] = False
    return {key: value for key, value in implied.items() if key not in stated}


def is_cased(pieces: Collection[str]) -> bool:
    """Whether a vocabulary has capitalised words: a quarter of a cased BERT's are."""
    words = (piece.lstrip("#▁Ġ") for piece in pieces)
    return sum(word.isalpha() and word != word.lower() for word in words) > len(pieces) / 100
