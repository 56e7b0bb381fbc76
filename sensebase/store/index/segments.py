"""An index on disk. It is a set of segments, each built once over some of a space's files.

A segment is NAME.faiss, whose ids are row numbers in those files, and NAME.parquet, which has the
rows of each lemma and says which files they were. Searches use it for those that are still live.
"""

import hashlib
import json
import os
import re
import uuid
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sensebase.store.files import derived, disk
from sensebase.store.files.checks import checksum, damage_at, remember
from sensebase.store.files.parquet import parquet_options
from sensebase.store.files.vectors import Vectors
from sensebase.store.index.faiss import load_faiss
from sensebase.store.index.groups import FileGroup, RowLists
from sensebase.store.log.entries import Space

FOLDER = f"{derived.FOLDER}/index-1"
_NAME = re.compile(r"[0-9a-f]+\.[0-9a-f]+\.parquet")
_DESCRIPTION = b"sensebase.segment"


@dataclass(frozen=True)
class Tuning:
    """A search for the top 10 scans `probes` lists, and rescores a `shortlist` of their rows.

    It also scans any list whose squared distance is within `reach` times that of the nearest.
    """

    probes: int
    shortlist: int
    reach: float = 1.4


@dataclass(frozen=True)
class Segment:
    """What NAME.parquet, at `path`, says.

    Attributes:
        inputs, sizes: the checksum and the number of rows of each of its files.
        recall: out of 1, or None if it is too small to measure.
        sha256, bytes: those of the FAISS file.
    """

    path: Path
    inputs: tuple[str, ...]
    sizes: tuple[int, ...]
    kind: str
    tuning: Tuning
    recall: float | None
    sha256: str
    bytes: int

    @property
    def faiss_path(self) -> Path:
        return self.path.with_suffix(".faiss")

    def open(self) -> Any:
        """The mapped FAISS index, or None if it is damaged or gone."""
        faiss = load_faiss()
        try:
            if damage_at(self.faiss_path, self.bytes, self.sha256):
                return None
            # pyarrow maps it, because on Windows FAISS opens only paths that are ASCII.
            with pa.memory_map(str(self.faiss_path)) as source:
                mapped = np.frombuffer(source.read_buffer(), np.uint8)
            index = faiss.read_index(faiss.ZeroCopyIOReader(faiss.swig_ptr(mapped), len(mapped)))
            index.referenced_objects = [mapped]
            return index
        except (OSError, ValueError, RuntimeError, pa.ArrowException):
            return None

    def lemma_rows(self) -> RowLists | None:
        with suppress(OSError, pa.ArrowException):
            return RowLists(derived.read(self.path))
        return None

    def is_sound(self) -> bool:
        """Reads both files whole, whether or not they have passed before."""
        problem = damage_at(self.faiss_path, self.bytes, self.sha256, again=True)
        return not problem and derived.is_sound(self.path)

    def discard(self) -> None:
        disk.discard(self.path)
        disk.discard(self.faiss_path)


def folder_of(root: Path, space: Space) -> Path:
    return root / FOLDER / hashlib.sha256(json.dumps(space).encode()).hexdigest()[:32]


def segment_names(folder: Path) -> list[str]:
    # Asked before every search, and Path objects would cost more than the listing.
    with suppress(OSError):
        return sorted(name for name in os.listdir(folder) if _NAME.fullmatch(name))  # noqa: PTH208
    return []


def read_segment(path: Path) -> Segment | None:
    try:
        derived.check(path)
        text = pq.read_schema(path).metadata[_DESCRIPTION].decode()
        # Some descriptions go on after their JSON.
        stated, _ = json.JSONDecoder().raw_decode(text)
    except (OSError, ValueError, KeyError, TypeError, pa.ArrowException):
        return None
    return Segment(
        path,
        inputs=tuple(stated["inputs"]),
        sizes=tuple(stated["sizes"]),
        kind=stated["kind"],
        tuning=Tuning(**stated["tuning"]),
        recall=stated["recall"],
        sha256=stated["sha256"],
        bytes=stated["bytes"],
    )


def read_segments(root: Path, space: Space) -> list[Segment]:
    folder = folder_of(root, space)
    segments = (read_segment(folder / name) for name in segment_names(folder))
    return [segment for segment in segments if segment]


class Covered(NamedTuple):
    """A segment, and the files that it answers for."""

    segment: Segment
    group: FileGroup


def cover(vectors: Vectors) -> tuple[list[Covered], FileGroup]:
    """Give each live file to one segment, the fullest first. Also returns the files left over."""
    left = {file.sha256: file for file in vectors.files}

    def fullness(segment: Segment) -> tuple[int, int]:
        live = sum(left[name].rows for name in segment.inputs if name in left)
        return live, -sum(segment.sizes)

    used = []
    for segment in sorted(read_segments(vectors.root, vectors.space), key=fullness, reverse=True):
        group = FileGroup(vectors, [left.pop(name, None) for name in segment.inputs], segment.sizes)
        if group.live:
            used.append(Covered(segment, group))
    return used, FileGroup.of(vectors, sorted(left.values(), key=lambda file: file.id_range))


def write_segment(
    group: FileGroup, index: Any, kind: str, tuning: Tuning, recall: float | None
) -> Segment:
    """Searches find it once both of its files are whole."""
    faiss = load_faiss()
    path = folder_of(group.vectors.root, group.vectors.space) / f"{uuid.uuid4().hex}.parquet"
    no_lemmas = pa.chunked_array([], pa.string())
    lemmas = RowLists.of(no_lemmas if group.vectors.space.pooling else group.column("lemma")).table
    with (
        disk.writing(group.vectors.root),
        disk.temporary_beside(path) as faiss_draft,
        disk.temporary_beside(path) as parquet_draft,
    ):
        disk.make_folder(path.parent)
        with faiss_draft.open("xb") as stream:
            faiss.write_index(index, faiss.PyCallbackIOWriter(stream.write))
        segment = Segment(
            path,
            inputs=tuple(file.sha256 for file in group.files),
            sizes=tuple(file.rows for file in group.files),
            kind=kind,
            tuning=tuning,
            recall=recall,
            sha256=checksum(faiss_draft),
            bytes=faiss_draft.stat().st_size,
        )
        description = {name: value for name, value in asdict(segment).items() if name != "path"}
        lemmas = lemmas.replace_schema_metadata({_DESCRIPTION: json.dumps(description)})
        pq.write_table(lemmas, parquet_draft, **parquet_options(lemmas))
        disk.sync(faiss_draft)
        disk.sync(parquet_draft)
        segment = replace(segment, path=derived.with_checksum(path, parquet_draft))
        faiss_draft.replace(segment.faiss_path)
        remember(segment.faiss_path, segment.faiss_path.stat(), segment.sha256)
        parquet_draft.replace(segment.path)
    return segment
