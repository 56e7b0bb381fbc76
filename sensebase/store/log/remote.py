"""Copying a remote store's log into its mirror, where it is read as any other.

The remote marker counts the commits, and a push writes it last. Entries beyond it are not read.
"""

import hashlib
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from sensebase.errors import StoreError
from sensebase.store.files import disk
from sensebase.store.files.mirror import DERIVED_LIST, TRANSFERS_AT_ONCE, Mirror
from sensebase.store.files.urls import as_url, reaching, refuse_credentials
from sensebase.store.log.commits import LOG, MARKER, Log
from sensebase.store.log.entries import load_change, unseal


def store_folder(place: str | os.PathLike[str]) -> Path:
    """The folder that a user names, or the mirror of the store at their URL."""
    if (url := as_url(place)) is None:
        return Path(place).expanduser().absolute()
    if (mirror := updated_mirror(url)) is None:
        raise StoreError(
            f"There is no store at {url}, or you may not read it. A store is made in a folder, "
            "and then published with `push`."
        )
    return mirror


def updated_mirror(url: str) -> Path | None:
    """The folder that mirrors the store's latest commit, or None if there is no store."""
    url = refuse_credentials(url)
    if (marker := read_remote(url, MARKER)) is None:
        return None
    mirrors = disk.cache_folder() / "stores"
    root = mirrors / hashlib.sha256(url.encode()).hexdigest()[:32]
    try:
        with disk.writing(mirrors):
            # The store may be private, and the machine shared.
            root.mkdir(0o700, parents=True, exist_ok=True)
            disk.overwrite(root / disk.REMOTE_NOTE, url.encode())
            _copy_entries(Mirror(root, url), int(unseal(marker)["commits"]))
            disk.overwrite(
                root / DERIVED_LIST, read_remote(url, DERIVED_LIST) or b"[]", flush=False
            )
            disk.overwrite(root / MARKER, marker)
    except (ValueError, KeyError) as error:
        raise StoreError(
            f"The log of {url} is damaged, or not written by push ({error})."
        ) from None
    return root


def read_remote(url: str, name: str) -> bytes | None:
    with reaching(f"{url}/{name}", StoreError) as (filesystem, path), suppress(FileNotFoundError):
        return bytes(filesystem.cat_file(path))
    return None


def _copy_entries(mirror: Mirror, commits: int) -> None:
    log = Log(mirror.root)

    def remote_entry(version: int) -> bytes:
        name = log.path(version).relative_to(mirror.root).as_posix()
        if (data := read_remote(mirror.url, name)) is None:
            raise ValueError(f"{name} is missing")
        return data

    known = max(log.listing().entries, default=0)
    if known and (known > commits or remote_entry(known) != log.path(known).read_bytes()):
        # Another store has taken the place of the one that was mirrored.
        shutil.rmtree(mirror.root / LOG, ignore_errors=True)
        known = 0
    versions = range(known + 1, commits + 1)
    with ThreadPoolExecutor(TRANSFERS_AT_ONCE) as threads:
        for version, data in zip(versions, threads.map(remote_entry, versions), strict=True):
            mirror.add_placeholders(load_change(data).added_files)
            disk.overwrite(log.path(version), data)
