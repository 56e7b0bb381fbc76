"""Where the parts of a model are on this machine, and their fingerprint."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from sensebase.errors import ModelError
from sensebase.ingest.encoding import files
from sensebase.ingest.encoding.encoder import EncoderOptions
from sensebase.ingest.encoding.hub import find_folder
from sensebase.ingest.encoding.quiet import failing_as, quiet_transformers
from sensebase.ingest.encoding.sentence_head import DenseLayer, read_head
from sensebase.messages import option, warn

_DIMENSION_KEYS = ("hidden_size", "d_model", "n_embd", "emb_dim", "dim")
_LAYER_KEYS = ("encoder_layers", "num_hidden_layers", "n_layer", "n_layers", "num_layers")

# Settings that shape no vector, and are left out of a fingerprint.
_ORIGIN = {"_name_or_path", "name_or_path", "_commit_hash", "is_local", "local_files_only"}
_SAVING = {"dtype", "torch_dtype", "transformers_version"}
_PATHS = {"tokenizer_file", "special_tokens_map_file"}
_TASK = {"architectures", "finetuning_task", "problem_type", "id2label", "label2id"}
_BATCHING = {"padding", "padding_side", "truncation", "truncation_side", "gradient_checkpointing"}
_GENERATING = {"chat_template", "clean_up_tokenization_spaces", "use_cache", "task_specific_params"}
_IDLE_SETTINGS = _ORIGIN | _SAVING | _PATHS | _TASK | _BATCHING | _GENERATING
_ADAPTER_ORIGIN = {"auto_mapping", "base_model_name_or_path", "peft_version", "revision"}
# The settings that say how to apply a LoRA adapter's tensors.
_LORA_SCALING = ("alpha_pattern", "lora_alpha", "use_dora", "use_rslora")

# A smaller file could be written twice within one tick of the file system's clock.
_WORTH_REMEMBERING_BYTES = 50_000_000


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    """A model whose files are on this machine."""

    source: str  # Its name on the hub, or the absolute path of its folder.
    revision: str | None  # Its commit on the hub.
    root: Path  # The folder that its name stands for, which may hold the others.
    path: Path  # The folder of its configuration and weights; for an adapter, the base model's.
    tokenizer_path: Path
    tokenizer_settings: Mapping[str, bool]  # What the tokenizer's files imply but do not state.
    adapter: Path | None  # The folder of a PEFT adapter to add to the weights.
    base: list[str | None]  # The source and revision of a base model that lies elsewhere.
    trust_remote_code: bool
    stamp: Mapping[str, object]  # `files.stamp` of its folders, from before they were read.

    @cached_property
    def config(self) -> dict[str, Any]:
        return files.read_settings(self.path / files.CONFIG)

    @property
    def runs_own_code(self) -> bool:
        return self.trust_remote_code and "auto_map" in self.config

    @property
    def dimension(self) -> int:
        return self._size(_DIMENSION_KEYS, "hidden_size")

    @property
    def layers(self) -> int:
        """The number of its highest layer. Layer 0 is the embedding output."""
        return self._size(_LAYER_KEYS, "num_hidden_layers")

    def _size(self, usual_keys: Sequence[str], attribute: str) -> int:
        """The usual keys are read directly, since transformers loads slowly."""
        sizes: list[int] = [n for n in map(self.config.get, usual_keys) if isinstance(n, int)]
        if sizes and "text_config" not in self.config:
            return sizes[0]
        from transformers import AutoConfig

        failure = f"The model {self.source!r} is not a text model that transformers knows"
        with failing_as(failure, "Check its config.json."), quiet_transformers():
            config = AutoConfig.from_pretrained(self.path, trust_remote_code=self.trust_remote_code)
            return int(getattr(config.get_text_config(), attribute))

    def fingerprint(self, options: EncoderOptions) -> str:
        """SHA-256 over the files that shape the vectors, and the options not at their default.

        It does not depend on where the files are. Stores keep fingerprints for ever, so a model
        that gives the same vectors as before must keep the one that it had.
        """
        tokenizer, tokenizer_names = self.tokenizer_path, files.names_in(self.tokenizer_path)
        contents = [self.path / name for name in files.weight_files(self.path)]
        settings = [self.path / files.CONFIG, tokenizer / files.TOKENIZER_CONFIG]
        if files.TOKENIZER in tokenizer_names:
            # It repeats all the older vocabulary files, which a cache may or may not hold.
            settings.append(tokenizer / files.TOKENIZER)
        else:
            settings += [tokenizer / name for name in files.TOKEN_LISTS]
            contents += [tokenizer / name for name in files.vocabulary_files(tokenizer_names)]
        if self.trust_remote_code:
            for folder in filter(files.has_own_code, (self.path, tokenizer)):
                contents += filter(Path.is_file, folder.glob("*.py"))
        active = {path.name: _settings_without(path, _IDLE_SETTINGS) for path in settings}
        active[files.TOKENIZER_CONFIG].update(self.tokenizer_settings)
        if self.adapter:
            (name,) = files.weight_files(self.adapter, files.ADAPTER_WEIGHTS)
            contents.append(self.adapter / name)
            active[files.ADAPTER_CONFIG] = _adapter_settings(self.adapter)
        digests = {path.name: _digest(path) for path in dict.fromkeys(contents)}
        identity = {"contents": digests, "settings": active, "options": options.changed()}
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
    weights: bool = True,
) -> Checkpoint:
    """Find a model by folder or hub name, downloading the files that are needed and not cached.

    `base` is a checkpoint's `base` from an earlier call, which an adapter is then held to.
    """
    source, revision, root = find_folder(name, revision, weights, trust_remote_code)
    path = folder = files.transformer_folder(root)
    has_weights = bool(files.weight_files(folder))
    # A repository that has both is a merged model, published with the adapter that made it.
    is_adapter = (folder / files.ADAPTER_CONFIG).is_file() and not (has_weights and revision)
    origin: list[str | None] = []
    if is_adapter and not has_weights:
        stated = files.read_settings(folder / files.ADAPTER_CONFIG)
        named, pinned = base or (stated.get("base_model_name_or_path", ""), stated.get("revision"))
        try:
            *origin, base_root = find_folder(str(named), pinned, weights, trust_remote_code)
        except ModelError as error:
            raise ModelError(f"{source} names a base model that cannot be used. {error}") from error
        path = files.transformer_folder(base_root)
        if files.weight_files(path, files.ADAPTER_WEIGHTS) and not origin[1]:
            raise ModelError(f"{named} holds an adapter too. Merge that one first, with PEFT.")
    tokenizer_path = folder if files.has_vocabulary(folder) else path
    if not trust_remote_code and files.has_own_code(path):
        _do_without_own_code(path, source)

    # Without a vocabulary, transformers quietly builds a tokenizer that knows no word.
    missing = [] if files.has_vocabulary(tokenizer_path) else [files.TOKENIZER]
    if weights:
        missing += files.missing_weights(path)
        missing += files.missing_weights(folder, files.ADAPTER_WEIGHTS) if is_adapter else []
        missing += [] if (path / files.CONFIG).is_file() else [files.CONFIG]
    if missing:
        raise ModelError(
            f"The model {source!r} lacks {' and '.join(missing[:3])}. Save a model of transformers "
            "and its tokenizer in one folder, each with save_pretrained(folder)."
        )
    return Checkpoint(
        source=source,
        revision=revision,
        root=root,
        path=path,
        tokenizer_path=tokenizer_path,
        tokenizer_settings=files.implied_tokenizer_settings(tokenizer_path),
        adapter=folder if is_adapter else None,
        base=origin,
        trust_remote_code=trust_remote_code,
        stamp=files.stamp([path, root]),
    )


def _do_without_own_code(folder: Path, source: str) -> None:
    """Refuse a model that only its own code can run. Many name code that transformers now has."""
    import transformers

    config = files.read_settings(folder / files.CONFIG)
    tokenizer = files.read_settings(folder / files.TOKENIZER_CONFIG)
    knows_model = config.get("model_type") in transformers.CONFIG_MAPPING
    knows_tokenizer = hasattr(transformers, str(tokenizer.get("tokenizer_class")))
    remedy = f"Read that code, and if you trust it, pass {option('trust_remote_code', True)}."
    for settings, is_known in ((config, knows_model), (tokenizer, knows_tokenizer)):
        if "auto_map" in settings and not is_known:
            raise ModelError(f"The model {source!r} needs to run Python code of its own. {remedy}")
    warn(f"{source} has code of its own, which may differ from the built-in code used. {remedy}")


def _settings_without(path: Path, idle: set[str]) -> dict[str, Any]:
    return {key: value for key, value in files.read_settings(path).items() if key not in idle}


def _adapter_settings(folder: Path) -> dict[str, Any]:
    stated = _settings_without(folder / files.ADAPTER_CONFIG, _ADAPTER_ORIGIN)
    if stated.get("peft_type") != "LORA":
        return stated
    settings = {key: stated.get(key) or None for key in _LORA_SCALING}
    if "shared" in (stated.get("modules_to_save") or ()):
        # Stores may hold vectors for which T5's encoder read this table. PEFT's encoder does not.
        settings["modules_to_save"] = ["shared"]
    return settings


def _digest(path: Path) -> str:
    """Large files are read once in a process, unless they change."""
    if path.stat().st_size < _WORTH_REMEMBERING_BYTES:
        return _read_digest.__wrapped__(path)
    return _read_digest(path, *files.version(path))


@lru_cache(maxsize=256)
def _read_digest(path: Path, *version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
