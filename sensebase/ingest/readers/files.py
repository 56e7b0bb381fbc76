"""One file of the input: its names and options, its lines of text, and the faults in its rows."""

import codecs
import io
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Self

import webencodings

from sensebase.errors import InputError
from sensebase.ingest.records import ReadOptions
from sensebase.messages import abridged, option, warn

MAX_LINE_CHARACTERS = 10_000_000
_HEAD_BYTES = 65_536
# Bytes that do not decode are kept as surrogates, so that their line can be named.
_UNDECODED = re.compile("[\ud800-\udfff]")
# COHA writes a NUL for a lemma or tag that it lacks.
_NUL_CELL = re.compile(r"(?<=\t)\0(?![^\t\r\n])")
# A declaration that reads as ASCII is not in UTF-16, whatever it says.
_XML_ENCODING = re.compile(rb"""\s*<\?xml[^>]*encoding\s*=\s*["'](?!utf)([\w.-]+)""", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class InputFile:
    """A plain file on disk, perhaps unpacked from an archive.

    Attributes:
        path: where its bytes are now.
        name: its path from the argument's parent folder, the same packed or unpacked.
        origin: the absolute path or the URL that it was found at; for a member, the archive's.
        label: what messages call it.
        named: whether the user named this very file, and not its folder or archive.
        member: its path inside the archive, if it came in one.
        unit: what messages count in it.
        final_checks: what must be run if a limit stops the reading before the file's end.
    """

    path: Path
    name: str
    origin: Path
    label: str
    options: ReadOptions
    named: bool = False
    member: str = ""
    unit: str = "line"
    final_checks: list[Callable[[], None]] = field(default_factory=list)

    def with_reader(self, reader: str) -> Self:
        return replace(self, options=replace(self.options, reader=reader))

    def at(self, line: int = 0) -> str:
        return f"{self.label}, {self.unit} {line}" if line else self.label

    def error(self, message: str, line: int = 0) -> InputError:
        return InputError(f"{self.at(line)}: {message}")

    def warn(self, message: str) -> None:
        warn(f"{self.label}: {message}")

    def final_check(self, check: Callable[[], None]) -> Callable[[], None]:
        """The check, to call at the file's end. It runs once: then, or when a limit is reached."""
        self.final_checks.append(once := cache(check))
        return once

    def open(self) -> io.BufferedReader:
        try:
            return self.path.open("rb")
        except OSError as error:
            raise unreadable(error) from None

    def first_bytes(self, count: int = _HEAD_BYTES) -> bytes:
        with self.open() as stream:
            return stream.read(count)

    def head(self) -> str:
        """The start of the text, decoded leniently and with plain line feeds, to tell it by."""
        head = self._raw_head().removeprefix("\ufeff")
        return _NUL_CELL.sub("", head).replace("\r\n", "\n").replace("\r", "\n")

    def text(self) -> str:
        return "\n".join(line for _, line in self.lines())

    def lines(self, *, keep_returns: bool = False) -> Iterator[tuple[int, str]]:
        """The number and text of each line, without its ending.

        Only a line feed ends a line, since real sentences hold U+2028 and stray control characters.
        A carriage return does so in a file that has no line feeds. With `keep_returns`, one before
        a line feed is text, unless the first line ends so too.
        """
        codec, head, number = self._codec(), self._raw_head(), 0
        newline = "\r" if "\r" in head and "\n" not in head else "\n"
        ending = "\n" if keep_returns and "\r" not in head.partition("\n")[0] else "\r\n"
        with io.TextIOWrapper(self.open(), codec, "surrogateescape", newline) as text:
            try:
                while line := text.readline(MAX_LINE_CHARACTERS + 2):
                    number, line = number + 1, line.rstrip(ending)
                    if "\0" in line and "\0" in (line := _NUL_CELL.sub("", line)):
                        remedy = f"If the file is UTF-16, give {option('encoding', 'utf-16-le')}."
                        raise self.error(f"a NUL byte is not text. Remove it. {remedy}", number)
                    if not line.isascii() and _UNDECODED.search(line):
                        raise self.undecodable(number)
                    if len(line) > MAX_LINE_CHARACTERS:
                        limit = f"{MAX_LINE_CHARACTERS:,} characters, which is the limit"
                        raise self.error(f"the line has over {limit}. Break it up.", number)
                    # Not only the first line: files joined with `cat` keep their byte order marks.
                    yield number, line.removeprefix("\ufeff")
            except UnicodeError:
                raise self.undecodable(0) from None

    def encoding(self) -> str:
        """The name under which Python reads the file as text, without its byte order mark."""
        codec = self._codec()
        if not self._raw_head().startswith("\ufeff"):
            return codec
        return "utf-8-sig" if codec == "utf-8" else codec.removesuffix("-le").removesuffix("-be")

    def _raw_head(self) -> str:
        return self.first_bytes().decode(self._codec(), errors="replace")

    def _codec(self) -> str:
        """That of the byte order mark, or else the one that is given or declared, or UTF-8."""
        start, given = self.first_bytes(200), self.options.encoding
        # The web knows no UTF-32, whose mark starts like UTF-16's.
        if given and given.startswith("utf-32"):
            return given
        declared = _XML_ENCODING.match(start)
        usual = (declared and webencodings.lookup(declared[1].decode())) or webencodings.UTF8
        encoding = webencodings.Encoding(given, codecs.lookup(given)) if given else usual
        return str(webencodings.decode(start[:4], encoding)[1].codec_info.name)

    def undecodable(self, line: int) -> InputError:
        return self.error(
            f"this is not {self._codec().removesuffix('-sig').upper()} text. Save the file as "
            f"UTF-8, or name its encoding: {option('encoding', 'cp1252')} for Windows-1252 (Excel "
            "in Western languages), cp1251 for Cyrillic, and so on.",
            line,
        )


def unreadable(error: OSError) -> InputError:
    return InputError(
        f"Cannot read {str(error.filename or 'the input')[:200]}: {error.strerror or error}. "
        "Check the path and its permissions."
    )


_MOST_LISTED = 10


class RowError(InputError):
    """A fault in one row or sentence, which leaves the rest of its file readable.

    `line` is given where the row has several lines.
    """

    def __init__(self, reason: str, remedy: str = "", *, line: int = 0) -> None:
        super().__init__(f"{reason} {remedy}".strip())
        self.reason, self.line = reason, line


class RowLog:
    """Faulty rows are all refused in one message or, with `skip_faulty`, listed and left out.

    Call `report` at the end of the file.
    """

    def __init__(self, file: InputFile) -> None:
        self._file, self._line = file, 0
        self._faults: list[tuple[int, RowError]] = []
        self._notices: dict[str, dict[int, str]] = defaultdict(dict)
        self.report = file.final_check(self._report)

    @property
    def will_refuse(self) -> bool:
        """If so, a reader yields nothing more, so that it goes on to find all the faults."""
        return bool(self._faults) and not self._file.options.skip_faulty

    @contextmanager
    def at(self, line: int) -> Iterator[None]:
        """Logs a `RowError` in the block, and goes on after the block."""
        self._line = line
        try:
            yield
        except RowError as error:
            self._faults.append((error.line or line, error))
            for rows in self._notices.values():
                rows.pop(line, None)
            if not self.will_refuse:
                warn(f"Skipped {self._file.at(error.line or line)}: {error.reason}")

    def note(self, notice: str, example: str = "", line: int = 0) -> None:
        """Logs what the user should hear about a row, by default the one that is being read."""
        self._notices[notice][line or self._line] = example

    def _report(self) -> None:
        if self.will_refuse:
            (line, error), *others = self._faults
            lines = [error.message.quoted]
            if others:
                lines.append(f"There are faults at {self._places([n for n, _ in others])} too:")
                lines += [f"  {self._file.unit} {n}: {e.reason}" for n, e in others[:_MOST_LISTED]]
            lines.append(f"To store the rest and list these: {option('skip_faulty', True)}")
            raise self._file.error("\n".join(lines), line)
        if self._faults:
            self._file.warn(f"{len(self._faults):,} skipped as faulty, and not stored.")
        for notice, rows in ((notice, rows) for notice, rows in self._notices.items() if rows):
            examples = abridged([*filter(None, dict.fromkeys(rows.values()))], 3)
            such_as = f" (such as {examples})" if examples else ""
            warn(f"{self._file.label}, {self._places([*rows])}: {notice}{such_as}.")

    def _places(self, lines: Sequence[int]) -> str:
        """As in "lines 3, 8 and 2 more"."""
        return f"{self._file.unit}{'s' if len(lines) > 1 else ''} {abridged(lines, _MOST_LISTED)}"
