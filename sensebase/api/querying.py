"""Reading a store: SQL, vectors and search."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

import duckdb
import pyarrow as pa
from numpy.typing import ArrayLike

from sensebase.analysis.neighbors import neighbors
from sensebase.analysis.uses import Rows, embedded_tokens, space_columns
from sensebase.api.base import Base
from sensebase.output.exports import write_file
from sensebase.schema.arrays import Ids, Matrix
from sensebase.schema.result import Result
from sensebase.store.maintenance.summary import describe, warn_if_unfinished
from sensebase.store.sql.search import search
from sensebase.store.sql.selection import Selection
from sensebase.store.sql.session import Parameters, query_errors

_BATCH_ROWS = 2048
_READS_VECTORS = re.compile("embeddings|sense_vectors|neighbors|nearest_senses", re.IGNORECASE)


class Querying(Base):
    def info(self) -> Result:
        """The rows and bytes of each view, by corpus, model and layer. Reads only the log."""
        return describe(self._log.read())

    def sql(self, query: str, params: Parameters | None = None) -> duckdb.DuckDBPyRelation:
        """Run a query, with `params` for its `?` or `$name`. Later commits never show in it."""
        session = self._session()
        if _READS_VECTORS.search(query):
            warn_if_unfinished(session.state)
        return session.relation(query, params)

    def export(
        self, query: str, out: str | os.PathLike[str], params: Parameters | None = None
    ) -> int:
        """Stream a query's rows to a .parquet, .csv, .tsv, .json or .jsonl file; count them.

        To NAME.npy goes the query's vector column, as a float32 matrix, and its other columns go
        to NAME.rows.parquet in the same order.
        """
        return write_file(streamed(self.sql(query, params)), Path(out))

    def vectors(
        self,
        where: str | None = None,
        *,
        model: str | None = None,
        layer: int | None = None,
        corpus: str | None = None,
        labels: str | None = None,
    ) -> tuple[pa.Table, Matrix]:
        """The tokens that meet a SQL condition and have a vector, by id, and those vectors.

        The table has the token and sentence columns, `model` and `layer`. Row i of the float32
        (tokens, dimension) matrix belongs to its row i.
        """
        session = self._session()
        space = session.state.space(model, layer)
        rows = embedded_tokens(session, Rows(Selection(corpus, where, labels)), [space])
        for name, column in space_columns(space, len(rows)).items():
            rows = rows.append_column(name, column)
        return rows, session.vectors(space).take(rows["token_id"].to_numpy())

    def search(
        self,
        queries: ArrayLike,
        *,
        k: int = 10,
        where: str | None = None,
        model: str | None = None,
        layer: int | None = None,
        corpus: str | None = None,
        exact: bool = False,
    ) -> tuple[Matrix, Ids]:
        """The k nearest tokens to each query by cosine, among those that meet `where`.

        `queries` is (queries, dimension), or one vector. Returns scores and token ids, best
        first, both (queries, k), or narrower if fewer than k tokens match. Scores are true
        cosines. An index may miss a few of the nearest, unless `exact` is given.
        """
        session = self._session()
        space = session.state.space(model, layer)
        warn_if_unfinished(session.state, space.model)
        found = search(session, space, queries, Selection(corpus, where), k=k, exact=exact)
        return found.scores, found.ids

    def neighbors(
        self,
        text: str | None = None,
        *,
        token_id: int | None = None,
        k: int = 10,
        where: str | None = None,
        model: str | None = None,
        layer: int | None = None,
        corpus: str | None = None,
        labels: str | None = None,
        exact: bool = False,
    ) -> Result:
        """The stored words nearest to the one marked in `text`, or to a stored token."""
        session = self._session()
        space = session.state.space(model, layer)
        warn_if_unfinished(session.state, space.model)
        selection = Selection(corpus, where, labels)
        return neighbors(session, space, selection, text, token_id, k=k, exact=exact)


def streamed(relation: duckdb.DuckDBPyRelation) -> pa.RecordBatchReader:
    """A relation's rows in batches. An error that only shows midway is still a QueryError."""
    with query_errors():
        reader = relation.to_arrow_reader(_BATCH_ROWS)

    # The relation keeps its connection's functions alive, so it must outlast the reader.
    def batches(_owner: duckdb.DuckDBPyRelation = relation) -> Iterator[pa.RecordBatch]:
        with query_errors(OSError, pa.ArrowInvalid):
            yield from reader

    return pa.RecordBatchReader.from_batches(reader.schema, batches())
