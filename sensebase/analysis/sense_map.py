"""`plot`: the uses of one word as points in a plane, in each model and layer."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sensebase.analysis.induction.methods import sample_rows
from sensebase.analysis.induction.words import WORD_COLUMNS
from sensebase.analysis.lexicography.collocates import collocate_words, in_brief, is_code
from sensebase.analysis.lexicography.labelled import colour_order, labelled_uses, stored_labels
from sensebase.analysis.transforms import chosen_transforms
from sensebase.analysis.uses import Study, pooling_notes, select_uses, space_columns, with_glosses
from sensebase.messages import counted, option
from sensebase.schema.arrays import Floats, Ids, Matrix
from sensebase.schema.report import Report, columns
from sensebase.store.log.entries import Space
from sensebase.store.sql.session import Session
from sensebase.workers import single_threaded

# Below this a point has too few neighbours for t-SNE to keep.
TSNE_POINTS = 5
_PERPLEXITY = 30


def pca(vectors: Matrix) -> tuple[Floats, Floats]:
    """The (rows, 2) coordinates on the first two components, and their shares of the variance."""
    centred = vectors - vectors.mean(axis=0, dtype=np.float64)
    points, shares = np.zeros((len(vectors), 2)), np.zeros(2)
    if not np.ptp(vectors, axis=0).any():
        return points, shares
    left, singular, axes = np.linalg.svd(centred, full_matrices=False)
    for number, axis in enumerate(axes[:2]):
        # An axis has no sign of its own. Fixing one makes the picture the same everywhere.
        sign = np.sign(axis[np.abs(axis).argmax()])
        points[:, number] = sign * singular[number] * left[:, number]
        shares[number] = singular[number] ** 2 / (singular @ singular)
    return points, shares


def tsne(vectors: Matrix, *, seed: int) -> Floats:
    """(rows, 2), from cosine distances, starting at the PCA picture shaken by the seed."""
    from sklearn.manifold import TSNE

    start, shares = pca(vectors)
    if not shares.any():
        return start
    start = start / start[:, 0].std() + np.random.default_rng(seed).normal(0, 0.1, start.shape)
    projector = TSNE(
        metric="cosine",
        perplexity=min(_PERPLEXITY, (len(vectors) - 1) / 3),
        init=(1e-4 * start).astype(np.float32),
    )
    # Threads would add in varying order, and t-SNE magnifies any difference.
    with single_threaded():
        points: Floats = projector.fit_transform(vectors).astype(np.float64)
    return points


_TEXT_WIDTH = 50
COLUMNS = columns("token_id: int64, sense: string, x y: double, text model: string, layer: int32")


@dataclass(frozen=True)
class SenseUses:
    """`rows` are the points of one sense, of which some are `guessed`.

    The tokens without a sense have no `name`, and their `colour` is -1.
    """

    name: str | None
    gloss: str | None
    rows: list[int]
    guessed: list[int]
    colour: int


class Panel(NamedTuple):
    title: str
    points: Floats
    axis_labels: tuple[str, str] = ("", "")


@dataclass(frozen=True, repr=False, kw_only=True)
class Points(Report):
    """A row per point, and what a picture of them needs. The commonest sense comes first.

    `total` counts the uses, of which the points may be a sample.
    """

    title: str
    total: int
    panels: list[Panel]
    senses: list[SenseUses]


def sense_map(study: Study, method: str, limit: int, seed: int) -> Points:
    session, spaces, selection, transform = study
    every, notes = select_uses(session, selection, spaces, WORD_COLUMNS)
    total = len(every)
    uses = every.take(sample_rows(total, limit, np.random.default_rng(seed)))
    notes += pooling_notes(every)
    if total > limit:
        notes.append(
            f"A random {limit:,} of {total:,} uses are drawn. {option('limit')} sets that."
        )
    if method == "tsne" and len(uses) < TSNE_POINTS:
        method = "pca"
        notes.append(f"t-SNE needs at least {TSNE_POINTS} uses, so this is PCA.")
    if not uses["sense"].drop_null():
        notes.append(f"These uses have no senses. {option('labels')} colours them by a label set.")

    ids = uses["token_id"].to_numpy()
    transforms, transform_notes = chosen_transforms(study)
    notes += transform_notes if transform in ("auto", "senses") else []
    panels = [
        _project(space, transforms[space](session.vectors(space).take(ids)), method, seed)
        for space in spaces
    ]
    applied = " or ".join(dict.fromkeys(t.name for t in transforms.values() if t.name))
    title = (
        f"{selection.lemma}{f' ({selection.pos.upper()})' if selection.pos else ''}: "
        + (f"{len(uses):,} of " if total > limit else "")
        + f"{counted(total, 'use')}, {'t-SNE' if method == 'tsne' else 'PCA'}"
        + (" in the sense space" if applied == "senses" else applied and f" after {applied}")
        + (f", labels {selection.labels}" if selection.labels else "")
    )
    senses = _described(session, uses, sense_uses(session, uses, selection.labels))
    lines = session.query(
        f"SELECT token_id, sense, kwic(token_id, {_TEXT_WIDTH}) AS text FROM drawn ORDER BY 1",
        {"drawn": uses},
    ).to_pydict()
    table = pa.concat_tables(
        pa.table(lines | {"x": x, "y": y} | space_columns(space, len(uses)), COLUMNS)
        for space, (x, y) in zip(spaces, (panel.points.T for panel in panels), strict=True)
    )
    return Points(table, tuple(notes), title=title, total=total, panels=panels, senses=senses)


def _project(space: Space, vectors: Matrix, method: str, seed: int) -> Panel:
    if method == "tsne":
        return Panel(str(space), tsne(vectors, seed=seed))
    points, (first, second) = pca(vectors)
    labels = f"PC 1 ({first:.0%} of the variance)", f"PC 2 ({second:.0%})"
    return Panel(str(space), points, labels)


def sense_uses(session: Session, uses: pa.Table, labels: str | None) -> list[SenseUses]:
    """Most frequent first.

    A corpus may number the noun's and the verb's senses alike, so they are kept apart. But a label
    is one sense in every POS, as a cluster is, unless an inventory gives it several glosses.
    """
    rows = with_glosses(session, uses).to_pylist()
    readings: dict[str | None, dict[str, str | None]] = defaultdict(dict)
    for row in rows:
        if row["sense"] is not None and row["pos"] is not None:
            readings[row["sense"]][row["pos"]] = row["gloss"]
    members = defaultdict(list)
    for place, row in enumerate(rows):
        name, glosses = row["sense"], readings[row["sense"]]
        if len(glosses if labels is None else {*glosses.values()} - {None}) > 1:
            name = f"{name}, {row['pos'] or 'no POS'}"
        members[name].append(place)
    names = sorted(members, key=lambda name: (-len(members[name]), name or ""))
    colours = colour_order(session, labels, rows[0]["lemma"], [n for n in names if n is not None])
    scores = stored_labels(session, labels, uses["token_id"].to_numpy())["score"].to_pylist()
    senses = []
    for name in names:
        places = members[name]
        surest_first = sorted(places, key=lambda place: rows[place]["pos"] is None)
        gloss = next(filter(None, (rows[place]["gloss"] for place in surest_first)), None)
        guessed = [place for place in places if scores[place] is not None]
        colour = -1 if name is None else colours.index(name)
        senses.append(SenseUses(name, gloss, places, guessed, colour))
    return senses


def sense_places(senses: list[SenseUses], count: int) -> Ids:
    """For each of `count` uses, the place of its sense in the list. -1 for one without a name."""
    places = np.full(count, -1)
    for place, sense in enumerate(senses):
        places[sense.rows] = -1 if sense.name is None else place
    return places


def sense_colours(study: Study) -> dict[str | None, int]:
    """The colour of each sense of a word, as its map and its page have it."""
    session, spaces, selection, _ = study
    uses, _ = labelled_uses(session, selection, spaces[0])
    return {sense.name: sense.colour for sense in sense_uses(session, uses, selection.labels)}


def _described(session: Session, uses: pa.Table, senses: list[SenseUses]) -> list[SenseUses]:
    """A name such as bank#2 says nothing, so without a gloss its collocates stand for one."""
    lemma, ids = uses["lemma"][0].as_py(), uses["token_id"].to_numpy()
    are_bare = [not sense.gloss and is_code(sense.name or "", lemma) for sense in senses]
    if not any(are_bare):
        return senses
    near = collocate_words(session, ids, sense_places(senses, len(uses)))
    return [
        replace(sense, gloss="".join(in_brief(near[place], [])) or None) if is_bare else sense
        for place, (sense, is_bare) in enumerate(zip(senses, are_bare, strict=True))
    ]
