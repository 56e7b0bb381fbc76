"""The results that the SQL box has shown, kept so that a download holds the same rows.

A second run would not: ties, `LIMIT`, samples and `random()` may all come out otherwise.
"""

from __future__ import annotations

import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field

import pyarrow as pa

_MOST_KEPT, _SMALL_BYTES = 8, 10_000_000


@dataclass(eq=False)
class Held:
    """The batches read so far, and the stream of the rest while there may be more."""

    query: str
    version: int
    schema: pa.Schema
    rest: pa.RecordBatchReader | None
    name: str = field(default_factory=lambda: uuid.uuid4().hex)
    batches: list[pa.RecordBatch] = field(default_factory=list)
    failure: Exception | None = None

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        """From the first row, however often it is read."""
        yield from list(self.batches)
        while self.rest is not None:
            try:
                self.batches.append(self.rest.read_next_batch())
            except StopIteration:
                self.rest = None
            except Exception as error:
                self.rest, self.failure = None, error
            else:
                yield self.batches[-1]
        # A stream that has failed would otherwise seem to have ended.
        if self.failure is not None:
            raise self.failure


class Shown:
    """The latest result, and the small and whole ones before it, which other tabs may show."""

    def __init__(self) -> None:
        self._held: list[Held] = []

    def make_room(self) -> None:
        """What is kept counts against the next query's memory."""
        self._held = [
            held
            for held in self._held[1 - _MOST_KEPT :]
            if held.rest is None and sum(batch.nbytes for batch in held.batches) < _SMALL_BYTES
        ]

    def add(self, query: str, version: int, rows: pa.RecordBatchReader) -> Held:
        self._held.append(Held(query, version, rows.schema, rows))
        return self._held[-1]

    def named(self, name: str) -> Held | None:
        return next((held for held in self._held if held.name == name), None)

    def latest_of(self, query: str, version: int) -> Held | None:
        same = (h for h in reversed(self._held) if (h.query, h.version) == (query, version))
        return next((held for held in same if held.failure is None), None)
