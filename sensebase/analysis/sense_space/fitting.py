"""Fitting the map: a linear discriminant to start from, then gradient descent on pairs of uses.

The loss is logistic in each pair's cosine, over pairs of uses of one word. Since its slope and
midpoint are shared by all words, a cosine comes to mean the same for each of them, which is what
lets distances be ranked across words and clusters be cut at one height.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from sensebase.analysis.sense_space.mapping import SenseSpace
from sensebase.analysis.sense_space.translations import Aligned
from sensebase.progress import Advance
from sensebase.schema.arrays import Floats, Ids, Matrix, add_rows, standardised

WIDTH, HIDDEN = 256, 512

_MOST_STEPS, _LEAST_STEPS, _PASSES = 1000, 30, 6
_WORDS_A_STEP, _USES_A_WORD, _TRANSLATIONS_A_STEP = 48, 8, 128
# The discriminant is already good, and at the full rate would learn the training words by heart.
_RATE, _LINEAR_RATE = 1e-3, 1e-4
_INPUT_DROPOUT, _HIDDEN_DROPOUT = 0.3, 0.1
# Every space is trained to the same scale of cosines.
SLOPE, MIDPOINT = 11.0, 0.5
# A word of one sense teaches only what to ignore, so it is drawn this much less often.
_ONE_SENSE_WEIGHT = 0.1
_TRANSLATION_WEIGHT = 0.1


@dataclass(frozen=True, eq=False)
class Examples:
    """Raw (uses, dimension) vectors. `words` and `senses` number each use's, without gaps."""

    vectors: Matrix
    words: Ids
    senses: Ids

    def by_word(self) -> list[Ids]:
        order = np.argsort(self.words, kind="stable")
        return np.split(order, np.flatnonzero(np.diff(self.words[order])) + 1)


def steps_for(examples: Examples) -> int:
    steps = _PASSES * len(examples.words) // (_WORDS_A_STEP * _USES_A_WORD)
    return int(np.clip(steps, _LEAST_STEPS, _MOST_STEPS))


def fit(
    examples: Examples,
    mean: Matrix,
    scale: Matrix,
    translations: Aligned | None,
    seed: int,
    advance: Advance,
) -> SenseSpace:
    """`mean` and `scale` standardise the vectors. `advance` is told of each step."""
    import torch
    from torch.nn import functional

    random, noise = np.random.default_rng(seed), torch.Generator().manual_seed(seed)
    inputs = standardised(examples.vectors, mean, scale)
    linear = discriminant(inputs, examples)
    dimension, width = linear.shape
    start = {
        "linear": linear,
        "inner": random.normal(size=(dimension, HIDDEN)) / dimension**0.5,
        "inner_bias": np.zeros(HIDDEN),
        "outer": np.zeros((HIDDEN, width)),
        "outer_bias": np.zeros(width),
    }
    weights = {
        name: torch.tensor(a, dtype=torch.float32).requires_grad_() for name, a in start.items()
    }

    def dropped(rows: torch.Tensor, share: float) -> torch.Tensor:
        return rows * (torch.rand(rows.shape, generator=noise) >= share) / (1 - share)

    def mapped(rows: Matrix) -> torch.Tensor:
        x = dropped(torch.from_numpy(rows), _INPUT_DROPOUT)
        hidden = dropped(torch.relu(x @ weights["inner"] + weights["inner_bias"]), _HIDDEN_DROPOUT)
        summed = x @ weights["linear"] + hidden @ weights["outer"] + weights["outer_bias"]
        return functional.normalize(summed)

    steps = steps_for(examples)
    groups = [
        {"params": [w], "lr": _LINEAR_RATE if name == "linear" else _RATE}
        for name, w in weights.items()
    ]
    optimiser = torch.optim.AdamW(groups, fused=True)
    # The rate rises over the first steps, and then falls evenly to nothing.
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min(1, (step + 1) / _LEAST_STEPS) * (1 - step / steps)
    )
    if translations is not None:
        originals = standardised(translations.originals, mean, scale)
        others = standardised(translations.others, mean, scale)
    with torch.enable_grad():
        for rows in _batches(examples, steps, random):
            words, senses = examples.words[rows], examples.senses[rows]
            first, second = np.nonzero(np.triu(words[:, None] == words, 1))
            units = mapped(inputs[rows])
            loss = functional.binary_cross_entropy_with_logits(
                SLOPE * ((units @ units.T)[first, second] - MIDPOINT),
                torch.from_numpy(senses[first] == senses[second]).float(),
            )
            if translations is not None:
                drawn = random.integers(len(originals), size=_TRANSLATIONS_A_STEP)
                # Each word must pick out its original. Merely drawing the two together would
                # shrink all the other languages to one point.
                odds = SLOPE * mapped(others[drawn]) @ mapped(originals[drawn]).T
                right = torch.arange(len(odds))
                loss = loss + _TRANSLATION_WEIGHT * functional.cross_entropy(odds, right)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
            advance(1)
    learnt: dict[str, Any] = {name: weight.detach().numpy() for name, weight in weights.items()}
    return SenseSpace(mean, scale, slope=SLOPE, midpoint=MIDPOINT, **learnt)


def discriminant(inputs: Matrix, examples: Examples) -> Matrix:
    """The directions in which one word's senses differ most, for how little each sense varies.

    They are the generalised eigenvectors of the two covariances, (dimension, width), each as long
    as the root of its eigenvalue. Both covariances are shrunk towards the identity, the more so
    the fewer the examples, so that a handful of words cannot flatten the space for all others.
    """
    from scipy.linalg import eigh

    senses, dimension = examples.senses, inputs.shape[1]
    sizes = np.bincount(senses)
    centres = np.zeros((len(sizes), dimension), np.float32)
    add_rows(centres, senses, inputs)
    centres /= sizes[:, None]
    # No sense counts for more than 20 uses, or "be" and "person" would decide everything.
    deviations = inputs - centres[senses]
    deviations *= np.minimum(1, 20 / sizes[senses, None]).astype(np.float32) ** 0.5

    word_of = np.zeros(len(sizes), np.int64)
    word_of[senses] = examples.words
    trust = np.minimum(sizes, 5).astype(np.float32)[:, None]
    word_centres = np.zeros((word_of.max() + 1, dimension), np.float32)
    add_rows(word_centres, word_of, centres * trust)
    word_centres /= np.bincount(word_of, trust[:, 0])[:, None]
    gaps = (centres - word_centres[word_of]) * trust**0.5

    contrasts = len(sizes) - len(word_centres)
    between = _shrunk(gaps, dimension / 4 / (dimension / 4 + contrasts))
    within = _shrunk(deviations, max(0.1, dimension / (dimension + len(senses) - len(sizes))))
    values, vectors = eigh(between, within)
    directions = (vectors * values**0.5)[:, ::-1][:, :WIDTH]
    spread = np.sqrt(np.mean((inputs[:: len(inputs) // 5000 + 1] @ directions) ** 2))
    return np.ascontiguousarray(directions / spread, np.float32)


def _shrunk(rows: Matrix, share: float) -> Floats:
    """The rows' products at a mean variance of 1, mixed with that share of the identity."""
    products = (rows.T @ rows).astype(np.float64)
    variance = np.trace(products) / len(products) or 1
    mixed: Floats = (1 - share) * products / variance + share * np.eye(len(products))
    return mixed


def _batches(examples: Examples, steps: int, random: np.random.Generator) -> Iterator[Ids]:
    """A few uses each of some words. Rare words and rare senses get more than their share."""
    words = [rows for rows in examples.by_word() if len(rows) > 1]
    ambiguity = [1 if np.ptp(examples.senses[rows]) else _ONE_SENSE_WEIGHT for rows in words]
    chances = np.array([min(len(rows), 100) ** 0.5 for rows in words]) * ambiguity
    commonness = np.bincount(examples.senses)[examples.senses] ** 0.5
    for _ in range(steps):
        count = min(_WORDS_A_STEP, len(words))
        drawn = random.choice(len(words), count, replace=False, p=chances / chances.sum())
        # The earliest of exponential waiting times are a weighted sample without replacement.
        chosen = (words[place] for place in drawn)
        shuffled = (rows[np.argsort(random.exponential(commonness[rows]))] for rows in chosen)
        yield np.concatenate([rows[:_USES_A_WORD] for rows in shuffled])
