"""Sums, differences, multiples and lengths of vectors in SQL. A null argument gives null."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sensebase.errors import QueryError
from sensebase.schema.arrays import unit_rows
from sensebase.store.sql.session import Function, Library, Session

_VECTOR = "FLOAT[]"
# For each name: what it does to matrices with a vector in each row, its parameters, and its type.
_OPERATIONS: dict[str, tuple[Callable[..., Any], dict[str, str], str]] = {
    "vector_add": (np.add, {"a": _VECTOR, "b": _VECTOR}, _VECTOR),
    "vector_sub": (np.subtract, {"a": _VECTOR, "b": _VECTOR}, _VECTOR),
    "vector_scale": (lambda a, x: a * x[:, None], {"a": _VECTOR, "x": "FLOAT"}, _VECTOR),
    "norm": (lambda a: np.linalg.norm(a.astype(np.float64), axis=1), {"a": _VECTOR}, "DOUBLE"),
    "unit": (unit_rows, {"a": _VECTOR}, _VECTOR),
}


def _define(name: str, session: Session) -> list[Function]:
    _, parameters, returns = _OPERATIONS[name]
    passed = ", ".join(f"{parameter}::{kind}" for parameter, kind in parameters.items())
    macro = f"CREATE MACRO {name}({', '.join(parameters)}) AS _{name}({passed})"
    return [Function(f"_{name}", partial(_apply, name), [*parameters.values()], returns, macro)]


def _apply(name: str, *columns: pa.ChunkedArray) -> pa.Array:
    operation, _, _ = _OPERATIONS[name]
    results: list[object] = [None] * len(columns[0])
    is_valid = np.all([column.is_valid().to_numpy() for column in columns], axis=0)
    widths = pc.list_value_length(columns[0]).fill_null(0).to_numpy()
    # The rows of one call may come from several models.
    for width in np.unique(widths[is_valid]):
        rows = np.flatnonzero(is_valid & (widths == width))
        arguments = (_as_array(name, column.take(rows), width) for column in columns)
        for row, result in zip(rows, operation(*arguments), strict=True):
            results[row] = result
    return pa.array(results)


def _as_array(name: str, column: pa.ChunkedArray, width: int) -> Any:
    if not pa.types.is_list(column.type):
        return column.to_numpy()
    if other := set(pc.list_value_length(column).unique().to_pylist()) - {width}:
        raise QueryError(
            f"{name} was given vectors of {width} and {min(other)} dimensions. Take both from one "
            "model."
        )
    values = pc.list_flatten(column)
    if values.null_count:
        raise QueryError(f"{name} was given a vector with a null in it.")
    return values.to_numpy().reshape(len(column), width)


ARITHMETIC: Library = {name: partial(_define, name) for name in _OPERATIONS}
