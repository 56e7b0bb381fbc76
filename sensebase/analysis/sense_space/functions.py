"""Whether two uses have one sense, and the sense space's functions in SQL."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from numbers import Integral

import numpy as np
import pyarrow as pa

from sensebase.analysis.sense_space.finding import sense_space
from sensebase.errors import InputError
from sensebase.schema.arrays import Floats, Matrix
from sensebase.schema.passages import parse_marked
from sensebase.schema.tables import ID_LIMIT
from sensebase.store.index.exact import as_matrix
from sensebase.store.log.entries import Space
from sensebase.store.sql.search import embed_marked
from sensebase.store.sql.session import Function, Session


def same_sense(session: Session, space: Space, a: object, b: object) -> float:
    return float(probabilities(session, space, [a], [b])[0])


def probabilities(
    session: Session, space: Space, firsts: Sequence[object], seconds: Sequence[object]
) -> Floats:
    """That each pair has one sense. A use is a marked sentence, or a token id as number or text."""
    senses = sense_space(session, space)
    uses = [_checked_use(use) for use in (*firsts, *seconds)]
    ids = [use for use in dict.fromkeys(uses) if isinstance(use, int)]
    texts = [use for use in dict.fromkeys(uses) if isinstance(use, str)]
    raw = [session.vectors(space).take(np.array(ids, np.int64))]
    if texts:
        raw.append(embed_marked(session.embedder, space, [parse_marked(text) for text in texts]))
    rows = {use: row for row, use in enumerate([*ids, *texts])}
    left, right = np.split(senses(np.vstack(raw))[[rows[use] for use in uses]], 2)
    return senses.probability(np.vecdot(left, right)).astype(np.float64)


def _checked_use(use: object) -> int | str:
    if isinstance(use, str) and not use.strip().isdecimal():
        return use
    if isinstance(use, str | Integral) and not isinstance(use, bool) and 0 <= int(use) < ID_LIMIT:
        return int(use)
    raise InputError(
        f"{repr(use)[:60]} is neither a sentence with a [marked] word nor a token id. Give one of "
        "those for each of the two uses."
    )


def define_same_sense(session: Session) -> list[Function]:
    macro = (
        "CREATE MACRO same_sense(a, b, model := NULL, layer := NULL) AS"
        " _same_sense(a::VARCHAR, b::VARCHAR, model, layer)"
    )
    parameters = ["VARCHAR", "VARCHAR", "VARCHAR", "BIGINT"]
    return [Function("_same_sense", partial(_same_sense, session), parameters, "DOUBLE", macro)]


def define_sense_space(session: Session) -> list[Function]:
    macro = (
        "CREATE MACRO sense_space(vector, model := NULL, layer := NULL) AS"
        " _sense_space(vector::FLOAT[], model, layer)"
    )
    parameters = ["FLOAT[]", "VARCHAR", "BIGINT"]
    return [Function("_sense_space", partial(_mapped, session), parameters, "FLOAT[]", macro)]


def _same_sense(
    session: Session,
    a: pa.ChunkedArray,
    b: pa.ChunkedArray,
    model: pa.ChunkedArray,
    layer: pa.ChunkedArray,
) -> pa.Array:
    result = np.full(len(a), np.nan)
    for space, rows in _by_space(session, model, layer, a, b).items():
        result[rows] = probabilities(session, space, *(c.take(rows).to_pylist() for c in (a, b)))
    return pa.array(result, mask=np.isnan(result))


def _mapped(
    session: Session, vector: pa.ChunkedArray, model: pa.ChunkedArray, layer: pa.ChunkedArray
) -> pa.Array:
    result: list[Matrix | None] = [None] * len(vector)
    for space, rows in _by_space(session, model, layer, vector).items():
        senses, raw = sense_space(session, space), as_matrix(list(vector.take(rows).to_numpy()))
        if raw.shape[1] != len(senses.mean):
            raise InputError(
                f"The vector has {raw.shape[1]} dimensions, and {space} has {len(senses.mean)}. "
                "Give sense_space a raw vector, and the model and layer that it came from."
            )
        for row, mapped in zip(rows, senses(raw), strict=True):
            result[row] = mapped
    return pa.array(result, pa.list_(pa.float32()))


def _by_space(
    session: Session, model: pa.ChunkedArray, layer: pa.ChunkedArray, *values: pa.ChunkedArray
) -> dict[Space, list[int]]:
    """The rows in which no value is null, by the space that they name."""
    valid = np.all([column.is_valid().to_numpy() for column in values], axis=0)
    named = defaultdict(list)
    for row, names in enumerate(zip(model.to_pylist(), layer.to_pylist(), strict=True)):
        if valid[row]:
            named[names].append(row)
    spaces: dict[Space, list[int]] = defaultdict(list)
    for names, rows in named.items():
        spaces[session.state.space(*names)] += rows
    return spaces
