"""Checking a file against its checksum when it is first used, and remembering that.

A file is known by its size, inode and times. Any write or copy changes its status-change time,
which no program can set. The larger files that passed are noted in the user's cache folder, so
that other processes need not read them again, even where the store is read-only.
"""

import hashlib
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from sensebase.errors import StoreError
from sensebase.messages import call, format_bytes, warn
from sensebase.store.files import disk
from sensebase.store.files.mirror import mirror_at
from sensebase.store.log.entries import DataFile

# A smaller file is hashed in a millisecond.
_NOTED_BYTES = 1_000_000
_ANNOUNCED_BYTES = 2_000_000_000
# A filesystem's clock ticks, and a second write within the same tick would leave no trace.
_TICK_NANOSECONDS = 20_000_000

_passed: set[str] = set()


def damage(root: Path, file: DataFile, *, again: bool = False) -> str | None:
    return damage_at(root / file.path, file.bytes, file.sha256, again=again)


def damage_at(path: Path, size: int, sha256: str, *, again: bool = False) -> str | None:
    """What is wrong with a file, if anything. With `again`, it is read even if it has passed."""
    try:
        status = path.stat()
        if status.st_size != size:
            return f"has {status.st_size:,} bytes, not {size:,}"
        if not again and _has_passed(path, sha256):
            return None
        is_settled = abs(time.time_ns() - status.st_ctime_ns) > _TICK_NANOSECONDS
        if disk.checksum(path) != sha256:
            # It may have passed once, and have decayed with no write.
            _passed.discard(stamp := _stamp(path, status, sha256))
            disk.discard(_note(stamp))
            return "does not match its checksum"
    except OSError as error:
        return "is missing" if isinstance(error, FileNotFoundError) else f"cannot be read: {error}"
    if is_settled:
        remember(path, status, sha256)
    return None


def remember(path: Path, status: os.stat_result, sha256: str) -> None:
    _passed.add(stamp := _stamp(path, status, sha256))
    if status.st_size >= _NOTED_BYTES:
        with suppress(OSError, RuntimeError):
            _note(stamp).parent.mkdir(parents=True, exist_ok=True)
            _note(stamp).touch()


def _has_passed(path: Path, sha256: str) -> bool:
    with suppress(OSError, RuntimeError):
        stamp = _stamp(path, status := path.stat(), sha256)
        if stamp not in _passed and status.st_size >= _NOTED_BYTES and _note(stamp).exists():
            _passed.add(stamp)
        return stamp in _passed
    return False


def _stamp(path: Path, status: os.stat_result, sha256: str) -> str:
    described = f"{path} {sha256} {status.st_ino} {status.st_mtime_ns} {status.st_ctime_ns}"
    return hashlib.sha256(os.fsencode(described)).hexdigest()


def _note(stamp: str) -> Path:
    return disk.cache_folder() / "checked" / stamp


def check_files(root: Path, files: Iterable[DataFile]) -> None:
    """Refuse to go on with a file that is not the one that was committed.

    Every read of a data file begins here, so this is also where a remote store's are fetched.
    """
    unread = [file for file in files if not _has_passed(root / file.path, file.sha256)]
    if mirror := mirror_at(root):
        mirror.fetch([file for file in unread if damage(root, file)])
    elif (size := sum(file.bytes for file in unread)) > _ANNOUNCED_BYTES:
        warn(f"Checking {format_bytes(size)} of files that are new to this machine, once.")
    for file in unread:
        if problem := damage(root, file):
            raise unusable(root / file.path, problem)


def check_row_counts(root: Path, files: Iterable[DataFile]) -> None:
    """Enough for a query that only counts rows, and it reads just the files' last bytes."""
    is_remote = mirror_at(root) is not None
    for file in (file for file in files if not _has_passed(root / file.path, file.sha256)):
        is_costly = is_remote or file.bytes >= _NOTED_BYTES
        if not is_costly or _stated_rows(root / file.path) != {file.rows}:
            check_files(root, [file])


def _stated_rows(path: Path) -> set[int]:
    """A footer gives them twice. So does the placeholder of a file that has not been fetched."""
    with suppress(OSError, ValueError, pa.ArrowException):
        footer = pq.read_metadata(path)
        groups = map(footer.row_group, range(footer.num_row_groups))
        return {footer.num_rows, sum(group.num_rows for group in groups)}
    return set()


def unusable(path: Path, problem: str) -> StoreError:
    return StoreError(f"{path} {problem}. Check the store: {call('verify')}")
