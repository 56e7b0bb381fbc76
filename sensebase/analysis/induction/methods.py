"""The clustering methods by name, and what each does with a very frequent word."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from sensebase.analysis.induction.auto import auto
from sensebase.analysis.induction.dominant_sets import dominant_sets
from sensebase.analysis.induction.kmeans import kmeans
from sensebase.analysis.induction.partitions import by_size, extend, sample_rows
from sensebase.analysis.induction.splits import Surface
from sensebase.schema.arrays import Ids, Matrix
from sensebase.schema.errors import InputError
from sensebase.schema.options import check_choice

METHODS = ("auto", "kmeans", "dominant-sets")

# The graph methods compare every pair of uses, so they see a sample of a word that has more.
SAMPLE = 1000


def chosen_methods(given: str | Sequence[str] | None, k: int | None) -> list[str]:
    """By default auto, or kmeans if there is a `k`."""
    default = "auto" if k is None else "kmeans"
    methods = [given] if isinstance(given, str) else list(dict.fromkeys(given or [default]))
    for method in methods:
        check_choice("--method", method, METHODS)
    if k is not None and "kmeans" not in methods:
        raise InputError(f"{methods[0]} finds the number of clusters itself. -k is for kmeans.")
    return methods


def is_sampled(method: str, uses: int) -> bool:
    return method != "kmeans" and uses > SAMPLE


def cluster(
    method: str, units: Matrix, surface: Surface, k: int, random: np.random.Generator
) -> Ids:
    """The cluster of each use, the largest being 0. Only kmeans reads `k`, and only auto `surface`.

    `units` is float32 (uses, dimension), with rows of length 1.
    """
    if method == "kmeans":
        return by_size(kmeans(units, k, random))
    sample = sample_rows(len(units), SAMPLE, random)
    seen = units[sample]
    found = auto(seen, surface.take(sample)) if method == "auto" else dominant_sets(seen)
    return by_size(extend(units, sample, by_size(found)))
