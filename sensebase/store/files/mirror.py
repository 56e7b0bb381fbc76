"""The local copy of a remote store, whose files are fetched as they are first needed.

A mirror is a store's folder in the user's cache, with a note of where it comes from. Until a data
file is fetched, a placeholder has its name, because DuckDB opens files to define its views.
"""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Sequence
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
from sensebase.schema.tables import TABLES, VECTOR_TABLES
from sensebase.store.files import disk
from sensebase.store.files.urls import reaching
from sensebase.store.log.entries import DataFile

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
            with draft.open("rb") as stream:
                checksum = hashlib.file_digest(stream, "sha256").hexdigest()
            if checksum != file.sha256:
                raise StoreError(f"{url} does not match its checksum. Tell its publisher.")
            draft.replace(path)
        return file.bytes

    def add_placeholders(self, files: Iterable[DataFile]) -> None:
        for file in files:
            if not (self.root / file.path).exists():
                table = file.partition.table
                footer = _footer(table, file.rows if table in VECTOR_TABLES else 1)
                disk.overwrite(self.root / file.path, footer, flush=False)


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


@cache
def _footer(table: str, rows: int) -> bytes:
    """A Parquet file with its pages cut out: it can be counted, and any other use of it fails."""
    nulls = pa.table({field.name: pa.nulls(rows, field.type) for field in TABLES[table]})
    pq.write_table(nulls, sink := pa.BufferOutputStream(), write_statistics=False)
    data: bytes = sink.getvalue().to_pybytes()
    return data[:4] + data[-8 - int.from_bytes(data[-8:-4], "little") :]
