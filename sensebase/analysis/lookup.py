"""The senses of a word in a fresh sentence, ranked by the cosine to each sense's mean vector."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow as pa

from sensebase.analysis.lemma_candidates import Lemmatiser, candidate_lemmas
from sensebase.analysis.rows import Rows, embedded_tokens, training_corpus
from sensebase.schema.errors import QueryError
from sensebase.schema.passages import Matrix, parse_marked
from sensebase.schema.quoting import literal, literal_list
from sensebase.schema.result import Result
from sensebase.store.entries import Space
from sensebase.store.fresh_text import embed_marked, marked_word
from sensebase.store.search import checked_k, unit_rows
from sensebase.store.selection import Selection
from sensebase.store.session import Session

_EXAMPLE_WIDTH = 50

_RANKED = pa.schema(
    [
        ("sense", pa.string()),
        ("score", pa.float64()),
        ("n", pa.int64()),
        ("lemma", pa.string()),
        ("pos", pa.string()),
        ("token_id", pa.int64()),
    ]
)


def lookup(
    session: Session,
    space: Space,
    text: str,
    guess: Lemmatiser,
    *,
    k: int | None,
    train: str | None,
    lemma: str | None,
    pos: str | None,
    where: str | None,
    labels: str | None,
) -> Result:
    passage = parse_marked(text)
    word, limit = marked_word(passage), None if k is None else checked_k(k)
    corpus = training_corpus(session, train, labels)
    if corpus is None:
        return _result(session, space, [], f"{word!r} has no stored sense: no corpus has senses.")

    lemmas = [lemma] if lemma else candidate_lemmas(session, word, corpus, guess)
    matching = f"lemma_key(lemma) IN list_transform({literal_list(lemmas)}, lambda w: lemma_key(w))"
    if pos is not None:
        matching += f" AND (pos IS NULL OR sense_pos(pos) = sense_pos({literal(pos.upper())}))"
    selection = Selection(corpus, where, labels)
    columns = "token_id, lemma_key(lemma) AS lemma, sense_pos(pos) AS pos, senses"
    tagged = f"sense IS NOT NULL AND {matching}"
    uses = embedded_tokens(session, Rows(selection, columns, tagged), [space])
    if not len(uses):
        if len(session.query(f"FROM ({selection.sql(session.state)}) WHERE {tagged} LIMIT 1")):
            raise QueryError(
                f"The uses of {word!r} in {corpus} have no vectors from {space}. Add them: "
                f"sensebase embed --model {space.model} --layers {space.layer} --corpus {corpus}"
            )
        note = f"{word!r} has no stored sense in {corpus} (tried: {', '.join(lemmas)})."
        return _result(session, space, [], note)

    query = embed_marked(session.embedder, space, [passage])
    ranked = _rank(uses, session.vectors(space).take(uses["token_id"].to_numpy()), query)
    seen = literal_list(row["sense"] for row in ranked)
    listed = f"SELECT DISTINCT sense FROM senses WHERE {matching} AND sense NOT IN {seen}"
    unseen = len(session.query(listed))
    note = f"Not ranked, for lack of uses in {corpus}: {unseen} more of the inventory's senses."
    return _result(session, space, ranked[:limit], note if unseen else None)


def _rank(uses: pa.Table, vectors: Matrix, query: Matrix) -> list[dict[str, Any]]:
    """A row per sense, best first, with the token that is most typical of it."""
    members = defaultdict(list)
    for row, use in enumerate(uses.to_pylist()):
        for sense in use["senses"]:
            members[sense, use["lemma"], use["pos"]].append(row)
    units, direction, ranked = unit_rows(vectors), unit_rows(query)[0], []
    for (sense, lemma, pos), rows in members.items():
        mean = vectors[rows].mean(axis=0, dtype=np.float64, keepdims=True).astype(np.float32)
        centroid = unit_rows(mean)[0]
        typical = uses["token_id"][rows[int(np.argmax(units[rows] @ centroid))]].as_py()
        values = (sense, float(centroid @ direction), len(rows), lemma, pos, typical)
        ranked.append(dict(zip(_RANKED.names, values, strict=True)))
    return sorted(ranked, key=lambda row: (-row["score"], row["sense"]))


def _result(
    session: Session, space: Space, ranked: list[dict[str, Any]], note: str | None
) -> Result:
    table = session.query(
        f"""
        SELECT sense, score, n,
            (SELECT first(gloss ORDER BY inventory) FROM senses s
             WHERE s.sense = r.sense AND lemma_key(s.lemma) = r.lemma
                AND coalesce(sense_pos(s.pos) = r.pos, true)) AS gloss,
            kwic(token_id, {_EXAMPLE_WIDTH}) AS example, lemma, pos,
            {literal(space.model)} AS model, {space.layer} AS layer
        FROM ranked r ORDER BY score DESC, sense
        """,
        {"ranked": pa.Table.from_pylist(ranked, _RANKED)},
    )
    no_gloss = ("gloss",) if table["gloss"].null_count == len(table) else ()
    notes = (note,) if note else ()
    return Result(table, notes, tuple(session.queries or ()), ("lemma", "pos", *no_gloss))
