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
from sensebase.schema.report import columns
from sensebase.schema.tables import TOKENS
from sensebase.store.log.entries import PART, StoredSource
from sensebase.store.maintenance.sharing import shared_options
from sensebase.store.sql.session import Session

UNPAIRED = -1

_TOKEN_COLUMNS = ", ".join(
    f'"{name}"' for name in TOKENS.names if name not in ("token_id", "sentence_id", "corpus")
)
_SOURCES = columns("corpus source corpus_here source_content whole_source: string")
# DuckDB combines a hash's arguments by XOR, so without a second hash, order would not count.
_DESCRIPTION = """
WITH numbered AS (
    SELECT *, row_number() OVER in_source AS number,
           lag(text_hash, 1, 0) OVER in_source AS text_before,
           lead(text_hash, 1, 0) OVER in_source AS text_after
    FROM (SELECT *, hash(text, text_pair) AS text_hash FROM sentences)
    JOIN sources USING (corpus, source) WHERE {condition}
    WINDOW in_source AS (PARTITION BY corpus, source ORDER BY sentence_id)
), chosen AS MATERIALIZED (
    FROM numbered WHERE {narrowing}
), words AS (
    SELECT sentence_id, min(token_id) AS first_token, count(*) AS tokens,
           bit_xor(hash(hash({token_columns}))) AS digest
    FROM tokens SEMI JOIN chosen USING (sentence_id) GROUP BY sentence_id
)
SELECT sentence_id, corpus_here AS corpus, source, source_content, whole_source, number,
       document, language, meta, text_hash, text_before, text_after,
       bit_xor(hash(hash(text_hash, number)))
           OVER (PARTITION BY corpus, source ORDER BY sentence_id) AS text_so_far,
       coalesce(first_token, 0) AS first_token, coalesce(tokens, 0) AS tokens,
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
    rename: Mapping[str, str] = {},
    like: pa.Table | None = None,
    condition: str = "true",
) -> pa.Table:
    """A row for each sentence of some sources, in the order of their ids.

    `text_hash` covers the text, `words_hash` the tokens too, and `sentence_hash` every column but
    the ids, the source and the meta. With `like`, only sentences whose text is among those rows
    are described, which spares hashing the tokens of all the others.
    """
    records = []
    for source in sources:
        here, content = rename.get(source.corpus, source.corpus), source_content(source)
        values = source.corpus, source.name, here, content, None if source.is_part else content
        records.append(dict(zip(_SOURCES.names, values, strict=True)))
    tables, narrowing = {"sources": pa.Table.from_pylist(records, _SOURCES)}, "true"
    if like is not None:
        tables["wanted"], narrowing = like.select(["text_hash"]), "text_hash IN (FROM wanted)"
    sql = _DESCRIPTION.format(
        condition=condition, narrowing=narrowing, token_columns=_TOKEN_COLUMNS
    )
    return session.query(sql, tables)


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
        self.sentence_ids = np.append(others["sentence_id"].to_numpy(), UNPAIRED)[self.twin]
        self.first_tokens = np.append(others["first_token"].to_numpy(), UNPAIRED)[self.twin]
        self._ids, self._starts = rows["sentence_id"].to_numpy(), rows["first_token"].to_numpy()
        self._with_tokens = np.flatnonzero(rows["tokens"].to_numpy())

    def rows_of(self, column: str | None, ids: Ids) -> Ids:
        """The rows that hold these `token_id`s or `sentence_id`s."""
        if column == "sentence_id":
            return np.searchsorted(self._ids, ids)
        return self._with_tokens[np.searchsorted(self._starts[self._with_tokens], ids, "right") - 1]

    def twin_ids(self, column: str | None, ids: Ids) -> Ids:
        """The same tokens' or sentences' ids on the other side, or `UNPAIRED`."""
        rows = self.rows_of(column, ids)
        twins: Ids = self.sentence_ids[rows]
        if column == "sentence_id":
            return twins
        tokens = self.first_tokens[rows] + ids - self._starts[rows]
        return np.where(twins == UNPAIRED, UNPAIRED, tokens)

    def twin_metas(self, rows: Ids) -> list[dict[str, str]]:
        """Empty for a row without a twin."""
        twins = pa.array(self.twin[rows], mask=~self.is_paired[rows])
        return metas_of(self.others.select(["meta"]).take(twins))


def metas_of(rows: pa.Table) -> list[dict[str, str]]:
    return [dict(meta or ()) for meta in rows["meta"].to_pylist()]


def _twins(session: Session, rows: pa.Table, others: pa.Table, rules: Iterable[str]) -> Ids:
    twin, is_free = np.full(len(rows), UNPAIRED), np.ones(len(others), bool)
    rows = rows.append_column("place", [np.arange(len(rows))])
    others = others.append_column("place", [np.arange(len(others))])
    for rule in rules:
        if (twin != UNPAIRED).all() or not is_free.any():
            break
        turn = f"row_number() OVER (PARTITION BY corpus, {rule} ORDER BY place) AS turn"
        pairs = session.query(
            f"SELECT a.place AS row, b.place AS twin FROM (SELECT *, {turn} FROM unpaired) a "
            f"JOIN (SELECT *, {turn} FROM free) b USING (corpus, {rule}, turn)",
            {"unpaired": rows.filter(twin == UNPAIRED), "free": others.filter(is_free)},
        )
        twin[pairs["row"].to_numpy()] = pairs["twin"].to_numpy()
        is_free[pairs["twin"].to_numpy()] = False
    return twin
