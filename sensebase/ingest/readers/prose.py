"""Whether a file that would be read as plain text is prose, or has a structure of its own."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise

from sensebase.errors import InputError
from sensebase.ingest.readers.files import InputFile
from sensebase.messages import option

_COLUMNS = "columns, but no header that is known"
_NUMBER_AND_TAB = "a number and a tab before each line"
_JSON = "the brackets of JSON"
_CELL = r"""(?:"[^"]*"|[A-Za-z0-9_.:%#/-]+)"""
# A structure, a line that shows it, and the least share and number of lines that must do so.
_SIGNS = [
    ("the <B>hits</> of an export from COSMAS II", r"<B>.+</>", 0, 1),
    (_NUMBER_AND_TAB, r"^\d+\t", 0.8, 1),
    (_COLUMNS, r"\t", 0.6, 2),
    ("markup or a concordancer's marks", r"</\w+>|<\w+ \w+=|<<<.*>>>", 0.3, 2),
    (_COLUMNS, r"\t[^\t]+\t", 0.3, 2),
    ("a hit in <brackets> on each line", r"\s<[^<>/]+>\s", 0.95, 3),
    ("a hit in <brackets> on each line", r"\s< [^<>]+ >\s|^\d+: .*<\w+>", 0.4, 2),
    ("marks of sentences on lines of their own", r"^</?s(?: [^<>]*)?>$", 0.01, 2),
    ("the brackets of parse trees", r"\([A-Z$.,:]+ [^\s()]+\) ?[()]", 0.4, 1),
    ("columns that spaces align", r"\w {3,}\S+ {3,}\S", 0.8, 3),
    ("the times of subtitles", r"\d\d:\d\d.* --> ", 0.15, 1),
    ("a tag on each word", r"^(?:\S+?[_/|][^\s_/|]+(?:\s+|$)){3,}+$", 0.8, 1),
    ("a word and its tags on each line", r"^(?:\S+ ){1,5}(?:O|[BIES]-\S+)$", 0.8, 3),
    ("a word and its tags on each line", r"^\S+ [A-Z$.,:]+\d?(?: \S+)?$", 0.9, 5),
    ("a label or a translation on each line", r"^__label__| \|\|\| ", 0.8, 1),
    (_COLUMNS, rf"^{_CELL}[,;|][^\s,;|]|[^\s\d][,;|]{_CELL}(?<!\.)$| \| ", 0.9, 2),
    ("numbered lines", r"^[(\[]?\d+(?:(?:[:.]\d+)*[\]).:]|(?::\d+)+)\s", 0.8, 3),
]
# A file with an unknown ending may also be a program's settings.
_SIGN_OF_SETTINGS = ("keys and values", r"^[-\s]*[\w.-]+\s*(:\s|:$|=)|^\\\w", 0.5, 1)
_LEAST_LETTERS = 0.7
_JSON_START = re.compile(r"""[\s\[]*(?:\{\s*["']|\[\s*"(?:[^"\\]|\\.)*"\s*[,\]]|\[\s*\[\s*-?\d)""")
_BARE_NUMBER = re.compile(r"(\d{1,9})(?:\.\d+)*\s+\W*(\w)")

_BY_NUMBER = (
    f"Name its columns by their place, from 1, as in {option('columns', {'text': '2'})}. Add the "
    "role `index` for a column with the target's token index, and for a concordance give "
    f"{option('columns', {'left': '1', 'kwic': '2', 'right': '3'})}. For a word on each line, "
    f"give {option('reader', 'vertical')}."
)
_CONVERT = (
    "Save just its sentences, as plain text or in a table. Under the header `text`, marks such as "
    "<word> or <B> give the targets."
)
_REMEDIES = {_COLUMNS: _BY_NUMBER, _NUMBER_AND_TAB: _BY_NUMBER}
_REMEDIES[_JSON] = f"Read it with {option('reader', 'jsonl')}."


class NotProseError(InputError):
    """The file's numbers, columns or tags would be stored as words."""


def check_prose(file: InputFile, *, has_known_ending: bool) -> None:
    """Judges by the file's first lines."""
    head = file.head()
    lines = [line.strip()[:1000] for line in head.split("\n") if line.strip()][:200]
    structures = [_JSON] if _JSON_START.match(head) else []
    for name, sign, share, least in _SIGNS if has_known_ending else [*_SIGNS, _SIGN_OF_SETTINGS]:
        if sum(map(bool, map(re.compile(sign).search, lines))) >= max(least, share * len(lines)):
            structures.append(name)
    if _are_numbered(lines):
        structures.append("numbered lines")
    visible = "" if has_known_ending else "".join(head.split())
    letters = sum(unicodedata.category(character)[0] in "LM" for character in visible)
    if not has_known_ending and letters <= _LEAST_LETTERS * len(visible):
        structures.append("an unknown ending and few words")
    if structures:
        raise NotProseError(
            f"{file.label} is not plain text: it has {structures[0]}. "
            f"{_REMEDIES.get(structures[0], _CONVERT)} To store it all as text anyway, give "
            f"{option('reader', 'text')}."
        )
    if not has_known_ending:
        file.warn(f"the unknown ending {file.path.suffix} is read as text. See {option('reader')}.")


def _are_numbered(lines: Sequence[str]) -> bool:
    """A sentence may start with a number too: *1914 was hard*. Labels count up before capitals."""
    numbered = [match for line in lines if (match := _BARE_NUMBER.match(line))]
    if len(numbered) < max(2, 0.8 * len(lines)):
        return False
    numbers = [int(match[1]) for match in numbered]
    if numbers[0] <= 1 and all(b == a + 1 for a, b in pairwise(numbers[:5])):
        return True
    rising = sum(a <= b for a, b in pairwise(numbers))
    capitals = sum(match[2].isupper() for match in numbered)
    return len(numbered) > 2 and min(rising + 1, capitals) >= 0.8 * len(numbered)
