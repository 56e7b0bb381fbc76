"""Each layer of one model against each layer of another, on the rows that both have."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, product

import numpy as np
import pyarrow as pa

from sensebase.analysis.cca import measures
from sensebase.analysis.cca.measures import check_rows, find_measure
from sensebase.analysis.first_positions import warn_of_first_positions
from sensebase.analysis.uses import pooling_notes, sentences_sql, shared_pool
from sensebase.errors import InputError, QueryError
from sensebase.messages import WHOLE_TABLE, call, option, warn
from sensebase.progress import show_progress
from sensebase.schema.layers import Layers
from sensebase.schema.report import Report, columns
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
COLUMNS = columns(
    "layer_a layer_b: int32, score baseline: double, n: int64,"
    " model_a model_b metric pooling tokens: string"
)

_MOST_SHOWN = 16


@dataclass(frozen=True, repr=False, kw_only=True)
class Comparison(Report):
    """A row per pair of layers. `compared` says on what, as in "2,000 target words"."""

    compared: str


def compare(
    session: Session,
    model_a: str,
    model_b: str,
    selection: Selection,
    metric: str,
    layers: Layers | None,
    pool: str | None,
    sample: int,
) -> Comparison:
    measure = find_measure(metric, shared_axes=False)
    models, layers = (model_a, model_b), "all" if layers is None else layers
    pool, tokens = _kind_of_rows(session, models, pool, selection.tokens)
    first, second = (session.state.select_spaces(model, layers, pool) for model in models)
    spaces = list(dict.fromkeys([*first, *second]))
    shared_rows = _shared_rows(session, selection, spaces, tokens)
    ids = shared_rows[0].to_numpy()
    warn_of_first_positions(session, ids, spaces)
    kind = _ROWS[pool or tokens or ""]
    described = f"{len(ids):,} {kind}"
    if len(ids) > sample:
        described = f"{sample:,} of {described}"
        ids = np.sort(np.random.default_rng(0).choice(ids, sample, replace=False))
    check_rows(measure, len(ids), max(session.vectors(space).dimension for space in spaces))

    pairs = list(product(first, second))
    with show_progress("Comparing layers", len(pairs), "pairs") as advance:
        sides, repeated = measures.prepare_sides(
            measure, spaces, lambda space: session.vectors(space).take(ids)
        )
        scored = measures.score_pairs(measure, sides, pairs, advance)
        chance, sampled = measures.baselines(measure, sides, pairs)
    shared = (len(ids), first[0].model, second[0].model, metric, pool, tokens)
    rows = [(a.layer, b.layer, scored.get((a, b)), chance.get((a, b)), *shared) for a, b in pairs]
    table = pa.table(list(map(list, zip(*rows, strict=True))), schema=COLUMNS)
    notes = [
        f"{measure.title} from {models[0]} (a) to {models[1]} (b), on {described}.",
        *pooling_notes(shared_rows),
        *(measures.undefined_note(measure, space) for space in spaces if space not in sides),
        *(measures.repeats_note(space, count, len(ids)) for space, count in repeated.items()),
        *([measures.SAMPLED_BASELINES] if sampled else []),
    ]
    hidden = tuple(COLUMNS.names[5:])
    return Comparison(table, tuple(notes), hidden=hidden, shorten=_moves, compared=described)


def _moves(report: Report) -> Report:
    """Of many pairs between two models, those that say how far each layer has moved."""
    pairs = report.table.to_pylist()
    if len(pairs) <= _MOST_SHOWN or pairs[0]["model_a"] == pairs[0]["model_b"]:
        return report
    shown = []
    for layer, group in groupby(pairs, lambda row: row["layer_a"]):
        rows = list(group)
        best = max((row["score"] for row in rows if row["score"] is not None), default=np.nan)
        shown += [row for row in rows if row["layer_b"] == layer or row["score"] == best]
    note = (
        "Each layer of a is shown with the same layer of b, and with its best match. "
        f"For all {len(pairs):,} pairs: {WHOLE_TABLE}. {option('plot', 'FILE')} draws them."
    )
    table = pa.Table.from_pylist(shown, COLUMNS)
    return Report(table, (*report.notes, note), report.queries, report.hidden)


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
        return pool, None
    if tokens is None:
        pool = shared_pool(session.state, models)
        return pool, None if pool else "all"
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
        remedy = f", or embed the same rows: {call('embed', model=worst.model, like=other)}"
        raise QueryError(
            f"None of the {len(rows):,} selected {kind} has vectors at all the layers: {cause}. "
            f"Choose other rows or {option('layers')}{'.' if other == worst.model else remedy}"
        )
    warn(f"{len(rows) - len(shared):,} of the {len(rows):,} selected {kind} are left out: {cause}.")
    return shared
