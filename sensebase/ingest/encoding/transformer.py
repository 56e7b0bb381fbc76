"""The built-in encoder: a Hugging Face checkpoint."""

import threading
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from itertools import accumulate

import numpy as np

from sensebase.errors import InputError, ModelError
from sensebase.ingest.encoding.alignment import TokenizedPassages, excerpt, plan_passages
from sensebase.ingest.encoding.checkpoint import Checkpoint, EncoderOptions
from sensebase.ingest.encoding.devices import choose_device
from sensebase.ingest.encoding.encoder import Encoder, progress_steps
from sensebase.ingest.encoding.engine import Engine, PooledBatch
from sensebase.ingest.encoding.quiet import quiet_transformers
from sensebase.ingest.encoding.sentence_head import read_head
from sensebase.ingest.encoding.tokenizer import Tokenizer
from sensebase.messages import Message, option
from sensebase.progress import Advance
from sensebase.schema.arrays import OUTSIZED_NORM
from sensebase.schema.layers import format_layers
from sensebase.schema.passages import Encoded, Passage


class TransformerEncoder(Encoder):
    """A model ready to embed text, on CUDA or MPS when present unless a `device` is named."""

    def __init__(
        self, checkpoint: Checkpoint, options: EncoderOptions, *, device: str | None = None
    ) -> None:
        self.checkpoint, self.options = checkpoint, options
        self.device: str = choose_device(device)
        self.tokenizer = Tokenizer(checkpoint)
        with quiet_transformers():
            self.engine = Engine(checkpoint, self.tokenizer, options, self.device)
        self.network, self.limit = self.engine.network, self.engine.network.limit
        self._head = read_head(checkpoint.root) if options.head else None
        self.layers = self.network.layers
        if options.bos and not self.network.causal:
            raise InputError(
                f"{option('bos', True)} is for models that read left to right, and "
                f"{checkpoint.source} does not. Give {option('bos', False)}."
            )
        # One thread may prepare text while another runs the model, but each serves one at a time.
        self._tokenizing, self._running = threading.Lock(), threading.Lock()

    @property
    def hardware(self) -> str:
        return self.device + (f", in {self.engine.arithmetic}" if self.options.fast else "")

    def prepare(
        self, passages: Sequence[Passage], *, layers: Sequence[int], pools: Sequence[str] = ()
    ) -> TokenizedPassages:
        layers, pools = list(dict.fromkeys(layers)), list(dict.fromkeys(pools))
        with self._tokenizing:
            return plan_passages(
                passages,
                self.tokenizer,
                self.options,
                layers=layers,
                pools=pools,
                dimension=self.network.dimension,
                head=self._head,
                limit=self.limit,
                causal=self.network.causal,
            )

    def cautions(self, prepared: TokenizedPassages, *, is_query: bool = False) -> list[str]:
        cautions = [self._first_position_caution(prepared, is_query)]
        if not is_query:
            cautions += [self._cls_caution(prepared), self.engine.notice]
        return [caution for caution in cautions if caution]

    def run(
        self,
        prepared: TokenizedPassages,
        on_progress: Advance | None = None,
        stop: threading.Event | None = None,
    ) -> Encoded:
        passages, inputs = prepared.passages, prepared.inputs

        def report(finished: list[int]) -> None:
            if on_progress and finished:
                on_progress(sum(progress_steps(passages[number]) for number in finished))

        waiting = Counter(number for item in inputs for number in item.passages)
        report([number for number in range(len(passages)) if number not in waiting])
        batches = self.engine.run(inputs, list(prepared.vectors), stop or threading.Event())
        with self._running, closing(batches):
            for pooled in batches:
                self._add(pooled, prepared)
                numbers = [number for item in pooled.batch for number in item.passages]
                waiting.subtract(numbers)
                report([number for number in set(numbers) if not waiting[number]])

        encoded, last = prepared.encoded, self.layers
        if self._head and (last, self._head.pool) in encoded.sentences:
            pooled_sentences = encoded.sentences[last, self._head.pool]
            encoded.sentences[last, self._head.pool] = self._head.apply(pooled_sentences)
        if self._head and last in encoded.words and self.options.word_vector == "sentence":
            encoded.words[last] = self._head.apply(encoded.words[last])
        return encoded

    def _first_position_caution(self, prepared: TokenizedPassages, is_query: bool) -> str | None:
        """Only a decoder that is named without `bos` can have a vector read from there."""
        ratios = self.network.first_position_ratios
        outsized = [layer for layer in prepared.vectors if ratios[layer] > OUTSIZED_NORM]
        # A query's first span is its marked word. Its others are only there as context.
        marked = set(accumulate((len(p.spans) for p in prepared.passages[:-1]), initial=0))
        reads_first = (
            position == 0 and (row in marked or not is_query)
            for item in prepared.inputs
            for row, position in zip(item.rows, item.positions, strict=True)
        )
        if self.options.bos or not (self.network.causal and outsized and any(reads_first)):
            return None
        # It may be sent back from a cluster's worker, and only a `Message` keeps its remedies then.
        return Message(
            f"At {'layers' if len(outsized) > 1 else 'layer'} {format_layers(outsized)}, "
            f"{self.checkpoint.source} gives a text's first position a vector about "
            f"{max(ratios[layer] for layer in outsized):.0f} times as long as the others, whatever "
            "the word. Such vectors are being read, and will dominate means and similarities. To "
            f"avoid them, embed with {option('bos', True)} under a new {option('name')}."
        )

    def _cls_caution(self, prepared: TokenizedPassages) -> str | None:
        if self._head or all(pool != "cls" for _, pool in prepared.encoded.sentences):
            return None
        template, cls_id = self.tokenizer.single, self.tokenizer.cls_id
        if template.sentence_token(cls_id, causal=self.network.causal) is not None:
            return None
        used = (
            "each sentence's last sub-word" if template.slots[-1] is None else "the closing token"
        )
        return f"{self.checkpoint.source} has no sentence token, so 'cls' pooling uses {used}."

    def _add(self, pooled: PooledBatch, prepared: TokenizedPassages) -> None:
        for (layer, matrix), sums in zip(prepared.vectors.items(), pooled.sums, strict=True):
            finite = np.isfinite(sums).all(axis=1)
            if not finite.all():
                row = pooled.rows[np.argmin(finite)]
                culprit = next(r for r in pooled.batch if row in r.rows).passages[0]
                remedy = (
                    f"It may overflow in {self.engine.arithmetic}: try {option('fast', False)}."
                    if self.engine.arithmetic != "float32"
                    else "Its weights may be damaged: try a lower layer or another checkpoint."
                )
                raise ModelError(
                    f"The model {self.checkpoint.source!r} gave NaN or infinity at layer {layer} "
                    f"for the sentence {excerpt(prepared.passages[culprit].text)}. {remedy}"
                )
            matrix[pooled.rows] += sums
