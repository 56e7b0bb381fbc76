"""CSV and TSV: what separates their cells, and whether their quotation marks are quoting."""

import importlib.util
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from sensebase.ingest.readers.files import MAX_LINE_CHARACTERS, InputFile
from sensebase.ingest.readers.tables.columns import TITLE_ROWS, Header, Roles

Lines = Iterator[tuple[int, list[str]]]

# Sketch Engine's text export has commas in its header, and this between the cells of its rows.
_SKETCH_DELIMITER = " | "
_SKETCH_HEADER = re.compile(r'^(Reference,.*)\n+[^"\n]* \| ', re.MULTILINE)
_QUOTED = re.compile(r'"(?:[^"]|"")*+"')

# Our own copy of the `csv` module's engine, since its limit on a cell holds for a whole program.
_CSV_SPEC: Any = importlib.util.find_spec("_csv")
_csv: Any = importlib.util.module_from_spec(_CSV_SPEC)
_CSV_SPEC.loader.exec_module(_csv)
_csv.field_size_limit(MAX_LINE_CHARACTERS)


def find_delimiter(head: str, usual: str, roles: Roles) -> tuple[str, Header]:
    """The delimiter that gives the best header, or else the widest first line, and that header."""
    if sketch := _SKETCH_HEADER.search(head):
        return _SKETCH_DELIMITER, roles.find_header([(1, sketch[1].strip().split(","))])
    lines = [line[:10_000] for line in re.split("\n+", head.strip("\n"), maxsplit=TITLE_ROWS)]
    delimiters = dict.fromkeys([usual, ",", "\t", ";", "|"])
    if roles.are_numbers:
        # Prose has commas, but seldom tabs.
        frequent = (d for d in ["\t", *delimiters] if sum(d in s for s in lines) > len(lines) / 2)
        return next(frequent, usual), Header(0, [], {})
    headers = {}
    for delimiter in delimiters:
        split = partial(_csv.reader, delimiter=delimiter, skipinitialspace=True)
        rows: list[list[str]] = [next(split([line]), []) for line in lines[:TITLE_ROWS]]
        headers[delimiter] = roles.find_header(enumerate(rows, 1))
    best = max(headers, key=lambda d: (len(headers[d].columns), lines[0].count(d)))
    return best, headers[best]


def delimited_lines(file: InputFile, roles: Roles) -> Callable[[], Lines]:
    """Gives the line that each row starts on and its cells, as often as it is called."""
    head = file.head()
    delimiter, header = find_delimiter(head, "," if file.options.reader == "csv" else "\t", roles)
    if delimiter == _SKETCH_DELIMITER:
        return partial(_sketch_lines, file, header.names)
    if delimiter == "\t" and not _tabs_are_quoted(file):
        return lambda: ((n, [*map(_unquoted, line.split("\t"))]) for n, line in file.lines())
    # A space after each of the header's delimiters shows that such spaces are no part of a cell.
    spaced = f'"?{re.escape(delimiter)} +"?'.join(map(re.escape, header.names))
    is_spaced = len(header.names) > 1 and bool(re.search(spaced, head))
    return partial(_quoted_lines, file, delimiter, is_spaced)


def _sketch_lines(file: InputFile, names: list[str]) -> Lines:
    for number, line in file.lines():
        is_header = line.strip() == ",".join(names)
        yield number, names if is_header else line.split(_SKETCH_DELIMITER, len(names) - 1)


def _quoted_lines(file: InputFile, delimiter: str, is_spaced: bool) -> Lines:
    lines = (line + "\n" for _, line in file.lines(keep_returns=True))
    rows = _csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=is_spaced)
    start = 1
    try:
        for row in rows:
            yield start, row
            start = rows.line_num + 1
    except _csv.Error as error:
        reason = f"the row's quotation marks do not pair up ({error})."
        remedy = 'Put the whole cell in "quotes", and double each quotation mark within it.'
        raise file.error(f"{reason} {remedy}", start) from None


def _unquoted(cell: str) -> str:
    """A file that is not quoted may have some cells that are. Doubled pairs of marks show it.

    One doubled mark may be just the end of a quotation and the start of the next.
    """
    is_quoted = cell[1:-1].count('""') > 1 and _QUOTED.fullmatch(cell)
    return cell[1:-1].replace('""', '"') if is_quoted else cell


def _tabs_are_quoted(file: InputFile) -> bool:
    """Spreadsheets quote TSV as they do CSV, while corpora's quotation marks are part of the text.

    To read a corpus's marks as quoting would silently merge rows, so quoting must be evident.
    """
    widths: Counter[int] = Counter()
    unpaired_widths = set()
    evident = quoted_comma = bare_comma = False
    for cells in (line.split("\t") for _, line in file.lines() if line.strip()):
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
