"""Whether two uses have one sense, and the sense space's functions in SQL."""

import re
from collections.abc import Sequence
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sensebase.analysis.sense_space.finding import sense_space
from sensebase.analysis.sense_space.mapping import SenseSpace
from sensebase.errors import InputError
from sensebase.messages import call, option, warn
from sensebase.schema.arrays import Floats, Matrix, standardised
from sensebase.schema.passages import Passage, Span, parse_marked
from sensebase.schema.tables import ID_LIMIT
from sensebase.schema.tags import checked_language
from sensebase.store.index.exact import as_matrix
from sensebase.store.log.entries import Space
from sensebase.store.sql.functions import rows_by_options
from sensebase.store.sql.search import embed_marked, rows_by_space
from sensebase.store.sql.session import Function, Session

# The languages of two uses, where they are known.
Spoken = tuple[str | None, str | None]

_SENTENCES_AT_ONCE = 256


def same_sense(
    session: Session, space: Space, a: object, b: object, languages: str | Sequence[str] | None
) -> float:
    return float(probabilities(session, space, [a], [b], [languages])[0])


def probabilities(
    session: Session,
    space: Space,
    firsts: Sequence[object],
    seconds: Sequence[object],
    languages: Sequence[str | Sequence[str] | None],
) -> Floats:
    """That each pair has one sense. A use is a marked sentence, or a token id as number or text."""
    senses = sense_space(session, space)
    uses = [_checked_use(use) for use in (*firsts, *seconds)]
    stated = [None if given is None else _checked_languages(given) for given in languages]
    ids = [use for use in dict.fromkeys(uses) if isinstance(use, int)]
    texts = [use for use in dict.fromkeys(uses) if isinstance(use, str)]
    raw = [session.vectors(space).take(np.array(ids, np.int64))]
    if texts:
        raw.append(embed_marked(session.embedder, space, [parse_marked(text) for text in texts]))
    rows = {use: row for row, use in enumerate([*ids, *texts])}
    left, right = np.split(np.vstack(raw)[[rows[use] for use in uses]], 2)
    stored = _of_tokens(session, ids, "language")
    spoken = [
        given or (stored.get(a), stored.get(b))
        for given, a, b in zip(stated, uses, uses[len(firsts) :], strict=False)
    ]
    across = in_two_languages(senses, space, spoken)
    # Two stored tokens are taken to have one language unless the store says otherwise, so that
    # comparing them never needs the model.
    doubtful = {
        row: pair
        for row, pair in enumerate(zip(uses, uses[len(firsts) :], strict=False))
        if None in spoken[row] and any(isinstance(use, str) for use in pair)
    }
    if doubtful and senses.crossing is not None:
        across[list(doubtful)] = _seem_across(session, space, senses, list(doubtful.values()))
    return senses.probability(np.vecdot(senses(left), senses(right)), across).astype(np.float64)


def in_two_languages(
    senses: SenseSpace, space: Space, spoken: Sequence[Spoken]
) -> NDArray[np.bool_]:
    """Which pairs are known to be. It warns if the space is not calibrated for those."""
    across = np.array([None not in (a, b) and a != b for a, b in spoken])
    if across.any() and senses.crossing is None:
        learn = call("learn", translations="CORPUS", model=space.model, layer=space.layer)
        warn(
            f"The sense space of {space} is not calibrated across languages, so for uses in two "
            f"languages the probability is too low. With a multilingual model, learn one: {learn}"
        )
    return across


def _seem_across(
    session: Session, space: Space, senses: SenseSpace, pairs: list[tuple[int | str, int | str]]
) -> NDArray[np.bool_]:
    """By the mean of each sentence's words, since one word often belongs to several languages.

    A distance also serves for a language that was never seen, which a classifier would scatter
    among those that it knows.
    """
    assert senses.crossing is not None
    uses = list(dict.fromkeys(use for pair in pairs for use in pair))
    stored = _of_tokens(session, [use for use in uses if isinstance(use, int)], "text")
    places: dict[str | int, Matrix] = {}
    for start in range(0, len(uses), _SENTENCES_AT_ONCE):
        batch = uses[start : start + _SENTENCES_AT_ONCE]
        texts = [parse_marked(u).text if isinstance(u, str) else stored[u] for u in batch]
        passages = [Passage(t, [Span(*m.span()) for m in re.finditer(r"\S+", t)]) for t in texts]
        words = session.embedder(space.model, passages, [space.layer]).words[space.layer]
        shown = standardised(words, senses.mean, senses.scale) @ senses.crossing.axes
        ends = np.cumsum([len(passage.spans) for passage in passages])
        places |= {
            u: own.mean(axis=0) for u, own in zip(batch, np.split(shown, ends[:-1]), strict=True)
        }
    across = np.array([np.linalg.norm(places[a] - places[b]) > 0.5 for a, b in pairs])
    if across.any():
        warn(
            "Uses that seem to be in two languages are taken so. If they are not, name their "
            f"language, as in {option('languages', 'en')}."
        )
    return across


def _checked_languages(given: str | Sequence[str]) -> Spoken:
    tags = given.split(",") if isinstance(given, str) else given
    if not isinstance(tags, Sequence) or len(tags) not in (1, 2):
        raise InputError(
            f"{option('languages')} takes the language of both uses or that of each, as in en,fr, "
            f"and not {given!r}."
        )
    first, last = (checked_language(str(tags[end]), option("languages")) for end in (0, -1))
    return first, last


def _of_tokens(session: Session, ids: list[int], column: str) -> dict[int | str, Any]:
    if not ids:
        return {}
    found = session.query(
        f"SELECT token_id, {column} FROM occurrences SEMI JOIN asked USING (token_id)",
        {"asked": pa.table({"token_id": ids})},
    )
    return dict(zip(*found.to_pydict().values(), strict=True))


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
        "CREATE MACRO same_sense(a, b, model := NULL, layer := NULL, languages := NULL) AS"
        " _same_sense(a::VARCHAR, b::VARCHAR, model, layer, trim(languages::VARCHAR, '[]'))"
    )
    parameters = ["VARCHAR", "VARCHAR", "VARCHAR", "BIGINT", "VARCHAR"]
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
    languages: pa.ChunkedArray,
) -> pa.Array:
    result = np.full(len(a), np.nan)
    for names, rows in rows_by_options(pc.if_else(a.is_valid(), b, None), model, layer).items():
        given = (column.take(rows).to_pylist() for column in (a, b, languages))
        result[rows] = probabilities(session, session.state.space(*names), *given)
    return pa.array(result, mask=np.isnan(result))


def _mapped(
    session: Session, vector: pa.ChunkedArray, model: pa.ChunkedArray, layer: pa.ChunkedArray
) -> pa.Array:
    result: list[Matrix | None] = [None] * len(vector)
    for (model_name, layer_number), rows in rows_by_options(vector, model, layer).items():
        for space, vectors in rows_by_space(session, vector, rows, model_name, layer_number, None):
            senses, raw = sense_space(session, space), as_matrix(list(vectors.values()))
            if space.pooling or raw.shape[1] != len(senses.mean):
                raise InputError(
                    f"The vector has {raw.shape[1]} dimensions, and {space} has "
                    f"{len(senses.mean)}. Give sense_space a word's raw vector, and the model "
                    "and layer that it came from."
                )
            for row, mapped in zip(vectors, senses(raw), strict=True):
                result[row] = mapped
    return pa.array(result, pa.list_(pa.float32()))
