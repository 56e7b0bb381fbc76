"""Tells whether a file, archive or folder holds what the catalogue expects of it."""

import gzip
import tarfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import IO

from sensebase.ingest.download_catalogue import Tally

# The largest file that is counted, WordNet's data.noun, has 15 MB.
MAX_MEMBER_BYTES = 128 * 2**20

# zipfile raises RuntimeError for a password or an unknown compression method.
_READ_ERRORS = (OSError, EOFError, RuntimeError, tarfile.TarError, zipfile.BadZipFile, zlib.error)


def find_fault(path: Path, tallies: Sequence[Tally]) -> str | None:
    """What is wrong with `path`, as a clause for a message, or None if it is sound."""
    found: Counter[Tally] = Counter()
    try:
        if path.is_file() and _is_web_page(path):
            return "it is a web page, perhaps an error or sign-in page"
        for name, stream in _members(path):
            for tally in tallies:
                if PurePosixPath(name).match(tally.members):
                    content = stream.read(MAX_MEMBER_BYTES + 1)
                    if len(content) > MAX_MEMBER_BYTES:
                        return f"{name!r} is larger than {MAX_MEMBER_BYTES // 2**20} MiB"
                    found[tally] += content.count(tally.marker)
                    break
    except _READ_ERRORS as error:
        return f"it is damaged or cannot be read ({error})"
    for tally in tallies:
        place = "it" if tally.members == "*" else tally.members
        if tally not in found:
            return f"it lacks {tally.members}"
        if found[tally] < tally.count or (found[tally] > tally.count and not tally.at_least):
            expected = f"at least {tally.count:,}" if tally.at_least else f"{tally.count:,}"
            return f"{place} has {found[tally]:,} {tally.unit} and should have {expected}"
    return None


def _is_web_page(path: Path) -> bool:
    with path.open("rb") as stream:
        start = stream.read(1024).removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    return start.startswith((b"<!doctype html", b"<html"))


def _members(path: Path) -> Iterator[tuple[str, IO[bytes]]]:
    """The name and open stream of each regular file in a folder or archive, or of a plain file."""
    if path.name.endswith(".tar.gz"):
        with gzip.open(path) as unzipped, tarfile.open(fileobj=unzipped, mode="r|") as tar:
            for member in tar:
                if member.isfile() and (stream := tar.extractfile(member)):
                    yield member.name, stream
            # gzip verifies its CRC only at the very end, past the last member.
            while unzipped.read(2**20):
                pass
    elif path.suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            for name in archive.namelist():
                with archive.open(name) as stream:
                    yield name, stream
    else:
        for file in filter(Path.is_file, path.rglob("*")) if path.is_dir() else [path]:
            with file.open("rb") as stream:
                yield file.as_posix(), stream
