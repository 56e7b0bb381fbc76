"""What the Map view and a word's page read: uses, senses, clusters, checks and the entry."""

import io
from dataclasses import asdict
from itertools import groupby
from operator import itemgetter

import pyarrow as pa

from sensebase.analysis.change.groups import meta_keys
from sensebase.analysis.citations import with_citations
from sensebase.analysis.lexicography.collocates import collocate_words
from sensebase.analysis.lexicography.labelled import labelled_uses
from sensebase.analysis.sense_map import sense_places, sense_uses
from sensebase.database import Database
from sensebase.errors import check_choice
from sensebase.explorer import questions as q
from sensebase.explorer.concordance import as_lines
from sensebase.explorer.contents import Data
from sensebase.explorer.labelling import Labeller, guesses_of
from sensebase.output.entry import Entry, sense_as_json
from sensebase.output.exports import write_csv
from sensebase.output.result import Result
from sensebase.output.timeline import period_places
from sensebase.store.sql.selection import Selection
from sensebase.store.sql.session import Session


def word(labeller: Labeller | None, db: Database, asked: q.Word) -> Data:
    """Every use with its sense, which is a place among the senses, or -1."""
    session = db._store.session()
    uses = _uses(session, asked, labeller)
    senses = [s for s in sense_uses(session, uses, asked.labels) if s.name is not None]
    ids, groups = uses["token_id"].to_numpy(), sense_places(senses, len(uses))
    rows = pa.table({"token_id": ids, "sense": groups}).to_pylist()
    return {
        "uses": as_lines(session, rows, asked.labels),
        "senses": [
            {"name": s.name, "gloss": s.gloss, "colour": s.colour, "collocates": words}
            for s, words in zip(senses, collocate_words(session, ids, groups), strict=True)
        ],
        "timeline_keys": _timeline_keys(session),
        "undo": labeller and labeller.to_undo(db, asked.lemma),
    }


def sense_map(db: Database, asked: q.SenseMap) -> Data:
    """The points of `plot`, and its senses with the `rows` of the points that have each."""
    drawn = db.plot(
        asked.lemma,
        method=asked.method,
        limit=asked.limit,
        transform="auto",
        pos=asked.pos,
        tokens=asked.tokens,
        corpus=asked.corpus,
        labels=asked.labels,
        model=asked.model,
        layer=asked.layer,
    )
    points = drawn.table.select(["token_id", "sense", "x", "y"]).to_pylist()
    return {
        "uses": as_lines(db._store.session(), points, asked.labels),
        "senses": list(map(asdict, drawn.senses)),
        "total": drawn.total,
        "axes": drawn.panels[0].axis_labels,
        "model": drawn[0]["model"],
        "layer": drawn[0]["layer"],
        "notes": drawn.notes,
    }


def clusters(db: Database, asked: q.Clusters) -> Data:
    """Each cluster of `induce`, as the line of its most typical use."""
    induced = db.induce(
        asked.lemma,
        k=asked.k,
        pos=asked.pos,
        tokens=asked.tokens,
        corpus=asked.corpus,
        labels=asked.labels,
        model=asked.model,
        layer=asked.layer,
    )
    typical = as_lines(db._store.session(), _groups(induced, "label"))
    return {"groups": typical, "notes": induced.notes}


def unexplained(db: Database, asked: q.Unexplained) -> Data:
    outliers = db.unexplained(
        asked.lemma,
        train=asked.train,
        inventory=asked.inventory,
        pos=asked.pos,
        tokens=asked.tokens,
        corpus=asked.corpus,
        labels=asked.labels,
        model=asked.model,
        layer=asked.layer,
    )
    return {"groups": _groups(outliers, "group"), "notes": outliers.notes}


def to_check(db: Database, asked: q.ToCheck) -> Data:
    spread = guesses_of(db, asked, asked.labels)
    # The first note is a tally of guesses that are not saved, and would contradict the page's.
    return {"uses": [use for use in spread if use["priority"]], "notes": spread.notes[1:]}


def entry(db: Database, asked: q.Entry) -> Data:
    profile = _profile(db, asked)
    return {
        "senses": [sense_as_json(sense) | {"colour": sense.colour} for sense in profile.senses],
        "by": profile.by,
        "periods": profile.periods,
        "places": period_places(profile.periods),
        "notes": profile.notes,
    }


def export(labeller: Labeller | None, db: Database, asked: q.Export) -> bytes:
    """The entry, or as CSV the lines with their labels, which `label` reads back."""
    if asked.format != "csv":
        return _profile(db, asked).render(f".{asked.format}").encode()
    session, stream = db._store.session(), io.StringIO()
    rows = session.query(
        "SELECT token_id, sense AS label, score, kwic(token_id) AS kwic FROM uses ORDER BY 1",
        {"uses": _uses(session, asked, labeller)},
    )
    write_csv(with_citations(session, rows).to_reader(), stream)
    return stream.getvalue().encode()


def _uses(session: Session, asked: q.Word, labeller: Labeller | None) -> pa.Table:
    """The set that is being labelled does not exist until its first label is saved."""
    is_written = labeller is not None and asked.labels == labeller.label_set
    is_new = is_written and asked.labels not in session.state.names("labels")
    labels = None if is_new else asked.labels
    selection = Selection(asked.corpus, None, labels, asked.tokens, asked.lemma, asked.pos)
    uses, _ = labelled_uses(session, selection, session.state.space(asked.model, asked.layer))
    if is_new:
        uses = uses.drop_columns("sense").append_column("sense", pa.nulls(len(uses), "string"))
    return uses


def _groups(result: Result, column: str) -> list[Data]:
    """The first row of each group of rows, with all the group's `tokens`."""
    groups = (list(rows) for _, rows in groupby(result, itemgetter(column)))
    return [rows[0] | {"tokens": [row["token_id"] for row in rows]} for rows in groups]


def _timeline_keys(session: Session) -> list[str]:
    return list(dict.fromkeys([*meta_keys(session), "corpus", "source"]))


def _profile(db: Database, asked: q.Entry) -> Entry:
    if asked.by is not None:
        check_choice("by", asked.by, _timeline_keys(db._store.session()))
    return db.profile(
        asked.lemma,
        k=asked.k,
        by=asked.by,
        bin=asked.bin,
        pos=asked.pos,
        tokens=asked.tokens,
        corpus=asked.corpus,
        labels=asked.labels,
        model=asked.model,
        layer=asked.layer,
    )
