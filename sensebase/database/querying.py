"""SQL, and vectors in and out."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from sensebase.database.access import OpenStore, as_result
from sensebase.database.commands import Table, command
from sensebase.database.lazy_imports import import_on_use
from sensebase.database.options import File
from sensebase.schema.choices import Pool, Positive, Transform
from sensebase.schema.layers import Layer

if TYPE_CHECKING:
    import duckdb
    import pyarrow as pa
    from numpy.typing import ArrayLike

    from sensebase.analysis import formulas, neighbors
    from sensebase.analysis.uses import Study
    from sensebase.output.exports import checked_file, write_file
    from sensebase.output.provenance import provenance
    from sensebase.output.result import Result
    from sensebase.schema.arrays import Ids, Matrix
    from sensebase.store.index.exact import as_matrix
    from sensebase.store.maintenance.summary import describe, warn_if_unfinished
    from sensebase.store.sql.search import Search, query_space
    from sensebase.store.sql.session import Parameters, streamed
else:
    import_on_use(__name__)

_READS_VECTORS = re.compile("embeddings|sense_vectors|neighbors|nearest_senses", re.IGNORECASE)


class Querying(OpenStore):
    @command()
    def info(self) -> Result:
        """Show the rows and bytes of each view, by corpus, model and layer.

        Example: db.info()
        """
        return as_result(describe(self._store.log.read()))

    @command(runs_model=True)
    def sql(
        self,
        query: str,
        params: Parameters | None = None,
        *,
        tables: Mapping[str, object] | None = None,
    ) -> duckdb.DuckDBPyRelation:
        """Run a query over the store's views and analyses. SHOW TABLES lists the views.

        Args:
            query: This is a DuckDB query. In a shell, - reads it from stdin.
            params: These are the values for the query's ? or $name.
            tables: The query may use these DataFrames, Arrow tables or results by their names.

        Example: db.sql("SELECT sense, count(*) FROM tokens WHERE lemma = 'bank' GROUP BY ALL")
        """
        connection = self._store.connection()
        # A relation's own methods, such as `aggregate`, may call a formula that the query does not.
        connection.define(formulas.FORMULAS)
        if _READS_VECTORS.search(query):
            warn_if_unfinished(connection.session.state)
        return connection.relation(query, params, tables)

    @command(runs_model=True)
    def export(self, query: str, out: File, params: Parameters | None = None) -> int:
        """Stream a query's rows to a file, and count them.

        Args:
            query: This is a DuckDB query. In a shell, - reads it from stdin.
            out: Write a .parquet, .csv, .tsv, .json, .jsonl or .tex file. NAME.npy gets the vector
                column as a float32 matrix, and NAME.rows.parquet the other columns in the same
                order. A .png, .pdf or .svg file draws the columns against model and layer.

        Example: db.export("FROM embeddings WHERE lemma = 'bank' AND layer = 12", "bank.npy")
        """
        path, state = checked_file(Path(out)), self._store.connection().session.state
        return write_file(streamed(self.sql(query, params)), path, provenance(state, state.models))

    def vectors(
        self,
        where: str | None = None,
        *,
        model: str | None = None,
        layer: Layer | None = None,
        corpus: str | None = None,
        labels: str | None = None,
    ) -> tuple[pa.Table, Matrix]:
        """The tokens that meet a SQL condition and have a vector, by id, and those vectors.

        The table has the token and sentence columns, `model` and `layer`. Row i of the float32
        (tokens, dimension) matrix belongs to its row i.
        """
        session, selection = self._select(corpus, where, labels)
        return neighbors.stored_vectors(session, session.state.space(model, layer), selection)

    def search(
        self,
        queries: ArrayLike,
        *,
        k: int = 10,
        where: str | None = None,
        model: str | None = None,
        layer: Layer | None = None,
        pool: Pool | None = None,
        corpus: str | None = None,
        exact: bool = False,
    ) -> tuple[Matrix, Ids]:
        """The k nearest tokens to each query by cosine, among those that meet `where`.

        `queries` is (queries, dimension), or one vector. Returns scores and token ids, best
        first, both (queries, k), or narrower if fewer than k tokens match. Scores are true
        cosines. An index may miss a few of the nearest, unless `exact` is given.

        If several stored models or layers have the queries' width, name the `model` and `layer`
        that they are from. With a `pool`, sentences are searched, and the ids are theirs.
        """
        session, selection = self._select(corpus, where)
        matrix = as_matrix(queries)
        space = query_space(session, matrix.shape[1], model, layer, pool)
        warn_if_unfinished(session.state, space.model)
        return Search(session, space, selection).nearest(matrix, k, exact)[:2]

    @command(Table("nearest_uses", lambda: neighbors.COLUMNS), runs_model=True)
    def neighbors(
        self,
        text: str | None = None,
        *,
        token_id: int | None = None,
        sentence_id: int | None = None,
        pool: Pool | None = None,
        k: Positive = 10,
        where: str | None = None,
        model: str | None = None,
        layer: Layer | None = None,
        corpus: str | None = None,
        labels: str | None = None,
        transform: Transform | None = None,
        exact: bool = False,
    ) -> Result:
        """Find the stored words or sentences that are most like a given one.

        Args:
            text: Mark one word of a sentence with square brackets. With `pool`, mark none.
            token_id: Start from this stored token, in place of a sentence.
            sentence_id: With `pool`, start from this stored sentence.
            pool: Search the sentence vectors of this pooling, "cls" or "mean".
            k: Give this many neighbours.
            where: Search only among the tokens that meet this SQL condition.
            transform: Map the vectors as in induce, and use no index. The default is "none".
            exact: Compare every matching vector, and use no index.

        Example: db.neighbors("a [bright] child", where="pos = 'ADJ'")
        """
        session, selection = self._select(corpus, where, labels)
        study = Study(session, [session.state.space(model, layer, pool)], selection, transform)
        return as_result(neighbors.neighbors(study, text, token_id, sentence_id, k, exact), session)
