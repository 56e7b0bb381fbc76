"""Embeds a few fresh sentences in NumPy, since importing torch and transformers takes seconds.

Whenever a model of BERT's kind is loaded in full, `leave_note` tries NumPy's pass against the real
one. If they agree, it notes in the user's cache the sizes and times of the model's files, and its
tokenizer. `encode` answers from that note for as long as the files are untouched.
Deleting the notes loses nothing but time.
"""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any

import numpy as np

from sensebase.ingest.encoding import files
from sensebase.ingest.encoding.bert import Bert, is_bert
from sensebase.ingest.encoding.encoder import EncoderOptions, agree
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
_TOKENIZING = Lock()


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
                name = re.sub(r"^(distilbert|roberta|bert)\.", "", name)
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


def encode(model: Model, passages: Sequence[Passage], layers: Sequence[int]) -> Encoded | None:
    """As `Encoder.encode`. None leaves that a large call, a model without a note, and any fault."""
    note = _note_path(model)
    # Few words have ten characters to a sub-word, so longer text need not be tokenized.
    if sum(len(p.text) for p in passages) > 10 * _MOST_POSITIONS or not _is_current(note):
        return None
    try:
        tokenizer, bert, limit = _read_note(note, *files.version(note))
    except Exception:  # The tokenizers library raises plain exceptions.
        discard(note)
        return None
    with _TOKENIZING:
        plan = Plan(passages, (), tokenizer, EncoderOptions.of(model.options), limit)
    if 0 < sum(len(model_input.ids) for model_input in plan.inputs) <= _MOST_POSITIONS:
        rows, positions, weights = reads_of(plan.inputs)
        vectors = np.zeros((len(layers), len(plan.row_passages), model.dimension), np.float32)
        # The tokenizer may have more sub-words than the model.
        with suppress(IndexError), np.errstate(all="ignore"):
            states = bert.states(plan.inputs, layers, positions)
            for sums, read in zip(vectors, states, strict=True):
                np.add.at(sums, rows, read * weights[:, None])
            return plan.encoded(layers, vectors) if np.isfinite(vectors).all() else None
    return None


@lru_cache(maxsize=4)
def _read_note(note: Path, *version: int) -> tuple[Tokenizer, NumpyBert, int]:
    facts, tokenizer = note.read_text("utf-8").split("\n")
    folder, limit, _ = json.loads(facts)
    return Tokenizer.restored(tokenizer), NumpyBert(Path(folder)), limit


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
        bert, layers = NumpyBert(checkpoint.path), range(model.layers + 1)
        actual = np.array(bert.states(network.probe, layers, slice(None)))
        if agree(actual, network.plain, tolerance=1e-4):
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
