"""Passages in, word and sentence vectors out."""

from __future__ import annotations

import logging
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate

import numpy as np
import torch

from sensebase.ingest.encoding.alignment import Aligned, align, excerpt
from sensebase.ingest.encoding.checkpoint import Checkpoint
from sensebase.ingest.encoding.network import Network
from sensebase.ingest.encoding.options import POOLINGS, EncoderOptions
from sensebase.ingest.encoding.pooling import Plan, Reading
from sensebase.ingest.encoding.quiet import first_line, quiet_transformers
from sensebase.ingest.encoding.tokenizer import Tokenizer
from sensebase.schema.errors import InputError, ModelError
from sensebase.schema.passages import Encoded, Matrix, Passage

logger = logging.getLogger(__name__)

# Positions in a batch, padding included. A CPU is fastest while a batch stays in its cache.
_CPU_BUDGET = 768
_ACCELERATOR_BUDGET = 8192


class Encoder:
    """A model ready to embed text, on CUDA or MPS when present unless a `device` is named."""

    def __init__(
        self, checkpoint: Checkpoint, options: EncoderOptions, *, device: str | None = None
    ) -> None:
        self.checkpoint, self.options = checkpoint, options
        self.device: str = _choose_device(device)
        self.tokenizer = Tokenizer(
            checkpoint.path,
            source=checkpoint.source,
            trust_remote_code=checkpoint.trust_remote_code,
        )
        with quiet_transformers():
            self.network = Network(checkpoint, self.tokenizer, self.device)
        self.limit = min(self.network.limit, options.window or self.network.limit)
        self._budget = _CPU_BUDGET if self.device == "cpu" else _ACCELERATOR_BUDGET
        self._explained_cls = False
        # The model's hooks and the tokenizer's settings belong to one call at a time.
        self._lock = threading.Lock()

    def encode(
        self,
        passages: Sequence[Passage],
        *,
        layers: Sequence[int],
        pools: Sequence[str] = (),
        on_progress: Callable[[int], None] | None = None,
    ) -> Encoded:
        """The vectors of every span, and of every passage under each pooling, at each layer.

        `on_progress` is given the number of spans of the passages just finished, a passage
        without spans counting as one.
        """
        layers, pools = list(dict.fromkeys(layers)), list(dict.fromkeys(pools))
        with self._lock:
            self._check_request(layers, pools)
            return self._encode(passages, layers, pools, on_progress)

    def _encode(
        self,
        passages: Sequence[Passage],
        layers: list[int],
        pools: list[str],
        on_progress: Callable[[int], None] | None,
    ) -> Encoded:
        aligned = align(passages, self.tokenizer)

        # Each layer's matrix holds the words, then the passages under each pooling in turn.
        first_rows = list(accumulate((len(passage.spans) for passage in passages), initial=0))
        n_words, n_passages = first_rows[-1], len(passages)
        pool_starts = {pool: n_words + i * n_passages for i, pool in enumerate(pools)}
        shape = (n_words + len(pools) * n_passages, self.checkpoint.dimension)
        vectors = {layer: np.zeros(shape, np.float32) for layer in layers}

        plan = Plan(
            self.tokenizer,
            limit=self.limit,
            causal=self.network.causal,
            subwords=self.options.subwords,
        )
        for number, passage in enumerate(aligned):
            pool_rows = {pool: start + number for pool, start in pool_starts.items()}
            plan.add(number, passage, first_row=first_rows[number], pool_rows=pool_rows)
        for finished in self._run(plan.readings, passages, vectors):
            if on_progress and finished:
                on_progress(sum(max(1, len(passages[number].spans)) for number in finished))

        unknown_id = self.tokenizer.unknown_id
        words = [_ids(passage, word) for passage in aligned for word in passage.words]
        return Encoded(
            words={layer: matrix[:n_words] for layer, matrix in vectors.items()},
            found=np.array([bool(ids) for ids in words], dtype=np.bool_),
            unknown=np.array([set(ids) == {unknown_id} for ids in words], dtype=np.bool_),
            sentences={
                (layer, pool): matrix[start : start + n_passages]
                for layer, matrix in vectors.items()
                for pool, start in pool_starts.items()
            },
            subwords=sum(len(passage.own) for passage in aligned),
            unknown_subwords=sum(
                id_ == unknown_id for passage in aligned for id_ in _ids(passage, passage.own)
            ),
        )

    def _check_request(self, layers: Sequence[int], pools: Sequence[str]) -> None:
        source, highest = self.checkpoint.source, self.checkpoint.layers
        if not layers:
            raise InputError(f"No layer was asked for. {source!r} has layers 0 to {highest}.")
        for layer in layers:
            if not 0 <= layer <= highest:
                raise InputError(f"There is no layer {layer}: {source!r} has 0 to {highest}.")
        for pool in pools:
            if pool not in POOLINGS:
                raise InputError(f"--pool is {pool!r}. Choose from: {', '.join(POOLINGS)}.")
        if "cls" in pools and not self._explained_cls:
            self._explained_cls = True
            template = self.tokenizer.single
            if template.sentence_token(self.tokenizer.cls_id, causal=self.network.causal) is None:
                closing = template.slots[-1]
                logger.warning(
                    "%s has no sentence token, so 'cls' pooling uses %s.",
                    source,
                    "each sentence's last sub-word"
                    if closing is None
                    else f"the closing token {self.tokenizer.token(closing)}",
                )

    def _run(
        self, readings: list[Reading], passages: Sequence[Passage], vectors: dict[int, Matrix]
    ) -> Iterator[list[int]]:
        """Fill `vectors` batch by batch, giving the numbers of the passages each one finishes."""
        waiting = Counter(number for reading in readings for number in reading.passages)
        yield [number for number in range(len(passages)) if number not in waiting]
        for batch in self._batches(readings):
            with quiet_transformers():
                self._add_batch(batch, passages, vectors)
            numbers = [number for reading in batch for number in reading.passages]
            waiting.subtract(numbers)
            yield [number for number in set(numbers) if not waiting[number]]

    def _batches(self, readings: list[Reading]) -> Iterator[list[Reading]]:
        """Longest first, so that a lack of memory shows at once."""
        batch: list[Reading] = []
        for reading in sorted(readings, key=lambda r: (not r.segment_ids, -len(r.ids))):
            if batch and not self._can_join(batch, reading):
                yield batch
                batch = []
            batch.append(reading)
        if batch:
            yield batch

    def _can_join(self, batch: list[Reading], reading: Reading) -> bool:
        longest = len(batch[0].ids)
        return (
            (len(batch) + 1) * longest <= self._budget
            and (self.network.ignores_padding or len(reading.ids) == longest)
            and bool(reading.segment_ids) == bool(batch[0].segment_ids)
        )

    def _add_batch(
        self, batch: list[Reading], passages: Sequence[Passage], vectors: dict[int, Matrix]
    ) -> None:
        states = self.network.states(
            [reading.ids for reading in batch],
            [reading.segment_ids for reading in batch],
            list(vectors),
        )
        sequences = np.repeat(np.arange(len(batch)), [len(reading.rows) for reading in batch])
        rows, targets = np.unique(np.concatenate([r.rows for r in batch]), return_inverse=True)
        sequence, position, target, weight = (
            torch.as_tensor(values, device=self.device)
            for values in (
                sequences,
                np.concatenate([reading.positions for reading in batch]),
                targets,
                np.concatenate([reading.weights for reading in batch], dtype=np.float32),
            )
        )
        for (layer, matrix), state in zip(vectors.items(), states, strict=True):
            terms = state[sequence, position] * weight[:, None]
            sums = terms.new_zeros(len(rows), terms.shape[1]).index_add_(0, target, terms)
            pooled = sums.cpu().numpy()
            finite = np.isfinite(pooled).all(axis=1)
            if not finite.all():
                culprit = batch[sequences[np.argmin(finite[targets])]].passages[0]
                raise ModelError(
                    f"The model {self.checkpoint.source!r} gave NaN or infinity at layer {layer} "
                    f"for the sentence {excerpt(passages[culprit].text)}. Its weights may be "
                    "damaged: try a lower layer or another checkpoint."
                )
            matrix[rows] += pooled


def _ids(passage: Aligned, part: range) -> list[int]:
    return passage.ids[part.start : part.stop]


def _choose_device(device: str | None) -> str:
    if device is None:
        if torch.cuda.is_available():
            return "cuda"
        return "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        torch.zeros(1, device=device).cpu()
    except Exception as error:  # The type depends on the back end that is missing.
        raise InputError(
            f"The device {device!r} cannot be used ({first_line(error)}). Try 'cpu'."
        ) from error
    return device
