"""What a commit can hold. A change here is a change of format."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np

from sensebase.errors import QueryError
from sensebase.schema.arrays import Ids, Mask
from sensebase.schema.layers import Mix
from sensebase.schema.tables import FORMAT_VERSION, id_column

# Half-open [start, stop] pairs of ids, ascending.
Ranges = Sequence[Sequence[int]]

PART = "part of "
# The operation of a commit that holds the whole state, so that those before it can be erased.
FORGET = "forget"
# That of an empty commit, which a repair put in the place of one that it could not restore.
LOST = "lost"


class Space(NamedTuple):
    """Vectors that can be compared. Word vectors have no `pooling`."""

    model: str
    layer: int
    pooling: str | None = None

    @property
    def table(self) -> str:
        return "embeddings" if self.pooling is None else "sentence_embeddings"

    @property
    def stored(self) -> Space:
        """Itself, or for a mix of layers the highest, which has the same tokens or more."""
        mix = Mix.named(self.model)
        return self._replace(model=mix.model) if mix else self

    def refuse_mix(self, action: str) -> None:
        if self != self.stored:
            raise QueryError(f"{self.model} is not stored, so it cannot {action}. Give one layer.")

    def __str__(self) -> str:
        pooled = f", {self.pooling} pooling" if self.pooling else ""
        layer = f", layer {self.layer}" if self == self.stored else ""
        return self.model + layer + pooled


@dataclass(frozen=True, slots=True)
class Partition:
    """What all the rows of a file share. `name` is an inventory's or a label set's."""

    table: str
    corpus: str | None = None
    model: str | None = None
    layer: int | None = None
    pooling: str | None = None
    name: str | None = None

    @property
    def space(self) -> Space | None:
        if self.model is None or self.layer is None or self.table == "sense_spaces":
            return None
        return Space(self.model, self.layer, self.pooling)

    @property
    def id_column(self) -> str | None:
        return id_column(self.table)

    @property
    def is_text(self) -> bool:
        """Whether its rows come with the text, and not from a model or under a name."""
        return self.corpus is not None and self.model is None and self.name is None

    @property
    def is_labels(self) -> bool:
        return self.table == "labels"

    @property
    def is_recomputable(self) -> bool:
        """Whether its rows are a model's vectors, or the words that it skipped."""
        return self.model is not None and self.id_column is not None

    def request(self, rows: int) -> list[Request]:
        """What marks a partition of vectors as unfinished until it has so many rows."""
        if (space := self.space) is None:
            return []
        tokens, pools = ("none", [space.pooling]) if space.pooling else ("all", [])
        return [Request(space.model, [space.layer], tokens, pools, self.corpus, rows=rows)]


@dataclass(frozen=True, slots=True)
class DataFile:
    """An immutable Parquet file, with the inclusive range of its token or sentence ids.

    Among label files, the higher `revision` wins.
    """

    path: str
    partition: Partition
    rows: int
    bytes: int
    sha256: str
    min_id: int | None = None
    max_id: int | None = None
    dtype: str | None = None
    revision: int = 0

    @property
    def key(self) -> Hashable:
        return self.path

    @property
    def id_range(self) -> tuple[int, int]:
        """Inclusive, and empty for a table without ids."""
        return (0, -1) if self.min_id is None or self.max_id is None else (self.min_id, self.max_id)

    @property
    def is_full(self) -> bool:
        """Whether it has every id in its range, so that it need not be read to know them."""
        return self.rows == self.id_range[1] - self.id_range[0] + 1

    def overlaps(self, low: int, high: int) -> bool:
        first, last = self.id_range
        return max(first, low) <= min(last, high)


@dataclass(frozen=True, slots=True)
class StoredSource:
    """A source of text, and the ids that it owns.

    `units` counts the sentences or aligned rows stored, which is all of them if `complete`.
    `tagged` counts its tokens with a gold sense. Text that is only some of a source's, as after
    an extract, has `PART` in front of its `content_hash`. `corrected_meta` are the keys whose
    values from the source have been overwritten here.
    """

    corpus: str
    name: str
    content_hash: str
    options: Mapping[str, Any]
    origin: str | None = None
    units: int = 0
    complete: bool = False
    sentences: Ranges = ()
    tokens: Ranges = ()
    targets: int = 0
    tagged: int = 0
    languages: Sequence[str] = ()
    corrected_meta: Sequence[str] = ()

    @property
    def key(self) -> Hashable:
        return (self.corpus, self.name)

    @property
    def is_part(self) -> bool:
        return self.content_hash.startswith(PART)

    def extended(self, text: StoredSource) -> StoredSource:
        """With the ids and counts of more text."""
        return replace(
            self,
            sentences=merged([*self.sentences, *text.sentences]),
            tokens=merged([*self.tokens, *text.tokens]),
            targets=self.targets + text.targets,
            tagged=self.tagged + text.tagged,
            languages=sorted({*self.languages, *text.languages}),
        )

    def as_part(self) -> StoredSource:
        """Marked as only some of its file's text, which no later ingest of the file completes."""
        content_hash = PART + self.content_hash.removeprefix(PART)
        return replace(self, content_hash=content_hash, units=size(self.sentences), complete=True)


@dataclass(frozen=True, slots=True)
class Model:
    """A name bound to a fingerprint. Vectors computed elsewhere have neither it nor a source."""

    name: str
    dimension: int
    layers: int
    source: str | None = None
    revision: str | None = None
    fingerprint: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def key(self) -> Hashable:
        return self.name


@dataclass(frozen=True, slots=True)
class Request:
    """Vectors that were asked for. It stays in the log until none of them is missing.

    `sentences` narrows it to the sources of one ingest, and `like` to another model's rows.
    For vectors lost to damage, `rows` is how many their corpus had at that layer.
    `sample` describes the words and the sample that it is narrowed to.
    """

    model: str
    layers: Sequence[int]
    tokens: str = "all"
    pools: Sequence[str] = ()
    corpus: str | None = None
    where: str | None = None
    like: str | None = None
    sentences: Ranges | None = None
    rows: int | None = None
    sample: str | None = None

    @property
    def key(self) -> Hashable:
        ranges = None if self.sentences is None else tuple(map(tuple, self.sentences))
        scope = (self.corpus, self.where, self.like, ranges, self.rows, self.sample)
        return (self.model, tuple(self.layers), self.tokens, tuple(self.pools), scope)


@dataclass(frozen=True, slots=True)
class Default:
    """The model and layer that answer when none is named."""

    model: str
    layer: int
    key = None


@dataclass(frozen=True, slots=True)
class NextIds:
    """Every id below these has been reserved, and is never given out again."""

    sentence: int = 0
    token: int = 0
    key = None


@dataclass(frozen=True, slots=True)
class Sweep:
    """Files that are about to be deleted, and that no commit may name any more."""

    paths: Sequence[str]

    @property
    def key(self) -> Hashable:
        return tuple(self.paths)


@dataclass(frozen=True, slots=True)
class Ancestor:
    """Another store's commit, by its digest, that this store has merged or was extracted from.

    Attributes:
        version: the commit of this store that did so.
        rename: the names that the merge gave to the other store's.
        tokens: of an extract, the tokens whose labels it took.
    """

    commit: str
    version: int = 0
    rename: Mapping[str, str] = field(default_factory=dict)
    tokens: Ranges | None = None

    @property
    def key(self) -> Hashable:
        return (self.commit, tuple(sorted(self.rename.items())))


# A state holds one entry of a kind for each `key`.
Entry = DataFile | StoredSource | Model | Request | Default | NextIds | Sweep | Ancestor


@dataclass(frozen=True)
class Change:
    """One commit: `remove` is applied first, then `put`, which replaces entries of the same key.

    Attributes:
        command: the user's call that made it, without local paths.
        summary: what it changed, where the numbers of rows in its files would not tell.
        undoes: the commit whose labels it takes back.
        previous: the digest of the commit that it follows, or for the first the store's id.
        erased: the digest that it had, if only its place in the log is left.
        digest: what names it in every copy of the store, once it is written.
        is_sealed: whether its file has a checksum. Format 1 may have none.
    """

    operation: str
    put: Sequence[Entry] = ()
    remove: Sequence[Entry] = ()
    time: datetime = field(default_factory=lambda: datetime.now(UTC))
    command: str | None = None
    summary: str | None = None
    undoes: int | None = None
    previous: str | None = None
    erased: str | None = None
    digest: str | None = None
    is_sealed: bool = False
    format: int = FORMAT_VERSION

    @property
    def added_files(self) -> list[DataFile]:
        return [entry for entry in self.put if isinstance(entry, DataFile)]

    @property
    def removed_files(self) -> list[DataFile]:
        return [entry for entry in self.remove if isinstance(entry, DataFile)]


def merged(ranges: Ranges) -> list[list[int]]:
    """The same ids in the fewest ranges, ascending."""
    result: list[list[int]] = []
    for start, stop in sorted(map(tuple, ranges)):
        if result and start <= result[-1][1]:
            result[-1][1] = max(stop, result[-1][1])
        elif start < stop:
            result.append([start, stop])
    return result


def runs(ids: Ids) -> list[list[int]]:
    """The fewest ranges that hold just these ids."""
    ids = np.unique(ids)
    is_first = np.diff(ids, prepend=-2) > 1
    starts, stops = ids[is_first], ids[np.roll(is_first, -1)] + 1
    ranges: list[list[int]] = np.column_stack([starts, stops]).tolist()
    return ranges


def within(ids: Ids, ranges: Ranges) -> Mask:
    edges = np.array(merged(ranges), np.int64).reshape(-1)
    return (np.searchsorted(edges, ids, side="right") % 2).astype(bool)


def size(ranges: Ranges) -> int:
    return sum(stop - start for start, stop in ranges)
