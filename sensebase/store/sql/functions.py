"""The Python side of the SQL macros in `schema.views`."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from sensebase.errors import InputError, check_count
from sensebase.messages import option
from sensebase.schema.arrays import Matrix, add_rows, grouped
from sensebase.schema.quoting import condition
from sensebase.schema.views import sense_uses
from sensebase.store.files.parquet import vector_column, vector_matrix
from sensebase.store.files.vectors import Vectors
from sensebase.store.index.exact import Hits, top_cosines, unit_queries
from sensebase.store.log.entries import Space
from sensebase.store.sql.search import (
    Mapper,
    Search,
    embed_queries,
    embedded_in,
    rows_by_space,
    space_of_ids,
)
from sensebase.store.sql.selection import Selection, occurrences_at
from sensebase.store.sql.session import Function, Session

Column: TypeAlias = pa.ChunkedArray
# Gives the transform of a name. Transforms are analyses, of which the store knows nothing.
MappingOf = Callable[[Session, Space, str], Mapper | None]
# The rows of a function's arguments that have an answer, each with that answer, in any order.
Answers = Iterator[tuple[int, object]]

_NEIGHBOR = (
    "STRUCT(token_id BIGINT, score FLOAT, form VARCHAR, lemma VARCHAR, pos VARCHAR, sense VARCHAR,"
    " corpus VARCHAR, sentence_id BIGINT, text VARCHAR, model VARCHAR, layer INTEGER)[]"
)
_SENSE = (
    "STRUCT(sense VARCHAR, score FLOAT, n BIGINT, lemma VARCHAR, pos VARCHAR, corpus VARCHAR,"
    " model VARCHAR, layer INTEGER)[]"
)


def store_functions(mapping_of: MappingOf, session: Session) -> list[Function]:
    text = "VARCHAR"
    searching = [text, text, "BIGINT", text]  # model, layer, k and condition
    near = ["FLOAT[]", "BIGINT", *searching, text, text, "BOOLEAN", text]
    return [
        in_any_order("_embed", partial(_embed, session), [text] * 4, "FLOAT[]"),
        in_any_order("_neighbors", partial(_neighbors, session, mapping_of), near, _NEIGHBOR),
        in_any_order(
            "_nearest_senses", partial(_nearest_senses, session), ["FLOAT[]", *searching], _SENSE
        ),
        in_any_order(
            "_sense_vector", partial(_sense_vector, session), ["BIGINT[]", text, "INT"], "FLOAT[]"
        ),
    ]


def in_any_order(
    name: str,
    answer: Callable[..., Answers],
    parameters: list[str],
    returns: str,
    macro: str | None = None,
) -> Function:
    """A row without an answer gets null, and so does NaN, for a measure that is not defined."""

    def python(*columns: Column) -> pa.Array:
        answers = dict(answer(*columns))
        return pa.array([answers.get(row) for row in range(len(columns[0]))], from_pandas=True)

    return Function(name, python, parameters, returns, macro)


def rows_by_options(values: Column, *options: Column) -> dict[tuple[Any, ...], list[int]]:
    """The rows with a value, grouped by their options so that each group is one call."""
    chosen = list(zip(*(column.to_pylist() for column in options), strict=True))
    return grouped(np.flatnonzero(values.is_valid().to_pylist()).tolist(), lambda row: chosen[row])


def _embed(session: Session, text: Column, *options: Column) -> Answers:
    for (model, layer, pool), rows in rows_by_options(text, *options).items():
        space = session.state.space(model, layer, pool)
        vectors = embed_queries(session.embedder, space, text.take(rows).to_pylist())
        for row, vector in zip(rows, vectors, strict=True):
            embedded_in(session)[hash(vector.tobytes())].add(space)
            yield row, vector


def _neighbors(
    session: Session, mapping_of: MappingOf, vector: Column, token_id: Column, *options: Column
) -> Answers:
    """The type of the user's argument decides whether `vector` or `token_id` is filled."""
    by_id = token_id.null_count < len(token_id)
    for chosen, rows in rows_by_options(token_id if by_id else vector, *options).items():
        model, layer, k, where, pool, exclude, exact, transform = chosen
        selection, k = Selection(where=where), check_count("k", k)
        if by_id and pool is not None:
            raise InputError(f"An id is a token's. With {option('pool')}, give a vector.")
        if by_id:
            space = space_of_ids(session.state, model, layer, None)
            kinds = [kind.strip() for kind in exclude.split(",")] if exclude else []
            ids = token_id.take(rows).to_numpy()
            mapping = None if transform is None else mapping_of(session, space, transform)
            hits = Search(session, space, selection, mapping).nearest_others(ids, k, kinds, exact)
            yield from _listed(rows, space, hits, _details(session, space, hits))
            continue
        if exclude is not None:
            raise InputError(
                f"{option('exclude')} must know whose vector it is. Give its token_id in its place."
            )
        for space, vectors in rows_by_space(session, vector, rows, model, layer, pool):
            queries = list(vectors.values())
            mapping = None if transform is None else mapping_of(session, space, transform)
            hits = Search(session, space, selection, mapping).nearest(queries, k, exact)[:2]
            yield from _listed(vectors, space, hits, _details(session, space, hits))


def _details(session: Session, space: Space, hits: Hits) -> pa.Table:
    if space.pooling:
        return session.query(
            "SELECT hit, NULL AS token_id, NULL AS form, NULL AS lemma, NULL AS pos, NULL AS sense,"
            " corpus, sentence_id, text FROM sentences JOIN hits ON sentence_id = hit",
            {"hits": pa.table({"hit": np.unique(hits[1])})},
        )
    return session.query(
        "SELECT token_id AS hit, token_id, form, lemma, pos, sense, corpus, sentence_id,"
        " if(segment = 0, text, text_pair) AS text FROM hits",
        {"hits": occurrences_at(session, hits[1])},
    )


def _listed(rows: Iterable[int], space: Space, hits: Hits, details: pa.Table) -> Answers:
    """Each row's hits, with the `details` whose column `hit` has their id."""
    by_id = {described.pop("hit"): described for described in details.to_pylist()}
    shared = {"model": space.model, "layer": space.layer}
    for row, scores, ids in zip(rows, hits[0].tolist(), hits[1].tolist(), strict=True):
        scored = zip(scores, ids, strict=True)
        yield row, [by_id[id_] | shared | {"score": s} for s, id_ in scored if s > -np.inf]


def _sense_vector(session: Session, token_ids: Column, *options: Column) -> Answers:
    for (model, layer), rows in rows_by_options(token_ids, *options).items():
        means = _means(session.vectors(Space(model, layer)), token_ids.take(rows))
        yield from zip(rows, means, strict=True)


def _means(vectors: Vectors, token_ids: Column) -> Matrix:
    lists = token_ids.combine_chunks()
    owners = lists.value_parent_indices().to_numpy()
    sums, sizes = np.zeros((len(lists), vectors.dimension)), np.zeros(len(lists))
    for rows, batch in vectors.scan(lists.flatten().to_numpy()):
        add_rows(sums, owners[rows], batch)
        np.add.at(sizes, owners[rows], 1)
    return np.asarray(sums / sizes.clip(1)[:, None], np.float32)


def _sense_vectors(session: Session, space: Space) -> pa.Table:
    """One space's rows of the view, kept for the next search."""
    tokens = Selection().pruned_sql(session, space, using="")
    query = sense_uses(f"(SELECT *, NULL AS model, NULL AS layer FROM ({tokens}))")
    vectors = session.vectors(space)

    def compute() -> pa.Table:
        senses = session.query(f"SELECT * EXCLUDE (model, layer) FROM ({query}) ORDER BY ALL")
        means = vector_column(_means(vectors, senses["token_ids"]))
        return senses.drop_columns("token_ids").append_column("vector", means)

    return session.derived.table("sense_vectors", vectors.files, compute, settings=[query, space])


def _nearest_senses(session: Session, vector: Column, *options: Column) -> Answers:
    for (model, layer, k, where), rows in rows_by_options(vector, *options).items():
        for space, vectors in rows_by_space(session, vector, rows, model, layer, None):
            if space.pooling:
                raise InputError("Senses are found by a word's vector, and this is a sentence's.")
            units = unit_queries(list(vectors.values()), session.vectors(space))
            senses = _sense_vectors(session, space)
            allowed = np.arange(len(senses))
            details = senses.drop_columns("vector").append_column("hit", [allowed])
            if where is not None:
                matching = f"SELECT hit FROM sense_vectors WHERE {condition(where)}"
                allowed = session.query(matching, {"sense_vectors": details})[0].to_numpy()
            candidates = allowed, vector_matrix(senses["vector"].take(allowed))
            hits = top_cosines(units, [candidates], check_count("k", k))
            yield from _listed(vectors, space, hits, details.take(np.unique(hits[1])))
