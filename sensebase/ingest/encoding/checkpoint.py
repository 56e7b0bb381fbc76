"""A model's files on this machine, and what can be told from them without loading it."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sensebase.errors import ModelError
from sensebase.ingest.encoding import files
from sensebase.ingest.encoding.fingerprint import fingerprint
from sensebase.ingest.encoding.hub import Location, locate
from sensebase.ingest.encoding.options import EncoderOptions
from sensebase.ingest.encoding.own_code import do_without_own_code, has_own_code
from sensebase.ingest.encoding.quiet import first_line, quiet_transformers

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
        return fingerprint(self.path, options, with_code=with_code)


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


def _shape(found: Location, trust_remote_code: bool) -> tuple[int, int]:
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
