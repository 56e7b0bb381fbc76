"""Finds a model's files: in a local folder, in the Hugging Face cache, or on the hub."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sensebase.errors import ModelError
from sensebase.ingest.encoding import files
from sensebase.ingest.encoding.files import has_own_code
from sensebase.ingest.encoding.quiet import first_line, quiet_logger
from sensebase.messages import warn

_COMMIT = re.compile(r"[0-9a-f]{40}")
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)
_PATIENCE_SECONDS = 10


@dataclass(frozen=True, kw_only=True)
class ModelLocation:
    """Where the parts of a model are on this machine.

    Attributes:
        source: its name on the hub, or the absolute path of its folder.
        revision: its commit on the hub; None for a folder.
        path: the folder of its configuration and weights; for an adapter, the base model's.
        tokenizer_path: the folder of its tokenizer.
        tokenizer_settings: what the tokenizer must be told beyond the settings in that folder.
        adapter: the folder of a LoRA adapter to add to the weights.
        base: the source and revision of the adapter's base model, if that is kept elsewhere.
    """

    source: str
    revision: str | None
    path: Path
    tokenizer_path: Path
    tokenizer_settings: Mapping[str, bool]
    adapter: Path | None = None
    base: tuple[str, str | None] | None = None


def locate(
    name: str,
    *,
    revision: str | None,
    weights: bool,
    code: bool,
    base: Sequence[Any] | None = None,
) -> ModelLocation:
    """A model's configuration and tokenizer, and if asked its weights and code.

    `base` is a location's `base` from an earlier call, which an adapter is then held to.
    """
    source, revision, folder = _find_folder(name, revision, weights, code)
    names, path, adapter = files.names_in(folder), folder, None
    has_weights = bool(files.weight_files(names, folder))
    # A repository that has both is a merged model, published with the adapter that made it.
    if files.ADAPTER_CONFIG in names and not (has_weights and revision):
        adapter = folder
        if weights:
            files.check_adapter(folder, source)
    found_base = None
    if adapter and not has_weights:
        base_source, base_revision, path = _find_base(adapter, source, base, weights, code)
        found_base = (base_source, base_revision)
    tokenizer_path = folder if files.has_vocabulary(folder) else path
    return ModelLocation(
        source=source,
        revision=revision,
        path=path,
        tokenizer_path=tokenizer_path,
        tokenizer_settings=files.implied_tokenizer_settings(tokenizer_path),
        adapter=adapter,
        base=found_base,
    )


def _find_folder(
    name: str, revision: str | None, weights: bool, code: bool
) -> tuple[str, str | None, Path]:
    """The source and commit that a name stands for, and the folder of the model's files."""
    folder = Path(name).expanduser()
    if name and folder.is_dir():
        return str(folder.resolve()), None, files.transformer_folder(folder.resolve())
    if folder.is_file():
        raise ModelError(f"The model {name!r} is a file. Give the folder that holds config.json.")
    repository, _, named_revision = name.partition("@")
    if not _HUB_NAME.fullmatch(repository):
        raise ModelError(
            f"The model {name!r} is neither a folder nor a Hugging Face name. Give a checkpoint's "
            "folder, or a name such as google-bert/bert-base-cased."
        )
    snapshot = _Repository(repository, weights, code).snapshot(revision or named_revision or None)
    return repository, snapshot.name, files.transformer_folder(snapshot)


def _find_base(
    adapter: Path, source: str, known: Sequence[Any] | None, weights: bool, code: bool
) -> tuple[str, str | None, Path]:
    settings = files.read_settings(adapter / files.ADAPTER_CONFIG)
    name, revision = known or (settings.get("base_model_name_or_path"), settings.get("revision"))
    try:
        found = _find_folder(name or "", revision, weights, code)
        if files.adapter_weights(files.names_in(found[2])) and not found[1]:
            raise ModelError(f"{name} holds an adapter too. First {files.MERGE_ADAPTER}")
    except ModelError as error:
        raise ModelError(
            f"The model {source!r} is a PEFT adapter, and its base model cannot be used. {error} "
            f"The base is named by base_model_name_or_path in {files.ADAPTER_CONFIG}."
        ) from error
    return found


@dataclass(frozen=True)
class _Repository:
    name: str
    weights: bool
    code: bool

    def snapshot(self, revision: str | None) -> Path:
        """The cache's folder for a revision. A commit that is there whole needs no network."""
        cached = self._cached(revision)
        if cached and _COMMIT.fullmatch(revision or "") and self._is_complete(cached):
            return cached
        try:
            return self._download(revision)
        except Exception as error:  # The hub's client lets its HTTP library's errors through.
            if cached and self._is_usable(cached):
                return cached
            raise ModelError(self._explain(error, revision)) from error

    def _cached(self, revision: str | None) -> Path | None:
        from huggingface_hub import try_to_load_from_cache

        try:
            found = [
                try_to_load_from_cache(self.name, name, revision=revision)
                for name in files.ENTRY_FILES
            ]
        except ValueError:  # Not a name that the hub allows; the download will say so.
            return None
        return next((Path(path).parent for path in found if isinstance(path, str)), None)

    def _cached_listing(self, snapshot: Path) -> list[str] | None:
        from huggingface_hub import get_cached_repo_tree
        from huggingface_hub.errors import CachedRepoTreeNotFoundError

        try:
            return [file.path for file in get_cached_repo_tree(self.name, revision=snapshot.name)]
        except CachedRepoTreeNotFoundError:
            return None

    def _absent(self, listing: Collection[str], snapshot: Path) -> list[str]:
        """The repository's files that are needed and not yet in the snapshot."""
        folder = snapshot
        if files.MODULES in listing and not files.holds_a_model(listing):
            if not (snapshot / files.MODULES).is_file():
                return [files.MODULES]
            folder = files.transformer_folder(snapshot)
        offered = {Path(n).name: n for n in listing if (snapshot / n).parent == folder}
        weights = files.weight_files(offered, folder)
        needed = [
            *files.settings_files(offered),
            *files.vocabulary_files(offered),
            *(files.code_files(offered) if self.code else ()),
            *([] if weights else [files.ADAPTER_CONFIG]),
            *((weights or files.adapter_weights(offered)) if self.weights else ()),
        ]
        return [offered[n] for n in needed if n in offered and not (folder / n).is_file()]

    def _is_complete(self, snapshot: Path) -> bool:
        """Whether no further download could change the model or its fingerprint."""
        preferred = {files.TOKENIZER, files.TOKENIZER_CONFIG}
        if self.weights:
            preferred.add(files.WEIGHTS[0])
        if preferred <= files.names_in(snapshot) and not (self.code and has_own_code(snapshot)):
            return True
        listing = self._cached_listing(snapshot)
        return listing is not None and not self._absent(listing, snapshot)

    def _is_usable(self, snapshot: Path) -> bool:
        """Whether the cached files will do, when the hub cannot be reached."""
        listing = self._cached_listing(snapshot)
        if listing is not None and not self._absent(listing, snapshot):
            return True
        if files.TOKENIZER_CONFIG in self._absent(listing or (), snapshot):
            return False
        folder = files.transformer_folder(snapshot)
        return files.has_vocabulary(folder) and not (self.weights and files.missing_weights(folder))

    def _download(self, revision: str | None) -> Path:
        from huggingface_hub import hf_hub_download, model_info, snapshot_download
        from huggingface_hub.utils.tqdm import tqdm

        class NoBar(tqdm):
            def __init__(self, *args: Any, **kwargs: Any) -> None:
                super().__init__(*args, **{**kwargs, "disable": True})  # type: ignore[no-untyped-call]

        with quiet_logger("huggingface_hub"):
            info = model_info(self.name, revision=revision, timeout=_PATIENCE_SECONDS)
            listing = [file.rfilename for file in info.siblings or ()]
            entry = next((name for name in files.ENTRY_FILES if name in listing), files.CONFIG)
            snapshot = Path(hf_hub_download(self.name, entry, revision=revision)).parent
            for _ in range(3):  # A list of modules, or an index of shards, names further files.
                for name in self._absent(listing, snapshot):
                    hf_hub_download(self.name, name, revision=snapshot.name)
            if not self._is_complete(snapshot):
                # This caches the listing, which shows later that the files we lack do not exist.
                snapshot_download(
                    self.name, revision=snapshot.name, allow_patterns=entry, tqdm_class=NoBar
                )
        if files.ADAPTER_CONFIG in listing and files.weight_files(listing, snapshot):
            warn(f"{self.name} has whole weights and also an adapter. Only the weights are used.")
        return snapshot

    def _explain(self, error: Exception, revision: str | None) -> str:
        from huggingface_hub import errors

        model = f"The model {self.name!r}"
        status = error.response.status_code if isinstance(error, errors.HfHubHTTPError) else None
        if isinstance(error, errors.GatedRepoError):
            return f"{model} is gated. Accept its terms on its page, then run `hf auth login`."
        if isinstance(error, errors.RevisionNotFoundError):
            return f"{model} has no revision {revision!r}. See its page for those that it has."
        if isinstance(error, errors.RemoteEntryNotFoundError):
            return f"{model} has no config.json on the hub. Choose a transformers checkpoint."
        if status in (401, 403, 404) or isinstance(error, errors.HFValidationError):
            return (
                f"{model} is not a folder here, and the Hugging Face hub offers no such model. "
                "Check the spelling; for a private model, run `hf auth login`."
            )
        return (
            f"{model} is not in the cache, and downloading it failed ({first_line(error)}). "
            "Try again with a network connection, or give the folder of a copy."
        )
