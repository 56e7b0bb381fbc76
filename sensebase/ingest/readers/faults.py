"""The faulty rows of one file: all refused in one message, or skipped and listed."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from sensebase.errors import InputError
from sensebase.ingest.readers.files import InputFile
from sensebase.messages import abridged, option, warn

_MOST_EXPLAINED = 10


class RowError(InputError):
    """A fault in one row or sentence, which leaves the rest of its file readable.

    `line` is given where the row has several lines.
    """

    def __init__(self, reason: str, remedy: str = "", *, line: int | None = None) -> None:
        super().__init__(f"{reason} {remedy}".strip())
        self.reason = reason
        self.line = line


class Faults:
    def __init__(self, file: InputFile, *, skip: bool) -> None:
        self._file, self._skip = file, skip
        self._faults: list[tuple[int, RowError]] = []

    @property
    def will_refuse(self) -> bool:
        """Whether the file is read on only to report its other faults."""
        return bool(self._faults) and not self._skip

    @contextmanager
    def at(self, line: int) -> Iterator[None]:
        """Notes a `RowError` in the block, and goes on after the block."""
        try:
            yield
        except RowError as error:
            self.add(line, error)

    def add(self, line: int, error: RowError) -> None:
        line = error.line or line
        self._faults.append((line, error))
        if self._skip:
            # At once, since a limit may stop the reading before the file's end.
            warn(f"Skipped {self._file.at(line)}: {error.reason}")

    def report(self) -> None:
        """Call at the end of the file."""
        if not self._faults:
            return
        if self._skip:
            warn(f"{self._file.label}: {len(self._faults):,} skipped as faulty, and not stored.")
            return
        (line, error), *others = self._faults
        lines = [f"{self._file.at(line)}: {error.message.quoted}"]
        if others:
            lines.append(f"There are faults at {places(self._file, [n for n, _ in others])} too:")
            lines += [f"  {self._file.unit} {n}: {e.reason}" for n, e in others[:_MOST_EXPLAINED]]
        lines.append(f"To store the rest and list what is left out: {option('skip_faulty', True)}")
        raise InputError("\n".join(lines))


def places(file: InputFile, numbers: Sequence[int]) -> str:
    """As in "lines 3, 8 and 2 more"."""
    return f"{file.unit}{'s' if len(numbers) > 1 else ''} {abridged(numbers, _MOST_EXPLAINED)}"
