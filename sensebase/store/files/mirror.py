"""The local copy of a remote store, whose files are fetched as they are first needed.

A mirror is a store's folder in the user's cache, with a note of where it comes from. Until a data
file is fetched, a placeholder has its name, because DuckDB opens files to define its views.
The log is copied whole, as far as the remote marker counts its commits: a push writes that last.
"""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from sensebase.errors import StoreError
from sensebase.messages import format_bytes
from sensebase.progress import show_progress
from sensebase.schema.tables import TABLES
from sensebase.store.files import disk
from sensebase.store.files.urls import as_url, reaching, refuse_credentials
from sensebase.store.log.commits import LOG, MARKER, Log
from sensebase.store.log.entries import DataFile
from sensebase.store.log.serialization import load_change, unseal

# The log does not name derived files, and not every host can list a folder.
DERIVED_LIST = "derived/published.json"
TRANSFERS_AT_ONCE = 8
# A store may come from anyone, and its list must not reach outside the mirror.
_DERIVED_PATH = re.compile(r"derived(/[\w-]+)+\.[0-9a-f]+\.(parquet|faiss)")


class PublishedFile(NamedTuple):
    path: str
    bytes: int
    sha256: str


Files = Sequence[DataFile | PublishedFile]


class Mirror:
    """A process that has no credentials sets a `delegate`, which has another do its fetching."""

    def __init__(self, root: Path, url: str) -> None:
        self.root, self.url = root, url
        self.delegate: Callable[[Files], object] | None = None

    def fetch(self, files: Files) -> None:
        """Each file appears whole, and only if it has its checksum."""
        if not files:
            return
        if self.delegate:
            self.delegate(files)
            return
        size = sum(file.bytes for file in files)
        with (
            show_progress(f"Fetching {format_bytes(size)}", size, "bytes") as advance,
            ThreadPoolExecutor(TRANSFERS_AT_ONCE) as threads,
        ):
            for fetched in threads.map(self._fetch_one, files):
                advance(fetched)

    def _fetch_one(self, file: DataFile | PublishedFile) -> int:
        path, url = self.root / file.path, f"{self.url}/{file.path}"
        with reaching(url, StoreError) as (filesystem, place), disk.temporary_beside(path) as draft:
            path.parent.mkdir(parents=True, exist_ok=True)
            filesystem.get_file(place, str(draft))
            if disk.checksum(draft) != file.sha256:
                raise StoreError(f"{url} does not match its checksum. Tell its publisher.")
            draft.replace(path)
        return file.bytes


@lru_cache(64)
def mirror_at(root: Path) -> Mirror | None:
    note = root / disk.REMOTE_NOTE
    return Mirror(root, note.read_text("utf-8")) if note.is_file() else None


def fetch_derived(root: Path, prefix: Path) -> None:
    """In a mirror, fetch the published derived files whose paths start so."""
    if (mirror := mirror_at(root)) is None:
        return
    start, wanted = prefix.relative_to(root).as_posix(), []
    with suppress(OSError, ValueError, TypeError):
        listed = (PublishedFile(*row) for row in json.loads((root / DERIVED_LIST).read_bytes()))
        wanted = [f for f in listed if _DERIVED_PATH.fullmatch(f.path) and f.path.startswith(start)]
    mirror.fetch([file for file in wanted if not (root / file.path).exists()])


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
            _copy_entries(url, Log(root), int(unseal(marker)["commits"]))
            disk.overwrite(root / DERIVED_LIST, read_remote(url, DERIVED_LIST) or b"[]")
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


def _copy_entries(url: str, log: Log, commits: int) -> None:
    def remote_entry(version: int) -> bytes:
        name = log.path(version).relative_to(log.root).as_posix()
        if (data := read_remote(url, name)) is None:
            raise ValueError(f"{name} is missing")
        return data

    known = max(log.listing().entries, default=0)
    if known and (known > commits or remote_entry(known) != log.path(known).read_bytes()):
        # Another store has taken the place of the one that was mirrored.
        shutil.rmtree(log.root / LOG, ignore_errors=True)
        known = 0
    with ThreadPoolExecutor(TRANSFERS_AT_ONCE) as threads:
        entries = threads.map(remote_entry, range(known + 1, commits + 1))
        for version, data in enumerate(entries, known + 1):
            for file in load_change(data).added_files:
                if not (path := log.root / file.path).exists():
                    rows = file.rows if file.partition.space else 1
                    disk.overwrite(path, _placeholder(file.partition.table, rows), flush=False)
            disk.overwrite(log.path(version), data)


@cache
def _placeholder(table: str, rows: int) -> bytes:
    """A Parquet file with its pages cut out: it can be counted, and any other use of it fails."""
    nulls = pa.table({field.name: pa.nulls(rows, field.type) for field in TABLES[table]})
    pq.write_table(nulls, sink := pa.BufferOutputStream(), write_statistics=False)
    data: bytes = sink.getvalue().to_pybytes()
    return data[:4] + data[-8 - int.from_bytes(data[-8:-4], "little") :]
