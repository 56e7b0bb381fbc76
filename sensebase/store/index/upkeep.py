"""Keeping an index in step with its space: what to build, and what to clear away."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sensebase.progress import Advance
from sensebase.store.files import disk
from sensebase.store.files.vectors import Vectors
from sensebase.store.index.building import (
    build_segment,
    extend_segment,
    has_enough_lists,
    is_clustered,
)
from sensebase.store.index.faiss_process import run_with_faiss
from sensebase.store.index.groups import FileGroup
from sensebase.store.index.probing import StoredProber
from sensebase.store.index.segments import (
    FOLDER,
    Covered,
    Segment,
    cover,
    folder_of,
    read_segment,
    read_segments,
    segment_names,
)
from sensebase.store.log.entries import DataFile, Space
from sensebase.store.log.state import State

# Up to here an exact search takes a twentieth of a second, and nobody need wait for an index.
LARGE_ROWS = 50_000
# A segment's codes are in memory while it is built.
_SEGMENT_ROWS = 1_000_000
_MERGED_AT_ONCE = 3
# Once there is an index, an exact search of more rows than this would be most of a search's time.
_FEWEST_UNINDEXED, _UNINDEXED_SHARE = 1000, 0.005


@dataclass(frozen=True)
class Plan:
    """Index `files`, and then discard the `replaced` segments.

    Attributes:
        host: a segment for them to join. If it does not suit them, they get segments of their own.
    """

    vectors: Vectors
    files: Sequence[DataFile] = ()
    replaced: Sequence[Segment] = ()
    host: Covered | None = None

    @property
    def rows(self) -> int:
        return sum(file.rows for file in self.files)

    def run(self, advance: Advance) -> None:
        if not self.files:
            return
        # A read-only store should fail now, and not after the long build.
        folder = folder_of(self.vectors.root, self.vectors.space)
        with disk.writing(self.vectors.root), disk.temporary_beside(folder / "probe") as probe:
            disk.make_folder(folder)
            probe.touch()
        run_with_faiss(self._build, advance)

    def _build(self, advance: Advance) -> None:
        files = sorted(self.files, key=lambda file: file.id_range)
        if self.host and extend_segment(*self.host, FileGroup.of(self.vectors, files), advance):
            self.host.segment.discard()
        else:
            for run in _even_runs(files):
                build_segment(FileGroup.of(self.vectors, run), advance)
        for segment in self.replaced:
            segment.discard()


def plan(vectors: Vectors, *, only_if_worthwhile: bool = False, rebuild: bool = False) -> Plan:
    """Index the rows that lack it. If they are few, they join a larger segment.

    Segments that are mostly dropped rows are built again, and so are small ones once several
    are of a size. Each row is then indexed a few times at most, however it came.
    """
    if rebuild:
        return Plan(vectors, vectors.files, read_segments(vectors.root, vectors.space))
    covered, unindexed = cover(vectors)
    redone = [part for part in covered if part.group.live * 2 < part.group.size]
    due = unindexed.live + _live_rows(redone)
    if not due or (only_if_worthwhile and due < _worth_indexing(_live_rows(covered))):
        return Plan(vectors)
    redone += [part for part in covered if part not in redone and not is_clustered(part.segment)]
    rows = unindexed.live + _live_rows(redone)
    hosts = [part for part in covered if part not in redone and _has_room(part.group, rows)]
    # Most rows in small segments have failed to join a host before, and trying again is slow.
    is_hopeless = only_if_worthwhile and rows > 2 * due
    host = hosts[-1] if hosts and not is_hopeless else None
    if host and not has_enough_lists(host.segment, host.group.size + rows):
        redone, host = [*redone, host], None
    while not host:
        limit = min(2 * rows, _SEGMENT_ROWS // 2)
        peers = [part for part in covered if part not in redone and part.group.live < limit]
        if len(peers) < _MERGED_AT_ONCE:
            break
        redone += peers
        rows += _live_rows(peers)
    files = [*unindexed.files, *(file for part in redone for file in part.group.files)]
    return Plan(vectors, files, [part.segment for part in redone], host)


def _live_rows(covered: Sequence[Covered]) -> int:
    return sum(part.group.live for part in covered)


def _worth_indexing(indexed: int) -> float:
    fewest = max(_FEWEST_UNINDEXED, _UNINDEXED_SHARE * indexed)
    return min(LARGE_ROWS, fewest) if indexed else LARGE_ROWS


def _has_room(group: FileGroup, rows: int) -> bool:
    is_whole = group.live == group.size
    return is_whole and rows <= group.size / 4 and group.size + rows <= 1.25 * _SEGMENT_ROWS


def _even_runs(files: Sequence[DataFile]) -> list[list[DataFile]]:
    ends = np.cumsum([file.rows for file in files])
    total = int(ends[-1])
    runs: list[list[DataFile]] = [[] for _ in range(-(-total // _SEGMENT_ROWS))]
    for file, end in zip(files, ends.tolist(), strict=True):
        runs[(end - 1 - file.rows // 2) * len(runs) // total].append(file)
    return [run for run in runs if run]


def indexed_spaces(root: Path, state: State) -> list[Space]:
    """The spaces that have an index, even one whose files have all left the store."""
    return [space for space in state.spaces if segment_names(folder_of(root, space))]


def outdated_spaces(root: Path, state: State) -> list[Space]:
    """The spaces whose index was built over files that have since been merged into others."""
    outdated = []
    for space in indexed_spaces(root, state):
        vectors, segments = Vectors(root, state, space), read_segments(root, space)
        live = {file.sha256 for file in vectors.files}
        has_lost_files = any(not live.issuperset(segment.inputs) for segment in segments)
        if has_lost_files and cover(vectors)[1].size:
            outdated.append(space)
    return outdated


def discard_damaged(root: Path, space: Space) -> bool:
    """Returns whether any segment was damaged."""
    folder, was_damaged = folder_of(root, space), False
    for path in (folder / name for name in segment_names(folder)):
        segment = read_segment(path)
        if not (segment and segment.is_sound() and StoredProber(segment).opens()):
            was_damaged = True
            disk.discard(path)
            disk.discard(path.with_suffix(".faiss"))
    return was_damaged


def unused_files(root: Path, state: State) -> Iterator[Path]:
    """The index files that no search in this state would read."""
    used = set()
    for space in indexed_spaces(root, state):
        covered, _ = cover(Vectors(root, state, space))
        used |= {path for segment, _ in covered for path in (segment.path, segment.faiss_path)}
    for pattern in ("*/*.parquet", "*/*.faiss"):
        yield from (path for path in (root / FOLDER).glob(pattern) if path not in used)
