"""A model's files on this machine, the options that shape its vectors, and their fingerprint."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from functools import lru_cache
from pathlib import Path
from typing import Any

from sensebase.errors import InputError, ModelError
from sensebase.ingest.encoding import files
from sensebase.ingest.encoding.hub import ModelLocation, locate
from sensebase.ingest.encoding.quiet import first_line, quiet_transformers
from sensebase.ingest.encoding.sentence_head import DenseLayer, read_head
from sensebase.messages import option


@dataclass(frozen=True)
class EncoderOptions:
    """How text is shown to a model, and how a word's vector is read from it.

    Fingerprints leave out options at their default, so a default can never change.

    Attributes:
        subwords: whether a word is the `mean` of its sub-words, or the `first` or `last` one.
        context: how many neighbouring sentences the model sees on each side.
        fast: whether the linear layers use the device's quicker, slightly less exact arithmetic.
        bos: whether a left-to-right model's input opens with a token that no vector is read from.
        crop: the most sub-words that the model sees around a word; 0 for no such limit.
        mark: how each word is shown in an input of its own, such as "<t>{}</t>".
        word_vector: whether a word gets the vector of its `subwords`, or of its marked `sentence`.
        module: the inner module whose output is read in place of the hidden states.
        head: whether sentence vectors are made as a sentence-transformers model makes its own.
    """

    subwords: str = "mean"
    context: int = 0
    fast: bool = False
    bos: bool = False
    crop: int = 0
    mark: str = ""
    word_vector: str = "subwords"
    module: str = ""
    head: bool = False

    def __post_init__(self) -> None:
        if (self.mark or self.word_vector == "sentence") and self.mark.count("{}") != 1:
            raise InputError(
                f"{option('mark')} is {self.mark!r}. Give the text to put around a word, with one "
                f"{{}} for the word: {option('mark', '<t>{}</t>')}."
            )
        if self.module and self.head:
            raise InputError(f"A head reads the last layer, so leave out {option('module')}.")
        for name, flag in (("fast", self.fast), ("bos", self.bos), ("head", self.head)):
            if type(flag) is not bool:
                raise InputError(f"{name} is {flag!r}. Give True or False.")
        counts = [("context", self.context, "sentences"), ("crop", self.crop, "sub-words")]
        for name, count, unit in counts:
            if type(count) is not int or count < 0:
                raise InputError(
                    f"{option(name)} is {count!r}. Give a whole number of {unit}, 0 or more."
                )

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> EncoderOptions:
        """From a model's entry in the log. Entries also hold other things, such as `base`."""
        return cls(**{f.name: stored[f.name] for f in fields(cls) if f.name in stored})

    def stored(self) -> dict[str, Any]:
        """As the log keeps them: `subwords`, `context`, and the others where they are set."""
        return {"subwords": self.subwords, "context": self.context} | self.changed()

    def changed(self) -> dict[str, Any]:
        """Those that are not at their default."""
        defaults = asdict(type(self)())
        return {name: value for name, value in asdict(self).items() if value != defaults[name]}


_DIMENSION_KEYS = ("hidden_size", "d_model", "n_embd", "emb_dim", "dim")
_LAYER_KEYS = ("encoder_layers", "num_hidden_layers", "n_layer", "n_layers", "num_layers")


@dataclass(frozen=True, kw_only=True)
class Checkpoint(ModelLocation):
    """A model whose files are all on this machine.

    Attributes:
        dimension: the width of its vectors.
        layers: the number of its highest layer. Layer 0 is the embedding output.
        stamp: `files.stamp` of its folders, from before their files were read.
    """

    dimension: int
    layers: int
    stamp: Mapping[str, object]

    def fingerprint(self, options: EncoderOptions) -> str:
        """SHA-256 over the files that shape the vectors, and the options not at their default.

        It does not depend on where the files are. Stores keep fingerprints for ever, so a model
        that gives the same vectors as before must keep the one that it had.
        """
        names, tokenizer_names = files.names_in(self.path), files.names_in(self.tokenizer_path)
        contents = [self.path / name for name in files.weight_files(names, self.path)]
        settings = [self.path / files.CONFIG, self.tokenizer_path / files.TOKENIZER_CONFIG]
        if files.TOKENIZER in tokenizer_names:
            # It repeats all the older vocabulary files, which a cache may or may not hold.
            settings.append(self.tokenizer_path / files.TOKENIZER)
        else:
            settings += [self.tokenizer_path / name for name in files.TOKEN_LISTS]
            contents += [self.tokenizer_path / n for n in files.vocabulary_files(tokenizer_names)]
        if self.trust_remote_code:
            for folder in filter(files.has_own_code, (self.path, self.tokenizer_path)):
                contents += [folder / name for name in files.code_files(files.names_in(folder))]
        active = {path.name: _active_settings(path) for path in settings}
        active[files.TOKENIZER_CONFIG].update(self.tokenizer_settings)
        if self.adapter:
            contents.append(self.adapter / files.adapter_weights(files.names_in(self.adapter))[0])
            active[files.ADAPTER_CONFIG] = files.adapter_settings(self.adapter)
        identity = {
            "contents": {path.name: _digest(path) for path in dict.fromkeys(contents)},
            "settings": active,
            "options": options.changed(),
        }
        if options.head:
            head = read_head(self.root)
            steps = [
                [_digest(step.weights), step.has_tanh] if isinstance(step, DenseLayer) else step
                for step in head.steps
            ]
            identity["head"] = vars(head) | {"steps": steps}
        return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()


def find_checkpoint(
    name: str,
    *,
    revision: str | None = None,
    trust_remote_code: bool = False,
    base: Sequence[Any] | None = None,
) -> Checkpoint:
    """Find a model by folder or hub name, downloading the files that are needed and not cached."""
    location = locate(name, revision=revision, weights=True, code=trust_remote_code, base=base)
    source = location.base[0] if location.base else location.source
    if not (location.path / files.CONFIG).is_file():
        raise ModelError(
            f"The model {source!r} has no config.json. Give a folder written by "
            "model.save_pretrained(folder)."
        )
    if missing := files.missing_weights(location.path):
        raise ModelError(
            f"The model {source!r} lacks its weights: there is no {missing}. Save them "
            "with model.save_pretrained(folder)."
        )
    stamp = files.stamp(
        [location.path] if location.revision else [location.path, Path(location.source)]
    )
    dimension, layers = _shape(location)
    return Checkpoint(**vars(location), dimension=dimension, layers=layers, stamp=stamp)


def _shape(location: ModelLocation) -> tuple[int, int]:
    """The width and depth. The usual keys are read directly, since transformers loads slowly."""
    config = files.read_settings(location.path / files.CONFIG)
    dimension, layers = _first_of(config, _DIMENSION_KEYS), _first_of(config, _LAYER_KEYS)
    if dimension and layers and "text_config" not in config:
        return dimension, layers

    from transformers import AutoConfig

    is_trusted = location.trust_remote_code
    try:
        with quiet_transformers():
            full = AutoConfig.from_pretrained(location.path, trust_remote_code=is_trusted)
        text = full.get_text_config()
        return int(text.hidden_size), int(text.num_hidden_layers)
    except Exception as error:
        raise ModelError(
            f"The model {location.source!r} is not a text model that transformers knows "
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


def _active_settings(path: Path) -> dict[str, object]:
    settings = files.read_settings(path)
    return {key: value for key, value in settings.items() if key not in _IDLE_SETTINGS}


def _digest(path: Path) -> str:
    """Large files are read once in a process, unless they change."""
    stat = path.stat()
    if stat.st_size < _WORTH_REMEMBERING_BYTES:
        return _read_digest.__wrapped__(path)
    return _read_digest(path, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


# A smaller file could be written twice within one tick of the file system's clock.
_WORTH_REMEMBERING_BYTES = 50_000_000


@lru_cache(maxsize=256)
def _read_digest(path: Path, *version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
