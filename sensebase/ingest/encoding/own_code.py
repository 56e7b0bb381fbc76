"""Python code that comes with a model, which runs only when the user asks for it."""

from __future__ import annotations

from pathlib import Path

from sensebase.errors import ModelError
from sensebase.ingest.encoding import files
from sensebase.messages import option, warn


def has_own_code(folder: Path) -> bool:
    settings = (files.CONFIG, files.TOKENIZER_CONFIG)
    return any("auto_map" in files.read_settings(folder / name) for name in settings)


def do_without_own_code(folder: Path, source: str) -> None:
    """Refuse a model that only its own code can run. Many name code that transformers now has."""
    if not has_own_code(folder):
        return
    import transformers

    config = files.read_settings(folder / files.CONFIG)
    tokenizer = files.read_settings(folder / files.TOKENIZER_CONFIG)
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
