"""Finds the Python object that a user gives as a model: itself, by its path, or as a plug-in."""

import hashlib
import pkgutil
import re
import sys
from importlib.metadata import entry_points
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from sensebase.errors import ModelError
from sensebase.ingest.encoding import files
from sensebase.ingest.encoding.quiet import first_line, quiet_transformers
from sensebase.store.files.disk import cache_folder

_IMPORT_PATH = re.compile(r"[\w.]+:[\w.]+")


def plug_ins() -> dict[str, str]:
    """The installed encoders' names, and the `module:object` of each."""
    return {entry.name: entry.value for entry in entry_points(group="sensebase.encoders")}


def names_an_encoder(typed: str) -> bool:
    return not Path(typed).exists() and bool(_IMPORT_PATH.fullmatch(typed) or typed in plug_ins())


class Supplied(NamedTuple):
    """What the user gave, the object that it stands for, and that object's `module:name`."""

    given: object
    loaded: Any
    label: str


def load_supplied(given: Any) -> Supplied:
    """`given` is an object, its `module:object` or a plug-in. A class is made with no arguments."""
    if isinstance(given, str):
        label = plug_ins().get(given, given)
        # `python -m` looks in the working folder, and an installed command does not.
        if label == given and str(Path.cwd()) not in sys.path:
            sys.path.append(str(Path.cwd()))
    else:
        named = given if hasattr(given, "__qualname__") else type(given)
        label = f"{named.__module__}:{named.__qualname__}"
    try:
        loaded = pkgutil.resolve_name(label) if isinstance(given, str) else given
        return Supplied(given, loaded() if isinstance(loaded, type) else loaded, label)
    except Exception as error:
        raise ModelError(
            f"Cannot load the encoder {label} ({type(error).__name__}: {first_line(error)})."
        ) from error


def is_library_model(model: object) -> bool:
    library = type(model).__module__.partition(".")[0]
    return library in ("transformers", "sentence_transformers", "peft")


def saved_folder(model: Any) -> Path:
    """A copy in the cache of a model that is in memory, so that a later process can load it."""
    from transformers import AutoTokenizer

    parent = cache_folder() / "models"
    try:
        parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".partial-", dir=parent) as staging, quiet_transformers():
            draft, digest = Path(staging, "model"), hashlib.sha256()
            model.save_pretrained(str(draft), create_model_card=False)
            if not files.has_vocabulary(files.transformer_folder(draft)):
                AutoTokenizer.from_pretrained(model.name_or_path).save_pretrained(draft)
            for path in filter(Path.is_file, sorted(draft.rglob("*"))):
                with path.open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
            folder = parent / digest.hexdigest()[:16]
            return folder if folder.exists() else draft.rename(folder)
    except Exception as error:
        raise ModelError(
            f"Cannot save this {type(model).__name__} with its tokenizer ({first_line(error)}). "
            "Save both with save_pretrained(folder), and give that folder."
        ) from error
