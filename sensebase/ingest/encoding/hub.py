"""Finds a model's folder: on this machine, in the Hugging Face cache, or on the hub."""

import re
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from sensebase.errors import ModelError
from sensebase.ingest.encoding import files
from sensebase.ingest.encoding.quiet import first_line, quiet_logger
from sensebase.messages import warn

_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)
_SENTENCE_SETTINGS = re.compile(r"(config_)?sentence_.*\.json")


def find_folder(
    name: str, revision: str | None, weights: bool, code: bool
) -> tuple[str, str | None, Path]:
    """The source and commit that a name stands for, and the folder of the model's files.

    From the hub come its configuration and tokenizer, and if asked its weights and code.
    """
    folder = Path(name).expanduser()
    if name and folder.is_dir():
        return str(folder.resolve()), None, folder.resolve()
    repository, _, named_revision = name.partition("@")
    if folder.is_file() or not _HUB_NAME.fullmatch(repository):
        raise ModelError(
            f"The model {name!r} is neither a folder nor a Hugging Face name. Give the folder that "
            "holds config.json, or a name such as google-bert/bert-base-cased."
        )
    revision = revision or named_revision or None
    try:
        snapshot = _download(repository, revision, weights, code)
    except Exception as error:  # The hub's client lets its HTTP library's errors through.
        if (cached := _cached(repository, revision, weights)) is None:
            raise ModelError(f"The model {repository!r} {_explain(error, revision)}") from error
        snapshot = cached
    return repository, snapshot.name, snapshot


def _download(name: str, revision: str | None, weights: bool, code: bool) -> Path:
    """The cache's folder for a revision. A commit that is there whole needs no network."""
    from huggingface_hub import get_cached_repo_tree, hf_hub_download, snapshot_download
    from huggingface_hub.utils.tqdm import tqdm

    class NoBar(tqdm):
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **kwargs | {"disable": True})  # type: ignore[no-untyped-call]

    with quiet_logger("huggingface_hub"):
        fetch = partial(snapshot_download, name, revision=revision, tqdm_class=NoBar)
        root = Path(fetch(allow_patterns=[files.CONFIG, files.MODULES]))
        listing = [file.path for file in get_cached_repo_tree(name, revision=root.name)]
        for _ in range(2):  # An index of shards names further files.
            for needed in _needed_files(listing, root, weights, code):
                hf_hub_download(name, needed, revision=root.name)
    if files.ADAPTER_CONFIG in listing and files.weight_files(root, names=listing):
        warn(f"{name} has whole weights and also an adapter. Only the weights are used.")
    return root


def _needed_files(listing: Collection[str], root: Path, weights: bool, code: bool) -> list[str]:
    """A repository often holds its weights in several formats, and only one is fetched."""
    # The further modules of sentence-transformers, such as Dense, have a folder each.
    modules = [folder for _, folder in files.listed_modules(root)] if weights else []
    needed = [name for name in listing if weights and _SENTENCE_SETTINGS.fullmatch(Path(name).name)]
    for folder in dict.fromkeys([files.transformer_folder(root, listing), *modules]):
        offered = {Path(name).name: name for name in listing if (root / name).parent == folder}
        whole = files.weight_files(folder, names=offered)
        names = [files.CONFIG, files.TOKENIZER_CONFIG, *files.TOKEN_LISTS]
        names += files.vocabulary_files(offered)
        names += [name for name in offered if code and name.endswith(".py")]
        names += [] if whole else [files.ADAPTER_CONFIG]
        if weights:
            names += whole or files.weight_files(folder, files.ADAPTER_WEIGHTS, offered)
        needed += [offered[name] for name in names if name in offered]
    return needed


def _cached(name: str, revision: str | None, weights: bool) -> Path | None:
    """What is cached, perhaps by another program, if it will do while the hub is out of reach."""
    from huggingface_hub import try_to_load_from_cache

    with suppress(ValueError, StopIteration):  # The name is not allowed, or nothing is cached.
        paths = (try_to_load_from_cache(name, f, revision=revision) for f in files.ENTRY_FILES)
        root = next(Path(path).parent for path in paths if isinstance(path, str))
        folder = files.transformer_folder(root)
        is_whole = files.has_vocabulary(folder) and not (weights and files.missing_weights(folder))
        return root if is_whole or files.weight_files(folder, files.ADAPTER_WEIGHTS) else None
    return None


def _explain(error: Exception, revision: str | None) -> str:
    from huggingface_hub import errors

    if isinstance(error, errors.RevisionNotFoundError):
        return f"has no revision {revision!r}. See its page for those that it has."
    response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
    is_refused = response is not None and response.status_code in (401, 403, 404)
    if is_refused or isinstance(error, errors.HFValidationError):
        return (
            "is not a folder here, and the Hugging Face hub does not offer it. Check the spelling. "
            "If it is private or gated, ask for access on its page and run `hf auth login`."
        )
    return (
        f"is not in the cache, and downloading it failed ({first_line(error)}). "
        "Try again with a network connection, or give the folder of a copy."
    )
