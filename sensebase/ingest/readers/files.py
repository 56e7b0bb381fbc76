"""From the paths and URLs that a user gives to the plain files in them, with archives unpacked."""

import bz2
import glob
import gzip
import hashlib
import lzma
import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import IO, Any
from urllib.parse import unquote

from sensebase.errors import InputError
from sensebase.store.files.urls import as_url, is_web, reaching, without_credentials
from sensebase.store.log.commits import MARKER

_ARCHIVE = re.compile(r"\.(zip|tar|tgz|tbz2?|txz|tar\.(gz|bz2|xz))$", re.IGNORECASE)
_DECOMPRESSORS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}
# zipfile raises RuntimeError for a password, and its subclass for an unknown method.
_DAMAGE = (
    tarfile.TarError,
    zipfile.BadZipFile,
    lzma.LZMAError,
    zlib.error,
    EOFError,
    OSError,
    RuntimeError,
)
_CHUNK = 1 << 20
_HIDDEN = (".", "~$", "__MACOSX")

# These limits are far above real use, so that only a wrong file meets them.
MAX_UNPACKED_BYTES = 50 * 10**9
# Text shrinks about fivefold, and the most repetitive XML some fiftyfold.
MAX_UNPACKED_RATIO = 500
MAX_UNPACKED_BYTES_AT_ANY_RATIO = 100 * 10**6
MAX_ARCHIVE_MEMBERS = 1_000_000
MAX_ARCHIVE_DEPTH = 3


def check_unpacked_size(size: int, packed: int, label: str) -> None:
    allowed = max(MAX_UNPACKED_BYTES_AT_ANY_RATIO, packed * MAX_UNPACKED_RATIO)
    allowed = min(allowed, MAX_UNPACKED_BYTES)
    if size > allowed:
        raise InputError(
            f"{label} unpacks to over {allowed / 1e6:,.0f} MB, the limit for a file of its size. "
            "If you trust it, unpack it yourself and give the result."
        )


@dataclass(frozen=True)
class InputFile:
    """A plain file on disk, perhaps unpacked from an archive.

    Attributes:
        path: where its bytes are now.
        name: its path from the argument's parent folder, the same packed or unpacked.
        origin: the absolute path or the URL that it was found at; for a member, the archive's.
        label: what messages call it.
        named: whether the user named this very file, and not its folder or archive.
        unit: what messages count in it.
        member: its path inside the archive, if it came in one.
    """

    path: Path
    name: str
    origin: Path
    label: str
    named: bool
    unit: str = "line"
    member: str = ""

    def at(self, line: int) -> str:
        return f"{self.label}, {self.unit} {line}"


def find_files(paths: Sequence[Path], scratch: Path) -> list[list[InputFile]]:
    """For each path, its files in order of name. Archives are unpacked into `scratch`."""
    unpacker, groups = _Unpacker(scratch / "unpacked"), []
    for number, path in enumerate(paths):
        url = as_url(path)
        files = _downloaded(url, scratch / f"url-{number}") if url else _under(path)
        groups.append([member for file in files for member in unpacker.plain_files(file)])
    return groups


def _downloaded(url: str, folder: Path) -> list[InputFile]:
    """The files that a URL or its pattern names, as if each had been named on the disk."""
    shown, files = without_credentials(url), []
    with reaching(url) as (filesystem, pattern):
        is_pattern = not is_web(url) and glob.has_magic(pattern) and not filesystem.exists(pattern)
        for match in sorted(filesystem.glob(pattern)) if is_pattern else [pattern]:
            # What precedes the pattern may name a host.
            before = shown.rstrip("/").removesuffix(pattern.rstrip("/"))
            address = shown if match == pattern else before + match
            # Its folders are kept, since readers look for files that lie near each other.
            parts = [part for part in re.split(r"[/\\:]", address) if part.strip(".")]
            path = folder.joinpath(*(map(unquote, parts[-1:]) if is_web(url) else parts))
            if not path.resolve().is_relative_to(folder.resolve()):
                raise InputError(f"{shown} does not end in a file's name.")
            path.parent.mkdir(parents=True, exist_ok=True)
            if not is_web(url) and filesystem.isdir(match):
                filesystem.get(f"{match.rstrip('/')}/", f"{path}/", recursive=True)
            else:
                filesystem.get_file(match, str(path))
                _download_gold(filesystem, match, path)
            for file in _under(path):
                label = f"{address.rstrip('/')}{file.name.removeprefix(path.name)}"
                files.append(replace(file, origin=Path(label), label=label))
    if not files:
        raise InputError(f"There is no file at {shown}. Check the URL.")
    return files


def _download_gold(filesystem: Any, source: str, path: Path) -> None:
    """WSD and WiC test sets keep their answers in a second file, which is found by its name."""
    for data, gold in ((".data.xml", ".gold.key.txt"), (".data", ".gold")):
        name = path.name.replace(data, gold)
        if data in path.name and filesystem.exists(beside := f"{source.rpartition('/')[0]}/{name}"):
            filesystem.get_file(beside, str(path.with_name(name)))


def _under(path: Path) -> Iterator[InputFile]:
    # Not `resolve`: a link keeps the name that the user knows it by.
    absolute = Path(os.path.abspath(path.expanduser()))  # noqa: PTH100
    if absolute.is_file():
        yield InputFile(absolute, absolute.name, absolute, str(path), named=True)
    elif absolute.is_dir():
        for inner in _walk(absolute):
            file, name = absolute / inner, f"{absolute.name}/{inner.as_posix()}"
            yield InputFile(file, name, file, str(path / inner), named=False)
    elif absolute.exists():
        raise InputError(f"{path} is a pipe or a device. Save its text to a file, and give that.")
    else:
        is_sentence = str(path).count(" ") > 1 and len(path.parts) == 1
        hint = ' Give a sentence itself as a record: [{"text": …}].' if is_sentence else ""
        raise InputError(f"There is no file or folder {str(path)[:200]!r}. Check the path.{hint}")


def _walk(folder: Path) -> list[Path]:
    """The files under a folder, relative to it, less those that systems and editors hide there."""

    def fail(error: OSError) -> None:
        raise error

    files, visited = [], set()
    for parent, folders, names in os.walk(folder, onerror=fail, followlinks=True):
        visited.add(Path(parent).resolve())
        # A store may lie in the folder that it is filled from, and its files are no corpus.
        if MARKER in names:
            folders.clear()
            continue
        folders[:] = [
            name
            for name in sorted(folders)
            if not name.startswith(_HIDDEN) and Path(parent, name).resolve() not in visited
        ]
        files += [Path(parent, name) for name in names if not name.startswith(_HIDDEN)]
    # A broken link is kept, so that opening it gives an error with its name.
    return sorted(f.relative_to(folder) for f in files if f.is_file() or not f.exists())


class _Unpacker:
    """Writes regular files only, all under one scratch folder, and counts their bytes."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._folders: dict[Path, Path] = {}
        self._packed_bytes = self._written_bytes = self._written_files = 0

    def plain_files(self, file: InputFile, depth: int = 0) -> Iterator[InputFile]:
        """The file itself, or those that are packed in it."""
        archive = _ARCHIVE.search(file.path.name)
        if not archive and file.path.suffix.lower() not in _DECOMPRESSORS:
            yield file
            return
        if depth == MAX_ARCHIVE_DEPTH:
            raise InputError(
                f"{file.label}: archives nest more than {depth} deep, which is the limit. "
                "Unpack them first."
            )
        if depth == 0:
            self._packed_bytes = file.path.stat().st_size
            self._written_bytes = self._written_files = 0
        # Compressed files of one folder are unpacked side by side, so that XML finds its keys.
        place = file.path if archive else file.path.parent
        folder = self._folders.setdefault(place, self._scratch / str(len(self._folders)))
        stem = file.path.name[: archive.start()] if archive else file.path.stem
        target = folder / file.path.parent.name / stem
        try:
            for name, stream in _packed_streams(file.path):
                with stream:
                    self._copy(stream, _inside(target, name, file.label), file.label)
        except _DAMAGE as error:
            reason = str(error).splitlines()[0].rstrip(":") if str(error) else "damaged"
            raise InputError(
                f"{file.label} cannot be unpacked ({reason}). Fetch it again if it was cut short, "
                "or unpack it yourself."
            ) from None
        for member in _members(file, target):
            yield from self.plain_files(member, depth + 1)

    def _copy(self, stream: IO[bytes], path: Path, label: str) -> None:
        self._written_files += 1
        if self._written_files > MAX_ARCHIVE_MEMBERS:
            raise InputError(
                f"{label} holds over {MAX_ARCHIVE_MEMBERS:,} files, which is the limit. "
                "Unpack it yourself and give the folder."
            )
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as copy:
            while chunk := stream.read(_CHUNK):
                self._written_bytes += len(chunk)
                check_unpacked_size(self._written_bytes, self._packed_bytes, label)
                copy.write(chunk)


def _packed_streams(path: Path) -> Iterator[tuple[str, IO[bytes]]]:
    """Each regular file in an archive, by name. A file that was compressed alone has no name."""
    if not _ARCHIVE.search(path.name):
        yield "", _DECOMPRESSORS[path.suffix.lower()](path)
    elif path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as zipped:
            yield from ((m.filename, zipped.open(m)) for m in zipped.infolist() if not m.is_dir())
    else:
        with tarfile.open(path) as tar:
            for member in tar:
                if member.isfile() and (stream := tar.extractfile(member)):
                    yield member.name, stream


def _inside(folder: Path, name: str, label: str) -> Path:
    parts = [part for part in re.split(r"[/\\]", name) if part not in ("", ".")]
    path = folder.joinpath(*parts)
    if ".." in parts or not path.is_relative_to(folder):
        raise InputError(
            f"{label} holds {name!r}, which points outside the archive. "
            "Pack it again from within its folder."
        )
    return path


def _members(packed: InputFile, unpacked: Path) -> Iterator[InputFile]:
    parent = PurePosixPath(packed.name).parent
    if unpacked.is_file():
        yield replace(packed, path=unpacked, name=str(parent / unpacked.name))
        return
    inners = _walk(unpacked) if unpacked.exists() else []
    # An archive of one folder has the names that the folder has once the user unpacks it.
    has_root = len({inner.parts[0] for inner in inners}) == 1 and len(inners[0].parts) > 1
    root = parent if has_root else parent / unpacked.name
    for inner in inners:
        name, label = str(root / inner.as_posix()), f"{packed.label}/{inner}"
        member = str(PurePosixPath(packed.member, inner.as_posix()))
        yield InputFile(unpacked / inner, name, packed.origin, label, named=False, member=member)


@contextmanager
def readable() -> Iterator[None]:
    """Turns the system's refusal to open a file into an `InputError`."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot read {str(error.filename or 'the input')[:200]}: {error.strerror or error}. "
            "Check the path and its permissions."
        ) from None


def content_hash(paths: Sequence[Path]) -> str:
    """The SHA-256 of one file, or of the hashes of several."""
    digests = []
    for path in paths:
        with path.open("rb") as stream:
            digests.append(hashlib.file_digest(stream, "sha256").hexdigest())
    return digests[0] if len(paths) == 1 else hashlib.sha256("".join(digests).encode()).hexdigest()
