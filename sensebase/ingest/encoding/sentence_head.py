"""How a sentence-transformers model makes its sentence vector: prompt, pooling and last layers.

The library would run the whole model a second time. Here the pass that gives the words serves.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from sensebase.errors import ModelError
from sensebase.ingest.encoding import files
from sensebase.ingest.encoding.quiet import failing_as
from sensebase.messages import option
from sensebase.schema.arrays import Matrix

# As the library's older releases name them.
_POOLINGS = {
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_cls_token": "cls",
    "pooling_mode_lasttoken": "lasttoken",
}


@dataclass(frozen=True)
class DenseLayer:
    weights: Path
    has_tanh: bool

    def apply(self, vectors: Matrix) -> Matrix:
        from transformers.modeling_utils import load_state_dict

        with failing_as(f"Cannot apply {self.weights}", "Save or download it again."):
            tensors = {k: v.float().numpy() for k, v in load_state_dict(str(self.weights)).items()}
            outputs: Matrix = vectors @ tensors["linear.weight"].T + tensors.get("linear.bias", 0)
        return np.tanh(outputs) if self.has_tanh else outputs


Step = DenseLayer | Literal["normalize"] | int  # A number keeps that many dimensions.


@dataclass(frozen=True)
class SentenceHead:
    """All that a model's modules do around its transformer. The fields go into fingerprints."""

    prompt: str
    pools_prompt: bool
    lowers_case: bool
    limit: int | None  # The positions at which it truncates its input, if it states them.
    pooling: str
    steps: Sequence[Step]  # What follows the pooling.

    @property
    def pool(self) -> str:
        """The name that its vectors are stored under. A decoder's `cls` is its last position."""
        return "mean" if self.pooling == "mean" else "cls"

    def dimension(self, pooled_dimension: int) -> int:
        """The width of its vectors."""
        return len(self.apply(np.ones((1, pooled_dimension), np.float32))[0])

    def as_read(self, text: str) -> str:
        return text.lower() if self.lowers_case else text

    def apply(self, vectors: Matrix) -> Matrix:
        for step in self.steps:
            if step == "normalize":
                vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
            else:
                vectors = vectors[:, :step] if isinstance(step, int) else step.apply(vectors)
        return vectors


def read_head(root: Path) -> SentenceHead:
    """Raises `ModelError` if there is no head, or one that would not be followed exactly."""

    def refusal(reason: str) -> ModelError:
        return ModelError(
            f"The sentence vectors of {root} cannot be made as sentence-transformers makes them: "
            f"{reason}. Give {option('head', False)}, or wrap the model in an encoder of your own."
        )

    modules = files.listed_modules(root)
    if [kind for kind, _ in modules[:2]] != ["Transformer", "Pooling"]:
        raise refusal(f"its {files.MODULES} does not begin with a Transformer and a Pooling")
    pooling = files.read_settings(modules[1][1] / files.CONFIG)
    modes = [key for key, value in pooling.items() if key.startswith("pooling_mode_") and value]
    mode = str(pooling.get("pooling_mode") or " and ".join(modes))
    mode = _POOLINGS.get(mode, mode)
    if mode not in _POOLINGS.values():
        raise refusal(f"it pools by {mode or 'no stated method'}")
    steps: list[Step] = []
    for kind, folder in modules[2:]:
        if kind == "Normalize":
            steps.append("normalize")
        elif kind == "Dense" and (layer := _dense_layer(folder)):
            steps.append(layer)
        else:
            raise refusal(f"its module {folder.name} is not a plain Dense or Normalize")
    named = modules[0][1].glob("sentence_*_config.json")  # Old releases put the architecture there.
    transformer = next(map(files.read_settings, named), {})
    if transformer.get("processing_kwargs") or "message" in transformer.get("modality_config", ()):
        raise refusal("it prepares its input in a way of its own, such as by a chat template")
    whole = files.read_settings(root / "config_sentence_transformers.json")
    if whole.get("truncate_dim"):
        steps.append(whole["truncate_dim"])
    return SentenceHead(
        prompt=(whole.get("prompts") or {}).get(whole.get("default_prompt_name")) or "",
        pools_prompt=pooling.get("include_prompt", True),
        lowers_case=bool(transformer.get("do_lower_case")),
        limit=transformer.get("max_seq_length"),
        pooling=mode,
        steps=steps,
    )


def _dense_layer(folder: Path) -> DenseLayer | None:
    settings = files.read_settings(folder / files.CONFIG)
    weights = files.weight_files(folder)
    activation = settings.get("activation_function", "Tanh").rpartition(".")[2]
    routes = {settings.get(key) for key in ("module_input_name", "module_output_name")}
    is_plain = routes <= {None, "sentence_embedding"} and not settings.get("use_residual")
    if not (weights and is_plain and activation in ("Tanh", "Identity")):
        return None
    return DenseLayer(folder / weights[0], activation == "Tanh")
