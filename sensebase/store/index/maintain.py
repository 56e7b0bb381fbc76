"""Keeping an index in step with its space: when asked, and after large additions."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import pyarrow as pa

from sensebase.errors import StoreError
from sensebase.messages import warn
from sensebase.progress import Advance, show_progress
from sensebase.schema.arrays import grouped
from sensebase.schema.layers import Layers
from sensebase.schema.report import Report, columns
from sensebase.store.files import disk
from sensebase.store.files.vectors import Vectors
from sensebase.store.index import building, segments
from sensebase.store.index.faiss import run_with_faiss
from sensebase.store.index.groups import FileGroup
from sensebase.store.index.probing import StoredProber
from sensebase.store.index.segments import Segment, cover, folder_of, read_segments, segment_names
from sensebase.store.log.entries import DataFile, Space
from sensebase.store.log.state import State
from sensebase.store.maintenance.summary import warn_if_unfinished
from sensebase.store.sql.session import Session, Store

_COLUMNS = columns(
    "model: string, layer: int32, rows: int64, kind: string, segments: int64, recall: double,"
    " bytes: int64"
)
_RECALL = (
    "recall: the percentage of the exact top 10 that is found, for words of held-out passages."
)


def index(
    session: Session,
    model: str | Iterable[str] | None,
    layers: Layers | None,
    pool: str | None,
    rebuild: bool,
) -> Report:
    rows = []
    for space in session.state.select_spaces(model, layers, pool):
        space.refuse_mix("be indexed")
        warn_if_unfinished(session.state, space.model)
        discard_damaged(session.root, space)
        extend_index(session.vectors(space), rebuild=rebuild)
        rows.append(_describe(session.vectors(space)))
    return Report(pa.Table.from_pylist(rows, _COLUMNS), (_RECALL,))


def index_if_large(store: Store, model: str) -> list[str]:
    """The layer that a model answers with, and those that have an index. Returns notes."""
    state = store.log.read()
    if not state.stored_layers(model):
        return []
    spaces = [state.space(model), *indexed_spaces(store.root, state)]
    of_model = [space for space in dict.fromkeys(spaces) if space.model == model]
    return update_indexes(store, of_model, only_if_worthwhile=True)


def update_indexes(
    store: Store, spaces: Iterable[Space], *, only_if_worthwhile: bool = False
) -> list[str]:
    """For callers whose own work is committed, and must not fail for want of an index."""
    session, notes = store.session(), []
    for space in (space for space in spaces if space in session.state.spaces):
        vectors = session.vectors(space)
        try:
            if extend_index(vectors, only_if_worthwhile=only_if_worthwhile):
                recall = _describe(vectors)["recall"]
                notes.append(f"Indexed {space}" + (f": recall {recall:.1f}%." if recall else "."))
        except StoreError as error:
            warn(f"{space} could not be indexed, so its search is slower. {error.message.quoted}")
    return notes


def _describe(vectors: Vectors) -> dict[str, Any]:
    covered, _ = cover(vectors)
    measured = [(s.recall, group.live) for s, group in covered.items() if s.recall is not None]
    weight = sum(rows for _, rows in measured)
    recall = 100 * sum(share * rows for share, rows in measured) / weight if weight else None
    return vectors.space._asdict() | {
        "rows": sum(group.live for group in covered.values()),
        "kind": next((segment.kind for segment in covered), None),
        "segments": len(covered),
        "recall": recall,
        "bytes": sum(segment.bytes + segment.path.stat().st_size for segment in covered),
    }


# Up to here an exact search takes a twentieth of a second, and nobody need wait for an index.
LARGE_ROWS = 50_000
# A segment's codes are in memory while it is built.
_SEGMENT_ROWS = 1_000_000
_MERGED_AT_ONCE = 3
# Once there is an index, an exact search of more rows than this would be most of a search's time.
_FEWEST_UNINDEXED, _UNINDEXED_SHARE = 1000, 0.005


def extend_index(
    vectors: Vectors, *, only_if_worthwhile: bool = False, rebuild: bool = False
) -> bool:
    """Index the rows that lack it, and say whether there were any."""
    root, space = vectors.root, vectors.space
    if rebuild:
        files, replaced = vectors.files, read_segments(root, space)
    else:
        files, replaced = _plan(vectors, only_if_worthwhile)
    if not files:
        return False
    # A read-only store should fail now, and not after the long build.
    with disk.writing(root), disk.temporary_beside(folder_of(root, space) / "probe") as probe:
        disk.make_folder(probe.parent)
        probe.touch()
    with show_progress(f"Indexing layer {space.layer}", _rows(files), "vectors") as advance:
        run_with_faiss(partial(_build, vectors, files), advance)
    for segment in replaced:
        segments.discard_segment(segment.path)
    return True


def _build(vectors: Vectors, files: Sequence[DataFile], advance: Advance) -> None:
    for run in _even_runs(sorted(files, key=lambda file: file.id_range)):
        building.build_segment(FileGroup(vectors, run), advance)


def _plan(vectors: Vectors, only_if_worthwhile: bool) -> tuple[list[DataFile], list[Segment]]:
    """The files to index, and the segments that this replaces.

    Segments that are mostly dropped rows are built again, and so are small ones once several
    are of a size. Each row is then indexed a few times at most, however it came.
    """
    kept, files = cover(vectors)
    indexed, replaced = sum(group.live for group in kept.values()), []

    def build_again(chosen: list[Segment]) -> None:
        replaced.extend(chosen)
        files.extend(file for segment in chosen for file in kept.pop(segment).files)

    def smaller_than(rows: int) -> list[Segment]:
        return [segment for segment, group in kept.items() if group.live < rows]

    build_again([segment for segment, group in kept.items() if group.live * 2 < group.size])
    worthwhile = max(_FEWEST_UNINDEXED, _UNINDEXED_SHARE * indexed) if indexed else LARGE_ROWS
    if _rows(files) < (min(worthwhile, LARGE_ROWS) if only_if_worthwhile else 1):
        return [], []
    build_again(smaller_than(building.FEWEST_CLUSTERED))
    while len(peers := smaller_than(min(2 * _rows(files), _SEGMENT_ROWS // 2))) >= _MERGED_AT_ONCE:
        build_again(peers)
    return files, replaced


def _rows(files: Sequence[DataFile]) -> int:
    return sum(file.rows for file in files)


def _even_runs(files: Sequence[DataFile]) -> list[list[DataFile]]:
    total, ends = _rows(files), dict(zip(files, accumulate(f.rows for f in files), strict=True))
    count = -(-total // _SEGMENT_ROWS)
    return list(grouped(files, lambda f: (ends[f] - 1 - f.rows // 2) * count // total).values())


def indexed_spaces(root: Path, state: State) -> list[Space]:
    """The spaces that have an index, even one whose files have all left the store."""
    return [space for space in state.spaces if segment_names(folder_of(root, space))]


def outdated_spaces(root: Path, state: State) -> list[Space]:
    """The spaces whose index was built over files that have since been merged into others."""
    outdated = []
    for space in indexed_spaces(root, state):
        live = {file.sha256 for file in state.spaces[space]}
        has_lost_files = any(not live.issuperset(s.inputs) for s in read_segments(root, space))
        if has_lost_files and cover(Vectors(root, state, space))[1]:
            outdated.append(space)
    return outdated


def discard_damaged(root: Path, space: Space) -> bool:
    """Returns whether any segment was damaged."""
    folder, was_damaged = folder_of(root, space), False
    for path in (folder / name for name in segment_names(folder)):
        segment = segments.read_segment(path)
        if not (segment and segment.is_sound() and StoredProber(segment).opens()):
            was_damaged = True
            segments.discard_segment(path)
    return was_damaged


def unused_files(root: Path, state: State) -> Iterator[Path]:
    """The index files that no search in this state would read."""
    spaces = indexed_spaces(root, state)
    used = {s.path.stem for space in spaces for s in cover(Vectors(root, state, space))[0]}
    for pattern in ("*/*.parquet", "*/*.faiss"):
        yield from (p for p in (root / segments.FOLDER).glob(pattern) if p.stem not in used)
