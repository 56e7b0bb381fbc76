"""`label`: from a table of token_id, label and perhaps score, in a file, records or a DataFrame."""

import math
import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sensebase.errors import InputError
from sensebase.ingest.quotations import QUOTING, Quotation, check_quotations, parse_id
from sensebase.ingest.readers.tables.columns import Roles, listed
from sensebase.ingest.sheets import SheetRow, read_sheet
from sensebase.messages import option, warn
from sensebase.schema.quoting import checked_name, literal
from sensebase.schema.report import Report
from sensebase.schema.tables import ID_LIMIT
from sensebase.store.labels import NO_LABEL, Label, Labels, save_labels
from sensebase.store.log.commits import Log
from sensebase.store.log.entries import within
from sensebase.store.sql.session import Session

_ROLES = {"token_id": "token_id", "label": "label", "score": "score"}
_REQUIRED = ("token_id", "label")
_ROUNDING = 1e-6
RETRACTION = "(retract)"
# The columns in which our own results give a guess, and to which their `score` belongs.
_GUESSED = ("label", "predicted")


class _Row(NamedTuple):
    """`label` is None if the row's is blank."""

    quotation: Quotation
    label: Label | None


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
    roles = Roles(_ROLES, columns or {})
    rows = _checked_rows(data, session, roles, encoding)
    labels = {row.quotation.id: row.label for row in rows if row.label is not None}
    is_file = isinstance(data, str | os.PathLike)
    recognized = _recognize_guesses(session, labels, None if is_file else label_set)
    # In a file, any other score may be a person's confidence, or be left from a guess that they
    # corrected. Were the row saved as a guess, the next guess would replace their work.
    doubtful = {}
    if is_file and "score" not in roles.mapped:
        doubtful = {
            token: Label(label.name)
            for token, label in labels.items()
            if label.is_guess and token not in recognized
        }
    labels |= recognized | doubtful
    saved = save_labels(log, label_set, labels, replace=replace, doubtful=doubtful)
    counts, notes = {**saved.counts}, saved.notes
    if blank := len(rows) - len(labels):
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


def _checked_rows(data: object, session: Session, roles: Roles, encoding: str | None) -> list[_Row]:
    """One row for each token that `data` names, all checked before any is returned."""
    example = '[{"token_id": 7, "label": "river"}]'
    sheet = read_sheet(data, roles, encoding, required=_REQUIRED, example=example, is_prose=False)
    rows = _distinct(_parsed(sheet, roles))
    quotations = [row.quotation for row in rows]
    stored = within(np.array([q.id for q in quotations], np.int64), session.state.token_ranges)
    if not stored.all():
        unknown = quotations[int(stored.argmin())]
        raise InputError(
            f"{unknown.place}: the store has no token {unknown.id}. Text gets ids of its own in "
            "each store, and again when it is replaced. Export the rows again, or give them to the "
            "store that they came from and merge that."
        )
    check_quotations(session, "token_id", quotations)
    if isinstance(data, str | os.PathLike) and not any(q.cells for q in quotations):
        warn(
            f"{data} has no column form, kwic or text, so nothing shows that its ids are this "
            "store's. Export one of them with the ids, and each row is checked."
        )
    return rows


def _recognize_guesses(session: Session, labels: Labels, label_set: str | None) -> dict[int, Label]:
    """What is meant by the rows that have the score of a guess that is or was saved.

    With the guess's label, a row is that guess. With another, it is a person's correction. Without
    a `label_set`, the guess may be in any.
    """
    scored = {token: label for token, label in labels.items() if label.is_guess}
    if not scored:
        return {}
    in_set = "true" if label_set is None else f"label_set = {literal(label_set)}"
    saved = session.query(
        "SELECT token_id, label, saved.score FROM internal.label_history saved JOIN given "
        f"USING (token_id) WHERE abs(saved.score - given.score) < {_ROUNDING} AND {in_set}",
        {"given": pa.table({"token_id": [*scored], "score": [g.score for g in scored.values()]})},
    )
    guesses: dict[int, dict[str | None, Label]] = defaultdict(dict)
    for token, name, score in zip(*saved.to_pydict().values(), strict=True):
        guesses[token][name] = Label(name, score)
    return {
        token: by_name.get(scored[token].name, Label(scored[token].name))
        for token, by_name in guesses.items()
    }


def _column_names(header: Sequence[str], roles: Roles, place: str) -> dict[str, str]:
    names = roles.resolve(header, place)
    if absent := [role for role in _REQUIRED if role not in names]:
        raise InputError(
            f"{place} has no column {absent[0]}: its columns are {listed(header)}. Rename one, or "
            f"name it with {option('columns', {absent[0]: 'COLUMN'})}."
        )
    taken = set(names.values())
    spelt = {name.strip().lower(): name for name in header if name not in taken}
    # Beside a column of corrections, the score is that of the guess which they correct.
    is_correction = names["label"].strip().lower() not in _GUESSED and spelt.keys() & _GUESSED
    if is_correction and "score" not in roles.mapped:
        names.pop("score", None)
    return names | {name: spelt[name] for name in QUOTING["token_id"] if name in spelt}


def _parsed(sheet: Iterable[SheetRow], roles: Roles) -> Iterator[_Row]:
    names: dict[tuple[str, ...], dict[str, str]] = {}
    for place, header, cells in sheet:
        if header not in names:
            names[header] = _column_names(header, roles, place)
        texts = {role: cells[name] for role, name in names[header].items() if name in cells}
        if "token_id" in texts or "label" in texts:
            yield _row(texts, place)


def _row(texts: Mapping[str, str], place: str) -> _Row:
    token, label, score = (texts.get(role, "") for role in _ROLES)
    token_id = parse_id(token)
    if token_id is None or token_id >= ID_LIMIT:
        raise InputError(
            f"{place}: the token_id {token[:40]!r} is not a whole number. Keep the ids as they "
            "were exported, with every digit and no separators."
        )
    if any(unicodedata.category(character) == "Cs" for character in label):
        raise InputError(f"{place}: the label {label!r} is not valid Unicode. Type it again.")
    quoted = {name: texts[name] for name in QUOTING["token_id"] if name in texts}
    quotation = Quotation(token_id, place, quoted)
    if label.lower() == RETRACTION:
        return _Row(quotation, NO_LABEL)
    return _Row(quotation, Label(label, _score(score, place)) if label else None)


def _score(text: str, place: str) -> float | None:
    if not text:
        return None
    try:
        # In much of the world, a spreadsheet writes a decimal comma.
        score = float(text.replace(",", "."))
    except ValueError:
        score = math.nan
    if not math.isfinite(score):
        raise InputError(f"{place}: the score {text[:40]!r} is not a number. Mend it or clear it.")
    return score


def _distinct(rows: Iterable[_Row]) -> list[_Row]:
    by_token: dict[int, _Row] = {}
    for row in rows:
        token, place, _ = row.quotation
        first = by_token.setdefault(token, row)
        if first.label is None:
            by_token[token] = row
        elif row.label is not None and first.label.name != row.label.name:
            raise InputError(
                f"{place}: token {token} is given {row.label.name or RETRACTION!r}, but "
                f"{first.label.name or RETRACTION!r} before ({first.quotation.place}). Keep one "
                "of the two rows."
            )
    return list(by_token.values())
