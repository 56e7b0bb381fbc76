"""Telling which sentences of two stores, or of two versions of a source, are the same.

Each side is described by a row of hashes for each sentence. Rows are then paired by one list of
columns after another, from the surest sign to the least. Sentences that a list cannot tell apart
are paired in their order, so one that occurs twice is matched twice.
"""

import json
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa

from sensebase.schema.arrays import Ids
from sensebase.schema.tables import TOKENS
from sensebase.store.log.entries import PART, StoredSource
from sensebase.store.maintenance.sharing import shared_options
from sensebase.store.sql.session import Session

UNPAIRED = -1

_TOKEN_COLUMNS = ", ".join(
    f'"{name}"' for name in TOKENS.names if name not in ("token_id", "sentence_id", "corpus")
)
_DESCRIPTION = """
WITH numbered AS (
    SELECT *, row_number() OVER in_source AS number,
           lag(text_hash, 1, 0) OVER in_source AS text_before,
           lead(text_hash, 1, 0) OVER in_source AS text_after
    FROM (SELECT *, hash(text, text_pair) AS text_hash FROM sentences)
    JOIN described USING (corpus, source) WHERE {condition}
    WINDOW in_source AS (PARTITION BY corpus, source ORDER BY sentence_id)
), chosen AS MATERIALIZED (
    FROM numbered WHERE {narrowing}
), words AS (
    SELECT sentence_id, min(token_id) AS first_token, count(*) AS tokens,
           count_if(is_target) AS targets, count(sense) AS tagged,
           bit_xor(hash(hash({token_columns}))) AS digest
    FROM tokens SEMI JOIN chosen USING (sentence_id) GROUP BY sentence_id
)
SELECT sentence_id, corpus_here AS corpus, source, source_content, whole_source, number,
       document, language, meta, text_hash, text_before, text_after,
       coalesce(first_token, 0) AS first_token, coalesce(tokens, 0) AS tokens,
       coalesce(targets, 0)::BIGINT AS targets, coalesce(tagged, 0) AS tagged,
       hash(text_hash, digest) AS words_hash,
       hash(text_hash, digest, dataset, document, language, parallel_id) AS sentence_hash,
       hash(list_sort(coalesce(map_entries(meta), []))) AS meta_hash
FROM chosen LEFT JOIN words USING (sentence_id) ORDER BY sentence_id
"""


def by_neighbours(columns: str) -> list[str]:
    """Rules that tell the occurrences of a repeated sentence apart by the text around them."""
    neighbours = ("text_before, text_after", "text_before", "text_after")
    return [*(f"{columns}, {around}" for around in neighbours), columns]


def source_content(source: StoredSource) -> str:
    """Equal for any two parts of one file that were read in the same way."""
    content = source.content_hash.removeprefix(PART) or source.name
    return f"{content} {json.dumps(shared_options(source.options), sort_keys=True)}"


def describe_sentences(
    session: Session,
    sources: Sequence[StoredSource],
    *,
    rename: Mapping[str, str] | None = None,
    like: pa.Table | None = None,
    condition: str = "true",
) -> pa.Table:
    """A row for each sentence of some sources, in the order of their ids.

    `text_hash` covers the text, `words_hash` the tokens too, and `sentence_hash` every column but
    the ids, the source and the meta. With `like`, only sentences whose text is among those rows
    are described, which spares hashing the tokens of all the others.
    """
    described = {
        "corpus": [source.corpus for source in sources],
        "source": [source.name for source in sources],
        "corpus_here": [(rename or {}).get(source.corpus, source.corpus) for source in sources],
        "source_content": [source_content(source) for source in sources],
        "whole_source": [
            None if source.content_hash.startswith(PART) else source_content(source)
            for source in sources
        ],
    }
    tables = {"described": pa.table(described, pa.schema(dict.fromkeys(described, pa.string())))}
    narrowing = "true"
    if like is not None:
        tables["wanted"], narrowing = like.select(["text_hash"]), "text_hash IN (FROM wanted)"
    query = _DESCRIPTION.format(
        condition=condition, narrowing=narrowing, token_columns=_TOKEN_COLUMNS
    )
    return session.query(query, tables)


class Pairing:
    """The twin among `others` of each of `rows`. Both are from `describe_sentences`.

    Attributes:
        twin: for each row, the position of its twin, or `UNPAIRED`.
        sentence_ids, first_tokens: for each row, those of its twin.
    """

    def __init__(
        self, session: Session, rows: pa.Table, others: pa.Table, rules: Iterable[str]
    ) -> None:
        self.rows, self.others = rows, others
        self.twin = _twins(session, rows, others, rules)
        self.is_paired = self.twin != UNPAIRED
        self.sentence_ids, self.first_tokens = (
            np.append(others[name].to_numpy(), UNPAIRED)[self.twin]
            for name in ("sentence_id", "first_token")
        )
        self._ids = rows["sentence_id"].to_numpy()
        self._starts = rows["first_token"].to_numpy()
        self._with_tokens = np.flatnonzero(rows["tokens"].to_numpy())

    def rows_of(self, column: str, ids: Ids) -> Ids:
        """The rows that hold these `token_id`s or `sentence_id`s."""
        rows: Ids
        if column == "sentence_id":
            rows = self._ids.searchsorted(ids)
        else:
            starts = self._starts[self._with_tokens]
            rows = self._with_tokens[starts.searchsorted(ids, "right") - 1]
        return rows

    def twin_ids(self, column: str, ids: Ids) -> Ids:
        """The same tokens' or sentences' ids on the other side, or `UNPAIRED`."""
        rows = self.rows_of(column, ids)
        twins: Ids = self.sentence_ids[rows]
        if column == "token_id":
            tokens = self.first_tokens[rows] + ids - self._starts[rows]
            twins = np.where(twins == UNPAIRED, UNPAIRED, tokens)
        return twins

    def twin_metas(self, rows: Ids) -> list[dict[str, str]]:
        """Empty for a row without a twin."""
        twins = pa.array(self.twin[rows], mask=~self.is_paired[rows])
        return metas_of(self.others.select(["meta"]).take(twins))


def metas_of(rows: pa.Table) -> list[dict[str, str]]:
    return [dict(meta or ()) for meta in rows["meta"].to_pylist()]


def _twins(session: Session, rows: pa.Table, others: pa.Table, rules: Iterable[str]) -> Ids:
    twin, is_free = np.full(len(rows), UNPAIRED), np.ones(len(others), bool)
    rows, others = (
        table.drop_columns("meta").append_column("place", [np.arange(len(table))])
        for table in (rows, others)
    )
    for columns in rules:
        if (twin != UNPAIRED).all() or not is_free.any():
            break
        turn = f"row_number() OVER (PARTITION BY corpus, {columns} ORDER BY place) AS turn"
        pairs = session.query(
            f"SELECT a.place AS row, b.place AS twin FROM (SELECT *, {turn} FROM unpaired) a "
            f"JOIN (SELECT *, {turn} FROM free) b USING (corpus, {columns}, turn)",
            {"unpaired": rows.filter(twin == UNPAIRED), "free": others.filter(is_free)},
        )
        twin[pairs["row"].to_numpy()] = pairs["twin"].to_numpy()
        is_free[pairs["twin"].to_numpy()] = False
    return twin
