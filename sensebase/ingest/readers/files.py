"""From the paths that a user gives to the plain files in them."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from sensebase.schema.errors import InputError


@dataclass(frozen=True)
class InputFile:
    """A plain file on disk, perhaps unpacked from an archive.

    Attributes:
        path: where its bytes are now.
        name: its path from the argument's parent folder, the same packed or unpacked.
        origin: the absolute path that it was found at; for a member, the archive's.
        label: what messages call it.
        named: whether the user named this very file, and not its folder or archive.
    """

    path: Path
    name: str
    origin: Path
    label: str
    named: bool

    def at(self, line: int) -> str:
        return f"{self.label}, line {line}"


def find_files(paths: Sequence[Path], scratch: Path) -> list[InputFile]:
    """Every file under the paths, in order of argument and then of name."""
    return [file for path in paths for file in _under(path)]


def _under(path: Path) -> Iterator[InputFile]:
    absolute = Path(os.path.abspath(path.expanduser()))  # noqa: PTH100
    if not absolute.exists():
        raise InputError(f"There is no file or folder {str(path)!r}. Check the path.")
    if absolute.is_file():
        yield InputFile(absolute, absolute.name, absolute, str(path), named=True)
        return
    for file in sorted(absolute.rglob("*")):
        inner = file.relative_to(absolute)
        if file.is_file() and not any(part.startswith(".") for part in inner.parts):
            name = f"{absolute.name}/{inner.as_posix()}"
            yield InputFile(file, name, file, str(path / inner), named=False)


def content_hash(paths: Sequence[Path]) -> str:
    """The SHA-256 of one file, or of the hashes of several."""
    digests = []
    for path in paths:
        with path.open("rb") as stream:
            digests.append(hashlib.file_digest(stream, "sha256").hexdigest())
    return digests[0] if len(paths) == 1 else hashlib.sha256("".join(digests).encode()).hexdigest()
