"""An index on disk. It is a set of segments, each built once over some of a space's files.

A segment is NAME.faiss, whose ids are row numbers in those files, and NAME.parquet, whose metadata
says which files they were. Searches use it for those that are still live.
"""

import hashlib
import io
import json
import os
import re
import uuid
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sensebase.store.files import derived, disk
from sensebase.store.files.checks import damage_at
from sensebase.store.files.vectors import Vectors
from sensebase.store.index.faiss import load_faiss
from sensebase.store.index.groups import FileGroup
from sensebase.store.log.entries import DataFile, Space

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

    def is_sound(self) -> bool:
        """Reads both files whole, whether or not they have passed before."""
        problem = damage_at(self.faiss_path, self.bytes, self.sha256, again=True)
        return not problem and derived.is_sound(self.path)


def discard_segment(path: Path) -> None:
    disk.discard(path)
    disk.discard(path.with_suffix(".faiss"))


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
    sequences = {name: tuple(stated[name]) for name in ("inputs", "sizes")}
    return Segment(path, **stated | sequences | {"tuning": Tuning(**stated["tuning"])})


def read_segments(root: Path, space: Space) -> list[Segment]:
    folder = folder_of(root, space)
    segments = (read_segment(folder / name) for name in segment_names(folder))
    return [segment for segment in segments if segment]


def cover(vectors: Vectors) -> tuple[dict[Segment, FileGroup], list[DataFile]]:
    """Give each live file to one segment, the fullest first. Also returns the files left over."""
    left = {file.sha256: file for file in vectors.files}

    def fullness(segment: Segment) -> tuple[int, int]:
        live = sum(left[name].rows for name in segment.inputs if name in left)
        return live, -sum(segment.sizes)

    covered = {}
    for segment in sorted(read_segments(vectors.root, vectors.space), key=fullness, reverse=True):
        group = FileGroup(vectors, [left.pop(name, None) for name in segment.inputs], segment.sizes)
        if group.live:
            covered[segment] = group
    return covered, list(left.values())


def write_segment(
    group: FileGroup, index: Any, kind: str, tuning: Tuning, recall: float | None
) -> None:
    """Searches find it once both of its files are whole."""
    codes = load_faiss().serialize_index(index).data
    description = {
        "inputs": [file.sha256 for file in group.files],
        "sizes": [file.rows for file in group.files],
        "kind": kind,
        "tuning": asdict(tuning),
        "recall": recall,
        "sha256": hashlib.sha256(codes).hexdigest(),
        "bytes": len(codes),
    }
    stream = io.BytesIO()
    pq.write_table(pa.table({}, metadata={_DESCRIPTION: json.dumps(description)}), stream)
    name = f"{uuid.uuid4().hex}.{hashlib.sha256(stream.getvalue()).hexdigest()}"
    folder = folder_of(group.vectors.root, group.vectors.space)
    with disk.writing(group.vectors.root):
        disk.overwrite(folder / f"{name}.faiss", codes)
        disk.overwrite(folder / f"{name}.parquet", stream.getvalue())
