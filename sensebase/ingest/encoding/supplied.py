"""Finds the Python object that a user gives as a model, and adapts those of the model libraries."""

import hashlib
import inspect
import pkgutil
import re
import sys
from collections.abc import Iterator
from importlib.metadata import entry_points
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from sensebase.ingest.encoding import files
from sensebase.ingest.encoding.offsets import Offsets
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
    return is_stock or _overrides(model) == set()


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


class SentenceSpan(tuple[int, int]):
    """The span that asks for a sentence's vector. That of a word may cover the same text."""


def _overrides(model: object) -> set[str] | None:
    """The library's methods that its class replaces. None if it is no `SentenceTransformer`."""
    stock = getattr(sys.modules.get("sentence_transformers"), "SentenceTransformer", None)
    if stock is None or not isinstance(model, stock):
        return None
    added = [vars(cls) for cls in type(model).__mro__ if cls not in stock.__mro__]
    methods = {name for members in added for name in members if hasattr(members[name], "__get__")}
    return methods.intersection(dir(stock)) - {"__init__"}


def encodes_as_usual(model: Any) -> bool:
    """Whether it is a `SentenceTransformer` whose `encode` takes texts alone, and no spans."""
    if _overrides(model) is None:
        return False
    second = list(inspect.signature(model.encode).parameters.values())[1:2]
    return not any(p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD for p in second)


def encode_spans(model: Any, texts: list[str], spans: list[list[Offsets]]) -> Iterator[Any]:
    """A sentence gets what `encode` gives, and a word the mean of its token embeddings."""
    for text, wanted in zip(texts, spans, strict=True):
        words = [span for span in wanted if not isinstance(span, SentenceSpan)]
        rows = [model.encode([text[a:b]])[0].tolist() for a, b in wanted[len(words) :]]
        if words:
            # A long text is read in several windows.
            cutting = {"truncation": True, "padding": True, "return_overflowing_tokens": True}
            features = model.tokenizer(text, max_length=model.max_seq_length, **cutting)
            starts, ends = np.concatenate([window.offsets for window in features.encodings]).T
            del features["overflow_to_sample_mapping"]
            outputs = model.eval()(dict(features.convert_to_tensors("pt").to(model.device)))
            states = outputs["token_embeddings"].flatten(0, 1).float().cpu().numpy()
            overlaps = np.array([(starts < end) & (ends > start) for start, end in words])
            rows[:0] = overlaps @ states / overlaps.sum(axis=1, keepdims=True).clip(1)
        yield rows
