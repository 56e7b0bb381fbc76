"""The plain files in folders, archives and compressed files."""

import bz2
import gzip
import hashlib
import lzma
import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import IO, Any

from sensebase.errors import InputError
from sensebase.ingest.readers.files import InputFile, unreadable
from sensebase.store.log.commits import MARKER

_PACKED = re.compile(r"\.(?P<archive>zip|tgz|tbz2?|txz|tar(\.(gz|bz2|xz))?)$|\.(gz|bz2|xz)$", re.I)
_OPENERS: dict[str, Callable[[Path], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# zipfile raises RuntimeError for a password, and its subclass for an unknown method.
_DECODING_ERRORS = (tarfile.TarError, zipfile.BadZipFile, lzma.LZMAError, zlib.error)
DAMAGE = (*_DECODING_ERRORS, EOFError, OSError, RuntimeError)
_CHUNK = 1 << 20
_HIDDEN = (".", "~$", "__MACOSX")

# These limits are far above real use, so that only a wrong file meets them.
MAX_UNPACKED_BYTES = 50 * 10**9
# Text shrinks about fivefold, and the most repetitive XML some fiftyfold.
MAX_UNPACKED_RATIO = 500
MAX_UNPACKED_BYTES_AT_ANY_RATIO = 100 * 10**6
MAX_ARCHIVE_MEMBERS = 1_000_000
MAX_ARCHIVE_DEPTH = 3


@dataclass
class Allowance:
    """Counts what one packed file unpacks to, with the archives that are in it."""

    file: InputFile
    size: int = 0
    members: int = 0

    def spend(self, size: int = 0, members: int = 0) -> None:
        self.size, self.members = self.size + size, self.members + members
        by_ratio = self.file.path.stat().st_size * MAX_UNPACKED_RATIO
        allowed = min(max(MAX_UNPACKED_BYTES_AT_ANY_RATIO, by_ratio), MAX_UNPACKED_BYTES)
        if self.size > allowed or self.members > MAX_ARCHIVE_MEMBERS:
            raise InputError(
                f"{self.file.label} unpacks to over {allowed / 1e6:,.0f} MB or "
                f"{MAX_ARCHIVE_MEMBERS:,} files, the limit for a file of its size. If you trust "
                "it, unpack it yourself and give the result."
            )


def plain_files(
    file: InputFile, scratch: Path, allowance: Allowance | None = None, depth: int = 0
) -> Iterator[InputFile]:
    """The file itself, or those that are packed in it, which are written under `scratch`."""
    if not (ending := _PACKED.search(file.path.name)):
        yield file
        return
    if depth == MAX_ARCHIVE_DEPTH:
        raise file.error(f"archives nest more than {depth} deep, the limit. Unpack them first.")
    # Compressed files of one folder are unpacked side by side, so that XML finds its keys.
    place = os.fsencode(file.path if ending["archive"] else file.path.parent)
    folder = scratch / hashlib.sha256(place).hexdigest()[:16] / file.path.parent.name
    unpacked, allowance = folder / file.path.name[: ending.start()], allowance or Allowance(file)
    try:
        _unpack(file, unpacked, allowance)
    except DAMAGE as error:
        reason = (str(error) or "damaged").splitlines()[0].rstrip(":")
        raise InputError(
            f"{file.label} cannot be unpacked ({reason}). Fetch it again if it was cut short, "
            "or unpack it yourself."
        ) from None
    for member in _members(file, unpacked):
        yield from plain_files(member, scratch, allowance, depth + 1)


def packed_streams(path: Path) -> Iterator[tuple[str, IO[bytes]]]:
    """Each regular file in an archive, by name. A file that stands alone has no name."""
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as zipped:
            yield from ((m.filename, zipped.open(m)) for m in zipped.infolist() if not m.is_dir())
    elif (ending := _PACKED.search(path.name)) and ending["archive"]:
        with tarfile.open(path) as tar:
            for member in tar:
                if member.isfile() and (stream := tar.extractfile(member)):
                    yield member.name, stream
            # The checksum is verified only at the very end, past the last member.
            while tar.fileobj.read(_CHUNK):
                pass
    else:
        yield "", _OPENERS[path.suffix.lower()](path) if ending else path.open("rb")


def visible_files(folder: Path) -> list[Path]:
    """The files under a folder, relative to it, less those that systems and editors hide there."""

    def fail(error: OSError) -> None:
        raise unreadable(error)

    files, visited = [], set()
    for parent, folders, names in os.walk(folder, onerror=fail, followlinks=True):
        # A store may lie in the folder that it is filled from, and its files are no corpus.
        if MARKER in names or Path(parent).resolve() in visited:
            folders.clear()
            continue
        visited.add(Path(parent).resolve())
        folders[:] = sorted(name for name in folders if not name.startswith(_HIDDEN))
        files += [Path(parent, name) for name in names if not name.startswith(_HIDDEN)]
    # A broken link is kept, so that opening it gives an error with its name.
    return sorted(f.relative_to(folder) for f in files if f.is_file() or not f.exists())


def _unpack(file: InputFile, folder: Path, allowance: Allowance) -> None:
    for name, stream in packed_streams(file.path):
        path = folder.joinpath(*re.split(r"[/\\]", name))
        if ".." in path.parts[len(folder.parts) :] or not path.is_relative_to(folder):
            raise file.error(f"{name!r} points outside the archive. Pack it again from its folder.")
        allowance.spend(members=1)
        path.parent.mkdir(parents=True, exist_ok=True)
        with stream, path.open("wb") as copy:
            while chunk := stream.read(_CHUNK):
                allowance.spend(len(chunk))
                copy.write(chunk)


def _members(packed: InputFile, unpacked: Path) -> Iterator[InputFile]:
    parent = PurePosixPath(packed.name).parent
    if unpacked.is_file():
        yield replace(packed, path=unpacked, name=str(parent / unpacked.name))
        return
    inners = [path.as_posix() for path in visible_files(unpacked)] if unpacked.exists() else []
    # An archive of one folder has the names that the folder has once the user unpacks it.
    has_root = len({inner.partition("/")[0] for inner in inners}) == 1 and "/" in inners[0]
    root = parent if has_root else parent / unpacked.name
    for inner in inners:
        name, label = str(root / inner), f"{packed.label}/{inner}"
        member = str(PurePosixPath(packed.member, inner))
        yield InputFile(unpacked / inner, name, packed.origin, label, packed.options, member=member)
