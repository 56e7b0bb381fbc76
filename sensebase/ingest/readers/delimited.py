"""CSV and TSV as rows of cells."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from sensebase.errors import InputError
from sensebase.ingest.readers import limits
from sensebase.ingest.readers.columns import Roles
from sensebase.ingest.readers.files import InputFile
from sensebase.ingest.readers.lines import read_lines

TITLE_ROWS = 50
_QUOTED = re.compile(r'"(?:[^"]|"")*+"')


class Header(NamedTuple):
    """The line most like a header. `is_first` says that no title stands above it."""

    names: list[str]
    delimiter: str
    is_spaced: bool
    is_first: bool


def find_header(head: str, usual_delimiter: str, roles: Roles) -> Header:
    """Tries each delimiter on each early line. With no known name in any, takes the first line."""
    lines = [line[:10_000] for line in re.split(r"[\r\n]+", head.strip("\r\n"))[:TITLE_ROWS]]

    def split(line: str, delimiter: str) -> Header:
        names = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
        is_spaced = line.count(f"{delimiter} ") == len(names) - 1 > 0
        return Header([name.strip() for name in names], delimiter, is_spaced, line == lines[0])

    def likeness(header: Header) -> int:
        return len(roles.find(header.names))

    delimiters = dict.fromkeys([usual_delimiter, ",", "\t", ";", "|"])
    splits = (
        max((split(line, d) for d in delimiters), key=lambda h: (likeness(h), len(h.names)))
        for line in lines
    )
    return max(splits, key=likeness)


def read_delimited(
    file: InputFile, header: Header, encoding: str | None, *, quoted: bool
) -> Iterator[tuple[int, list[str]]]:
    """The line that each row starts on, and its cells."""
    delimiter = header.delimiter
    if not quoted:
        yield from ((number, line.split(delimiter)) for number, line in read_lines(file, encoding))
        return
    csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_CHARACTERS))
    lines = (line + "\n" for _, line in read_lines(file, encoding))
    rows = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=header.is_spaced)
    start = 1
    try:
        for row in rows:
            yield start, row
            start = rows.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{file.at(start)}: the row's quotation marks do not pair up ({error}). Put the "
            'whole cell in "quotes", and double each quotation mark within it.'
        ) from None


def tabs_are_quoted(file: InputFile, encoding: str | None) -> bool:
    """Spreadsheets quote TSV as they do CSV, while corpora's quotation marks are part of the text.

    To read a corpus's marks as quoting would silently merge rows, so quoting must be evident.
    """
    widths: Counter[int] = Counter()
    unpaired_widths = set()
    evident = quoted_comma = bare_comma = False
    for _, line in read_lines(file, encoding):
        if not line.strip():
            continue
        cells = line.split("\t")
        if not widths and all(map(_QUOTED.fullmatch, cells)):
            return True
        for cell in cells:
            if '"' not in cell:
                bare_comma |= "," in cell
            elif _QUOTED.fullmatch(cell):
                evident |= not widths or '"' in cell[1:-1]
                quoted_comma |= "," in cell
            elif '"' in cell.replace('""', "").removeprefix('"').removesuffix('"'):
                return False
            else:
                unpaired_widths.add(len(cells))
        widths[len(cells)] += 1
    if unpaired_widths:
        # A quoted line break or tab leaves a line with too few cells or too many.
        return unpaired_widths != {widths.most_common(1)[0][0]}
    # Excel also quotes every cell that has a comma.
    return evident or (quoted_comma and not bare_comma)
