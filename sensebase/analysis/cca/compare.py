"""Each layer of one model against each layer of another, on the rows that both have."""

from itertools import groupby, product

import numpy as np
import pyarrow as pa

from sensebase.analysis.cca.measures import Sides, check_rows, find_measure
from sensebase.analysis.uses import has_vectors, pooling_notes, sentences_sql, shared_pool
from sensebase.errors import InputError, QueryError
from sensebase.messages import WHOLE_TABLE, call, option, warn
from sensebase.progress import show_progress
from sensebase.schema.layers import Layers
from sensebase.schema.report import Report, columns
from sensebase.store.log.entries import Space
from sensebase.store.sql.selection import Selection
from sensebase.store.sql.session import Session

_TOKENS = {"first": "position = 0", "targets": "is_target", "all": "true"}
ROWS = {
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


def compare(
    session: Session,
    models: tuple[str, str],
    selection: Selection,
    metric: str,
    layers: Layers,
    pool: str | None,
    sample: int,
) -> Report:
    """Unless told otherwise, the rows are sentences if both models have any, and else all words."""
    if pool and selection.tokens:
        raise InputError(f"Give {option('pool')} for sentences or {option('tokens')}, not both.")
    pool = None if selection.tokens else pool or shared_pool(session.state, models)
    tokens = None if pool else selection.tokens or "all"
    first, second = (session.state.select_spaces(model, layers, pool) for model in models)
    spaces, pairs = list(dict.fromkeys([*first, *second])), list(product(first, second))
    shared_rows = _shared_rows(session, selection, spaces, tokens)
    ids, described = shared_rows[0].to_numpy(), f"{len(shared_rows):,} {ROWS[pool or str(tokens)]}"
    if len(ids) > sample:
        described = f"{sample:,} of {described}"
        ids = np.sort(np.random.default_rng(0).choice(ids, sample, replace=False))
    measure = find_measure(metric, shared_axes=False)
    check_rows(measure, len(ids), max(session.vectors(space).dimension for space in spaces))

    with show_progress("Comparing layers", len(pairs), "pairs") as advance:
        sides = Sides(measure, spaces, lambda space: session.vectors(space).take(ids))
        scores, chance = sides.scores(pairs, advance), sides.baselines(pairs)
    shared = (len(ids), first[0].model, second[0].model, metric, pool, tokens)
    rows = [(a.layer, b.layer, scores.get((a, b)), chance.get((a, b)), *shared) for a, b in pairs]
    notes = (
        f"{measure.title} from {models[0]} (a) to {models[1]} (b), on {described}.",
        *pooling_notes(shared_rows),
        *(note for space in spaces for note in sides.notes([space], space)),
    )
    table = pa.table(list(map(list, zip(*rows, strict=True))), schema=COLUMNS)
    return Report(table, notes, hidden=tuple(COLUMNS.names[5:]), shorten=_moves)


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


def _shared_rows(
    session: Session, selection: Selection, spaces: list[Space], tokens: str | None
) -> pa.Table:
    """The id and the `corpus` of each selected row that has a vector in every space."""
    if tokens is None:
        query = f"sentence_id, corpus FROM ({sentences_sql(session.state, selection)})"
    else:
        query = f"token_id, corpus FROM ({selection.sql(session.state)}) WHERE {_TOKENS[tokens]}"
    rows, kind = session.query(f"SELECT {query} ORDER BY 1"), ROWS.get(str(tokens), "sentences")
    if not len(rows):
        raise QueryError(f"The selection has no {kind}. Check {option('where')}.")
    ids = rows[0].to_numpy()
    shared = rows.filter(has_vectors(session, ids, spaces))
    if len(shared) < len(rows):
        missing, worst = max(((~session.vectors(s).has(ids)).sum(), s) for s in spaces)
        loss = (
            f"{len(rows) - len(shared):,} of the {len(rows):,} selected {kind} are left out: "
            f"{missing:,} have no vector from {worst}."
        )
        if not len(shared):
            other = spaces[-1 if worst.model == spaces[0].model else 0].model
            embed = call("embed", model=worst.model, like=other)
            raise QueryError(f"{loss} Choose other {option('layers')}, or embed them: {embed}")
        warn(loss)
    return shared
