"""`annotate`: meta for stored sentences, as values for all that are selected or from a table."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import product
from pathlib import PureWindowsPath

import pyarrow as pa

from sensebase.errors import InputError, QueryError
from sensebase.ingest.readers.tables.cells import cell_text
from sensebase.ingest.readers.tables.columns import Roles, listed
from sensebase.ingest.sheets import QUOTING, SheetRow, check_quotations, parse_id, read_sheet
from sensebase.messages import abridged, option
from sensebase.schema.report import Report
from sensebase.store.log.entries import Change
from sensebase.store.log.history import undo_advice
from sensebase.store.log.state import State
from sensebase.store.meta import meta_change
from sensebase.store.sql.selection import Selection
from sensebase.store.sql.session import Session, Store

# The columns that can say which sentences a row is about. The first that a table has is used.
_KEYS = ("sentence_id", "token_id", "instance_id", "document", "file", "source")
_COLUMNS = {key: key for key in _KEYS} | {"file": "file file_name path file_path"}


def annotate(
    store: Store,
    session: Session,
    selection: Selection,
    data: object,
    meta: Mapping[str, object] | None,
    columns: Mapping[str, str] | None,
    encoding: str | None,
    replace: bool,
) -> Report:
    if data is None and not meta:
        raise InputError(f"Give a table, or values such as {option('meta', {'period': '1850'})}.")
    if bad := [key for key in meta or {} if not isinstance(key, str) or not key.strip()]:
        raise InputError(f"{bad[0]!r} cannot be a key of meta. Use a word, such as period.")
    fixed = {key.strip(): cell_text(value).strip() or None for key, value in (meta or {}).items()}
    selected, notes = selection.sql(session.state), list[str]()
    if data is None:
        ids = session.ids(f"SELECT DISTINCT sentence_id FROM ({selected})")
        updates = dict.fromkeys(ids.tolist(), fixed)
    else:
        roles = Roles(_COLUMNS, columns or {})
        given, notes = _matched(session, selected, read_sheet(data, roles, encoding), roles)
        updates = {sentence: {**values, **fixed} for sentence, values in given.items()}
    if not updates:
        raise QueryError(f"No sentence is selected. Check {option('corpus')}, {option('where')}.")
    changed = 0

    def decide(state: State) -> Change | None:
        nonlocal changed
        change, changed = meta_change(store.root, state, updates, replace=replace)
        return change if changed else None

    commit = store.log.pinned().commit(decide).version
    if changed and (replace or None in fixed.values()):
        notes.append(undo_advice(commit))
    keys = ", ".join(sorted({key for values in updates.values() for key in values}))
    row = {"keys": keys, "changed": changed, "unchanged": len(updates) - changed}
    return Report(pa.Table.from_pylist([row]), tuple(notes))


def _matched(
    session: Session, selected: str, rows: list[SheetRow], roles: Roles
) -> tuple[dict[int, dict[str, str]], list[str]]:
    """The values that the rows give each sentence, and notes. An empty cell changes nothing."""
    place, header, _ = rows[0]
    columns = roles.find(header)
    if (key := next((key for key in (*roles.mapped, *_KEYS) if key in columns), None)) is None:
        raise InputError(
            f"{place} has none of the columns {', '.join(_KEYS)}: its columns are "
            f"{listed(header)}. Rename one, or give {option('columns', {'document': 'ID'})}."
        )
    names = [row.cells.get(columns[key], "") for row in rows]
    # Beside another key, a file is a value to keep. So is a source (The Times) beside a file.
    kept, key = ("source", "source") if key == "file" else ("file", key)
    not_values = {column for role, column in columns.items() if role != kept}
    if key in QUOTING:
        id_key = "token_id" if "token_id" in columns else "sentence_id"
        ids = ((parse_id(row.cells.get(columns[id_key], "")), row) for row in rows)
        check_quotations(session, id_key, [(id_, row) for id_, row in ids if id_ is not None])
        not_values |= {name for name in header if name.strip().lower() in QUOTING[id_key]}
        names = [name if (id_ := parse_id(name)) is None else str(id_) for name in names]
    sentences = _sentences_named(session, selected, key, names)
    if key in ("document", "source") and (unmatched := set(names) - set(sentences)):
        stored = session.query(f"SELECT DISTINCT source FROM ({selected})")[0].to_pylist()
        files = _files_named(unmatched, stored)
        in_file = _sentences_named(session, selected, "source", list(files.values()))
        sentences |= {name: in_file[source] for name, source in files.items()}
    unknown = abridged([repr(name) for name in dict.fromkeys(names) if name not in sentences], 5)
    notes = [f"No selected sentence has the {key} {unknown}."] if unknown else []
    if not sentences:
        stored = session.query(f"SELECT min({key})::VARCHAR FROM ({selected})")[0][0].as_py()
        raise InputError(notes[0] + (f" The store writes one as {stored!r}." if stored else ""))
    updates: dict[int, dict[str, str]] = defaultdict(dict)
    for name, (place, _, cells) in zip(names, rows, strict=True):
        # R writes its row numbers in a column without a name.
        values = {k.strip(): v for k, v in cells.items() if k.strip() and k not in not_values}
        for sentence, (column, value) in product(sentences.get(name, ()), values.items()):
            if (earlier := updates[sentence].setdefault(column, value)) != value:
                raise InputError(
                    f"{place} gives {column} the value {value!r}, and an earlier row gave the "
                    f"same sentence {earlier!r}. Keep one of the two."
                )
    if not updates:
        raise InputError(f"The table has no values besides its {key}. Add a column for each key.")
    return updates, notes


def _sentences_named(
    session: Session, selected: str, key: str, names: list[str]
) -> dict[str, list[int]]:
    matched = session.rows(
        f"SELECT {key}::VARCHAR, list(DISTINCT sentence_id) FROM ({selected})"
        f" WHERE {key}::VARCHAR IN (FROM named) GROUP BY 1",
        {"named": pa.table({"name": pa.array(names, pa.string())})},
    )
    return dict(matched)


def _files_named(names: Iterable[str], sources: Iterable[str]) -> dict[str, str]:
    """The source that each name means: `Emma`, `emma.txt` or a longer path is texts/emma.txt."""

    def path_of(name: str) -> PureWindowsPath:
        # A Windows path takes either kind of slash.
        return PureWindowsPath(unicodedata.normalize("NFC", name).casefold())

    by_name, files = defaultdict(list), {}
    for source in sources:
        for name in {path_of(source).name, path_of(source).stem}:
            by_name[name].append((source, path_of(source).parent.parts[::-1]))
    for name in sorted(names):
        namesakes, folders = by_name[path_of(name).name], path_of(name).parent.parts[::-1]
        matches = [source for source, above in namesakes if all(map(str.__eq__, folders, above))]
        if len(matches) > 1:
            raise InputError(f"{name!r} may be {abridged(sorted(matches), 5)}. Write one in full.")
        if matches:
            files[name] = matches[0]
    return files
