"""The few filesystem steps that durability rests on, and folders for work in progress."""

import errno
import hashlib
import os
import re
import shutil
import socket
import sys
import tempfile
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sensebase.errors import StoreError
from sensebase.messages import call

TEMPORARY_PREFIX = ".sensebase-"
# Files that leave the store are moved here, and only the user deletes them.
DAMAGED_FOLDER = "damaged"
# The folder that mirrors a remote store has its URL in this file.
REMOTE_NOTE = "remote.url"

# How filesystems and their drivers say that they do not offer a call.
_UNSUPPORTED = {errno.EPERM, errno.EACCES, errno.EINVAL, errno.ENOSYS, errno.EBADF, errno.EXDEV}
_UNSUPPORTED |= {errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOTTY, errno.EMLINK}
# What file managers, notebooks and filesystems put into any folder.
_CLUTTER = re.compile(
    r"\.DS_Store|\._.*|Icon\r|Thumbs\.db|desktop\.ini|\.directory|\.ipynb_checkpoints|lost\+found"
    rf"|{re.escape(TEMPORARY_PREFIX)}.*",
    re.IGNORECASE,
)


class DiskFullError(StoreError):
    """A write failed for lack of space or quota."""


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Report a full disk, a read-only store or a failed write as such."""
    try:
        refuse_if_remote(folder)
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else str(error)
        kind = DiskFullError if error.errno in (errno.ENOSPC, errno.EDQUOT) else StoreError
        raise kind(
            f"Cannot write to {folder}: {cause}. Everything committed so far is safe; "
            "mend the cause and run the same command again."
        ) from error


def refuse_if_remote(root: Path) -> None:
    if (note := root / REMOTE_NOTE).is_file():
        raise StoreError(
            f"{note.read_text('utf-8')} is a remote store, which can only be read. Make a copy of "
            f"it that you can write to: {call('extract', dest='FOLDER')}"
        )


def cache_folder() -> Path:
    import platformdirs

    if chosen := os.environ.get("SENSEBASE_CACHE"):
        return Path(chosen).expanduser().absolute()
    return platformdirs.user_cache_path("sensebase", appauthor=False)


def checksum(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def sync(path: Path) -> None:
    """Flush a file, or a folder's list of names where the filesystem can, to the disk."""
    try:
        is_file_on_windows = os.name == "nt" and not path.is_dir()
        descriptor = os.open(path, os.O_RDWR if is_file_on_windows else os.O_RDONLY)
        try:
            _flush(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno not in _UNSUPPORTED or not path.is_dir():
            raise


def _flush(descriptor: int) -> None:
    if sys.platform == "darwin":
        import fcntl

        # On macOS, fsync leaves the data in the drive's own cache. Shares lack the full flush.
        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise
    os.fsync(descriptor)


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        sync(folder.parent)


def is_vacant(folder: Path) -> bool:
    """Whether nothing is at this path but, at most, a folder with nothing of the user's in it."""
    if not folder.is_dir():
        return not folder.exists()
    return all(_CLUTTER.fullmatch(path.name) for path in folder.iterdir())


def _temporary_name(path: Path) -> Path:
    return path.with_name(f"{TEMPORARY_PREFIX}{uuid.uuid4().hex}.tmp")


@contextmanager
def temporary_beside(path: Path) -> Iterator[Path]:
    """Gives a name for a draft of `path`. Whatever still has that name at the end is removed."""
    temporary = _temporary_name(path)
    try:
        yield temporary
    finally:
        discard(temporary)


def discard(path: Path) -> None:
    """Remove a file that nothing refers to. If that fails it is only litter."""
    with suppress(OSError):
        path.unlink()


def set_aside(root: Path, path: Path, *, copy: bool = False) -> None:
    """Move a store's file, if it is there, below `damaged`, beside any earlier of its name."""
    place = root / DAMAGED_FOLDER / path.relative_to(root)
    if place.exists():
        place = place.with_stem(f"{place.stem}-{uuid.uuid4().hex[:8]}")
    make_folder(place.parent)
    with suppress(FileNotFoundError):
        if copy:
            overwrite(place, path.read_bytes())
        else:
            path.replace(place)


def overwrite(path: Path, data: bytes, *, flush: bool = True) -> None:
    """Replace a file in one step, so that a reader finds its old bytes or the new."""
    make_folder(path.parent)
    with temporary_beside(path) as temporary:
        temporary.write_bytes(data)
        if flush:
            sync(temporary)
        temporary.replace(path)


def publish(path: Path, data: bytes) -> bool:
    """Make `path` appear with all of `data` in one step, unless the name is taken."""
    make_folder(path.parent)
    with temporary_beside(path) as temporary:
        temporary.write_bytes(data)
        sync(temporary)
        try:
            # A rename would overwrite a rival's file; a link fails instead.
            os.link(temporary, path)
            won = True
        except FileExistsError:
            # NFS can report this for its own retry of a link that succeeded.
            won = temporary.samefile(path)
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise
            won = _publish_without_links(temporary, path)
        if won:
            sync(path.parent)
        return won


def _publish_without_links(temporary: Path, path: Path) -> bool:
    """Claim the name by renaming a folder, which fails if a rival's folder has a file in it.

    The claim holds the finished file, and whoever finds it moves that file to `path`. So a writer
    that is killed after its claim blocks nobody, and there is no lock to break.
    """
    ours, claim = _temporary_name(path), path.with_name(f"{TEMPORARY_PREFIX}{path.name}.claim")
    ours.mkdir()
    try:
        temporary.rename(ours / temporary.name)
        try:
            ours.rename(claim)
        except OSError:
            # A rival's claim goes only after `path` has appeared.
            if not claim.exists() and not path.exists():
                raise
            _complete_claim(claim, path)
            return False
        _complete_claim(claim, path)
        try:
            (claim / temporary.name).unlink()
        except FileNotFoundError:
            return True
        return False
    finally:
        shutil.rmtree(ours, ignore_errors=True)
        with suppress(OSError):
            claim.rmdir()


def _complete_claim(claim: Path, path: Path) -> None:
    with suppress(FileNotFoundError):
        # Listed first: a second claim can only be made once `path` exists.
        claimed = list(claim.glob(f"{TEMPORARY_PREFIX}*"))
        if claimed and not path.exists():
            claimed[0].rename(path)


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """A temporary folder. If this process is killed, the next one made beside it clears it."""
    clear_abandoned(parent)
    with tempfile.TemporaryDirectory(
        prefix=scratch_prefix(), dir=parent, ignore_cleanup_errors=True
    ) as folder:
        yield Path(folder)


def scratch_prefix() -> str:
    return f"{_host_prefix()}{os.getpid()}-"


def _host_prefix() -> str:
    """A process number means nothing on another machine that shares the folder."""
    return f"{TEMPORARY_PREFIX}{zlib.crc32(socket.gethostname().encode()):08x}-"


def clear_abandoned(parent: Path | None = None) -> None:
    """Delete the scratch folders of this machine's processes that have ended."""
    for folder in (parent or Path(tempfile.gettempdir())).glob(f"{_host_prefix()}*"):
        owner = folder.name.split("-")[2]
        if owner.isdigit() and int(owner) != os.getpid():
            import psutil

            if not psutil.pid_exists(int(owner)):
                shutil.rmtree(folder, ignore_errors=True)
