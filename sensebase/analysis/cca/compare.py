"""Each layer of one model against each layer of another, on the rows that both have."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby, product
from pathlib import Path

import numpy as np
import pyarrow as pa

from sensebase.analysis.cca import measures
from sensebase.analysis.cca.measures import Measure, check_rows, find_measure
from sensebase.analysis.cca.sentences import checked_pool, sentences_sql, shared_pool
from sensebase.analysis.summaries import Summarised
from sensebase.analysis.uses import pooling_notes
from sensebase.errors import InputError, QueryError, check_choice, check_count
from sensebase.messages import option, warn
from sensebase.output.figures import FONT_SIZE, panel_grid, plain, save_figure
from sensebase.output.similarity import draw_heat_map
from sensebase.schema.layers import Layers
from sensebase.schema.result import Result
from sensebase.store.log.entries import Space
from sensebase.store.sql.selection import Selection
from sensebase.store.sql.session import Session

_TOKENS = {"first": "position = 0", "targets": "is_target", "all": "true"}
_ROWS = {
    "cls": "[CLS] vectors",
    "mean": "mean-pooled sentences",
    "first": "first words",
    "targets": "target words",
    "all": "words",
}
_COLUMNS = pa.schema(
    [
        *[(name, pa.int32()) for name in ("layer_a", "layer_b")],
        *[(name, pa.float64()) for name in ("score", "baseline")],
        ("n", pa.int64()),
        *[(name, pa.string()) for name in ("model_a", "model_b", "metric", "pooling", "tokens")],
    ]
)

_MOST_SHOWN = 16


class Comparison(Summarised):
    """A row per pair of layers."""

    def summary(self) -> Result:
        """Of many pairs between two models, those that say how far each layer has moved."""
        if len(self) <= _MOST_SHOWN or self[0]["model_a"] == self[0]["model_b"]:
            return Result(self.table, self.notes, self.queries, self.hidden)
        shown = []
        for layer, group in groupby(self, lambda row: row["layer_a"]):
            rows = list(group)
            best = max((row["score"] for row in rows if row["score"] is not None), default=np.nan)
            shown += [row for row in rows if row["layer_b"] == layer or row["score"] == best]
        note = (
            "Each layer of a is shown with the same layer of b, and with its best match. For all "
            f"{len(self):,} pairs: {option('format', 'csv')}, {option('out', 'FILE')} or "
            f"{option('plot', 'FILE')}."
        )
        table = pa.Table.from_pylist(shown, _COLUMNS)
        return Result(table, (*self.notes, note), self.queries, self.hidden)


def compare(
    session: Session,
    models: tuple[str, str],
    selection: Selection,
    *,
    metric: str,
    layers: Layers,
    pool: str | None,
    tokens: str | None,
    sample: int,
    plot: Path | None,
    progress: measures.Progress,
) -> Result:
    measure = find_measure(metric, shared_axes=False)
    check_count("sample", sample)
    pool, tokens = _kind_of_rows(session, models, pool, tokens)
    first, second = (session.state.select_spaces(model, layers, pool) for model in models)
    spaces = list(dict.fromkeys([*first, *second]))
    found = _shared_rows(session, selection, spaces, tokens)
    ids = found[0].to_numpy()
    kind = _ROWS[pool or tokens or ""]
    described = f"{len(ids):,} {kind}"
    if len(ids) > sample:
        described = f"{sample:,} of {described}"
        ids = np.sort(np.random.default_rng(0).choice(ids, sample, replace=False))
    check_rows(measure, len(ids), max(session.vectors(space).dimension for space in spaces))

    pairs = list(product(first, second))
    with progress("Comparing layers", len(pairs), "pairs") as advance:
        sides, repeated = measures.prepare_sides(
            measure, spaces, lambda space: session.vectors(space).take(ids)
        )
        scored = measures.score_pairs(measure, sides, pairs, advance)
        chance, sampled = measures.baselines(measure, sides, pairs)
    shared = (len(ids), *models, metric, pool, tokens)
    rows = [(a.layer, b.layer, scored.get((a, b)), chance.get((a, b)), *shared) for a, b in pairs]
    table = pa.table(list(map(list, zip(*rows, strict=True))), schema=_COLUMNS)
    notes = [
        f"{measure.title} from {models[0]} (a) to {models[1]} (b), on {described}.",
        *pooling_notes(found),
        *(measures.undefined_note(measure, space) for space in spaces if space not in sides),
        *(measures.repeats_note(space, count, len(ids)) for space, count in repeated.items()),
        *([measures.SAMPLED_BASELINES] if sampled else []),
    ]
    if plot is not None:
        _plot(table, first, second, measure, described, plot)
    return Comparison(table, tuple(notes), session.queries, tuple(_COLUMNS.names[5:]))


def _kind_of_rows(
    session: Session, models: Sequence[str], pool: str | None, tokens: str | None
) -> tuple[str | None, str | None]:
    """(pool, tokens), of which one is None. Unless told: [CLS], if both models have it."""
    if pool is not None and tokens is not None:
        raise InputError(
            f"Compare either sentences ({option('pool')}) or words ({option('tokens')}), not both "
            "at once."
        )
    if pool is not None:
        return checked_pool(pool), None
    if tokens is None:
        pool = shared_pool(session.state, models)
        return pool, None if pool else "all"
    check_choice("tokens", tokens, _TOKENS)
    return None, tokens


def _shared_rows(
    session: Session, selection: Selection, spaces: Sequence[Space], tokens: str | None
) -> pa.Table:
    """The id and the `corpus` of each selected row that has a vector in every space."""
    if tokens is None:
        selected = sentences_sql(session.state, selection)
        query = f"SELECT sentence_id, corpus FROM ({selected}) ORDER BY sentence_id"
    else:
        query = (
            f"SELECT token_id, corpus FROM ({selection.sql(session.state)})"
            f" WHERE {_TOKENS[tokens]} ORDER BY token_id"
        )
    rows = session.query(query)
    kind = "sentences" if tokens is None else _ROWS[tokens]
    if not len(rows):
        raise QueryError(
            f"The selection has no {kind}. Check {option('corpus')}, {option('where')} and "
            f"{option('tokens')}."
        )
    present = {space: session.vectors(space).has(rows[0].to_numpy()) for space in spaces}
    shared = rows.filter(np.all(list(present.values()), axis=0))
    if len(shared) == len(rows):
        return shared
    worst = min(spaces, key=lambda space: int(present[space].sum()))
    cause = f"{(~present[worst]).sum():,} have no vector from {worst}"
    if not len(shared):
        other = spaces[-1 if worst.model == spaces[0].model else 0].model
        remedy = f", or embed the same rows: sensebase embed --model {worst.model} --like {other}"
        raise QueryError(
            f"None of the {len(rows):,} selected {kind} has vectors at all the layers: {cause}. "
            f"Choose other rows or {option('layers')}{'.' if other == worst.model else remedy}"
        )
    warn(f"{len(rows) - len(shared):,} of the {len(rows):,} selected {kind} are left out: {cause}.")
    return shared


def _plot(
    table: pa.Table,
    first: Sequence[Space],
    second: Sequence[Space],
    measure: Measure,
    described: str,
    path: Path,
) -> None:
    matrix = table["score"].to_numpy().reshape(len(first), len(second))
    rows, columns = (np.isfinite(matrix).any(axis=axis) for axis in (1, 0))
    if not rows.any():
        raise QueryError(f"There is nothing to draw in {path}: the vectors do not vary.")
    figure, (panel,) = panel_grid(1, size=(5.2, 4.5))
    draw_heat_map(
        panel,
        matrix[rows][:, columns],
        [space.layer for space, kept in zip(first, rows, strict=True) if kept],
        [space.layer for space, kept in zip(second, columns, strict=True) if kept],
        label=measure.title,
    )
    panel.invert_yaxis()
    panel.set_ylabel(f"layer of {plain(first[0].model)}")
    panel.set_xlabel(f"layer of {plain(second[0].model)}")
    chance = np.nanmedian(table["baseline"].to_numpy())
    panel.set_title(f"{described}; shuffled, about {chance:.2f}", fontsize=FONT_SIZE, loc="left")
    save_figure(figure, path)
