"""Files that a user asks for: never inside a store, and written whole or not at all."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from sensebase.errors import InputError
from sensebase.store.files import disk
from sensebase.store.files.urls import as_url, is_web, make_parent, reaching, refuse_credentials
from sensebase.store.log.commits import MARKER


def checked_destination(given: str | os.PathLike[str], extensions: Collection[str] = ()) -> Path:
    """Refuse a file that cannot or must not be written, before any work is done for it.

    A URL comes back as a Path too, which `replacing` knows for one.
    """
    url = as_url(given)
    path = Path(checked_url(url) if url else given).expanduser()
    if extensions and path.suffix.lower() not in extensions:
        raise InputError(
            f"Cannot tell a format from {url or path}. End it in {', '.join(extensions)}."
        )
    if url:
        with reaching(url) as (filesystem, place):
            if filesystem.isdir(place):
                raise InputError(f"Cannot write {url}: it is a folder. Name a file.")
        return path
    folder = path.resolve().parent
    if not folder.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder. Name a file.")
    if not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write {path}: {path.parent} is read-only. Write it elsewhere.")
    refuse_inside_store(path)
    return path


def checked_url(given: str | os.PathLike[str]) -> str:
    """A URL that can be written to."""
    if (url := as_url(given)) is None or is_web(url):
        raise InputError(
            "Give a URL that can be written to, such as s3://bucket/name, "
            "hf://datasets/user/name or file:///folder/name."
        )
    url = refuse_credentials(url)
    if url.startswith("file:"):
        with reaching(url) as (_, place):
            refuse_inside_store(Path(place))
    return url


def refuse_inside_store(path: Path) -> None:
    if any((parent / MARKER).exists() for parent in path.resolve().parents):
        raise InputError(f"{path} is inside a store, whose files are its own. Write it elsewhere.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a file to write, which becomes `path` if the block ends well."""
    if url := as_url(path):
        with disk.scratch_folder() as scratch:
            with replacing(scratch / path.name) as temporary:
                yield temporary
            with reaching(url) as (filesystem, place):
                make_parent(filesystem, place)
                filesystem.put_file(str(scratch / path.name), place)
        return
    try:
        with disk.temporary_beside(path) as temporary:
            yield temporary
            temporary.replace(path)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise InputError(f"Cannot write {path}: {cause}.") from error
