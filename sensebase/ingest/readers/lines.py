"""A file's bytes as lines of text."""

import codecs
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import webencodings

from sensebase.errors import InputError
from sensebase.ingest.readers.files import InputFile, find_files, readable
from sensebase.messages import option
from sensebase.store.files.urls import shown_place

_HEAD_BYTES = 65_536
MAX_LINE_CHARACTERS = 10_000_000
# Bytes that do not decode are kept as surrogates, so that their line can be named.
_UNDECODED = re.compile("[\ud800-\udfff]")
# COHA writes a NUL for a lemma or tag that it lacks.
_NUL_CELL = re.compile(r"(?<=\t)\0(?![^\t\r\n])")


def checked_encoding(name: str | None) -> str | None:
    """The one name that Python has for an encoding, so that its spellings make equal sources."""
    if name is None:
        return None
    try:
        "a".encode(name).decode(name, errors="replace")
    except (LookupError, ValueError):
        raise InputError(
            f"There is no encoding {name!r}. Name one such as utf-8 or cp1252 with "
            f"{option('encoding')}."
        ) from None
    return codecs.lookup(name).name


def read_head(file: InputFile, encoding: str | None) -> str:
    """The start of a file, decoded leniently, to tell its format by."""
    with file.path.open("rb") as stream:
        head = stream.read(_HEAD_BYTES).decode(_codec(file, encoding), errors="replace")
    return _NUL_CELL.sub("", head.removeprefix("\ufeff"))


def read_lines(
    file: InputFile, encoding: str | None, *, ending: str = "\r\n"
) -> Iterator[tuple[int, str]]:
    """Number and text of each line, without the characters of its `ending`.

    Only a line feed ends a line, since real sentences hold U+2028 and stray control characters.
    A carriage return does so in a file that has no line feeds.
    """
    codec, head = _codec(file, encoding), read_head(file, encoding)
    newline = "\r" if "\r" in head and "\n" not in head else "\n"
    number = 0
    with file.path.open(encoding=codec, errors="surrogateescape", newline=newline) as text:
        try:
            while line := text.readline(MAX_LINE_CHARACTERS + 2):
                number += 1
                line = line.rstrip(ending)
                if "\0" in line and "\0" in (line := _NUL_CELL.sub("", line)):
                    raise InputError(
                        f"{file.at(number)}: a NUL byte is not text. Remove it or, if the file is "
                        f"UTF-32, or UTF-16 with no byte order mark, say so: "
                        f"{option('encoding', 'utf-16-le')}."
                    )
                if not line.isascii() and _UNDECODED.search(line):
                    raise _undecodable(file.at(number), codec)
                if len(line) > MAX_LINE_CHARACTERS:
                    raise InputError(
                        f"{file.at(number)}: the line has over {MAX_LINE_CHARACTERS:,} "
                        "characters, which is the limit. Break it into shorter lines."
                    )
                # Not only the first line: files joined with `cat` keep their byte order marks.
                yield number, line.removeprefix("\ufeff")
        except UnicodeError:
            raise _undecodable(file.label, codec) from None


def read_whole(file: InputFile, encoding: str | None) -> str:
    return "\n".join(line for _, line in read_lines(file, encoding))


def read_named_file(given: str | os.PathLike[str]) -> str:
    """The text of one small file, such as a word list, by its path or URL."""
    with tempfile.TemporaryDirectory() as scratch, readable():
        (files,) = find_files([Path(given)], Path(scratch))
        if len(files) != 1:
            raise InputError(f"{shown_place(given)} holds {len(files)} files. Name one file.")
        return read_whole(files[0], None)


def _codec(file: InputFile, encoding: str | None) -> str:
    """That of the file's byte order mark, or else the one given, or else UTF-8."""
    given = webencodings.Encoding(encoding, codecs.lookup(encoding or "utf-8"))
    # The web knows no UTF-32, whose mark starts like UTF-16's.
    if encoding and encoding.startswith("utf-32"):
        return encoding
    with file.path.open("rb") as stream:
        return str(webencodings.decode(stream.read(4), given)[1].codec_info.name)


def _undecodable(where: str, codec: str) -> InputError:
    return InputError(
        f"{where}: this is not {codec.removesuffix('-sig').upper()} text. Save the file as UTF-8, "
        f"or name its encoding: {option('encoding', 'cp1252')} for Windows-1252 (Excel in Western "
        "languages), cp1251 for Cyrillic, and so on."
    )
