"""Vector arithmetic in SQL, and the papers' formulas for groups of the user's own choosing.

A formula gives the figure of the analysis of that name. A null or empty list gives null.
It takes a list of vectors, or a list of ids whose vectors are read in place. A list of vectors
inside DuckDB costs ten times their size, so ids are the way for large groups.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple, get_args

import numpy as np
import pyarrow as pa

from sensebase.errors import QueryError, check_count
from sensebase.messages import option, warn
from sensebase.schema.arrays import Floats, Ids, Matrix, codes, unit_rows
from sensebase.schema.choices import Metric
from sensebase.store.files.vectors import Vectors
from sensebase.store.log.entries import Space
from sensebase.store.sql.functions import Answers, Column, in_any_order, rows_by_options
from sensebase.store.sql.search import space_of_ids
from sensebase.store.sql.session import Function, Library, Session

if TYPE_CHECKING:
    from sensebase.analysis.transforms import Moments

# The analyses are imported inside the functions, since every query loads this module.

# Short lists are read together, up to this many values, since each read visits every file.
_VALUES_AT_ONCE = 12_000_000

Blocks = Iterable[tuple[Ids, Matrix]]


@dataclass(frozen=True)
class VectorList:
    """`scan` gives blocks of (places in the list, vectors). An id without a vector is in none."""

    size: int
    dimension: int
    scan: Callable[[], Blocks]

    def blocks(self) -> Iterator[Matrix]:
        return (block for _, block in self.scan())

    def whole(self) -> tuple[Ids, Matrix]:
        """The places that have a vector, ascending, and their vectors."""
        places, blocks = zip(*self.scan(), strict=True)
        order = np.argsort(np.concatenate(places))
        return np.concatenate(places)[order], np.concatenate(blocks)[order]


def given_list(name: str, vectors: pa.Array | None) -> VectorList | None:
    """A list of vectors that the formula `name` was given. None if it is null or empty."""
    if vectors is None or not len(vectors):
        return None
    if len(vectors.value_lengths().unique()) > 1:
        raise QueryError(f"{name} was given vectors of different widths. Group by model.")
    matrix = vectors.flatten().to_numpy(zero_copy_only=False).reshape(len(vectors), -1)
    if not matrix.size or not np.isfinite(matrix).all():
        raise QueryError(
            f"{name} was given a vector that is empty, or holds null, NaN or infinity."
        )
    size, dimension = matrix.shape
    return VectorList(size, dimension, lambda: [(np.arange(size), matrix)])


def stored_lists(
    name: str, vectors: Vectors, transform: Callable[[Matrix], Matrix], lists: Sequence[Ids]
) -> Iterator[VectorList | None]:
    """The vectors of each list of ids. None for a list in which no id has one."""
    ids, bounds = np.concatenate(lists), np.cumsum([0, *map(len, lists)])
    present = vectors.has(ids)
    if not present.all():
        warn(f"{name} leaves out the ids that have no vector from {vectors.space}.")

    def scan(ids: Ids) -> Blocks:
        return ((places, transform(block)) for places, block in vectors.scan(ids))

    def in_memory(places: Ids, matrix: Matrix) -> Blocks:
        return [(places, transform(matrix))]

    most = _VALUES_AT_ONCE // vectors.dimension
    loaded, loaded_until = np.empty((0, vectors.dimension), np.float32), 0
    for start, stop in pairwise(bounds):
        places = np.flatnonzero(present[start:stop])
        if not len(places):
            yield None
        elif stop - start > most:
            yield VectorList(stop - start, vectors.dimension, partial(scan, ids[start:stop]))
        else:
            if stop > loaded_until:
                loaded_until = bounds[np.searchsorted(bounds, start + most, "right") - 1]
                loaded = vectors.take(ids[start:loaded_until][present[start:loaded_until]])
            matrix, loaded = loaded[: len(places)], loaded[len(places) :]
            yield VectorList(stop - start, vectors.dimension, partial(in_memory, places, matrix))


def _mean(blocks: Iterable[Matrix]) -> Floats:
    total, count = np.zeros(1), 0
    for block in blocks:
        total, count = total + block.sum(axis=0, dtype=np.float64), count + len(block)
    return total / count


def _centroid(xs: VectorList) -> Matrix:
    return _mean(xs.blocks()).astype(np.float32)


def _mean_cosine(xs: VectorList) -> float | None:
    """The square of the unit vectors' sum holds every pair's cosine, and 1 for each self-pair."""
    total, n = np.zeros(1), 0
    for block in xs.blocks():
        total = total + unit_rows(block).sum(axis=0, dtype=np.float64)
        n += int(block.any(axis=1).sum())
    return float((total @ total - n) / (n * (n - 1))) if n > 1 else None


def _apd(xs: VectorList, ys: VectorList) -> float:
    """The mean of all pairs' cosines is the product of the two means of unit vectors."""
    first, second = (_mean(map(unit_rows, side.blocks())) for side in (xs, ys))
    return 1 - float(_combined(np.dot, first, second))


def _prt(xs: VectorList, ys: VectorList) -> float:
    first, second = (_unit(_mean(side.blocks())) for side in (xs, ys))
    return max(0.0, 1 - float(_combined(np.dot, first, second)))


def _combined(operation: Callable[[Floats, Floats], Floats], a: Floats, b: Floats) -> Floats:
    if len(a) != len(b):
        raise QueryError(
            f"Cannot combine vectors of {len(a)} and {len(b)} dimensions. Take both from one model."
        )
    return operation(a, b)


def _norm(vector: Floats) -> float:
    return float(np.linalg.norm(vector.astype(np.float64)))


def _unit(vector: Floats) -> Floats:
    return vector / (_norm(vector) or 1)


def _moments(xs: VectorList) -> Moments:
    from sensebase.analysis.transforms import Moments

    moments = Moments(xs.dimension)
    for block in xs.blocks():
        moments.add(block)
    return moments


# Up to so many vectors, their products with each other are cheaper than their covariance.
_FEW_VECTORS = 1000


def _mev(xs: VectorList) -> float:
    from sensebase.analysis.geometry.measures import first_share, mev_of

    if xs.size <= _FEW_VECTORS:
        return mev_of(xs.whole()[1])
    moments = _moments(xs)
    return first_share(moments.covariance, moments.mean)


def _isoscore(xs: VectorList) -> float:
    from sensebase.analysis.geometry.measures import isoscore, variance_shares

    moments = _moments(xs)
    return isoscore(variance_shares(moments.covariance, moments.mean))


def _principal_components(xs: VectorList, k: int) -> list[dict[str, object]]:
    """A component's sign is free, so its largest coordinate is made positive."""
    check_count("k", k)
    variances, axes = np.linalg.eigh(_moments(xs).covariance)
    varying = np.flatnonzero(variances > 1e-12 * variances[-1])[::-1][:k]
    total, rows = variances.sum(), []
    for number, place in enumerate(varying, 1):
        axis = axes[:, place].astype(np.float32)
        vector = axis * np.sign(axis[np.abs(axis).argmax()])
        rows.append({"component": number, "share": variances[place] / total, "vector": vector})
    return rows


def _similarity(metric: str, xs: VectorList, ys: VectorList) -> float | None:
    from sensebase.analysis.cca.measures import Sides, check_rows, find_measure

    _check_paired(metric, xs.size, ys.size)
    (x_places, x), (y_places, y) = xs.whole(), ys.whole()
    x, y = x[np.isin(x_places, y_places)], y[np.isin(y_places, x_places)]
    measure = find_measure(metric, shared_axes=x.shape[1] == y.shape[1])
    check_rows(measure, len(x), max(x.shape[1], y.shape[1]))
    sides = Sides(measure, [0, 1], (x, y).__getitem__)
    if sides.repeating:
        warn(f"{measure.title} was given vectors that mostly repeat, which can raise its score.")
    return sides.scores([(0, 1)], lambda _: None).get((0, 1))


def _jsd(a: pa.Array, b: pa.Array) -> float:
    from scipy.special import rel_entr

    senses = codes(pa.chunked_array([a, b]))
    counts = (np.bincount(side, minlength=senses.max() + 1) for side in np.split(senses, [len(a)]))
    shares = np.array([count / count.sum() for count in counts])
    return float(rel_entr(shares, shares.mean(axis=0)).sum() / (2 * np.log(2)))


def _kmeans(xs: VectorList, k: int, seed: int, lemma: str) -> list[int | None]:
    from sensebase.analysis.induction.methods import kmeans
    from sensebase.analysis.induction.words import generator

    check_count("k", k)
    check_count("seed", seed, least=0)
    return _clusters(xs, lambda units: kmeans(units, k, generator(seed, lemma)))


def _dominant_sets(xs: VectorList) -> list[int | None]:
    from sensebase.analysis.induction.methods import dominant_sets

    return _clusters(xs, dominant_sets)


def _clusters(xs: VectorList, cluster: Callable[[Matrix], Ids]) -> list[int | None]:
    """A number for each place in the list, the largest cluster being 1."""
    from sensebase.analysis.induction.methods import by_size

    places, matrix = xs.whole()
    numbers = np.full(xs.size, None)
    numbers[places] = by_size(cluster(unit_rows(matrix))) + 1
    return list(numbers)


def _agreement(senses: pa.Array, clusters: pa.Array) -> dict[str, float]:
    from sensebase.analysis.induction.scores import agreement

    _check_paired("agreement", len(senses), len(clusters))
    return agreement(*(codes(pa.chunked_array([each])) for each in (senses, clusters)))._asdict()


def _check_paired(name: str, first: int, second: int) -> None:
    if first != second:
        raise QueryError(
            f"{name} pairs its two lists by place, and they have {first:,} and {second:,} "
            "items. Join the rows first, and give both lists the same ORDER BY."
        )


class _Formula(NamedTuple):
    """`parameters` are as a macro declares them, with their SQL types. Lists come first."""

    compute: Callable[..., object]
    parameters: dict[str, str]
    returns: str = "DOUBLE"


_VECTOR, _VECTORS, _IDS, _LABELS = "FLOAT[]", "FLOAT[][]", "BIGINT[]", "VARCHAR[]"
_ONE, _PAIR = {"xs": _VECTORS}, {"xs": _VECTORS, "ys": _VECTORS}
_FORMULAS = {
    "vector_add": _Formula(partial(_combined, np.add), {"a": _VECTOR, "b": _VECTOR}, _VECTOR),
    "vector_sub": _Formula(partial(_combined, np.subtract), {"a": _VECTOR, "b": _VECTOR}, _VECTOR),
    "vector_scale": _Formula(np.multiply, {"a": _VECTOR, "x": "FLOAT"}, _VECTOR),
    "norm": _Formula(_norm, {"a": _VECTOR}),
    "unit": _Formula(_unit, {"a": _VECTOR}, _VECTOR),
    **{m.replace("-", "_"): _Formula(partial(_similarity, m), _PAIR) for m in get_args(Metric)},
    "centroid": _Formula(_centroid, _ONE, _VECTOR),
    "mev": _Formula(_mev, _ONE),
    "isoscore": _Formula(_isoscore, _ONE),
    "mean_cosine": _Formula(_mean_cosine, _ONE),
    "principal_components": _Formula(
        _principal_components,
        {**_ONE, "k": "BIGINT"},
        "STRUCT(component BIGINT, share DOUBLE, vector FLOAT[])[]",
    ),
    "apd": _Formula(_apd, _PAIR),
    "prt": _Formula(_prt, _PAIR),
    "jsd": _Formula(_jsd, {"a": _LABELS, "b": _LABELS}),
    "kmeans": _Formula(
        _kmeans, {**_ONE, "k": "BIGINT", "seed := 0": "BIGINT", "lemma := ''": "VARCHAR"}, _IDS
    ),
    "dominant_sets": _Formula(_dominant_sets, _ONE, _IDS),
    "agreement": _Formula(
        _agreement,
        {"senses": _LABELS, "clusters": _LABELS},
        "STRUCT(accuracy DOUBLE, purity DOUBLE, ari DOUBLE, v_measure DOUBLE)",
    ),
}
# These say whose vectors the ids stand for. Each is one value, or a list with one for each side.
_SPACE_OPTIONS: dict[str, list[type]] = {
    "model": [str],
    "layer": [int, str],
    "pool": [str],
    "transform": [str],
}


def _define(name: str, session: Session) -> list[Function]:
    """A list of vectors or ids is passed on as two arguments, of which its type fills one."""
    formula = _FORMULAS[name]
    sides = list(formula.parameters.values()).count(_VECTORS)
    options = list(_SPACE_OPTIONS) if sides else []
    arguments = {f"json_array({', '.join(options)})": "JSON"}
    # A lone vector is a list too, and a cast would round its values into ids.
    refusal = f"error('{name} takes a list of ids or of vectors, as in {name}(list(token_id)).')"
    for declared, kind in formula.parameters.items():
        given = declared.split()[0]
        if kind == _VECTORS:
            has_vectors = f"contains(typeof({given}), '][')"
            has_ids = rf"regexp_matches(typeof({given}), 'INT(EGER)?\[|NULL')"
            arguments[f"if({has_vectors}, {given}::{_VECTORS}, NULL)"] = _VECTORS
            arguments[f"if({has_vectors}, NULL, if({has_ids}, {given}::{_IDS}, {refusal}))"] = _IDS
        else:
            arguments[f"{given}::{kind}"] = kind
    signature = ", ".join([*formula.parameters, *(f"{key} := NULL" for key in options)])
    macro = f"CREATE MACRO {name}({signature}) AS _{name}({', '.join(arguments)})"
    transform_of = cache(partial(_transform, session))

    def vector_lists(vectors: Column, ids: Column, chosen: list[Any]) -> Iterable[object]:
        if ids.null_count == len(ids):
            if vectors.null_count < len(vectors) and any(value is not None for value in chosen):
                raise QueryError(
                    f"{name} takes {', '.join(map(option, options))} only with a list of ids, and "
                    "was given vectors."
                )
            return (given_list(name, cell) for cell in _cells(name, vectors))
        model, layer, pool, transform = chosen
        space = space_of_ids(session.state, model, layer, pool)
        lists = [np.empty(0, np.int64) if c is None else c.to_numpy() for c in _cells(name, ids)]
        return stored_lists(name, session.vectors(space), transform_of(space, transform), lists)

    def answer(packed: Column, *columns: Column) -> Answers:
        for (text,), rows in rows_by_options(packed, packed).items():
            parts = [c if len(rows) == len(c) else c.take(rows) for c in columns]
            cells = [
                vector_lists(parts[2 * n], parts[2 * n + 1], _of_side(name, text, n, sides))
                for n in range(sides)
            ]
            cells += [_cells(name, part) for part in parts[2 * sides :]]
            for row, *values in zip(rows, *cells, strict=True):
                if all(value is not None for value in values):
                    yield row, formula.compute(*values)

    return [in_any_order(f"_{name}", answer, list(arguments.values()), formula.returns, macro)]


def _of_side(name: str, packed: str, side: int, sides: int) -> list[Any]:
    """The values of `_SPACE_OPTIONS` for one of a formula's lists, from the JSON of them all."""
    values = []
    for (key, kinds), given in zip(_SPACE_OPTIONS.items(), json.loads(packed), strict=True):
        value = given[side] if isinstance(given, list) and len(given) == sides else given
        if value is not None and type(value) not in kinds:
            each = ", or a list of two, one for each side" if sides == 2 else ""
            raise QueryError(f"{name} cannot use {option(key, given)}. Give one {key}{each}.")
        values.append(value)
    return values


def _transform(session: Session, space: Space, name: str | None) -> Callable[[Matrix], Matrix]:
    """It is fitted on the whole store, so that the figures of all groups can be compared."""
    if name is None:
        return np.asarray
    from sensebase.analysis.neighbors import named_mapping

    return named_mapping(session, space, name) or np.asarray


def _cells(name: str, column: Column) -> Iterator[Any]:
    """Each row's plain value, or the items of its list. An empty list is None."""
    is_vector = column.type == pa.list_(pa.float32())
    for cell in column:
        if not isinstance(cell, pa.ListScalar) or not cell.is_valid:
            yield cell.as_py()
        elif (items := cell.values).null_count and name != "centroid":
            raise QueryError(f"{name} was given a list with a null in it. Leave such rows out.")
        else:
            yield items.to_numpy() if is_vector else items.drop_null() or None


FORMULAS: Library = {name: partial(_define, name) for name in _FORMULAS}
