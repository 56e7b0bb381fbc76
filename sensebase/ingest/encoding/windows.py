"""Covers a passage with sequences that fit the model, and says where each sub-word is read."""

from __future__ import annotations

from typing import NamedTuple


class Window(NamedTuple):
    """The sub-words that the model sees, and those among them whose vectors are kept."""

    seen: range
    kept: range


def cover(total: int, own: range, *, capacity: int, causal: bool) -> list[Window]:
    """Windows of at most `capacity` sub-words, whose `kept` parts hold each of `own` once.

    A passage that fits gets one window, with as much of its context as there is room for, shared
    evenly between the sides. A longer one loses its context and gets full windows that overlap by
    half, and a sub-word is kept where it is nearest the middle. A model that reads left to right
    gets context on the left only, and a sub-word is kept where it has the most before it.
    """
    room = capacity - len(own)
    if room >= 0:
        available = 0 if causal else total - own.stop
        before = min(own.start, max(room // 2, room - available))
        after = min(available, room - before)
        return [Window(range(own.start - before, own.stop + after), own)]

    last = own.stop - capacity
    starts = [*range(own.start, last, capacity // 2), last]
    windows, kept_from = [], own.start
    for start, following in zip(starts, [*starts[1:], None], strict=True):
        stop = start + capacity
        kept_to = stop if causal or following is None else (following + stop) // 2
        windows.append(Window(range(start, stop), range(kept_from, kept_to)))
        kept_from = kept_to
    return windows
