"""Working out from files of text what the log must say of their sources."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import duckdb
import pyarrow as pa

from sensebase.schema.tables import TABLES
from sensebase.store.files.parquet import read_file
from sensebase.store.log.entries import PART, DataFile, StoredSource, runs

_COLUMNS = {
    "sentences": ["sentence_id", "corpus", "source", "language"],
    "tokens": ["token_id", "sentence_id", "is_target", "sense"],
}
# A repair may find one token in several versions of a file.
_BY_SOURCE = """
SELECT corpus, source AS name, count(DISTINCT token_id) FILTER (is_target) AS targets,
       count(DISTINCT token_id) FILTER (sense IS NOT NULL) AS tagged,
       coalesce(list_sort(list_distinct(list(DISTINCT language))), []) AS languages,
       list(sentence_id) AS sentences, list(token_id) AS tokens
FROM sentences LEFT JOIN tokens USING (sentence_id) GROUP BY ALL ORDER BY min(sentence_id)
"""


def text_rows(root: Path, files: Iterable[DataFile], table: str) -> pa.Table:
    """What `sources_in` needs of the sentences, or of the tokens, among these files."""
    parts = [read_file(root, f, _COLUMNS[table]) for f in files if f.partition.table == table]
    return pa.concat_tables(parts or [TABLES[table].empty_table().select(_COLUMNS[table])])


def sources_in(sentences: pa.Table, tokens: pa.Table) -> Iterator[StoredSource]:
    """A record of each source's ids and counts. It says nothing of the file that they came from."""
    with duckdb.connect() as connection:
        connection.register("sentences", sentences).register("tokens", tokens)
        table = connection.sql(_BY_SOURCE).to_arrow_table()
    for number, row in enumerate(table.drop_columns(list(_COLUMNS)).to_pylist()):
        for name in _COLUMNS:
            row[name] = runs(table[name][number].values.drop_null().to_numpy())
        yield StoredSource(**row, content_hash=PART, options={})
