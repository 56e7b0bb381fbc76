"""Tables computed from the store's files and kept only to save time."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from sensebase.store import disk
from sensebase.store.entries import DataFile
from sensebase.store.files import parquet_options

FOLDER = "derived"
_INPUTS = b"sensebase.inputs"


class Derived:
    """Keyed by its inputs, so a stale copy is never found. Read-only stores keep it in memory."""

    def __init__(self, root: Path) -> None:
        self._folder = root / FOLDER
        self._loaded: dict[Path, pa.Table] = {}

    def table(
        self,
        kind: str,
        inputs: Iterable[DataFile],
        compute: Callable[[], pa.Table],
        *,
        settings: Sequence[object] = (),
    ) -> pa.Table:
        """`settings` are JSON values for all that shapes the table besides its input files."""
        checksums = sorted(file.sha256 for file in inputs)
        described = json.dumps([checksums, settings])
        path = self._folder / f"{kind}-{hashlib.sha256(described.encode()).hexdigest()}.parquet"
        if path not in self._loaded:
            try:
                with pq.ParquetFile(path, page_checksum_verification=True) as parquet:
                    self._loaded[path] = parquet.read()
            except (OSError, pa.ArrowInvalid):
                self._loaded[path] = compute()
                self._save(path, self._loaded[path], checksums)
        return self._loaded[path]

    def _save(self, path: Path, table: pa.Table, inputs: list[str]) -> None:
        temporary = disk.temporary_beside(path)
        with suppress(OSError):
            self._folder.mkdir(exist_ok=True)
            table = table.replace_schema_metadata({_INPUTS: json.dumps(inputs)})
            pq.write_table(table, temporary, **parquet_options(table))
            temporary.replace(path)
        disk.discard(temporary)


def is_stale(path: Path, live_checksums: set[str]) -> bool:
    """Whether a derived file can never answer again: an input has gone, or it is unreadable."""
    try:
        inputs = json.loads((pq.read_schema(path).metadata or {}).get(_INPUTS, "[]"))
    except (OSError, ValueError):
        return True
    return not live_checksums.issuperset(inputs)
