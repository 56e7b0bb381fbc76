"""The tagged uses that senses are learnt from, and their vectors."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sensebase.analysis.rows import Rows, embedded_tokens, ids_to_fit_on
from sensebase.analysis.transforms import Transform, fit_transform
from sensebase.schema.arrays import Ids, Matrix
from sensebase.schema.quoting import literal_list
from sensebase.store.entries import Space
from sensebase.store.files import vector_column, vector_matrix
from sensebase.store.selection import Selection
from sensebase.store.session import Session

# For more lemmas than this, it is quicker to read every row than to name them in the query.
FEW_LEMMAS = 50

_COLUMNS = "token_id, lemma_key(lemma) AS lemma, sense_pos(pos) AS pos, senses"
_NO_USES = pa.table(
    [[], [], [], []],
    schema=pa.schema(
        {"token_id": pa.int64(), "lemma": pa.string(), "pos": pa.string()}
        | {"senses": pa.list_(pa.string())}
    ),
)


@dataclass(frozen=True)
class Training:
    """The tagged tokens of a selection that have a vector in all of `spaces`.

    Without a selection there is no training corpus, and so there are none.
    """

    session: Session
    selection: Selection | None
    spaces: Sequence[Space]

    @cached_property
    def all_uses(self) -> pa.Table:
        """`token_id` (ascending), `lemma`, `pos` and `senses`."""
        return self._uses("sense IS NOT NULL")

    def uses(self, lemmas: Collection[str]) -> pa.Table:
        if len(lemmas) <= FEW_LEMMAS and "all_uses" not in self.__dict__:
            return self._uses(tagged_as(lemmas))
        return self.all_uses.filter(pc.is_in(self.all_uses["lemma"], pa.array(lemmas, pa.string())))

    def transform(self, name: str | None, space: Space) -> Transform:
        """Fitted on the uses of every lemma, so that it does not depend on the words asked for."""
        if name is None:
            return Transform()
        ids, vectors = ids_to_fit_on(self.all_uses), self.session.vectors(space)
        table = self.session.derived.table(
            "transform",
            vectors.files,
            lambda: _to_table(fit_transform(name, vectors, ids)),
            settings=[name, hashlib.sha256(ids.tobytes()).hexdigest()],
        )
        return _from_table(table)

    def _uses(self, condition: str) -> pa.Table:
        if self.selection is None:
            return _NO_USES
        return embedded_tokens(self.session, Rows(self.selection, _COLUMNS, condition), self.spaces)


def tagged_as(lemmas: Collection[str]) -> str:
    return f"sense IS NOT NULL AND lemma_key(lemma) IN {literal_list(sorted(lemmas))}"


class Loaded:
    """The vectors of some tokens in memory: summed over `spaces`, and then transformed."""

    def __init__(
        self, session: Session, spaces: Sequence[Space], transform: Transform, ids: Ids
    ) -> None:
        self._ids, self._transform = np.unique(ids), transform
        self._matrix = session.vectors(spaces[0]).take(self._ids)
        for space in spaces[1:]:
            for rows, batch in session.vectors(space).scan(self._ids):
                self._matrix[rows] += batch

    def __getitem__(self, ids: Ids) -> Matrix:
        return self._transform(self._matrix[np.searchsorted(self._ids, ids)])

    def means(self, groups: Sequence[Ids]) -> Matrix:
        """Float32 (groups, dimension). A transform is affine, so it can follow the mean."""
        rows = (self._matrix[np.searchsorted(self._ids, ids)] for ids in groups)
        return self._transform(np.array([own.mean(axis=0, dtype=np.float64) for own in rows]))


def _to_table(transform: Transform) -> pa.Table:
    """Each array as rows of the dimension's length."""
    arrays = {part.name: getattr(transform, part.name) for part in fields(transform)}
    rows = {name: np.atleast_2d(array.T) for name, array in arrays.items() if array is not None}
    parts = [name for name, matrix in rows.items() for _ in matrix]
    return pa.table({"part": parts, "vector": vector_column(np.vstack(list(rows.values())))})


def _from_table(table: pa.Table) -> Transform:
    parts, rows = np.array(table["part"].to_pylist()), vector_matrix(table["vector"])
    arrays = {str(name): rows[parts == name] for name in np.unique(parts)}
    return Transform(
        **{name: own[0] if name in ("mean", "scale") else own.T for name, own in arrays.items()}
    )
