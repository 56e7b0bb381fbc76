"""Storing a dictionary of senses."""

import os
from functools import partial
from pathlib import Path

import pyarrow as pa

from sensebase.errors import InputError
from sensebase.ingest.downloads import fetch_inventory
from sensebase.ingest.readers.inventories import read_inventory
from sensebase.ingest.records import Inventory, InventorySense, ReadOptions
from sensebase.messages import option
from sensebase.schema.quoting import checked_name, literal
from sensebase.schema.report import Report
from sensebase.schema.tables import SENSES, TABLES
from sensebase.store.files.parquet import read_file, write_file
from sensebase.store.log import old_stores
from sensebase.store.log.commits import Log
from sensebase.store.log.entries import Change, DataFile, Partition
from sensebase.store.log.history import undo_advice
from sensebase.store.log.state import State
from sensebase.store.maintenance.removal import inventory_files
from sensebase.store.maintenance.summary import added
from sensebase.store.sql.session import Store


def add_inventory(
    store: Store, path: object, name: str | None, options: ReadOptions, *, replace: bool
) -> Report:
    source = fetch_inventory(path) if isinstance(path, str | os.PathLike) else path
    stem = source.name.partition(".")[0] if isinstance(source, Path) else "dictionary"
    senses = read_inventory(source, options, partial(known_synsets, store, but=name or stem))
    if name is None:
        name = "wordnet" if senses.is_princeton else stem
    checked_name("inventory", name)
    log = store.log.pinned()
    before = log.read()
    notes = [undo_advice(before.version + 1)] if name in before.names("senses") else []
    return added(commit_inventory(log, name, senses, replace=replace), notes)


def commit_inventory(log: Log, name: str, inventory: Inventory, *, replace: bool) -> list[DataFile]:
    """Returns the files added: none if the store has this very inventory under that name."""
    senses = {field: [getattr(s, field) for s in inventory.senses] for field in SENSES.names[1:]}
    tables = {"senses": pa.table({"inventory": [name] * len(inventory.senses)} | senses, SENSES)}
    # The language is kept with the synsets, so a dictionary that has none gets one empty row.
    placeholder = [(None, None)] if inventory.language else []
    for table, rows in (
        ("forms", inventory.forms),
        ("synsets", [(*ids, inventory.language) for ids in inventory.synsets or placeholder]),
        ("relations", inventory.relations),
    ):
        if rows:
            columns = [[name] * len(rows), *zip(*rows, strict=True)]
            tables[table] = pa.table(columns, schema=TABLES[table])
    written: list[DataFile] = []

    def decide(state: State) -> Change | None:
        old = inventory_files(state, name)
        stored = {file.partition.table: read_file(log.root, file) for file in old}
        if stored == tables:
            written.clear()
            return None
        later = old_stores.LATER_INVENTORY_TABLES - stored.keys()
        is_same = stored == {table: rows for table, rows in tables.items() if table not in later}
        if old and not (replace or is_same):
            raise InputError(
                f"The store has another inventory named {name}. Give {option('replace', True)} to "
                f"put this one in its place, or another {option('name')} to keep both."
            )
        written[:] = written or [
            write_file(log.root, Partition(table, name=name), rows)
            for table, rows in tables.items()
        ]
        return Change("inventory", written, old)

    log.create()
    log.commit(decide)
    return written


def known_synsets(store: Store, but: str) -> dict[str, InventorySense]:
    """For each synset id and sense key of the store's wordnets, a sense of that synset.

    It is the one of lowest rank, in English if possible. The inventory `but` is left out.
    """
    if not store.log.exists():
        return {}
    session, others = store.session(), f"inventory <> {literal(but)}"
    rows = session.query(f"""
        SELECT sense, lemma, pos, rank, gloss, synset, category, related FROM senses
        WHERE synset IS NOT NULL AND {others}
        QUALIFY row_number() OVER (
            PARTITION BY synset ORDER BY sense = synset, rank, inventory, sense) = 1
    """).to_pylist()
    senses = {r["synset"]: InventorySense(**r | {"related": tuple(r["related"])}) for r in rows}
    pairs = session.rows(f"""
        SELECT id, min(synset) FROM (
            SELECT id, synset FROM synsets WHERE {others}
            UNION SELECT sense, synset FROM senses WHERE contains(sense, '%') AND {others}
        ) GROUP BY id
    """)
    return {id_: senses[synset] for id_, synset in pairs if synset in senses}
