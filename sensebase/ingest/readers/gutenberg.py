"""A Project Gutenberg book without the header, the credits and the licence around it."""

import re
from collections.abc import Iterable, Iterator

_START = re.compile(
    r"^[ \t]*\*+ ?(START OF .*PROJECT GUTENBERG|END\W+THE SMALL PRINT)",
    re.IGNORECASE | re.MULTILINE,
)
_END = re.compile(r"[\s*]*(END OF|End of) (?i:(the |this )?(copyrighted )?Project Gutenberg)")
_CREDITS = re.compile(
    r"\s*(produced by|transcribed (from|by)|scanned (and|by)|(this )?e-?(text|book) (was )?"
    r"(prepared|produced|created)|note: project gutenberg|\[?transcriber['’]s note)",
    re.IGNORECASE,
)


def book_lines(lines: Iterable[tuple[int, str]], head: str) -> Iterator[tuple[int, str]]:
    """The numbered lines that are the book's own. Any other text keeps all of them.

    `head` is the start of the text. Books that were joined into one file are each trimmed.
    """
    lines, in_book = iter(lines), not _START.search(head)
    for number, line in lines:
        if in_book and not (line.startswith(("E", "*", " ")) and _END.match(line)):
            yield number, line
            continue
        in_book = bool(_START.match(line))
        if in_book:
            yield number, ""
            # A long title takes the marker over into the next line.
            yield from _after_credits(lines, skipping=not line.rstrip().endswith("*"))


def blank_around_book(text: str) -> str:
    """The text with spaces in place of all that is not the book, so that its offsets hold."""
    if not _START.search(text):
        return text
    lines = text.split("\n")
    book = dict(book_lines(enumerate(lines), text))
    return "\n".join(book.get(number, "").ljust(len(line)) for number, line in enumerate(lines))


def _after_credits(
    lines: Iterator[tuple[int, str]], *, skipping: bool
) -> Iterator[tuple[int, str]]:
    """Reads up to the book's first line, and yields it."""
    for number, line in lines:
        if line.strip() and not (skipping or _CREDITS.match(line)):
            yield number, line
            return
        skipping = bool(line.strip()) and not line.rstrip().endswith("***")
