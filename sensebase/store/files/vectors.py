"""Reading stored vectors by id. A mean or concatenation of layers is made as it is read."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from pathlib import Path

import numpy as np

from sensebase.errors import QueryError
from sensebase.schema.arrays import Ids, Mask, Matrix, batched
from sensebase.schema.layers import Mix
from sensebase.schema.passages import Embedder, Encoded, Passage
from sensebase.store.files.checks import check_files
from sensebase.store.files.mapped import MappedFile, map_stored
from sensebase.store.files.mirror import mirror_at
from sensebase.store.files.parquet import VECTOR_GROUP_ROWS, widened
from sensebase.store.log.entries import DataFile, Space
from sensebase.store.log.state import State

# Linux allows a process 65,530 mappings.
_MOST_MAPPED = 8192


class Vectors:
    """The vectors of one space: of tokens, or of sentences if it has a pooling.

    Attributes:
        device: where they are searched, as PyTorch names it. None is a GPU if there is one.
    """

    def __init__(self, root: Path, state: State, space: Space, device: str | None = None) -> None:
        self.space, self.device = space, device
        self.dimension = state.encoder(space.model).dimension
        self.files = state.spaces.get(space, [])
        self.root = root

    @cached_property
    def mapped(self) -> Callable[[DataFile], MappedFile]:
        return lru_cache(_MOST_MAPPED)(partial(map_stored, self.root))

    def __getstate__(self) -> dict[str, object]:
        """Another process maps the files for itself."""
        return {name: value for name, value in vars(self).items() if name != "mapped"}

    def has(self, ids: Ids) -> Mask:
        order = np.argsort(ids, kind="stable")
        wanted, present = ids[order], np.zeros(len(ids), bool)
        for file, reach in self._reaches(wanted).items():
            present[order[reach]] |= file.is_full or self.mapped(file).rows_of(wanted[reach]) >= 0
        return present

    def scan(self, ids: Ids) -> Iterator[tuple[Ids, Matrix]]:
        """Stream the vectors of `ids` in storage order, a few thousand at a time.

        Yields (rows, vectors): positions in `ids`, and float32 (len(rows), dimension). An id may
        repeat, and then each of its positions comes up. Ids without a vector never do.
        """
        order = np.argsort(ids, kind="stable")
        wanted = ids[order]
        reaches = self._reaches(wanted)
        self.prefetch(list(reaches))
        for file, reach in reaches.items():
            mapped = self.mapped(file)
            stored = mapped.rows_of(wanted[reach])
            kept = np.flatnonzero(stored >= 0)
            kept = kept[np.argsort(stored[kept], kind="stable")]
            for batch in batched(kept, VECTOR_GROUP_ROWS):
                yield order[reach][batch], widened(mapped.read(stored[batch]))

    def take(self, ids: Ids) -> Matrix:
        """Float32 (len(ids), dimension), in the order of `ids`. Each must have a vector."""
        matrix = np.empty((len(ids), self.dimension), np.float32)
        filled = np.zeros(len(ids), bool)
        for rows, vectors in self.scan(ids):
            matrix[rows] = vectors
            filled[rows] = True
        if not filled.all():
            kind = "Sentence" if self.space.pooling else "Token"
            raise QueryError(f"{kind} {ids[~filled][0]} has no vector from {self.space}.")
        return matrix

    def prefetch(self, files: list[DataFile]) -> None:
        """A remote store's files come sooner together than one at a time, as they are mapped."""
        if mirror_at(self.root):
            check_files(self.root, files)

    def _reaches(self, ascending: Ids) -> dict[DataFile, slice]:
        """Each file that may hold some of the ids, and which."""
        lows = np.searchsorted(ascending, [file.id_range[0] for file in self.files], side="left")
        highs = np.searchsorted(ascending, [file.id_range[1] for file in self.files], side="right")
        return {self.files[n]: slice(lows[n], highs[n]) for n in np.flatnonzero(lows < highs)}


def vectors_of(root: Path, state: State, space: Space, device: str | None) -> Vectors:
    if mix := Mix.named(space.model):
        return MixedVectors(root, state, space, device, mix)
    return Vectors(root, state, space, device)


class MixedVectors(Vectors):
    """A token has a vector if it has one in every layer. `files` are those of all the layers."""

    def __init__(
        self, root: Path, state: State, space: Space, device: str | None, mix: Mix
    ) -> None:
        super().__init__(root, state, space, device)
        self._mix = mix
        self._layers = [
            Vectors(root, state, Space(mix.model, n, space.pooling)) for n in mix.layers
        ]
        self.files = [file for layer in self._layers for file in layer.files]

    def has(self, ids: Ids) -> Mask:
        return np.asarray(np.all([layer.has(ids) for layer in self._layers], axis=0))

    def scan(self, ids: Ids) -> Iterator[tuple[Ids, Matrix]]:
        present, (first, *others) = np.flatnonzero(self.has(ids)), self._layers
        for places, batch in first.scan(ids[present]):
            rows = present[places]
            yield rows, _joined(self._mix, [batch, *(layer.take(ids[rows]) for layer in others)])


def embed_with_mixes(
    embedder: Embedder,
    model: str,
    passages: Sequence[Passage],
    layers: Sequence[int],
    pools: Sequence[str] = (),
) -> Encoded:
    """As the `embedder`, which knows only stored models."""
    if (mix := Mix.named(model)) is None:
        return embedder(model, passages, layers, pools)
    encoded, top = embedder(mix.model, passages, mix.layers, pools), mix.layers[-1]
    words = _joined(mix, [encoded.words[layer] for layer in mix.layers])
    pooled = {(top, pool): [encoded.sentences[n, pool] for n in mix.layers] for pool in pools}
    sentences = {key: _joined(mix, parts) for key, parts in pooled.items()}
    return replace(encoded, words={top: words}, sentences=sentences)


def _joined(mix: Mix, layers: Sequence[Matrix]) -> Matrix:
    joined: Matrix = np.mean(layers, axis=0) if mix.kind == "mean" else np.hstack(layers)
    return joined
