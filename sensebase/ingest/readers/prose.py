"""Whether a file that would be read as plain text is prose, or has a structure of its own."""

import re
from itertools import pairwise

from sensebase.ingest.readers.files import InputFile, NotCorpusError
from sensebase.messages import option

_COLUMNS = "columns, but no header that is known"
_CELL = r"""(?:"[^"]*"|[A-Za-z0-9_.:%#/-]+)"""
# A structure, a line that shows it, and the least share and number of lines that must do so.
_SIGNS = [
    ("the <B>hits</> of an export from COSMAS II", r"<B>.+</>", 0, 1),
    ("a number and a tab before each line", r"^\d+\t", 0.8, 1),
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
_JSON_START = re.compile(r"""[\s\[]*(?:\{\s*["']|\[\s*"(?:[^"\\]|\\.)*"\s*[,\]]|\[\s*\[\s*-?\d)""")
_BARE_NUMBER = re.compile(r"(\d{1,9})(?:\.\d+)*\s+\W*(\w)")


def check_prose(file: InputFile) -> None:
    """Refuses a file whose first lines show numbers, columns or tags, which are no words."""
    head = file.head()
    lines = [line.strip()[:1000] for line in head.split("\n") if line.strip()][:200]
    structures = ["the brackets of JSON"] if _JSON_START.match(head) else []
    for name, sign, share, least in _SIGNS:
        if sum(map(bool, map(re.compile(sign).search, lines))) >= max(least, share * len(lines)):
            structures.append(name)
    # A sentence may start with a number too: *1914 was hard*. Labels count up before capitals.
    numbered = [match for line in lines if (match := _BARE_NUMBER.match(line))]
    labels = sum(
        int(match[1]) in (at, at + 1) or (int(match[1]) >= int(before[1]) and match[2].isupper())
        for at, (before, match) in enumerate(pairwise(numbered), 1)
    )
    if labels and labels + 1 >= 0.8 * len(lines):
        structures.append("numbered lines")
    if structures:
        raise NotCorpusError(
            f"{file.label} is not plain text: it has {structures[0]}. Name its columns by their "
            f"place, from 1, as in {option('columns', {'text': '2'})}: the roles index, left, kwic "
            "and right give targets. Or save its sentences under the header `text`, with any "
            f"targets in [brackets]. Or name its format: {option('reader', 'jsonl')}, vertical "
            "for a word on each line, or text to store it all anyway."
        )
