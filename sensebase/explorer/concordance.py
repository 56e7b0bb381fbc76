"""Stored uses as lines of text, cut at their word and cited."""

from collections.abc import Sequence

import numpy as np

from sensebase.analysis.citations import cite
from sensebase.analysis.lexicography.examples import context, passages_of
from sensebase.analysis.lexicography.labelled import stored_labels
from sensebase.explorer.contents import Data
from sensebase.store.sql.session import Session

# Characters on each side of a word. A text with no sentence breaks may have any number.
_CONTEXT = 400


def as_lines(session: Session, uses: Sequence[Data], labels: str | None = None) -> list[Data]:
    """Give each use with a `token_id` its `word`, the text `before` and `after`, and its citation.

    Its `lemma` and `pos` are spelt as senses are matched. `guess` is the score of its label.
    """
    ids = np.array([use["token_id"] for use in uses], np.int64)
    guesses = stored_labels(session, labels, ids)["score"].to_pylist()
    lines = []
    for use, passage, citation, guess in zip(
        uses, passages_of(session, ids), cite(session, ids), guesses, strict=True
    ):
        text, start, end = passage["text"], passage["start"], passage["end"]
        before, after = context(text[:start], text[end:], _CONTEXT)
        lines.append(
            use
            | {"before": before, "word": text[start:end], "after": after}
            | {"lemma": passage["lemma"], "pos": passage["pos"], "guess": guess}
            | {"citation": str(citation), "source": citation.source, "date": citation.date}
        )
    return lines
