"""Puts planned inputs through a model in batches, as quickly as its device allows."""

from __future__ import annotations

import logging
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, nullcontext
from queue import SimpleQueue
from threading import Event
from typing import NamedTuple

import numpy as np
import torch

from sensebase.errors import ModelError
from sensebase.ingest.encoding import blas, devices
from sensebase.ingest.encoding.batches import Batch, cut_batches, positions
from sensebase.ingest.encoding.checkpoint import Checkpoint
from sensebase.ingest.encoding.fast import Fast
from sensebase.ingest.encoding.network import Network
from sensebase.ingest.encoding.options import EncoderOptions
from sensebase.ingest.encoding.pooling import Reading
from sensebase.ingest.encoding.streams import in_streams, stream_count
from sensebase.ingest.encoding.tokenizer import Tokenizer
from sensebase.messages import option
from sensebase.schema.arrays import Ids, Matrix

logger = logging.getLogger(__name__)

# `--fast` is checked on about so many positions of any call that has more inputs than a query.
_SPOT_POSITIONS = 80
_INPUTS_WORTH_A_CHECK = 8


class Pooled(NamedTuple):
    """What a batch adds to some rows of each layer's matrix: `sums` is (layers, rows, width)."""

    batch: Batch
    rows: Ids
    sums: Matrix


class Engine:
    """A model on a device, for one call at a time.

    Attributes:
        limit: the most positions that one sequence may have.
        arithmetic: of the linear layers; float32 unless the options say `fast`.
        budget: the most positions in a batch. It falls whenever the device runs out of memory.
    """

    def __init__(
        self, checkpoint: Checkpoint, tokenizer: Tokenizer, options: EncoderOptions, device: str
    ) -> None:
        self._source, self._device = checkpoint.source, device
        try:
            exact = Network(checkpoint, tokenizer, device, tune=not options.fast)
            self.limit = min(exact.limit, options.window or exact.limit)
            self._fast = Fast(exact, tokenizer, limit=self.limit) if options.fast else None
        except RuntimeError as error:
            if not devices.is_out_of_memory(error):
                raise
            raise ModelError(
                f"The model {self._source!r} does not fit in the memory of {device}. Free some, "
                f"or name another {option('device')}."
            ) from error
        self.network = self._fast.network if self._fast else exact
        self.arithmetic = self._fast.arithmetic if self._fast else "float32"
        self.budget = devices.batch_budget(
            device, dimension=checkpoint.dimension, layers=checkpoint.layers
        )
        self._networks = [self.network]
        devices.keep_freed_memory()

    def run(
        self, readings: list[Reading], layers: Sequence[int], stop: Event
    ) -> Generator[Pooled, None, None]:
        """Each reading once, in an order that depends on nothing but the readings."""
        batches = self._cut(readings, self.budget)
        if self._fast and len(readings) >= _INPUTS_WORTH_A_CHECK:
            small = self._cut(readings, _SPOT_POSITIONS)
            typical = small[len(small) // 2]
            try:
                self._fast.spot_check(*_inputs(typical), layers, stop)
            except RuntimeError as error:
                if not devices.is_out_of_memory(error):
                    raise
                raise self._too_long(typical) from error
        if devices.device_kind(self._device) == "cpu":
            yield from self._in_streams(batches, layers, stop)
        else:
            yield from self._within_memory(batches, layers, stop)

    def _cut(self, readings: list[Reading], budget: int) -> list[Batch]:
        padding = devices.padding_allowed(self._device, budget)
        return cut_batches(
            readings, budget=budget, padding=padding if self.network.ignores_padding else 0
        )

    def _in_streams(
        self, batches: list[Batch], layers: Sequence[int], stop: Event
    ) -> Iterator[Pooled]:
        networks = self._twins(stream_count(list(map(positions, batches))))
        idle: SimpleQueue[Network] = SimpleQueue()
        for network in networks:
            idle.put(network)

        def work(batch: Batch) -> Pooled:
            network = idle.get()
            try:
                return _pool(network, batch, layers, stop)
            finally:
                idle.put(network)

        uses_blas = self.network.back_end == "OpenBLAS" and torch.get_num_threads() == len(networks)
        with (
            blas.on_one_thread() if uses_blas else nullcontext(),
            closing(in_streams(work, batches, streams=len(networks), stop=stop)) as answers,
        ):
            yield from answers

    def _twins(self, count: int) -> list[Network]:
        try:
            self._networks += [self.network.twin() for _ in range(count - len(self._networks))]
        except Exception:  # A model's own code may hold anything, such as a lock.
            logger.debug("This model cannot be copied, so it runs in one stream", exc_info=True)
        return self._networks[:count]

    def _within_memory(
        self, batches: list[Batch], layers: Sequence[int], stop: Event
    ) -> Iterator[Pooled]:
        done = 0
        while done < len(batches):
            batch = batches[done]
            try:
                pooled = _pool(self.network, batch, layers, stop)
            except RuntimeError as error:
                if not devices.is_out_of_memory(error):
                    raise
                if len(batch) == 1:
                    raise self._too_long(batch) from error
                # The next try comes after this block, whose traceback holds the batch's tensors.
                self.budget = positions(batch) // 2
                rest = [reading for later in batches[done:] for reading in later]
                batches, done = self._cut(rest, self.budget), 0
            else:
                done += 1
                yield pooled

    def _too_long(self, batch: Batch) -> ModelError:
        return ModelError(
            f"One text of {len(batch[0].ids):,} sub-words is too much for {self._source!r} in the "
            f"memory of {self._device}. Free some, split the text, or name another "
            f"{option('device')}."
        )


def _inputs(batch: Batch) -> tuple[list[tuple[int, ...]], list[tuple[int, ...]]]:
    return [reading.ids for reading in batch], [reading.segment_ids for reading in batch]


def _pool(network: Network, batch: Batch, layers: Sequence[int], stop: Event) -> Pooled:
    """Pooling runs on the device, so only the wanted vectors leave it, in one transfer."""
    rows, targets = np.unique(np.concatenate([r.rows for r in batch]), return_inverse=True)
    sequence, position, target, weight = (
        torch.as_tensor(values, device=network.device)
        for values in (
            np.repeat(np.arange(len(batch)), [len(reading.rows) for reading in batch]),
            np.concatenate([reading.positions for reading in batch]),
            targets,
            np.concatenate([reading.weights for reading in batch], dtype=np.float32),
        )
    )
    states = network.states(*_inputs(batch), layers, stop)
    sums = weight.new_zeros(len(layers), len(rows), states[0].shape[-1])
    for layer_sums, state in zip(sums, states, strict=True):
        layer_sums.index_add_(0, target, state[sequence, position] * weight[:, None])
    return Pooled(batch, rows, sums.cpu().numpy())
