"""A concordance line (left context, hit, right context) as a sentence."""

from __future__ import annotations

import re

from sensebase.ingest.readers.targets import RowError, Span
from sensebase.ingest.readers.words import gap

_SENTENCE_EDGE = re.compile(r"</?[sp](?:\s[^<>]*)?>")
# Sketch Engine's other structure marks. <g/> glues two tokens together.
_GLUE = re.compile(r"\s*<g\s*/>\s*")
_STRUCTURE = re.compile(r"</?(?:doc|coll)(?:\s[^<>]*)?>")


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
