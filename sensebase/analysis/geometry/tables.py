"""The rows that `geometry` gives for one space: in all, or by lemma, sense or dimension."""

from __future__ import annotations

import logging
import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from sensebase.analysis.geometry.groups import Groups
from sensebase.analysis.geometry.sorted_vectors import SortedVectors
from sensebase.analysis.geometry.space import isoscore, measure_space, variance_shares
from sensebase.analysis.geometry.words import measure_similarities, word_mev
from sensebase.schema.arrays import Floats, Ids, Matrix

logger = logging.getLogger(__name__)

# The MEV of n uses is at least 1/(n-1), so a mean over rare words would measure their rarity.
MEV_USES = 20
_TOP_DIMENSIONS = 3


def summary(vectors: SortedVectors, groups: Groups) -> pa.Table:
    count = len(groups.ids)
    shape = measure_space((batch for _, batch in vectors.slices(0, count)), vectors.dimension)
    if shape.directed < count:
        zeros = count - shape.directed
        logger.warning("Zero vectors have no cosine: %s left out of the similarities.", zeros)
    shares = variance_shares(shape.moments.covariance, shape.moments.mean)
    similar = measure_similarities(vectors, groups)
    top = np.argsort(-shape.cosine_parts, kind="stable")[:_TOP_DIMENSIONS]
    int_sim, ext_sim = _defined(similar.int_sim), _defined(similar.ext_sim)
    mev = word_mev(vectors, groups, min_uses=MEV_USES)
    measures = {
        "avg_norm": shape.avg_norm,
        "mean_vec_norm": shape.mean_vec_norm,
        "mev": shares[0],
        "int_sim": _mean(int_sim),
        "ext_sim": _mean(ext_sim),
        "anisotropy": shape.anisotropy,
        "int_sim_std": int_sim.std() if len(int_sim) else math.nan,
        "ext_sim_std": ext_sim.std() if len(ext_sim) else math.nan,
        "gap": _mean(int_sim) - _mean(ext_sim),
        "paired_gap": _mean(similar.int_sim - similar.ext_sim),
        "self_sim": _mean(similar.self_sim),
        "word_mev": _mean(mev),
        "sense_avg_norm": _mean(similar.sense_norms),
        "sense_mean_vec_norm": (
            np.linalg.norm(similar.sense_total) / (len(groups.senses) or math.nan)
        ),
        "isoscore": isoscore(shares),
        **{f"explained_{first}": shares[:first].sum() for first in (2, 5, 10)},
        "top_dims_anisotropy": shape.cosine_parts[top].sum(),
    }
    return pa.table(
        {
            "n": [count],
            **{name: _column([value]) for name, value in measures.items()},
            "top_dims": pa.array([top if shape.directed > 1 else None], pa.list_(pa.int64())),
            "words": [len(groups.words)],
            "senses": [len(groups.senses)],
            "int_sim_senses": [len(int_sim)],
            "ext_sim_senses": [len(ext_sim)],
        }
    )


def by_lemma(vectors: SortedVectors, groups: Groups) -> pa.Table:
    similar = measure_similarities(vectors, groups)
    int_sim, ext_sim = (_word_means(each, groups) for each in (similar.int_sim, similar.ext_sim))
    columns = {
        "n": np.diff(groups.starts),
        "senses": np.bincount(groups.sense_words, minlength=len(groups.words)),
        "mev": word_mev(vectors, groups, min_uses=2),
        "self_sim": similar.self_sim,
        "int_sim": int_sim,
        "ext_sim": ext_sim,
        "gap": int_sim - ext_sim,
    }
    return _extended(groups.words, columns).sort_by([("n", "descending")])


def by_sense(vectors: SortedVectors, groups: Groups) -> pa.Table:
    similar = measure_similarities(vectors, groups)
    columns = {
        "n": groups.of_sense.sum(axis=1).astype(np.int64),
        "mean_vec_norm": similar.sense_norms,
        "int_sim": similar.int_sim,
        "ext_sim": similar.ext_sim,
        "gap": similar.int_sim - similar.ext_sim,
    }
    return _extended(groups.senses, columns).sort_by([("n", "descending")])


def by_dimension(batches: Iterable[Matrix], dimension: int) -> pa.Table:
    shape = measure_space(batches, dimension)
    variances = shape.moments.variances
    columns = {
        "mean": shape.moments.mean,
        "std": np.sqrt(variances),
        "variance_share": variances / (variances.sum() or math.nan),
        "anisotropy": shape.cosine_parts,
    }
    table = _extended(pa.table({"dimension": np.arange(dimension)}), columns)
    return table.sort_by([("anisotropy", "descending")])


def _defined(values: Floats) -> Floats:
    return values[~np.isnan(values)]


def _mean(values: Floats) -> float:
    defined = _defined(values)
    return float(defined.mean()) if len(defined) else math.nan


def _word_means(of_senses: Floats, groups: Groups) -> Floats:
    words, size = groups.sense_words[~np.isnan(of_senses)], len(groups.words)
    counts = np.bincount(words, minlength=size)
    return np.bincount(words, _defined(of_senses), size) / np.where(counts, counts, math.nan)


def _column(values: Any) -> pa.Array:
    """NaN becomes null."""
    return pa.array(np.asarray(values), from_pandas=True)


def _extended(table: pa.Table, columns: dict[str, Floats | Ids]) -> pa.Table:
    for name, values in columns.items():
        table = table.append_column(name, _column(values))
    return table
