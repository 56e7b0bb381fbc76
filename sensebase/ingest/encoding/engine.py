"""Puts planned inputs through a network in batches, as quickly as its device allows."""

from bisect import bisect_right
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from itertools import chain
from math import ceil
from threading import local

import numpy as np
import torch

from sensebase.ingest.encoding import devices
from sensebase.ingest.encoding.encoder import OnProgress
from sensebase.ingest.encoding.network import Network
from sensebase.ingest.encoding.operators import ROW_STEP
from sensebase.ingest.encoding.plan import reads_of
from sensebase.ingest.encoding.tokenizer import ModelInput
from sensebase.schema.arrays import Ids, Matrix

Batch = list[ModelInput]
# A batch's positions, the rows that it adds to, and (layers, rows, width) to add.
Pooled = tuple[int, Ids, Matrix]
Pool = Callable[[Network, Batch], Pooled]

# Positions in a batch, padding included. A CPU is fastest while a batch stays in its cache, and
# a GPU gains nothing beyond the largest.
_CPU_BUDGET, _SMALLEST_BUDGET, _LARGEST_BUDGET = 1024, 512, 32_768
# About how many vectors of the model's width a block holds at once for each position.
_WORKING_VECTORS = 32
# So much padding costs about as much as starting another batch.
_CPU_PADDING, _GPU_PADDING_SHARE = 16, 0.1
# A packed batch may end this many positions short, without leaving inputs over for one more.
_SLACK = 8
# Each stream holds a batch in memory, and they all share one interpreter.
_MOST_STREAMS, _MOST_POSITIONS = 16, 16_384


class Engine:
    """For one call at a time. `budget` is the most positions in a batch."""

    def __init__(self, network: Network) -> None:
        self.network, self._streams, self.budget = network, [network], _CPU_BUDGET
        if network.device != "cpu":
            position_bytes = 4 * network.dimension * (_WORKING_VECTORS + network.layers + 1)
            fitting = devices.free_memory(network.device) // 2 // position_bytes
            self.budget = max(_SMALLEST_BUDGET, min(_LARGEST_BUDGET, fitting))
        # glibc hands a freed block back to the system, and every layer pays page faults for the
        # next, unless it has seen a larger one freed. It takes note of those up to 32 MiB.
        torch.empty(31 << 20, dtype=torch.uint8)

    def run(self, inputs: Batch, layers: Sequence[int], rows: int, watch: OnProgress) -> Matrix:
        """(layers, rows, width): the sums of what the inputs read, always in the same order."""
        vectors = np.zeros((len(layers), rows, self.network.dimension), np.float32)
        batches, total = self.cut(inputs, self.budget), positions(inputs)
        run = self._in_streams if self.network.device == "cpu" else self._within_memory
        with closing(run(batches, partial(_pool, layers, watch))) as results:
            for done, read_rows, sums in results:
                vectors[:, read_rows] += sums
                watch(done / total)
        return vectors

    def cut(self, inputs: Iterable[ModelInput], budget: int) -> list[Batch]:
        if self.network.packed:
            return pack_batches(inputs, budget=budget, streams=torch.get_num_threads())
        padding = _CPU_PADDING if self.network.device == "cpu" else budget * _GPU_PADDING_SHARE
        return cut_batches(inputs, budget=budget, padding=padding * self.network.ignores_padding)

    def _in_streams(self, batches: list[Batch], pool: Pool) -> Generator[Pooled, None, None]:
        count = stream_count(batches)
        with suppress(Exception):  # A model's own code may hold what cannot be copied.
            while len(self._streams) < count:
                self._streams.append(self.network.twin())
        networks, threads, stream = self._streams[:count], torch.get_num_threads(), local()
        if (count := len(networks)) == 1:
            yield from (pool(self.network, batch) for batch in batches)
            return

        def start_stream() -> None:
            stream.network = networks.pop()
            torch.get_num_threads()  # A thread's first use of torch would undo the next line.
            torch.set_num_threads(threads // count)

        executor = ThreadPoolExecutor(count, "sensebase-stream", start_stream)
        try:
            yield from executor.map(lambda batch: pool(stream.network, batch), batches)
        finally:
            executor.shutdown(cancel_futures=True)
            # Each thread has its own count, but new threads inherit the last one that was set.
            torch.set_num_threads(threads)

    def _within_memory(self, batches: list[Batch], pool: Pool) -> Generator[Pooled, None, None]:
        while batches:
            try:
                yield pool(self.network, batches[0])
                del batches[0]
            except RuntimeError as error:
                if len(batches[0]) == 1 or not devices.is_out_of_memory(error):
                    raise
                self.budget = len(batches[0]) * len(batches[0][0].ids) // 2
                batches = self.cut(chain.from_iterable(batches), self.budget)


def _pool(layers: Sequence[int], watch: OnProgress, network: Network, batch: Batch) -> Pooled:
    """Pooling runs on the device, so only the wanted vectors leave it, in one transfer."""
    read_rows, read_positions, weights = reads_of(batch)
    rows, targets = np.unique(read_rows, return_inverse=True)
    wanted, sources = np.unique(read_positions, return_inverse=True)
    on_device = partial(torch.as_tensor, device=network.device)
    source, target, weight = on_device(sources), on_device(targets), on_device(weights)
    states = network.states(batch, layers, watch, on_device(wanted))
    sums = weight.new_zeros(len(layers), len(rows), network.dimension)
    for layer_sums, state in zip(sums, states, strict=True):
        layer_sums.index_add_(0, target, state[source] * weight[:, None])
    return positions(batch), rows, sums.cpu().numpy()


def cut_batches(inputs: Iterable[ModelInput], *, budget: int, padding: float) -> list[Batch]:
    """Batches of at most `budget` positions, or of one input that is longer.

    The longest come first, so that a lack of memory shows at once. At most `padding` of a
    batch's positions are padding.
    """
    batches: list[Batch] = []
    first, wasted = ModelInput(()), 0
    for item in sorted(inputs, key=lambda item: (not item.segment_ids, -len(item.ids))):
        wasted += len(first.ids) - len(item.ids)
        is_alike = batches and bool(item.segment_ids) == bool(first.segment_ids)
        if is_alike and wasted <= padding and (len(batches[-1]) + 1) * len(first.ids) <= budget:
            batches[-1].append(item)
        else:
            batches.append([item])
            first, wasted = item, 0
    return batches


def pack_batches(inputs: Iterable[ModelInput], *, budget: int, streams: int) -> list[Batch]:
    """Batches for a packed network: at most `budget` positions, or one input that is longer.

    Each takes the longest input that still fits. So nearly all have one size, and need the same
    kernels. That size gives the streams equal numbers of batches, so that none ends up waiting.
    """
    waiting = sorted(inputs, key=lambda item: len(item.ids))
    total = positions(waiting)
    if total > budget:
        streams = min(streams, ceil(total / budget))
        count = ceil(total / (budget * streams)) * streams
        budget = min(budget, ceil((total // count + _SLACK) / ROW_STEP) * ROW_STEP)
    batches: list[Batch] = []
    while waiting:
        batches.append([waiting.pop()])
        room = budget - len(batches[-1][0].ids)
        while fitting := bisect_right(waiting, room, key=lambda item: len(item.ids)):
            batches[-1].append(waiting.pop(fitting - 1))
            room -= len(batches[-1][-1].ids)
    return batches


def positions(batch: Batch) -> int:
    return sum(len(model_input.ids) for model_input in batch)


def stream_count(batches: list[Batch]) -> int:
    """How many batches a CPU runs at once, each on an equal share of torch's threads.

    That beats splitting one batch among all the cores, which then wait for each other and for
    Python between operations. A stream is worth starting for two batches or more.
    """
    room = _MOST_POSITIONS // max(map(positions, batches), default=1)
    most = max(1, min(_MOST_STREAMS, len(batches) // 2, room))
    return max(n for n in range(1, most + 1) if torch.get_num_threads() % n == 0)
