"""The Python side of the SQL macros in `schema.views`."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from sensebase.errors import InputError, QueryError
from sensebase.messages import abridged, option
from sensebase.schema.arrays import Ids, Matrix, add_rows
from sensebase.schema.layers import Layer
from sensebase.schema.quoting import condition
from sensebase.schema.views import LEMMA
from sensebase.store.files.parquet import vector_column, vector_matrix
from sensebase.store.index.exact import checked_k, top_cosines, unit_queries
from sensebase.store.log.entries import Space
from sensebase.store.log.state import State
from sensebase.store.sql.neighbor_join import nearest_others
from sensebase.store.sql.search import embed_queries, embedded_in, rows_by_space, search
from sensebase.store.sql.selection import Selection, occurrences_at
from sensebase.store.sql.session import Function, Session

_USES = f"""
SELECT corpus, key, pos, sense, list(token_id) AS token_ids,
       max(max(lemma)) OVER (PARTITION BY corpus, key, pos) AS lemma
FROM (
    SELECT token_id, corpus, lemma, {LEMMA} AS key, sense_pos(pos) AS pos,
           unnest(senses) AS sense
    FROM tokens WHERE sense IS NOT NULL
) GROUP BY corpus, key, pos, sense ORDER BY corpus, key, pos, sense
"""


def sense_vectors(session: Session, space: Space) -> pa.Table:
    """The `corpus`, `key`, `pos`, `sense`, `lemma`, `n` and `vector` of each embedded sense."""
    vectors = session.vectors(space)

    def compute() -> pa.Table:
        senses = session.query(_USES)
        uses = senses["token_ids"].combine_chunks()
        owners = uses.value_parent_indices().to_numpy()
        sums, sizes = np.zeros((len(senses), vectors.dimension)), np.zeros(len(senses), np.int64)
        for rows, batch in vectors.scan(uses.flatten().to_numpy()):
            add_rows(sums, owners[rows], batch)
            np.add.at(sizes, owners[rows], 1)
        seen = sizes > 0
        means = (sums[seen] / sizes[seen, None]).astype(np.float32)
        table = (
            senses.drop_columns("token_ids").filter(seen).append_column("n", pa.array(sizes[seen]))
        )
        return table.append_column("vector", vector_column(means))

    return session.derived.table("sense_vectors", vectors.files, compute, settings=[_USES, space])


Column: TypeAlias = pa.ChunkedArray
# Gives the transform of a name. Transforms are analyses, of which the store knows nothing.
MappingOf = Callable[[Session, Space, str], Callable[[Matrix], Matrix] | None]
Hits = list[list[dict[str, Any]]]

_VECTOR = pa.list_(pa.float32())
_NEIGHBOR = (
    "STRUCT(token_id BIGINT, score FLOAT, form VARCHAR, lemma VARCHAR, pos VARCHAR, sense VARCHAR,"
    " corpus VARCHAR, sentence_id BIGINT, text VARCHAR, model VARCHAR, layer INTEGER)[]"
)
_SENSE = (
    "STRUCT(sense VARCHAR, score FLOAT, n BIGINT, lemma VARCHAR, pos VARCHAR, corpus VARCHAR,"
    " model VARCHAR, layer INTEGER)[]"
)
_TOKEN_ROWS = """
SELECT token_id, form, lemma, pos, sense, corpus, sentence_id,
       if(segment = 0, text, text_pair) AS text
FROM hits
"""
_SENTENCE_ROWS = """
SELECT NULL AS token_id, NULL AS form, NULL AS lemma, NULL AS pos, NULL AS sense, corpus,
       sentence_id, text
FROM sentences SEMI JOIN hits ON sentence_id = hit
"""


def store_functions(mapping_of: MappingOf, session: Session) -> list[Function]:
    text = "VARCHAR"
    search_options = [text, text, "BIGINT", text]  # model, layer, k and condition
    return [
        Function("_embed", partial(_embed, session), [text] * 4, "FLOAT[]"),
        Function(
            "_neighbors",
            partial(_neighbors, session, mapping_of),
            ["FLOAT[]", "BIGINT", *search_options, text, text, "BOOLEAN", text],
            _NEIGHBOR,
        ),
        Function(
            "_nearest_senses",
            partial(_nearest_senses, session),
            ["FLOAT[]", *search_options],
            _SENSE,
        ),
        Function(
            "_sense_vector",
            partial(_sense_vector, session),
            [text, "BIGINT", *[text] * 4],
            "FLOAT[]",
        ),
    ]


def rows_by_options(values: Column, *options: Column) -> dict[tuple[Any, ...], list[int]]:
    """The rows with a value, grouped by their options so that each group is one call."""
    groups = defaultdict(list)
    has_value = values.is_valid().to_pylist()
    for row, chosen in enumerate(zip(*(column.to_pylist() for column in options), strict=True)):
        if has_value[row]:
            groups[chosen].append(row)
    return groups


def space_of_ids(state: State, model: str | None, layer: Layer | None, pool: str | None) -> Space:
    """The one space that ids can stand for, given what the user has named.

    An id is the same in every space, so one taken from `embeddings WHERE layer = 3` does not say
    that layer 3 is meant. The store's default would give a plausible wrong answer.
    """
    spaces = []
    for name in state.models if model is None else [model]:
        with suppress(InputError, QueryError):
            spaces += state.select_spaces(name, "all" if layer is None else layer, pool)
    if len(spaces) > 1:
        raise QueryError(
            f"An id could stand for its vector from {abridged([f'({s})' for s in spaces], 4)}. "
            "Give the function the model := and layer := that you mean."
        )
    # Without any, this says what the store lacks.
    return spaces[0] if spaces else state.space(model, layer, pool)


def _embed(session: Session, text: Column, *options: Column) -> pa.Array:
    result: list[Matrix | None] = [None] * len(text)
    for (model, layer, pool), rows in rows_by_options(text, *options).items():
        space = session.state.space(model, layer, pool)
        vectors = embed_queries(session.embedder, space, text.take(rows).to_pylist())
        for row, vector in zip(rows, vectors, strict=True):
            result[row] = vector
            embedded_in(session)[hash(vector.tobytes())].add(space)
    return pa.array(result, _VECTOR)


def _sense_vector(session: Session, model: Column, layer: Column, *key: Column) -> pa.Array:
    """`key` is a sense's corpus, lemma key, POS and name."""
    keys = list(zip(*(part.to_pylist() for part in key), strict=True))
    result: list[Matrix | None] = [None] * len(keys)
    for options, rows in rows_by_options(model, model, layer).items():
        senses = sense_vectors(session, space := Space(*options))
        places = session.keep(f"senses of {space}", None, partial(_places_by_key, senses))
        vectors = vector_matrix(senses["vector"].take([places[keys[row]] for row in rows]))
        for row, vector in zip(rows, vectors, strict=True):
            result[row] = vector
    return pa.array(result, _VECTOR)


def _places_by_key(senses: pa.Table) -> dict[tuple[str, ...], int]:
    keys = senses.select(["corpus", "key", "pos", "sense"]).to_pydict().values()
    return {key: place for place, key in enumerate(zip(*keys, strict=True))}


def _neighbors(
    session: Session, mapping_of: MappingOf, vector: Column, token_id: Column, *options: Column
) -> pa.Array:
    """The type of the user's argument decides whether `vector` or `token_id` is filled."""
    result: dict[int, list[dict[str, Any]]] = {}
    for chosen, rows in rows_by_options(token_id, *options).items():
        model, layer, k, where, pool, exclude, exact, transform = chosen
        if pool is not None:
            raise InputError(f"An id is a token's. With {option('pool')}, give a vector.")
        space = space_of_ids(session.state, model, layer, None)
        scores, ids = nearest_others(
            session,
            space,
            token_id.take(rows).to_numpy(),
            Selection(where=where),
            k=checked_k(k),
            exclude=[kind.strip() for kind in exclude.split(",")] if exclude else [],
            exact=exact,
            mapping=None if transform is None else mapping_of(session, space, transform),
        )
        result.update(zip(rows, _described(session, space, scores, ids), strict=True))
    for chosen, rows in rows_by_options(vector, *options).items():
        model, layer, k, where, pool, exclude, exact, transform = chosen
        if exclude is not None:
            raise InputError(
                f"{option('exclude')} must know whose vector it is. Give its token_id in its place."
            )
        for space, vectors in rows_by_space(session, vector, rows, model, layer, pool):
            mapping = None if transform is None else mapping_of(session, space, transform)
            queries, selection = list(vectors.values()), Selection(where=where)
            nearest = search(session, space, queries, selection, k=k, exact=exact, mapping=mapping)
            hits = _described(session, space, nearest.scores, nearest.ids)
            result.update(zip(vectors, hits, strict=True))
    return pa.array([result.get(row, []) for row in range(len(vector))])


def _described(session: Session, space: Space, scores: Matrix, ids: Ids) -> Hits:
    if space.pooling:
        rows = session.query(_SENTENCE_ROWS, {"hits": pa.table({"hit": np.unique(ids)})})
    else:
        rows = session.query(_TOKEN_ROWS, {"hits": occurrences_at(session, ids)})
    key = "sentence_id" if space.pooling else "token_id"
    return _hits(space, scores, ids, {row[key]: row for row in rows.to_pylist()})


def _nearest_senses(session: Session, vector: Column, *options: Column) -> pa.Array:
    result: dict[int, list[dict[str, Any]]] = {}
    for (model, layer, k, where), rows in rows_by_options(vector, *options).items():
        for space, vectors in rows_by_space(session, vector, rows, model, layer, None):
            if space.pooling:
                raise InputError("Senses are found by a word's vector, and this is a sentence's.")
            units = unit_queries(list(vectors.values()), session.vectors(space))
            senses = sense_vectors(session, space)
            described, allowed = senses.drop_columns(["key", "vector"]), np.arange(len(senses))
            if where is not None:
                numbered = {"sense_vectors": described.append_column("_row", [allowed])}
                matching = f"SELECT _row FROM sense_vectors WHERE {condition(where)}"
                allowed = session.query(matching, numbered)[0].to_numpy()
            candidates = allowed, vector_matrix(senses["vector"].take(allowed))
            scores, best = top_cosines(units, [candidates], checked_k(k))
            hit_rows = np.unique(best)
            details = dict(zip(hit_rows, described.take(hit_rows).to_pylist(), strict=True))
            result.update(zip(vectors, _hits(space, scores, best, details), strict=True))
    return pa.array([result.get(row, []) for row in range(len(vector))])


def _hits(space: Space, scores: Matrix, ids: Ids, details: dict[int, dict[str, Any]]) -> Hits:
    """For each query, the details of its hits. An id of -1 stands for no hit."""
    return [
        [
            details[id_] | {"score": score, "model": space.model, "layer": space.layer}
            for score, id_ in zip(*of_query, strict=True)
            if id_ >= 0
        ]
        for of_query in zip(scores.tolist(), ids.tolist(), strict=True)
    ]
