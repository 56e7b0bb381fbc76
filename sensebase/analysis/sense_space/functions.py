"""Whether two uses have one sense, and the sense space's functions in SQL."""

import re
from collections.abc import Sequence
from numbers import Integral

import numpy as np
import pyarrow.compute as pc

from sensebase.analysis.sense_space.finding import sense_space
from sensebase.analysis.sense_space.mapping import SenseSpace
from sensebase.errors import InputError
from sensebase.messages import call, option, warn
from sensebase.schema.arrays import Mask, Matrix, batched, split_like, standardised
from sensebase.schema.passages import Passage, Span, parse_marked
from sensebase.schema.tables import ID_LIMIT
from sensebase.schema.tags import checked_language
from sensebase.store.index.exact import as_matrix
from sensebase.store.log.entries import Space
from sensebase.store.sql.functions import Answers, Column, in_any_order, rows_by_options
from sensebase.store.sql.search import embed_marked, rows_by_space
from sensebase.store.sql.selection import occurrences_at
from sensebase.store.sql.session import Function, Session

# The languages of two uses, where they are known.
Spoken = tuple[str | None, str | None]
# Two uses as a user gave them, each a marked sentence or a token id, and any languages.
Question = tuple[object, object, str | Sequence[str] | None]

_SENTENCES_AT_ONCE = 256


def same_sense(session: Session, space: Space, questions: Sequence[Question]) -> list[float]:
    """The probability that each pair has one sense."""
    senses = sense_space(session, space)
    pairs = [(_checked_use(a), _checked_use(b)) for a, b, _ in questions]
    uses = dict.fromkeys(use for pair in pairs for use in pair)
    ids = np.array([use for use in uses if isinstance(use, int)], np.int64)
    vectors = dict(zip(ids.tolist(), session.vectors(space).take(ids), strict=True))
    tokens = occurrences_at(session, ids).select(["token_id", "language", "text"]).to_pylist()
    stored, texts = ({t["token_id"]: t[column] for t in tokens} for column in ("language", "text"))
    if marked := {use: parse_marked(use) for use in uses if isinstance(use, str)}:
        embedded = embed_marked(session.embedder, space, list(marked.values()))
        vectors |= zip(marked, embedded, strict=True)
        texts |= {use: passage.text for use, passage in marked.items()}
    spoken = [
        (stored.get(a), stored.get(b)) if stated is None else _checked_languages(stated)
        for (a, b), (_, _, stated) in zip(pairs, questions, strict=True)
    ]
    across = in_two_languages(senses, space, spoken)
    # Two stored tokens are taken to have one language unless the store says otherwise, so that
    # comparing them never needs the model.
    doubtful = {
        row: (texts[a], texts[b])
        for row, (a, b) in enumerate(pairs)
        if None in spoken[row] and (a in marked or b in marked)
    }
    if doubtful and senses.crossing is not None:
        across[list(doubtful)] = _seem_across(session, space, senses, list(doubtful.values()))
    left, right = (senses(np.array([vectors[pair[side]] for pair in pairs])) for side in (0, 1))
    return list(map(float, senses.probability(np.vecdot(left, right), across)))


def in_two_languages(senses: SenseSpace, space: Space, spoken: Sequence[Spoken]) -> Mask:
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
    session: Session, space: Space, senses: SenseSpace, pairs: Sequence[tuple[str, str]]
) -> list[bool]:
    """By the mean of each sentence's words, since one word often belongs to several languages.

    A distance also serves for a language that was never seen, which a classifier would scatter
    among those that it knows.
    """
    assert senses.crossing is not None
    texts = list(dict.fromkeys(text for pair in pairs for text in pair))
    places: dict[str, Matrix] = {}
    for batch in batched(texts, _SENTENCES_AT_ONCE):
        passages = [Passage(t, [Span(*m.span()) for m in re.finditer(r"\S+", t)]) for t in batch]
        words = session.embedder(space.model, passages, [space.layer]).words[space.layer]
        on_axes = standardised(words, senses.mean, senses.scale) @ senses.crossing.axes
        by_text = split_like(on_axes, (passage.spans for passage in passages))
        places |= {text: rows.mean(axis=0) for text, rows in zip(batch, by_text, strict=True)}
    across = [bool(np.linalg.norm(places[a] - places[b]) > 0.5) for a, b in pairs]
    if any(across):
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
    def answers(a: Column, b: Column, model: Column, layer: Column, languages: Column) -> Answers:
        questions = list(zip(*(column.to_pylist() for column in (a, b, languages)), strict=True))
        for named, rows in rows_by_options(pc.if_else(a.is_valid(), b, None), model, layer).items():
            space, asked = session.state.space(*named), [questions[row] for row in rows]
            yield from zip(rows, same_sense(session, space, asked), strict=True)

    macro = (
        "CREATE MACRO same_sense(a, b, model := NULL, layer := NULL, languages := NULL) AS"
        " _same_sense(a::VARCHAR, b::VARCHAR, model, layer, trim(languages::VARCHAR, '[]'))"
    )
    parameters = ["VARCHAR", "VARCHAR", "VARCHAR", "BIGINT", "VARCHAR"]
    return [in_any_order("_same_sense", answers, parameters, "DOUBLE", macro)]


def define_sense_space(session: Session) -> list[Function]:
    def answers(vector: Column, *options: Column) -> Answers:
        for (model, layer), rows in rows_by_options(vector, *options).items():
            for space, vectors in rows_by_space(session, vector, rows, model, layer, None):
                senses, raw = sense_space(session, space), as_matrix(list(vectors.values()))
                if space.pooling or raw.shape[1] != len(senses.mean):
                    raise InputError(
                        f"The vector has {raw.shape[1]} dimensions, and {space} has "
                        f"{len(senses.mean)}. Give sense_space a word's raw vector, and the model "
                        "and layer that it came from."
                    )
                yield from zip(vectors, senses(raw), strict=True)

    macro = (
        "CREATE MACRO sense_space(vector, model := NULL, layer := NULL) AS"
        " _sense_space(vector::FLOAT[], model, layer)"
    )
    parameters = ["FLOAT[]", "VARCHAR", "BIGINT"]
    return [in_any_order("_sense_space", answers, parameters, "FLOAT[]", macro)]
