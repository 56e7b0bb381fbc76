"""`plot`: a map of the uses of one word, coloured by sense, in each model and layer."""

from __future__ import annotations

import base64
import html
import io
import os
from collections import defaultdict
from dataclasses import dataclass, field
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from sensebase.analysis.figures import check_figure_path, save_figure, write_figure
from sensebase.analysis.geometry.tokens import LEMMA, narrow_to_targets, shared_tokens
from sensebase.analysis.projection import PROJECTIONS, TSNE_POINTS, pca, tsne
from sensebase.analysis.rows import Rows
from sensebase.analysis.sense_map_drawing import Panel, SenseUses, draw_sense_map
from sensebase.analysis.transforms import Transform, check_transform, fit_transform
from sensebase.schema.errors import InputError, QueryError
from sensebase.schema.passages import Matrix
from sensebase.schema.quoting import literal, literal_list
from sensebase.schema.result import Result
from sensebase.store.entries import Space
from sensebase.store.selection import Selection
from sensebase.store.session import Session

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TEXT_WIDTH = 50


@dataclass(frozen=True, repr=False)
class SenseMap(Result):
    """The points as rows, and the matplotlib `figure`, which is what a notebook shows."""

    figure: Figure = field(kw_only=True)

    def _repr_html_(self) -> str:
        image = io.BytesIO()
        write_figure(self.figure, image, ".png")
        source = "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self.notes)
        return f'<img src="{source}" style="max-width: 100%">{notes}'


def sense_map(
    session: Session,
    spaces: list[Space],
    selection: Selection,
    lemma: str,
    *,
    pos: str | None,
    tokens: str | None,
    method: str,
    transform: str | None,
    limit: int,
    seed: int,
    out: str | os.PathLike[str] | None,
) -> SenseMap:
    _check_options(method, limit, seed)
    check_transform(transform)
    if out is not None:
        check_figure_path(out)
    uses = _uses(session, spaces, selection, lemma, pos, tokens)
    total, notes = len(uses), []
    if total > limit:
        uses = uses.take(np.sort(np.random.default_rng(seed).choice(total, limit, replace=False)))
        notes.append(f"A random {limit:,} of the {total:,} uses are drawn. For more: --limit N")
    if method == "tsne" and len(uses) < TSNE_POINTS:
        method = "pca"
        notes.append(f"t-SNE needs at least {TSNE_POINTS} uses, so this is PCA.")
    if uses["sense"].null_count == len(uses):
        notes.append("These uses have no senses. To colour them by a label set: --labels SET")

    ids = uses["token_id"].to_numpy()
    transforms = _fit(session, spaces, selection, tokens, transform)
    panels = [
        _project(space, apply(session.vectors(space).take(ids)), method, seed)
        for space, apply in zip(spaces, transforms, strict=True)
    ]
    title = (
        f"{lemma}{f' ({pos.upper()})' if pos else ''}: "
        + (f"{len(uses):,} of " if total > limit else "")
        + f"{total:,} use{'s' * (total != 1)}, {'t-SNE' if method == 'tsne' else 'PCA'}"
        + (f" after {transform}" if transform else "")
    )
    figure = draw_sense_map(title, panels, _senses(session, lemma, uses))
    if out is not None:
        save_figure(figure, out)
    table = _points(session, uses, spaces, panels)
    return SenseMap(table, tuple(notes), tuple(session.queries or ()), figure=figure)


def _check_options(method: str, limit: object, seed: object) -> None:
    if method not in PROJECTIONS:
        raise InputError(f"--method is {' or '.join(PROJECTIONS)}, not {method!r}.")
    for name, value, least in (("--limit", limit, 1), ("--seed", seed, 0)):
        if not isinstance(value, Integral) or int(value) < least:
            raise InputError(f"{name} is a whole number, {least} or more, not {value!r}.")


def _uses(
    session: Session,
    spaces: list[Space],
    selection: Selection,
    lemma: str,
    pos: str | None,
    tokens: str | None,
) -> pa.Table:
    key = f"lemma_key({literal(lemma)})"
    matching = f"{LEMMA} = {key}"
    if pos is not None:
        matching += f" AND (pos IS NULL OR sense_pos(pos) = sense_pos({literal(pos.upper())}))"
    columns = "token_id, sense, sense_pos(pos) AS pos"
    if rows := narrow_to_targets(session, Rows(selection, columns, matching), tokens):
        return shared_tokens(session, rows, spaces)
    near = session.query(f"""
        SELECT concat_ws(' --pos ', {LEMMA}, sense_pos(pos)) FROM ({selection.sql(session.state)})
        WHERE {key} IN ({LEMMA}, lemma_key(form)) GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT 3
    """)[0].to_pylist()
    raise QueryError(
        f"No selected token has the lemma {lemma!r}{f' and the POS {pos}' if pos else ''}. "
        + (f"Try: {'; '.join(near)}" if near else "Check its spelling, --corpus and --where.")
    )


def _fit(
    session: Session,
    spaces: list[Space],
    selection: Selection,
    tokens: str | None,
    transform: str | None,
) -> list[Transform]:
    """Fitted on all the selected words: one word's top components are its senses."""
    rows = transform and narrow_to_targets(session, Rows(selection, "token_id"), tokens)
    if not rows:
        return [Transform()] * len(spaces)
    ids = shared_tokens(session, rows, spaces)["token_id"].to_numpy()
    return [fit_transform(transform, session.vectors(space), ids) for space in spaces]


def _project(space: Space, vectors: Matrix, method: str, seed: int) -> Panel:
    if method == "tsne":
        return Panel(str(space), tsne(vectors, seed=seed))
    points, (first, second) = pca(vectors)
    labels = f"PC 1 ({first:.0%} of the variance)", f"PC 2 ({second:.0%})"
    return Panel(str(space), points, labels)


def _senses(session: Session, lemma: str, uses: pa.Table) -> list[SenseUses]:
    """Most frequent first. A corpus may number the noun's and the verb's senses alike."""
    pairs = list(zip(uses["sense"].to_pylist(), uses["pos"].to_pylist(), strict=True))
    tags: dict[str | None, set[str]] = defaultdict(set)
    for sense, pos in pairs:
        if sense is not None and pos is not None:
            tags[sense].add(pos)
    members = defaultdict(list)
    for row, (sense, pos) in enumerate(pairs):
        members[sense, pos if len(tags[sense]) > 1 else min(tags[sense], default=None)].append(row)
    listed = session.query(f"""
        SELECT sense, sense_pos(pos) AS pos, gloss FROM senses
        WHERE lemma_key(lemma) = lemma_key({literal(lemma)}) AND gloss IS NOT NULL
            AND sense IN {literal_list(sorted(sense for sense in tags if sense is not None))}
        ORDER BY inventory, rank
    """).to_pylist()
    senses = []
    for (sense, pos), rows in members.items():
        glosses = (
            entry["gloss"]
            for entry in listed
            if entry["sense"] == sense and (pos is None or entry["pos"] in (pos, None))
        )
        name = f"{sense}, {pos or 'no POS'}" if len(tags[sense]) > 1 else sense
        senses.append(SenseUses(name, next(glosses, None), rows))
    return sorted(senses, key=lambda sense: (-len(sense.rows), sense.name or ""))


def _points(session: Session, uses: pa.Table, spaces: list[Space], panels: list[Panel]) -> pa.Table:
    texts = session.query(
        f"SELECT kwic(token_id, {_TEXT_WIDTH}) FROM drawn ORDER BY token_id", {"drawn": uses}
    )[0]
    return pa.concat_tables(
        pa.table(
            {
                "token_id": uses["token_id"],
                "sense": uses["sense"],
                "x": panel.points[:, 0],
                "y": panel.points[:, 1],
                "text": texts,
                "model": pa.repeat(space.model, len(uses)),
                "layer": pa.repeat(pa.scalar(space.layer, pa.int32()), len(uses)),
            }
        )
        for space, panel in zip(spaces, panels, strict=True)
    )
