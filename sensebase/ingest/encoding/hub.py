"""Finds a model's files: in a local folder, in the Hugging Face cache, or on the hub."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sensebase.errors import ModelError
from sensebase.ingest.encoding import files
from sensebase.ingest.encoding.files import has_own_code
from sensebase.ingest.encoding.quiet import first_line, quiet_logger

_COMMIT = re.compile(r"[0-9a-f]{40}")
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)
_PATIENCE_SECONDS = 10


@dataclass(frozen=True)
class ModelLocation:
    source: str
    revision: str | None
    path: Path


def locate(name: str, *, revision: str | None, weights: bool, code: bool) -> ModelLocation:
    """The folder of a model's configuration and tokenizer, and if asked its weights and code."""
    folder = Path(name).expanduser()
    if name and folder.is_dir():
        return ModelLocation(str(folder.resolve()), None, folder.resolve())
    if folder.is_file():
        raise ModelError(f"The model {name!r} is a file. Give the folder that holds config.json.")
    if not _HUB_NAME.fullmatch(name):
        raise ModelError(
            f"The model {name!r} is neither a folder nor a Hugging Face name. Give a checkpoint's "
            "folder, or a name such as google-bert/bert-base-cased."
        )
    snapshot = _Repository(name, weights, code).snapshot(revision)
    return ModelLocation(name, snapshot.name, snapshot)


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
            config = try_to_load_from_cache(self.name, files.CONFIG, revision=revision)
        except ValueError:  # Not a name that the hub allows; the download will say so.
            return None
        return Path(config).parent if isinstance(config, str) else None

    def _cached_listing(self, snapshot: Path) -> list[str] | None:
        from huggingface_hub import get_cached_repo_tree
        from huggingface_hub.errors import CachedRepoTreeNotFoundError

        try:
            return [file.path for file in get_cached_repo_tree(self.name, revision=snapshot.name)]
        except CachedRepoTreeNotFoundError:
            return None

    def _absent(self, listing: Collection[str], snapshot: Path) -> list[str]:
        """The repository's files that are needed and not yet in the snapshot."""
        top = [name for name in listing if "/" not in name]
        needed = [
            *files.settings_files(top),
            *files.vocabulary_files(top),
            *(files.code_files(top) if self.code else ()),
            *(files.weight_files(top, snapshot) if self.weights else ()),
        ]
        return [name for name in needed if name in listing and not (snapshot / name).is_file()]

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
        # Without its settings a cased tokenizer would load all the same, and lower the case.
        if files.TOKENIZER_CONFIG in self._absent(self._cached_listing(snapshot) or (), snapshot):
            return False
        lacks_weights = self.weights and files.missing_weights(snapshot)
        return files.has_vocabulary(snapshot) and not lacks_weights

    def _download(self, revision: str | None) -> Path:
        from huggingface_hub import hf_hub_download, model_info, snapshot_download
        from huggingface_hub.utils.tqdm import tqdm

        class NoBar(tqdm):
            def __init__(self, *args: Any, **kwargs: Any) -> None:
                super().__init__(*args, **{**kwargs, "disable": True})  # type: ignore[no-untyped-call]

        with quiet_logger("huggingface_hub"):
            info = model_info(self.name, revision=revision, timeout=_PATIENCE_SECONDS)
            listing = [file.rfilename for file in info.siblings or ()]
            snapshot = Path(hf_hub_download(self.name, files.CONFIG, revision=revision)).parent
            for _ in range(2):  # The first round can bring an index, which names more files.
                for name in self._absent(listing, snapshot):
                    hf_hub_download(self.name, name, revision=snapshot.name)
            if not self._is_complete(snapshot):
                # This caches the listing, which shows later that the files we lack do not exist.
                snapshot_download(
                    self.name, revision=snapshot.name, allow_patterns=files.CONFIG, tqdm_class=NoBar
                )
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
