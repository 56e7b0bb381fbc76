"""Runs several batches at once on a CPU, each on its own share of the cores.

Cores that split every operation of one batch wait for each other, and for Python in between.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from typing import TypeVar

import torch

Task = TypeVar("Task")
Answer = TypeVar("Answer")

# Each stream holds a batch in memory, and they all share one interpreter.
_MOST_STREAMS = 16
_MOST_POSITIONS = 16_384


def stream_count(batch_positions: Sequence[int]) -> int:
    """As many as divide torch's threads evenly, and have two batches each."""
    room = _MOST_POSITIONS // max(batch_positions, default=1)
    most = max(1, min(_MOST_STREAMS, len(batch_positions) // 2, room))
    return max(n for n in range(1, most + 1) if torch.get_num_threads() % n == 0)


def in_streams(
    work: Callable[[Task], Answer], tasks: Sequence[Task], *, streams: int, stop: Event
) -> Generator[Answer, None, None]:
    """The answers in order. If they are abandoned, `stop` is set to end the work in hand."""
    if streams == 1:
        yield from map(work, tasks)
        return
    threads = torch.get_num_threads()
    pool = ThreadPoolExecutor(streams, "sensebase-stream", _use_threads, (threads // streams,))
    try:
        yield from pool.map(work, tasks)
    except BaseException:
        stop.set()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
        # The count is each thread's own, but the last one set is what new threads start with.
        torch.set_num_threads(threads)


def _use_threads(count: int) -> None:
    torch.get_num_threads()  # A thread's first use of torch sets its count, and would undo ours.
    torch.set_num_threads(count)
