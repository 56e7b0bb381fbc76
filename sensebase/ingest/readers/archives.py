"""Unpacking archives and compressed files, within limits."""

from __future__ import annotations

import bz2
import gzip
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from sensebase.errors import InputError
from sensebase.ingest.readers import limits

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


def is_packed(path: Path) -> bool:
    return path.suffix.lower() in _DECOMPRESSORS or _ARCHIVE.search(path.name) is not None


def check_unpacked_size(size: int, packed: int, label: str) -> None:
    allowed = max(limits.UNPACKED_BYTES_AT_ANY_RATIO, packed * limits.UNPACKED_RATIO)
    allowed = min(allowed, limits.UNPACKED_BYTES)
    if size > allowed:
        raise InputError(
            f"{label} unpacks to over {allowed / 1e6:,.0f} MB, the limit for a file of its size. "
            "If you trust it, unpack it yourself and give the result."
        )


class Unpacker:
    """Writes regular files only, all under one scratch folder, and counts their bytes."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._folders: dict[Path, Path] = {}
        self._label = ""
        self._packed = self._written = self._members = 0

    def unpack(self, path: Path, label: str) -> Path:
        """The folder of an archive's members, or the one file that was compressed."""
        if not path.is_relative_to(self._scratch):
            # An archive within an archive spends the outer one's allowance.
            self._packed, self._written, self._members = path.stat().st_size, 0, 0
        self._label = label
        archive = _ARCHIVE.search(path.name)
        # Compressed neighbours stay neighbours, as an XML file and its keys must.
        place = path if archive else path.parent
        folder = self._folders.setdefault(place, self._scratch / str(len(self._folders)))
        target = (
            folder / path.parent.name / (path.name[: archive.start()] if archive else path.stem)
        )
        try:
            if archive is None:
                with _DECOMPRESSORS[path.suffix.lower()](path) as stream:
                    self._copy(stream, target)
            elif archive[1].lower() == "zip":
                self._unzip(path, target)
            else:
                self._untar(path, target)
        except _DAMAGE as error:
            reason = str(error).splitlines()[0].rstrip(":") if str(error) else "damaged"
            raise InputError(
                f"{label} cannot be unpacked ({reason}). Fetch it again if it was cut short, "
                "or unpack it yourself."
            ) from None
        return target

    def _unzip(self, path: Path, target: Path) -> None:
        target.mkdir(parents=True, exist_ok=True)
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
            check_unpacked_size(sum(m.file_size for m in members), self._packed, self._label)
            for member in members:
                with archive.open(member) as stream:
                    self._copy(stream, self._inside(target, member.filename))

    def _untar(self, path: Path, target: Path) -> None:
        target.mkdir(parents=True, exist_ok=True)
        with tarfile.open(path) as archive:
            for member in archive:
                check_unpacked_size(self._written + member.size, self._packed, self._label)
                if member.isfile() and (stream := archive.extractfile(member)):
                    self._copy(stream, self._inside(target, member.name))

    def _inside(self, folder: Path, name: str) -> Path:
        parts = [part for part in re.split(r"[/\\]", name) if part not in ("", ".")]
        path = folder.joinpath(*parts)
        if ".." in parts or not path.is_relative_to(folder):
            raise InputError(
                f"{self._label} holds {name!r}, which points outside the archive. "
                "Pack it again from within its folder."
            )
        return path

    def _copy(self, stream: IO[bytes], path: Path) -> None:
        self._members += 1
        if self._members > limits.ARCHIVE_MEMBERS:
            raise InputError(
                f"{self._label} holds over {limits.ARCHIVE_MEMBERS:,} files, which is the limit. "
                "Unpack it yourself and give the folder."
            )
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as copy:
            while chunk := stream.read(_CHUNK):
                self._written += len(chunk)
                check_unpacked_size(self._written, self._packed, self._label)
                copy.write(chunk)
