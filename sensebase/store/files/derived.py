"""Tables computed from the store's files and kept only to save time.

No log describes them, so each has its checksum in its name: NAME.SHA256.parquet.
"""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sensebase.store.files import disk
from sensebase.store.files.checks import damage_at
from sensebase.store.files.mapped import MappedFile
from sensebase.store.files.mirror import fetch_derived
from sensebase.store.files.parquet import parquet_options
from sensebase.store.log.entries import DataFile

FOLDER = "derived"
_INPUTS = b"sensebase.inputs"


class Derived:
    """A cache of tables, named by a hash of their inputs so that a stale copy is never found.

    A store that cannot be written keeps them in memory.

    Attributes:
        unsaved_glosses: the keys and vectors of `gloss_vectors` that could not be written.
        mapped_glosses: those of its files that have been read.
    """

    def __init__(self, root: Path) -> None:
        self.folder = root / FOLDER
        self.unsaved_glosses: list[tuple[pa.ChunkedArray, np.ndarray]] = []
        self.mapped_glosses: dict[Path, MappedFile] = {}
        self._loaded: dict[Path, pa.Table] = {}

    def table(
        self,
        kind: str,
        inputs: Iterable[DataFile],
        compute: Callable[[], pa.Table],
        *,
        settings: Sequence[object] = (),
        keeps_others: bool = True,
    ) -> pa.Table:
        """`settings` are JSON values for all that shapes the table besides its input files.

        Without `keeps_others`, a new table takes the place of all those of its `kind`.
        """
        checksums = sorted(file.sha256 for file in inputs)
        described = json.dumps([checksums, settings])
        path = self.folder / f"{kind}-{hashlib.sha256(described.encode()).hexdigest()}.parquet"
        if path not in self._loaded:
            fetch_derived(self.folder.parent, path.with_suffix(""))
            try:
                self._loaded[path] = read(next(self.folder.glob(f"{path.stem}.*.parquet")))
            except (StopIteration, OSError, pa.ArrowException):
                self._loaded[path] = table = compute()
                for earlier in () if keeps_others else self.folder.glob(f"{kind}-*.parquet"):
                    disk.discard(earlier)
                save(path, table.replace_schema_metadata({_INPUTS: json.dumps(checksums)}))
        return self._loaded[path]


def check(path: Path, *, again: bool = False) -> None:
    """Raises OSError if the file is not as written, or has no checksum to tell by."""
    if problem := damage_at(path, path.stat().st_size, stated_checksum(path), again=again):
        raise OSError(f"{path} {problem}")


def stated_checksum(path: Path) -> str:
    return path.stem.partition(".")[2]


def is_sound(path: Path) -> bool:
    try:
        check(path, again=True)
    except OSError:
        return False
    return True


def read(path: Path) -> pa.Table:
    check(path)
    with pq.ParquetFile(path, page_checksum_verification=True) as parquet:
        return parquet.read()


def save(path: Path, table: pa.Table) -> bool:
    """Write a derived file whole, or return False: the store may be read-only or full."""
    try:
        path.parent.mkdir(exist_ok=True)
        with disk.temporary_beside(path) as temporary:
            pq.write_table(table, temporary, **parquet_options(table))
            for damaged in path.parent.glob(f"{path.stem}.*.parquet"):
                disk.discard(damaged)
            temporary.replace(path.with_suffix(f".{disk.checksum(temporary)}.parquet"))
    except OSError:
        return False
    return True


def is_stale(path: Path, live_checksums: set[str]) -> bool:
    """Whether a derived file can never answer again: an input has gone, or it is unreadable."""
    try:
        inputs = json.loads((pq.read_schema(path).metadata or {}).get(_INPUTS, "[]"))
    except (OSError, ValueError, pa.ArrowException):
        return True
    return not stated_checksum(path) or not live_checksums.issuperset(inputs)
