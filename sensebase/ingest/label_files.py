"""`label`: from a table of token_id, label and perhaps score, in a file, records or a DataFrame."""

import os
import re
from collections.abc import Mapping, Sequence
from itertools import groupby

import numpy as np
import pyarrow as pa

from sensebase.errors import InputError
from sensebase.ingest.readers.tables.columns import Roles
from sensebase.ingest.sheets import SheetRow, check_quotations, parse_id, read_sheet
from sensebase.messages import option, warn
from sensebase.schema.quoting import checked_name, literal
from sensebase.schema.report import Report
from sensebase.schema.tables import ID_LIMIT
from sensebase.store.labels import NO_LABEL, RETRACTION, Label, Labels, save_labels
from sensebase.store.log.commits import Log
from sensebase.store.log.entries import within
from sensebase.store.sql.session import Session

_ROLES = {"token_id": "token_id", "label": "label", "score": "score"}
_ROUNDING = 1e-6
_NUMBER = re.compile(r"[-+]?(\d{1,20}[.,]?\d*|[.,]\d+)([eE](-\d+|\+?\d\d?))?")
# The columns in which our own results give a guess, and to which their `score` belongs.
_GUESSED = ("label", "predicted")


def label_from_table(
    log: Log,
    session: Session,
    data: object,
    label_set: str,
    *,
    columns: Mapping[str, str] | None,
    encoding: str | None,
    replace: bool,
) -> Report:
    checked_name("label set", label_set)
    roles, is_file = Roles(_ROLES, columns or {}), isinstance(data, str | os.PathLike)
    sheet = read_sheet(data, roles, encoding, ("token_id", "label"))
    rows, labels = _parsed(sheet, roles)
    stored = within(np.array([token for token, _ in rows], np.int64), session.state.token_ranges)
    if not stored.all():
        token, row = rows[int(stored.argmin())]
        raise InputError(
            f"{row.place}: the store has no token {token}. Text gets ids of its own in each store, "
            "and again when it is replaced. Export the rows again, or give them to the store that "
            "they came from and merge that."
        )
    if not check_quotations(session, "token_id", rows) and is_file:
        warn(
            f"{data} has no column form, kwic or text, so nothing shows that its ids are this "
            "store's. Export one of them with the ids, and each row is checked."
        )
    recognized = _recognize_guesses(session, labels, None if is_file else label_set)
    # In a file, any other score may be a person's confidence, or be left from a guess that they
    # corrected. Were the row saved as a guess, the next guess would replace their work.
    suspects = labels.keys() - recognized if is_file and "score" not in roles.mapped else ()
    doubtful = {token: Label(labels[token].name) for token in suspects if labels[token].is_guess}
    labels |= recognized | doubtful
    saved = save_labels(log, label_set, labels, replace=replace, doubtful=doubtful)
    counts, notes = {**saved.counts}, saved.notes
    if blank := len(dict(rows)) - len(labels):
        counts["unchanged"] += blank
        notes.append(
            f"Rows whose label is blank or NA, and that change nothing: {blank:,}. To take a label "
            f"off, write {RETRACTION}."
        )
    if doubtful:
        notes.append(
            f"Rows whose score is that of no saved guess, and that count as a person's labels, "
            f"without it: {len(doubtful):,}. If they are a machine's guesses, save them as such "
            f"in a new set, with {option('columns', {'score': 'score'})}."
        )
    if guesses := sum(label.is_guess for label in labels.values()):
        notes.append(
            f"Labels with a score, which marks a guess that a later one may replace: {guesses:,}. "
            "To make one yours, clear its score."
        )
    return Report(pa.Table.from_pylist([{"label_set": label_set, **counts}]), tuple(notes))


def _recognize_guesses(session: Session, labels: Labels, label_set: str | None) -> dict[int, Label]:
    """What is meant by the rows that have the score of a guess that is or was saved.

    With the guess's label, a row is that guess. With another, it is a person's correction. Without
    a `label_set`, the guess may be in any.
    """
    scored = [(token, label.name, label.score) for token, label in labels.items() if label.is_guess]
    if not scored:
        return {}
    in_set = "true" if label_set is None else f"label_set = {literal(label_set)}"
    given = pa.table(list(zip(*scored, strict=True)), ["token_id", "name", "given_score"])
    query = f"""
        SELECT token_id, name, max(score) FILTER (label = name) AS score
        FROM internal.label_history JOIN given USING (token_id)
        WHERE abs(score - given_score) < {_ROUNDING} AND {in_set} GROUP BY token_id, name"""
    return {token: Label(*label) for token, *label in session.rows(query, {"given": given})}


def _parsed(
    sheet: Sequence[SheetRow], roles: Roles
) -> tuple[list[tuple[int, SheetRow]], dict[int, Label]]:
    """Each row's token with its other cells, and the labels that are not blank."""
    rows, labels = [], dict[int, Label]()
    for header, group in groupby(sheet, lambda row: row.header):
        columns = roles.find(header)
        # Beside a column of corrections, the score is that of the guess which they correct.
        guessed = [name for name in header if name.strip().lower() in _GUESSED]
        if guessed and columns["label"] not in guessed and "score" not in roles.mapped:
            columns.pop("score", None)
        for row in group:
            given = {role: row.cells.pop(column, "") for role, column in columns.items()}
            cell, name, score = given["token_id"], given["label"], given.get("score", "")
            if not (cell or name):
                continue
            if (token := parse_id(cell)) is None or token >= ID_LIMIT:
                raise InputError(
                    f"{row.place}: the token_id {cell[:40]!r} is not a whole number. Keep the ids "
                    "as they were exported, with every digit and no separators."
                )
            rows.append((token, row))
            label = _label(name, score, row.place) if name else None
            if label is not None and labels.setdefault(token, label).name != label.name:
                raise InputError(
                    f"{row.place}: token {token} is given {name!r}, but "
                    f"{labels[token].name or RETRACTION!r} before "
                    f"({dict(reversed(rows))[token].place}). Keep one of the two rows."
                )
    return rows, labels


def _label(name: str, score: str, place: str) -> Label:
    if re.search("[\ud800-\udfff]", name):
        raise InputError(f"{place}: the label {name!r} is not valid Unicode. Type it again.")
    if name.lower() == RETRACTION:
        return NO_LABEL
    if score and not _NUMBER.fullmatch(score):
        raise InputError(f"{place}: the score {score[:40]!r} is not a number. Mend it or clear it.")
    # In much of the world, a spreadsheet writes a decimal comma.
    return Label(name, float(score.replace(",", ".")) if score else None)
