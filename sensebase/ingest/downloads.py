"""Fetches public datasets into a cache. A file gets its name there only once it is checked."""

import gzip
import os
import shutil
import sys
import tarfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import IO, TypeGuard
from urllib.parse import urlsplit

from sensebase.errors import InputError
from sensebase.ingest.download_catalogue import DATASETS, RemoteFile, Tally
from sensebase.messages import call, warn
from sensebase.store.files.disk import cache_folder

TIMEOUT_SECONDS = 30


def fetch(name: str, *, progress: bool) -> Path:
    """The file or folder in the cache that holds a dataset, downloaded as far as it is missing."""
    if name not in DATASETS:
        raise InputError(f"There is no dataset {name!r}. Choose from: {', '.join(DATASETS)}.")
    dataset = DATASETS[name]
    warn(f"{name} was made by {dataset.makers}. Licence: {dataset.licence}.")
    folder = cache_folder() / name
    try:
        if dataset.subfolder:
            return _complete_subfolder(folder / dataset.subfolder, dataset.files[0], progress)
        _complete_files(folder, dataset.files, progress)
    except OSError as error:
        raise InputError(
            f"Cannot keep {name} in {folder}: {error.strerror or error}. "
            "Set SENSEBASE_CACHE to a folder that you can write to and that has room."
        ) from error
    return folder if len(dataset.files) > 1 else folder / dataset.files[0].name


def _address(file: RemoteFile) -> str:
    mirror = os.environ.get("SENSEBASE_MIRROR")
    if not mirror:
        return file.url
    if not mirror.lower().startswith(("http://", "https://")):
        raise InputError(
            f"SENSEBASE_MIRROR is {mirror!r}. Unset it, or start it with http:// or https://."
        )
    return mirror.rstrip("/") + urlsplit(file.url).path


@contextmanager
def _staged(destination: Path, cache: Path) -> Iterator[Path]:
    """A path to write to, renamed to `destination` on success and removed on any failure."""
    # Outside the dataset's folder, so that readers never meet what a killed process left.
    with TemporaryDirectory(prefix=".partial-", dir=cache) as staging:
        draft = Path(staging) / destination.name
        yield draft
        try:
            draft.replace(destination)
        except OSError:
            # Another process may have published the same thing first.
            if not destination.exists():
                raise


def _complete_files(folder: Path, files: Sequence[RemoteFile], progress: bool) -> None:
    """Checks the files that are in `folder`, then fetches the others."""
    missing = []
    for file in files:
        path = folder / file.name
        if not path.exists():
            missing.append(file)
        elif fault := find_fault(path, file.tallies):
            # It may be the user's only copy of something, so it is theirs to delete.
            raise InputError(
                f"Cannot use {path}: {fault}. Delete it to have it downloaded, "
                f"or replace it with {file.url}"
            )
    for position, file in enumerate(missing):
        address = _address(file)
        folder.mkdir(parents=True, exist_ok=True)
        with _staged(folder / file.name, folder.parent) as draft:
            if fault := _transfer(address, draft, progress) or find_fault(draft, file.tallies):
                addresses = "".join(f"\n  {later.url}" for later in missing[position:])
                raise InputError(
                    f"Could not download {address}: {fault}. Try again, or get what follows "
                    f"yourself and put it in {folder}{addresses}"
                )


def _transfer(address: str, path: Path, progress: bool) -> str | None:
    """Returns why the transfer failed, if it did. A fault of the disk is raised."""
    import pooch
    import requests

    has_bar = progress and sys.stderr.isatty()
    download = pooch.HTTPDownloader(has_bar, chunk_size=2**16, timeout=TIMEOUT_SECONDS)
    try:
        download(address, path, None)
    except requests.RequestException as error:
        if error.response is not None:
            return f"the server answered with HTTP status {error.response.status_code}"
        return f"the transfer failed ({type(error).__name__})"
    return None


def _complete_subfolder(subfolder: Path, file: RemoteFile, progress: bool) -> Path:
    """Unpacks the tallied members of a zip into `subfolder`, unless it is there already."""
    folder = subfolder.parent
    if subfolder.exists():
        if fault := find_fault(subfolder, file.tallies):
            raise InputError(f"Cannot use {subfolder}: {fault}. Delete it to have it made again.")
        return subfolder
    _complete_files(folder, [file], progress)
    with zipfile.ZipFile(folder / file.name) as archive, _staged(subfolder, folder.parent) as draft:
        for member in archive.namelist():
            for tally in file.tallies:
                if PurePosixPath(member).match(tally.members):
                    # The path comes from the catalogue: an archive never chooses where we write.
                    path = draft.parent / tally.members
                    path.parent.mkdir(parents=True, exist_ok=True)
                    with archive.open(member) as source, path.open("wb") as output:
                        shutil.copyfileobj(source, output)
    return subfolder


# The largest file that is counted, WordNet's data.noun, has 15 MB.
MAX_MEMBER_BYTES = 128 * 2**20

# zipfile raises RuntimeError for a password or an unknown compression method.
_READ_ERRORS = (OSError, EOFError, RuntimeError, tarfile.TarError, zipfile.BadZipFile, zlib.error)


def find_fault(path: Path, tallies: Sequence[Tally]) -> str | None:
    """What is wrong with `path`, as a clause for a message, or None if it is sound."""
    counts: Counter[Tally] = Counter()
    try:
        for name, stream in _members(path):
            for tally in tallies:
                if PurePosixPath(name).match(tally.members):
                    content = stream.read(MAX_MEMBER_BYTES + 1)
                    if len(content) > MAX_MEMBER_BYTES:
                        return f"{name!r} is larger than {MAX_MEMBER_BYTES // 2**20} MiB"
                    counts[tally] += content.count(tally.marker)
                    break
    except _READ_ERRORS as error:
        return f"it is damaged or cannot be read ({error})"
    for tally in tallies:
        place = "it" if tally.members == "*" else tally.members
        if tally not in counts:
            return f"it lacks {tally.members}"
        if counts[tally] < tally.count or (counts[tally] > tally.count and not tally.at_least):
            expected = f"at least {tally.count:,}" if tally.at_least else f"{tally.count:,}"
            return f"{place} has {counts[tally]:,} {tally.unit} and should have {expected}"
    return None


def _members(path: Path) -> Iterator[tuple[str, IO[bytes]]]:
    """The name and open stream of each regular file in a folder or archive, or of a plain file."""
    if path.name.endswith(".tar.gz"):
        with gzip.open(path) as unzipped, tarfile.open(fileobj=unzipped, mode="r|") as tar:
            for member in tar:
                if member.isfile() and (stream := tar.extractfile(member)):
                    yield member.name, stream
            # gzip verifies its CRC only at the very end, past the last member.
            while unzipped.read(2**20):
                pass
    elif path.suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            for name in archive.namelist():
                with archive.open(name) as stream:
                    yield name, stream
    else:
        for file in filter(Path.is_file, path.rglob("*")) if path.is_dir() else [path]:
            with file.open("rb") as stream:
                yield file.as_posix(), stream


def fetch_named(data: object, *, progress: bool) -> tuple[object, bool]:
    """The data with names replaced by paths, and whether they name parallel text."""
    items = list(data) if isinstance(data, list | tuple) else [data]
    names = [item for item in items if _is_name(item)]
    if not names:
        return data, False
    if "wordnet" in names:
        raise InputError(
            f"wordnet is a dictionary, not a corpus: {call('add_inventory', path='wordnet')}"
        )
    paths = [fetch(item, progress=progress) if _is_name(item) else item for item in items]
    return paths, all(DATASETS[name].parallel for name in names)


def fetch_inventory(path: str | os.PathLike[str]) -> Path:
    return fetch("wordnet", progress=True) if path == "wordnet" and _is_name(path) else Path(path)


def _is_name(item: object) -> TypeGuard[str]:
    return isinstance(item, str) and item in DATASETS and not Path(item).exists()
