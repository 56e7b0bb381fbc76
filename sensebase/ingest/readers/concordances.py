"""A concordance line (left context, hit, right context) as a sentence."""

from __future__ import annotations

import re
from collections.abc import Sequence

from sensebase.ingest.readers.targets import RowError, Span
from sensebase.ingest.readers.words import gap

_SENTENCE_EDGE = re.compile(r"</?[sp](?:\s[^<>]*)?>")
# Sketch Engine's other structure marks. <g/> glues two tokens together.
_GLUE = re.compile(r"\s*<g\s*/>\s*")
_STRUCTURE = re.compile(r"</?(?:doc|coll)(?:\s[^<>]*)?>")
# Three or more cells between tabs, or one hit in <angle brackets> as CQP prints it.
_PLAIN_LINE = re.compile(r"[^\t]*\t[^\t]+\t.*|[^<>]*\s<[^<>/]+>\s[^<>]*")


def looks_like_concordance(lines: Sequence[str]) -> bool:
    """Whether lines that would be read as prose are more likely hits with no header."""
    filled = [line for line in lines if line.strip()]
    return sum(bool(_PLAIN_LINE.fullmatch(line)) for line in filled) >= max(3, 0.8 * len(filled))


def join_concordance(left: str, hit: str, right: str) -> tuple[str, Span]:
    """The hit's own sentence where <s> marks show it, else all the context, and the hit's span."""
    left = _cleaned(_SENTENCE_EDGE.split(left)[-1])
    hit = _cleaned(_SENTENCE_EDGE.sub(" ", hit))
    right = _cleaned(_SENTENCE_EDGE.split(right)[0])
    if not hit:
        raise RowError("the concordance line has no hit. Fill it in, or remove the line.")
    left += gap(left, hit)
    return left + hit + gap(hit, right) + right, (len(left), len(left) + len(hit))


def _cleaned(text: str) -> str:
    return " ".join(_STRUCTURE.sub(" ", _GLUE.sub("", text)).split())
