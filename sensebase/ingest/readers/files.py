"""From the paths that a user gives to the plain files in them."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from sensebase.errors import InputError
from sensebase.ingest.readers import limits
from sensebase.ingest.readers.archives import Unpacker, is_packed
from sensebase.store.log.commits import MARKER

_HIDDEN = (".", "~$", "__MACOSX")


@dataclass(frozen=True)
class InputFile:
    """A plain file on disk, perhaps unpacked from an archive.

    Attributes:
        path: where its bytes are now.
        name: its path from the argument's parent folder, the same packed or unpacked.
        origin: the absolute path that it was found at; for a member, the archive's.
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
    unpacker = Unpacker(scratch)
    return [
        [member for file in _under(path) for member in _unpacked(file, unpacker, 0)]
        for path in paths
    ]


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

    found, visited = [], set()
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
        found += [Path(parent, name) for name in names if not name.startswith(_HIDDEN)]
    # A broken link stays in, to fail by name when it is opened.
    return sorted(f.relative_to(folder) for f in found if f.is_file() or not f.exists())


def _unpacked(file: InputFile, unpacker: Unpacker, depth: int) -> Iterator[InputFile]:
    if not is_packed(file.path):
        yield file
        return
    if depth == limits.ARCHIVE_DEPTH:
        raise InputError(
            f"{file.label}: archives nest more than {depth} deep, which is the limit. "
            "Unpack them first."
        )
    target = unpacker.unpack(file.path, file.label)
    parent = PurePosixPath(file.name).parent
    if target.is_file():
        members = [replace(file, path=target, name=str(parent / target.name))]
    else:
        inners = _walk(target)
        # An archive of one folder has the names that the folder has once the user unpacks it.
        has_root = len({i.parts[0] for i in inners}) == 1 and len(inners[0].parts) > 1
        root = parent if has_root else parent / target.name
        members = [
            replace(
                file,
                path=target / inner,
                name=str(root / inner.as_posix()),
                label=f"{file.label}/{inner}",
                named=False,
                member=str(PurePosixPath(file.member, inner.as_posix())),
            )
            for inner in inners
        ]
    for member in members:
        yield from _unpacked(member, unpacker, depth + 1)


@contextmanager
def readable() -> Iterator[None]:
    """Reports a file that the system will not open as the user's to mend."""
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
