"""What is wrong or doubtful in the rows of one file, gathered so that each thing is said once."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from sensebase.ingest.readers.files import InputFile
from sensebase.messages import InputError, abridged, option, warn

_MOST_LISTED = 10


class RowError(InputError):
    """A fault in one row or sentence, which leaves the rest of its file readable.

    `line` is given where the row has several lines.
    """

    def __init__(self, reason: str, remedy: str = "", *, line: int = 0) -> None:
        super().__init__(f"{reason} {remedy}".strip())
        self.reason, self.line = reason, line


class RowLog:
    """Faulty rows are all refused in one message or, with `skip_faulty`, listed and left out."""

    def __init__(self, file: InputFile) -> None:
        self._file, self._line = file, 0
        self._faults: list[tuple[int, RowError]] = []
        self._notices: dict[str, dict[int, str]] = defaultdict(dict)

    @property
    def will_refuse(self) -> bool:
        """Whether the file is read on only to report its other faults."""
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
                # At once, since a limit may stop the reading before the file's end.
                warn(f"Skipped {self._file.at(error.line or line)}: {error.reason}")

    def note(self, notice: str, example: str = "", line: int = 0) -> None:
        """Logs what the user should hear about a row, by default the one that is being read."""
        self._notices[notice][line or self._line] = example

    def report(self) -> None:
        """Call at the end of the file."""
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
