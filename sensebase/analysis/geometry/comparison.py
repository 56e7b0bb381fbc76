"""`geometry`: the same measures for each model and layer, on the tokens that they share."""

from __future__ import annotations

import os

import pyarrow as pa

from sensebase.analysis.figures import check_figure_path, plot_comparison
from sensebase.analysis.geometry import tables
from sensebase.analysis.geometry.groups import Groups, group_tokens
from sensebase.analysis.geometry.sorted_vectors import sort_vectors
from sensebase.analysis.glosses import gloss_notes, with_glosses
from sensebase.analysis.rows import LEMMA, Scope, select_uses, space_columns
from sensebase.analysis.transforms import check_transform, fit_transform
from sensebase.schema.errors import InputError, QueryError
from sensebase.schema.options import check_choice
from sensebase.schema.result import Result
from sensebase.store.entries import Space
from sensebase.store.selection import Selection
from sensebase.store.session import Session
from sensebase.store.vectors import Vectors

_COLUMNS = f"token_id, corpus, is_target, {LEMMA} AS lemma, sense_pos(pos) AS pos, senses"
_GROUPED = {None: tables.summary, "lemma": tables.by_lemma, "sense": tables.by_sense}
_HEADLINE = ("avg_norm", "mean_vec_norm", "mev", "int_sim", "ext_sim", "anisotropy")
_PLOTTED = (*_HEADLINE, "gap", "self_sim", "isoscore")


def geometry(
    session: Session,
    spaces: list[Space],
    selection: Selection,
    *,
    tokens: str | None,
    by: str | None,
    transform: str | None,
    plot: str | os.PathLike[str] | None,
) -> Result:
    check_transform(transform)
    if by is not None:
        check_choice("--by", by, ("lemma", "sense", "dimension"))
    if plot is not None:
        if by is not None:
            raise InputError(f"--plot compares whole spaces. Leave out --plot or --by {by}.")
        check_figure_path(plot)
    selected, _ = select_uses(session, Scope(selection, tokens), spaces, _COLUMNS)
    groups = group_tokens(selected)
    if by == "sense" and not len(groups.senses):
        raise QueryError(
            "None of the selected tokens has a sense. Use --by lemma, or a label set: --labels SET"
        )
    table = pa.concat_tables(
        _measure(session.vectors(space), groups, by, transform) for space in spaces
    )
    notes = [_describe(selected, selection, transform)]
    hidden = ["transform"]
    if by == "sense":
        table = with_glosses(session, table)
        notes += gloss_notes(table)
        hidden.append("gloss")
    if by is None:
        if not len(groups.senses):
            notes.append("They have no senses, so the measures of senses are empty.")
        if len(selected) <= max(session.vectors(space).dimension for space in spaces):
            notes.append("With no more tokens than dimensions, isoscore is low and mev is high.")
        if len(spaces) > 1:
            hidden = [c for c in table.column_names if c not in ("model", "layer", *_HEADLINE)]
            notes.append("The other measures are in the data: --format csv, or --out FILE.")
    if plot is not None:
        plot_comparison(table, _PLOTTED, plot)
    return Result(table, tuple(notes), session.queries, tuple(hidden))


def _measure(vectors: Vectors, groups: Groups, by: str | None, transform: str | None) -> pa.Table:
    apply = fit_transform(transform, vectors, groups.ids)
    batches = ((rows, apply(batch)) for rows, batch in vectors.scan(groups.ids))
    if by == "dimension":
        table = tables.by_dimension((batch for _, batch in batches), vectors.dimension)
    else:
        with sort_vectors(batches, len(groups.ids), vectors.dimension) as ordered:
            table = _GROUPED[by](ordered, groups)
    measures = dict(zip(table.column_names, table.columns, strict=True))
    applied = pa.repeat(pa.scalar(transform, pa.string()), len(table))
    return pa.table(space_columns(vectors.space, len(table)) | measures | {"transform": applied})


def _describe(selected: pa.Table, selection: Selection, transform: str | None) -> str:
    kind = "target token" if selected["is_target"].to_numpy().all() else "token"
    corpora = ", ".join(sorted(selected["corpus"].unique().to_pylist()))
    return (
        f"Measured on {len(selected):,} {kind}{'s' * (len(selected) != 1)} of {corpora}"
        + (f", with the label set {selection.labels} as senses" if selection.labels else "")
        + (f", after the transform {transform}, fitted on them" if transform else "")
        + "."
    )
