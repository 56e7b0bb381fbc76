"""What the Map view and a word's page read: uses, senses, clusters, checks and the entry."""

import io
from dataclasses import asdict
from itertools import groupby
from operator import itemgetter
from typing import Annotated, Literal, Unpack

import pyarrow as pa
from pydantic import Field

from sensebase.analysis.change.groups import meta_keys
from sensebase.analysis.citations import with_citations
from sensebase.analysis.lexicography.collocates import collocate_words
from sensebase.analysis.lexicography.labelled import labelled_uses
from sensebase.analysis.sense_map import sense_places, sense_uses
from sensebase.database import Database
from sensebase.errors import check_choice
from sensebase.explorer.concordance import as_lines
from sensebase.explorer.contents import Data
from sensebase.explorer.labelling import Labeller
from sensebase.explorer.questions import Labelled, Name, Scope
from sensebase.output.entry import Entry, sense_as_json
from sensebase.output.exports import write_csv
from sensebase.output.result import Result
from sensebase.output.timeline import period_places
from sensebase.schema.choices import Projection
from sensebase.store.sql.selection import Selection
from sensebase.store.sql.session import Session

Clusters = Annotated[int, Field(ge=1, le=100)]


class Drafting(Labelled):
    k: Clusters | None
    by: Name | None
    bin: Annotated[int, Field(ge=1, le=10**9)] | None


def word(db: Database, labeller: Labeller | None, lemma: Name, **scope: Unpack[Labelled]) -> Data:
    """Every use with its sense, which is a place among the senses, or -1."""
    session = db._store.session()
    uses = _uses(session, labeller, lemma, scope)
    senses = [s for s in sense_uses(session, uses, scope["labels"]) if s.name is not None]
    ids, groups = uses["token_id"].to_numpy(), sense_places(senses, len(uses))
    rows = pa.table({"token_id": ids, "sense": groups}).to_pylist()
    return {
        "uses": as_lines(session, rows, scope["labels"]),
        "senses": [
            {"name": s.name, "gloss": s.gloss, "colour": s.colour, "collocates": words}
            for s, words in zip(senses, collocate_words(session, ids, groups), strict=True)
        ],
        "timeline_keys": _timeline_keys(session),
        "undo": labeller and labeller.to_undo(lemma),
    }


def sense_map(
    db: Database,
    lemma: Name,
    method: Projection = "tsne",
    limit: Annotated[int, Field(ge=1, le=5000)] = 1000,
    **scope: Unpack[Labelled],
) -> Data:
    """The points of `plot`, and its senses with the `rows` of the points that have each."""
    drawn = db.plot(lemma, method=method, limit=limit, transform="auto", **scope)
    points = drawn.table.select(["token_id", "sense", "x", "y"]).to_pylist()
    return {
        "uses": as_lines(db._store.session(), points, scope["labels"]),
        "senses": list(map(asdict, drawn.senses)),
        "total": drawn.total,
        "axes": drawn.panels[0].axis_labels,
        "model": drawn[0]["model"],
        "layer": drawn[0]["layer"],
        "notes": drawn.notes,
    }


def clusters(
    db: Database, lemma: Name, k: Clusters | None = None, **scope: Unpack[Labelled]
) -> Data:
    """Each cluster of `induce`, as the line of its most typical use."""
    induced = db.induce(lemma, k=k, **scope)
    typical = as_lines(db._store.session(), _groups(induced, "label"))
    return {"groups": typical, "notes": induced.notes}


def unexplained(
    db: Database,
    lemma: Name,
    train: Name | None = None,
    inventory: Name | None = None,
    **scope: Unpack[Labelled],
) -> Data:
    outliers = db.unexplained(lemma, train=train, inventory=inventory, **scope)
    return {"groups": _groups(outliers, "group"), "notes": outliers.notes}


def to_check(db: Database, lemma: Name, labels: Name, **scope: Unpack[Scope]) -> Data:
    spread = db.spread(lemma, labels=labels, revise=True, **scope)
    # The first note is a tally of guesses that are not saved, and would contradict the page's.
    return {"uses": [use for use in spread if use["priority"]], "notes": spread.notes[1:]}


def entry(db: Database, lemma: Name, **scope: Unpack[Drafting]) -> Data:
    profile = _profile(db, lemma, scope)
    return {
        "senses": [sense_as_json(sense) | {"colour": sense.colour} for sense in profile.senses],
        "by": profile.by,
        "periods": profile.periods,
        "places": period_places(profile.periods),
        "notes": profile.notes,
    }


def export(
    db: Database,
    labeller: Labeller | None,
    lemma: Name,
    format: Literal["md", "html", "json", "csv"],
    **scope: Unpack[Drafting],
) -> bytes:
    """The entry, or as CSV the lines with their labels, which `label` reads back."""
    if format != "csv":
        return _profile(db, lemma, scope).render(f".{format}").encode()
    session, stream = db._store.session(), io.StringIO()
    rows = session.query(
        "SELECT token_id, sense AS label, score, kwic(token_id) AS kwic FROM uses ORDER BY 1",
        {"uses": _uses(session, labeller, lemma, scope)},
    )
    write_csv(with_citations(session, rows).to_reader(), stream)
    return stream.getvalue().encode()


def _uses(session: Session, labeller: Labeller | None, lemma: str, scope: Labelled) -> pa.Table:
    """The set that is being labelled does not exist until its first label is saved."""
    is_written = labeller is not None and scope["labels"] == labeller.label_set
    is_new = is_written and scope["labels"] not in session.state.names("labels")
    labels = None if is_new else scope["labels"]
    selection = Selection(scope["corpus"], None, labels, scope["tokens"], lemma, scope["pos"])
    uses, _ = labelled_uses(session, selection, session.state.space(scope["model"], scope["layer"]))
    if is_new:
        uses = uses.drop_columns("sense").append_column("sense", pa.nulls(len(uses), "string"))
    return uses


def _groups(result: Result, column: str) -> list[Data]:
    """The first row of each group of rows, with all the group's `tokens`."""
    groups = (list(rows) for _, rows in groupby(result, itemgetter(column)))
    return [rows[0] | {"tokens": [row["token_id"] for row in rows]} for rows in groups]


def _timeline_keys(session: Session) -> list[str]:
    return list(dict.fromkeys([*meta_keys(session), "corpus", "source"]))


def _profile(db: Database, lemma: str, scope: Drafting) -> Entry:
    # `profile` would read anything but a key of meta as SQL.
    if scope["by"] is not None:
        check_choice("by", scope["by"], _timeline_keys(db._store.session()))
    return db.profile(lemma, **scope)
