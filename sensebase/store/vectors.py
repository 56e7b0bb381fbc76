"""Reading stored vectors by id."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sensebase.schema.errors import QueryError
from sensebase.schema.passages import Ids, Matrix
from sensebase.schema.tables import TABLES
from sensebase.store.entries import DataFile, Space
from sensebase.store.files import open_file, read_ids, vector_matrix
from sensebase.store.state import State


class Vectors:
    """The vectors of one space: of tokens, or of sentences if it has a pooling."""

    def __init__(self, root: Path, state: State, space: Space) -> None:
        self.space = space
        self.dimension = state.models[space.model].dimension
        self.files = state.spaces.get(space, [])
        self._root = root

    def ids(self) -> Ids:
        """Every id that has a vector, ascending."""
        return np.sort(read_ids(self._root, self.files))

    def has(self, ids: Ids) -> NDArray[np.bool_]:
        # A file with as many rows as its range has ids holds them all, and need not be read.
        held, sparse = [], []
        for file in self._files_for(np.sort(ids)):
            low, high = file.id_range
            if file.rows == high - low + 1:
                held.append(np.arange(low, high + 1))
            else:
                sparse.append(file)
        return np.isin(ids, np.concatenate([*held, read_ids(self._root, sparse)]))

    def scan(self, ids: Ids) -> Iterator[tuple[Ids, Matrix]]:
        """Stream the vectors of `ids` in storage order, a few thousand at a time.

        Yields (rows, vectors): positions in `ids`, and float32 (len(rows), dimension). An id may
        repeat, and then each of its positions comes up. Ids without a vector never do.
        """
        order = np.argsort(ids, kind="stable")
        wanted = ids[order]
        for file in self._files_for(wanted):
            with open_file(self._root, file) as parquet:
                stored = parquet.read(TABLES[file.partition.table].names[:1])[0].to_numpy()
                first = np.searchsorted(wanted, stored, side="left")
                counts = np.searchsorted(wanted, stored, side="right") - first
                stop = 0
                for group in range(parquet.num_row_groups):
                    start, stop = stop, stop + parquet.metadata.row_group(group).num_rows
                    hit = counts[start:stop] > 0
                    if not hit.any():
                        continue
                    column = parquet.read_row_group(group, ["vector"], use_threads=False)[0]
                    vectors = vector_matrix(column, None if hit.all() else hit)
                    rows, repeats = first[start:stop][hit], counts[start:stop][hit]
                    if repeats.max() > 1:
                        vectors = np.repeat(vectors, repeats, axis=0)
                        skipped = np.cumsum(repeats) - repeats
                        rows = np.repeat(rows - skipped, repeats) + np.arange(len(vectors))
                    yield order[rows], vectors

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

    def _files_for(self, ascending: Ids) -> list[DataFile]:
        lows = np.searchsorted(ascending, [file.id_range[0] for file in self.files], side="left")
        highs = np.searchsorted(ascending, [file.id_range[1] for file in self.files], side="right")
        return [file for file, held in zip(self.files, highs - lows, strict=True) if held]
