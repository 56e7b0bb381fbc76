"""The mean or concatenation of several layers, made as they are read or embedded."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sensebase.schema.arrays import Ids, Matrix
from sensebase.schema.layers import Mix
from sensebase.schema.passages import Embedder, Encoded, Passage
from sensebase.store.files.vectors import Vectors
from sensebase.store.log.entries import Space
from sensebase.store.log.state import State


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

    def has(self, ids: Ids) -> NDArray[np.bool_]:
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
    return replace(
        encoded,
        words={top: _joined(mix, [encoded.words[layer] for layer in mix.layers])},
        sentences={
            (top, pool): _joined(mix, [encoded.sentences[layer, pool] for layer in mix.layers])
            for pool in pools
        },
    )


def _joined(mix: Mix, layers: Sequence[Matrix]) -> Matrix:
    joined: Matrix = np.mean(layers, axis=0) if mix.kind == "mean" else np.hstack(layers)
    return joined
