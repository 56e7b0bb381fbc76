"""Which tokens belong to which word and sense, and their vectors in that order."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from sensebase.schema.arrays import Ids, Matrix
from sensebase.store.files.vectors import Vectors
from sensebase.store.index.groups import FileGroup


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


@dataclass(frozen=True)
class SortedVectors:
    """`read(start, stop)` gives those rows as float32 (stop - start, dimension)."""

    dimension: int
    read: Callable[[int, int], Matrix]


def sort_vectors(
    vectors: Vectors, ids: Ids, apply: Callable[[Matrix], Matrix], width: int
) -> SortedVectors:
    """The vectors of `ids` in that order, which `apply` brings to `width` dimensions.

    A word's first component needs its vectors together, and a covariance per word is too large.
    Each file is ordered by word too, so all are read from start to end, side by side.
    """
    group, order = FileGroup.of(vectors, vectors.files), np.argsort(ids)
    found, places = group.rows_of(ids[order])
    rows = np.empty(len(ids), np.int64)
    rows[order[places]] = found
    return SortedVectors(width, lambda start, stop: apply(group.gather(rows[start:stop])[1]))
