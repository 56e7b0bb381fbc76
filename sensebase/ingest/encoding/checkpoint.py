"""A model's files on this machine, the options that shape its vectors, and their fingerprint."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from sensebase.errors import InputError, ModelError, check_choice
from sensebase.ingest.encoding import files
from sensebase.ingest.encoding.files import do_without_own_code, has_own_code
from sensebase.ingest.encoding.hub import ModelLocation, locate
from sensebase.ingest.encoding.quiet import first_line, quiet_transformers
from sensebase.messages import option

POOLINGS = ("cls", "mean")
SUBWORD_POOLINGS = ("mean", "first", "last")


@dataclass(frozen=True)
class EncoderOptions:
    """How text is shown to a model, and how a word's vector is read from it.

    Fingerprints leave out options at their default, so a default can never change.

    Attributes:
        subwords: whether a word is the `mean` of its sub-words, or the `first` or `last` one.
        context: how many neighbouring sentences the model sees on each side.
        fast: whether the linear layers use the device's quicker, slightly less exact arithmetic.
    """

    subwords: str = "mean"
    context: int = 0
    fast: bool = False

    def __post_init__(self) -> None:
        if type(self.fast) is not bool:
            raise InputError(f"fast is {self.fast!r}. Give True or False.")
        check_choice("subwords", self.subwords, SUBWORD_POOLINGS)
        if type(self.context) is not int or self.context < 0:
            raise InputError(
                f"{option('context')} is {self.context!r}. Give a whole number of sentences, 0 or "
                "more."
            )

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> EncoderOptions:
        """From a model's entry in the log. Older entries also hold a `window`, always None."""
        return cls(**{f.name: stored[f.name] for f in fields(cls) if f.name in stored})

    def stored(self) -> dict[str, Any]:
        """As the log keeps them. `fast` is there only when it is True."""
        return {name: value for name, value in asdict(self).items() if name != "fast" or value}


_DIMENSION_KEYS = ("hidden_size", "d_model", "n_embd", "emb_dim", "dim")
_LAYER_KEYS = ("encoder_layers", "num_hidden_layers", "n_layer", "n_layers", "num_layers")


@dataclass(frozen=True)
class Checkpoint:
    """A model whose files are all on this machine.

    Attributes:
        source: its name on the hub, or the absolute path of its folder.
        revision: its commit on the hub; None for a folder.
        path: the folder that holds its files.
        dimension: the width of its vectors.
        layers: the number of its highest layer. Layer 0 is the embedding output.
        trust_remote_code: whether code that comes with it may run.
    """

    source: str
    revision: str | None
    path: Path
    dimension: int
    layers: int
    trust_remote_code: bool = False

    def fingerprint(self, options: EncoderOptions) -> str:
        """Equal for two models that give the same vectors from the same files, wherever kept."""
        with_code = self.trust_remote_code and has_own_code(self.path)
        return _fingerprint(self.path, options, with_code=with_code)


def find_checkpoint(
    name: str, *, revision: str | None = None, trust_remote_code: bool = False
) -> Checkpoint:
    """Find a model by folder or hub name, downloading the files that are needed and not cached."""
    found = locate(name, revision=revision, weights=True, code=trust_remote_code)
    if not (found.path / files.CONFIG).is_file():
        raise ModelError(
            f"The model {found.source!r} has no config.json. Give a folder written by "
            "model.save_pretrained(folder)."
        )
    if not trust_remote_code:
        do_without_own_code(found.path, found.source)
    files.require_vocabulary(found.path, found.source)
    if missing := files.missing_weights(found.path):
        raise ModelError(
            f"The model {found.source!r} lacks its weights: there is no {missing}. Save them "
            "with model.save_pretrained(folder)."
        )
    dimension, layers = _shape(found, trust_remote_code)
    return Checkpoint(
        found.source, found.revision, found.path, dimension, layers, trust_remote_code
    )


def _shape(found: ModelLocation, trust_remote_code: bool) -> tuple[int, int]:
    """The width and depth. The usual keys are read directly, since transformers loads slowly."""
    config = files.read_settings(found.path / files.CONFIG)
    dimension, layers = _first_of(config, _DIMENSION_KEYS), _first_of(config, _LAYER_KEYS)
    if dimension and layers and "text_config" not in config:
        return dimension, layers

    from transformers import AutoConfig

    try:
        with quiet_transformers():
            full = AutoConfig.from_pretrained(found.path, trust_remote_code=trust_remote_code)
        text = full.get_text_config()
        return int(text.hidden_size), int(text.num_hidden_layers)
    except Exception as error:
        raise ModelError(
            f"The model {found.source!r} is not a text model that transformers knows "
            f"({first_line(error)}). Check its config.json, or upgrade transformers."
        ) from error


def _first_of(config: dict[str, Any], keys: tuple[str, ...]) -> int | None:
    return next((config[key] for key in keys if isinstance(config.get(key), int)), None)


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


def _fingerprint(folder: Path, options: EncoderOptions, *, with_code: bool) -> str:
    """SHA-256 over the files that shape the vectors, and the options not at their default.

    Stores keep fingerprints for ever, so the result for given files must never change.
    """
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
            for field in fields(options)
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
