"""Puts planned inputs through a model in batches, as quickly as its device allows."""

from bisect import bisect_right
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from itertools import accumulate, chain
from math import ceil
from threading import Event, local
from typing import NamedTuple

import numpy as np
import torch

from sensebase.errors import ModelError
from sensebase.ingest.encoding import devices, operators
from sensebase.ingest.encoding.alignment import ModelInput
from sensebase.ingest.encoding.checkpoint import Checkpoint, EncoderOptions
from sensebase.ingest.encoding.fast import FastNetwork
from sensebase.ingest.encoding.network import Network
from sensebase.ingest.encoding.tokenizer import Tokenizer
from sensebase.messages import Message, option
from sensebase.schema.arrays import Ids, Matrix

Batch = list[ModelInput]

# Fast arithmetic is checked on about this many positions of each call, unless the call is small.
_SPOT_POSITIONS = 80
_INPUTS_WORTH_A_CHECK = 8
# A packed batch may end this many positions short, without leaving inputs over for one more.
_SLACK = 8
# Each stream holds a batch in memory, and they all share one interpreter.
_MOST_STREAMS = 16
_MOST_POSITIONS = 16_384


class PooledBatch(NamedTuple):
    """What a batch adds to some rows of each layer's matrix: `sums` is (layers, rows, width)."""

    batch: Batch
    rows: Ids
    sums: Matrix


class Engine:
    """A model on a device, for one call at a time.

    Attributes:
        notice: why it has gone back to float32, if it has.
        budget: the most positions in a batch. It falls whenever the device runs out of memory.
    """

    def __init__(
        self, checkpoint: Checkpoint, tokenizer: Tokenizer, options: EncoderOptions, device: str
    ) -> None:
        self._source, self._device = checkpoint.source, device
        with self._reporting_no_memory(f"The model {self._source!r}"):
            exact = Network(checkpoint, tokenizer, options, device)
            self._fast = FastNetwork(exact, tokenizer) if options.fast else None
        self.network = self._fast.network if self._fast else exact
        self._copies: list[Network] = []
        self.notice: str | None = None
        self.budget = devices.batch_budget(
            device, dimension=exact.dimension, layers=checkpoint.layers
        )
        devices.keep_freed_memory()

    @property
    def arithmetic(self) -> str:
        return self._fast.arithmetic if self._fast else "float32"

    def run(
        self, inputs: list[ModelInput], layers: Sequence[int], stop: Event
    ) -> Generator[PooledBatch, None, None]:
        """Run each input once. The batches come in the same order on every run."""
        if self.network.ignores_endings:
            for item in inputs:
                end = max(item.positions) + 1
                item.ids, item.segment_ids = item.ids[:end], item.segment_ids[:end]
        if self._fast and len(inputs) >= _INPUTS_WORTH_A_CHECK:
            self._check(self._fast, inputs, layers, stop)
        batches = self._cut(inputs, self.budget)
        if devices.device_kind(self._device) == "cpu":
            yield from self._in_streams(batches, layers, stop)
        else:
            yield from self._within_memory(batches, layers, stop)

    def _check(
        self, fast: FastNetwork, inputs: list[ModelInput], layers: Sequence[int], stop: Event
    ) -> None:
        """Go back to float32 if a sample fares badly, and stay: the next might pass by luck."""
        small = self._cut(inputs, _SPOT_POSITIONS)
        typical = small[len(small) // 2]
        with self._reporting_no_memory(f"A text of {len(typical[0].ids):,} sub-words"):
            failure = fast.spot_check(typical, layers, stop)
        if failure:
            self._fast, self.network, self._copies = None, fast.exact, []
            self.notice = Message(
                f"{option('fast', True)} does not keep the vectors of {self._source!r} on this "
                f"text: {failure}. The rest is embedded in float32, which is slower."
            )

    def _cut(self, inputs: list[ModelInput], budget: int) -> list[Batch]:
        if self.network.packed:
            return pack_batches(inputs, budget=budget, streams=torch.get_num_threads())
        padding = devices.padding_allowed(self._device, budget)
        return cut_batches(
            inputs, budget=budget, padding=padding if self.network.ignores_padding else 0
        )

    def _in_streams(
        self, batches: list[Batch], layers: Sequence[int], stop: Event
    ) -> Iterator[PooledBatch]:
        """If the caller abandons the results, `stop` is set to end the running batches."""
        streams = stream_count([_filled(batch) for batch in batches])
        with suppress(Exception):  # A model's own code may hold what cannot be copied.
            while len(self._copies) < streams - 1:
                self._copies.append(self.network.copy_for_thread())
        networks = [self.network, *self._copies][:streams]
        if len(networks) == 1:
            yield from (_pool(self.network, batch, layers, stop) for batch in batches)
            return
        threads, stream = torch.get_num_threads(), local()
        threads_each = threads // len(networks)

        def start_stream() -> None:
            stream.network = networks.pop()
            torch.get_num_threads()  # A thread's first use of torch would undo the next line.
            torch.set_num_threads(threads_each)

        executor = ThreadPoolExecutor(len(networks), "sensebase-stream", start_stream)
        try:
            yield from executor.map(lambda b: _pool(stream.network, b, layers, stop), batches)
        except BaseException:
            stop.set()
            raise
        finally:
            executor.shutdown(cancel_futures=True)
            # Each thread has its own count, but new threads inherit the last one that was set.
            torch.set_num_threads(threads)

    def _within_memory(
        self, batches: list[Batch], layers: Sequence[int], stop: Event
    ) -> Iterator[PooledBatch]:
        while batches:
            batch = batches[0]
            with self._reporting_no_memory(f"A text of {len(batch[0].ids):,} sub-words"):
                try:
                    yield _pool(self.network, batch, layers, stop)
                    del batches[0]
                except RuntimeError as error:
                    if len(batch) == 1 or not devices.is_out_of_memory(error):
                        raise
                    self.budget = positions(batch) // 2
                    batches = self._cut(list(chain.from_iterable(batches)), self.budget)

    @contextmanager
    def _reporting_no_memory(self, culprit: str) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            if not devices.is_out_of_memory(error):
                raise
            raise ModelError(
                f"{culprit} does not fit in the memory of {self._device}. Free some, or name "
                f"another {option('device')}."
            ) from error


def _pool(network: Network, batch: Batch, layers: Sequence[int], stop: Event) -> PooledBatch:
    """Pooling runs on the device, so only the wanted vectors leave it, in one transfer."""
    rows, targets = np.unique(np.concatenate([r.rows for r in batch]), return_inverse=True)
    starts = accumulate((len(item.ids) for item in batch), initial=0)
    read = [start + n for item, start in zip(batch, starts, strict=False) for n in item.positions]
    wanted, sources = np.unique(read, return_inverse=True)
    weights = np.concatenate([item.weights for item in batch], dtype=np.float32)
    on_device = partial(torch.as_tensor, device=network.device)
    source, target, weight = on_device(sources), on_device(targets), on_device(weights)
    states = network.states(batch, layers, stop, on_device(wanted))
    sums = weight.new_zeros(len(layers), len(rows), states[0].shape[-1])
    for layer_sums, state in zip(sums, states, strict=True):
        layer_sums.index_add_(0, target, state[source] * weight[:, None])
    return PooledBatch(batch, rows, sums.cpu().numpy())


def cut_batches(inputs: Iterable[ModelInput], *, budget: int, padding: int) -> list[Batch]:
    """Batches of at most `budget` positions, or of one input that is longer.

    The longest come first, so that a lack of memory shows at once. At most `padding` of a
    batch's positions are padding.
    """
    batches: list[Batch] = []
    wasted = 0
    for model_input in sorted(inputs, key=lambda r: (not r.segment_ids, -len(r.ids))):
        if batches:
            batch, first = batches[-1], batches[-1][0]
            wasted += len(first.ids) - len(model_input.ids)
            if (
                (len(batch) + 1) * len(first.ids) <= budget
                and wasted <= padding
                and bool(model_input.segment_ids) == bool(first.segment_ids)
            ):
                batch.append(model_input)
                continue
        batches.append([model_input])
        wasted = 0
    return batches


def pack_batches(inputs: Iterable[ModelInput], *, budget: int, streams: int) -> list[Batch]:
    """Batches for a packed network: at most `budget` positions, or one input that is longer.

    Each takes the longest input that still fits. So nearly all have one size, and need the same
    kernels. That size gives the streams equal numbers of batches, so that none ends up waiting.
    """
    waiting = sorted(inputs, key=lambda item: len(item.ids))
    total = _filled(waiting)
    if total > budget:
        streams = min(streams, ceil(total / budget))
        count = ceil(total / (budget * streams)) * streams
        even_size = ceil((total // count + _SLACK) / operators.ROW_STEP) * operators.ROW_STEP
        budget = min(budget, even_size)
    batches: list[Batch] = []
    while waiting:
        batches.append([waiting.pop()])
        room = budget - len(batches[-1][0].ids)
        while fitting := bisect_right(waiting, room, key=lambda item: len(item.ids)):
            batches[-1].append(waiting.pop(fitting - 1))
            room -= len(batches[-1][-1].ids)
    return batches


def _filled(batch: Batch) -> int:
    return sum(len(model_input.ids) for model_input in batch)


def positions(batch: Batch) -> int:
    """The size of a batch, padding included."""
    return len(batch) * len(batch[0].ids)


def stream_count(batch_positions: Sequence[int]) -> int:
    """How many batches a CPU runs at once, each on an equal share of torch's threads.

    That beats splitting one batch among all the cores, which then wait for each other and for
    Python between operations. A stream is worth starting for two batches or more.
    """
    room = _MOST_POSITIONS // max(batch_positions, default=1)
    most = max(1, min(_MOST_STREAMS, len(batch_positions) // 2, room))
    return max(n for n in range(1, most + 1) if torch.get_num_threads() % n == 0)
