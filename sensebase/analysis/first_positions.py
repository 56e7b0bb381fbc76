"""Warns when a result rests on vectors from a left-to-right model's first position.

At inner layers those are tens of times longer than the rest, whatever the word, so a few of them
take over any mean or variance. They are recognised by their length in the store, which needs no
model and works for vectors from anywhere.
"""

from collections.abc import Sequence
from weakref import WeakKeyDictionary, WeakSet

import numpy as np
import pyarrow as pa

from sensebase.messages import call, option, warn
from sensebase.schema.arrays import OUTSIZED_NORM, Ids
from sensebase.schema.layers import format_layers
from sensebase.store.files.parquet import read_file
from sensebase.store.files.vectors import Vectors
from sensebase.store.log.entries import Space
from sensebase.store.sql.session import Session

_SAMPLE = 32
_usual_lengths: WeakKeyDictionary[Vectors, float | None] = WeakKeyDictionary()
# One call may select rows several times, and has a session of its own.
_warned: WeakSet[Session] = WeakSet()


def warn_of_first_positions(session: Session, ids: Ids, spaces: Sequence[Space]) -> None:
    """`ids` have vectors in all the spaces: they are tokens, or sentences if those are pooled."""
    if session in _warned or not len(ids):
        return
    word_spaces = {Space(s.model, s.layer) for s in spaces if s.pooling in (None, "mean")}
    space = min((s for s in word_spaces if _usual_length(session.vectors(s))), default=None)
    if space is None:
        return
    layers = format_layers(each.layer for each in word_spaces if each.model == space.model)
    again = call(
        "embed", model=space.model, name="NEW_NAME", like=space.model, bos=True, layers=layers
    )
    if spaces[0].pooling:
        problem = "each sentence's first position dominates its mean. Embed"
    else:
        first = session.query(
            "SELECT token_id FROM tokens SEMI JOIN selected USING (token_id) WHERE position = 0",
            {"selected": pa.table({"token_id": ids})},
        )[0].to_numpy()
        ratios = _lengths(session.vectors(space), first) / _usual_length(session.vectors(space))
        if not (count := int((ratios > OUTSIZED_NORM).sum())):
            return
        problem = (
            f"vectors at the first position of a text are up to {ratios.max():.0f} times as long "
            f"as the others, and dominate this result: it uses {count:,} of them among "
            f"{len(ids):,} tokens. Leave them out with {option('where', 'position > 0')}, or embed"
        )
    _warned.add(session)
    warn(f"In {space}, {problem} again: {again}")


def _usual_length(vectors: Vectors) -> float | None:
    """That of a vector after the first position, or None if those at the first are no longer."""
    if vectors not in _usual_lengths:
        first: list[int] = []
        later: list[int] = []
        for file in vectors.files:
            rows = read_file(vectors.root, file, ["token_id", "position"])
            ids, is_first = rows["token_id"].to_numpy(), rows["position"].to_numpy() == 0
            first += ids[is_first][: _SAMPLE - len(first)].tolist()
            later += ids[~is_first][: _SAMPLE - len(later)].tolist()
            if len(first) == len(later) == _SAMPLE:
                break
        usual = float(np.median(_lengths(vectors, np.array(later)))) if first and later else 0
        is_outsized = usual and _lengths(vectors, np.array(first)).max() > OUTSIZED_NORM * usual
        _usual_lengths[vectors] = usual if is_outsized else None
    return _usual_lengths[vectors]


def _lengths(vectors: Vectors, ids: Ids) -> np.ndarray:
    """In no particular order."""
    return np.concatenate([[], *(np.linalg.norm(rows, axis=1) for _, rows in vectors.scan(ids))])
