"""Groups a model's inputs by length, so that little of its work goes into padding."""

from __future__ import annotations

from collections.abc import Iterable

from sensebase.ingest.encoding.pooling import Reading

Batch = list[Reading]


def cut_batches(readings: Iterable[Reading], *, budget: int, padding: int) -> list[Batch]:
    """Batches of at most `budget` positions, or of one input that is longer.

    The longest come first, so that a lack of memory shows at once. At most `padding` of a
    batch's positions are padding.
    """
    batches: list[Batch] = []
    wasted = 0
    for reading in sorted(readings, key=lambda r: (not r.segment_ids, -len(r.ids))):
        if batches:
            batch, first = batches[-1], batches[-1][0]
            wasted += len(first.ids) - len(reading.ids)
            if (
                (len(batch) + 1) * len(first.ids) <= budget
                and wasted <= padding
                and bool(reading.segment_ids) == bool(first.segment_ids)
            ):
                batch.append(reading)
                continue
        batches.append([reading])
        wasted = 0
    return batches


def positions(batch: Batch) -> int:
    """Padding included."""
    return len(batch) * len(batch[0].ids)
