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
from itertools import accumulate
from threading import Event, Lock
from typing import Any, NamedTuple

import numpy as np

from sensebase.errors import ModelError
from sensebase.ingest.encoding.alignment import excerpt
from sensebase.ingest.encoding.encoder import Encoder, Stopped, progress_steps
from sensebase.ingest.encoding.quiet import first_line
from sensebase.ingest.encoding.supplied import Supplied
from sensebase.progress import Advance
from sensebase.schema.arrays import Matrix
from sensebase.schema.passages import Encoded, Passage
from sensebase.store.log.entries import Model

Spans = list[tuple[int, int]]

_TEXTS_AT_ONCE = 32
# Stores keep sketches for ever, so these can never change.
_PROBE_TEXTS = ["She sat on the bank of the river.", "The bank raised its rates.", "Es war gut."]
_PROBE_SPANS = [[(4, 7), (15, 19), (27, 32)], [(4, 8), (9, 15)], [(7, 10)]]
_SKETCH_WIDTH = 8
# Room for another device's rounding, as a share of a vector's length.
_TOLERANCE = 0.01


class _Request(NamedTuple):
    passages: Sequence[Passage]
    layers: Sequence[int]
    wants_sentences: bool


def is_user_model(model: Model) -> bool:
    return "sketch" in model.options


class UserEncoder(Encoder):
    def __init__(self, supplied: Supplied) -> None:
        self.given, self._object, self.label = supplied
        self._function = getattr(self._object, "encode", self._object)
        self._running = Lock()
        self.layers, self.dimension = -1, 0  # Its first answer says.
        self._first_sketch = self._sketch()
        if not _agree(self._sketch(), self._first_sketch):
            raise ModelError(
                f"The encoder {self.label} gives other vectors each time that it is called. If it "
                "is a torch module, call its eval() to turn dropout off."
            )
        if not (self._first_sketch.any() or self._identity()):
            raise ModelError(
                f"The encoder {self.label} gives no vectors for the English and German sentences "
                "by which its versions are told apart. Give it an attribute `identity`."
            )

    @property
    def hardware(self) -> str:
        return str(getattr(self._object, "device", "the encoder's own device"))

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
        stored = (model.options.get("identity"), model.layers, model.dimension)
        if not is_user_model(model) or stored != (self._identity(), self.layers, self.dimension):
            return False
        return _agree(self._sketch(), np.array(model.options["sketch"]))

    def prepare(
        self, passages: Sequence[Passage], *, layers: Sequence[int], pools: Sequence[str] = ()
    ) -> _Request:
        return _Request(passages, layers, bool(pools))

    def run(
        self, prepared: _Request, on_progress: Advance | None = None, stop: Event | None = None
    ) -> Encoded:
        passages, layers, wants_sentences = prepared
        texts = [_as_one_text(passage, wants_sentences) for passage in passages]
        starts = list(accumulate((len(passage.spans) for passage in passages), initial=0))
        words = np.zeros((len(layers), starts[-1], self.dimension), np.float32)
        sentence_count = len(texts) if wants_sentences else 0
        sentences = np.zeros((len(layers), sentence_count, self.dimension), np.float32)
        # Texts of like length waste least in a model that pads them.
        order = sorted(range(len(texts)), key=lambda number: len(texts[number][0]))
        for first in range(0, len(order), _TEXTS_AT_ONCE):
            if stop and stop.is_set():
                raise Stopped
            batch = order[first : first + _TEXTS_AT_ONCE]
            asked = [number for number in batch if texts[number][1]]
            answers = self._call([texts[n][0] for n in asked], [texts[n][1] for n in asked])
            for number, answer in zip(asked, answers, strict=True):
                chosen, count = answer[list(layers)], len(passages[number].spans)
                words[:, starts[number] : starts[number + 1]] = chosen[:, :count]
                if wants_sentences:
                    sentences[:, number] = chosen[:, count]
            if on_progress:
                on_progress(sum(progress_steps(passages[number]) for number in batch))
        if not (has_vector := sentences.any(axis=(0, 2))).all():
            text = excerpt(passages[int(has_vector.argmin())].text)
            raise ModelError(f"The encoder {self.label} gave no vector for the whole of {text}.")
        return Encoded(
            words=dict(zip(layers, words, strict=True)),
            found=np.asarray(words.any(axis=(0, 2))),
            unknown=np.zeros(starts[-1], np.bool_),
            sentences={(n, "mean"): sentences[i] for i, n in enumerate(layers) if wants_sentences},
            subwords=0,
            unknown_subwords=0,
        )

    def _identity(self) -> str:
        return str(getattr(self._object, "identity", ""))

    def _sketch(self) -> Matrix:
        """(probe words, 8): their vectors at all layers, projected on fixed random directions."""
        vectors = np.concatenate(self._call(_PROBE_TEXTS, _PROBE_SPANS), axis=1)
        rows = vectors.swapaxes(0, 1).reshape(vectors.shape[1], -1)
        # Unlike NumPy's newer generators, this one promises the same numbers in every release.
        directions = np.random.RandomState(0).standard_normal((rows.shape[1], _SKETCH_WIDTH))
        return np.asarray(rows @ directions, np.float32)

    def _call(self, texts: list[str], spans: list[Spans]) -> list[Matrix]:
        """For each text, (layers, its spans, dimension), with zeros for a span without a vector."""
        torch = sys.modules.get("torch")
        try:
            with self._running, torch.no_grad() if torch else nullcontext():
                answers = self._function(list(texts), [list(s) for s in spans]) if texts else []
                arrays = [_as_array(answer) for answer in answers]
        except Exception as error:
            raise ModelError(
                f"The encoder {self.label} failed ({type(error).__name__}: {first_line(error)}). "
                "It is called as encode(texts, spans), and must return an array for each text."
            ) from error
        if len(arrays) != len(texts):
            raise ModelError(
                f"The encoder {self.label} gave {len(arrays)} arrays for {len(texts)} texts."
            )
        return list(map(self._checked, arrays, texts, spans))

    def _checked(self, array: Matrix, text: str, spans: Spans) -> Matrix:
        vectors = array[None] if array.ndim == 2 else array
        if not self.dimension and vectors.ndim == 3 and vectors.size:
            self.layers, self.dimension = len(vectors) - 1, vectors.shape[2]
        if vectors.shape != (self.layers + 1, len(spans), self.dimension):
            raise ModelError(
                f"The encoder {self.label} gave the shape {array.shape} for the {len(spans)} spans "
                f"of {excerpt(text)}. Give (spans, dimension) or (layers, spans, dimension), with "
                "the same layers and dimension for every text."
            )
        vectors[:, np.isnan(vectors).all(axis=(0, 2))] = 0
        if not np.isfinite(vectors).all():
            raise ModelError(f"The encoder {self.label} gave NaN or infinity for {excerpt(text)}.")
        return vectors


def _as_array(answer: Any) -> Matrix:
    is_tensor = hasattr(answer, "detach")
    return np.array(answer.detach().float().cpu().numpy() if is_tensor else answer, np.float32)


def _as_one_text(passage: Passage, with_sentence: bool) -> tuple[str, Spans]:
    """Its context and pair joined by spaces, and its spans there. The sentence's own comes last."""
    parts = [passage.text] if passage.text_pair is None else [passage.text, passage.text_pair]
    start = sum(len(text) + 1 for text in passage.before)
    offsets = (start, start + len(passage.text) + 1)
    spans = [(offsets[s.segment] + s.start, offsets[s.segment] + s.end) for s in passage.spans]
    if with_sentence:
        spans.append((start, start + len(" ".join(parts))))
    return " ".join([*passage.before, *parts, *passage.after]), spans


def _agree(sketch: Matrix, other: Matrix) -> bool:
    errors = np.linalg.norm(sketch - other, axis=1)
    return bool((errors <= _TOLERANCE * np.linalg.norm(other, axis=1)).all())
