"""The built-in encoder: a Hugging Face checkpoint."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from threading import Lock

import numpy as np

from sensebase.errors import InputError, ModelError
from sensebase.ingest.encoding import devices
from sensebase.ingest.encoding.alignment import excerpt
from sensebase.ingest.encoding.checkpoint import Checkpoint
from sensebase.ingest.encoding.encoder import EncoderOptions, OnProgress, unwatched
from sensebase.ingest.encoding.engine import Batch, Engine
from sensebase.ingest.encoding.fast import FastTrial
from sensebase.ingest.encoding.network import Network
from sensebase.ingest.encoding.plan import Plan
from sensebase.ingest.encoding.quiet import quiet_transformers
from sensebase.ingest.encoding.sentence_head import read_head
from sensebase.ingest.encoding.tokenizer import Tokenizer
from sensebase.messages import option, warn
from sensebase.schema.arrays import OUTSIZED_NORM
from sensebase.schema.layers import format_layers
from sensebase.schema.passages import Encoded, Passage

# Fast arithmetic is checked on about this many positions of each call, unless the call is small.
_SPOT_POSITIONS = 80
_INPUTS_WORTH_A_CHECK = 8


class TransformerEncoder:
    """An `Encoder` on CUDA or MPS when present, unless a `device` is named.

    Attributes:
        exact: the network in float32. With `fast`, the engine runs a copy in another arithmetic.
        refusal: why `fast` cannot be had here, if it cannot. The engine then runs in float32.
    """

    def __init__(
        self, checkpoint: Checkpoint, options: EncoderOptions, *, device: str | None = None
    ) -> None:
        self.checkpoint, self.options = checkpoint, options
        self.device, self.tokenizer = devices.choose_device(device), Tokenizer.load(checkpoint)
        self._head = read_head(checkpoint.root) if options.head else None
        with self._reporting_no_memory(f"The model {checkpoint.source!r}"), quiet_transformers():
            self.exact = Network(checkpoint, self.tokenizer, options.module, self.device)
            self._trial = FastTrial(self.exact, self.tokenizer) if options.fast else None
            fast, self.refusal = self._trial.choose() if self._trial else (None, None)
            if not fast:
                self.exact.pack_weights()
        self.engine, self.limit = Engine(fast or self.exact), self.exact.limit
        if options.bos and not self.exact.causal:
            raise InputError(
                f"{option('bos', True)} is for models that read left to right, and "
                f"{checkpoint.source} does not. Give {option('bos', False)}."
            )
        self._tokenizing, self._running, self._warn_once = Lock(), Lock(), cache(warn)

    @property
    def hardware(self) -> str:
        return self.device + (f", in {self.engine.network.arithmetic}" if self.options.fast else "")

    def encode(
        self,
        passages: Sequence[Passage],
        *,
        layers: Sequence[int],
        pools: Sequence[str] = (),
        on_progress: OnProgress = unwatched,
    ) -> Encoded:
        exact, head, options = self.exact, self._head, self.options
        with self._tokenizing:
            plan = Plan(passages, pools, self.tokenizer, options, self.limit, exact.causal, head)
        self._warn_of_odd_vectors(plan, layers, pools, is_query=len(passages) == 1)
        for item in plan.inputs if exact.ignores_endings else ():
            end = max(position for _, position, _ in item.reads) + 1
            item.ids, item.segment_ids = item.ids[:end], item.segment_ids[:end]

        longest = max((len(item.ids) for item in plan.inputs), default=0)
        with self._running, self._reporting_no_memory(f"A text of {longest:,} sub-words"):
            self._spot_check(plan.inputs, layers)
            vectors = self.engine.run(plan.inputs, layers, len(plan.row_passages), on_progress)
        if len(faults := np.argwhere(~np.isfinite(vectors).all(axis=2))):
            layer, passage = layers[faults[0, 0]], plan.row_passages[faults[0, 1]]
            remedy = f"Try {option('fast', False)}." if options.fast else "Check its weights."
            raise ModelError(
                f"The model {self.checkpoint.source!r} gave NaN or infinity at layer {layer} for "
                f"the sentence {excerpt(passage.text)}. {remedy}"
            )

        encoded, last = plan.encoded(layers, vectors), exact.layers
        if head and (last, head.pool) in encoded.sentences:
            encoded.sentences[last, head.pool] = head.apply(encoded.sentences[last, head.pool])
        if head and last in encoded.words and options.word_vector == "sentence":
            encoded.words[last] = head.apply(encoded.words[last])
        return encoded

    def _spot_check(self, inputs: Batch, layers: Sequence[int]) -> None:
        """Go back to float32 if a sample fares badly, and stay: the next might pass by luck."""
        network = self.engine.network
        if self._trial and network is not self.exact and len(inputs) >= _INPUTS_WORTH_A_CHECK:
            small = self.engine.cut(inputs, _SPOT_POSITIONS)
            if failure := self._trial.shortfall(network, small[len(small) // 2], layers):
                self.engine = Engine(self.exact)
                warn(
                    f"{option('fast', True)} does not keep the vectors of {self.checkpoint.source} "
                    f"on this text: {failure}. The rest is embedded in float32, which is slower."
                )

    def _warn_of_odd_vectors(
        self, plan: Plan, layers: Sequence[int], pools: Sequence[str], *, is_query: bool
    ) -> None:
        source, causal = self.checkpoint.source, self.exact.causal
        ratios, template = self.exact.first_position_ratios, self.tokenizer.single
        outsized = [layer for layer in layers if ratios[layer] > OUTSIZED_NORM]
        reads = (read for item in plan.inputs for read in item.reads)
        is_at_risk = causal and outsized and not self.options.bos
        if is_at_risk and (rows := {row for row, position, _ in reads if position == 0}):
            # A query's first row is its marked word, and each such answer is in doubt.
            say = warn if 0 in rows and is_query else self._warn_once
            say(
                f"At {'layers' if len(outsized) > 1 else 'layer'} {format_layers(outsized)}, "
                f"{source} gives a text's first position a vector about "
                f"{max(ratios[layer] for layer in outsized):.0f} times as long as the others, "
                "whatever the word. Such vectors will dominate means and similarities. To avoid "
                f"them, embed with {option('bos', True)} under a new {option('name')}."
            )
        has_token = template.sentence_token(self.tokenizer.cls_id, causal=causal) is not None
        if "cls" in pools and not (has_token or self._head):
            used = "the last sub-word" if template.slots[-1] is None else "the closing token"
            self._warn_once(f"{source} has no sentence token, so 'cls' pooling uses {used}.")

    @contextmanager
    def _reporting_no_memory(self, culprit: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not devices.is_out_of_memory(error):
                raise
            raise ModelError(
                f"{culprit} does not fit in the memory of {self.device}. Free some, or name "
                f"another {option('device')}."
            ) from error
