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


class Derived:
    """Keyed by its inputs, so a stale copy is never found. Read-only stores keep it in memory."""

    def __init__(self, root: Path) -> None:
        self._folder = root / "derived"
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
        described = json.dumps([sorted(file.sha256 for file in inputs), settings])
        path = self._folder / f"{kind}-{hashlib.sha256(described.encode()).hexdigest()}.parquet"
        if path not in self._loaded:
            try:
                with pq.ParquetFile(path, page_checksum_verification=True) as parquet:
                    self._loaded[path] = parquet.read()
            except (OSError, pa.ArrowInvalid):
                self._loaded[path] = compute()
                self._save(path, self._loaded[path])
        return self._loaded[path]

    def _save(self, path: Path, table: pa.Table) -> None:
        temporary = disk.temporary_beside(path)
        with suppress(OSError):
            self._folder.mkdir(exist_ok=True)
            pq.write_table(table, temporary, **parquet_options(table))
            temporary.replace(path)
        disk.discard(temporary)
