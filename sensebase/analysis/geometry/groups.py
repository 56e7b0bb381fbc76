"""Which tokens belong to which word and sense, and their vectors in that order."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from sensebase.schema.arrays import Ids, Matrix
from sensebase.store.files.vectors import Vectors


@dataclass(frozen=True)
class Groups:
    """Tokens are ordered by word, and so are senses, so that a run of words is a slice of both.

    Attributes:
        ids: (tokens,).
        words: `lemma` and `pos`, a row per word.
        senses: `lemma`, `pos` and `sense`, a row per sense.
        starts: (words + 1,), where each word's tokens begin.
        sense_words: (senses,), each sense's word.
        of_word: (words, tokens), true for a use of the word.
        tagged_of_word: (words, tokens), true for a use of the word that has a sense.
        of_sense: (senses, tokens), true for a use of the sense. A token may have several.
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
    """Group a table of `token_id`, which ascends, `lemma`, `pos` and `senses`."""
    # Sorting the table itself would copy all its text.
    words = _paired(_ranks(tokens["lemma"]), _ranks(tokens["pos"]))
    order, count = np.argsort(words, kind="stable"), len(tokens)
    starts = np.flatnonzero(np.diff(words[order], prepend=-1))
    word_of = np.repeat(np.arange(len(starts)), np.diff(starts, append=count))
    names = tokens.select(["lemma", "pos"]).take(order[starts])

    keys, places = pc.list_flatten(tokens["senses"]), np.empty(count, np.int64)
    places[order] = np.arange(count)
    key_rows = places[pc.list_parent_indices(tokens["senses"]).to_numpy()]
    del words, places
    key_order = np.argsort(key_rows, kind="stable")
    key_rows = key_rows[key_order]
    first_keys, sense_of = _number(_paired(word_of[key_rows], _ranks(keys)[key_order]))
    sense_words = word_of[key_rows[first_keys]]

    def membership(groups: Ids, rows: Ids, size: int) -> csr_array:
        # As booleans, a key that a token lists twice is still one use.
        return csr_array((np.ones(len(rows), bool), (groups, rows)), shape=(size, count))

    return Groups(
        ids=tokens["token_id"].to_numpy()[order],
        words=names,
        senses=names.take(sense_words).append_column("sense", keys.take(key_order[first_keys])),
        starts=np.append(starts, count),
        sense_words=sense_words,
        of_word=membership(word_of, np.arange(count), len(starts)),
        tagged_of_word=membership(word_of[key_rows], key_rows, len(starts)),
        of_sense=membership(sense_of, key_rows, len(first_keys)),
    )


def _ranks(column: pa.ChunkedArray) -> Ids:
    """Each value's place among the distinct ones in ascending order, with null last."""
    distinct = column.unique().sort()
    ranks: Ids = pc.index_in(column, distinct).to_numpy().astype(np.int64)
    return ranks


def _paired(major: Ids, minor: Ids) -> Ids:
    pairs: Ids = major * (minor.max(initial=0) + 1) + minor
    return pairs


def _number(values: Ids) -> tuple[Ids, Ids]:
    """Number the distinct values as they first appear: each one's first row, each row's number."""
    _, first, inverse = np.unique(values, return_index=True, return_inverse=True)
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
    return SortedVectors(width, lambda start, stop: apply(vectors.take(ids[start:stop])))
