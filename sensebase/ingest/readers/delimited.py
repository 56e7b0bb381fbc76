"""CSV and TSV as rows of cells."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Iterator

from sensebase.ingest.readers import limits
from sensebase.ingest.readers.files import InputFile
from sensebase.ingest.readers.lines import read_lines
from sensebase.schema.errors import InputError

DELIMITERS = (",", "\t", ";", "|")
_QUOTED = re.compile(r'"(?:[^"]|"")*+"')


def read_delimited(
    file: InputFile, delimiter: str, encoding: str | None, *, quoted: bool
) -> Iterator[tuple[int, list[str]]]:
    """The line that each row starts on, and its cells."""
    if not quoted:
        yield from ((number, line.split(delimiter)) for number, line in read_lines(file, encoding))
        return
    csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_CHARACTERS))
    lines = (line + "\n" for _, line in read_lines(file, encoding))
    rows = csv.reader(lines, delimiter=delimiter, strict=True)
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
    evident = False
    for _, line in read_lines(file, encoding):
        if not line.strip():
            continue
        cells = line.split("\t")
        for cell in cells if '"' in line else ():
            if _QUOTED.fullmatch(cell):
                evident = evident or not widths or bool(re.search('[",;]', cell[1:-1]))
            elif '"' in cell.replace('""', "").removeprefix('"').removesuffix('"'):
                return False
            elif '"' in cell:
                unpaired_widths.add(len(cells))
        widths[len(cells)] += 1
    if unpaired_widths:
        # A quoted line break or tab leaves a line with too few cells or too many.
        return len(widths) > 1 and len(unpaired_widths | {max(widths)}) > 1
    return evident
