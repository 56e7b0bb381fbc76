"""Finds a model's files: in a local folder, in the Hugging Face cache, or on the hub."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sensebase.errors import ModelError
from sensebase.ingest.encoding import files
from sensebase.ingest.encoding.quiet import first_line, quiet_logger
from sensebase.messages import warn

_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)
_SENTENCE_SETTINGS = re.compile(r"(config_)?sentence_.*\.json")


@dataclass(frozen=True, kw_only=True)
class ModelLocation:
    """Where the parts of a model are on this machine.

    Attributes:
        source: its name on the hub, or the absolute path of its folder.
        revision: its commit on the hub; None for a folder.
        root: the folder that its name stands for, which may hold the others.
        path: the folder of its configuration and weights; for an adapter, the base model's.
        tokenizer_path: the folder of its tokenizer.
        tokenizer_settings: what the tokenizer must be told beyond the settings in that folder.
        adapter: the folder of a PEFT adapter to add to the weights.
        base: the source and revision of the adapter's base model, if that is kept elsewhere.
        trust_remote_code: whether code that comes with it may run.
    """

    source: str
    revision: str | None
    root: Path
    path: Path
    tokenizer_path: Path
    tokenizer_settings: Mapping[str, bool]
    adapter: Path | None
    base: tuple[str, str | None] | None
    trust_remote_code: bool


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
    source, revision, root = _find_folder(name, revision, weights, code)
    folder = files.transformer_folder(root)
    names, path, adapter = files.names_in(folder), folder, None
    has_weights = bool(files.weight_files(names, folder))
    # A repository that has both is a merged model, published with the adapter that made it.
    if files.ADAPTER_CONFIG in names and not (has_weights and revision):
        adapter = folder
        if weights and not files.adapter_weights(names):
            raise ModelError(f"The adapter of {source!r} lacks its adapter_model.safetensors.")
    base_origin = None
    if adapter and not has_weights:
        base_source, base_revision, path = _find_base(adapter, source, base, weights, code)
        base_origin = (base_source, base_revision)
    tokenizer_path = folder if files.has_vocabulary(folder) else path
    if not code:
        files.do_without_own_code(path, base_origin[0] if base_origin else source)
    # Without a vocabulary, transformers quietly builds a tokenizer that knows no word.
    if not files.has_vocabulary(tokenizer_path):
        raise ModelError(
            f"The model {source!r} has no tokenizer files (tokenizer.json, vocab.txt or the "
            "like). Save the tokenizer beside the weights with tokenizer.save_pretrained(folder)."
        )
    return ModelLocation(
        source=source,
        revision=revision,
        root=root,
        path=path,
        tokenizer_path=tokenizer_path,
        tokenizer_settings=files.implied_tokenizer_settings(tokenizer_path),
        adapter=adapter,
        base=base_origin,
        trust_remote_code=code,
    )


def _find_folder(
    name: str, revision: str | None, weights: bool, code: bool
) -> tuple[str, str | None, Path]:
    """The source and commit that a name stands for, and the folder of the model's files."""
    folder = Path(name).expanduser()
    if name and folder.is_dir():
        return str(folder.resolve()), None, folder.resolve()
    if folder.is_file():
        raise ModelError(f"The model {name!r} is a file. Give the folder that holds config.json.")
    repository, _, named_revision = name.partition("@")
    if not _HUB_NAME.fullmatch(repository):
        raise ModelError(
            f"The model {name!r} is neither a folder nor a Hugging Face name. Give a checkpoint's "
            "folder, or a name such as google-bert/bert-base-cased."
        )
    snapshot = _snapshot(repository, revision or named_revision or None, weights, code)
    return repository, snapshot.name, snapshot


def _find_base(
    adapter: Path, source: str, known: Sequence[Any] | None, weights: bool, code: bool
) -> tuple[str, str | None, Path]:
    settings = files.read_settings(adapter / files.ADAPTER_CONFIG)
    name, revision = known or (settings.get("base_model_name_or_path"), settings.get("revision"))
    try:
        base_source, commit, root = _find_folder(name or "", revision, weights, code)
        folder = files.transformer_folder(root)
        if files.adapter_weights(files.names_in(folder)) and not commit:
            raise ModelError(f"{name} holds an adapter too. Merge that one first, with PEFT.")
    except ModelError as error:
        raise ModelError(
            f"The model {source!r} is a PEFT adapter, and its base model cannot be used. {error} "
            f"The base is named by base_model_name_or_path in {files.ADAPTER_CONFIG}."
        ) from error
    return base_source, commit, folder


def _snapshot(name: str, revision: str | None, weights: bool, code: bool) -> Path:
    """The cache's folder for a revision. A commit that is there whole needs no network."""
    from huggingface_hub import get_cached_repo_tree, hf_hub_download, snapshot_download
    from huggingface_hub.utils.tqdm import tqdm

    class NoBar(tqdm):
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **kwargs | {"disable": True})  # type: ignore[no-untyped-call]

    first_files = [files.CONFIG, files.MODULES]
    try:
        with quiet_logger("huggingface_hub"):
            snapshot = Path(
                snapshot_download(
                    name, revision=revision, allow_patterns=first_files, tqdm_class=NoBar
                )
            )
            listing = [file.path for file in get_cached_repo_tree(name, revision=snapshot.name)]
            for _ in range(2):  # An index of shards names further files.
                for needed in _needed_files(listing, snapshot, weights, code):
                    hf_hub_download(name, needed, revision=snapshot.name)
    except Exception as error:  # The hub's client lets its HTTP library's errors through.
        cached = _cached_snapshot(name, revision)
        if cached and _is_usable(files.transformer_folder(cached), weights):
            return cached
        raise ModelError(_explain(error, name, revision)) from error
    if files.ADAPTER_CONFIG in listing and files.weight_files(listing, snapshot):
        warn(f"{name} has whole weights and also an adapter. Only the weights are used.")
    return snapshot


def _needed_files(listing: Collection[str], snapshot: Path, weights: bool, code: bool) -> list[str]:
    """A repository often holds its weights in several formats, and only one is fetched."""
    transformer = snapshot if files.holds_a_model(listing) else files.transformer_folder(snapshot)
    # The further modules of sentence-transformers, such as Dense, have a folder each.
    modules = [folder for _, folder in files.listed_modules(snapshot)] if weights else []
    needed = [name for name in listing if weights and _SENTENCE_SETTINGS.fullmatch(Path(name).name)]
    for folder in dict.fromkeys([transformer, *modules]):
        offered = {Path(name).name: name for name in listing if (snapshot / name).parent == folder}
        weight_files = files.weight_files(offered, folder)
        names = [
            *(files.CONFIG, files.TOKENIZER_CONFIG, *files.TOKEN_LISTS),
            *files.vocabulary_files(offered),
            *(files.code_files(offered) if code else ()),
            *([] if weight_files else [files.ADAPTER_CONFIG]),
            *((weight_files or files.adapter_weights(offered)) if weights else ()),
        ]
        needed += [offered[name] for name in names if name in offered]
    return needed


def _cached_snapshot(name: str, revision: str | None) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    with suppress(ValueError):  # It is not a name that the hub allows.
        for entry in files.ENTRY_FILES:
            if isinstance(path := try_to_load_from_cache(name, entry, revision=revision), str):
                return Path(path).parent
    return None


def _is_usable(folder: Path, weights: bool) -> bool:
    """Whether what is cached, perhaps by another program, will do while the hub is out of reach."""
    if files.adapter_weights(files.names_in(folder)):
        return True
    return files.has_vocabulary(folder) and not (weights and files.missing_weights(folder))


def _explain(error: Exception, name: str, revision: str | None) -> str:
    from huggingface_hub import errors

    model = f"The model {name!r}"
    if isinstance(error, errors.GatedRepoError):
        return f"{model} is gated. Accept its terms on its page, then run `hf auth login`."
    if isinstance(error, errors.RevisionNotFoundError):
        return f"{model} has no revision {revision!r}. See its page for those that it has."
    response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
    is_refused = response is not None and response.status_code in (401, 403, 404)
    if is_refused or isinstance(error, errors.HFValidationError):
        return (
            f"{model} is not a folder here, and the Hugging Face hub offers no such model. "
            "Check the spelling; for a private model, run `hf auth login`."
        )
    return (
        f"{model} is not in the cache, and downloading it failed ({first_line(error)}). "
        "Try again with a network connection, or give the folder of a copy."
    )
