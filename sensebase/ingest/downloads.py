"""Fetches public datasets into a cache. A file gets its name there only once it is checked."""

import os
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import TypeGuard
from urllib.parse import urlsplit

from sensebase.errors import InputError
from sensebase.ingest.download_catalogue import DATASETS, MARKERS, Tally
from sensebase.ingest.readers.archives import DAMAGE, packed_streams
from sensebase.messages import call, warn
from sensebase.store.files.disk import cache_folder

TIMEOUT_SECONDS = 30
# The largest file that is counted, WordNet's data.noun, has 15 MB.
MAX_MEMBER_BYTES = 128 * 2**20


def fetch(name: str, *, progress: bool) -> Path:
    """The file or folder in the cache that holds a dataset, downloaded as far as it is missing."""
    if name not in DATASETS:
        raise InputError(f"There is no dataset {name!r}. Choose from: {', '.join(DATASETS)}.")
    makers, licence, files, _, subfolder = DATASETS[name]
    warn(f"{name} was made by {makers}. Licence: {licence}.")
    folder, (url, tallies) = cache_folder() / name, next(iter(files.items()))
    first = folder / PurePosixPath(url).name
    try:
        if not (subfolder and _is_cached(folder / subfolder, tallies)):
            _fetch_missing(files, folder, progress)
        if subfolder and not (folder / subfolder).exists():
            with _staged(folder / subfolder) as draft:
                for tally, content in _tallied(first, tallies):
                    # The path comes from the catalogue: an archive never chooses where we write.
                    (draft.parent / tally.members).parent.mkdir(parents=True, exist_ok=True)
                    (draft.parent / tally.members).write_bytes(content)
    except OSError as error:
        raise InputError(
            f"Cannot keep {name} in {folder}: {error.strerror or error}. "
            "Set SENSEBASE_CACHE to a folder that you can write to and that has room."
        ) from error
    return first if len(files) == 1 and not subfolder else folder / (subfolder or "")


def _fetch_missing(files: Mapping[str, Sequence[Tally]], folder: Path, progress: bool) -> None:
    mirror = os.environ.get("SENSEBASE_MIRROR")
    missing = [url for url in files if not _is_cached(folder / PurePosixPath(url).name, files[url])]
    for done, url in enumerate(missing):
        if mirror and not mirror.lower().startswith(("http://", "https://")):
            raise InputError(f"SENSEBASE_MIRROR is {mirror!r}. Unset it, or start it with https://")
        address = mirror.rstrip("/") + urlsplit(url).path if mirror else url
        with _staged(folder / PurePosixPath(url).name) as draft:
            if fault := _transfer(address, draft, progress) or find_fault(draft, files[url]):
                remedy = f"Try again, or get what follows yourself and put it in {folder}"
                lines = [f"Could not download {address}: {fault}. {remedy}", *missing[done:]]
                raise InputError("\n  ".join(lines))


def _is_cached(path: Path, tallies: Sequence[Tally]) -> bool:
    if path.exists() and (fault := find_fault(path, tallies)):
        # It may be the user's only copy of something, so it is theirs to delete.
        raise InputError(f"Cannot use {path}: {fault}. Delete it to have it fetched again.")
    return path.exists()


@contextmanager
def _staged(destination: Path) -> Iterator[Path]:
    """A path to write to, renamed to `destination` on success and removed on any failure."""
    # Outside the dataset's folder, so that readers never meet what a killed process left.
    destination.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".partial-", dir=cache_folder()) as staging:
        yield (draft := Path(staging) / destination.name)
        try:
            draft.replace(destination)
        except OSError:
            # Another process may have published the same thing first.
            if not destination.exists():
                raise


def _transfer(url: str, path: Path, progress: bool) -> str | None:
    """Returns why the transfer failed, if it did. A fault of the disk is raised."""
    import pooch
    import requests

    has_bar = progress and sys.stderr.isatty()
    try:
        pooch.HTTPDownloader(has_bar, 2**16, timeout=TIMEOUT_SECONDS)(url, path, None)
    except requests.RequestException as error:
        if error.response is not None:
            return f"the server answered with HTTP status {error.response.status_code}"
        return f"the transfer failed ({type(error).__name__})"
    return None


def find_fault(path: Path, tallies: Sequence[Tally]) -> str | None:
    """What is wrong with a file or folder, as a clause for a message, or None if it is sound."""
    counts: Counter[Tally] = Counter()
    try:
        for tally, content in _tallied(path, tallies):
            if len(content) > MAX_MEMBER_BYTES:
                return f"{tally.members} is larger than {MAX_MEMBER_BYTES // 2**20} MiB"
            counts[tally] += content.count(MARKERS[tally.unit])
    except DAMAGE as error:
        return f"it is damaged or cannot be read ({str(error).partition(':')[0]})"
    for tally in tallies:
        (total, unit, members, at_least), count = tally, counts[tally]
        if tally not in counts:
            return f"it lacks {members}"
        if count < total or (count > total and not at_least):
            place = "it" if members == "*" else members
            expected = f"at least {total:,}" if at_least else f"{total:,}"
            return f"{place} has {count:,} {unit} and should have {expected}"
    return None


def _tallied(path: Path, tallies: Sequence[Tally]) -> Iterator[tuple[Tally, bytes]]:
    """The content of each file in a folder or archive that a tally counts."""
    for file in filter(Path.is_file, path.rglob("*")) if path.is_dir() else [path]:
        for name, stream in packed_streams(file):
            with stream:
                member = PurePosixPath(name or file.as_posix())
                if tally := next((t for t in tallies if member.match(t.members)), None):
                    yield tally, stream.read(MAX_MEMBER_BYTES + 1)


def fetch_named(data: object, *, progress: bool) -> tuple[object, bool]:
    """The data with names replaced by paths, and whether they name parallel text."""
    items = list(data) if isinstance(data, list | tuple) else [data]
    names = [item for item in items if _is_name(item)]
    if not names:
        return data, False
    if "wordnet" in names:
        raise InputError(f"wordnet is a dictionary: {call('add_inventory', path='wordnet')}")
    paths = [fetch(item, progress=progress) if _is_name(item) else item for item in items]
    return paths, all(DATASETS[name].parallel for name in names)


def fetch_inventory(path: str | os.PathLike[str]) -> Path:
    return fetch("wordnet", progress=True) if path == "wordnet" and _is_name(path) else Path(path)


def _is_name(item: object) -> TypeGuard[str]:
    return isinstance(item, str) and item in DATASETS and not Path(item).exists()
