"""Whether a file that would be read as plain text is prose, or has a structure of its own."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise

from sensebase.errors import InputError
from sensebase.ingest.readers.files import InputFile
from sensebase.ingest.readers.lines import read_head
from sensebase.messages import option, warn

_BY_NUMBER = (
    f"Name its columns by their place, from 1, as in {option('columns', {'text': '2'})}. Add the "
    "role `index` for a column with the target's token index, and for a concordance give "
    f"{option('columns', {'left': '1', 'kwic': '2', 'right': '3'})}. For a word on each line, "
    f"give {option('reader', 'vertical')}."
)
_COLUMNS = "columns, but no header that is known"
_CONVERT = "Save just its sentences, as plain text or in a table."
_FROM_COSMAS = (
    "Copy each of its Belege, without the source, into a row of a spreadsheet under the header "
    "`text`. The marks then give the targets."
)
_MARKS = f"{_CONVERT} In a table, under the header `text`, marks such as <word> give the targets."
_PLAIN_CELL = r"""(?:"[^"]*"|[A-Za-z0-9_.:%#/-]+)"""

# What a line may show, the least share and number of lines that must show it, and the remedy.
_STRUCTURES = [
    (name, re.compile(pattern), share, least, remedy)
    for name, pattern, share, least, remedy in [
        ("the <B>hits</> of an export from COSMAS II", r"<B>.+</>", 0, 1, _FROM_COSMAS),
        ("a number and a tab before each line", r"^\d+\t", 0.8, 1, _BY_NUMBER),
        (_COLUMNS, r"\t", 0.6, 2, _BY_NUMBER),
        ("markup or a concordancer's marks", r"</\w+>|<\w+ \w+=|<<<.*>>>", 0.3, 2, _MARKS),
        (_COLUMNS, r"\t[^\t]+\t", 0.3, 2, _BY_NUMBER),
        ("a hit in <brackets> on each line", r"\s<[^<>/]+>\s", 0.95, 3, _CONVERT),
        ("a hit in <brackets> on each line", r"\s< [^<>]+ >\s|^\d+: .*<\w+>", 0.4, 2, _CONVERT),
        ("marks of sentences on lines of their own", r"^</?s(?: [^<>]*)?>$", 0.01, 2, _CONVERT),
        ("the brackets of parse trees", r"\([A-Z$.,:]+ [^\s()]+\) ?[()]", 0.4, 1, _CONVERT),
        ("columns that spaces align", r"\w {3,}\S+ {3,}\S", 0.8, 3, _CONVERT),
        ("the times of subtitles", r"\d\d:\d\d.* --> ", 0.15, 1, _CONVERT),
        ("a tag on each word", r"^(?:\S+?[_/|][^\s_/|]+(?:\s+|$)){3,}+$", 0.8, 1, _CONVERT),
        ("a word and its tags on each line", r"^(?:\S+ ){1,5}(?:O|[BIES]-\S+)$", 0.8, 3, _CONVERT),
        ("a word and its tags on each line", r"^\S+ [A-Z$.,:]+\d?(?: \S+)?$", 0.9, 5, _CONVERT),
        ("a label or a translation on each line", r"^__label__| \|\|\| ", 0.8, 1, _CONVERT),
        (
            _COLUMNS,
            rf"^{_PLAIN_CELL}[,;|][^\s,;|]|[^\s\d][,;|]{_PLAIN_CELL}(?<!\.)$| \| ",
            0.9,
            2,
            _BY_NUMBER,
        ),
        ("numbered lines", r"^[(\[]?\d+(?:(?:[:.]\d+)*[\]).:]|(?::\d+)+)\s", 0.8, 3, _CONVERT),
    ]
]
_JSON = re.compile(r"""[\s\[]*(?:\{\s*["']|\[\s*"(?:[^"\\]|\\.)*"\s*[,\]]|\[\s*\[\s*-?\d)""")
_BARE_NUMBER = re.compile(r"(\d{1,9})(?:\.\d+)*\s+\W*(\w)")
_KEY_AND_VALUE = re.compile(r"[-\s]*[\w.-]+\s*(?::\s|:$|=)|\\\w+")
_LEAST_LETTERS = 0.7


class NotProseError(InputError):
    """The file's numbers, columns or tags would be stored as words."""


def check_prose(file: InputFile, encoding: str | None, *, has_known_ending: bool) -> None:
    """Judges by the file's first lines. A file of an unknown kind must also be mostly words."""
    head = read_head(file, encoding)
    lines = [line.strip()[:1000] for line in re.split(r"[\r\n]+", head) if line.strip()][:200]
    if _JSON.match(head):
        raise _refusal(file, "the brackets of JSON", f"Read it with {option('reader', 'jsonl')}.")
    for name, pattern, share, least, remedy in _STRUCTURES:
        if sum(bool(pattern.search(line)) for line in lines) >= max(least, share * len(lines)):
            raise _refusal(file, name, remedy)
    if _are_numbered(lines):
        raise _refusal(file, "numbered lines", _CONVERT)
    if has_known_ending:
        return
    visible = "".join("".join(lines).split())
    letters = sum(unicodedata.category(character)[0] in "LM" for character in visible)
    keyed = sum(bool(_KEY_AND_VALUE.match(line)) for line in lines)
    if letters < _LEAST_LETTERS * len(visible) or keyed > len(lines) / 2:
        raise _refusal(file, f"the unknown ending {file.path.suffix}, and is not prose", _CONVERT)
    warn(
        f"{file.label} has the unknown ending {file.path.suffix}, and is read as plain text. "
        f"{option('reader')} names another format."
    )


def _are_numbered(lines: Sequence[str]) -> bool:
    """A sentence may start with a number too: *1914 was hard*. Labels count up before capitals."""
    numbered = [match for line in lines if (match := _BARE_NUMBER.match(line))]
    if len(numbered) < max(2, 0.8 * len(lines)):
        return False
    numbers = [int(match[1]) for match in numbered]
    if numbers[0] <= 1 and numbers[:5] == [numbers[0] + n for n in range(len(numbers[:5]))]:
        return True
    rising = sum(a <= b for a, b in pairwise(numbers))
    capitals = sum(match[2].isupper() for match in numbered)
    return len(numbered) > 2 and min(rising + 1, capitals) >= 0.8 * len(numbered)


def _refusal(file: InputFile, structure: str, remedy: str) -> NotProseError:
    return NotProseError(
        f"{file.label} is not plain text: it has {structure}. {remedy} To store it all as text "
        f"anyway, give {option('reader', 'text')}."
    )
