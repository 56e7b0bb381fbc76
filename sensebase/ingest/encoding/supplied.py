"""Finds the Python object that a user gives as a model: itself, by its path, or as a plug-in."""

import hashlib
import pkgutil
import re
import sys
from importlib.metadata import entry_points
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sensebase.ingest.encoding import files, sentence_transformer
from sensebase.ingest.encoding.quiet import failing_as, quiet_transformers
from sensebase.store.files.disk import cache_folder

_IMPORT_PATH = re.compile(r"[\w.]+:[\w.]+")


def plug_ins() -> dict[str, str]:
    """The installed encoders' names, and the `module:object` of each."""
    return {entry.name: entry.value for entry in entry_points(group="sensebase.encoders")}


def names_an_encoder(typed: str) -> bool:
    return not Path(typed).exists() and bool(_IMPORT_PATH.fullmatch(typed) or typed in plug_ins())


def load_supplied(given: Any) -> tuple[Any, str]:
    """The object, and its `module:name`. A class is made with no arguments."""
    if isinstance(given, str):
        label = plug_ins().get(given, given)
        # `python -m` looks in the working folder, and an installed command does not.
        if label == given and str(Path.cwd()) not in sys.path:
            sys.path.append(str(Path.cwd()))
    else:
        named = given if hasattr(given, "__qualname__") else type(given)
        label = f"{named.__module__}:{named.__qualname__}"
    with failing_as(f"Cannot load the encoder {label}", "Check its name and its code."):
        loaded = pkgutil.resolve_name(label) if isinstance(given, str) else given
        return loaded() if isinstance(loaded, type) else loaded, label


def can_be_saved(model: object) -> bool:
    """Whether its files would say all that it does."""
    library = type(model).__module__.partition(".")[0]
    is_stock = library in ("transformers", "sentence_transformers", "peft")
    return is_stock or sentence_transformer.overrides(model) == set()


def saved_folder(model: Any) -> Path:
    """A copy in the cache of a model that is in memory, so that a later process can load it."""
    from transformers import AutoTokenizer

    parent, digest = cache_folder() / "models", hashlib.sha256()
    remedy = "Save it and its tokenizer with save_pretrained(folder), and give that folder."
    with failing_as(f"Cannot save this {type(model).__name__}", remedy), quiet_transformers():
        parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".partial-", dir=parent) as staging:
            draft = Path(staging, "model")
            model.save_pretrained(str(draft), create_model_card=False)
            if not files.has_vocabulary(files.transformer_folder(draft)):
                AutoTokenizer.from_pretrained(model.name_or_path).save_pretrained(draft)
            for path in filter(Path.is_file, sorted(draft.rglob("*"))):
                with path.open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
            folder = parent / digest.hexdigest()[:16]
            return folder if folder.exists() else draft.rename(folder)
