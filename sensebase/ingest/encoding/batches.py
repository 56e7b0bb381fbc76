"""Groups a model's inputs by length, so that little of its work goes into padding."""

from __future__ import annotations

from collections.abc import Iterable

from sensebase.ingest.encoding.pooling import Reading

Batch = list[Reading]

# One more batch costs about as much as this share of a full one, so more padding is not worth it.
_PADDING_SHARE = 0.1


def cut_batches(readings: Iterable[Reading], *, budget: int, padded: bool) -> list[Batch]:
    """Batches of at most `budget` positions, or of one input that is longer.

    The longest come first, so that a lack of memory shows at once. Unless `padded`, all the
    inputs of a batch have one length.
    """
    batches: list[Batch] = []
    allowed, padding = budget * _PADDING_SHARE if padded else 0, 0
    for reading in sorted(readings, key=lambda r: (not r.segment_ids, -len(r.ids))):
        if batches:
            batch, first = batches[-1], batches[-1][0]
            padding += len(first.ids) - len(reading.ids)
            if (
                (len(batch) + 1) * len(first.ids) <= budget
                and padding <= allowed
                and bool(reading.segment_ids) == bool(first.segment_ids)
            ):
                batch.append(reading)
                continue
        batches.append([reading])
        padding = 0
    return batches


def positions(batch: Batch) -> int:
    """Padding included."""
    return len(batch) * len(batch[0].ids)
