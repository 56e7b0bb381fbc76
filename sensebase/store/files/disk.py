"""The few filesystem steps that durability rests on."""

from __future__ import annotations

import errno
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sensebase.errors import StoreError

TEMPORARY_PREFIX = ".sensebase-"
_NO_HARD_LINKS = (errno.EPERM, errno.ENOTSUP, errno.ENOSYS)


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Report a full disk, a read-only store or a failed write as such."""
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else str(error)
        raise StoreError(
            f"Cannot write to {folder}: {cause}. Everything committed so far is safe; "
            "mend the cause and run the same command again."
        ) from error


def sync(path: Path) -> None:
    """Flush a file, or a folder's list of names, to the disk."""
    if os.name == "nt" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        sync(folder.parent)


def temporary_beside(path: Path) -> Path:
    return path.with_name(f"{TEMPORARY_PREFIX}{uuid.uuid4().hex}.tmp")


def discard(path: Path) -> None:
    """Remove a file that nothing refers to. If that fails it is only litter."""
    with suppress(OSError):
        path.unlink()


def publish(path: Path, data: bytes) -> bool:
    """Make `path` appear with all of `data` in one step, unless the name is taken."""
    make_folder(path.parent)
    temporary = temporary_beside(path)
    try:
        temporary.write_bytes(data)
        sync(temporary)
        try:
            # A rename would overwrite a rival's file; a link fails instead.
            os.link(temporary, path)
        except FileExistsError:
            # NFS can report this for its own retry of a link that succeeded.
            if not temporary.samefile(path):
                return False
        except OSError as error:
            if error.errno not in _NO_HARD_LINKS:
                raise
            raise StoreError(
                f"The filesystem of {path.parent} has no hard links, which safe commits need. "
                "Write the store on another filesystem; a copy of it can be queried here."
            ) from error
        sync(path.parent)
        return True
    finally:
        discard(temporary)
