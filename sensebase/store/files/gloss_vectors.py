"""The vectors of an inventory's glosses and examples, embedded on first need and kept.

A row is found by a hash of the model's fingerprint, the layer, the text and its spans, so a stale
copy never answers. Files are never changed, and losing one only costs the time to embed it again.
"""

import hashlib
import json
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import compress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sensebase.errors import StoreError
from sensebase.messages import warn
from sensebase.schema.arrays import Ids, Matrix, Reals, batched, split_like
from sensebase.schema.passages import Passage
from sensebase.store.files import derived, disk
from sensebase.store.files.mapped import MappedFile
from sensebase.store.files.mirror import fetch_derived, mirror_at
from sensebase.store.files.parquet import vector_column, widened
from sensebase.store.log.entries import Model
from sensebase.store.log.pinned import DEFINITION_MODEL
from sensebase.store.sql.session import Session

_KEY = pa.binary(16)
_PASSAGES_PER_FILE = 1000
_QUICK_PASSAGES, _QUICK_PART = 500, 30
# Each lookup of a new word adds a small file. So many of them are merged into one.
_SMALL_FILES, _SMALL_BYTES = 32, 1_000_000


def gloss_vectors(
    session: Session, model: str, layers: Sequence[int], passages: Sequence[Passage]
) -> tuple[Matrix, Matrix]:
    """Each passage's first span, and the mean of its other spans, summed over `layers`.

    Both are float32 (passages, dimension). Spans without a sub-word count as zero vectors.
    """
    record = session.state.encoder(model)
    cache = _GlossCache(session, record, layers)
    distinct = {_name(passage): passage for passage in passages}
    sums = np.zeros((len(distinct), 2 * record.dimension), np.float32)
    keys = cache.keys(distinct)
    is_cached = np.zeros((len(distinct), len(layers)), bool)
    for stored, read in cache.files():
        matches = pc.index_in(stored, keys).fill_null(-1).to_numpy()
        rows = np.flatnonzero(matches >= 0)
        owners, columns = np.divmod(matches[rows], len(layers))
        for column in range(len(layers)):
            # A key may be kept twice, and counts once.
            is_new = (columns == column) & ~is_cached[owners, columns]
            sums[owners[is_new]] += widened(read(rows[is_new]))
            is_cached[owners[is_new], column] = True

    names = list(distinct)
    for part in _in_parts(np.flatnonzero(~is_cached.all(axis=1))):
        vectors = _embed(session, model, layers, [distinct[names[row]] for row in part])
        sums[part] = vectors.sum(axis=1, dtype=np.float32)
        cache.add(cache.keys(names[row] for row in part), vectors.reshape(-1, sums.shape[1]))

    position = {name: row for row, name in enumerate(names)}
    order = [position[_name(passage)] for passage in passages]
    return sums[order, : record.dimension], sums[order, record.dimension :]


def definition_vectors(session: Session, passages: Sequence[Passage]) -> Matrix:
    """(passages, dimension): the sentence encoder's vector of each one's second span."""
    return gloss_vectors(session, DEFINITION_MODEL.name, [DEFINITION_MODEL.layers], passages)[1]


def not_kept(
    session: Session, model: Model, layers: Sequence[int], passages: Sequence[Passage]
) -> list[Passage]:
    """The passages that `gloss_vectors` would have to embed. It reads no vector."""
    cache, distinct = _GlossCache(session, model, layers), {_name(p): p for p in passages}
    kept = pa.chunked_array([stored.combine_chunks() for stored, _ in cache.files()], _KEY)
    is_kept = np.reshape(pc.is_in(cache.keys(distinct), kept), (-1, len(layers)))
    return list(compress(distinct.values(), np.ravel(~is_kept.all(axis=1))))


def _name(passage: Passage) -> str:
    return json.dumps([passage.text, passage.spans])


def _in_parts(missing: Ids) -> list[Ids]:
    if len(missing) > _PASSAGES_PER_FILE:
        warn(f"Embedding {len(missing):,} glosses and examples, which are then kept.")
    # The glosses of one new sentence go in parts that a quick start takes. Otherwise a process
    # that has answered quickly so far would stall, to import torch and load the model again.
    return batched(missing, _QUICK_PART if len(missing) <= _QUICK_PASSAGES else _PASSAGES_PER_FILE)


def _embed(
    session: Session, model: str, layers: Sequence[int], passages: Sequence[Passage]
) -> Reals:
    """(passages, layers, 2 × dimension), already rounded as it will be kept."""
    encoded = session.embedder(model, passages, layers)
    words = np.stack([encoded.words[layer] for layer in layers], axis=1)
    words[~encoded.found] = 0
    parts = split_like(words, (passage.spans for passage in passages))
    vectors = np.stack([np.hstack([p[0], p[1:].sum(axis=0) / max(1, len(p) - 1)]) for p in parts])
    fits = np.abs(vectors).max() < np.finfo(np.float16).max
    return vectors.astype(np.float16 if fits else np.float32)


def gloss_file_prefix(fingerprint: str) -> str:
    return "glosses-" + hashlib.sha256(fingerprint.encode()).hexdigest()[:16]


class _GlossCache:
    """The derived files that hold one model's gloss vectors."""

    def __init__(self, session: Session, model: Model, layers: Sequence[int]) -> None:
        self._derived, self._prefix = session.derived, gloss_file_prefix(str(model.fingerprint))
        self._salts = [f"{model.fingerprint} {layer} " for layer in layers]
        fetch_derived(session.root, self._derived.folder / self._prefix)

    def keys(self, names: Iterable[str]) -> pa.Array:
        """For each passage's name, a key for each layer."""
        salted = ((salt + name).encode() for name in names for salt in self._salts)
        return pa.array([hashlib.sha256(text).digest()[:16] for text in salted], _KEY)

    def files(self) -> Iterator[tuple[pa.ChunkedArray, Callable[[Ids], Reals]]]:
        """Each one's keys, and what reads some of its rows. A damaged one is deleted."""
        yield from ((keys, vectors.__getitem__) for keys, vectors in self._derived.unsaved_glosses)
        mapped, paths = self._derived.mapped_glosses, self._paths()
        for merged in mapped.keys() - set(paths):
            mapped.pop(merged, None)
        for path in paths:
            try:
                derived.check(path)
                file = mapped[path] = mapped.get(path) or MappedFile(path)
            except (OSError, StoreError) as error:
                # An error of the system, such as too many open files, says nothing of the file.
                if getattr(error.__cause__ or error, "errno", None) is None:
                    disk.discard(path)
            else:
                yield file.keys, file.read

    def add(self, keys: pa.Array, vectors: Reals) -> None:
        table = pa.table({"key": keys, "vector": vector_column(vectors)})
        if not self._write(table):
            self._derived.unsaved_glosses.append((table["key"], vectors))
            return
        # Another process may be merging the same files. At worst a row is then kept twice.
        with suppress(OSError, pa.ArrowException):
            small = [path for path in self._paths() if path.stat().st_size < _SMALL_BYTES]
            # A mirror would fetch again the files that were merged.
            if len(small) >= _SMALL_FILES and not mirror_at(self._derived.folder.parent):
                tables = {path: derived.read(path) for path in small}
                alike = [path for path in small if tables[path].schema.types == table.schema.types]
                if self._write(pa.concat_tables(tables[path] for path in alike)):
                    for path in alike:
                        disk.discard(path)

    def _paths(self) -> list[Path]:
        return sorted(self._derived.folder.glob(f"{self._prefix}-*.parquet"))

    def _write(self, table: pa.Table) -> bool:
        path = self._derived.folder / f"{self._prefix}-{uuid.uuid4().hex}.parquet"
        return derived.save(path, table)
