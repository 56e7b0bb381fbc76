"""Embeds a few fresh sentences in NumPy, since importing torch and transformers takes seconds.

Whenever a model of BERT's kind is loaded in full, `leave_note` tries NumPy's pass against the real
one. If they agree, it notes in the user's cache the sizes and times of the model's files, and its
tokenizer. `open_note` gives an encoder from that note for as long as the files are untouched.
Deleting the notes loses nothing but time.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sensebase.ingest.encoding import files
from sensebase.ingest.encoding.bert import Bert, is_bert
from sensebase.ingest.encoding.encoder import EncoderOptions
from sensebase.ingest.encoding.plan import Plan, reads_of
from sensebase.ingest.encoding.tokenizer import Tokenizer
from sensebase.schema.arrays import Matrix
from sensebase.schema.passages import Encoded, Passage
from sensebase.store.files.disk import cache_folder, discard, overwrite
from sensebase.store.log.entries import Model

if TYPE_CHECKING:
    from sensebase.ingest.encoding.transformer import TransformerEncoder

# With more positions than this, the full engine's speed soon pays for its start.
_MOST_POSITIONS = 2000


class NumpyBert(Bert):
    """Its weights are mapped from their file, so that only the rows that are needed are read."""

    def __init__(self, folder: Path) -> None:
        config = files.read_settings(folder / files.CONFIG)
        super().__init__(config)
        self._epsilon, self._weights = config.get("layer_norm_eps", 1e-12), {}
        data = np.asarray(np.memmap(folder / "model.safetensors", mode="r"))
        body = 8 + int(data[:8].view("<u8")[0])
        for name, entry in json.loads(data[8:body].tobytes()).items():
            if dtype := {"F32": "<f4", "F16": "<f2"}.get(entry.get("dtype")):
                start, stop = (body + offset for offset in entry["data_offsets"])
                name = (
                    name.removeprefix("bert.").removeprefix("roberta.").removeprefix("distilbert.")
                )
                name = name.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias")
                self._weights[name] = data[start:stop].view(dtype).reshape(entry["shape"])

    def look_up(self, table: str, rows: list[int]) -> Any:
        return self._weights[f"{table}.weight"][rows].astype(np.float32)

    def linear(self, names: Sequence[str], rows: Matrix) -> Any:
        weights = self._weights
        return np.hstack([rows @ weights[f"{n}.weight"].T + weights[f"{n}.bias"] for n in names])

    def norm_of_sum(self, name: str, update: Matrix, residual: Matrix) -> Any:
        rows = update + residual
        centred = rows - rows.mean(axis=1, keepdims=True)
        unit = centred / np.sqrt(centred.var(axis=1, keepdims=True) + self._epsilon)
        return unit * self._weights[f"{name}.weight"] + self._weights[f"{name}.bias"]

    def gelu(self, rows: Matrix) -> Any:
        """With erf by Abramowitz and Stegun's 7.1.26, good to 1.5e-7. SciPy is slow to load."""
        z = np.abs(rows) * 0.5**0.5
        t, series = 1 / (1 + 0.3275911 * z), 0.0
        for coefficient in (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592):
            series = (series + coefficient) * t
        return np.maximum(rows, 0) - np.abs(rows) / 2 * series * np.exp(-z * z)

    def attention(self, queries: Matrix, keys: Matrix, values: Matrix) -> Any:
        scores = queries @ keys.mT * keys.shape[-1] ** -0.5
        shares = np.exp(scores - scores.max(axis=-1, keepdims=True))
        return shares / shares.sum(axis=-1, keepdims=True) @ values


class QuickEncoder:
    """A stored model, as its note in the cache describes it."""

    def __init__(self, model: Model) -> None:
        self._model = model
        facts, tokenizer = _note_path(model).read_text("utf-8").split("\n")
        folder, self._limit, self._stamp = json.loads(facts)
        self._tokenizer, self._bert = Tokenizer.restored(tokenizer), NumpyBert(Path(folder))

    def encode(self, passages: Sequence[Passage], layers: Sequence[int]) -> Encoded | None:
        """As `Encoder.encode`. None leaves a large call, or a fault to report, to that."""
        # Few words have ten characters to a sub-word, so longer text need not be tokenized.
        if sum(len(passage.text) for passage in passages) > 10 * _MOST_POSITIONS:
            return None
        options = EncoderOptions.of(self._model.options)
        plan = Plan(passages, (), self._tokenizer, options, self._limit)
        if not 0 < sum(len(model_input.ids) for model_input in plan.inputs) <= _MOST_POSITIONS:
            return None
        rows, positions, weights = reads_of(plan.inputs)
        vectors = np.zeros((len(layers), len(plan.row_passages), self._model.dimension), np.float32)
        # The tokenizer may have more sub-words than the model.
        with suppress(IndexError, OSError), np.errstate(all="ignore"):
            # The weights are mapped, so a file that is written over would change them.
            if files.stamp(map(Path, self._stamp)) == self._stamp:
                states = self._bert.states(plan.inputs, layers, positions)
                for matrix, state in zip(vectors, states, strict=True):
                    np.add.at(matrix, rows, state * weights[:, None])
                return plan.encoded(layers, vectors) if np.isfinite(vectors).all() else None
        return None


def open_note(model: Model) -> QuickEncoder | None:
    """None unless the model has a note, and its files are as they were then."""
    with suppress(Exception):  # The tokenizers library raises plain exceptions.
        if _is_current(_note_path(model)):
            return QuickEncoder(model)
    discard(_note_path(model))
    return None


def leave_note(model: Model, encoder: TransformerEncoder) -> None:
    """Write the model's note, unless it has one or NumPy would not give its vectors."""
    checkpoint, network, note = encoder.checkpoint, encoder.exact, _note_path(model)
    if not is_bert(checkpoint.config) or _is_current(note):
        return
    # A model that is loaded with a warning must go on giving it.
    warns = encoder.tokenizer.loses_case() or files.has_own_code(checkpoint.path)
    if warns or checkpoint.adapter or encoder.options.mark or encoder.options.module:
        return
    with suppress(Exception):  # Another format of weights, or a cache that is read-only.
        actual = NumpyBert(checkpoint.path).states(
            network.probe, range(model.layers + 1), slice(None)
        )
        if network.is_plain(np.array(actual)):
            for other in note.parent.glob("*.jsonl"):
                if not _is_current(other):
                    discard(other)
            facts = json.dumps([str(checkpoint.path), encoder.limit, checkpoint.stamp])
            overwrite(note, f"{facts}\n{encoder.tokenizer.saved()}".encode(), flush=False)


def _note_path(model: Model) -> Path:
    key = json.dumps([model.fingerprint, model.source, model.revision])
    return cache_folder() / "quick-start-2" / f"{hashlib.sha256(key.encode()).hexdigest()}.jsonl"


def _is_current(note: Path) -> bool:
    """Whether there is such a note, and the model's files are untouched since."""
    with suppress(OSError, ValueError, TypeError), note.open("rb") as lines:
        _, _, stamp = json.loads(lines.readline())
        return bool(files.stamp(map(Path, stamp)) == stamp)
    return False
