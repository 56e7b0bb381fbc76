"""An encoder that a user wrote: a function, or an object with a method `encode`.

    def encode(texts: list[str], spans: list[list[tuple[int, int]]]) -> list[np.ndarray]:
        ...  # For each text, (its spans, dimension); or (layers, its spans, dimension).

It has no files to fingerprint. So it is known by the `identity` that it may declare, and by a
sketch of its vectors on a few fixed sentences.
"""

import hashlib
import json
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from threading import Lock
from typing import Any

import numpy as np

from sensebase.errors import ModelError
from sensebase.ingest.encoding.alignment import excerpt, join
from sensebase.ingest.encoding.encoder import OnProgress, agree, unwatched
from sensebase.ingest.encoding.offsets import Offsets
from sensebase.ingest.encoding.quiet import failing_as
from sensebase.ingest.encoding.supplied import SentenceSpan, encode_spans, encodes_as_usual
from sensebase.schema.arrays import Matrix, batched
from sensebase.schema.passages import Encoded, Passage
from sensebase.store.log.entries import Model

_TEXTS_AT_ONCE = 32
# Stores keep sketches for ever, so these can never change.
_PROBE_TEXTS = ["She sat on the bank of the river.", "The bank raised its rates.", "Es war gut."]
_PROBE_SPANS = [[(4, 7), (15, 19), (27, 32)], [(4, 8), (9, 15)], [(7, 10)]]
_SKETCH_WIDTH = 8
# Room for another device's rounding, as a share of a vector's length.
_TOLERANCE = 0.01


def is_user_model(model: Model) -> bool:
    return "sketch" in model.options


class UserEncoder:
    """An `Encoder` made of what the user has `given`: the object `loaded`, or a name for it."""

    def __init__(self, given: object, loaded: Any, label: str) -> None:
        self.given, self._object, self.label = given, loaded, label
        self._function, self._probe_spans = getattr(loaded, "encode", loaded), _PROBE_SPANS
        if encodes_as_usual(loaded):
            self._function = partial(encode_spans, loaded)
            self._probe_spans = [[SentenceSpan((0, len(text)))] for text in _PROBE_TEXTS]
        self.hardware = str(getattr(loaded, "device", "the encoder's own device"))
        self._running = Lock()
        self.layers, self.dimension = -1, 0  # Its first answer says.
        self._first_sketch = self._sketch()
        if not agree(self._sketch(), self._first_sketch, tolerance=_TOLERANCE):
            raise ModelError(
                f"The encoder {label} gives other vectors each time that it is called. If it is a "
                "torch module, call its eval() to turn dropout off."
            )
        if not (self._first_sketch.any() or self._identity()):
            raise ModelError(
                f"The encoder {label} gives no vectors for the English and German sentences by "
                "which its versions are told apart. Give it an attribute `identity`."
            )

    def record(self, name: str, context: int) -> Model:
        """Its entry for the log. Rounding lets most machines arrive at the same fingerprint."""
        options = {"context": context, "identity": self._identity()}
        rounded = [f"{value:.1e}" for value in self._first_sketch.flat]
        described = json.dumps([options, self.layers, self.dimension, rounded])
        return Model(
            name=name,
            dimension=self.dimension,
            layers=self.layers,
            source=f"python:{self.label}",
            fingerprint=hashlib.sha256(described.encode()).hexdigest(),
            options=options | {"sketch": self._first_sketch.tolist()},
        )

    def made(self, model: Model) -> bool:
        """Whether it gives that model's vectors now. An object may have been trained since."""
        sketch = np.array(model.options.get("sketch", ()))
        stored = (model.options.get("identity"), model.layers, model.dimension, sketch.shape)
        ours = (self._identity(), self.layers, self.dimension, self._first_sketch.shape)
        return stored == ours and agree(self._sketch(), sketch, tolerance=_TOLERANCE)

    def encode(
        self,
        passages: Sequence[Passage],
        *,
        layers: Sequence[int],
        pools: Sequence[str] = (),
        on_progress: OnProgress = unwatched,
    ) -> Encoded:
        joined = [join(passage) for passage in passages]
        spans = [[*text.words, SentenceSpan(text.body)] if pools else text.words for text in joined]
        bounds = np.cumsum([0, *(len(text.words) for text in joined)])
        words = np.zeros((len(layers), bounds[-1], self.dimension), np.float32)
        sentences = np.zeros((len(layers), len(joined) if pools else 0, self.dimension), np.float32)
        # Texts of like length waste least in a model that pads them.
        order = sorted(np.flatnonzero([*map(len, spans)]), key=lambda n: len(joined[n].text))
        for batch in batched(order, _TEXTS_AT_ONCE):
            answers = self._call([joined[n].text for n in batch], [spans[n] for n in batch])
            for n, answer in zip(batch, answers, strict=True):
                words[:, bounds[n] : bounds[n + 1]] = answer[list(layers), : len(joined[n].words)]
                if pools:
                    sentences[:, n] = answer[list(layers), -1]
            on_progress(len(batch) / len(order))
        if not (has_vector := sentences.any(axis=(0, 2))).all():
            text = excerpt(passages[int(has_vector.argmin())].text)
            raise ModelError(f"The encoder {self.label} gave no vector for the whole of {text}.")
        return Encoded(
            words=dict(zip(layers, words, strict=True)),
            found=np.asarray(words.any(axis=(0, 2))),
            unknown=np.zeros(bounds[-1], np.bool_),
            sentences={(n, pool): sentences[i] for i, n in enumerate(layers) for pool in pools},
            subwords=0,
            unknown_subwords=0,
        )

    def _identity(self) -> str:
        return str(getattr(self._object, "identity", ""))

    def _sketch(self) -> Matrix:
        """(probe words, 8): their vectors at all layers, projected on fixed random directions."""
        vectors = np.concatenate(self._call(_PROBE_TEXTS, self._probe_spans), axis=1)
        rows = vectors.swapaxes(0, 1).reshape(vectors.shape[1], -1)
        # Unlike NumPy's newer generators, this one promises the same numbers in every release.
        directions = np.random.RandomState(0).standard_normal((rows.shape[1], _SKETCH_WIDTH))
        return np.asarray(rows @ directions, np.float32)

    def _call(self, texts: list[str], spans: list[list[Offsets]]) -> list[Matrix]:
        """For each text, (layers, its spans, dimension), with zeros for a span without a vector."""
        torch = sys.modules.get("torch")
        remedy = (
            "encode(texts, spans) must return an array for each text: (spans, dimension) or "
            "(layers, spans, dimension), with the same layers and dimension for every text."
        )
        with self._running, failing_as(f"The encoder {self.label} failed", remedy):
            with torch.no_grad() if torch else nullcontext():
                answers = list(self._function(list(texts), [*map(list, spans)]))
            if len(answers) != len(texts):
                raise ValueError(f"{len(answers)} arrays for {len(texts)} texts")
            return list(map(self._checked, answers, texts, spans))

    def _checked(self, answer: Any, text: str, spans: list[Offsets]) -> Matrix:
        is_tensor = hasattr(answer, "detach")
        array = np.array(answer.detach().float().cpu().numpy() if is_tensor else answer, np.float32)
        vectors = array[None] if array.ndim == 2 else array
        if not self.dimension and vectors.ndim == 3 and vectors.size:
            self.layers, self.dimension = len(vectors) - 1, vectors.shape[2]
        if vectors.shape != (self.layers + 1, len(spans), self.dimension):
            raise ValueError(f"shape {array.shape} for the {len(spans)} spans of {excerpt(text)}")
        vectors[:, np.isnan(vectors).all(axis=(0, 2))] = 0
        if not np.isfinite(vectors).all():
            raise ModelError(f"The encoder {self.label} gave NaN or infinity for {excerpt(text)}.")
        return vectors
