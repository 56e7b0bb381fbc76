"""Which tokens belong to which word and sense, and their vectors in that order."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from sensebase.errors import StoreError
from sensebase.schema.arrays import Ids, Matrix


@dataclass(frozen=True)
class Groups:
    """Tokens are ordered by word, and so are senses, so that a run of words is a slice of both.

    Attributes:
        ids: (tokens,).
        words: `lemma` and `pos`, a row per word.
        senses: `lemma`, `pos` and `sense`, a row per sense.
        starts: (words + 1,), where each word's tokens begin.
        sense_words: (senses,), each sense's word.
        of_word: (words, tokens), 1 for a use of the word.
        tagged_of_word: (words, tokens), 1 for a use of the word that has a sense.
        of_sense: (senses, tokens), 1 for a use of the sense. A token may have several.
    """

    ids: Ids
    words: pa.Table
    senses: pa.Table
    starts: Ids
    sense_words: Ids
    of_word: csr_array
    tagged_of_word: csr_array
    of_sense: csr_array


def group_tokens(tokens: pa.Table) -> Groups:
    """Group a table of `token_id`, `lemma`, `pos` and `senses`."""
    tokens = tokens.sort_by([(name, "ascending") for name in ("lemma", "pos", "token_id")])
    count = len(tokens)
    starts, word_of = _number(_codes(tokens["lemma"]), _codes(tokens["pos"]))
    keys = pc.list_flatten(tokens["senses"])
    key_rows = pc.list_parent_indices(tokens["senses"]).to_numpy()
    first_keys, sense_of = _number(word_of[key_rows], _codes(keys))
    names = tokens.select(["lemma", "pos"])

    def membership(groups: Ids, rows: Ids, size: int) -> csr_array:
        members = csr_array((np.ones(len(rows)), (groups, rows)), shape=(size, count))
        # A key that a token lists twice is still one use.
        members.data[:] = 1
        return members

    return Groups(
        ids=tokens["token_id"].to_numpy(),
        words=names.take(starts),
        senses=names.take(key_rows[first_keys]).append_column("sense", keys.take(first_keys)),
        starts=np.append(starts, count),
        sense_words=word_of[key_rows[first_keys]],
        of_word=membership(word_of, np.arange(count), len(starts)),
        tagged_of_word=membership(word_of[key_rows], key_rows, len(starts)),
        of_sense=membership(sense_of, key_rows, len(first_keys)),
    )


def _codes(column: pa.ChunkedArray) -> Ids:
    codes: Ids = column.combine_chunks().dictionary_encode("encode").indices.to_numpy()
    return codes.astype(np.int64)


def _number(major: Ids, minor: Ids) -> tuple[Ids, Ids]:
    """Number the distinct pairs as they first appear: each one's first row, each row's number."""
    pairs = major * (minor.max(initial=0) + 1) + minor
    _, first, inverse = np.unique(pairs, return_index=True, return_inverse=True)
    return np.sort(first), np.argsort(np.argsort(first))[inverse]


MEMORY_BYTES = 768 * 2**20
SLICE_ROWS = 2048


@dataclass(frozen=True)
class SortedVectors:
    """`read(start, stop)` gives those rows as float32 (stop - start, dimension)."""

    dimension: int
    read: Callable[[int, int], Matrix]

    def slices(self, start: int, stop: int) -> Iterator[tuple[slice, Matrix]]:
        for low in range(start, stop, SLICE_ROWS):
            high = min(low + SLICE_ROWS, stop)
            yield slice(low, high), self.read(low, high)


@contextmanager
def sort_vectors(
    batches: Iterable[tuple[Ids, Matrix]], count: int, dimension: int
) -> Iterator[SortedVectors]:
    """Put each batch at its rows: in memory if they fit in `MEMORY_BYTES`, or else in a file.

    A word's first component needs its vectors together, and a covariance per word is too large.
    """
    row_bytes = dimension * np.dtype(np.float32).itemsize
    if count * row_bytes <= MEMORY_BYTES:
        matrix = np.empty((count, dimension), np.float32)
        for rows, batch in batches:
            matrix[rows] = batch
        yield SortedVectors(dimension, lambda start, stop: matrix[start:stop])
        return

    def read(start: int, stop: int) -> Matrix:
        file.seek(start * row_bytes)
        values = np.frombuffer(file.read((stop - start) * row_bytes), np.float32)
        return values.reshape(-1, dimension)

    try:
        with tempfile.TemporaryFile(prefix="sensebase-") as file:
            for rows, batch in batches:
                for first, run in _runs(rows, batch):
                    file.seek(first * row_bytes)
                    file.write(run.data)
            yield SortedVectors(dimension, read)
    except OSError as error:
        raise StoreError(
            f"Cannot sort {count * row_bytes / 1e9:.1f} GB of vectors in {tempfile.gettempdir()}: "
            f"{error.strerror}. Set TMPDIR to a folder with room, or select fewer tokens."
        ) from error


def _runs(rows: Ids, batch: Matrix) -> Iterator[tuple[int, Matrix]]:
    """Vectors whose rows follow one another, each run with its first row."""
    order = np.argsort(rows)
    rows, batch = rows[order], batch[order]
    starts = np.flatnonzero(np.diff(rows, prepend=-2) != 1).tolist()
    for start, stop in pairwise([*starts, len(rows)]):
        yield int(rows[start]), batch[start:stop]
