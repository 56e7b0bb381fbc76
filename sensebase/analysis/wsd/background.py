"""What `best` takes from other words: a standardisation, synsets' means, and a target's context."""

import time
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sensebase.analysis.transforms import Moments, Transform
from sensebase.analysis.uses import has_vectors
from sensebase.analysis.wsd.glosses import gloss_passage
from sensebase.analysis.wsd.lexicon import Training, summed_vectors
from sensebase.analysis.wsd.nearest import Targets
from sensebase.messages import warn
from sensebase.schema.arrays import Ids, Matrix, add_rows, unit_rows
from sensebase.schema.quoting import literal
from sensebase.store.files.gloss_vectors import gloss_vectors
from sensebase.store.files.parquet import vector_column, vector_matrix
from sensebase.store.log.entries import Space
from sensebase.store.sql.session import Session

# With fewer training uses, a fixed sample of the inventory's glosses sets the mean and the scale.
ENOUGH_USES = 200
SAMPLED_GLOSSES = 100
# A variance is drawn toward the median dimension's as if that had so many vectors behind it.
_PRIOR_VECTORS = 10
_USES_AT_ONCE = 20_000
_SECONDS_BETWEEN_NOTICES = 3


class Background:
    """It depends on the training uses and the inventory, and never on the words asked about."""

    def __init__(self, training: Training, spaces: Sequence[Space], inventory: str) -> None:
        self._training, self._spaces, self._inventory = training, spaces, inventory
        self.has_corpus = len(training.all_uses) >= ENOUGH_USES
        # Which uses count also depends on any other spaces that are compared with these.
        table = training.derived("background", self._compute, spaces, training.checksum, inventory)
        self._vectors = vector_matrix(table["vector"])
        self._rows = {name: row for row, name in enumerate(table["name"].to_pylist())}
        self.transform = Transform(self._vectors[0], scale=self._vectors[1])

    def direction(self, kind: str, names: Iterable[str | None]) -> Matrix:
        """(dimension,): the sum of the unit vectors of those of `names` that have uses."""
        rows = (self._rows.get(f"{kind} {name}") for name in names if name is not None)
        total: Matrix = self._vectors[[row for row in rows if row is not None]].sum(axis=0)
        return total

    def _compute(self) -> pa.Table:
        session, ids = self._training.session, self._training.all_uses["token_id"].to_numpy()
        dimension = session.vectors(self._spaces[0]).dimension
        synsets, categories, rows, owners = self._synsets()
        sums, moments = np.zeros((len(synsets), dimension)), Moments(dimension, covariance=False)
        noticed = -np.inf
        for start in range(0, len(ids), _USES_AT_ONCE):
            if len(ids) > _USES_AT_ONCE and time.monotonic() - noticed >= _SECONDS_BETWEEN_NOTICES:
                noticed = time.monotonic()
                warn(f"Reading the training uses once, for `best`: {len(ids) - start:,} to go.")
            part = ids[start : start + _USES_AT_ONCE]
            vectors = summed_vectors(session, self._spaces, part)
            moments.add(vectors)
            inside = (start <= rows) & (rows < start + len(part))
            add_rows(sums, owners[inside], vectors[rows[inside] - start])
        if not self.has_corpus:
            moments = self._gloss_moments(dimension)

        variances = moments.count * moments.variances
        variances += _PRIOR_VECTORS * (np.median(moments.variances) or 1)
        scale = np.sqrt((moments.count + _PRIOR_VECTORS) / variances)
        means = sums / np.bincount(owners, minlength=len(synsets))[:, None]
        units = unit_rows(((means - moments.mean) * scale).astype(np.float32))
        kinds, members = np.unique(np.array(categories, str), return_inverse=True)
        classes = np.zeros((len(kinds), dimension), np.float32)
        add_rows(classes, members, units)
        names = [
            "mean",
            "scale",
            *(f"synset {s}" for s in synsets),
            *(f"category {k}" for k in kinds),
        ]
        matrix = np.vstack([moments.mean, scale, units, unit_rows(classes)], dtype=np.float32)
        return pa.table({"name": names, "vector": vector_column(matrix)})

    def _synsets(self) -> tuple[list[str], list[str], Ids, Ids]:
        """The synsets with uses and their categories, and which row of the uses has which."""
        senses = self._training.all_uses["senses"].combine_chunks()
        # A wordnet of another language shares synsets with the one that the corpus is tagged from.
        inventory = literal(self._inventory)
        listed = self._training.session.query(
            "SELECT sense, synset, coalesce(category, '') AS category FROM senses"
            f" WHERE synset IN (SELECT synset FROM senses WHERE inventory = {inventory})"
            f" OR synset IN (SELECT unnest(related) FROM senses WHERE inventory = {inventory})"
            f" ORDER BY inventory <> {inventory}, inventory, sense"
        )
        places = pc.index_in(senses.flatten(), listed["sense"].combine_chunks())
        rows = pc.list_parent_indices(senses).filter(places.is_valid()).to_numpy()
        used = listed.take(places.drop_null())
        synsets = used["synset"].combine_chunks().dictionary_encode()
        owners = synsets.indices.to_numpy().astype(np.int64)
        categories = used["category"].take(np.unique(owners, return_index=True)[1])
        return synsets.dictionary.to_pylist(), categories.to_pylist(), rows, owners

    def _gloss_moments(self, dimension: int) -> Moments:
        session, layers = self._training.session, [space.layer for space in self._spaces]
        sample = session.query(
            "SELECT lemma, synonyms, gloss FROM senses"
            f" WHERE inventory = {literal(self._inventory)}"
            f" ORDER BY sha256(sense), sha256(lemma), pos LIMIT {SAMPLED_GLOSSES}"
        )
        passages = [gloss_passage(*row.values()) for row in sample.to_pylist()]
        moments = Moments(dimension, covariance=False)
        moments.add(np.vstack(gloss_vectors(session, self._spaces[0].model, layers, passages)))
        return moments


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

    def of(self, vectors: Matrix, top_layer: Matrix, sentence_ids: Ids) -> Targets:
        """`vectors` are those of the target words, already transformed."""
        rows = np.searchsorted(self._ids, sentence_ids)
        others = np.where(self._sizes[rows] > 1, self._sums[rows] - vectors, np.float32(0))
        around = np.zeros_like(vectors)
        for offset in self._offsets:
            same = self._documents[rows + offset] == self._documents[rows]
            around[same] += self._sums[rows[same] + offset]
        return Targets(vectors, others, around, top_layer)
