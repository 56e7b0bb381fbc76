"""A concordance line as a sentence, without the marks and tags of the tool that exported it."""

import re

from sensebase.ingest.readers.files import RowError
from sensebase.ingest.readers.targets import trimmed
from sensebase.ingest.readers.words import gap
from sensebase.ingest.records import Span

# The marks of CQPweb, Sketch Engine and COSMAS, and those of data sets such as FEWS and AM2iCo.
HIT = re.compile(
    r"<<<\s*(.+?)\s*>>>"
    r"|<((?i:coll|kwic|hit|head|target|tgt|word|wsd|t)|B)(?:\s[^<>]*)?>(.+?)</\2?>",
    re.DOTALL,
)
_SENTENCE_EDGE = re.compile(r"</?[sp](?:\s[^<>]*)?>")
# Sketch Engine's other structure marks. <g/> glues two tokens together.
_GLUE = re.compile(r"\s*<g\s*/>\s*")
_STRUCTURE = re.compile(r"</?(?:doc|coll)(?:\s[^<>]*)?>")
# These stand around a hit while the line is cleaned. A row that holds a surrogate is refused.
_OPEN, _CLOSE = "\ud800", "\ud801"
# A hit may take in the punctuation that touches it. But an apostrophe may start a word, and the
# last full stop of "U.S." is part of it.
_WORD_IN_HIT = re.compile(
    r"""(?:[\s"“„‘«»(\[¿¡—–…「『]|'(?=.*'\W*$)|--)*(.*?\w(?:(?<=\.\w)\.)?)"""
    r"""(?:[\s.,;:!?…"”“'’«»)\]—–。，、；：！？」』]|--)*"""
)

# Word, then tag: CQPweb writes port_NN1, and Sketch Engine port/NN or port/port/NN.
_TAGGED_WORD = re.compile(r"(\S+)_[^\s_]+|(\S[^\s/]*)(?:/\S+)")


def unmarked(text: str) -> str:
    return HIT.sub(r"\1\3", text)


def joined(left: str, hit: str, right: str) -> str:
    """A line's three cells as one text, for `read_hits`."""
    left, right = unmarked(left), unmarked(right)
    hit = _cleaned(_SENTENCE_EDGE.sub(" ", unmarked(hit)))
    if not hit:
        raise RowError("the concordance line has no hit.", "Fill it in, or remove the line.")
    before = gap(_cleaned(_SENTENCE_EDGE.split(left)[-1]), hit)
    after = gap(hit, _cleaned(_SENTENCE_EDGE.split(right)[0]))
    return f"{left}{before}{_OPEN}{hit}{_CLOSE}{after}{right}"


def read_hits(line: str, *, tagged: bool) -> tuple[str, list[Span]]:
    """The hit's own sentence where <s> marks show it, else all the context, and the hit's spans."""
    line = HIT.sub(rf"{_OPEN}\1\3{_CLOSE}", line)
    line = re.sub(rf"{_CLOSE}(\s*){_OPEN}", r"\1", line)
    line = line.replace(f"{_OPEN} ", f" {_OPEN}").replace(f" {_CLOSE}", f"{_CLOSE} ")
    first, last = line.index(_OPEN), line.rindex(_CLOSE)
    line = _cleaned(
        _SENTENCE_EDGE.split(line[:first])[-1]
        + _SENTENCE_EDGE.sub(" ", line[first:last])
        + _SENTENCE_EDGE.split(line[last:])[0]
    )
    text, spans = "", []
    for number, part in enumerate(re.split(f"[{_OPEN}{_CLOSE}]", line)):
        plain = _TAGGED_WORD.sub(r"\1\2", part) if tagged else part
        if number % 2 and plain.strip():
            word = _WORD_IN_HIT.fullmatch(plain)
            start, end = word.span(1) if word else trimmed(plain, 0, len(plain))
            spans.append((len(text) + start, len(text) + end))
        text += plain
    return text, spans


def are_tagged(lines: list[str]) -> bool:
    """Whether nearly every word of these lines has a tag joined to it."""
    words = " ".join(_cleaned(_SENTENCE_EDGE.sub(" ", unmarked(line))) for line in lines).split()
    tagged = sum(bool(_TAGGED_WORD.fullmatch(word)) for word in words)
    return len(words) > len(lines) and tagged >= 0.9 * len(words)


def _cleaned(text: str) -> str:
    return " ".join(_STRUCTURE.sub(" ", _GLUE.sub("", text)).split())
