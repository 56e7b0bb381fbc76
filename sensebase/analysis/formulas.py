"""The papers' formulas as SQL functions over lists, for groups of the user's own choosing.

Each is the code that the analysis of the same name runs. A null or empty list gives null.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from sensebase.errors import QueryError, check_count
from sensebase.messages import warn
from sensebase.schema.arrays import Ids, Matrix, codes, unit_rows
from sensebase.store.sql.session import Function, Library, Session

# The analyses are imported inside the functions, since every query loads this module.


def _similarity(metric: str, xs: Matrix, ys: Matrix) -> float | None:
    from sensebase.analysis.cca.measures import check_rows, find_measure, prepare_sides

    _check_paired(metric, xs, ys)
    measure = find_measure(metric, shared_axes=xs.shape[1] == ys.shape[1])
    check_rows(measure, len(xs), max(xs.shape[1], ys.shape[1]))
    sides, repeated = prepare_sides(measure, [0, 1], (xs, ys).__getitem__)
    if repeated:
        warn(f"{measure.title} was given vectors that mostly repeat, which can raise its score.")
    return measure.score(sides[0], sides[1])[0] if len(sides) == 2 else None


def _mev(xs: Matrix) -> float:
    from sensebase.analysis.geometry.measures import mev_of

    return mev_of(xs)


def _isoscore(xs: Matrix) -> float:
    from sensebase.analysis.geometry.measures import isoscore, measure_space, variance_shares

    moments = measure_space([xs], xs.shape[1]).moments
    return isoscore(variance_shares(moments.covariance, moments.mean))


def _mean_cosine(xs: Matrix) -> float | None:
    """The square of the unit vectors' sum holds every pair's cosine, and 1 for each self-pair."""
    total, n = unit_rows(xs).sum(axis=0, dtype=np.float64), int(xs.any(axis=1).sum())
    return float((total @ total - n) / (n * (n - 1))) if n > 1 else None


def _distance(measure: str, xs: Matrix, ys: Matrix) -> float:
    from sensebase.analysis.change.measures import distances, membership

    if xs.shape[1] != ys.shape[1]:
        raise QueryError(f"{measure} was given vectors of different widths. Group by model.")
    groups = np.repeat([0, 1], [len(xs), len(ys)])
    return float(distances(np.vstack([xs, ys]), groups)[measure](membership(groups[None]))[0])


def _jsd(a: pa.Array, b: pa.Array) -> float:
    from sensebase.analysis.change.measures import jsd, membership

    senses, groups = codes(pa.chunked_array([a, b])), np.repeat([0, 1], [len(a), len(b)])
    return float(jsd(np.eye(senses.max() + 1)[senses], membership(groups[None]))[0])


def _kmeans(xs: Matrix, k: int, seed: int, lemma: str) -> Ids:
    from sensebase.analysis.induction.methods import by_size, kmeans
    from sensebase.analysis.induction.words import generator

    check_count("k", k)
    check_count("seed", seed, least=0)
    return by_size(kmeans(unit_rows(xs), k, generator(seed, lemma))) + 1


def _dominant_sets(xs: Matrix) -> Ids:
    from sensebase.analysis.induction.methods import by_size, dominant_sets

    return by_size(dominant_sets(unit_rows(xs))) + 1


def _agreement(senses: pa.Array, clusters: pa.Array) -> dict[str, float]:
    from sensebase.analysis.induction.scores import agreement

    _check_paired("agreement", senses, clusters)
    return agreement(*(codes(pa.chunked_array([each])) for each in (senses, clusters)))._asdict()


def _check_paired(name: str, xs: Any, ys: Any) -> None:
    if len(xs) != len(ys):
        raise QueryError(
            f"{name} pairs its two lists by place, and they have {len(xs):,} and {len(ys):,} "
            "items. Join the rows first, and give both lists the same ORDER BY."
        )


_VECTORS, _LABELS = "FLOAT[][]", "VARCHAR[]"
_PAIR = {"xs": _VECTORS, "ys": _VECTORS}
_AGREEMENT = "STRUCT(accuracy DOUBLE, purity DOUBLE, ari DOUBLE, v_measure DOUBLE)"
# For each name: the function, its parameters with their SQL types, and the type that it returns.
_FORMULAS: dict[str, tuple[Callable[..., object], dict[str, str], str]] = {
    **{
        metric.replace("-", "_"): (partial(_similarity, metric), _PAIR, "DOUBLE")
        for metric in ("pwcca", "cca", "svcca", "cka", "debiased-cka", "retrieval")
    },
    "mev": (_mev, {"xs": _VECTORS}, "DOUBLE"),
    "isoscore": (_isoscore, {"xs": _VECTORS}, "DOUBLE"),
    "mean_cosine": (_mean_cosine, {"xs": _VECTORS}, "DOUBLE"),
    "apd": (partial(_distance, "apd"), _PAIR, "DOUBLE"),
    "prt": (partial(_distance, "prt"), _PAIR, "DOUBLE"),
    "jsd": (_jsd, {"a": _LABELS, "b": _LABELS}, "DOUBLE"),
    "kmeans": (
        _kmeans,
        {"xs": _VECTORS, "k": "BIGINT", "seed := 0": "BIGINT", "lemma := ''": "VARCHAR"},
        "BIGINT[]",
    ),
    "dominant_sets": (_dominant_sets, {"xs": _VECTORS}, "BIGINT[]"),
    "agreement": (_agreement, {"senses": _LABELS, "clusters": _LABELS}, _AGREEMENT),
}


def _define(name: str, session: Session) -> list[Function]:
    formula, parameters, returns = _FORMULAS[name]

    def each_row(*columns: pa.ChunkedArray) -> pa.Array:
        rows = ([_argument(name, cell) for cell in row] for row in zip(*columns, strict=True))
        values = [None if any(a is None for a in row) else formula(*row) for row in rows]
        # A measure that is not defined comes as NaN, and leaves as null.
        return pa.array(values, from_pandas=True)

    passed = ", ".join(f"{typed.split()[0]}::{kind}" for typed, kind in parameters.items())
    macro = f"CREATE MACRO {name}({', '.join(parameters)}) AS _{name}({passed})"
    return [Function(f"_{name}", each_row, list(parameters.values()), returns, macro)]


def _argument(name: str, cell: pa.Scalar) -> object:
    """A list of vectors as a float32 matrix, a list of labels as an array, or a plain value."""
    if not isinstance(cell, pa.ListScalar) or not cell.is_valid:
        return cell.as_py()
    items = cell.values
    if not len(items):
        return None
    if items.null_count:
        raise QueryError(f"{name} was given a list with a null in it. Leave such rows out.")
    if not pa.types.is_list(items.type):
        return items
    if len(items.value_lengths().unique()) > 1:
        raise QueryError(f"{name} was given vectors of different widths. Group by model.")
    matrix = items.flatten().to_numpy(zero_copy_only=False).reshape(len(items), -1)
    if not matrix.size or not np.isfinite(matrix).all():
        raise QueryError(
            f"{name} was given a vector that is empty, or holds null, NaN or infinity."
        )
    return matrix


FORMULAS: Library = {name: partial(_define, name) for name in _FORMULAS}
