"""Finds a model's files: in a local folder, in the Hugging Face cache, or on the hub."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from sensebase.ingest.encoding import files
from sensebase.ingest.encoding.quiet import first_line, quiet_logger
from sensebase.schema.errors import ModelError

_COMMIT = re.compile(r"[0-9a-f]{40}")
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)


@dataclass(frozen=True)
class Location:
    source: str
    revision: str | None
    path: Path


def locate(name: str, *, revision: str | None, weights: bool, code: bool) -> Location:
    """The folder of a model's configuration and tokenizer, and if asked its weights and code."""
    folder = Path(name).expanduser()
    if name and folder.is_dir():
        return Location(str(folder.resolve()), None, folder.resolve())
    if folder.is_file():
        raise ModelError(f"The model {name!r} is a file. Give the folder that holds config.json.")
    if not _HUB_NAME.fullmatch(name):
        raise ModelError(
            f"The model {name!r} is neither a folder nor a Hugging Face name. Give a checkpoint's "
            "folder, or a name such as google-bert/bert-base-cased."
        )
    snapshot = _Repository(name, weights, code).snapshot(revision)
    return Location(name, snapshot.name, snapshot)


@dataclass(frozen=True)
class _Repository:
    name: str
    weights: bool
    code: bool

    def snapshot(self, revision: str | None) -> Path:
        cached = self._cached(revision)
        if cached and _COMMIT.fullmatch(revision or "") and self._is_complete(cached):
            return cached
        try:
            with quiet_logger("huggingface_hub"):
                return self._download(revision)
        except Exception as error:  # The hub's client lets its HTTP library's errors through.
            if cached and self._is_usable(cached):
                return cached
            raise ModelError(self._explain(error, revision)) from error

    def _needed(self, names: Collection[str]) -> list[str]:
        names = [name for name in names if "/" not in name]
        return [
            *files.settings_files(names),
            *files.vocabulary_files(names),
            *(files.weight_files(names) if self.weights else ()),
            *(files.code_files(names) if self.code else ()),
        ]

    def _cached(self, revision: str | None) -> Path | None:
        from huggingface_hub import try_to_load_from_cache

        try:
            config = try_to_load_from_cache(self.name, files.CONFIG, revision=revision)
        except ValueError:
            return None
        return Path(config).parent if isinstance(config, str) else None

    def _is_usable(self, snapshot: Path) -> bool:
        names = files.names_in(snapshot)
        return bool(
            files.vocabulary_files(names) and (files.weight_files(names) or not self.weights)
        )

    def _is_complete(self, snapshot: Path) -> bool:
        """Whether the hub can have no file that would be preferred to those in the cache."""
        from huggingface_hub import get_cached_repo_tree
        from huggingface_hub.errors import CachedRepoTreeNotFoundError

        names = files.names_in(snapshot)
        preferred = {files.TOKENIZER, files.TOKENIZER_CONFIG}
        if self.weights:
            preferred.add("model.safetensors")
        if preferred <= names and not self.code:
            return True
        try:
            listing = get_cached_repo_tree(self.name, revision=snapshot.name)
        except CachedRepoTreeNotFoundError:
            return False
        return names.issuperset(self._needed([file.path for file in listing]))

    def _download(self, revision: str | None) -> Path:
        from huggingface_hub import hf_hub_download, model_info

        info = model_info(self.name, revision=revision, timeout=10)
        needed = self._needed([file.rfilename for file in info.siblings or ()])
        first = hf_hub_download(self.name, files.CONFIG, revision=revision)
        for name in needed:
            hf_hub_download(self.name, name, revision=Path(first).parent.name)
        return Path(first).parent

    def _explain(self, error: Exception, revision: str | None) -> str:
        return f"Cannot find the model {self.name!r} ({first_line(error)}). Check its name."
