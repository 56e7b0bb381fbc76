"""Files that a user asks for: never inside a store, and written whole or not at all."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from sensebase.errors import InputError
from sensebase.store.files import disk
from sensebase.store.log.commits import MARKER


def checked_destination(given: str | os.PathLike[str], extensions: Collection[str] = ()) -> Path:
    """Refuse a file that cannot or must not be written, before any work is done for it."""
    path = Path(given).expanduser()
    if extensions and path.suffix.lower() not in extensions:
        raise InputError(f"Cannot tell a format from {path}. End it in {', '.join(extensions)}.")
    folder = path.resolve().parent
    if not folder.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder. Name a file.")
    if not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write {path}: {path.parent} is read-only. Write it elsewhere.")
    refuse_inside_store(path)
    return path


def refuse_inside_store(path: Path) -> None:
    if any((parent / MARKER).exists() for parent in path.resolve().parents):
        raise InputError(f"{path} is inside a store, whose files are its own. Write it elsewhere.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a file to write, which becomes `path` if the block ends well."""
    temporary = disk.temporary_beside(path)
    try:
        yield temporary
        temporary.replace(path)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise InputError(f"Cannot write {path}: {cause}.") from error
    finally:
        disk.discard(temporary)
