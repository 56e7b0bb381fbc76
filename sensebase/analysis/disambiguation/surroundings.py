"""The stored vectors of the words around a target: in its sentence, and in those nearby."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from sensebase.analysis.disambiguation.evidence import Targets
from sensebase.analysis.rows import has_vectors
from sensebase.analysis.transforms import Transform
from sensebase.schema.arrays import Ids, Matrix
from sensebase.schema.quoting import literal
from sensebase.store.entries import Space
from sensebase.store.sense_vectors import add_rows
from sensebase.store.session import Session

SENTENCES_EACH_SIDE = 5


class Surroundings:
    """The sums of the stored words of `sentence_ids` and of their neighbours in a document.

    Text without a document, such as the rows of a concordance, has no neighbours.
    """

    def __init__(
        self,
        session: Session,
        spaces: Sequence[Space],
        transform: Transform,
        corpus: str | None,
        sentence_ids: Ids,
    ) -> None:
        offsets = np.arange(-SENTENCES_EACH_SIDE, SENTENCES_EACH_SIDE + 1)
        self._offsets = offsets[offsets != 0]
        self._ids = np.unique(sentence_ids[:, None] + offsets)
        words = session.query(
            "SELECT token_id, sentence_id, if(document IS NULL, -1 - sentence_id,"
            " dense_rank() OVER (ORDER BY source, dataset, document, language)) AS document"
            f" FROM occurrences WHERE corpus = {literal(corpus)}"
        )
        tokens, sentences, documents = (column.to_numpy() for column in words.columns)
        kept = np.isin(sentences, self._ids)
        kept[kept] = has_vectors(session, tokens[kept], spaces)
        owners = np.searchsorted(self._ids, sentences[kept])
        self._documents = np.zeros(len(self._ids), np.int64)
        self._documents[owners] = documents[kept]

        sums = np.zeros((len(self._ids), session.vectors(spaces[0]).dimension), np.float32)
        for space in spaces:
            for rows, batch in session.vectors(space).scan(tokens[kept]):
                add_rows(sums, owners[rows], batch)
        self._sizes = np.bincount(owners, minlength=len(self._ids)).astype(np.float32)[:, None]
        sums /= np.maximum(self._sizes, 1)
        self._sums = transform(sums) * self._sizes

    def of(self, vectors: Matrix, sentence_ids: Ids) -> Targets:
        """`vectors` are the targets' own, already transformed."""
        own = np.searchsorted(self._ids, sentence_ids)
        others = np.where(self._sizes[own] > 1, self._sums[own] - vectors, np.float32(0))
        around = np.zeros_like(vectors)
        for offset in self._offsets:
            same = self._documents[own + offset] == self._documents[own]
            around[same] += self._sums[own[same] + offset]
        return Targets(vectors, others, around)
